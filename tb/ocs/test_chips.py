"""The chip models take good frames, and object to each broken rule."""

import pytest

from lightpace.defs.errors import InputError
from lightpace.defs.ocs.settings import OcsSettings
from lightpace.hdl.export.cores.ocs_ctrl import CORE
from lightpace.sim.optics.adc import adc_bank, adc_outputs, drive_adcs
from lightpace.sim.optics.dac import dac_bank, drive_dacs
from lightpace.sim.optics.timing import PinError, raise_violation
from lightpace.sim.runs.engine import Engine
from tb.ocs.rig import new_switch


def frame(word, bits, *, lead=40, high=40, low=40, data_early=None, gap=2000):
    """(ns since the last change, SCLK, select, DIN). Data changes ``data_early`` before a fall."""
    levels = [word >> bit & 1 for bit in reversed(range(bits))]
    yield gap, 1, 0, levels[0]
    for index, level in enumerate(levels):
        wait = high if index else lead
        early = wait if data_early is None else min(data_early, wait)
        yield wait - early, 1, 0, level
        yield early, 0, 0, level
        yield low, 1, int(index == bits - 1), level


class Dac:
    def __init__(self, chip, wait_ns=500e3):
        self.bank, self.now = dac_bank(OcsSettings(ports=2, dac=chip)), wait_ns
        drive_dacs(self.bank, -20.0, 1, 1, 0, 1, 0)
        drive_dacs(self.bank, 0.0, 1, 1, 0, 1, 1)

    def send(self, changes, ldac_n=1):
        for wait, *pins in changes:
            self.now += wait
            drive_dacs(self.bank, float(self.now), *pins, ldac_n, 1)
        raise_violation(self.bank, "DAC")
        return self.bank["output"][0, 0]


def test_the_ad5535b_takes_five_address_and_fourteen_data_bits():
    output = Dac("ad5535b").send(frame(0b10011_10_1010_1010_1011, 19))
    assert (output[19], output.sum()) == (0x2AAB, 0x2AAB)


def test_the_ad5372_waits_for_ldac_and_subtracts_its_offset():
    dac = Dac("ad5372")
    assert not dac.send(frame(0xC0_0000 | 8 + 9 << 16 | 0x8000, 24)).any()
    assert dac.send([(1500, 1, 1, 0)], ldac_n=0)[9] == 0x8000 - 0x5554
    output = dac.send(frame(0x03_0000, 24))
    assert (output[7], output[8], output[9]) == (0, 0x5554, 0x8000)


@pytest.mark.parametrize(
    ("chip", "bits", "flaw", "rule"),
    [
        ("ad5535b", 19, {"low": 12}, "clock width"),
        ("ad5535b", 19, {"low": 15, "high": 15}, "clock period"),
        ("ad5535b", 19, {"lead": 14}, "select setup"),
        ("ad5535b", 19, {"data_early": 9}, "data setup"),
        ("ad5535b", 19, {"gap": 150}, "frame gap"),
        ("ad5535b", 18, {}, "frame length"),
        ("ad5372", 25, {}, "frame length"),
        ("ad5372", 24, {"low": 9}, "select hold"),
        ("ad5372", 24, {"low": 10, "high": 10, "gap": 20}, "word rate"),
        ("ad5535b", 19, {"lead": 15, "low": 17, "high": 17, "gap": 185}, "word rate"),
    ],
)
def test_a_dac_objects(chip, bits, flaw, rule):
    with pytest.raises(PinError, match=rule):
        Dac(chip).send([*frame(0xC95555, bits, **flaw)] * 2)


def test_the_ad5372_objects_while_it_is_busy_and_to_stray_words():
    with pytest.raises(PinError, match="reset wait"):
        Dac("ad5372", wait_ns=390e3).send(frame(0, 24))
    with pytest.raises(PinError, match="bad word"):
        Dac("ad5372").send(frame(0x891234, 24))
    dac = Dac("ad5372")
    dac.send(frame(0xC91234, 24))
    with pytest.raises(PinError, match="load pulse"):
        dac.send([(1400, 1, 1, 0)], ldac_n=0)


