"""What the frame buffer's stages hand to each other."""

from typing import Any

from amaranth import Value
from amaranth.lib.data import StructLayout
from amaranth.utils import exact_log2

from ....defs.pacer.settings import LENGTH_BITS, TIME_BITS
from ....defs.pacer_axis.settings import CELL_BEATS, PacerAxisSettings
from ...lib.streams import axis_layout

OFFSET_BITS = exact_log2(CELL_BEATS)


def cells_of(chain: Any) -> Value:
    return chain.last_beat[OFFSET_BITS:] + 1


class Layouts:
    """Links that cannot stall carry their own ``valid``."""

    def __init__(self, settings: PacerAxisSettings) -> None:
        self.settings = settings
        self.cell = range(settings.cells)
        self.time_bits = TIME_BITS * settings.timed
        self.lane_bits = exact_log2(settings.bus_bytes)
        id_bits = max(settings.id_bits, settings.flow_bits)
        side = {"tuser": settings.user_bits, "tid": id_bits, "tdest": settings.dest_bits}

        self.beat = axis_layout(
            settings.width,
            user_bits=settings.user_bits,
            id_bits=id_bits,
            dest_bits=settings.dest_bits,
        )
        # A frame's length gives `tkeep` and `tlast` back, so they are not stored.
        self.stored = StructLayout({"tdata": settings.width, **side})
        self.beat_write = StructLayout(
            {"valid": 1, "offset": OFFSET_BITS, "cell": self.cell, "beat": self.stored}
        )
        self.link_write = StructLayout({"valid": 1, "cell": self.cell, "next": self.cell})
        self.freed = StructLayout({"valid": 1, "cell": self.cell})

        self.chain = StructLayout({"head": self.cell, "last_beat": settings.beat_bits})
        self.discarded = StructLayout({"valid": 1, "chain": self.chain})
        self.frame = StructLayout(
            {
                "chain": self.chain,
                "length": LENGTH_BITS,
                "tid": id_bits,  # of the first beat, as is `tuser`
                "tuser": settings.user_bits,
                "time": self.time_bits,
                "is_long": 1,
                "is_crowded": 1,  # it took cells of the reserve
            }
        )
        self.arrival = StructLayout({"valid": 1, "frame": self.frame})
        self.departure = StructLayout({"valid": 1, "tid": settings.flow_bits, "chain": self.chain})
        self.notice = StructLayout({"valid": 1, "id": id_bits, "user": settings.user_bits})
