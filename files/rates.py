"""The `--rates` table of `lightpace pace`: rows that select flows and say how to pace them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from ipaddress import ip_network
from pathlib import Path
from typing import NamedTuple

from ..defs.errors import InputError, unknown_name
from ..defs.pacer.commands import MAX_WEIGHT, PRIORITIES
from ..defs.units import keyword, parse_rate
from .captures.flows import ETHER_TYPES, IP_PROTOCOLS, MAC_BYTES, FlowKey
from .table_layout import heading_key
from .tables import Column, Row, Table, open_table

MAX_ROWS = 1 << 17
MAX_BYTES = 32 << 20


def _headings(firsts: str, seconds: str) -> tuple[str, ...]:
    return tuple(first + second for first in firsts.split("|") for second in seconds.split("|"))


_SOURCES, _DESTINATIONS = "src|source", "dst|dest|destination"
_ADDRESSES = "|ip|addr|address|ipaddress|host|mac"
_SELECTORS = {
    "flow": _headings("flow", "id|no|number|index|name"),
    "src": (*_headings(_SOURCES, _ADDRESSES), "sip", "saddr", "ip.src", "from"),
    "dst": (*_headings(_DESTINATIONS, _ADDRESSES), "dip", "daddr", "ip.dst", "to"),
    "protocol": ("proto", "ip.proto", "ip protocol", "ethertype"),
    "src_port": _headings(f"s|{_SOURCES}|tcp.src|udp.src", "port"),
    "dst_port": _headings(f"d|{_DESTINATIONS}|tcp.dst|udp.dst", "port"),
}
_RATE_WORDS = "rate|bandwidth|bitrate|speed|limit"
_RATE_HEADINGS = (
    *_RATE_WORDS.split("|"),
    "rate limit",
    *_headings(f"{_RATE_WORDS}|", "|".join(_headings("|k|M|G", "bps|b/s|bit/s"))),
)
_VALUES = {"rate": _RATE_HEADINGS, "priority": ("prio",), "weight": ()}
_COLUMNS = [Column(name, also, required=False) for name, also in (_VALUES | _SELECTORS).items()]
_ANY = ("", "*", "any", "all")
_PROTOCOLS = IP_PROTOCOLS | ETHER_TYPES
_MAC = re.compile(r"([0-9a-f]{2}[:-]){5}[0-9a-f]{2}")
_FLOW_NAME = re.compile(r"(\S+)\s+([^\s>]+?)\s*(?:->|>|→)\s*(\S+)")


class _Field(NamedTuple):
    """What a row looks at in a flow. Of an address, it looks at a prefix."""

    name: str
    address_bytes: int = 0
    prefix_bits: int = 0

    def of(self, number: int, key: FlowKey) -> object:
        if self.name == "number":
            return number
        if self.name == "protocol":
            return (key.is_ip, key.protocol)
        value = getattr(key, self.name)
        if not self.address_bytes:
            return value
        return self.prefix(value) if len(value) == self.address_bytes else None

    def prefix(self, address: bytes) -> int:
        return int.from_bytes(address) >> 8 * self.address_bytes - self.prefix_bits


class Pacing(NamedTuple):
    """What the table says of a flow; None where it is silent."""

    rate_bps: float | None
    priority: int | None
    weight: int | None


@dataclass(frozen=True)
class RateRule:
    """One row: its line, its selecting cells as written, and what it gives."""

    line: int
    selector: str
    pacing: Pacing


class RateTable:
    """Of the rows that select a flow and give a value, the most specific wins, then the first.

    `ignored_columns` lists the headings that mean nothing here, for the caller to warn of.
    """

    def __init__(self, rows: Iterable[Row] = (), ignored_columns: Iterable[str] = ()) -> None:
        self.rules: list[RateRule] = []
        self.ignored_columns = list(ignored_columns)
        # One dictionary for each set of fields in use, so a look-up does not walk the rows.
        self._index: dict[tuple[_Field, ...], dict[tuple[object, ...], list[RateRule]]] = {}
        self._matched_lines: set[int] = set()
        for row in rows:
            self._add(row)

    def pacing_for(self, number: int, key: FlowKey) -> Pacing:
        """Of the flow that appeared `number`th (from 0)."""
        matches = sorted(
            (_specificity(fields), -rule.line, rule.pacing)
            for fields, rules in self._index.items()
            for rule in rules.get(tuple(field.of(number, key) for field in fields), ())
        )
        self._matched_lines.update(-negated_line for _, negated_line, _ in matches)
        pacing = Pacing(None, None, None)
        for *_, given in matches:
            pacing = pacing._replace(**{k: v for k, v in given._asdict().items() if v is not None})
        return pacing

    def unmatched(self) -> list[RateRule]:
        """The rows that have selected none of the flows given to `pacing_for`."""
        return [rule for rule in self.rules if rule.line not in self._matched_lines]

    def _add(self, row: Row) -> None:
        used = [column for column in _SELECTORS if keyword(row.text(column)) not in _ANY]
        conditions = dict(_condition(row, column) for column in used)
        selector = ", ".join(f"{column} {row.text(column)}" for column in used)
        rule = RateRule(row.line, selector or "any flow", _pacing(row))
        rules = self._index.setdefault(tuple(conditions), {})
        alike = rules.setdefault(tuple(conditions.values()), [])
        for earlier in alike:
            for name, old, new in zip(_VALUES, earlier.pacing, rule.pacing, strict=True):
                if old != new and None not in (old, new):
                    raise row.error(
                        f"line {earlier.line} gives the same flows another {name}: remove one"
                    )
        if all(earlier.pacing != rule.pacing for earlier in alike):
            alike.append(rule)
            self.rules.append(rule)


def read_rates(path: str | Path) -> RateTable:
    with open_table(path, _COLUMNS, max_rows=MAX_ROWS, max_bytes=MAX_BYTES) as table:
        return RateTable(table, _ignored_columns(table))


def _ignored_columns(table: Table) -> list[str]:
    """Refuses a misspelt heading: ignoring it would widen its rows, or lose what they say."""
    used = {table.position(column.name) for column in _COLUMNS}
    ignored = [text for index, text in enumerate(table.header) if text and index not in used]
    absent = {
        heading_key(heading): column
        for column, aliases in (_VALUES | _SELECTORS).items()
        for heading in (column, *aliases)
        if not table.has(column)
    }
    for heading in ignored:
        if near := get_close_matches(heading_key(heading), absent, n=1, cutoff=0.85):
            raise InputError(
                f"{table.path}: unknown column {heading!r}: did you mean {absent[near[0]]!r}?"
            )
    for columns, job in ((_VALUES, "says how to pace"), (_SELECTORS, "selects flows")):
        if not any(map(table.has, columns)):
            raise InputError(f"{table.path}: no column {job}: add one of {', '.join(columns)}")
    return ignored


def _specificity(fields: tuple[_Field, ...]) -> tuple[bool, int, int]:
    names_one_flow = any(field.name in ("number", "name") for field in fields)
    return names_one_flow, len(fields), sum(field.prefix_bits for field in fields)


def _pacing(row: Row) -> Pacing:
    priority = row.integer("priority", 0, PRIORITIES - 1) if row.text("priority") else None
    weight = row.integer("weight", 1, MAX_WEIGHT) if row.text("weight") else None
    if row.text("rate"):
        return Pacing(_rate(row), priority, weight)
    if priority is None and weight is None:
        raise row.error("it gives no rate, priority or weight")
    return Pacing(None, priority, weight)


def _rate(row: Row) -> float:
    """A bare number takes the unit in the heading, as in `Rate (Mb/s)`."""
    unit = re.search(r"[kmg]?(bps|b/s|bit/s)", row.table.heading("rate"), re.IGNORECASE)
    rate = row.quantity("rate", parse_rate)
    if unit and row.text("rate")[-1].isdigit():
        rate = row.quantity("rate", lambda text: parse_rate(text + unit[0]))
    if rate < 0:
        raise row.error("a rate cannot be negative", "rate")
    return rate


def _condition(row: Row, column: str) -> tuple[_Field, object]:
    if column in ("src", "dst"):
        address, prefix_bits = row.parse(column, _network)
        field = _Field(column, len(address), prefix_bits)
        return field, field.prefix(address)
    if column == "protocol":
        return _Field(column), _protocol(row)
    if column != "flow":
        return _Field(column), row.integer(column, 0, 0xFFFF)
    if name := _FLOW_NAME.fullmatch(row.text(column).lower()):
        return _Field("name"), "{} {} > {}".format(*name.groups())
    if row.text(column)[0].isalpha():
        raise row.error(
            "give a flow's number, or its name, like 'tcp 10.0.0.1:80 > 10.0.0.2:5000'", column
        )
    return _Field("number"), row.integer(column, 0)


def _network(text: str) -> tuple[bytes, int]:
    if _MAC.fullmatch(text.lower()):
        return bytes.fromhex(re.sub("[:-]", "", text)), 8 * MAC_BYTES
    try:
        network = ip_network(text.strip("[]"), strict=False)
    except ValueError:
        raise ValueError(
            f"{text[:60]!r} is not an IP address, a prefix such as 10.0.0.0/8, or a MAC address"
        ) from None
    return network.network_address.packed, network.prefixlen


def _protocol(row: Row) -> tuple[bool, int]:
    """Whether the cell means an IP protocol, as opposed to an EtherType, and its number."""
    name = keyword(row.text("protocol"))
    if name in _PROTOCOLS:
        return name in IP_PROTOCOLS, _PROTOCOLS[name]
    if numbered := re.fullmatch(r"ip-(\d{1,3})", name):
        return True, int(numbered[1])
    if name[0].isalpha():
        raise row.error(str(unknown_name("protocol", name, _PROTOCOLS)), "protocol")
    number = row.integer("protocol", 0, 0xFFFF)
    return number <= 0xFF, number
