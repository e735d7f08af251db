"""Finds the cores behind a bus by their ``type`` registers."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..defs.errors import DeviceError
from ..defs.registers import ADDRESS_BITS, TYPE_OFFSET, RegisterMap
from .bus import Bus, Window
from .driver import Driver

PAGE_BYTES = 1 << ADDRESS_BITS
MAX_PAGES = 16


@dataclass(frozen=True)
class Found:
    name: str
    base: int
    driver: Driver


def discover(bus: Bus, known: Mapping[str, RegisterMap], base: int, end: int) -> list[Found]:
    """The cores in consecutive pages from ``base``, by their names in ``known``. It only reads.

    The search ends at a page of another type, or at a repeat, which is the address wrapping.
    """
    names = {registers["type"].reset: name for name, registers in known.items()}
    found: dict[str, Found] = {}
    for page in range(base, min(end, base + MAX_PAGES * PAGE_BYTES), PAGE_BYTES):
        name = names.get(bus.read32(page + TYPE_OFFSET))
        if name is None or name in found:
            break
        found[name] = Found(name, page, Driver(Window(bus, page), known[name]))
    if not found:
        raise DeviceError(
            f"no core that this release knows is at {base:#x}: its type register reads "
            f"{bus.read32(base + TYPE_OFFSET):#010x}; check the BAR and --offset"
        )
    return list(found.values())
