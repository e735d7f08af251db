"""The reliable transport."""

from ....defs.transport.registers import transport_registers
from ....defs.transport.settings import TransportSettings
from ...transport.core import Transport
from ..core import Core

CORE = Core(
    name="transport",
    summary="Reliable transport after OCP Falcon, with selective ACKs",
    settings=TransportSettings,
    build=Transport,
    registers=transport_registers,
    clock_hz=lambda settings: settings.clock,
    small={
        "connections": 128,
        "window": 32,
        "messages": 2,
        "mtu": 1024,
        "width": 64,
        "address_bits": 32,
    },
)
