"""The proof of the limits, and evidence that it is not empty."""

import dataclasses

import pytest
from amaranth.sim import Simulator

from lightpace.defs.ocs.settings import OcsSettings
from tb.lib.formal import ProofError, prove
from tb.ocs.proof_limits import INDUCTION_DEPTH, LimitsProof

# High voltage comes on after 5 ticks of 800 cycles: too deep for a cover, but quick to simulate.
QUICK = OcsSettings(ports=2, clock=16e6, slew_limit=45, supply_settle=50e-6, dac_reset_wait=50e-6)


@pytest.mark.parametrize(
    "settings", [OcsSettings(), OcsSettings(ports=5, dac="ad5372")], ids=["ad5535b", "ad5372"]
)
def test_the_limits_hold_on_the_pins_for_all_time(settings, tmp_path):
    prove(LimitsProof(settings), tmp_path, depth=INDUCTION_DEPTH)


def test_a_limit_one_step_tighter_cannot_be_proved(tmp_path):
    claimed = dataclasses.replace(QUICK, slew_limit=QUICK.slew_limit - QUICK.volts_per_code)
    with pytest.raises(ProofError, match="not inductive"):
        prove(LimitsProof(QUICK, claimed), tmp_path, depth=INDUCTION_DEPTH)


class Unasserted(LimitsProof):
    """Amaranth's simulator would check combinational assertions while signals still ripple."""

    def _promises(self, m):
        pass

    _invariants = _promises


def test_the_watched_electrode_really_reaches_both_limits():
    harness, held = Unasserted(QUICK), []

    async def overdrive(context):
        context.set(harness.enable, 1)
        context.set(harness.junk, QUICK.bias_code)  # where all the other electrodes seem to be
        context.set(harness.drive, 131071)
        for _ in range(10):
            await context.tick().repeat(QUICK.tick_cycles)
            if context.get(harness.stage.hv_enable):
                held.append(context.get(harness.held))

    simulator = Simulator(harness)
    simulator.add_clock(1e-6)
    simulator.add_testbench(overdrive)
    simulator.run()
    assert held[0] == QUICK.bias_code
    assert QUICK.bias_code + QUICK.slew_codes in held
    assert held[-1] == QUICK.limit_code
