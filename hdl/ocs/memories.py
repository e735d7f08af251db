"""The memories that the host fills and the servo reads, and the registers that reach them."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring

from ...defs.ocs.formats import AXES_PER_PORT, LEVEL_BITS, Region, region_words
from ...defs.ocs.settings import OcsSettings
from ...defs.registers import WORD_BITS
from ..lib.logic import any_of, named, registered
from ..lib.ports import Component, In, Out
from ..lib.ram import Ram
from ..lib.registers import RegisterFile

# Words that the servo takes at once, and the bits of each that are kept.
_ORGANISATION = {
    Region.TABLE: (2, WORD_BITS),
    Region.TRIM: (1, 16),
    Region.LAUNCH: (1, LEVEL_BITS),
    Region.PROBES: (AXES_PER_PORT, WORD_BITS),
    Region.SHAPES: (1, WORD_BITS),
    Region.HOMES: (2, WORD_BITS),
}


def row_port(region: Region, ports: int) -> wiring.Signature:
    """The servo's side. ``read_data`` is valid only in the cycle after ``read``."""
    words, bits = _ORGANISATION[region]
    return wiring.Signature(
        {
            "row": wiring.Out(range(region_words(region, ports) // words)),
            "read": wiring.Out(1),
            "read_data": wiring.In(words * bits),
            "write": wiring.Out(1),
            "write_data": wiring.Out(words * bits),
        }
    )


class SharedRam(Component):
    """The servo reaches a row at once and never waits; the host reaches a word in between."""

    def __init__(self, region: Region, ports: int) -> None:
        self.row_words, self.bits = _ORGANISATION[region]
        self.words = region_words(region, ports)
        self.servo = In(row_port(region, ports))
        """Reads or writes a row."""
        self.word = In(range(self.words))
        """The host's address. ``read_data`` follows it by a cycle, if that one was ``free``."""
        self.read_data = Out(self.bits)
        self.write = In(1)
        """Stores ``write_data`` at ``word``, in a cycle that is ``free`` of the servo."""
        self.write_data = In(self.bits)
        self.free = Out(1)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        servo, column_bits = self.servo, (self.row_words - 1).bit_length()
        m.d.comb += self.free.eq(~servo.read & ~servo.write)
        row = named(m, Mux(self.free, self.word[column_bits:], servo.row), "row")
        columns = [Ram(self.bits, self.words // self.row_words) for _ in range(self.row_words)]
        for index, ram in enumerate(columns):
            m.submodules[f"column_{index}"] = ram
            host_writes = self.write & self.free & (self.word[:column_bits] == index)
            from_servo = servo.write_data.word_select(index, self.bits)
            m.d.comb += [
                ram.read_address.eq(row),
                ram.write_address.eq(row),
                ram.write_enable.eq(servo.write | host_writes),
                ram.write_data.eq(Mux(servo.write, from_servo, self.write_data)),
            ]
            with m.If(self.word[:column_bits] == index):
                m.d.comb += self.read_data.eq(ram.read_data)
        m.d.comb += servo.read_data.eq(Cat(ram.read_data for ram in columns))
        return m


def add_memories(
    m: Module, settings: OcsSettings, registers: RegisterFile
) -> tuple[dict[Region, Any], Any]:
    """Gives the servo's port of each region, and a pulse for each access past a region's end."""
    pointing, storing = registers.command("memory_address"), registers.command("memory_write")
    word, region = Signal(16), Signal(3)
    rams = {each: SharedRam(each, settings.ports) for each in Region}
    # The pointer is decoded in a cycle of its own; the bus is slower than that.
    chosen = {
        each: registered(m, (region == each) & (word < ram.words), f"{each.name.lower()}_chosen")
        for each, ram in rams.items()
    }
    for each, ram in rams.items():
        m.submodules[each.name.lower()] = ram
        m.d.comb += [
            ram.word.eq(word),
            ram.write.eq(storing.valid & chosen[each]),
            ram.write_data.eq(storing.payload),
        ]
    exists = named(m, any_of(chosen.values()), "word_exists")
    free = named(m, ~any_of(chosen[each] & ~ram.free for each, ram in rams.items()), "ram_free")

    m.d.comb += storing.ready.eq(storing.valid & free)
    with m.If(storing.ready & exists):
        m.d.sync += word.eq(word + 1)
    with m.FSM():
        with m.State("idle"), m.If(pointing.valid):
            m.d.sync += Cat(word, region).eq(pointing.payload)
            m.next = "decode"
        with m.State("decode"):
            m.next = "read"
        with m.State("read"), m.If(free):
            m.next = "answer"
        with m.State("answer"):
            found = any_of(Mux(chosen[each], ram.read_data, 0) for each, ram in rams.items())
            m.d.sync += registers["memory_data"].eq(found)
            m.d.comb += pointing.ready.eq(1)
            m.next = "idle"
    missed = registered(m, (storing.ready | pointing.ready) & ~exists, "word_missed")
    return {each: ram.servo for each, ram in rams.items()}, missed
