# amaranth: UnusedElaboratable=no
"""An endpoint around any build of the exported transport, so that its soaks count in sign-off."""

import dataclasses
from pathlib import Path

from amaranth import ClockSignal, Instance, ResetSignal, Value

from lightpace.hdl.export.verilog import Design
from lightpace.hdl.lib.ports import In
from lightpace.hdl.nic.endpoint import Endpoint
from lightpace.sim.rigs.transport.endpoint import ENDPOINT
from lightpace.sim.rtl.designs import cached_design


class _Around(Endpoint):
    """Inputs that the build has beyond the transport's become the endpoint's own."""

    def __init__(self, settings, inner: Design):
        self._inner = inner
        vars(self).update({port.name: In(port.width) for port in inner.ports if not port.inner})
        super().__init__(settings)
        self.transport.elaborate = self._instance

    def _instance(self, platform):
        members = self.transport.signature.flatten(self.transport)
        left = {"__".join(map(str, path)): Value.cast(value) for path, _, value in members}
        pins = [("i", "clk", ClockSignal()), ("i", "rst", ResetSignal())]
        for port in self._inner.ports:
            bits = left[port.inner] if port.inner else getattr(self, port.name)
            pins.append(("i" if port.is_input else "o", port.name, bits[: port.width]))
            left[port.inner] = bits[port.width :]
        return Instance(self._inner.top, *pins)


def in_an_endpoint(inner: Design, settings):
    """Its lines keep their numbers, and only they are measured."""
    core = dataclasses.replace(
        ENDPOINT,
        build=lambda settings: _Around(settings, inner),
        variant=Path(__file__).read_text() + repr(inner.ports),
    )
    outer = cached_design(core, settings, hostile_ram=True)
    verilog = f"{inner.verilog}\n/*verilator coverage_off*/\n{outer.verilog}"
    return dataclasses.replace(outer, verilog=verilog)
