"""cocotb-bus drivers and monitors for whole AXI-Stream frames."""

import random
from dataclasses import dataclass, field

from cocotb.utils import get_sim_time

from tb.lib.dut import CLOCK_PERIOD_NS
from tb.lib.streams import StreamDriver, StreamMonitor

_FRAMING = ("tdata", "tkeep", "tlast")


@dataclass
class Frame:
    """``side`` has, for each beat, ``tuser``, ``tid``, ``tdest`` and any extra ports by name."""

    data: bytes
    side: list[dict[str, int]] = field(default_factory=list)
    cycles: list[int] = field(default_factory=list, compare=False)


def side_fields(dut, name):
    """Those of ``tuser``, ``tid`` and ``tdest`` that the port has."""
    return [key for key in ("tuser", "tid", "tdest") if hasattr(dut, f"{name}_{key}")]


class FrameDriver(StreamDriver):
    """``send_frame`` queues a frame. Dead lanes hold junk. ``extra`` ports move with the beats."""

    def __init__(self, dut, name, chance=1.0, extra=()):
        super().__init__(dut, name, [*_FRAMING, *side_fields(dut, name)], chance)
        self._fields |= {port: getattr(dut, port) for port in extra}
        self._lanes = len(self._fields["tkeep"])

    def send_frame(self, data, first=None, **every):
        """Fields that ``first`` does not give, and all those of later beats, are random, but for
        those of ``every``."""
        frame = Frame(data)
        for start in range(0, max(len(data), 1), self._lanes):
            part = data[start : start + self._lanes]
            sides = (key for key in self._fields if key not in _FRAMING)
            side = {key: random.getrandbits(len(self._fields[key])) for key in sides} | every
            frame.side.append(side | (first or {}) if start == 0 else side)
            padded = part + random.randbytes(self._lanes - len(part))
            framing = {
                "tdata": int.from_bytes(padded, "little"),
                "tkeep": (1 << len(part)) - 1,
                "tlast": int(start + self._lanes >= len(data)),
            }
            self.append(framing | frame.side[-1])
        return frame


class FrameMonitor(StreamMonitor):
    """Receives ``Frame``s, and fails on a ``tkeep`` that is not packed low and full but last."""

    def __init__(self, dut, name, chance=1.0, callback=None, extra=()):
        super().__init__(dut, name, [*_FRAMING, *side_fields(dut, name)], chance, callback)
        self._fields |= {port: getattr(dut, port) for port in extra}
        self._lanes = len(self._fields["tkeep"])
        self.forget()

    def forget(self):
        """Drop a frame that a reset has cut."""
        self._frame = Frame(b"")

    def _recv(self, transaction):
        beat = dict(transaction)
        data, keep, is_last = (beat.pop(key) for key in _FRAMING)
        size = keep.bit_length()
        assert keep == (1 << size) - 1, f"{self.name}: tkeep {keep:#x} has a hole"
        assert is_last or size == self._lanes, f"{self.name}: a short beat inside a frame"
        self._frame.data += data.to_bytes(self._lanes, "little")[:size]
        self._frame.side.append(beat)
        self._frame.cycles.append(int(get_sim_time("ns") // CLOCK_PERIOD_NS))
        if is_last:
            frame = self._frame
            self.forget()
            super()._recv(frame)
