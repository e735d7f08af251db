"""A ``Bus`` over a memory-mapped PCIe BAR."""

import ctypes
import fcntl
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..defs.errors import DeviceError
from ..defs.registers import WORD_BYTES

__all__ = ["open_bar"]


class MappedBar:
    """Each access is one aligned 32-bit load or store, as AXI-Lite needs."""

    def __init__(self, memory: mmap.mmap) -> None:
        self._memory = memory
        self.size = len(memory)

    def _word(self, address: int) -> ctypes.c_uint32:
        if address % WORD_BYTES or not 0 <= address <= self.size - WORD_BYTES:
            raise DeviceError(f"{address:#x} is not a word of this {self.size:#x}-byte BAR")
        return ctypes.c_uint32.from_buffer(self._memory, address)

    def read32(self, address: int) -> int:
        return self._word(address).value

    def write32(self, address: int, value: int) -> None:
        self._word(address).value = value


@contextmanager
def open_bar(path: Path, *, wait: bool = True) -> Iterator[MappedBar]:
    """Map a file such as ``/sys/bus/pci/devices/0000:01:00.0/resource2``.

    It is locked meanwhile, as two programs would otherwise tear each other's wide registers.
    Without ``wait``, a BAR that is in use is an error.
    """
    try:
        file = os.fdopen(os.open(path, os.O_RDWR | os.O_SYNC), "r+b", buffering=0)
    except OSError as error:
        hint = "; a BAR usually needs root" if isinstance(error, PermissionError) else ""
        raise DeviceError(f"cannot open {path}: {error.strerror}{hint}") from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise DeviceError(f"{path} is in use by another program: stop that first") from None
        try:
            memory = mmap.mmap(file.fileno(), 0)
        except (OSError, ValueError) as error:
            raise DeviceError(f"cannot map {path}: {error}; name a PCI resource file") from None
        with memory:
            yield MappedBar(memory)
