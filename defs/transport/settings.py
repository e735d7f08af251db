"""The ``[transport]`` table."""

from dataclasses import dataclass

from ..settings import Settings, setting
from ..units import FREQUENCY, SIZE, TIME
from .wire import TICK_SECONDS, UDP_PORT

MIN_MTU = 256
MAX_MTU = 8192
MAX_TRACKED_PACKETS = 1 << 19
MAX_PREFETCH = 1 << 18

STAMP_BITS = 24
"""The low bits of a time that the tables keep, as in Falcon's rate engine: 2.2 s."""
WAIT_BITS = 21
"""No timer runs longer than this many bits of ticks, 275 ms."""
MAX_CC_SHIFT = 6

NOTICE_BITS = 12
"""In its last 4,096 cycles a timed message holds up its connection's retransmissions."""

LEAST_PAUSE_TICKS, LONGEST_PAUSE_TICKS = 32, 4096
GRACE_SHIFT = 3
"""A pause of at least 4 us holds probes and timeouts off, until an eighth of it later, or 67 us."""


def _wait(default_s: float, doc: str) -> float:
    return setting(default_s, doc, unit=TIME, low=0.0, high=0.25)


def ticks(seconds: float) -> int:
    return round(seconds / TICK_SECONDS)


@dataclass(frozen=True, kw_only=True)
class TransportSettings(Settings, table="transport"):
    """Down to ``cc_tick`` these shape the core; the rest are its registers' reset values."""

    connections: int = setting(1024, "Connections", low=16, high=4096, power_of_two=True)
    window: int = setting(128, "Packets in the bitmap", low=32, high=512, power_of_two=True)
    messages: int = setting(
        8, "Messages, and buffers, that a connection holds", low=2, high=64, power_of_two=True
    )
    mtu: int = setting(
        4096, "Largest payload of a packet", unit=SIZE, low=MIN_MTU, high=MAX_MTU, power_of_two=True
    )
    width: int = setting(
        512, "Bits in the frame and memory buses", low=64, high=2048, power_of_two=True
    )
    address_bits: int = setting(48, "Width of a memory address", low=16, high=64)
    tag_bits: int = setting(16, "Width of the tag that a completion returns", low=1, high=64)
    telemetry_bits: int = setting(0, "Path telemetry that ACKs echo", low=0, high=63)
    clock: float = setting(250e6, "Clock frequency", unit=FREQUENCY, low=50e6, high=1e9)
    cc_tick: float = setting(
        TICK_SECONDS / 16,
        "Congestion control's tick: swift.tick",
        unit=TIME,
        low=2.048e-9,
        high=131.072e-9,
    )

    udp_port: int = setting(UDP_PORT, "Destination port of every packet", low=1, high=65535)
    data_dscp: int = setting(0, "DSCP of data", low=0, high=63)
    ack_dscp: int = setting(48, "DSCP of ACKs and NACKs", low=0, high=63)
    prefetch: int = setting(
        8192,
        "Payload asked of memory ahead of the wire; above 512 bits, for each 512",
        unit=SIZE,
        low=1,
        high=MAX_PREFETCH,
    )
    reorder_window: float = setting(0.25, "RACK's patience, in smoothed RTTs", low=0.0, high=4.0)
    probe: float = _wait(50e-6, "Least wait for a tail-loss probe; 0 sends none")
    ack_every: int = setting(1, "Packets that one ACK may cover", low=1, high=255)
    ack_delay: float = _wait(8e-6, "Wait before a coalesced ACK is due")
    initial_rto: float = _wait(1e-3, "Least timeout until a round trip is measured")
    backoff: int = setting(6, "Times that repeated timeouts double the wait", low=0, high=10)
    retry_limit: int = setting(63, "Timeouts in a row that a connection survives", low=0, high=254)
    not_ready_wait: float = _wait(
        33e-6, "Pause asked of a sender that finds no buffer; rounded up to 2**n ticks"
    )
    receive_timeout: float = _wait(
        0.0, "Silence of the peer after which posted buffers fail; 0 waits for ever"
    )

    def check(self) -> None:
        if self.connections * self.window > MAX_TRACKED_PACKETS:
            most = MAX_TRACKED_PACKETS // self.connections
            raise self.refusal("window", f"must be at most {most} with this many connections")
        if abs(self.cc_tick * 2**self.cc_shift / TICK_SECONDS - 1) > 1e-6:
            raise self.refusal("cc_tick", "must be 131.072 ns divided by 1, 2, 4, 8, 16, 32 or 64")

    @property
    def cc_shift(self) -> int:
        """Bits by which congestion control's times are finer than the wire's."""
        return min(max(round(TICK_SECONDS / self.cc_tick).bit_length() - 1, 0), MAX_CC_SHIFT)

    @property
    def bus_bytes(self) -> int:
        return self.width // 8

    def tuning(self) -> dict[str, int]:
        """The settings that are registers, as those hold them."""
        plain = ("udp_port", "data_dscp", "ack_dscp", "ack_every", "backoff", "retry_limit")
        return {name: getattr(self, name) for name in plain} | {
            "prefetch": min(self.prefetch * max(self.width // 512, 1), MAX_PREFETCH),
            "reorder_window": round(self.reorder_window * 256),
            "probe": ticks(self.probe),
            "ack_delay": ticks(self.ack_delay) if self.ack_every > 1 else 0,
            "initial_rto": ticks(self.initial_rto),
            "receive_timeout": max(ticks(self.receive_timeout), int(self.receive_timeout > 0)),
            "not_ready_wait": (max(ticks(self.not_ready_wait), 2) - 1).bit_length(),
        }


@dataclass(frozen=True, kw_only=True)
class TransportBenchSettings(Settings, table="transport_bench"):
    packets: int = setting(10_000, "Packets behind each goodput figure", low=500, high=200_000)
    soak: int = setting(1_000_000, "Packets through seeded faults", low=1000, high=10**10)
    seed: int = setting(1, "Seeds the messages and the faults", low=0, high=2**31 - 1)
