"""The whole exported pacer, for a bounded time: no descriptor is lost, doubled or early.

Each harness is run for every value of its free inputs, which choose times, flows and gaps.
"""

from amaranth import Array, Cat, Const, Mux, Signal

from lightpace.defs.ethernet import OVERHEAD_BYTES
from lightpace.defs.pacer.commands import VALUE_BITS, PaceOp
from lightpace.defs.pacer.cost import FINE_FRACTION_BITS
from lightpace.defs.pacer.settings import LATENCY_CYCLES, TIME_BITS, PacerSettings
from lightpace.hdl.export.cores.pacer import CORE
from lightpace.sim.rtl.designs import cached_design
from tb.lib.proofs.bus_rules import Surroundings

SETTINGS = PacerSettings(flows=16, descriptors=6, flow_cap=3, tag_bits=2, burst=0)
OPENS = SETTINGS.flows + 2
"""The first cycle in which the pacer takes anything."""
FIRST_OFFER = OPENS + 2
FIRST_DEPARTURE = FIRST_OFFER + LATENCY_CYCLES
ORIGIN = (1 << TIME_BITS) - FIRST_DEPARTURE - 20
"""``now`` wraps among the departures."""
FLOW, OTHER_FLOW = 0, 9


class AroundPacer(Surroundings):
    def __init__(self, design=None):
        super().__init__(design or cached_design(CORE, SETTINGS))
        self.cycle, self.taken = Signal(8), Signal(3)
        self.m.d.sync += self.cycle.eq(self.cycle + 1)
        self.m.d.comb += [self.reset.eq(self.is_first), self.pin["now"].eq(ORIGIN + self.cycle)]

    def moves(self, port):
        return self.pin[f"{port}_valid"] & self.pin[f"{port}_ready"] & ~self.reset

    def command(self, cycle, op, value=0):
        with self.m.If(self.cycle == cycle):
            fields = {"valid": 1, "flow": FLOW, "op": op, "value": value}
            self.m.d.comb += [self.pin[f"s_command_{name}"].eq(v) for name, v in fields.items()]

    def offer(self, pauses):
        """One descriptor, and another after each pause. Their tags count them."""
        m, waited = self.m, Signal(8)
        is_due = waited >= Array([FIRST_OFFER, *pauses, 0])[self.taken]
        m.d.comb += self.pin["s_descriptor_valid"].eq(is_due & (self.taken <= len(pauses)))
        m.d.comb += self.pin["s_descriptor_tag"].eq(self.taken)
        m.d.sync += waited.eq(waited + 1)
        with m.If(self.moves("s_descriptor")):
            m.d.sync += [self.taken.eq(self.taken + 1), waited.eq(0)]


class EachOnce(AroundPacer):
    """Four descriptors of two flows, one of them paced, paused and resumed, under a stall.

    The second descriptor comes in any cycle of the first one's journey and its ticket's return.
    """

    depth = 200

    def __init__(self, design=None):
        super().__init__(design)
        m, pin = self.m, self.pin
        self.offer([self.free(6), self.free(1) * 3, 0])
        flows = Cat(Const(0, 1), self.free(3))
        self.command(OPENS, PaceOp.GAP, Array([0, 2, 13, 34])[self.free(2)])
        pause_at = Array([self.depth, OPENS + 12, FIRST_DEPARTURE - 3, FIRST_DEPARTURE + 9])
        pause_at = pause_at[self.free(2)]
        self.command(pause_at, PaceOp.PAUSE)
        self.command(pause_at + 11, PaceOp.RESUME)
        is_stalled = self.free(1) & (self.cycle < FIRST_DEPARTURE + 40)

        def looks(number):
            is_other = flows.bit_select(number, 1)
            return Cat(Mux(is_other, OTHER_FLOW, FLOW), Mux(is_other, 1500, Const(40, 16)))

        m.d.comb += Cat(pin["s_descriptor_flow"], pin["s_descriptor_length"]).eq(looks(self.taken))
        gone, leaving = Signal(len(flows)), []
        for port in ("m_departure", "m_refused"):
            m.d.comb += pin[f"{port}_ready"].eq(~is_stalled)
            tag, moves = pin[f"{port}_tag"], self.moves(port)
            is_intact = Cat(pin[f"{port}_flow"], pin[f"{port}_length"]) == looks(tag)
            is_owed = (tag < self.taken) & ~gone.bit_select(tag, 1)
            self.claim(f"{port} gives only what was taken, once", is_owed & is_intact, moves)
            leaving.append(Mux(moves, 1 << tag, 0))
        m.d.sync += gone.eq(gone | leaving[0] | leaving[1])
        self.claim("none leaves by both ports", ~(leaving[0] & leaving[1]).any())
        self.claim("none is lost", gone.all(), self.cycle == self.depth - 1)

        tag, departs = pin["m_departure_tag"], self.moves("m_departure")
        latest = Array(Signal.like(tag) for _ in range(2))[flows.bit_select(tag, 1)]
        with m.If(departs):
            m.d.sync += latest.eq(tag)
        self.claim("a flow keeps its order", tag >= latest, departs)
        self.cover("one overtakes another flow's", departs & (gone >> tag).any())
        self.cover("one is refused", self.moves("m_refused"))


class NeverEarly(AroundPacer):
    """Three descriptors of a flow with a hold, and a gap or a rate, against the pacing rule.

    Times are in quarters of a cycle, and a rate is set so that its gap is a number of those.
    """

    depth = 200

    def __init__(self, design=None):
        super().__init__(design)
        m, pin = self.m, self.pin
        wire_bytes, is_rate, size = 128, self.free(1), self.free(6)
        gap = Mux(is_rate, 3 * size, 4 * size)
        cost = gap * ((1 << FINE_FRACTION_BITS) // 4 // wire_bytes)
        earliest = FIRST_DEPARTURE - 1 + 3 * self.free(4)
        self.command(OPENS, Mux(is_rate, PaceOp.RATE, PaceOp.GAP), Mux(is_rate, cost, size))
        self.command(OPENS + 1, PaceOp.NOT_BEFORE, ORIGIN % (1 << VALUE_BITS) + earliest)
        self.offer([5 * self.free(3), 0])
        m.d.comb += [
            pin["s_descriptor_flow"].eq(FLOW),
            pin["s_descriptor_length"].eq(wire_bytes - OVERHEAD_BYTES),
            Cat(pin["m_departure_ready"], pin["m_refused_ready"]).eq(-1),
        ]

        departs, now, due = self.moves("m_departure"), 4 * self.cycle, Signal(11)
        with m.If(departs):
            m.d.sync += due.eq(Mux(due > now, due, now) + gap)
        self.claim("none leaves before its hold ends", self.cycle >= earliest, departs)
        self.claim("none leaves before its gap ends", self.cycle >= due[2:], departs)
        is_on_time = departs & (self.cycle == due[2:])
        self.cover("one leaves as a long gap ends", is_on_time & (size > 50))
        self.cover("one leaves as a gap with a fraction ends", is_on_time & due[:2].any())
        self.cover("one leaves as its hold ends", departs & (self.cycle == earliest))
