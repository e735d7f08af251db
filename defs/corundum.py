"""Corundum's chains of register blocks, as far as they lead to its schedulers.

A block starts with its type, its version and the offset of the next block, or 0.
"""

from typing import NamedTuple


class Block(NamedTuple):
    type: int
    version: int


FIRMWARE = Block(0xFFFFFFFF, 0x100)
"""The first of the control BAR."""
INTERFACES = Block(0xC000, 0x100)
"""Then the first interface's offset, their count, their stride, and where each one's chain is."""
SCHEDULERS = Block(0xC004, 0x300)
"""Then the offset of a chain of schedulers."""
ROUND_ROBIN = Block(0xC040, 0x100)
PACER = Block(0x4C504345, 0x100)
"""Our own, which Corundum's driver passes over. Then the offset of the pacer's page."""

NEXT_OFFSET, BODY_OFFSET = 0x8, 0xC
QUEUES = 8192
"""Transmit queues of an interface in the stock builds."""
LINE_BPS = 99.8e9
"""What the scheduler takes its port to carry at most: just under the fastest, so that it drains."""
