"""Swift wired straight to the pacer, as one core under test."""

from pathlib import Path

from amaranth import Module
from amaranth.lib import wiring

from lightpace.defs.pacer.settings import PacerSettings
from lightpace.defs.swift.registers import register_map
from lightpace.defs.swift.settings import SwiftSettings
from lightpace.hdl.export.core import Core
from lightpace.hdl.pacer.core import Pacer
from lightpace.hdl.swift.core import Swift


class PacedSwift(wiring.Component):
    def __init__(self, settings):
        self.swift, self.pacer = Swift(settings), Pacer(PacerSettings(flows=settings.flows))
        self.owners = dict.fromkeys(["s_axil", "s_event", "m_response"], self.swift)
        self.owners |= dict.fromkeys(["s_descriptor", "m_departure"], self.pacer)
        super().__init__({name: core.signature.members[name] for name, core in self.owners.items()})

    def elaborate(self, platform):
        m = Module()
        m.submodules.swift, m.submodules.pacer = self.swift, self.pacer
        wiring.connect(m, self.swift.m_rate, self.pacer.s_command)
        for name, core in self.owners.items():
            wiring.connect(m, wiring.flipped(getattr(self, name)), getattr(core, name))
        m.d.sync += self.pacer.now.eq(self.pacer.now + 1)
        m.d.comb += self.swift.now.eq(self.pacer.now)
        return m


PACED_SWIFT = Core(
    name="swift",
    summary="Swift driving the pacer",
    settings=SwiftSettings,
    build=PacedSwift,
    registers=register_map,
    variant=Path(__file__).read_text(),
)
