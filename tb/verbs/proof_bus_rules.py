# amaranth: UnusedElaboratable=no
"""The bus rules of the host interface, which passes one AXI4 port through to another."""

from dataclasses import replace
from pathlib import Path
from unittest import mock

from amaranth import Mux, Signal

from lightpace.hdl.lib.streams import Fifo
from lightpace.hdl.nic.verbs import queues, sharing
from lightpace.sim.rtl.designs import cached_design
from tb.lib.parts import HOST_INTERFACE
from tb.lib.proofs.bus_rules import BusRules
from tb.verbs.suite import SMALL

_BURSTS_AHEAD = 4
"""Its order queues steer the handshakes, so they cannot be cut out, and 256 are beyond a prover."""


def _with_few_words(shape, depth):
    """Nor does a prover get through the queue of completions' words at its full depth."""
    return Fifo(shape, _BURSTS_AHEAD if "part" in getattr(shape, "members", ()) else depth)


class BesideItsTransport(BusRules):
    """The transport takes every write's answer and asks for one kind of burst. Memory answers only
    the reads that it has been asked for."""

    def __init__(self, uncovered):
        core = replace(HOST_INTERFACE, variant=Path(__file__).read_text())
        with (
            mock.patch.object(sharing, "_BURSTS_AHEAD", _BURSTS_AHEAD),
            mock.patch.object(queues, "Fifo", _with_few_words),
        ):
            super().__init__(cached_design(core, replace(SMALL, width=256, rate=25e9)), uncovered)
        m, pin = self.m, self.pin
        m.d.comb += pin["transport_m_axi_bready"].eq(1)
        del self.claims["transport_m_axi_b keeps a stalled offer"]
        del self.covers["transport_m_axi_b stalls, then transfers"]
        for name in (f"{c}{n}" for c in ("ar", "aw") for n in ("id", "size", "burst", "cache")):
            held = Signal.like(pin[f"transport_m_axi_{name}"], name=f"held_{name}")
            with m.If(self.is_first):
                m.d.sync += held.eq(self.free(len(held)))
            m.d.comb += pin[f"transport_m_axi_{name}"].eq(held)

        asked, answered = (self.fired(self.channels[f"m_axi_{name}"]) for name in ("ar", "r"))
        owed = Signal(range(_BURSTS_AHEAD + 2))
        m.d.sync += owed.eq(Mux(self.reset, 0, owed + asked - (answered & pin["m_axi_rlast"])))
        with m.If(owed == 0):
            m.d.comb += pin["m_axi_rvalid"].eq(0)
        self.claim("it asks for no more reads than it can route", owed <= _BURSTS_AHEAD)
