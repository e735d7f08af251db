"""A timing wheel: a list of tickets for each 32 cycles, released in order."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.logic import any_of, is_before, named, registered
from ..lib.ram import ForwardingRam, Ram
from ..lib.streams import Fifo, fired
from ..lib.timeline import Timeline
from .layouts import ALARM, SHORT_TIME_BITS, TICKET_TIME_BITS, Layouts

BUCKET_BITS = 5
_BANKS = 2
_READ_CYCLES = 3
_STARVED_CYCLES = 8


def index_bits(layouts: Layouts) -> int:
    """A bucket for each flow: then flows that fill the pacer together mostly wait within reach."""
    return max(layouts.settings.flow_bits, 5)


class Wheel(wiring.Component):
    """Takes a ticket in every cycle, and releases it once ``now`` has reached its bucket.

    A ticket more than a turn ahead comes out a turn early. The buckets are in two banks, so the
    search for the next list uses the one that an insertion leaves free; if it finds none for a
    while it raises ``is_starved``.
    """

    now: Signal
    sweep: Any
    valid: Signal
    ticket: Any
    o: stream.Interface
    is_starved: Signal
    is_busy: Signal
    alarm: Any

    def __init__(self, layouts: Layouts) -> None:
        self.layouts = layouts
        flow = layouts.settings.flow_bits
        self.chain = data.StructLayout({"first": flow, "others": flow})
        self.bucket = data.StructLayout({"is_used": 1, "chain": self.chain, "last": flow})
        super().__init__(
            {
                "now": In(SHORT_TIME_BITS),
                "sweep": In(layouts.flow_event),
                "valid": In(1),
                "ticket": In(layouts.parked),
                "o": Out(stream.Signature(layouts.woken)),
                "is_starved": Out(1),
                "is_busy": Out(1),
                "alarm": Out(ALARM),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        flow_bits, bits = self.layouts.settings.flow_bits, index_bits(self.layouts)
        depth = (1 << bits) // _BANKS
        banks = [
            ForwardingRam(self.bucket, depth, latency=_READ_CYCLES, no_uram=True)
            for _ in range(_BANKS)
        ]
        m.submodules.even, m.submodules.odd = banks
        m.submodules.links = links = Ram(flow_bits, 1 << flow_bits, no_uram=True)
        m.submodules.starts = starts = Ram(TICKET_TIME_BITS, 1 << flow_bits)
        m.submodules.chains = chains = Fifo(self.chain, 2)

        line = Timeline(m)
        line.put(0, reset=True, inserts=self.valid)
        line.put(0, flow=self.ticket.flow, number=self.ticket.start[BUCKET_BITS:])
        m.d.comb += [starts.write_enable.eq(self.valid), starts.write_data.eq(self.ticket.start)]
        m.d.comb += starts.write_address.eq(self.ticket.flow)
        inserts, flow, number = (
            line.at(_READ_CYCLES, name) for name in ("inserts", "flow", "number")
        )
        target = self.bucket(Mux(number[0], banks[1].read_data, banks[0].read_data))
        m.d.sync += [
            links.write_enable.eq(inserts & target.is_used),
            links.write_address.eq(target.last),
            links.write_data.eq(flow),
        ]

        scout, frontier, takes = self._search(
            m, line, banks, chains, opens=inserts & ~target.is_used
        )
        for parity, bank in enumerate(banks):
            will_insert = self.valid & (line.at(0, "number")[0] == parity)
            m.d.comb += bank.read_address.eq(Mux(will_insert, line.at(0, "number"), scout)[1:bits])
            line.put(0, reset=True, **{f"inserts_{parity}": will_insert})
            old, new = bank.read_data, bank.write_data
            m.d.comb += [
                new.is_used.eq(line.at(_READ_CYCLES, f"inserts_{parity}")),
                new.chain.first.eq(Mux(old.is_used, old.chain.first, flow)),
                new.chain.others.eq(Mux(old.is_used, old.chain.others + 1, 0)),
                new.last.eq(flow),
                bank.write_enable.eq(
                    new.is_used | takes & (frontier[0] == parity) | self.sweep.valid
                ),
                bank.write_address.eq(Mux(new.is_used, number, frontier)[1:bits]),
            ]
            with m.If(self.sweep.valid):
                m.d.comb += bank.write_address.eq(self.sweep.flow)
        self._release(m, chains, links, starts)
        return m

    def _search(
        self, m: Module, line: Timeline, banks: list[ForwardingRam], chains: Fifo, opens: Any
    ) -> tuple[Signal, Signal, Any]:
        """Keeps ``frontier`` at the earliest bucket in use, and takes its list when it is due."""
        frontier = Signal(SHORT_TIME_BITS - BUCKET_BITS)
        scout = Signal(index_bits(self.layouts))  # runs ahead of the frontier by the RAM's latency
        has_any, has_found, has_moved = Signal(), Signal(), Signal()
        probes = Signal(_READ_CYCLES)
        # The frontier is never two turns ahead. If it seems so it is behind, by a wrap or more.
        lag_in_turns = (self.now[BUCKET_BITS:] - frontier)[len(scout) + 1 : len(frontier)]
        is_due = registered(m, ~lag_in_turns.all(), "is_due")
        is_ripe = named(m, is_due & ~has_moved & chains.i.ready, "is_ripe")

        wants_probe = has_any & (~has_found | is_ripe)
        is_blocked = self.valid & (line.at(0, "number")[0] == scout[0])
        probing = named(m, wants_probe & ~is_blocked, "probing")
        found = self.bucket(Mux(frontier[0], banks[1].read_data, banks[0].read_data))
        takes = named(m, probes[-1] & found.is_used & is_ripe, "takes")
        m.d.comb += [chains.i.valid.eq(takes), chains.i.payload.eq(found.chain)]

        m.d.sync += [probes.eq(Cat(probing, probes)), has_moved.eq(0)]
        with m.If(probing):
            m.d.sync += [scout.eq(scout + 1), has_found.eq(0)]
        inserts, number = line.at(_READ_CYCLES, "inserts"), line.at(_READ_CYCLES, "number")
        with m.If(inserts & (~has_any | is_before(number, frontier))):
            m.d.sync += [frontier.eq(number), has_moved.eq(1)]
            m.d.sync += [scout.eq(number), probes.eq(0), has_found.eq(1)]
        with m.Elif(probes[-1] & found.is_used & ~is_ripe):
            m.d.sync += [scout.eq(frontier), probes.eq(0), has_found.eq(1)]
        with m.Elif(probes[-1]):
            m.d.sync += [frontier.eq(frontier + 1), has_moved.eq(1)]

        used = Signal(index_bits(self.layouts) + 1)
        opened, taken = registered(m, opens, "opened"), registered(m, takes, "taken")
        with m.If(opened != taken):
            m.d.sync += used.eq(used + Mux(opened, 1, -1))
        m.d.sync += has_any.eq(inserts | opened | used.any())

        waited = Signal(range(_STARVED_CYCLES))
        m.d.sync += waited.eq(Mux(wants_probe & is_blocked & is_due, waited + 1, 0))
        m.d.sync += self.is_starved.eq(waited.all())
        is_searching = has_any & ~has_found | probes.any()
        m.d.sync += self.is_busy.eq(any_of([is_searching, self.valid, fired(chains.o)]))
        m.d.comb += self.alarm.valid.eq(has_any & chains.i.ready)
        m.d.comb += self.alarm.time.eq(Cat(Const(0, BUCKET_BITS), frontier))
        return scout, frontier, takes

    def _release(self, m: Module, chains: Fifo, links: Ram, starts: Ram) -> None:
        """Walks one list after another, a ticket a cycle."""
        chain = chains.o.payload
        left, has_more = Signal.like(chain.others), Signal()
        flow = named(m, Mux(has_more, links.read_data, chain.first), "walked")
        steps = named(m, self.o.ready | ~self.o.valid, "steps")
        for ram in (links, starts):
            m.d.comb += [ram.read_enable.eq(steps), ram.read_address.eq(flow)]
        m.d.comb += [
            self.o.payload.start.eq(starts.read_data),
            chains.o.ready.eq(steps & ~has_more),
        ]
        with m.If(steps):
            m.d.sync += [self.o.valid.eq(has_more | chains.o.valid), self.o.payload.flow.eq(flow)]
            with m.If(has_more):
                m.d.sync += [left.eq(left - 1), has_more.eq(left != 1)]
            with m.Else():
                m.d.sync += [
                    left.eq(chain.others),
                    has_more.eq(chains.o.valid & chain.others.any()),
                ]
