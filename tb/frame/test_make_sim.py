"""``make sim`` fails when it should."""

import dataclasses
import sys

import pytest

from lightpace.defs.errors import InputError
from tb import regress
from tb.hdl_lib.suite import BENCHES
from tb.lib.data import ROOT
from tb.lib.regression import Bench, read_outcome
from tb.lib.tools import run

(GOOD,) = BENCHES


class Planted(Bench):
    """The forwarding RAM compares the wrong way round."""

    def design(self):
        design = super().design()
        assert "write_address == address" in design.verilog
        broken = design.verilog.replace("write_address == address", "write_address != address")
        return dataclasses.replace(design, verilog=broken)


def finish(bench, folder):
    return regress.report([(bench, regress.run(bench, folder, 5, waves=False))], seed=5)


def test_a_good_core_passes():
    printed = run(sys.executable, "-m", "tb.regress", "--core", "lib", "--seed", "5", cwd=ROOT)
    assert "Seed 5: passed" in printed and "worst error" in printed


def test_a_planted_bug_fails_with_waves_and_a_rerun_command(tmp_path, capsys):
    assert finish(Planted(**vars(GOOD)), tmp_path) == 1
    printed = capsys.readouterr().out
    assert "FAILED lib forwarding_loses_no_update" in printed
    assert "make sim CORE=lib SEED=5 WAVES=1" in printed
    assert (tmp_path / "replay" / "dump.vcd").stat().st_size > 10_000


@pytest.mark.parametrize("change", [{"tests": "nothing"}, {"module": "tb.absent"}])
def test_running_no_test_fails(tmp_path, change):
    assert finish(dataclasses.replace(GOOD, **change), tmp_path) == 1


def test_a_missing_results_file_fails(tmp_path):
    assert regress.report([(GOOD, read_outcome(tmp_path))], seed=5) == 1


def test_an_unknown_core_is_refused():
    with pytest.raises(InputError, match="did you mean 'lib'"):
        regress.select(BENCHES, "lob")
