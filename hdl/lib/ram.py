"""Block RAM that relies neither on read-during-write behaviour nor on power-up contents."""

from typing import Any, ClassVar

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import memory

from .logic import named, registered
from .ports import Component, In, Out

_URAM_DEPTH = 4096
_BLOCK_DEPTH = 1024
"""From here on, even two bits in distributed RAM would take 128 LUTs."""
_COLUMN_BITS = 8
"""Given nine, Yosys would use the parity bits, and with them a block's shallow modes."""


class HostileRamPlatform:
    """Elaborate with this platform and every ``Ram`` returns junk where a real one might."""


class Ram(Component):
    """One write port and one read port. Reset leaves the contents, so clear them (``Sweep``).

    Latency: ``read_data`` follows ``read_address`` by one cycle, and holds while ``read_enable``
    is low. It is undefined if the same address was written in the cycle of the read.

    ``no_uram`` keeps a deep table in block RAM, which is eight times deeper than URAM when set
    narrow, and so needs far fewer multiplexers. Use it for narrow tables.
    """

    LATENCY: ClassVar[int] = 1

    def __init__(self, shape: Any, depth: int, *, no_uram: bool = False) -> None:
        self.depth = depth
        self.no_uram = no_uram
        self.write_enable = In(1)
        """``write_data`` is stored at ``write_address`` at the end of this cycle."""
        self.write_address = In(range(depth))
        self.write_data = In(shape)
        self.read_enable = In(1, init=1)
        self.read_address = In(range(depth))
        self.read_data = Out(shape)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        written, shown = Value.cast(self.write_data), Value.cast(self.read_data)
        attrs = {"no_rw_check": "1"}  # or Yosys adds logic to define a collision
        columns = {"cells": slice(None)}
        if self.no_uram and self.depth >= _BLOCK_DEPTH:
            attrs["ram_style"] = "block"
        if self.no_uram and self.depth > _URAM_DEPTH:
            lows = range(0, len(written), _COLUMN_BITS)
            columns = {f"cells{low}": slice(low, low + _COLUMN_BITS) for low in lows}
        for name, bits in columns.items():
            m.submodules[name] = cells = memory.Memory(
                shape=len(written[bits]), depth=self.depth, init=[], attrs=attrs
            )
            write, read = cells.write_port(), cells.read_port()
            m.d.comb += [
                write.en.eq(self.write_enable),
                write.addr.eq(self.write_address),
                write.data.eq(written[bits]),
                read.en.eq(self.read_enable),
                read.addr.eq(self.read_address),
                shown[bits].eq(read.data),
            ]
            if isinstance(platform, HostileRamPlatform):
                collided = Signal()
                with m.If(self.read_enable):
                    m.d.sync += collided.eq(write.en & (write.addr == read.addr))
                with m.If(collided):
                    m.d.comb += shown[bits].eq(~read.data)
        return m


class ForwardingRam(Component):
    """A table for read-modify-write pipelines that may touch one address in every cycle.

    Latency: ``read_data`` follows ``read_address`` by ``latency`` cycles, straight from flip-flops,
    and reflects every write of an earlier cycle than the one in which it appears. So logic may
    compute ``write_data`` from ``read_data`` and write it in that same cycle. A third cycle takes
    all logic off the RAM's slow output.
    """

    LATENCY: ClassVar[int] = 2

    def __init__(
        self, shape: Any, depth: int, *, latency: int = LATENCY, no_uram: bool = False
    ) -> None:
        if latency < self.LATENCY:
            raise ValueError(f"latency must be at least {self.LATENCY}, not {latency}")
        self.depth = depth
        self.latency = latency
        self.no_uram = no_uram
        self.write_enable = In(1)
        """``write_data`` is stored at ``write_address`` at the end of this cycle."""
        self.write_address = In(range(depth))
        self.write_data = In(shape)
        self.read_address = In(range(depth))
        self.read_data = Out(shape)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        written = Value.cast(self.write_data)
        m.submodules.ram = ram = Ram(len(written), self.depth, no_uram=self.no_uram)
        m.d.comb += [
            ram.write_enable.eq(self.write_enable),
            ram.write_address.eq(self.write_address),
            ram.write_data.eq(written),
            ram.read_address.eq(self.read_address),
        ]
        address = registered(m, self.read_address, "address", reset=False)
        collides = self.write_enable & (self.write_address == self.read_address)
        collided = registered(m, collides, "collided")
        overtaken = named(m, self.write_enable & (self.write_address == address), "overtaken")
        last_written = registered(m, written, "last_written", reset=False)
        stored = ram.read_data
        for _ in range(self.LATENCY, self.latency):
            stored = registered(m, stored, "stored", reset=False)
            newer = Mux(overtaken, written, last_written)
            last_written = registered(m, newer, "last_written", reset=False)
            collided = registered(m, collided | overtaken, "collided")
            address = registered(m, address, "address", reset=False)
            overtaken = named(m, self.write_enable & (self.write_address == address), "overtaken")
        newest = Mux(overtaken, written, Mux(collided, last_written, stored))
        m.d.comb += self.read_data.eq(registered(m, newest, "newest", reset=False))
        return m


class Sweep(Component):
    """After reset, ``address`` visits 0 to ``depth - 1`` while ``active``, one a cycle."""

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self.address = Out(range(depth))
        self.active = Out(1, init=1)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        with m.If(self.active):
            m.d.sync += self.address.eq(self.address + 1)
            m.d.sync += self.active.eq(self.address != self.depth - 1)
        return m
