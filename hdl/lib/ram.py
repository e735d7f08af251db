"""Block RAM that relies neither on read-during-write behaviour nor on power-up contents."""

from typing import Any, ClassVar

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from .logic import named, registered


class HostileRamPlatform:
    """Elaborate with this platform and every ``Ram`` returns junk where a real one might."""


class Ram(wiring.Component):
    """One write port and one read port. Reset leaves the contents, so clear them (``Sweep``).

    Latency: ``read_data`` follows ``read_address`` by one cycle, and holds while ``read_enable``
    is low. It is undefined if the same address was written in the cycle of the read.
    """

    LATENCY: ClassVar[int] = 1

    write_enable: Signal
    write_address: Signal
    write_data: Any
    read_enable: Signal
    read_address: Signal
    read_data: Any

    def __init__(self, shape: Any, depth: int) -> None:
        self.depth = depth
        super().__init__(
            {
                "write_enable": In(1),
                "write_address": In(range(depth)),
                "write_data": In(shape),
                "read_enable": In(1, init=1),
                "read_address": In(range(depth)),
                "read_data": Out(shape),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.cells = cells = memory.Memory(
            shape=len(Value.cast(self.write_data)),
            depth=self.depth,
            init=[],
            attrs={"no_rw_check": "1"},  # or Yosys adds logic to define a collision
        )
        write, read = cells.write_port(), cells.read_port()
        m.d.comb += [
            write.en.eq(self.write_enable),
            write.addr.eq(self.write_address),
            write.data.eq(self.write_data),
            read.en.eq(self.read_enable),
            read.addr.eq(self.read_address),
            self.read_data.eq(read.data),
        ]
        if isinstance(platform, HostileRamPlatform):
            collided = Signal()
            with m.If(self.read_enable):
                m.d.sync += collided.eq(write.en & (write.addr == read.addr))
            with m.If(collided):
                m.d.comb += self.read_data.eq(~Value.cast(read.data))
        return m


class ForwardingRam(wiring.Component):
    """A table for read-modify-write pipelines that may touch one address in every cycle.

    Latency: ``read_data`` follows ``read_address`` by two cycles, straight from flip-flops, and
    reflects every write of an earlier cycle than the one in which it appears. So logic may
    compute ``write_data`` from ``read_data`` and write it in that same cycle.
    """

    LATENCY: ClassVar[int] = 2

    write_enable: Signal
    write_address: Signal
    write_data: Any
    read_address: Signal
    read_data: Any

    def __init__(self, shape: Any, depth: int) -> None:
        self.depth = depth
        super().__init__(
            {
                "write_enable": In(1),
                "write_address": In(range(depth)),
                "write_data": In(shape),
                "read_address": In(range(depth)),
                "read_data": Out(shape),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        written = Value.cast(self.write_data)
        m.submodules.ram = ram = Ram(len(written), self.depth)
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
        newest = Mux(overtaken, written, Mux(collided, last_written, ram.read_data))
        m.d.comb += self.read_data.eq(registered(m, newest, "newest", reset=False))
        return m


class Sweep(wiring.Component):
    """After reset, ``address`` visits 0 to ``depth - 1`` while ``active``, one a cycle."""

    address: Signal
    active: Signal

    def __init__(self, depth: int) -> None:
        self.depth = depth
        super().__init__({"address": Out(range(depth)), "active": Out(1, init=1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        with m.If(self.active):
            m.d.sync += self.address.eq(self.address + 1)
            m.d.sync += self.active.eq(self.address != self.depth - 1)
        return m
