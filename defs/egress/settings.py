"""The ``[egress]`` table."""

import re
from dataclasses import dataclass

from ..ethernet import wire_bytes
from ..lists import lists_as_text
from ..settings import Settings, setting
from ..units import FREQUENCY, RATE, SIZE, TIME, si_unit
from . import headroom, wire

_LENGTH = si_unit("m", "length")
_MAX_DEPTH = (1 << wire.DEPTH_BITS) - 1
MAX_WEIGHT = 127
SIZES = ("inputs", "width", "mtu", "lossless", "lossless_buffer", "lossy_buffer", "window")
"""The settings that shape the gateware. The others are the reset values of registers."""


def _buffer(default: int, kind: str) -> int:
    doc = f"Buffer of each {kind} class on each input"
    return setting(default, doc, unit=SIZE, low=512, high=1 << 20, power_of_two=True)


def _depth(default: int, doc: str) -> int:
    return setting(default, doc, unit=SIZE, low=0, high=_MAX_DEPTH)


@dataclass(frozen=True, kw_only=True)
class EgressSettings(Settings, table="egress"):
    inputs: int = setting(2, "Input ports", low=1, high=8)
    width: int = setting(512, "Bus width in bits", low=256, high=2048, power_of_two=True)
    mtu: int = setting(9216, "Largest frame, without its FCS", unit=SIZE, low=256, high=16_000)
    lossless: str = setting("3", "Classes with PFC, such as `3,4`, or `none`")
    lossless_buffer: int = _buffer(128 << 10, "lossless")
    lossy_buffer: int = _buffer(16 << 10, "other")
    window: int = setting(
        256, "Cycles over which growth and use are measured", low=64, high=4096, power_of_two=True
    )

    clock: float = setting(250e6, "The core's clock", unit=FREQUENCY, low=50e6, high=1e9)
    rate: float = setting(100e9, "Line rate of every link", unit=RATE, low=1e9, high=800e9)
    cable: float = setting(100.0, "Longest cable into an input", unit=_LENGTH, low=0.0, high=1e5)
    interface_delay: float = setting(
        250e-9, "Our MAC and PHY, out and in", unit=TIME, low=0.0, high=1e-3
    )
    headroom: int = _depth(0, "Buffer above the pause threshold; 0 computes it")
    hysteresis: int = _depth(4096, "Fall below the pause threshold that resumes")
    pause_quanta: int = setting(
        wire.MAX_QUANTA, "Length of the pauses that we ask for", low=2, high=wire.MAX_QUANTA
    )
    watchdog: float = setting(
        0.1, "An unbroken pause this long is a storm; 0 is never", unit=TIME, low=0.0, high=4.0
    )
    mac: str = setting("02:00:00:00:00:01", "Source address of pause frames")

    trust: str = setting("vlan", "What decides when a frame has both", choices=("vlan", "dscp"))
    # INT marks its packets with DSCP 23, and they must stay as lossless as they were.
    dscp_map: str = setting("23:3", "Such as `23:3,46:5`; other DSCPs take their top three bits")
    default_class: int = setting(0, "Of a frame with neither", low=0, high=wire.CLASSES - 1)
    weights: str = setting("1,1,1,1,1,1,0,0", "Shares of classes 0 to 7; 0 is strict priority")
    cut_through: bool = setting(True, "A frame may leave before it has all arrived")

    ecn: str = setting("0,1,2,3,4,5", "Classes that are marked, or `none`")
    ecn_depth: int = _depth(32 << 10, "Mark while a class holds more than this")
    ecn_growth: int = _depth(10 << 10, "Mark if it grew by more than this in a window; 0 is never")

    def __post_init__(self) -> None:
        lists_as_text(self, "lossless", "dscp_map", "weights", "ecn")
        super().__post_init__()

    def check(self) -> None:
        _ = self.ecn_mask, self.class_weights, self.dscp_classes, self.mac_address
        if self.rate > self.width * self.clock:
            raise self.refusal("rate", "is more than egress.width carries at egress.clock")
        if self.utilisation_scale >> wire.SCALE_BITS:
            raise self.refusal("window", "must last for more than 128 B at egress.rate")
        least = (self.frame_cells + 4) * self.cell_bytes
        if self.lossy_buffer < least:
            raise self.refusal("lossy_buffer", f"must be at least {least} B for egress.mtu")
        if not self.lossless_mask:
            return
        needed = max(self.headroom_bytes + self.hysteresis + self.cell_bytes, least)
        if self.lossless_buffer < needed:
            raise self.refusal(
                "lossless_buffer",
                f"must be at least {needed} B, for {self.headroom_bytes} B of headroom and the "
                "hysteresis; or lower egress.cable, egress.rate or egress.mtu",
            )
        least = wire_bytes(self.mtu) * 8 * 4 // wire.QUANTUM_BITS + 64
        if self.pause_quanta < least:
            raise self.refusal("pause_quanta", f"must be at least {least}, to be refreshed in time")

    def _numbers(self, key: str, highest: int, example: str) -> list[int]:
        words = re.findall(r"[^\s,;:=]+", getattr(self, key))
        if not all(re.fullmatch("[0-9]{1,3}", word) and int(word) <= highest for word in words):
            raise self.refusal(key, f"must list numbers from 0 to {highest}, like {example}")
        return [int(word) for word in words]

    def _mask(self, key: str) -> int:
        if getattr(self, key).strip().lower() == "none":
            return 0
        return sum({1 << number for number in self._numbers(key, wire.CLASSES - 1, "3,4")})

    @property
    def lossless_mask(self) -> int:
        return self._mask("lossless")

    @property
    def ecn_mask(self) -> int:
        return self._mask("ecn")

    @property
    def class_weights(self) -> tuple[int, ...]:
        weights = self._numbers("weights", MAX_WEIGHT, "1,1,1,4,1,1,0,0")
        if len(weights) != wire.CLASSES:
            raise self.refusal("weights", f"must list {wire.CLASSES} weights, from class 0 up")
        return tuple(weights)

    @property
    def dscp_classes(self) -> tuple[int, ...]:
        numbers = self._numbers("dscp_map", 63, "26:3,46:5")
        if len(numbers) % 2 or max(numbers[1::2], default=0) >= wire.CLASSES:
            raise self.refusal("dscp_map", "must pair each DSCP with a class to 7, like 26:3,46:5")
        given = dict(zip(numbers[::2], numbers[1::2], strict=True))
        return tuple(given.get(dscp, dscp >> 3) for dscp in range(64))

    @property
    def mac_address(self) -> int:
        if not re.fullmatch(r"[0-9a-fA-F]{2}([:-][0-9a-fA-F]{2}){5}", self.mac):
            raise self.refusal("mac", "must be an address such as 02:00:00:00:00:01")
        return int(re.sub("[:-]", "", self.mac), 16)

    @property
    def cell_bytes(self) -> int:
        """Buffer is taken a bus beat at a time."""
        return self.width // 8

    @property
    def frame_cells(self) -> int:
        return -(-self.mtu // self.cell_bytes)

    @property
    def buffer_bytes(self) -> tuple[int, ...]:
        """By class."""
        sizes = (self.lossy_buffer, self.lossless_buffer)
        return tuple(sizes[self.lossless_mask >> number & 1] for number in range(wire.CLASSES))

    @property
    def turn_bits(self) -> int:
        """A weight of 1 is worth ``2**turn_bits`` wire bytes a turn: at least the largest frame."""
        return wire_bytes(self.frame_cells * self.cell_bytes).bit_length()

    @property
    def peer_delay(self) -> float:
        """From the end of our pause frame until no further frame begins to arrive."""
        cable = 2 * self.cable * headroom.CABLE_SECONDS_PER_METRE
        return cable + self.interface_delay + headroom.reaction_seconds(self.rate)

    @property
    def headroom_bytes(self) -> int:
        computed = headroom.headroom_bytes(self.rate, self.peer_delay, self.mtu, self.cell_bytes)
        return self.headroom or computed + headroom.OWN_DELAY_CYCLES * self.cell_bytes

    @property
    def xoff_bytes(self) -> int:
        return max(self.lossless_buffer - self.headroom_bytes, 0)

    @property
    def xon_bytes(self) -> int:
        return max(self.xoff_bytes - max(self.hysteresis, self.cell_bytes), 0)

    @property
    def quanta_per_cycle(self) -> float:
        return self.rate / self.clock / wire.QUANTUM_BITS

    @property
    def refresh_cycles(self) -> int:
        """Half a pause."""
        return int(self.pause_quanta / 2 / self.quanta_per_cycle)

    @property
    def utilisation_scale(self) -> int:
        window_bytes = self.window * self.rate / self.clock / 8
        return round((wire.FULL_UTILISATION << wire.SCALE_FRACTION) / window_bytes)


@dataclass(frozen=True, kw_only=True)
class EgressBenchSettings(Settings, table="egress_bench"):
    frames: int = setting(100_000, "Random frames held to the model", low=100, high=10**7)
    seed: int = setting(1, "Seeds the frames", low=0, high=2**31 - 1)
