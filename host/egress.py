"""The driver of the lossless output port."""

from ..defs.egress import wire
from ..defs.egress.registers import INPUT_COUNTERS, controls, register_map
from ..defs.egress.settings import SIZES, EgressSettings
from ..defs.errors import InputError
from .bus import Bus
from .driver import Driver

__all__ = ["EgressDriver"]


class EgressDriver(Driver):
    """Reads the core's sizes from the core itself."""

    def __init__(self, bus: Bus) -> None:
        super().__init__(bus, register_map(EgressSettings()))
        self.inputs = self.read("inputs")
        self.registers = register_map(EgressSettings(inputs=self.inputs))

    def configure(self, settings: EgressSettings, *, only_input: int | None = None) -> None:
        """Write every control register, or just one input's, such as for a longer cable.

        The settings that are fixed at generation must be the core's own.
        """
        for key in SIZES:
            given = settings.lossless_mask if key == "lossless" else getattr(settings, key)
            if given != (built := self.read(key)):
                shown = (
                    ",".join(map(str, _members(built))) or "none" if key == "lossless" else built
                )
                raise settings.refusal(key, f"this core was generated with {shown}")
        values = controls(settings)
        if only_input is not None:
            self._check_input(only_input)
            values = {name: v for name, v in values.items() if name.endswith(f"_{only_input}")}
        for name, value in values.items():
            self.write(name, value)

    def held_bytes(self, index: int) -> list[int]:
        """The buffer that each class of one input holds."""
        self._check_input(index)
        return [self.read(f"held_class{number}_{index}") for number in range(wire.CLASSES)]

    def totals(self) -> dict[str, int]:
        """The inputs' counters, summed over the inputs."""
        inputs = range(self.inputs)
        return {name: sum(self.read(f"{name}_{n}") for n in inputs) for name in INPUT_COUNTERS}

    def paused_classes(self) -> list[int]:
        return _members(self.read("paused"))

    def take_storms(self) -> list[int]:
        """The classes that have had a pause storm since the last call."""
        seen = self.read("storms_seen")
        self.write("storms_seen", seen)
        return _members(seen)

    def utilisation(self) -> float:
        """Of the output, as a share of the line rate."""
        return self.read("utilisation") / wire.FULL_UTILISATION

    def _check_input(self, index: int) -> None:
        if index not in range(self.inputs):
            raise InputError(f"input {index}: must be from 0 to {self.inputs - 1}")


def _members(mask: int) -> list[int]:
    return [number for number in range(wire.CLASSES) if mask >> number & 1]
