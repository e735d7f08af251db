"""The settings of the cores inside a NIC."""

from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from ..config import Config
from ..ethernet import wire_bytes
from ..hpcc.rule import HPCC
from ..hpcc.settings import HpccSettings
from ..int import wire
from ..int.settings import IntSettings
from ..multipath.settings import MultipathSettings
from ..pacer.settings import PacerSettings
from ..settings import Settings
from ..swift.rule import SWIFT, Rule
from ..swift.settings import SwiftSettings
from ..transport.wire import ETHERNET, frame_overhead, size_of
from .settings import NicSettings

_S = TypeVar("_S", bound=Settings)

DEPTH_INSTRUCTION, UTILISATION_INSTRUCTION = 3, 7
INSTRUCTIONS = 0xB100
"""Node, hop latency, queue depth and utilisation."""
TUNED_TABLES = ("swift", "hpcc", "pacer", "multipath", "int")
"""Those that the driver writes to a NIC's registers, and that do not shape its Verilog."""


class Parts(NamedTuple):
    swift: SwiftSettings
    hpcc: HpccSettings
    pacer: PacerSettings
    multipath: MultipathSettings
    int: IntSettings


def parts_of(nic: NicSettings, config: Config | None = None) -> Parts:
    """Sizes come from ``nic``. The rest is what ``config`` gives, or else the reset values."""
    given = config.given if config else {}

    def table(kind: type[_S], defaults: dict[str, Any], **sizes: Any) -> _S:
        return kind.from_mapping(defaults | given.get(kind.TABLE, {}) | sizes)

    if (asked := table(PacerSettings, {})).timed and not nic.timed:
        raise asked.refusal("timed", "in a nic the messages have the times, so set nic.timed")
    flows = {"flows": nic.connections, "clock": nic.clock}
    buses = {"width": nic.width, "user_bits": 1, "id_bits": 0, "dest_bits": 0}
    marking = {"instructions": INSTRUCTIONS, "mtu": nic.port.mtu - size_of(ETHERNET)}
    roles = table(IntSettings, marking, **buses, watch_entries=1, ioam=False)
    packet = wire_bytes(frame_overhead(False) + int_bytes(roles.instructions, 1) + nic.mtu)
    # Room for most connections' descriptors at once, as one that has too few loses its priority.
    pool = max(8 * nic.connections, 512) - nic.connections
    return Parts(
        swift=table(SwiftSettings, {}, **flows, tick=nic.cc_tick, coalesce=True),
        hpcc=table(HpccSettings, {"rate": nic.rate, "packet": packet}),
        pacer=table(
            PacerSettings, {}, **flows, tag_bits=1, descriptors=pool, flow_cap=127, timed=nic.timed
        ),
        multipath=table(
            MultipathSettings, {}, **flows, paths=nic.paths, slots=nic.slots, user_bits=1
        ),
        int=roles,
    )


def int_bytes(instructions: int, hops: int) -> int:
    """What INT has added to a packet after ``hops``, the source among them."""
    return 4 * (1 + wire.HEADER_WORDS + hops * wire.record_words(instructions))


def rule_of(nic: NicSettings, config: Config | None = None) -> Rule:
    """The records of the rule that ``nic.cc`` names."""
    return replace(HPCC, own=parts_of(nic, config).hpcc) if nic.cc == "hpcc" else SWIFT


def link_of(nic: NicSettings) -> dict[str, Any]:
    """What a NIC knows of its rule's ``[link]``."""
    return {"rate": nic.rate, "mtu": nic.mtu, "header": parts_of(nic).hpcc.packet - nic.mtu}
