"""A lossless class cannot overflow."""

import pytest
from amaranth import Module, Mux, Signal
from amaranth.hdl import Assert, Assume, Cover
from amaranth.lib import wiring
from amaranth.lib.wiring import In

from lightpace.defs.egress import wire
from lightpace.defs.egress.headroom import OWN_DELAY_CYCLES
from lightpace.hdl.egress.accounts import Accounts
from lightpace.hdl.egress.pfc_sender import PfcSender
from lightpace.hdl.lib.lanes import big_endian
from lightpace.hdl.lib.logic import delayed, registered
from lightpace.hdl.lib.streams import fired
from tb.lib.proofs.symbiyosys import ProofError, check, cover, prove

CLASS, OTHER_CLASS = 3, 4
SIZE, FRAME_CELLS = 20, 3
WAIT_CYCLES, PEER_CYCLES, CLASSIFIER_CYCLES = 2, 2, 2
HEADROOM = OWN_DELAY_CYCLES + WAIT_CYCLES + PEER_CYCLES + FRAME_CELLS
DEPTH = HEADROOM + 1


class Lossless(wiring.Component):
    """One input's accounts and pause frames, against any peer that obeys in time.

    Cells arrive in any pattern up to one a cycle, and leave in any pattern or never. A second
    class and the refresh timer put other frames in the pause's way.
    """

    def __init__(self, headroom):
        self.xoff = SIZE - headroom
        widths = {"valid": 1, "last": 1, "ours": 1, "frees": 1, "other": 1, "ready": 1}
        super().__init__(
            {name: In(bits) for name, bits in (widths | {"xon": 5, "refresh": 2}).items()}
        )

    def elaborate(self, platform):
        m = Module()
        m.submodules.accounts = accounts = Accounts([SIZE] * wire.CLASSES, FRAME_CELLS, 1 << CLASS)
        m.submodules.pauses = pauses = PfcSender(512)
        level, cells = accounts.levels[CLASS], Signal(range(FRAME_CELLS))
        m.d.comb += [
            accounts.valid.eq(self.valid),
            accounts.first.eq(cells == 0),
            accounts.classes.eq(self.ours << CLASS),
            accounts.freed.eq((self.frees & level.any()) << CLASS),
            accounts.xoff.eq(self.xoff),
            accounts.xon.eq(self.xon),
            pauses.wanted.eq(accounts.pause | self.other << OTHER_CLASS),
            pauses.quanta.eq(wire.MAX_QUANTA),
            pauses.refresh.eq(self.refresh),
            pauses.o.ready.eq(self.ready),
        ]
        with m.If(self.valid):
            m.d.sync += cells.eq(Mux(self.last | (cells == FRAME_CELLS - 1), 0, cells + 1))

        # A run of pause frames waits behind one data frame at most.
        waited = Signal(range(WAIT_CYCLES + 1))
        m.d.sync += waited.eq(Mux(pauses.o.valid, waited + ~self.ready, 0))
        m.d.comb += Assume(self.ready | (waited < WAIT_CYCLES))
        # The peer knows only what it reads in the frames.
        heard, frame = Signal(), pauses.o.payload.tdata
        with m.If(fired(pauses.o) & big_endian(frame, wire.ENABLE_AT)[CLASS]):
            m.d.sync += heard.eq(big_endian(frame, wire.TIMES_AT + 2 * CLASS, 2).any())
        stopped = delayed(m, heard, PEER_CYCLES + CLASSIFIER_CYCLES, "stopped")
        m.d.comb += Assume(~(stopped & self.valid & self.ours & (cells == 0)))

        to_come = Mux(accounts.keeping[CLASS] & cells.any(), FRAME_CELLS - cells, 0)
        m.d.comb += [
            Assert(~accounts.dropped.any()),
            Assert(level + accounts.just_stored[CLASS] + to_come <= SIZE),
            # These make the induction go through.
            Assert(cells < FRAME_CELLS),
            Assert(pauses.beat == 1),
            Assert((heard == pauses.told[CLASS]) | pauses.o.valid & pauses.named[CLASS]),
            Assert(pauses.named[CLASS] | ~pauses.told[CLASS]),
            Cover(level >= self.xoff + 12),
            Cover(registered(m, stopped, "was_stopped") & ~stopped),
        ]
        return m


def test_a_lossless_class_cannot_overflow(tmp_path):
    prove(Lossless(HEADROOM), tmp_path, depth=DEPTH)
    cover(Lossless(HEADROOM), tmp_path, depth=SIZE)


def test_it_can_with_less_headroom(tmp_path):
    with pytest.raises(ProofError, match="fails"):
        check(Lossless(HEADROOM - 6), tmp_path, depth=SIZE + 2)
