"""A first-in, first-out list of flows for each rank, and the choice of the best."""

from typing import Any, ClassVar

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import memory, stream

from ...defs.pacer.commands import PRIORITIES
from ..lib.logic import any_of, named, registered, struct
from ..lib.one_hot import decode, encode, highest
from ..lib.ports import Component, In, Out
from ..lib.ram import Ram, Sweep
from ..lib.timeline import Timeline
from .layouts import BEST, ENTITLEMENT, RANK, Layouts
from .rank import Level

LISTS = 1 << RANK.size
_LANE_BITS = 3
_LANES = LISTS << _LANE_BITS
_DEEP = 4
"""Enough entries for the picks that are made before the first of them is counted."""


class ReadyLists(Component):
    """Takes a flow and gives a flow in every cycle.

    Each list is eight linked lists, used in turn, so no link is needed soon after it is read. Each
    of those ends in an empty node. A flow that joins fills that node and brings a new one, and
    owns the one that it filled for next time.

    The two lowest lists of a priority are for even and odd rounds, so they change places.
    """

    LATENCY: ClassVar[int] = 4
    """From ``picked`` to ``flow``."""

    def __init__(self, layouts: Layouts) -> None:
        self.layouts = layouts
        flow_bits = layouts.settings.flow_bits
        self.node = range(_LANES + layouts.flows)
        # Until a lane has been used once, its first node is that of its own number.
        self.count = struct(value=flow_bits + 1, has_gone_round=1)
        self.sweep = In(layouts.flow_event)
        """The flow whose entry is to be cleared."""
        self.parities = In(PRIORITIES)
        """Of each priority's round."""
        self.i = In(stream.Signature(struct(list=RANK, flow=flow_bits)))
        """Ready for good once the lists are cleared."""
        self.may_pick = In(1)
        """There is room for a flow, ``LATENCY`` cycles on."""
        self.floor = In(ENTITLEMENT)
        """From the next cycle, no list that is entitled to less is picked."""
        self.shut_out = In(PRIORITIES)
        """Nor any of these priorities."""
        self.waiting = Out(BEST)
        """The best rank in the lists, two cycles ago."""
        self.picked = Out(1)
        """A flow of that rank has been taken."""
        self.flow = Out(flow_bits)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        line, entry = Timeline(m), struct(flow=len(self.flow), next=self.node)
        m.submodules.nodes = nodes = Ram(entry, len(self.node), no_uram=True)
        m.submodules.sweeper = sweeper = Sweep(LISTS)
        m.d.comb += self.i.ready.eq(~sweeper.active)
        line.put(0, reset=True, joins=self.i.valid)
        line.put(0, joined=self.i.payload.list, joiner=self.i.payload.flow)

        offered = Signal(LISTS)
        deep = Signal(struct(valid=1, priority=PRIORITIES, level=len(Level)))
        taken = self._choose(m, line, offered, deep)
        joining = (line.at(0, "joins"), line.at(0, "joined").as_value())
        picking = (line.at(1, "picks"), line.at(1, "chosen").as_value())
        line.put(0, ins=(ins := self._count(m, "ins", sweeper, joining, picking[1]))[0])
        line.put(1, outs=(outs := self._count(m, "outs", sweeper, picking, joining[1]))[0])
        line.put(0, outs_at_join=outs[1].value)
        line.put(1, ins_at_pick=ins[1].value, meets=joining[0] & (joining[1] == picking[1]))

        # A list that is not empty is offered, or else being picked; the pick offers it again.
        opens = line.at(1, "joins") & (line.at(1, "ins").value == line.at(1, "outs_at_join"))
        length = (line.at(2, "ins_at_pick") - line.at(2, "outs").value)[: len(ins[1].value)]
        length, chosen = named(m, length, "length"), line.at(2, "chosen")
        has_more = length[1:].any() | line.at(2, "meets")
        reopens = line.at(2, "picks") & ~line.at(2, "was_deep") & has_more
        opened = _only(m, opens, line.at(1, "joined"), "opens") | _only(m, reopens, chosen, "stays")
        m.d.sync += offered.eq(offered & ~taken | opened)

        priority, level = decode(chosen.priority, PRIORITIES), decode(chosen.level, len(Level))
        with m.If(line.at(2, "picks") & (length > _DEEP)):
            m.d.sync += deep.eq(Cat(Const(1), priority, level))
        with m.Elif(
            line.at(2, "picks") & (deep.priority & priority).any() & (deep.level & level).any()
        ):
            m.d.sync += deep.valid.eq(0)

        self._append(m, line, nodes)
        self._remove(m, line, nodes)
        return m

    def _choose(self, m: Module, line: Timeline, offered: Signal, deep: Any) -> Any:
        """Stages 0 to 2. Gives the list that is no longer to be offered."""
        groups = [offered.word_select(number, len(Level)) for number in range(PRIORITIES)]
        priority = registered(m, highest(Cat(group.any() for group in groups)), "priority")
        levels, taken, picks = [], [], []
        for number, group in enumerate(groups):
            is_odd, rounds, others = self.parities[number], group[:2], group[2:]
            first_round = Cat(rounds[0] & ~(is_odd & rounds[1]), rounds[1] & (is_odd | ~rounds[0]))
            best = Cat(Mux(others.any(), 0, first_round), highest(others))
            level = named(m, Mux(priority[number], best, 0), f"level{number}")
            stays = Mux(deep.valid & deep.priority[number], deep.level, 0)
            levels.append(level)
            floor, is_let_in = self.floor.as_value(), ~self.shut_out[number]
            allows_next = registered(m, is_let_in & (floor <= 2 * number), f"allows_next{number}")
            allows = is_let_in & floor[1:].matches(*range(number + 1))
            allows = registered(m, allows, f"allows{number}")
            is_open = Cat(Mux(is_odd, allows_next, allows), Mux(is_odd, allows, allows_next))
            is_open = Cat(is_open, allows.replicate(len(others)))
            picked = named(m, Mux(self.may_pick, level & is_open, 0), f"picked{number}")
            taken.append(picked & ~stays)
            picks.append(picked.any())
        level = named(m, any_of(levels), "level")
        is_any = any_of(
            is_chosen & group.any() for is_chosen, group in zip(priority, groups, strict=True)
        )
        line.put(0, reset=True, is_any=is_any, picks=any_of(picks))
        line.put(0, chosen=RANK(Cat(encode(level), encode(priority))))
        line.put(0, is_odd=(priority & self.parities).any(), deep_level=deep.level)
        line.put(0, in_deep_priority=deep.valid & (deep.priority & priority).any())

        chosen = line.at(1, "chosen")
        is_deep_level = line.at(1, "deep_level").bit_select(chosen.level, 1)
        line.put(1, was_deep=line.at(1, "in_deep_priority") & is_deep_level)
        round_level = Mux(
            chosen.level[0] == line.at(1, "is_odd"), Level.THIS_ROUND, Level.NEXT_ROUND
        )
        level = Mux(chosen.level[1:].any(), chosen.level, round_level)
        line.put(1, rank=Cat(level, chosen.priority))
        m.d.comb += self.waiting.eq(Cat(line.at(2, "is_any"), line.at(2, "rank")))
        m.d.comb += self.picked.eq(line.at(2, "picks"))
        return Cat(taken)

    def _count(self, m: Module, name: str, sweeper: Sweep, own: Any, other: Any) -> tuple[Any, Any]:
        """Counts ``own``, a valid bit and a list. Gives that list's count, and ``other``'s."""
        m.submodules[name] = cells = memory.Memory(shape=self.count, depth=LISTS, init=[])
        write, reads = cells.write_port(), [cells.read_port(domain="comb") for _ in range(2)]
        (valid, number), old = own, reads[0].data
        m.d.comb += [reads[0].addr.eq(number), reads[1].addr.eq(other)]
        m.d.comb += write.en.eq(valid | sweeper.active)
        m.d.comb += write.addr.eq(Mux(sweeper.active, sweeper.address, number))
        with m.If(~sweeper.active):
            m.d.comb += write.data.value.eq(old.value + 1)
            m.d.comb += write.data.has_gone_round.eq(
                old.has_gone_round | old.value[:_LANE_BITS].all()
            )
        return old, reads[1].data

    def _append(self, m: Module, line: Timeline, nodes: Ram) -> None:
        m.submodules.spares = spares = Ram(self.node, self.layouts.flows, no_uram=True)
        m.submodules.tails = tails = Ram(self.node, _LANES)
        line.put(1, tail_lane=Cat(line.at(1, "ins").value[:_LANE_BITS], line.at(1, "joined")))
        line.put(1, spare=spares.read_data)
        line.put(2, tail=tails.read_data)
        is_used = line.at(3, "ins").has_gone_round
        tail = named(m, Mux(is_used, line.at(3, "tail"), line.at(3, "tail_lane")), "tail")
        clears = self.sweep.valid
        m.d.comb += [
            spares.read_address.eq(line.at(0, "joiner")),
            tails.read_address.eq(line.at(1, "tail_lane")),
            tails.write_enable.eq(line.at(2, "joins")),
            tails.write_address.eq(line.at(2, "tail_lane")),
            tails.write_data.eq(line.at(2, "spare")),
            nodes.write_enable.eq(line.at(3, "joins")),
            nodes.write_address.eq(tail),
            nodes.write_data.eq(Cat(line.at(3, "joiner"), line.at(3, "spare"))),
            spares.write_enable.eq(line.at(3, "joins") | clears),
            spares.write_address.eq(Mux(clears, self.sweep.flow, line.at(3, "joiner"))),
            spares.write_data.eq(Mux(clears, self.sweep.flow + _LANES, tail)),
        ]

    def _remove(self, m: Module, line: Timeline, nodes: Ram) -> None:
        m.submodules.heads = heads = Ram(self.node, _LANES)
        line.put(2, head_lane=Cat(line.at(2, "outs").value[:_LANE_BITS], line.at(2, "chosen")))
        line.put(3, head=heads.read_data)
        line.put(5, entry=nodes.read_data)
        is_used = line.at(4, "outs").has_gone_round
        m.d.comb += [
            heads.read_address.eq(line.at(2, "head_lane")),
            nodes.read_address.eq(Mux(is_used, line.at(4, "head"), line.at(4, "head_lane"))),
            heads.write_enable.eq(line.at(6, "picks")),
            heads.write_address.eq(line.at(6, "head_lane")),
            heads.write_data.eq(line.at(6, "entry").next),
            self.flow.eq(line.at(6, "entry").flow),
        ]


def _only(m: Module, valid: Any, number: Any, name: str) -> Any:
    """One bit of ``LISTS``, or none."""
    priority = named(m, Mux(valid, decode(number.priority, PRIORITIES), 0), f"{name}_priority")
    level = named(m, decode(number.level, len(Level)), f"{name}_level")
    return Cat(Mux(is_own, level, 0) for is_own in priority)
