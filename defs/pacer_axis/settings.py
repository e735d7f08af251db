"""The ``[pacer_axis]`` table, which extends ``[pacer]``."""

from dataclasses import dataclass

from ..errors import InputError
from ..pacer.settings import PacerSettings
from ..settings import setting
from ..units import SIZE

CELL_BEATS = 4
"""The buffer is handed out in cells, long enough to look up the next one while one is read."""
_CELLS_IN_TRANSIT = 16
_MAX_CELLS = 1 << 14


@dataclass(frozen=True, kw_only=True)
class PacerAxisSettings(PacerSettings, table="pacer_axis"):
    width: int = setting(512, "Bus width in bits", low=64, high=2048, power_of_two=True)
    user_bits: int = setting(1, "Width of `tuser`", low=0, high=256)
    id_bits: int = setting(0, "Width of `tid`, if more than the flows need", low=0, high=32)
    dest_bits: int = setting(0, "Width of `tdest`", low=0, high=32)
    buffer: int = setting(
        0,
        "Frame buffer, a power of two; 0 gives 128 KiB, and at least 2,048 beats",
        unit=SIZE,
        low=0,
        high=1 << 24,
    )
    max_frame: int = setting(9600, "Longer frames are dropped", unit=SIZE, low=64, high=1 << 15)
    flow_bytes: int = setting(
        0,
        "A flow that holds more of the buffer is at its cap; 0 gives a quarter",
        unit=SIZE,
        low=0,
        high=1 << 24,
    )
    at_cap: str = setting("stall", "What a flow at its cap does", choices=("stall", "drop"))

    def check(self) -> None:
        super().check()
        if self.buffer & (self.buffer - 1):
            raise self.refusal("buffer", "must be a power of two, such as 256KiB")
        fewest = 1 << (3 * self.frame_cells + 2 * _CELLS_IN_TRANSIT - 1).bit_length()
        if not fewest <= self.cells <= _MAX_CELLS:
            low, high = (SIZE.show(cells * self.cell_bytes) for cells in (fewest, _MAX_CELLS))
            raise self.refusal(
                "buffer", f"must be from {low} to {high} at this width and max_frame"
            )
        if 0 < self.descriptors < 2 * self.cells:
            raise InputError(
                f"pacer.descriptors = {self.descriptors}: pacer-axis needs {2 * self.cells} "
                "for this buffer; 0 chooses that"
            )

    @property
    def bus_bytes(self) -> int:
        return self.width // 8

    @property
    def cell_bytes(self) -> int:
        return CELL_BEATS * self.bus_bytes

    @property
    def buffer_bytes(self) -> int:
        return self.buffer or max(128 << 10, 2048 * self.bus_bytes)

    @property
    def cells(self) -> int:
        return self.buffer_bytes // self.cell_bytes

    @property
    def frame_cells(self) -> int:
        """The cells of the longest frame."""
        return -(-self.max_frame // self.cell_bytes)

    @property
    def reserved_cells(self) -> int:
        """What dropping keeps free, so that the next frame can always come in and be judged."""
        return self.frame_cells + _CELLS_IN_TRANSIT

    @property
    def scheduler(self) -> PacerSettings:
        """The descriptor pacer inside, sized so that it never refuses what the buffer can hold."""
        pool = self.descriptors or 2 * self.cells
        return PacerSettings(
            flows=self.table_depth,
            descriptors=pool,
            flow_cap=min(pool - 1, 0xFFFF),  # a lower cap would have the pool rationed
            tag_bits=(self.cells - 1).bit_length() + self.beat_bits,
            burst=self.burst,
            clock=self.clock,
            timed=self.timed,
        )

    @property
    def beat_bits(self) -> int:
        """Enough to number the beats of a frame."""
        return max(self.frame_cells * CELL_BEATS - 1, CELL_BEATS).bit_length()
