"""The proof runner must tell a proof from a counterexample, and from no proof at all."""

import pytest
from amaranth import Module, Signal
from amaranth.hdl import Assert, Cover
from amaranth.lib import wiring

from tb.lib.proofs.symbiyosys import ProofError, check, cover, prove


class CountsToFive(wiring.Component):
    def __init__(self, statement):
        self.statement = statement
        super().__init__({"step": wiring.In(1)})

    def elaborate(self, platform):
        m = Module()
        count = Signal(3)
        with m.If(self.step & (count != 5)):
            m.d.sync += count.eq(count + 1)
        m.d.comb += self.statement(count)
        return m


def test_a_counterexample_names_the_line(tmp_path):
    with pytest.raises(ProofError, match=r"(?s)fails.*test_symbiyosys\.py:\d+"):
        check(CountsToFive(lambda count: Assert(count < 2)), tmp_path, depth=4)


def test_a_cover_must_be_reached(tmp_path):
    cover(CountsToFive(lambda count: Cover(count == 2)), tmp_path, depth=4)
    with pytest.raises(ProofError, match="fails"):
        cover(CountsToFive(lambda count: Cover(count == 6)), tmp_path, depth=8)


def test_a_harness_without_assertions_proves_nothing(tmp_path):
    with pytest.raises(ProofError, match="no assert statement"):
        prove(CountsToFive(lambda count: Cover(count == 2)), tmp_path, depth=2)
