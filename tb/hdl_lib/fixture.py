"""A core made only of the shared blocks, with one register of every kind."""

from dataclasses import dataclass
from pathlib import Path

from amaranth import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from lightpace.defs.registers import Access, Field, Register, RegisterMap, counter
from lightpace.defs.settings import Settings, setting
from lightpace.hdl.export.core import Core
from lightpace.hdl.lib.axil import axil_signature
from lightpace.hdl.lib.logic import delayed
from lightpace.hdl.lib.ram import ForwardingRam, Sweep
from lightpace.hdl.lib.registers import RegisterFile
from lightpace.hdl.lib.streams import Fifo, SkidBuffer, fired

COMMAND_CYCLES = 20
BINS = 4


@dataclass(frozen=True, kw_only=True)
class FixtureSettings(Settings, table="fixture"):
    depth: int = setting(4, "Entries in each queue")


def fixture_registers(settings):
    halves = (Field("low", 0, 4, "Low"), Field("high", 28, 8, "Across two words"))
    return RegisterMap(
        type_code="TEST",
        version=(1, 2),
        settings_hash=settings.digest,
        registers=[
            Register("narrow", 0x10, Access.CONTROL, "One word", reset=0x11223344),
            Register("wide", 0x14, Access.CONTROL, "Three words", width=80, fields=halves),
            Register("twin", 0x20, Access.STATUS, "Two copies of a counter", width=64),
            counter("sum", 0x28, "Sum of the values that left"),
            Register("seen", 0x30, Access.EVENTS, "Bins that were hit", width=BINS),
            Register("slow", 0x34, Access.COMMAND, "Takes a while", width=40),
            Register("echo", 0x3C, Access.STATUS, "The last command", width=40),
        ],
    )


class Fixture(wiring.Component):
    """``s_in`` crosses every buffer to ``m_out``; ``m_count`` counts each ``s_bin`` so far."""

    def __init__(self, settings):
        self.settings = settings
        self.record = data.StructLayout({"value": 32, "extra": 70})
        super().__init__(
            {
                "s_axil": In(axil_signature()),
                "s_in": In(stream.Signature(self.record)),
                "m_out": Out(stream.Signature(self.record)),
                "s_bin": In(stream.Signature(range(BINS))),
                "m_count": Out(stream.Signature(16)),
                "wide": Out(80),
            }
        )

    def elaborate(self, platform):
        m = Module()
        m.submodules.registers = registers = RegisterFile(fixture_registers(self.settings))
        wiring.connect(m, wiring.flipped(self.s_axil), registers.bus)
        ticks, waited, slow = Signal(32), Signal(8), registers.command("slow")
        m.d.sync += [ticks.eq(ticks + 1), waited.eq((waited + 1) * slow.valid)]
        m.d.comb += [registers["twin"].eq(ticks.replicate(2)), self.wide.eq(registers["wide"])]
        m.d.comb += slow.ready.eq(waited == COMMAND_CYCLES)
        with m.If(fired(slow)):
            m.d.sync += registers["echo"].eq(slow.payload)

        depth = self.settings.depth
        chain = [Fifo(self.record, depth), Fifo(self.record, depth, block_ram=True)]
        upstream = wiring.flipped(self.s_in)
        for index, buffer in enumerate([*chain, SkidBuffer(self.record)]):
            m.submodules[f"buffer{index}"] = buffer
            wiring.connect(m, upstream, buffer.i)
            upstream = buffer.o
        wiring.connect(m, upstream, wiring.flipped(self.m_out))
        with m.If(fired(self.m_out)):
            m.d.comb += registers.count("sum", self.m_out.payload.value)

        m.submodules.table = table = ForwardingRam(16, BINS)
        m.submodules.sweep = sweep = Sweep(BINS)
        hit = delayed(m, fired(self.s_bin), table.LATENCY, "hit")
        address = delayed(m, self.s_bin.payload, table.LATENCY, "address")
        m.d.comb += [self.s_bin.ready.eq(~sweep.active), table.read_address.eq(self.s_bin.payload)]
        m.d.comb += [self.m_count.valid.eq(hit), self.m_count.payload.eq(table.write_data)]
        m.d.comb += table.write_enable.eq(hit | sweep.active)
        with m.If(hit):
            m.d.comb += [table.write_address.eq(address), table.write_data.eq(table.read_data + 1)]
            m.d.comb += registers.flag("seen", 1 << address)
        with m.Else():
            m.d.comb += table.write_address.eq(sweep.address)
        return m


FIXTURE = Core(
    name="lib",
    summary="The shared blocks under test",
    settings=FixtureSettings,
    build=Fixture,
    registers=fixture_registers,
    variant=Path(__file__).read_text(),
)
