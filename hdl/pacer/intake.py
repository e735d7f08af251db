"""Appends descriptors to their flows' lists, or refuses them."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream, wiring

from ...defs.ethernet import MIN_FRAME_BYTES, OVERHEAD_BYTES
from ..lib.logic import is_before, named, registered
from ..lib.ports import Component, In, Out
from ..lib.streams import Fifo, fired
from .layouts import Layouts, Tier
from .pool import FreeNodes
from .tables import read_fresh, read_fresh_written_late, read_lagging

_REFUSAL_QUEUE_DEPTH = 8


class Intake(Component):
    """Takes one descriptor or pause a cycle, and decides on it four cycles later."""

    def __init__(self, layouts: Layouts) -> None:
        self.layouts = layouts
        self.sweep = In(layouts.flow_event)
        """The flow whose entries are to be cleared."""
        self.flow_cap = In(layouts.count_bits - 1)
        """The register."""
        self.i = In(stream.Signature(layouts.offer))
        self.pause = In(layouts.pause)
        """Takes the place of a descriptor."""
        self.departures_write = In(layouts.write(layouts.departures))
        self.tier_write = In(layouts.write(Tier))
        self.freed = In(layouts.freed)
        """A node whose descriptor has left."""
        self.retired = In(1)
        """A ticket has been."""
        self.refused = Out(stream.Signature(layouts.descriptor))
        """The core's ``m_refused``."""
        self.arrivals_write = Out(layouts.write(layouts.arrivals))
        """In the cycle after the decision."""
        self.node_write = Out(layouts.node_write)
        """In the cycle of the decision."""
        self.doorbell = Out(layouts.flow_event)
        """A new ticket, for a flow that had none, in the cycle after the decision."""
        self.undecided = Out(data.ArrayLayout(layouts.flow_event, 3))
        """The flows whose tickets, if retired in the next cycle, it would miss."""
        self.accepted = Out(1)
        """With ``over_cap`` and ``out_of_nodes``, the outcome for the counters."""
        self.over_cap = Out(1)
        self.out_of_nodes = Out(1)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layouts = self.layouts
        m.submodules.free = free = FreeNodes(layouts)
        m.submodules.refusals = refusals = Fifo(layouts.descriptor, _REFUSAL_QUEUE_DEPTH)
        wiring.connect(m, refusals.o, wiring.flipped(self.refused))
        m.d.comb += free.freed.eq(self.freed)
        m.d.comb += [free.rung.eq(self.doorbell.valid), free.retired.eq(self.retired)]
        # The queue must have room to refuse everything that is on its way.
        has_room = registered(m, (refusals.level < 2) & ~self.sweep.valid, "has_room")
        m.d.comb += self.i.ready.eq(has_room & ~self.pause.valid)

        kind = data.StructLayout({"offers": 1, "sets_pause": 1, "paused": 1, "clears": 1})
        kinds = [Signal(kind, name=f"kind{stage}") for stage in range(4)]
        items = [Signal(layouts.offer, name=f"item{n}", reset_less=True) for n in range(4)]
        m.d.sync += [
            kinds[0].offers.eq(fired(self.i)),
            kinds[0].sets_pause.eq(self.pause.valid),
            kinds[0].paused.eq(self.pause.paused),
            kinds[0].clears.eq(self.sweep.valid),
            items[0].eq(self.i.payload),
        ]
        flow = Mux(self.pause.valid, self.pause.flow, self.i.payload.flow)
        flow = named(m, Mux(self.sweep.valid, self.sweep.flow, flow), "flow")
        m.d.sync += items[0].flow.eq(flow)
        for stage in range(1, 4):
            m.d.sync += [kinds[stage].eq(kinds[stage - 1]), items[stage].eq(items[stage - 1])]
        for index, stage in enumerate((1, 2, 3)):
            m.d.comb += self.undecided[index].flow.eq(items[stage].flow)
            m.d.comb += self.undecided[index].valid.eq(
                kinds[stage].offers | kinds[stage].sets_pause
            )

        # Departures are read a cycle early, to keep the sum with the cap out of the loop below.
        early = read_fresh(m, "departures", self.departures_write, flow, latency=3)
        departures = registered(m, early, "departures_entry", reset=False)
        last_allowed = Signal(layouts.count_bits, reset_less=True)
        m.d.sync += last_allowed.eq(early.count + self.flow_cap - 1)
        last_rationed = Signal.like(last_allowed, name="last_rationed")
        tier = read_lagging(m, "tiers", self.tier_write, flow)
        ration = registered(m, free.rations[tier.as_value()], "ration", reset=False)
        m.d.sync += last_rationed.eq(early.count + ration.count + 1)
        has_ration = registered(m, ration.is_open, "has_ration", reset=False)
        write = Signal.like(self.arrivals_write)
        m.d.sync += self.arrivals_write.eq(write)
        tail_write = Signal(layouts.write(range(layouts.nodes)))
        arrivals = read_fresh_written_late(m, "arrivals", write, flow, items[2].flow)
        tail = read_fresh_written_late(m, "tails", tail_write, flow, items[2].flow)

        is_padded = registered(m, items[1].length < MIN_FRAME_BYTES, "is_padded", reset=False)
        wire_bytes = Mux(is_padded, MIN_FRAME_BYTES, items[2].length) + OVERHEAD_BYTES
        wire_bytes = registered(m, wire_bytes, "wire_bytes", reset=False)
        was_padded = registered(m, is_padded, "was_padded", reset=False)

        request, item = kinds[3], items[3]
        at_cap = named(m, is_before(last_allowed, arrivals.count), "at_cap")
        is_empty = named(m, arrivals.count == departures.count, "is_empty")
        may_share = free.has_surplus & has_ration & ~is_before(last_rationed, arrivals.count)
        has_node = named(m, free.o.valid & (may_share | is_empty), "has_node")
        admitted = named(m, request.offers & has_node & ~at_cap, "admitted")
        paused = named(m, Mux(request.sets_pause, request.paused, arrivals.paused), "paused")
        is_active = request.offers | request.sets_pause
        rings = named(m, is_active & ~paused & (arrivals.rung == departures.retired), "rings")

        m.d.comb += [
            free.o.ready.eq(admitted),
            write.valid.eq(is_active | request.clears),
            write.flow.eq(item.flow),
            tail_write.valid.eq(is_active | request.clears),
            tail_write.flow.eq(item.flow),
        ]
        with m.If(request.clears):
            m.d.comb += tail_write.entry.eq(item.flow)
        with m.Else():
            m.d.comb += [
                write.entry.count.eq(Mux(admitted, arrivals.count + 1, arrivals.count)),
                write.entry.paused.eq(paused),
                write.entry.rung.eq(arrivals.rung ^ rings),
                tail_write.entry.eq(Mux(admitted, free.o.payload, tail)),
            ]
        m.d.comb += [  # the tail is empty, so filling it is harmless unless it is counted too
            self.node_write.valid.eq(request.offers),
            self.node_write.address.eq(tail),
            self.node_write.next.eq(free.o.payload),
            self.node_write.flow.eq(item.flow),
            self.node_write.is_admitted.eq(admitted),
            self.node_write.is_alone.eq(is_empty),
            self.node_write.frame.wire_bytes.eq(wire_bytes),
            self.node_write.frame.is_padded.eq(was_padded),
            self.node_write.frame.short_length.eq(item.length),
            self.node_write.frame.tag.eq(item.tag),
            self.node_write.frame.time.eq(item.time),
        ]
        m.d.sync += [
            self.accepted.eq(admitted),
            self.doorbell.valid.eq(rings),
            self.doorbell.flow.eq(item.flow),
            self.over_cap.eq(request.offers & at_cap),
            self.out_of_nodes.eq(request.offers & ~at_cap & ~has_node),
        ]
        refusal = item.as_value()[: layouts.descriptor.size]
        m.d.comb += refusals.i.valid.eq(self.over_cap | self.out_of_nodes)
        m.d.comb += refusals.i.payload.eq(registered(m, refusal, "refusal", reset=False))
        return m
