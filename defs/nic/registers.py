"""The NIC's registers: a page of its own, and then a page for each core inside it."""

from dataclasses import replace

from ..egress import registers as link
from ..egress.wire import CLASSES, DEPTH_BITS, UTILISATION_BITS
from ..hpcc.formats import Params as HpccParams
from ..int.registers import sink_registers, source_registers
from ..multipath import registers as multipath
from ..pacer.registers import pacer_registers
from ..registers import ADDRESS_BITS, Access, Field, Register, RegisterMap, counter
from ..swift import registers as swift
from ..swift.formats import Params as SwiftParams
from ..swift.rule import Rule
from ..transport.registers import transport_registers
from .parts import parts_of, rule_of
from .settings import NicSettings
from .verbs import host_registers

TYPE = "LNIC"
VERSION = (1, 0)
PARTS = ("transport", "swift", "pacer", "multipath", "int-source", "int-sink")
BASES = {name: page << ADDRESS_BITS for page, name in enumerate((*PARTS, "host"), 1)}
"""A page reads as 0 if ``nic.int_cores`` or ``nic.host`` leaves its part out."""
NIC_ADDRESS_BITS = ADDRESS_BITS + len(PARTS).bit_length()
RULE_NUMBERS = {SwiftParams: 0, HpccParams: 1}
OTHER_RULE = 2

_AS_IN_EGRESS = (
    *("pause_quanta", "refresh", "quanta_per_cycle", "watchdog", "mac", "pfc_obey", "dscp_map"),
    *("paused", "storms", "storms_seen", "pauses_received"),
)
_COUNTERS = {
    "received": link.INPUT_COUNTERS["received"],
    "dropped": "Frames dropped for want of receive buffer",
    "lossless_dropped": "Those of them in the class of data",
    "truncated": "Frames ended with an error: too long, or stalled",
    "control_ignored": "MAC control frames that are not PFC, or are damaged",
    "pauses_sent": link.INPUT_COUNTERS["pauses_sent"],
    "paused_cycles": "Cycles in which a pause let no data frame start",
    "stacks_read": "Frames that reached the transport with their path's telemetry",
    "stacks_missed": "Frames whose INT the sink removed without handing it on",
}


class _Moved(Register):
    def __post_init__(self) -> None:
        """It was checked on its own page."""


def own_registers(settings: NicSettings, rule: Rule | None = None) -> RegisterMap:
    """The first page: the receive buffer, PFC and the echo."""
    number = RULE_NUMBERS.get((rule or rule_of(settings)).Params, OTHER_RULE)
    constants = (
        ("rule", "Congestion control: 0 Swift, 1 HPCC, 2 another", number),
        ("width", "Bus width in bits", settings.width),
        ("receive_buffer", "Bytes in the receive buffer", settings.receive_buffer),
        ("cc_shift", "Congestion control's tick is 131.072 ns >> this", settings.cc_shift),
        ("reports", "Whether there is a port `m_axis_reports`", int(settings.reports)),
    )
    controls = (
        ("data_classes", CLASSES, "The classes of data, a bit each", settings.data_classes),
        ("pfc_send", 1, "Ask for pauses of the class of data", int(settings.pfc)),
        ("xoff", DEPTH_BITS, "Pause it from this many bytes of buffer", settings.xoff_bytes),
        ("xon", DEPTH_BITS, "Resume it at this many", settings.xon_bytes),
    )
    echoed = (
        Field("depth", 0, DEPTH_BITS, "The path's deepest queue, in bytes"),
        Field("utilisation", DEPTH_BITS, UTILISATION_BITS, "Its highest; 65,536 is line rate"),
    )
    port, status = link.register_map(settings.port), Access.STATUS
    registers = [
        *(
            Register(name, 0x10 + 4 * n, Access.CONSTANT, doc, reset=value)
            for n, (name, doc, value) in enumerate(constants)
        ),
        *(port[name] for name in _AS_IN_EGRESS),
        *(
            Register(name, 0x80 + 4 * n, Access.CONTROL, doc, width, value)
            for n, (name, width, doc, value) in enumerate(controls)
        ),
        Register("held_data", 0x110, status, "Bytes of buffer that data holds", DEPTH_BITS),
        Register("held_other", 0x114, status, "Bytes that other frames hold", DEPTH_BITS),
        Register("echoed", 0x118, status, "In the latest ACK", settings.telemetry_bits, 0, echoed),
        *(counter(name, 0x140 + 8 * n, doc) for n, (name, doc) in enumerate(_COUNTERS.items())),
    ]
    return RegisterMap(
        type_code=TYPE, version=VERSION, settings_hash=settings.digest, registers=registers
    )


def part_registers(settings: NicSettings, rule: Rule | None = None) -> dict[str, RegisterMap]:
    """Each core's own map, which starts at its entry of ``BASES``."""
    parts = parts_of(settings)
    maps: tuple[RegisterMap, ...] = (
        transport_registers(settings),
        swift.register_map(parts.swift, rule or rule_of(settings)),
        pacer_registers(parts.pacer, settings.rate),
        multipath.register_map(parts.multipath),
    )
    if settings.int_cores:
        maps += (source_registers(parts.int), sink_registers(parts.int))
    host = {"host": host_registers(settings)} if settings.host else {}
    return dict(zip(PARTS, maps, strict=False)) | host


def register_map(settings: NicSettings, rule: Rule | None = None) -> RegisterMap:
    """All pages. A part's registers take its name, as in ``int_sink_frames``."""
    _, _, _, *registers = own_registers(settings, rule)
    for part, page in part_registers(settings, rule).items():
        for register in page:
            name, offset = (
                f"{part.replace('-', '_')}_{register.name}",
                BASES[part] + register.offset,
            )
            registers.append(replace(_Moved(**vars(register)), name=name, offset=offset))
    return RegisterMap(
        type_code=TYPE, version=VERSION, settings_hash=settings.digest, registers=registers
    )
