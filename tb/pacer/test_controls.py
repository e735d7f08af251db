"""Driving the pacer from outside: ``ctl``, the C header and the data sheet."""

import re
import subprocess

import pytest

from lightpace.defs.pacer.cost import cost_of
from lightpace.defs.pacer.settings import LATENCY_CYCLES, PacerSettings
from lightpace.hdl.export.cores.pacer import CORE
from lightpace.hdl.export.package import package
from lightpace.sim.rigs.pacer.rtl import start_pacer
from lightpace.sim.rtl.pump import pump
from tb.lib.command import lightpace

RATES = [0, 100_000, 249_999_999, 250_000_000, 250_000_001, 10**9, 97_531_864_207, 800 * 10**9]


@pytest.fixture(scope="module")
def files():
    return package(CORE, PacerSettings(flows=16)).files


def test_the_header_turns_rates_into_the_drivers_costs(files, tmp_path):
    (tmp_path / "pacer.h").write_text(files["lightpace_pacer.h"])
    calls = "".join(
        f'printf("%u ", lightpace_pacer_cost({rate}ull, 250000000u));' for rate in RATES
    )
    program = f'#include <stdio.h>\n#include "pacer.h"\nint main(void) {{ {calls} return 0; }}'
    (tmp_path / "main.c").write_text(program)
    subprocess.run(["gcc", "-std=c99", "-Wall", "-Werror", "main.c"], cwd=tmp_path, check=True)
    printed = subprocess.run([tmp_path / "a.out"], capture_output=True, check=True).stdout
    assert list(map(int, printed.split())) == [cost_of(rate, 250e6) for rate in RATES]


def test_the_data_sheet_has_numbers_and_a_worked_cost(files):
    sheet = files["lightpace_pacer.md"]
    assert f"Latency: {LATENCY_CYCLES} cycles" in sheet and "LATENCY" not in sheet
    assert int(re.search(r"1 Gb/s is `(\w+)`", sheet)[1], 16) == 2 << 28


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["priority", 3, 8], "from 0 to 7"),
        (["weight", 3, 0], "from 1 to 255"),
        (["flow", 1024], "0 to 1023"),
    ],
)
def test_ctl_names_what_is_out_of_range(arguments, complaint):
    done = lightpace("ctl", *arguments, "--sim", "pacer")
    assert done.status == 2 and complaint in done.stderr


def test_ctl_lists_the_flows_that_are_stuck(monkeypatch):
    sim, driver = start_pacer(PacerSettings())
    driver.pause(9)
    pump(sim, {"s_descriptor": {"flow": [9, 9, 4]}}, ["m_departure"])
    monkeypatch.setattr(type(sim), "of", lambda *_: sim)
    for command, value in (("priority", 5), ("weight", 30), ("rate", "2G")):
        assert lightpace("ctl", command, 9, value, "--sim", "pacer").status == 0
    (shown,) = lightpace("ctl", "flow", "--sim", "pacer", "--json").json["flows"]
    expected = {"flow": 9, "priority": 5, "weight": 30, "rate_bps": 2e9, "backlog": 2}
    assert shown | expected == shown and shown["waits_for"] == "resume"
