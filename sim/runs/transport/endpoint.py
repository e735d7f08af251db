"""The transport with real Swift and pacer cores, as something that can be simulated."""

import numpy as np
from numpy.typing import NDArray

from ....defs.transport.registers import transport_registers
from ....defs.transport.settings import TransportSettings
from ....hdl.export.core import Core
from ....hdl.nic.endpoint import Endpoint
from ...rtl.simulation import Simulation

ENDPOINT = Core(
    name="endpoint",
    summary="Transport, Swift and pacer",
    settings=TransportSettings,
    build=Endpoint,
    registers=transport_registers,
)


def named_pins(sim: Simulation) -> NDArray[np.void]:
    """``sim.pins`` as one record with a field for each port. Data buses are arrays of bytes."""
    names = list(sim.widths)
    formats = [
        (np.uint8, sim.widths[name] // 8)
        if name.endswith("data") and "axil" not in name
        else np.int64
        for name in names
    ]
    offsets = [8 * sim.word(name) for name in names]
    layout = {"names": names, "formats": formats, "offsets": offsets, "itemsize": sim.pins.nbytes}
    return sim.pins.view(np.dtype(layout))  # type: ignore[call-overload]
