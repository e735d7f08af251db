"""The only way in which host software reaches a core."""

from dataclasses import dataclass
from typing import Protocol

__all__ = ["Bus", "Window"]


class Bus(Protocol):
    """32-bit reads and writes at byte addresses: a PCIe BAR, a Verilated core or cocotb."""

    def read32(self, address: int) -> int: ...

    def write32(self, address: int, value: int) -> None: ...


@dataclass(frozen=True)
class Window:
    """The part of a bus that starts at ``base``: one core among several."""

    bus: Bus
    base: int

    def read32(self, address: int) -> int:
        return self.bus.read32(self.base + address)

    def write32(self, address: int, value: int) -> None:
        self.bus.write32(self.base + address, value)
