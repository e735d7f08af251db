"""A timing wheel: a list of tickets for each 32 cycles, released in order."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream

from ..lib.logic import any_of, is_before, named, registered, struct
from ..lib.ports import Component, In, Out
from ..lib.ram import ForwardingRam, Ram
from ..lib.streams import Fifo, fired
from ..lib.timeline import Timeline
from .layouts import ALARM, BUCKET_BITS, SHORT_TIME_BITS, TICKET_TIME_BITS, Layouts

_BANKS = 2
_READ_CYCLES = 3
_STARVED_CYCLES = 8
_CHAINS = 8


class Wheel(Component):
    """Takes a ticket in every cycle, and releases it once ``now`` has reached its bucket.

    A ticket more than a turn ahead comes out a turn early. The buckets are in two banks, so the
    search for the next list uses the one that an insertion leaves free. A ticket links to the one
    after its next, as a block RAM is too slow to address itself.
    """

    def __init__(self, layouts: Layouts) -> None:
        self.layouts = layouts
        flow = layouts.settings.flow_bits
        self.chain = struct(first=flow, second=flow, others=flow)
        self.bucket = struct(is_used=1, has_two=1, chain=self.chain, last=flow, before_last=flow)
        self.now = In(SHORT_TIME_BITS)
        self.sweep = In(layouts.flow_event)
        """The bucket that is to be cleared."""
        self.valid = In(1)
        """Takes ``request``."""
        self.request = In(layouts.wheel_request)
        """A ticket to keep. Or one to evict: its whole bucket is then released at once."""
        self.may_evict = Out(1)
        """There is room for the evictions that can be under way."""
        self.o = Out(stream.Signature(layouts.near_ticket))
        self.is_starved = Out(1)
        """The search has found no free bank for a while."""
        self.is_busy = Out(1)
        self.alarm = Out(ALARM)
        """The earliest bucket in use."""
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        flow_bits, bits = self.layouts.settings.flow_bits, self.layouts.bucket_index_bits
        depth = (1 << bits) // _BANKS
        banks = [
            ForwardingRam(self.bucket, depth, latency=_READ_CYCLES, no_uram=True)
            for _ in range(_BANKS)
        ]
        m.submodules.even, m.submodules.odd = banks
        m.submodules.links = links = Ram(flow_bits, 1 << flow_bits, no_uram=True)
        m.submodules.starts = starts = Ram(TICKET_TIME_BITS, 1 << flow_bits)
        m.submodules.chains = chains = Fifo(self.chain, _CHAINS)

        line = Timeline(m)
        ticket, evicts = self.request.ticket, self.request.evicts
        line.put(0, reset=True, inserts=self.valid & ~evicts, evicts=self.valid & evicts)
        line.put(0, flow=ticket.flow, number=ticket.start[BUCKET_BITS:])
        m.d.comb += [
            starts.write_enable.eq(line.at(0, "inserts")),
            starts.write_address.eq(ticket.flow),
            starts.write_data.eq(ticket.start),
        ]
        m.d.sync += self.may_evict.eq(chains.level < _CHAINS // 2)
        inserts, flow, number = (
            line.at(_READ_CYCLES, name) for name in ("inserts", "flow", "number")
        )
        target = self.bucket(Mux(number[0], banks[1].read_data, banks[0].read_data))
        m.d.sync += [
            links.write_enable.eq(inserts & target.has_two),
            links.write_address.eq(target.before_last),
            links.write_data.eq(flow),
        ]

        scout, frontier, takes = self._search(m, line, banks, chains, target)
        for parity, bank in enumerate(banks):
            is_asked = self.valid & (line.at(0, "number")[0] == parity)
            m.d.comb += bank.read_address.eq(Mux(is_asked, line.at(0, "number"), scout)[1:bits])
            line.put(0, reset=True, **{f"asks_{parity}": is_asked})
            old, new = bank.read_data, bank.write_data
            was_asked = line.at(_READ_CYCLES, f"asks_{parity}")
            m.d.comb += [
                new.is_used.eq(was_asked & inserts),
                new.has_two.eq(new.is_used & old.is_used),
                new.chain.second.eq(Mux(old.has_two, old.chain.second, flow)),
                new.before_last.eq(old.last),
                new.chain.first.eq(Mux(old.is_used, old.chain.first, flow)),
                new.chain.others.eq(Mux(old.is_used, old.chain.others + 1, 0)),
                new.last.eq(flow),
                bank.write_enable.eq(
                    was_asked | takes & (frontier[0] == parity) | self.sweep.valid
                ),
                bank.write_address.eq(Mux(was_asked, number, frontier)[1:bits]),
            ]
            with m.If(self.sweep.valid):
                m.d.comb += bank.write_address.eq(self.sweep.flow)
        self._release(m, chains, links, starts)
        return m

    def _search(
        self, m: Module, line: Timeline, banks: list[ForwardingRam], chains: Fifo, target: Any
    ) -> tuple[Signal, Signal, Any]:
        """Keeps ``frontier`` at the earliest bucket in use, and takes its list when it is due."""
        frontier = Signal(SHORT_TIME_BITS - BUCKET_BITS)
        scout = Signal(
            self.layouts.bucket_index_bits
        )  # runs ahead of the frontier by the RAM's latency
        has_any, has_found, has_moved = Signal(), Signal(), Signal()
        probes = Signal(_READ_CYCLES)
        # The frontier is never two turns ahead. If it seems so it is behind, by a wrap or more.
        lag_in_turns = (self.now[BUCKET_BITS:] - frontier)[len(scout) + 1 : len(frontier)]
        evicts = line.at(_READ_CYCLES, "evicts")
        has_room = named(m, ~chains.level[1:].any(), "has_room")
        may_take = has_room & ~line.at(_READ_CYCLES - 1, "evicts")
        is_due = registered(m, ~lag_in_turns.all() & may_take, "is_due")
        is_ripe = named(m, is_due & ~has_moved, "is_ripe")

        wants_probe = has_any & (~has_found | is_ripe)
        is_blocked = self.valid & (line.at(0, "number")[0] == scout[0])
        probing = named(m, wants_probe & ~is_blocked, "probing")
        found = self.bucket(Mux(frontier[0], banks[1].read_data, banks[0].read_data))
        takes = named(m, probes[-1] & found.is_used & is_ripe, "takes")
        m.d.comb += chains.i.valid.eq(takes | evicts & target.is_used)
        m.d.comb += chains.i.payload.eq(Mux(evicts, target.chain, found.chain))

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

        used = Signal(self.layouts.bucket_index_bits + 1)
        opened = registered(m, inserts & ~target.is_used, "opened")
        taken = registered(m, chains.i.valid, "taken")
        with m.If(opened != taken):
            m.d.sync += used.eq(used + Mux(opened, 1, -1))
        m.d.sync += has_any.eq(inserts | opened | used.any())

        waited = Signal(range(_STARVED_CYCLES))
        m.d.sync += waited.eq(Mux(wants_probe & is_blocked & is_due, waited + 1, 0))
        m.d.sync += self.is_starved.eq(waited.all())
        is_searching = has_any & ~has_found | probes.any()
        m.d.sync += self.is_busy.eq(any_of([is_searching, self.valid, fired(chains.o)]))
        m.d.comb += self.alarm.valid.eq(has_any & has_room)
        m.d.comb += self.alarm.time.eq(Cat(Const(0, BUCKET_BITS), frontier))
        return scout, frontier, takes

    def _release(self, m: Module, chains: Fifo, links: Ram, starts: Ram) -> None:
        """Walks one list after another, a ticket a cycle."""
        chain = chains.o.payload
        left, has_more = Signal.like(chain.others), Signal()
        following = Signal.like(chain.second, reset_less=True)
        flow = named(m, Mux(has_more, following, chain.first), "next_flow")
        steps = named(m, self.o.ready | ~self.o.valid, "steps")
        walked, has_walked = Signal.like(flow, reset_less=True), Signal()
        for ram, address in ((links, flow), (starts, walked)):
            m.d.comb += [ram.read_enable.eq(steps), ram.read_address.eq(address)]
        m.d.comb += [
            self.o.payload.start.eq(starts.read_data),
            chains.o.ready.eq(steps & ~has_more),
        ]
        with m.If(steps):
            m.d.sync += [has_walked.eq(has_more | chains.o.valid), walked.eq(flow)]
            m.d.sync += [self.o.valid.eq(has_walked), self.o.payload.flow.eq(walked)]
            m.d.sync += following.eq(Mux(has_more, links.read_data, chain.second))
            with m.If(has_more):
                m.d.sync += [left.eq(left - 1), has_more.eq(left != 1)]
            with m.Else():
                m.d.sync += [
                    left.eq(chain.others),
                    has_more.eq(chains.o.valid & chain.others.any()),
                ]
