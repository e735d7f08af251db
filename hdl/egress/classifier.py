"""An input's first two stages: frames are bounded, classified, and readied for an ECN mark."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream

from ...defs.egress import wire
from ...defs.ethernet import ETHERTYPE_AT, ETHERTYPE_IPV4, ETHERTYPE_IPV6, VLAN_BYTES
from ..lib.lanes import big_endian
from ..lib.logic import any_of, named, registered
from ..lib.one_hot import decode, encode, indexed, pick
from ..lib.ports import Component, In, Out
from ..lib.streams import axis_layout
from .cells import cell_layout


class Classifier(Component):
    """Every frame comes out with a last cell, and with at most ``frame_cells``.

    Interface: ``i`` is always ready. ``classes`` is one-hot and holds for the whole frame; it is
    zero for a MAC control frame. ``truncated`` pulses when a frame is ended with an error.
    Latency: two cycles. Throughput: one beat a cycle.
    """

    def __init__(self, width: int, frame_cells: int) -> None:
        self.frame_cells = frame_cells
        self.i = In(stream.Signature(axis_layout(width)))
        self.now = In(wire.TIME_BITS)
        self.trust_dscp = In(1)
        """The register of that name, as are ``default_class`` and ``dscp_map``."""
        self.default_class = In(3)
        self.dscp_map = In(3 * 64)
        self.valid = Out(1)
        """``cell`` holds a beat, which is its frame's ``first`` or not."""
        self.first = Out(1)
        self.beginning = Out(1)
        """A first beat is one cycle away."""
        self.cell = Out(cell_layout(width))
        self.classes = Out(wire.CLASSES)
        self.truncated = Out(1)
        self.idle = Out(1)
        """No frame is open, and no beat is inside."""
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.d.comb += self.i.ready.eq(1)
        valid = registered(m, self.i.valid, "arrived")
        beat = registered(m, self.i.payload, "beat", reset=False)
        cell: Any = Signal.like(self.cell, reset_less=True)
        m.d.comb += self.cell.eq(cell)
        last_lane = named(m, beat.tkeep & ~(beat.tkeep >> 1), "last_lane")
        m.d.sync += [
            cell.data.eq(beat.tdata),
            cell.bytes.eq(encode(Cat(Const(0, 1), last_lane))),
            cell.last.eq(beat.tlast),
            cell.error.eq(beat.tuser),
            cell.arrival.eq(registered(m, self.now, "arrival", reset=False)),
        ]
        first = Signal(init=1)
        m.d.comb += self.beginning.eq(valid & first)
        self._read_headers(m, beat, first, cell.ecn)
        self._bound(m, valid, beat.tlast, first, cell)
        return m

    def _read_headers(self, m: Module, beat: Any, first: Signal, ecn: Any) -> None:
        given = self.i.payload
        is_parsed = given.tkeep[wire.PARSED_BYTES - 1]

        def has_type(tags: int, *kinds: int) -> Any:
            found = big_endian(given.tdata, ETHERTYPE_AT + tags * VLAN_BYTES, 2)
            return any_of(found == kind for kind in kinds) & is_parsed

        def keep(value: Any, name: str) -> Any:
            return registered(m, value, name, reset=False)

        has_tag = named(m, has_type(0, *wire.VLAN_TYPES), "has_tag")
        tagged, is_control = (
            keep(has_tag, "tagged"),
            keep(has_type(0, wire.CONTROL_TYPE), "control"),
        )
        v4 = keep(Mux(has_tag, has_type(1, ETHERTYPE_IPV4), has_type(0, ETHERTYPE_IPV4)), "v4")
        v6 = keep(Mux(has_tag, has_type(1, ETHERTYPE_IPV6), has_type(0, ETHERTYPE_IPV6)), "v6")
        # The EtherType's top bit tells IPv6 from IPv4 sooner than a whole comparison.
        octets = []
        for at in (wire.IP_AT, wire.IP_AT + VLAN_BYTES):
            word = big_endian(given.tdata, at, 2)
            octets.append(Mux(big_endian(given.tdata, at - 2)[7], word[4:12], word[:8]))
        octet = named(m, Mux(has_tag, octets[1], octets[0]), "octet")
        traffic_class, pair = keep(octet, "traffic_class"), keep(decode(octet[3:6], 8), "dscp_pair")
        checksum_at = wire.IP_AT + wire.IPV4_CHECKSUM_AT
        checksums = [big_endian(given.tdata, checksum_at + skip, 2) for skip in (VLAN_BYTES, 0)]
        checksum = keep(Mux(has_tag, *checksums), "checksum")

        # Of the map's 64 entries: one of two, then a one-hot pair of eight, then a row of four.
        entries = [self.dscp_map[at : at + 3] for at in range(0, len(self.dscp_map), 3)]
        halved = [indexed(traffic_class[2], entries[at : at + 2]) for at in range(0, 64, 2)]
        rows = [pick(pair, halved[at : at + 8]) for at in range(0, 32, 8)]
        otherwise = Mux(tagged, big_endian(beat.tdata, wire.IP_AT)[5:], self.default_class)
        uses_dscp = (v4 | v6) & (self.trust_dscp | ~tagged)
        row = named(m, Cat(Mux(uses_dscp, decode(traffic_class[6:], 4), 0), ~uses_dscp), "dscp_row")
        number = named(m, pick(row, [*rows, otherwise]), "class_number")
        with m.If(first):
            m.d.sync += self.classes.eq(Mux(is_control, 0, decode(number, wire.CLASSES)))

        # RFC 1624: the checksum falls by what the ECN field gains, with an end-around borrow.
        gain = named(m, ~traffic_class[:2], "ecn_gain")
        borrows = ~checksum[2:].any() & (checksum[:2] < gain)
        wrapped = Cat((checksum[:2] - gain - 1)[:2], ~Const(0, 14))
        is_capable = first & traffic_class[:2].xor()
        m.d.sync += [
            ecn.v4.eq(v4 & is_capable),
            ecn.v6.eq(v6 & is_capable),
            ecn.tagged.eq(tagged),
            ecn.checksum.eq(Mux(borrows, wrapped, checksum - gain)),
        ]

    def _bound(self, m: Module, valid: Any, last: Any, first: Signal, cell: Any) -> None:
        cells, discarding = Signal(range(self.frame_cells)), Signal()
        silence = Signal(range(wire.STALL_CYCLES + 1))
        is_open = ~first & ~discarding
        m.d.sync += silence.eq(Mux(valid | ~is_open, 0, silence + 1))
        stalls = named(m, is_open & ~valid & silence[-1], "stalls")
        is_full = ~discarding & (cells == self.frame_cells - 1)
        overruns = named(m, is_full & valid & ~last, "overruns")
        m.d.sync += [self.valid.eq(valid & ~discarding | stalls), self.first.eq(first)]
        m.d.sync += self.truncated.eq(stalls | overruns)
        with m.If(stalls | overruns):
            m.d.sync += [discarding.eq(1), cell.last.eq(1), cell.error.eq(1)]
        with m.If(stalls):  # the closing cell holds one zero byte
            m.d.sync += [cell.bytes.eq(1), cell.data[:8].eq(0)]
        with m.If(valid):
            m.d.sync += [first.eq(last), cells.eq(Mux(last, 0, cells + 1))]
            with m.If(last):
                m.d.sync += discarding.eq(0)
        m.d.comb += self.idle.eq(~valid & ~self.valid & ~is_open)
