"""The seam between the state table and a congestion control rule."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

from ..config import Config
from ..errors import InputError
from ..settings import Settings
from .formats import Params, State
from .records import MAX_BITS, check_fits, fields_of
from .settings import LinkSettings, RuleSettings, SwiftSettings


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A rule with its settings. A rule's file defines the same names.

    ``Params`` and ``State`` are records. Each parameter becomes a register, and a flow's state
    starts as all zeros. ``update(params, state, event)`` returns ``(State, Response)``.
    ``pipeline(p, params, state, event)`` returns the same, built on ``hdl.swift.pipeline``;
    without one, ``update`` is compiled.
    """

    name: str
    Params: type[Any]
    State: type[Any]
    params: Callable[..., Any]
    """Takes as many as it needs of the ``SwiftSettings``, ``link`` and ``own``."""
    link: LinkSettings = field(default_factory=LinkSettings)
    own: Settings = field(default_factory=RuleSettings)
    update: Callable[..., Any] | None = None
    pipeline: Callable[..., Any] | None = None
    telemetry_bits: int = 0
    """How much of ``Event.telemetry`` the gateware carries; ``TELEMETRY_BITS`` in a rule's file."""
    pace_by_hold: bool = False
    """The pacer is told when the next packet may leave, not the gap; ``PACE_BY_HOLD`` in a file.

    The pacer applies a gap from the next departure on, which is a whole round trip late for a flow
    that sends one packet for each response. ``Params`` must have Swift's ``cycles_per_tick``.
    """
    counts_full_packets: bool = False
    """Its window and gap stand for bytes, in packets of ``link.mtu``; ``COUNTS_FULL_PACKETS`` in
    a file. A NIC scales them for a connection with a smaller MTU."""

    def __post_init__(self) -> None:
        for name in ("Params", "State"):
            record = getattr(self, name)
            if not (isinstance(record, type) and getattr(record, "_fields", None)):
                raise InputError(f"rule {self.name}: {name} must be a NamedTuple with some fields")
            fields_of(record)
        if any(bits.signed for bits in fields_of(self.Params).values()):
            raise InputError(f"rule {self.name}: only State may have signed fields, not Params")
        if self.telemetry_bits not in range(MAX_BITS + 1):
            raise InputError(f"rule {self.name}: TELEMETRY_BITS must be from 0 to {MAX_BITS}")
        if self.pace_by_hold and self.counts_full_packets:
            raise InputError(f"rule {self.name}: COUNTS_FULL_PACKETS excludes PACE_BY_HOLD")
        if self.pace_by_hold and "cycles_per_tick" not in self.Params._fields:
            raise InputError(f"rule {self.name}: PACE_BY_HOLD needs cycles_per_tick in Params")

    def tuned(self, config: Config, **link: Any) -> "Rule":
        """With what ``config`` gives of its tables. ``link`` is what else is known of that."""
        given = config.given
        if given.get("rule") and not (self.own.TABLE == "rule" and self.own.rules()):
            key = next(iter(given["rule"]))
            raise InputError(f"rule.{key}: the rule {self.name} has no settings in [rule]")
        return replace(
            self,
            link=self.link.from_mapping(self.link.as_dict() | link | given.get("link", {})),
            own=self.own.from_mapping(self.own.as_dict() | given.get(self.own.TABLE, {})),
        )

    def untuned(self) -> "Rule":
        """With default settings. Those are registers, so one build of its core serves all."""
        return replace(self, link=LinkSettings(), own=type(self.own)())

    @property
    def tables(self) -> tuple[Settings, ...]:
        """Those that ``params`` reads, beside ``[swift]``."""
        parameters = inspect.signature(self.params).parameters.values()
        required = [p for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
        return (self.link, self.own)[: max(len(required) - 1, 0)]

    def params_for(self, settings: SwiftSettings) -> Any:
        """The result of ``params``, refused unless it fits the registers."""
        try:
            values = self.Params(*self.params(settings, *self.tables))
            check_fits(values)
        except Exception as error:  # the rule is the user's code
            raise InputError(f"params() of rule {self.name} failed: {error}") from error
        return values

    @classmethod
    def from_module(cls, module: ModuleType, name: str) -> "Rule":
        missing = [n for n in ("Params", "State", "params", "update") if not hasattr(module, n)]
        if missing:
            raise InputError(
                f"rule {name} does not define {', '.join(missing)}: "
                "see docs/networks/swift-rules.md"
            )
        own = getattr(module, "Settings", None)
        if not (isinstance(own, type) and issubclass(own, Settings) and hasattr(own, "TABLE")):
            own = RuleSettings
        return cls(
            name=name,
            own=own(),
            Params=module.Params,
            State=module.State,
            params=module.params,
            update=module.update,
            pipeline=getattr(module, "pipeline", None),
            telemetry_bits=getattr(module, "TELEMETRY_BITS", 0),
            pace_by_hold=bool(getattr(module, "PACE_BY_HOLD", False)),
            counts_full_packets=bool(getattr(module, "COUNTS_FULL_PACKETS", False)),
        )


SWIFT = Rule(
    name="swift", Params=Params, State=State, params=SwiftSettings.params, pace_by_hold=True
)
"""Swift's records alone: ``hdl.swift.rule`` has its pipeline, ``sim.models.swift`` its model."""
