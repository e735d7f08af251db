"""One AXI-Lite port for several cores, each on a 4 KiB page of its own."""

from collections.abc import Sequence
from typing import Any

from amaranth import Module

from ...defs.registers import ADDRESS_BITS
from ..lib.decoder import split_bus


def split_pages(m: Module, bus: Any, pages: Sequence[Any]) -> None:
    """Pages beyond the last read as 0 and ignore writes."""
    numbers = range(len(pages))
    split_bus(m, bus, pages, lambda address: [address[ADDRESS_BITS:] == n for n in numbers])
