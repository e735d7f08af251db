"""One INT role behind one interface, as generated Verilog or as golden model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import numpy as np

from ....defs.int.registers import REGISTERS
from ....defs.int.settings import IntSettings
from ....defs.int.wire import FLAG_DISCARD, Hop
from ....defs.registers import Access
from ....host.int import IntDriver
from ...models.int import MODELS, Result
from ...models.int.stack import Header
from ...models.lockstep import in_lockstep
from ...models.lockstep.column import Numbers, column
from ...models.lockstep.octets import Octets

if TYPE_CHECKING:
    from ...rtl.axis import Frames

BATCH_FRAMES = 4096
"""A good size for one ``run``; it must stay below the 65,536 at which stack numbers wrap."""
REPORTING_LOAD = 0.2
"""A report can be three times as long as its frame. At this ``offer_chance`` none is dropped."""


@dataclass(frozen=True)
class Output:
    """What left a role's ports, in order."""

    frames: list[bytes]
    records: list[bytes]
    reports: list[bytes]
    discarded: list[int]
    """The places, in the batch, of the frames that were dropped for their D flag."""


def _as_columns(hops: Any) -> Any:
    if isinstance(hops, Hop):
        return hops
    return Hop._make(np.array(hops, np.uint64).reshape(-1, len(Hop._fields)).T)


class ModelRole:
    def __init__(self, role: str, settings: IntSettings, *, reports: bool = True) -> None:
        self._model = MODELS[role](settings)
        self._reports = reports
        self._names = [r.name for r in REGISTERS[role](settings) if r.access is Access.COUNTER]
        self._counted = Counter[str]()

    def run(self, frames: Sequence[bytes], hops: Any) -> Output:
        """``hops`` has a ``Hop`` for each frame, or is one whose fields are arrays."""
        left, records, reports = np.empty((3, len(frames)), object)
        for members, result in self._results(frames, _as_columns(hops)):
            count, frame = len(members), result.frame
            for name in ("frames", *result.counted):
                self._counted[name] += count
            left[members] = np.array(
                frame.frames(count) if type(frame) is Octets else frame, object
            )
            records[members[0]], reports[members[0]] = result.records, result.report
        if not self._reports:
            del self._counted["reports"]
        return Output(
            [frame for frame in left.tolist() if frame is not None],
            list(filter(None, records.tolist())),
            list(filter(None, reports.tolist())) if self._reports else [],
            [index for index, frame in enumerate(left.tolist()) if frame is None],
        )

    def _results(self, frames: Sequence[bytes], hops: Any) -> Iterator[tuple[Any, Result]]:
        fields = np.stack(hops)
        if not self._model.is_stateless:
            results = map(self._model.process, frames, map(Hop._make, fields.T.tolist()))
            return zip(np.arange(len(frames))[:, None], results, strict=True)

        def process(frame: bytes, members: Numbers) -> Result:
            is_one = len(members) == 1
            own = fields[:, members[0]].tolist() if is_one else map(column, fields[:, members])
            return self._model.process(frame, Hop._make(own))

        sizes = np.fromiter(map(len, frames), np.int64)
        return in_lockstep(process, b"".join(frames), sizes.cumsum() - sizes, sizes.cumsum())

    def counters(self) -> dict[str, int]:
        return {name: self._counted[name] for name in self._names}


class RtlRole:
    """A core that is configured and switched on through its driver."""

    def __init__(
        self, role: str, settings: IntSettings, *, reports: bool = True, seed: int = 1
    ) -> None:
        # Imported here, so that the model alone needs neither Amaranth nor Numba.
        from ....hdl.export.core import find_core
        from ...rtl.ports import attach
        from ...rtl.simulation import Simulation

        core, sizes = find_core(f"int-{role}"), settings.sizes_only()
        self.sim = Simulation.of(core, sizes, seed=seed)
        self._bus_bytes = settings.width // 8
        self._hop_fields = [name for name in Hop._fields if f"hop_{name}" in self.sim.widths]
        attach(self.sim, "m_axis", ["length_change"])
        is_sink = role == "sink"
        self.outputs = ["m_axis", *(["m_axis_records", "m_axis_reports"] if is_sink else [])]
        self._delivered = 0
        self.driver = IntDriver(self.sim, role)
        self.driver.configure(settings)
        self.driver.enable(records=is_sink, reports=is_sink and reports)

    def run(self, frames: Sequence[bytes], hops: Any, **options: Any) -> Output:
        """``options`` are those of ``pump``. Streams left out of ``outputs`` are stalled."""
        from ...rtl.axis import from_beats, to_beats
        from ...rtl.ports import attach
        from ...rtl.pump import pump

        columns, size = _as_columns(hops)._asdict(), self._bus_bytes
        inputs = {f"hop_{name}": columns[name] for name in self._hop_fields}
        for port, values in list(inputs.items()):
            # Set once, it costs nothing a beat. But between the beats of a slow source it is junk.
            is_steady = options.get("offer_chance", 1) == 1 and (values == values[0]).all()
            attach(self.sim, "" if is_steady else "s_axis", [port])
            if is_steady:
                self.sim[port] = int(inputs.pop(port)[0])
        moved = pump(self.sim, {"s_axis": to_beats(frames, size, inputs)}, self.outputs, **options)
        self._port = cache(lambda name: from_beats(moved[name], size, name))
        names = ("m_axis", "m_axis_records", "m_axis_reports")
        left, records, reports = (self._port(n).data if n in moved else [] for n in names)
        output = Output(left, records, reports, self._discarded() if records else [])
        self._delivered += len(left)
        return output

    @property
    def ports(self) -> dict[str, "Frames"]:
        """The beats and cycles of each stream in the last ``run``."""
        return {name: self._port(name) for name in ("s_axis", *self.outputs)}

    def _discarded(self) -> list[int]:
        """A stack's ``tuser`` counts the frames delivered before its own."""
        port = self._port("m_axis_records")
        numbers = port.beats["tuser"][port.first].tolist()
        wrap = 1 << self.sim.widths["m_axis_records_tuser"]
        delivered = [
            (number - self._delivered) % wrap
            for number, stack in zip(numbers, port.data, strict=True)
            if Header.unpack(stack).flags & FLAG_DISCARD
        ]
        return [earlier + count for earlier, count in enumerate(delivered)]

    def counters(self) -> dict[str, int]:
        return self.driver.counters()


def differences(found: Output, wanted: Output) -> Iterator[str]:
    """A line for each frame, stack or report in which the RTL's output is not the model's."""
    for kind in ("frames", "records", "reports") if found != wanted else ():
        pairs = zip_longest(getattr(found, kind), getattr(wanted, kind), fillvalue=b"")
        for index, (rtl, model) in enumerate(pairs):
            if rtl != model:
                at = next(i for i, (a, b) in enumerate(zip_longest(rtl, model)) if a != b)
                yield (
                    f"{kind}[{index}] byte {at}: the RTL has {rtl[at : at + 8].hex() or 'none'} "
                    f"of {len(rtl)} bytes, the model {model[at : at + 8].hex() or 'none'} "
                    f"of {len(model)}"
                )
    if found.discarded != wanted.discarded:
        yield f"the RTL discarded frames {found.discarded[:8]}, the model {wanted.discarded[:8]}"


def counter_differences(found: dict[str, int], wanted: dict[str, int]) -> list[str]:
    wrong = (name for name in wanted if found[name] != wanted[name])
    return [
        f"counter {name}: the RTL has {found[name]}, the model {wanted[name]}" for name in wrong
    ]
