"""A bank of AD5535B or AD5372 DACs that share every pin but DIN, as their data sheets behave.

The limits and frame layouts here are written down apart from the gateware's on purpose.
"""

from typing import Any

import numba
import numpy as np

from ...defs.ocs.settings import OcsSettings
from .timing import LONG_AGO_NS, MOST_LANES, Violation, require

_CHANNELS = 32
_AD5372_RESET_CODE, _AD5372_RESET_OFFSET = 0x5554, 0x1555
_LIMITS_NS = {
    "ad5535b": {
        "bits": 19,
        "half": 13,
        "period": 1e9 / 30e6,
        "sync_setup": 15,
        "setup": 10,
        "hold": 5,
        "sync_high": 10,
        "gap": 200,
        "update": 1e9 / 1.2e6,
    },
    "ad5372": {
        "bits": 24,
        "half": 8,
        "period": 20,
        "sync_setup": 11,
        "setup": 5,
        "hold": 5,
        "sync_high": 20,
        "sync_hold": 10,
        "update": 600,
        "busy": 1500,
        "ldac_low": 10,
        "reset_busy": 400_000,
    },
}
_LIMIT_NAMES = sorted({name for limits in _LIMITS_NS.values() for name in limits})
_TIMES = ("sclk_at", "sample_at", "sync_at", "din_at", "ldac_at", "reset_at", "word_at")
_LEVELS = ("sclk", "sync_n", "din", "ldac_n", "reset_n", "count", "open", "words")


def dac_bank(settings: OcsSettings) -> Any:
    """One record. ``output[lane, channel]`` is in DAC steps above 0 V."""
    bank = np.zeros(
        1,
        [
            *((name, np.float64) for name in (*_LIMIT_NAMES, *_TIMES, "violation_at")),
            *((name, np.int64) for name in (*_LEVELS, "lanes", "violation")),
            ("shifted", np.int64, MOST_LANES),
            ("offset", np.int64, (MOST_LANES, 2)),
            *(
                (name, np.int64, (MOST_LANES, _CHANNELS))
                for name in ("written", "loaded", "output")
            ),
        ],
    )
    for name, limit in _LIMITS_NS[settings.dac].items():
        bank[name] = limit
    for name in _TIMES:
        bank[name] = LONG_AGO_NS
    bank["lanes"] = settings.dac_lanes
    bank["reset_n"] = 1  # so that the first sight of a low pin resets the chips
    return bank


@numba.njit(cache=True)
def drive_dacs(
    bank: Any, now_ns: float, sclk: int, sync_n: int, din: int, ldac_n: int, reset_n: int
) -> None:
    """Call whenever a pin changes. Bit k of ``din`` is lane k's."""
    chip = bank[0]
    if reset_n != chip["reset_n"]:
        chip["reset_at"] = now_ns
        _reset(chip)
    if reset_n:
        if din != chip["din"]:
            require(chip, now_ns, chip["sample_at"], chip["hold"], Violation.DATA_HOLD.value)
            chip["din_at"] = now_ns
        if sync_n != chip["sync_n"]:
            _on_sync(chip, now_ns, sync_n)
        if sclk != chip["sclk"]:
            _on_sclk(chip, now_ns, sclk, din)
        if ldac_n != chip["ldac_n"] and chip["bits"] == 24:
            _on_ldac(chip, now_ns, ldac_n)
    chip["sclk"], chip["sync_n"], chip["din"] = sclk, sync_n, din
    chip["ldac_n"], chip["reset_n"] = ldac_n, reset_n


@numba.njit(cache=True)
def _reset(chip: Any) -> None:
    is_ad5372 = chip["bits"] == 24
    chip["open"] = chip["count"] = 0
    chip["written"][:] = chip["loaded"][:] = _AD5372_RESET_CODE if is_ad5372 else 0
    chip["offset"][:] = _AD5372_RESET_OFFSET if is_ad5372 else 0
    chip["output"][:] = 0


