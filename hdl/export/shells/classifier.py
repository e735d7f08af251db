"""Numbers flows by a hash of their headers, for a shell that gives no queue number."""

import zlib
from typing import Any, ClassVar

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream

from ....defs.ethernet import ETHERTYPE_AT, ETHERTYPE_IPV4, ETHERTYPE_IPV6, VLAN_BYTES
from ....defs.int import wire
from ....defs.pacer_axis.flow_hash import KEY_BYTES, OTHER_FLOW
from ...lib.lanes import big_endian
from ...lib.logic import named, registered
from ...lib.ports import Component, In, Out

_WINDOW_BYTES = 46
"""The EtherType, an IPv6 header and two ports: behind one tag, they end in the first 64 bytes."""


class Classifier(Component):
    """Sets ``tid`` on each frame's first beat, as ``defs.pacer_axis.flow_hash`` says.

    It looks through one VLAN tag. Ports count as 0 in fragments and behind IPv4 options.

    Latency: ``LATENCY`` cycles. Throughput: one beat a cycle.
    """

    LATENCY: ClassVar[int] = 4

    def __init__(self, layout: data.StructLayout) -> None:
        beats = stream.Signature(layout)
        self.i = In(beats)
        self.o = Out(beats)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.d.comb += self.i.ready.eq(self.o.ready | ~self.o.valid)

        def step(value: Any, name: str, *, reset: bool = False) -> Any:
            with m.If(self.i.ready):
                return registered(m, value, name, reset=reset)

        valid, beat = self.i.valid, self.i.payload
        for stage in range(self.LATENCY):
            valid, beat = step(valid, f"valid{stage}", reset=True), step(beat, f"beat{stage}")
        leaving: Any = self.o.payload
        window = step(_untagged(m, self.i.payload), "window")
        is_ip, key = _key(m, window)
        hashed = step(_crc32(step(key, "key"), len(leaving.tid)), "hashed")
        is_ip = step(step(is_ip, "key_is_ip"), "hashed_is_ip")
        flow = Mux(is_ip, Mux(hashed == OTHER_FLOW, OTHER_FLOW + 1, hashed), OTHER_FLOW)
        m.d.comb += [self.o.valid.eq(valid), leaving.eq(beat), leaving.tid.eq(step(flow, "flow"))]
        return m


def _bytes(value: Any, start: int, count: int) -> Value:
    return value[8 * start : 8 * (start + count)]


def _untagged(m: Module, beat: Any) -> Value:
    """The frame from its inner EtherType, with zeros past its end."""
    lanes = (Mux(kept, _bytes(beat.tdata, lane, 1), 0) for lane, kept in enumerate(beat.tkeep))
    frame = named(m, Cat(lanes), "frame")
    is_tagged = big_endian(frame, ETHERTYPE_AT, 2).matches(*wire.VLAN_TYPES)
    plain, tagged = (_bytes(frame, ETHERTYPE_AT + skip, _WINDOW_BYTES) for skip in (0, VLAN_BYTES))
    return Mux(is_tagged, tagged, plain)


def _key(m: Module, window: Any) -> tuple[Value, Signal]:
    ip, padding = window[16:], Const(0, 96)
    is_v4, is_v6 = (big_endian(window, 0, 2) == t for t in (ETHERTYPE_IPV4, ETHERTYPE_IPV6))
    is_plain = (ip[:4] == 5) & (big_endian(ip, 6, 2)[:14] == 0)

    def transport(protocol: Value, ports: Value, is_there: Any) -> Value:
        return Cat(protocol, Mux(is_there & protocol.matches(wire.TCP, wire.UDP), ports, 0))

    addresses = Cat(_bytes(ip, 12, 4), padding, _bytes(ip, 16, 4), padding)
    v4 = Cat(addresses, transport(_bytes(ip, 9, 1), _bytes(ip, 20, 4), is_plain))
    v6 = Cat(_bytes(ip, 8, 32), transport(_bytes(ip, 6, 1), _bytes(ip, 40, 4), 1))
    return is_v4 | is_v6, named(m, Mux(is_v4, v4, v6), "next_key")


def _crc32(key: Signal, bits: int) -> Value:
    """A CRC is affine, so each of its bits is the parity of some bits of the key."""
    of_zeros = zlib.crc32(bytes(KEY_BYTES))
    effects = [
        zlib.crc32((1 << n).to_bytes(KEY_BYTES, "little")) ^ of_zeros for n in range(len(key))
    ]
    masks = (sum((e >> bit & 1) << n for n, e in enumerate(effects)) for bit in range(bits))
    return Cat((key & mask).xor() for mask in masks) ^ of_zeros % (1 << bits)
