"""The contents of a file that stands in for a card's PCIe BAR."""

from lightpace.host.discovery import PAGE_BYTES


def memory_after_reset(maps, offset, blank=0):
    """Eight pages from ``offset``, and the register ``maps`` at the start of one each."""
    memory = bytearray([blank]) * (offset + 8 * PAGE_BYTES)
    for page, registers in enumerate(maps):
        base = offset + page * PAGE_BYTES
        for register in registers:
            value = register.reset.to_bytes(4 * register.words, "little")
            memory[base + register.offset : base + register.end] = value
    return memory
