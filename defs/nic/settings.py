"""The ``[nic]`` table, which extends ``[transport]``."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..egress.settings import EgressSettings
from ..egress.wire import CLASSES
from ..errors import InputError
from ..hpcc.telemetry import TELEMETRY_BITS
from ..int.wire import MAX_SHIM_LENGTH
from ..lists import lists_as_text
from ..multipath.settings import MultipathSettings
from ..settings import Settings, setting
from ..swift.settings import SwiftSettings
from ..transport.settings import MAX_PREFETCH, TransportSettings
from ..transport.wire import REMOTE_ADDRESS_BITS, UDP, frame_overhead, size_of
from ..units import FREQUENCY, RATE, SIZE, TIME

RULES = ("swift", "hpcc")
OTHER_SHARE = 8
"""One part in this many of the receive buffer is for frames that are not data."""

_MOST_INT_BYTES = size_of(UDP) + 4 * (1 + MAX_SHIM_LENGTH)
_WIDEST_HOST_BITS = 512
_LARGEST_BUFFER = 1 << 20
_MERGE_CELLS = 8
"""What can arrive while a PFC frame passes the buffers on its way to ``m_axis``."""
_AS_IN_EGRESS = ("cable", "interface_delay", "headroom", "hysteresis", "pause_quanta", "watchdog")


def _as_in(kind: type[Settings], key: str, default: int | None = None) -> Any:
    return field(default=default or getattr(kind, key), metadata={"rule": kind.rules()[key]})


@dataclass(frozen=True, kw_only=True)
class NicSettings(TransportSettings, table="nic"):
    """Down to ``receive_buffer`` these shape the core; the rest are its registers' reset values."""

    width: int = setting(
        512, "Bits in the frame and memory buses", low=256, high=2048, power_of_two=True
    )
    clock: float = setting(250e6, "Clock frequency", unit=FREQUENCY, low=100e6, high=1e9)
    telemetry_bits: int = setting(
        TELEMETRY_BITS, "Path telemetry that ACKs echo", choices=(TELEMETRY_BITS,)
    )
    cc: str = setting("swift", "Congestion control", choices=RULES)
    paths: int = _as_in(MultipathSettings, "paths")
    slots: int = _as_in(MultipathSettings, "slots")
    int_cores: bool = setting(
        True, "Hold the INT source and sink. Without them, no peer may send this NIC telemetry"
    )
    reports: bool = setting(False, "Add the INT sink's port `m_axis_reports`")
    timed: bool = setting(False, "Each message carries the earliest time at which it may leave")
    host: bool = setting(
        False,
        "Take work from rings in memory, in place of the four streams. `width` is then at most "
        "512, and `address_bits` 48",
    )
    regions: int = setting(256, "With `host`: memory regions", low=16, high=4096, power_of_two=True)
    receive_buffer: int = setting(
        128 << 10,
        "Holds arriving frames",
        unit=SIZE,
        low=16 << 10,
        high=_LARGEST_BUFFER,
        power_of_two=True,
    )

    data_dscp: int = setting(26, "DSCP of data", low=0, high=63)
    # One payload more than the transport's, as one is always being stored.
    prefetch: int = _as_in(TransportSettings, "prefetch", 12 << 10)
    host_latency: float = setting(
        1e-6,
        "With `host`: of its memory, which `prefetch` grows to cover",
        unit=TIME,
        low=0.0,
        high=1e-5,
    )
    telemetry: bool = setting(True, "The driver switches the INT source on")
    rate: float = setting(100e9, "Line rate", unit=RATE, low=10e9, high=400e9)
    pfc: bool = setting(True, "Send and obey PFC frames")
    priority: int = setting(3, "The traffic class of data", low=0, high=CLASSES - 1)
    dscp_map: str = _as_in(EgressSettings, "dscp_map")
    cable: float = _as_in(EgressSettings, "cable")
    interface_delay: float = _as_in(EgressSettings, "interface_delay")
    headroom: int = _as_in(EgressSettings, "headroom")
    hysteresis: int = _as_in(EgressSettings, "hysteresis")
    pause_quanta: int = _as_in(EgressSettings, "pause_quanta")
    watchdog: float = _as_in(EgressSettings, "watchdog")

    def __post_init__(self) -> None:
        lists_as_text(self, "dscp_map")
        super().__post_init__()

    def check(self) -> None:
        super().check()
        try:
            SwiftSettings(clock=self.clock, tick=self.cc_tick)
        except InputError as error:
            raise self.refusal("cc_tick", f"does not suit nic.clock ({error})") from None
        if not self.int_cores and (self.reports or self.cc == "hpcc"):
            user = "nic.reports" if self.reports else "HPCC"
            raise self.refusal("int_cores", f"must be true, as {user} needs them")
        if self.host and self.address_bits > REMOTE_ADDRESS_BITS:
            raise self.refusal(
                "address_bits", f"must be at most {REMOTE_ADDRESS_BITS} with nic.host"
            )
        if self.host and self.timed:
            raise self.refusal("timed", "must be false with nic.host, whose requests have no times")
        if self.host and self.width > _WIDEST_HOST_BITS:
            raise self.refusal("width", f"must be at most {_WIDEST_HOST_BITS} with nic.host")
        least = OTHER_SHARE * (self.port.frame_cells + 4) * self.bus_bytes
        if self.receive_buffer < least:
            raise self.refusal("receive_buffer", f"must be at least {least} B for nic.mtu")
        if self.pfc and not self.xon_bytes:
            data = self.headroom_bytes + max(self.hysteresis, self.bus_bytes)
            enough = 1 << (data * OTHER_SHARE // (OTHER_SHARE - 1)).bit_length()
            cure = f"raise it to {enough >> 10}KiB, or " if enough <= _LARGEST_BUFFER else ""
            raise self.refusal(
                "receive_buffer",
                f"leaves data {self.data_buffer} B, too few for {self.headroom_bytes} B of "
                f"headroom and the hysteresis; {cure}lower nic.cable, nic.rate or nic.mtu",
            )
        self.check_class("transport.data_dscp", self.data_dscp)
        if self.pfc and self.port.dscp_classes[self.ack_dscp] == self.priority:
            raise self.refusal(
                "ack_dscp", "is in the class of data, and ACKs do not stop for a pause"
            )

    def tuning(self) -> dict[str, int]:
        under_way = round(self.host_latency * self.rate / 8) if self.host else 0
        tuning = super().tuning()
        return tuning | {"prefetch": min(tuning["prefetch"] + under_way, MAX_PREFETCH)}

    def check_class(self, key: str, dscp: int) -> None:
        """Refuses a DSCP of data that pauses of ``priority`` would not cover."""
        if self.pfc and (found := self.port.dscp_classes[dscp]) != self.priority:
            raise InputError(
                f"{key} = {dscp}: that is class {found}, but nic.priority is {self.priority}; add "
                f"{dscp}:{self.priority} to nic.dscp_map, or set nic.pfc = false"
            )

    @cached_property
    def port(self) -> EgressSettings:
        """A switch's input on the same link, which classifies and pauses as the NIC does."""
        try:
            return EgressSettings(
                **{key: getattr(self, key) for key in _AS_IN_EGRESS},
                inputs=1,
                width=self.width,
                clock=self.clock,
                rate=self.rate,
                dscp_map=self.dscp_map,
                mtu=frame_overhead(True) + _MOST_INT_BYTES + self.mtu,
                lossless=str(self.priority) if self.pfc else "none",
                lossless_buffer=1 << 20,
            )
        except InputError as error:
            reason = str(error).replace("lossless_buffer", "receive_buffer")
            raise InputError(reason.replace("egress.", "nic.")) from None

    @property
    def sends_telemetry(self) -> bool:
        return self.telemetry and self.int_cores

    @property
    def data_classes(self) -> int:
        """A bit for each class that may fill ``data_buffer``. Without PFC, all but that of ACKs."""
        if self.pfc:
            return 1 << self.priority
        data, acks = (self.port.dscp_classes[dscp] for dscp in (self.data_dscp, self.ack_dscp))
        return (1 << CLASSES) - 1 & ~(1 << acks) | 1 << data

    @property
    def data_buffer(self) -> int:
        return self.receive_buffer - self.receive_buffer // OTHER_SHARE

    @property
    def headroom_bytes(self) -> int:
        return self.headroom or self.port.headroom_bytes + _MERGE_CELLS * self.bus_bytes

    @property
    def xoff_bytes(self) -> int:
        return max(self.data_buffer - self.headroom_bytes, 0)

    @property
    def xon_bytes(self) -> int:
        return max(self.xoff_bytes - max(self.hysteresis, self.bus_bytes), 0)


@dataclass(frozen=True, kw_only=True)
class NicBenchSettings(Settings, table="nic_bench"):
    senders: int = setting(4, "NICs that send to the one receiver", low=2, high=8)
    size: int = setting(1_000_000, "Of each one's message", unit=SIZE, low=1, high=1 << 26)
    link_delay: float = setting(1e-6, "One-way delay of each link", unit=TIME, low=1e-8, high=1e-5)
    memory_latency: float = setting(200e-9, "Of each NIC's memory", unit=TIME, low=0.0, high=1e-5)
    seed: int = setting(1, "Seeds the messages and the RAMs' junk", low=0, high=2**31 - 1)
