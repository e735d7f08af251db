"""The seam between the state table and a congestion control rule."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from ..errors import InputError
from .formats import Params, State
from .records import MAX_BITS, check_fits, fields_of
from .settings import SwiftSettings


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A rule, as a model, as gateware or as both. A rule's file defines the same names.

    ``Params`` and ``State`` are records. Each parameter becomes a register, and a flow's state
    starts as all zeros. ``update(params, state, event)`` returns ``(State, Response)``.
    ``pipeline(p, params, state, event)`` returns the same, built on ``hdl.swift.pipeline``.
    """

    name: str
    Params: type[Any]
    State: type[Any]
    params: Callable[[SwiftSettings], Any]
    update: Callable[..., Any] | None = None
    pipeline: Callable[..., Any] | None = None
    telemetry_bits: int = 0
    """How much of ``Event.telemetry`` the gateware carries; ``TELEMETRY_BITS`` in a rule's file."""
    pace_by_hold: bool = False
    """The pacer is told when the next packet may leave, not the gap; ``PACE_BY_HOLD`` in a file.

    The pacer applies a gap from the next departure on, which is a whole round trip late for a flow
    that sends one packet for each response. ``Params`` must have Swift's ``cycles_per_tick``.
    """

    def __post_init__(self) -> None:
        for name in ("Params", "State"):
            record = getattr(self, name)
            if not (isinstance(record, type) and getattr(record, "_fields", None)):
                raise InputError(f"rule {self.name}: {name} must be a NamedTuple with some fields")
            fields_of(record)
        if self.telemetry_bits not in range(MAX_BITS + 1):
            raise InputError(f"rule {self.name}: TELEMETRY_BITS must be from 0 to {MAX_BITS}")
        if self.pace_by_hold and "cycles_per_tick" not in self.Params._fields:
            raise InputError(f"rule {self.name}: PACE_BY_HOLD needs cycles_per_tick in Params")

    def params_for(self, settings: SwiftSettings) -> Any:
        """``params(settings)``, refused unless it fits the registers."""
        try:
            values = self.Params(*self.params(settings))
            check_fits(values)
        except Exception as error:  # the rule is the user's code
            raise InputError(f"params() of rule {self.name} failed: {error}") from error
        return values

    @classmethod
    def from_module(cls, module: ModuleType, name: str) -> "Rule":
        missing = [n for n in ("Params", "State", "params", "update") if not hasattr(module, n)]
        if missing:
            raise InputError(
                f"rule {name} does not define {', '.join(missing)}: see docs/swift-rules.md"
            )
        return cls(
            name=name,
            Params=module.Params,
            State=module.State,
            params=module.params,
            update=module.update,
            pipeline=getattr(module, "pipeline", None),
            telemetry_bits=getattr(module, "TELEMETRY_BITS", 0),
            pace_by_hold=bool(getattr(module, "PACE_BY_HOLD", False)),
        )


SWIFT = Rule(
    name="swift", Params=Params, State=State, params=SwiftSettings.params, pace_by_hold=True
)
"""Swift's records alone: ``hdl.swift.rule`` adds the pipeline, ``sim.models.swift`` the model."""
