"""A bank of AD7490 ADCs that share every pin but DOUT, with the data sheet's limits at 3 V."""

from typing import Any

import numba
import numpy as np

from ...defs.ocs.settings import OcsSettings
from .timing import LONG_AGO_NS, MOST_LANES, Violation, require

ACCESS_NS = 60.0
"""From a falling SCLK or CS until DOUT is valid. Meanwhile the model drives the wrong level."""
_CHANNELS = 16
_PERIOD_NS, _HALF_NS, _FRAME_NS = 62.5, 25.0, 1e9 / 870e3
_RELEASE_NS, _QUIET_NS = 50.0, 50.0
"""DOUT is released up to so long after the 16th falling edge; the quiet time counts from then."""
_TRACKING_EDGE, _TRACKING_NS = 14, 300.0
_SELECT_SETUP_NS, _SELECT_HOLD_NS, _SETUP_NS, _HOLD_NS = 12.0, 20.0, 20.0, 5.0
_WAKE_FRAMES = 2
_FIXED_CONTROL_MASK, _FIXED_CONTROL = 0b0100_0011_1011, 0b0000_0011_0011
"""No sequencer, normal power, no shadow register, range 0 to REFIN, straight binary."""
_TIMES = ("sclk_at", "fall_at", "cs_at", "din_at", "dout_at", "frame_at", "track_at")
_LEVELS = ("sclk", "cs_n", "din", "dout", "count", "shifted", "address", "wakes", "configured")


def adc_bank(settings: OcsSettings) -> Any:
    """One record. Set ``input[lane, channel]`` in codes; ``garble[lane]`` is XORed into frames."""
    bank = np.zeros(
        1,
        [
            *((name, np.float64) for name in (*_TIMES, "violation_at")),
            *((name, np.int64) for name in (*_LEVELS, "lanes", "violation")),
            *((name, np.int64, MOST_LANES) for name in ("frame", "garble")),
            ("input", np.int64, (MOST_LANES, _CHANNELS)),
        ],
    )
    for name in _TIMES:
        bank[name] = LONG_AGO_NS
    bank["lanes"] = settings.adc_lanes
    bank["sclk"] = bank["cs_n"] = 1
    return bank


@numba.njit(cache=True)
def drive_adcs(bank: Any, now_ns: float, sclk: int, cs_n: int, din: int) -> None:
    """Call whenever a pin changes."""
    chip = bank[0]
    if din != chip["din"]:
        require(chip, now_ns, chip["fall_at"], _HOLD_NS, Violation.DATA_HOLD.value)
        chip["din_at"] = now_ns
    if cs_n != chip["cs_n"]:
        if cs_n:
            _end_frame(chip, now_ns)
        else:
            _start_frame(chip, now_ns)
        chip["cs_at"] = now_ns
    if sclk != chip["sclk"] and not cs_n:
        require(chip, now_ns, chip["sclk_at"], _HALF_NS, Violation.CLOCK_WIDTH.value)
        chip["sclk_at"] = now_ns
        if not sclk:
            require(chip, now_ns, chip["fall_at"], _PERIOD_NS, Violation.CLOCK_PERIOD.value)
            require(chip, now_ns, chip["cs_at"], _SELECT_SETUP_NS, Violation.SELECT_SETUP.value)
            require(chip, now_ns, chip["din_at"], _SETUP_NS, Violation.DATA_SETUP.value)
            chip["fall_at"] = now_ns
            chip["shifted"] = chip["shifted"] << 1 | din
            chip["count"] += 1
            if chip["count"] == _TRACKING_EDGE:
                chip["track_at"] = now_ns
            _present_bit(chip, now_ns)
    chip["sclk"], chip["cs_n"], chip["din"] = sclk, cs_n, din


@numba.njit(cache=True)
def adc_outputs(bank: Any, now_ns: float) -> int:
    """DOUT of every lane, lane 0 in bit 0."""
    chip = bank[0]
    if now_ns - chip["dout_at"] < ACCESS_NS - 1e-3:
        return chip["dout"] ^ (1 << chip["lanes"]) - 1
    return chip["dout"]


@numba.njit(cache=True)
def _start_frame(chip: Any, now_ns: float) -> None:
    require(chip, now_ns, chip["fall_at"], _RELEASE_NS + _QUIET_NS, Violation.QUIET_TIME.value)
    require(chip, now_ns, chip["track_at"], _TRACKING_NS, Violation.TRACKING_TIME.value)
    require(chip, now_ns, chip["frame_at"], _FRAME_NS, Violation.WORD_RATE.value)
    chip["frame_at"] = now_ns
    chip["count"] = chip["shifted"] = 0
    for lane in range(chip["lanes"]):
        converted = chip["address"] << 12 | chip["input"][lane, chip["address"]]
        chip["frame"][lane] = (converted if chip["configured"] else 0xFFFF) ^ chip["garble"][lane]
    _present_bit(chip, now_ns)


@numba.njit(cache=True)
def _present_bit(chip: Any, now_ns: float) -> None:
    chip["dout"], chip["dout_at"] = 0, now_ns
    for lane in range(chip["lanes"]):
        chip["dout"] |= (chip["frame"][lane] << min(chip["count"], 16) >> 15 & 1) << lane


@numba.njit(cache=True)
def _end_frame(chip: Any, now_ns: float) -> None:
    if chip["count"] != 16:
        return  # the conversion is abandoned and the control register keeps its value
    require(chip, now_ns, chip["fall_at"], _SELECT_HOLD_NS, Violation.SELECT_HOLD.value)
    control = chip["shifted"] >> 4
    if chip["shifted"] == 0xFFFF:
        chip["wakes"] += 1
        chip["configured"] = 0
    elif chip["wakes"] < _WAKE_FRAMES:
        require(chip, now_ns, now_ns, 1.0, Violation.RESET_WAIT.value)
    elif control >> 11:
        if control & _FIXED_CONTROL_MASK != _FIXED_CONTROL:
            require(chip, now_ns, now_ns, 1.0, Violation.BAD_WORD.value)
        chip["address"], chip["configured"] = control >> 6 & 15, 1
