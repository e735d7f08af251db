"""The registers of the three roles. Settings give the reset values, but each starts disabled."""

from collections.abc import Iterator

from ..registers import Access, Field, Register, RegisterMap, counter
from .settings import SAMPLE_BITS, IntSettings
from .watch import Network, WatchRule
from .wire import TCP, UDP

_COUNTERS_OFFSET = 0x100
_WATCH_OFFSET = 0x400
_WATCH_STRIDE = 0x40

# Every frame counts in `frames` and in exactly one outcome.
OUTCOMES = {
    "source": {
        "other": "Frames that cannot carry INT, and all frames while disabled",
        "unselected": "Packets that the watch list or sampling left out",
        "no_room": "Packets that the INT headers alone, or the trace, would take past the MTU",
        "pushed": "Packets that got INT headers or a trace, and this hop's record",
        "exhausted": "Packets that got headers alone, as `hops` is 0",
        "over_mtu": "Packets that got headers alone, with M set",
    },
    "transit": {
        "other": "Frames without the INT mark or our trace, and all frames while disabled",
        "malformed": "Marked packets whose headers make no sense, or are of another domain",
        "mx": "INT-MX packets",
        "pushed": "Packets that got this hop's record",
        "exhausted": "Packets that left with E or IOAM's overflow set, having no hops left",
        "over_mtu": "Packets that left with M set, the record not fitting",
    },
    "sink": {
        "other": "Frames without the INT mark or our trace, and all frames while disabled",
        "malformed": "Marked packets whose headers make no sense, or are of another domain",
        "stripped": "Packets delivered without their INT or trace",
        "discarded": "Packets dropped after their INT was read, as D was set",
    },
}
BYPASSES = ("other", "unselected", "no_room", "malformed", "mx")
"""The outcomes in which a role neither adds, changes nor removes INT."""

_ERASED = {"erased": "Packets that kept their hop-by-hop header, with our trace's records zeroed"}
"""One more outcome, of a sink with IOAM."""
_SHORT = {"short": "Frames edited as if whole, though they end before their IP length"}
_EXTRAS = {
    "source": _SHORT | {"foreign": "Packets that arrived with the INT mark"},
    "transit": _SHORT,
    "sink": _SHORT
    | {
        "records": "Stacks queued for `m_axis_records`",
        "records_dropped": "Stacks lost because `m_axis_records` was stalled",
        "reports": "Reports queued for `m_axis_reports`",
        "reports_dropped": "Reports lost because `m_axis_reports` fell behind",
    },
}
_ENABLE = Field("enable", 0, 1, "While 0, every frame passes unchanged")


def _control(name: str, offset: int, width: int, reset: int, doc: str) -> Register:
    return Register(name, offset, Access.CONTROL, doc, width, reset)


def _packed(name: str, offset: int, doc: str, *fields: tuple[Field, int]) -> Register:
    reset = sum(int(value) << field.lsb for field, value in fields)
    width = max(field.lsb + field.width for field, _ in fields)
    return Register(name, offset, Access.CONTROL, doc, width, reset, tuple(f for f, _ in fields))


def _map(role: str, type_code: str, settings: IntSettings, own: list[Register]) -> RegisterMap:
    marking = _packed(
        "marking",
        0x14,
        "What tells an INT packet from others",
        (Field("udp_port", 0, 16, "In modes 1 and 2"), settings.udp_port),
        (Field("dscp", 16, 6, "In mode 0"), settings.dscp),
        (Field("mode", 24, 2, "0 dscp, 1 udp-port, 2 udp-encap"), settings.marking),
    )
    counted = {"frames": "Frames received"} | OUTCOMES[role] | _EXTRAS[role]
    counted |= _ERASED if role == "sink" and settings.ioam else {}
    counters = (
        counter(name, _COUNTERS_OFFSET + 8 * index, doc)
        for index, (name, doc) in enumerate(counted.items())
    )
    return RegisterMap(
        type_code=type_code,
        version=(1, 1),
        settings_hash=settings.digest,
        registers=[
            Register("width", 0x0C, Access.CONSTANT, "Bus width in bits", reset=settings.width),
            marking,
            _control("node_id", 0x18, 32, settings.node_id, "This hop"),
            _control("domain_id", 0x40, 16, settings.domain_id, "Of INT; 0 is always known too"),
            Register(
                "has_ioam", 0x44, Access.CONSTANT, "Built with IOAM", reset=int(settings.ioam)
            ),
            *(_ioam(role, settings) if settings.ioam else ()),
            *own,
            *counters,
        ],
    )


