"""The host's ``Bus`` over a core's AXI-Lite port, so that real drivers run inside cocotb."""

import cocotb
from cocotb.task import bridge, resume
from cocotb.triggers import RisingEdge


class CocotbBus:
    """Await ``read`` and ``write``, or give it to a driver and call that through ``on_host``::

    driver = await on_host(PacerDriver, CocotbBus(dut), settings)
    await on_host(driver.set_rate, 3, 1e9)
    """

    def __init__(self, dut, prefix="s_axil", clock=None):
        self._port = lambda name: getattr(dut, f"{prefix}_{name}")
        self._edge = RisingEdge(dut.clk if clock is None else clock)
        self._has_strobes = hasattr(dut, f"{prefix}_wstrb")
        self.read32, self.write32 = resume(self.read), resume(self.write)

    async def _handshake(self, ours, theirs):
        self._port(ours).value = 1
        await self._edge
        while not self._port(theirs).value:
            await self._edge
        self._port(ours).value = 0

    async def read(self, address):
        self._port("araddr").value = address
        await self._handshake("arvalid", "arready")
        await self._handshake("rready", "rvalid")
        return int(self._port("rdata").value)

    async def write(self, address, value, lanes=0xF):
        self._port("awaddr").value = address
        self._port("wdata").value = value
        if self._has_strobes:
            self._port("wstrb").value = lanes
        data = cocotb.start_soon(self._handshake("wvalid", "wready"))
        await self._handshake("awvalid", "awready")
        await data
        await self._handshake("bready", "bvalid")


async def on_host(function, *arguments, **keywords):
    """Run blocking host code; simulated time passes only during its bus accesses."""
    return await bridge(function)(*arguments, **keywords)
