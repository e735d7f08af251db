"""The AXI4 memory behind a simulated NIC."""

from collections import deque
from dataclasses import dataclass

from ...rtl.simulation import Simulation
from .wires import Pins


@dataclass
class _Burst:
    address: int
    beats: int
    due: int


class Memory:
    """Answers after ``latency`` cycles, and takes a written beat every ``write_cycles`` at most."""

    def __init__(self, sim: Simulation, contents: bytes, latency: int) -> None:
        self.contents, self.latency = bytearray(contents), latency
        self.write_cycles, self.bytes_written = 1.0, 0
        pins = Pins(sim)
        self._words = pins.words
        self._rdata, self._wdata = pins.octets("m_axi_rdata"), pins.octets("m_axi_wdata")
        self._ar, self._aw = (pins.at(f"m_axi_{c}", "valid", "addr", "len") for c in ("ar", "aw"))
        self._r = pins.at("m_axi_r", "valid", "ready", "last")
        self._w = pins.at("m_axi_w", "valid", "ready", "strb")
        self._b = pins.at("m_axi_b", "valid", "ready")
        self._reads: deque[_Burst] = deque()
        self._writes: deque[_Burst] = deque()
        self._answers: deque[int] = deque()
        self._writes_at = 0.0
        sim["m_axi_arready"] = sim["m_axi_awready"] = 1

    def stall_until(self, cycle: int) -> None:
        """It takes no written beat before then."""
        self._writes_at = cycle

    def drive(self, now: int) -> None:
        words, reads = self._words, self._reads
        words[self._r[0]] = is_due = bool(reads) and reads[0].due <= now
        if is_due:
            self._rdata[:] = self.contents[reads[0].address : reads[0].address + len(self._rdata)]
            words[self._r[2]] = reads[0].beats == 1
        words[self._w[1]] = bool(self._writes) and now >= self._writes_at
        words[self._b[0]] = bool(self._answers) and self._answers[0] <= now

    def serve(self, now: int) -> None:
        words = self._words
        if words[self._r[0]] and words[self._r[1]]:
            self._advance(self._reads)
        if words[self._w[0]] and words[self._w[1]]:
            self._write(self._writes[0].address, words[self._w[2]])
            self._writes_at = max(self._writes_at, now - 1) + self.write_cycles
            if self._advance(self._writes):
                self._answers.append(now + self.latency)
        if words[self._b[0]] and words[self._b[1]]:
            self._answers.popleft()
        for (valid, address, more), bursts in ((self._ar, self._reads), (self._aw, self._writes)):
            if words[valid]:
                bursts.append(_Burst(words[address], words[more] + 1, now + self.latency))

    def _write(self, address: int, strobes: int) -> None:
        size = len(self._wdata)
        self.bytes_written += strobes.bit_count()
        if strobes.bit_count() == size:
            self.contents[address : address + size] = self._wdata
            return
        for lane in range(size):
            if strobes >> lane & 1:
                self.contents[address + lane] = self._wdata[lane]

    def _advance(self, bursts: deque[_Burst]) -> bool:
        """Returns whether that was the last beat of the oldest burst."""
        burst = bursts[0]
        burst.address, burst.beats = burst.address + len(self._rdata), burst.beats - 1
        if not burst.beats:
            bursts.popleft()
        return not burst.beats