def adc_answers(words, **timing):
    bank, now, answers = adc_bank(OcsSettings(ports=2)), 0.0, []
    bank["input"][0, 0, 5] = 0xABC
    for word in words:
        answer = 0
        for wait, sclk, *pins in frame(word, 16, **{"lead": 80, **timing}):
            now += wait
            answer = answer if sclk else answer << 1 | adc_outputs(bank, now)
            drive_adcs(bank, now, sclk, *pins)
        answers.append(answer)
    raise_violation(bank, "ADC")
    return answers


WAKE, CONVERT_5 = [0xFFFF] * 2, 0b1001_0111_0011_0000


def test_the_ad7490_answers_a_frame_later_and_echoes_the_address():
    assert adc_answers([*WAKE, CONVERT_5, CONVERT_5])[2:] == [0xFFFF, 0x5ABC]
    assert adc_answers([*WAKE, CONVERT_5, CONVERT_5], lead=40)[3] == 0xDABC  # read too early


@pytest.mark.parametrize(
    ("words", "flaw", "rule"),
    [
        ([CONVERT_5], {}, "reset wait"),
        ([*WAKE, CONVERT_5 ^ 0x0100], {}, "bad word"),
        (WAKE, {"high": 25, "low": 25}, "clock period"),
        (WAKE, {"gap": 55}, "quiet time"),
        (WAKE, {"gap": 90}, "tracking time"),
        ([*WAKE, CONVERT_5], {"data_early": 15}, "data setup"),
    ],
)
def test_the_ad7490_objects(words, flaw, rule):
    with pytest.raises(PinError, match=rule):
        adc_answers(words, **flaw)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"clock": 200e6, "dac_sclk": 50e6}, "at most 30 MHz for the AD5535B, and gives 33.3"),
        ({"dac_gap": 100e-9}, "dac_gap.* 200 ns for the AD5535B"),
        ({"dac": "ad5372", "dac_sample_edge": "rising"}, "falling for the AD5372"),
        ({"dac": "ad5372", "dac_reset_wait": 50e-6}, "dac_reset_wait.* 400 .s for the AD5372"),
        ({"dac": "ad5372", "clock": 100e6, "dac_sclk": 50e6, "dac_setup": 1e-9}, "11 ns"),
    ],
)
def test_timing_beyond_the_chosen_dac_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        OcsSettings(**given)


def test_a_dac_model_keeps_its_own_edge_whatever_the_setting():
    dac = Dac("ad5535b")
    dac.bank = dac_bank(OcsSettings(ports=2, dac_sample_edge="rising"))
    assert dac.send([(0, 1, 1, 0), *frame(0b00001_00_0000_0000_0101, 19)])[1] == 5


@pytest.mark.parametrize(
    "ocs",
    [
        {"ports": 16},
        pytest.param({"ports": 2, "clock": 250e6, "adc_sclk": 16e6}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_the_adcs_get_their_quiet_and_tracking_times_on_the_verilog(ocs):
    switch = new_switch(Engine.BOTH, ocs=ocs)
    switch.driver.write("control", enable=1)
    switch.advance(1e-3)
    assert switch.board.adcs["configured"] and not switch.mismatches


def test_every_spi_pin_has_a_constraint():
    lines = CORE.constraints(OcsSettings()).splitlines()
    for pin in ("dac_sync_n", "dac_din", "adc_cs_n", "adc_din", "dac_ldac_n", "dac_reset_n"):
        assert any(pin in line and "get_ports" in line for line in lines)
    assert any("-divide_by 4 [get_ports adc_sclk]" in line for line in lines)
    assert any(line.startswith("set_input_delay") and "-max [expr {60.0" in line for line in lines)
    assert any(line.startswith("set_multicycle_path 4 -setup -end") for line in lines)
