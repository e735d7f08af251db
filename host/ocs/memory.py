"""The controller's memories, and the calibration table in them."""

from typing import Any

import numpy as np

from ...defs.errors import InputError
from ...defs.ocs.formats import (
    RADIANS_PER_ANGLE,
    TABLE_SHIFT,
    TRIM_FRACTION,
    Region,
    signed_value,
)
from ...defs.ocs.settings import OcsSettings
from ..driver import Driver
from .calibration import of_circuits
from .mirror import DriveLaw

_RADIANS_PER_ENTRY = RADIANS_PER_ANGLE * (1 << TABLE_SHIFT)


class Memory:
    def __init__(self, driver: Driver, ports: int) -> None:
        self._driver, self._ports = driver, ports

    def write(self, region: Region, halves: Any, first_word: int = 0) -> None:
        """``halves[..., low or high]``, or ``halves[..., 1]`` where a word holds one value."""
        parts = np.asarray(halves, np.int64).reshape(-1, np.shape(halves)[-1]) & 0xFFFF
        words = (parts << 16 * np.arange(parts.shape[1])).sum(axis=1)
        self._driver.write("memory_address", region=region, word=first_word)
        write32, address = self._driver.bus.write32, self._driver.registers["memory_write"].offset
        for word in words.tolist():
            write32(address, word)

    def read(self, region: Region, count: int, first_word: int = 0) -> Any:
        """Signed halves by [word, low or high]."""
        words = np.zeros(count, np.int64)
        for index in range(count):
            self._driver.write("memory_address", region=region, word=first_word + index)
            words[index] = self._driver.read("memory_data")
        return signed_value(np.stack([words, words >> 16], -1), 16)  # type: ignore[arg-type]

    def write_trims(self, trim: Any) -> None:
        self.write(Region.TRIM, np.round(trim * (1 << TRIM_FRACTION))[..., None])

    def write_homes(self, homes_rad: Any) -> None:
        halves = np.clip(np.round(homes_rad / RADIANS_PER_ANGLE), -32768, 32767)
        self.write(Region.HOMES, halves.reshape(-1, 2))

    def _entry_trims(self) -> Any:
        trim = self.read(Region.TRIM, 4 * self._ports)[:, 0].reshape(-1, 4) / (1 << TRIM_FRACTION)
        return of_circuits(trim, *np.indices((self._ports, self._ports)))

    def write_table(self, law: DriveLaw, volts: Any) -> None:
        trims = self._entry_trims()
        angles = law.angle(volts, trims)
        _refuse_any(
            np.abs(law.volts(angles, trims) - volts) > 1e-3,
            volts,
            "this mirror would tilt beyond the controller's range: check [optics]",
        )
        entries = np.round(angles / _RADIANS_PER_ENTRY)
        self.write(Region.TABLE, np.clip(entries, -32768, 32767).reshape(-1, 2))

    def read_table(self, law: DriveLaw) -> Any:
        entries = self.read(Region.TABLE, 2 * self._ports**2).reshape(self._ports, self._ports, 4)
        return law.volts(entries * _RADIANS_PER_ENTRY, self._entry_trims())


def checked_table(settings: OcsSettings, table_volts: Any) -> Any:
    volts, limit = np.asarray(table_volts, float), settings.max_drive_volts
    if volts.shape != (settings.ports, settings.ports, 4):
        raise InputError(
            f"a table for {settings.ports} ports has the shape "
            f"({settings.ports}, {settings.ports}, 4), not {volts.shape}"
        )
    _refuse_any(~(np.abs(volts) <= limit), volts, f"a drive must be within {limit:g} V of the bias")
    return volts


def _refuse_any(bad: Any, volts: Any, reason: str) -> None:
    if bad.any():
        source, target, axis = np.argwhere(bad)[0]
        wanted = volts[source, target, axis]
        raise InputError(
            f"input {source + 1} to output {target + 1} asks for {wanted:g} V; {reason}"
        )
