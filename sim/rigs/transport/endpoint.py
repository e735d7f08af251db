"""The transport with real Swift and pacer cores, as something that can be simulated."""

from ....defs.transport.registers import transport_registers
from ....defs.transport.settings import TransportSettings
from ....hdl.export.core import Core
from ....hdl.nic.endpoint import Endpoint

ENDPOINT = Core(
    name="endpoint",
    summary="Transport, Swift and pacer",
    settings=TransportSettings,
    build=Endpoint,
    registers=transport_registers,
)
