"""The boards' own gateware on one clock, so that `sim/rtl`, coverage and mutation can run it."""

from pathlib import Path

from amaranth import DomainRenamer, EnableInserter, Module, Signal
from amaranth.lib import wiring

from lightpace.defs.board.registers import serial_registers
from lightpace.defs.board.settings import BoardSettings
from lightpace.defs.registers import Access, Register, RegisterMap
from lightpace.hdl.board.bridge import add_serial_port
from lightpace.hdl.board.gmii import GMII
from lightpace.hdl.board.receiver import MAX_FLOW_BITS, MacReceiver
from lightpace.hdl.board.sender import MacSender
from lightpace.hdl.export.core import Core
from lightpace.hdl.lib.axil import axil_signature
from lightpace.hdl.lib.logic import registered
from lightpace.hdl.lib.ports import Component, In, Out
from lightpace.hdl.lib.registers import RegisterFile

CLOCK_HZ, SETTINGS = 25e6, BoardSettings(baud=3_000_000)
PUSH, DIGEST = 0x10, 0x14


class Page(Component):
    """The bridge's first page, which is no part of a board.

    A write to `PUSH` with bit 31 set keeps the bus waiting for three bytes' time. `breach` stays
    high once a request has been withdrawn before it was taken.
    """

    def __init__(self):
        self.bus, self.breach = In(axil_signature()), Out(1)
        super().__init__()

    def elaborate(self, platform):
        m, waited = Module(), Signal(8)
        own = [Register("push", PUSH, Access.COMMAND, ""), Register("d", DIGEST, Access.STATUS, "")]
        page = RegisterMap(type_code="TEST", version=(1, 0), settings_hash=0, registers=own)
        m.submodules.registers = registers = RegisterFile(page)
        wiring.connect(m, wiring.flipped(self.bus), registers.bus)
        push, digest = registers.command("push"), registers["d"]
        m.d.comb += push.ready.eq(~push.payload[31] | waited.all())
        with m.If(push.valid & push.ready):
            m.d.sync += [digest.eq(3 * digest + push.payload), waited.eq(0)]
        with m.Elif(push.valid):
            m.d.sync += waited.eq(waited + 1)
        for channel in ("aw", "w", "ar"):
            valid, ready = (getattr(self.bus, channel + pin) for pin in ("valid", "ready"))
            with m.If(registered(m, valid & ~ready, f"{channel}_was_stalled") & ~valid):
                m.d.sync += self.breach.eq(1)
        return m


class Fixture(Component):
    """A serial bridge, and a MAC's receiver that feeds its sender while `passes` is high.

    The clock is the line's, and the MAC's other side moves only with `core_tick`.
    """

    def __init__(self, settings):
        self.settings = settings
        self.receiver, self.sender = MacReceiver("line", MAX_FLOW_BITS), MacSender("line")
        self.rx, self.tx, self.breach = In(1), Out(1), Out(1)
        self.core_tick, self.passes = In(1), In(1)
        self.arriving, self.leaving = In(GMII), Out(GMII)
        self.events, self.link = Out(self.receiver.events.shape()), Out(4)
        self.sent, self.flow = Out(1), Out(MAX_FLOW_BITS)
        super().__init__()

    def elaborate(self, platform):
        m = Module()
        self._add_bridge(m)
        self._add_mac(m)
        return m

    def _add_bridge(self, m):
        m.submodules.page = page = Page()
        bridge = add_serial_port(m, self.settings, CLOCK_HZ, [page.bus])
        m.d.comb += [bridge.rx.eq(self.rx), self.tx.eq(bridge.tx), self.breach.eq(page.breach)]

    def _add_mac(self, m):
        receiver, sender = self.receiver, self.sender
        for name, half in (("receiver", receiver), ("sender", sender)):
            slowed = EnableInserter({"sync": self.core_tick})(half)
            m.submodules[name] = DomainRenamer({"line": "sync"})(slowed)
        beat = receiver.o.payload
        m.d.comb += [
            *(sender.i.payload[name].eq(beat[name]) for name in ("tdata", "tkeep", "tlast")),
            sender.i.valid.eq(receiver.o.valid & self.passes),
            receiver.o.ready.eq(sender.i.ready & self.passes),
            receiver.gmii.eq(self.arriving),
            self.leaving.eq(sender.gmii),
            self.events.eq(receiver.events),
            self.link.eq(receiver.link),
            self.sent.eq(sender.sent),
            self.flow.eq(beat.tid),
        ]


FIXTURE = Core(
    name="board",
    summary="The MAC and the serial bridge under test",
    settings=BoardSettings,
    build=Fixture,
    registers=serial_registers,
    variant=Path(__file__).read_text(),
)