def _ioam(role: str, settings: IntSettings) -> Iterator[Register]:
    yield _packed(
        "ioam",
        0x48,
        "Which traces are ours",
        (Field("namespace", 0, 16, "Namespace 0 is always known too"), settings.ioam_namespace),
        (Field("enable", 16, 1, "While 0, the core knows INT alone"), 1),
    )
    if role == "source":
        asked = Field(
            "trace_type", 12, 12, "Bits 0 to 11 of the trace type; with none, INT is sent"
        )
        space = Field("space", 24, 5, "For records, in units of 8 bytes; at most 30")
        yield _packed(
            "ioam_trace",
            0x4C,
            "The trace that IPv6 packets get",
            (asked, settings.ioam_trace_type >> asked.lsb),
            (space, settings.ioam_space_words // 2),
        )


def _growth(settings: IntSettings) -> list[Register]:
    return [
        _packed("control", 0x10, "Switches the core on", (_ENABLE, 0)),
        _control("mtu", 0x1C, 16, settings.mtu, "Largest IP packet that may leave, in bytes"),
    ]


def transit_registers(settings: IntSettings) -> RegisterMap:
    return _map("transit", "INTT", settings, _growth(settings))


def source_registers(settings: IntSettings) -> RegisterMap:
    entries = settings.watch_entries
    own = [
        *_growth(settings),
        _control("instructions", 0x20, 16, settings.instructions, "What each hop records"),
        _control("hops", 0x24, 8, settings.hops, "Hop count before the source's own record"),
        _control("sample_every", 0x28, SAMPLE_BITS, settings.sample_every, "N of 1-in-N sampling"),
        _control("foreign_dscp", 0x2C, 6, settings.foreign_dscp, "Replaces a foreign INT DSCP"),
        Register("watch_entries", 0x30, Access.CONSTANT, "Size of the watch list", reset=entries),
    ]
    rules = dict(enumerate(settings.watch_rules))
    for entry in range(entries):
        own += _watch_entry(entry, rules.get(entry, WatchRule(versions=())))
    return _map("source", "INTS", settings, own)


def _watch_entry(entry: int, rule: WatchRule) -> Iterator[Register]:
    name, base = f"watch{entry}", _WATCH_OFFSET + entry * _WATCH_STRIDE
    sides = [
        ("source", rule.source, rule.source_ports),
        ("destination", rule.destination, rule.destination_ports),
    ]
    for index, (side, network, (low, high)) in enumerate(sides):
        doc = f"The {side} prefix; an IPv4 address lies in the top 32 bits"
        yield _control(f"{name}_{side}", base + 0x10 * index, 128, _top_aligned(network), doc)
        yield _packed(
            f"{name}_{side}_ports",
            base + 0x20 + 4 * index,
            f"The range of {side} ports",
            (Field("low", 0, 16, "First port"), low),
            (Field("high", 16, 16, "Last port"), high),
        )
    yield _packed(
        f"{name}_match",
        base + 0x28,
        "The entry is in use if it takes IPv4 or IPv6. With none in use, every packet is watched",
        (Field("ipv4", 0, 1, "Takes IPv4"), 4 in rule.versions),
        (Field("ipv6", 1, 1, "Takes IPv6"), 6 in rule.versions),
        (Field("tcp", 2, 1, "Takes TCP"), TCP in rule.protocols),
        (Field("udp", 3, 1, "Takes UDP"), UDP in rule.protocols),
        *(
            (Field(f"{side}_bits", 8 + 8 * index, 8, "Prefix length"), net.prefixlen if net else 0)
            for index, (side, net, _) in enumerate(sides)
        ),
    )


def _top_aligned(network: Network | None) -> int:
    return int(network.network_address) << 128 - network.max_prefixlen if network else 0


def sink_registers(settings: IntSettings) -> RegisterMap:
    def address(name: str, offset: int, width: int) -> Register:
        return _control(name, offset, width, settings.address(name), settings.rules()[name].doc)

    own = [
        _packed(
            "control",
            0x10,
            "Switches the core and its telemetry ports on",
            (_ENABLE, 0),
            (Field("records", 1, 1, "Send stacks to `m_axis_records`"), 0),
            (Field("reports", 2, 1, "Send reports to `m_axis_reports`"), 0),
        ),
        address("reporter_mac", 0x20, 48),
        address("collector_mac", 0x28, 48),
        address("reporter_ip", 0x30, 32),
        address("collector_ip", 0x34, 32),
        _control("collector_port", 0x38, 16, settings.collector_port, "Both UDP ports of reports"),
        _control("hardware_id", 0x3C, 6, settings.hardware_id, "`hw_id` of reports"),
    ]
    return _map("sink", "INTK", settings, own)


REGISTERS = {"source": source_registers, "transit": transit_registers, "sink": sink_registers}
