"""Private Linux network namespaces, whose only links are TAP devices that the test holds."""

import ctypes
import fcntl
import os
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tb.lib.tools import require

_CLONE_NEWNET = 0x40000000
_TUNSETIFF, _IFF_TAP, _IFF_NO_PI = 0x400454CA, 0x0002, 0x1000
NEAR_MAC, FAR_MAC = "02:00:00:00:00:02", "02:00:00:00:00:01"
"""Of every device, and of every neighbour."""


class Namespace:
    """It belongs to one thread, and ends with that thread and the devices."""

    def __init__(self):
        require("ip")
        self._thread, self._taps = ThreadPoolExecutor(1), []
        libc = ctypes.CDLL(None, use_errno=True)
        if error := self.call(lambda: libc.unshare(_CLONE_NEWNET) and ctypes.get_errno()):
            self.close()
            pytest.skip(f"a network namespace needs CAP_SYS_ADMIN: {os.strerror(error)}")

    def call(self, function, *arguments):
        """Sockets and processes that ``function`` makes are inside."""
        return self._thread.submit(function, *arguments).result()

    def ip(self, *commands):
        options = {"input": "\n".join(commands), "text": True, "check": True, "timeout": 60}
        self.call(lambda: subprocess.run(["ip", "-batch", "-"], **options))

    def sysctl(self, name, value):
        path = Path("/proc/sys/net", name)
        if not self.call(lambda: os.access(path, os.W_OK)):
            pytest.skip(f"{path} is absent or read-only; IOAM needs Linux 5.15")
        self.call(path.write_text, str(value))

    def tap(self, name):
        """The far end of a new device, whose MTU is 1500."""
        try:
            tap = self.call(os.open, "/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
            self._taps.append(tap)
            fcntl.ioctl(
                tap, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _IFF_TAP | _IFF_NO_PI)
            )
        except OSError as error:
            pytest.skip(f"a TAP device needs /dev/net/tun and CAP_NET_ADMIN: {error.strerror}")
        self.ip(f"link set {name} address {NEAR_MAC} addrgenmode none", f"link set {name} up")
        return tap

    def close(self):
        for tap in self._taps:
            os.close(tap)
        self._thread.shutdown()


def receive(tap):
    """The unicast frames that wait at the far end of a device."""
    frames = []
    try:
        while True:
            frames.append(os.read(tap, 1 << 16))
    except BlockingIOError:
        return [frame for frame in frames if not frame[0] & 1]


def send(tap, frames):
    for frame in frames:
        os.write(tap, bytes.fromhex((NEAR_MAC + FAR_MAC).replace(":", "")) + frame[12:])
