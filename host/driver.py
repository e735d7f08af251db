"""Registers by name: the base of every core's driver."""

from ..defs.errors import DeviceError, InputError
from ..defs.registers import WORD_BITS, WORD_BYTES, Access, RegisterMap, check_fits
from .bus import Bus

_WORD_MASK = (1 << WORD_BITS) - 1


class Driver:
    """Refuses a core of another type or major version.

    Wide registers share one latch in the core, so use a driver from one thread at a time.
    """

    def __init__(self, bus: Bus, registers: RegisterMap) -> None:
        self.bus = bus
        self.registers = registers
        found_type, wanted_type = self.read("type"), registers["type"].reset
        if found_type != wanted_type:
            raise DeviceError(
                f"expected a core of type {registers.type_code} ({wanted_type:#010x}), "
                f"found {found_type:#010x}: check the address"
            )
        major, minor = divmod(self.read("version"), 1 << 16)
        if major != registers.version[0]:
            raise DeviceError(
                f"the {registers.type_code} core has register version {major}.{minor}; "
                f"this release drives {registers.version[0]}.x"
            )

    def read(self, name: str) -> int:
        register = self.registers[name]
        return sum(
            self.bus.read32(register.offset + word * WORD_BYTES) << word * WORD_BITS
            for word in range(register.words)
        )

    def read_fields(self, name: str) -> dict[str, int]:
        return self.registers[name].unpack(self.read(name))

    def write(self, name: str, value: int = 0, /, **fields: int) -> None:
        """Write ``value``, with any named fields put into it."""
        register = self.registers[name]
        value = register.pack(int(value), **fields)
        self.check_write(name, value)
        for word in range(register.words):
            address = register.offset + word * WORD_BYTES
            self.bus.write32(address, value >> word * WORD_BITS & _WORD_MASK)

    def check_write(self, name: str, value: int) -> None:
        if not self.registers[name].access.writable:
            raise InputError(f"register {name} is read-only")
        check_fits(name, value, self.registers[name].width)

    def update(self, name: str, /, **fields: int) -> None:
        """Change the named fields and keep the others."""
        self.write(name, self.read(name), **fields)

    def counters(self) -> dict[str, int]:
        return {r.name: self.read(r.name) for r in self.registers if r.access is Access.COUNTER}
