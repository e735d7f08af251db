"""Measures what Corundum's port carries, so that the pacer shares out no more than that."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import memory

from ....defs.corundum import LINE_BPS
from ....defs.ethernet import MIN_FRAME_BYTES, OVERHEAD_BYTES
from ....defs.pacer.cost import COST_BITS, FINE_FRACTION_BITS, MANTISSA_BITS, line_cost_of
from ....defs.pacer.settings import BURST_BITS, LENGTH_BITS, PacerSettings
from ...lib.logic import named, registered, struct
from ...lib.ports import Component, In, Out
from ...lib.timeline import Timeline
from ...pacer.core import Pacer
from ...pacer.cost import MULTIPLY_CYCLES, cycles_for

_STAMP_BITS = 32
"""A wrap would pass for a short round trip, so it takes a pause of many seconds."""
_SPAN_BITS = 18
"""Longer times saturate. A jumbo frame takes less at the lowest rate."""
_ERROR_FRACTION_BITS = 8
_AVERAGE_SHIFT = 15
"""The cost is a mean over about 32 KiB."""
_MOST_COST = 1 << MANTISSA_BITS - 1
"""Four cycles a byte. It leaves room for a slower line."""
_PAUSE_CYCLES = 256
"""A frame counts for twice its time and this at most, so that a long pause is soon forgotten."""
_FULL_FRAMES = 64
"""For so many frames the engine counts as full."""
_LONG_WAIT_SHIFT = 3
"""Eight round trips."""
_PROBE_SHIFT, _PRESS_SHIFT, _DRAIN_SHIFT = 3, 6, 5
"""The line's cost is the port's less an eighth, less a 64th, or plus a 32nd."""


def _span(cycles: Any) -> Any:
    return Mux(cycles[_SPAN_BITS:].any(), -1, cycles)[:_SPAN_BITS]


class PortMeter(Component):
    """Keeps the cost of a byte at the port, from the times between the engine's answers.

    Such a gap is a frame's own time on the port if the frame was queued there: that is, if it was
    asked for well over the least round trip before the previous answer. Any other is only an upper
    bound. The cost rises only while the engine is full, so a slow host alone never slows the line.

    The line is a little faster than the port, to keep that busy and to find out if it has become
    faster, except while frames wait very long.
    """

    def __init__(self, clock_hz: float, tag_bits: int) -> None:
        self._least_cost = line_cost_of(LINE_BPS, clock_hz)
        self.request = In(struct(tag=tag_bits, valid=1))
        """The engine takes one."""
        self.status = In(struct(length=LENGTH_BITS, tag=tag_bits, valid=1))
        """The engine's answer to the request of that tag."""
        self.is_full = In(1)
        """The engine holds a departure up."""
        self.line_cost = Out(COST_BITS, init=self._least_cost)
        """For the pacer's line."""
        self.longest_bytes = Out(LENGTH_BITS + 1)
        """On the wire, of any frame since reset."""
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        line = Timeline(m)
        self._time_frames(m, line)
        self._find_queue(m, line)
        self._steer(m, line, self._follow_cost(m, line))
        return m

    def _time_frames(self, m: Module, line: Timeline) -> None:
        """Stages 0 to 1."""
        request, status = self.request, self.status
        now, gap = Signal(_STAMP_BITS), Signal(_SPAN_BITS)
        m.submodules.stamps = stamps = memory.Memory(
            shape=_STAMP_BITS, depth=1 << len(request.tag), init=[]
        )
        stamp, asked = stamps.write_port(), stamps.read_port(domain="comb")
        m.d.comb += [stamp.en.eq(request.valid), stamp.addr.eq(request.tag), stamp.data.eq(now)]
        m.d.comb += asked.addr.eq(status.tag)
        is_frame = named(m, status.valid & status.length.any(), "is_frame")
        m.d.sync += [now.eq(now + 1), gap.eq(Mux(is_frame, 1, gap + ~gap.all()))]
        padded = Mux(status.length < MIN_FRAME_BYTES, MIN_FRAME_BYTES, status.length)
        line.put(0, reset=True, valid=is_frame)
        line.put(0, gap=gap, age=(now - asked.data)[:_STAMP_BITS])
        line.put(0, wire_bytes=padded + OVERHEAD_BYTES)
        line.put(1, round_trip=_span(line.at(1, "age")))
        with m.If(line.at(1, "valid") & (line.at(1, "wire_bytes") > self.longest_bytes)):
            m.d.sync += self.longest_bytes.eq(line.at(1, "wire_bytes"))

    def _find_queue(self, m: Module, line: Timeline) -> None:
        """Stages 2 to 4."""
        least, round_trip = Signal(_SPAN_BITS, init=(1 << _SPAN_BITS) - 1), line.at(2, "round_trip")
        with m.If(line.at(2, "valid") & (round_trip < least)):
            m.d.sync += least.eq(round_trip)
        line.put(2, wait=round_trip - line.at(2, "gap"))
        usual = registered(m, least + least[2:], "usual_wait", reset=False)
        line.put(3, was_queued=line.at(3, "wait") > usual)
        line.put(3, waited_long=line.at(3, "wait") > least << _LONG_WAIT_SHIFT)

        full_for = Signal(range(_FULL_FRAMES + 1))
        with m.If(self.is_full):
            m.d.sync += full_for.eq(_FULL_FRAMES)
        with m.Elif(line.at(4, "valid") & full_for.any()):
            m.d.sync += full_for.eq(full_for - 1)
        line.put(4, is_congested=line.at(4, "was_queued") & full_for.any())

    def _follow_cost(self, m: Module, line: Timeline) -> Signal:
        """Stages 2 to 6. The cost moves by each gap's error, so the jitter of answers cancels."""
        cost = Signal(COST_BITS, init=self._least_cost)
        due = cycles_for(m, line.at(2, "wire_bytes"), cost, "due")
        due = due[FINE_FRACTION_BITS - _ERROR_FRACTION_BITS :][: _SPAN_BITS + _ERROR_FRACTION_BITS]
        at = 2 + MULTIPLY_CYCLES
        line.put(at, error=line.at(at, "gap").shift_left(_ERROR_FRACTION_BITS) - due)
        line.put(at, most=due + (_PAUSE_CYCLES << _ERROR_FRACTION_BITS))
        error, most = line.at(5, "error"), line.at(5, "most")
        counts = line.at(5, "valid") & (line.at(5, "is_congested") | (error < 0))
        line.put(5, reset=True, step=Mux(counts, Mux(error > most, most, error), 0))
        scale = FINE_FRACTION_BITS - _ERROR_FRACTION_BITS - _AVERAGE_SHIFT
        moved = named(m, cost + line.at(6, "step").shift_left(scale), "moved")
        bounded = Mux(moved < self._least_cost, self._least_cost, moved)
        m.d.sync += cost.eq(Mux(moved >= _MOST_COST, _MOST_COST, bounded))
        return cost

    def _steer(self, m: Module, line: Timeline, cost: Signal) -> None:
        """At the fastest port a queue drains at once, which keeps the engine's wait short."""
        margin = Mux(line.at(7, "is_congested"), cost[_PRESS_SHIFT:], cost[_PROBE_SHIFT:])
        steered = Mux(line.at(7, "waited_long"), cost + cost[_DRAIN_SHIFT:], cost - margin)
        line.put(7, steered=steered[:COST_BITS])
        is_too_fast = line.at(8, "was_queued") & (line.at(8, "steered") < self._least_cost)
        with m.If(line.at(8, "valid")):
            m.d.sync += self.line_cost.eq(Mux(is_too_fast, self._least_cost, line.at(8, "steered")))


class MeteredPacer(Pacer):
    """Its line is the slower of the register's and the port's. While ``burst`` has its default,
    it covers the wait behind two of the longest frames."""

    def __init__(self, settings: PacerSettings) -> None:
        self.port_cost = In(COST_BITS)
        """From the ``PortMeter``, as is ``longest_bytes``."""
        self.longest_bytes = In(LENGTH_BITS + 1)
        super().__init__(settings)

    def line_and_burst(self, m: Module, line_cost: Any, burst: Any) -> tuple[Any, Any]:
        cost = Mux(line_cost > self.port_cost, line_cost, self.port_cost)
        wanted = Mux(self.longest_bytes[BURST_BITS - 1 :].any(), -1, self.longest_bytes << 1)
        wanted, default = wanted[:BURST_BITS], PacerSettings().burst
        burst = Mux((burst == default) & (wanted > default), wanted, burst)
        return registered(m, cost, "line_cost"), registered(m, burst, "burst")