@numba.njit(cache=True)
def _on_sync(chip: Any, now_ns: float, sync_n: int) -> None:
    if not sync_n:
        require(chip, now_ns, chip["reset_at"], chip["reset_busy"], Violation.RESET_WAIT.value)
        require(chip, now_ns, chip["sync_at"], chip["sync_high"], Violation.FRAME_GAP.value)
        require(chip, now_ns, chip["word_at"], chip["gap"], Violation.FRAME_GAP.value)
        chip["open"], chip["count"] = 1, 0
        chip["shifted"][:] = 0
    elif chip["open"]:
        require(chip, now_ns, chip["sample_at"], chip["sync_hold"], Violation.SELECT_HOLD.value)
        chip["open"] = 0
        if chip["count"] == chip["bits"]:
            _take_ad5372_words(chip, now_ns)
        else:
            require(chip, now_ns, now_ns, 1.0, Violation.FRAME_LENGTH.value)
    chip["sync_at"] = now_ns


@numba.njit(cache=True)
def _on_sclk(chip: Any, now_ns: float, sclk: int, din: int) -> None:
    require(chip, now_ns, chip["sclk_at"], chip["half"], Violation.CLOCK_WIDTH.value)
    chip["sclk_at"] = now_ns
    if sclk or not chip["open"]:  # both chips take a bit on the falling edge
        return
    require(chip, now_ns, chip["sample_at"], chip["period"], Violation.CLOCK_PERIOD.value)
    require(chip, now_ns, chip["sync_at"], chip["sync_setup"], Violation.SELECT_SETUP.value)
    require(chip, now_ns, chip["din_at"], chip["setup"], Violation.DATA_SETUP.value)
    chip["sample_at"] = now_ns
    chip["count"] += 1
    shifted = chip["shifted"]
    for lane in range(chip["lanes"]):
        shifted[lane] = shifted[lane] << 1 | din >> lane & 1
    if chip["count"] == chip["bits"] == 19:  # the AD5535B acts on its last bit, not on SYNC
        require(chip, now_ns, chip["word_at"], chip["update"], Violation.WORD_RATE.value)
        output = chip["output"]
        for lane in range(chip["lanes"]):
            output[lane, shifted[lane] >> 14] = shifted[lane] & 0x3FFF
        chip["open"], chip["word_at"] = 0, now_ns
        chip["words"] += 1


@numba.njit(cache=True)
def _take_ad5372_words(chip: Any, now_ns: float) -> None:
    require(chip, now_ns, chip["word_at"], chip["update"], Violation.WORD_RATE.value)
    chip["word_at"] = now_ns
    chip["words"] += 1
    for lane, word in enumerate(chip["shifted"][: chip["lanes"]]):
        mode, address, value = word >> 22, word >> 16 & 63, word & 0xFFFF
        if mode == 3 and 8 <= address < 8 + _CHANNELS:
            chip["written"][lane, address - 8] = value
        elif mode == 0 and 2 <= address <= 3:
            chip["offset"][lane, address - 2] = value & 0x3FFF
            _update_ad5372_outputs(chip)
        elif word != 0:
            require(chip, now_ns, now_ns, 1.0, Violation.BAD_WORD.value)


@numba.njit(cache=True)
def _on_ldac(chip: Any, now_ns: float, ldac_n: int) -> None:
    if ldac_n:
        require(chip, now_ns, chip["ldac_at"], chip["ldac_low"], Violation.LOAD_PULSE.value)
    else:
        require(chip, now_ns, chip["word_at"], chip["busy"], Violation.LOAD_PULSE.value)
        for place in np.ndindex(chip["written"].shape):  # a copy by slice would allocate
            chip["loaded"][place] = chip["written"][place]
        _update_ad5372_outputs(chip)
    chip["ldac_at"] = now_ns


@numba.njit(cache=True)
def _update_ad5372_outputs(chip: Any) -> None:
    """The first offset DAC serves channels 0 to 7, the second all the others."""
    output, loaded, offset = chip["output"], chip["loaded"], chip["offset"]
    for lane in range(chip["lanes"]):
        for channel in range(_CHANNELS):
            output[lane, channel] = loaded[lane, channel] - 4 * offset[lane, int(channel >= 8)]
