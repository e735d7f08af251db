"""The source's watch list, written as ``udp dst 10.0.0.0/8 dport 4791; tcp sport 5000-5999``."""

import ipaddress
import re
from dataclasses import dataclass
from typing import Any

from ..errors import InputError, unknown_name
from .wire import TCP, UDP

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
ALL_PORTS = (0, 0xFFFF)

_WORDS: dict[str, tuple[str, Any]] = {
    "tcp": ("protocols", (TCP,)),
    "udp": ("protocols", (UDP,)),
    "ipv4": ("versions", (4,)),
    "ipv6": ("versions", (6,)),
}
_NETWORKS = {"src": "source", "dst": "destination"}
_PORTS = {"sport": "source_ports", "dport": "destination_ports"}


@dataclass(frozen=True, kw_only=True)
class WatchRule:
    """Selects the packets that meet every condition. Port ranges include both ends."""

    versions: tuple[int, ...] = (4, 6)
    protocols: tuple[int, ...] = (TCP, UDP)
    source: Network | None = None
    destination: Network | None = None
    source_ports: tuple[int, int] = ALL_PORTS
    destination_ports: tuple[int, int] = ALL_PORTS


def parse_watch_list(text: str) -> list[WatchRule]:
    return [_rule(line) for line in re.split(r"[;\n]", text) if line.strip()]


def _rule(line: str) -> WatchRule:
    given: dict[str, Any] = {}
    words = iter(line.lower().split())
    for word in words:
        if word in _WORDS:
            key, value = _WORDS[word]
        elif word in _NETWORKS:
            key, value = _NETWORKS[word], _network(word, next(words, ""))
        elif word in _PORTS:
            key, value = _PORTS[word], _ports(word, next(words, ""))
        else:
            raise unknown_name("word", word, [*_WORDS, *_NETWORKS, *_PORTS])
        if key in given:
            raise InputError(f"{word!r} repeats a condition: separate rules with ';'")
        given[key] = value
    versions = {given[key].version for key in _NETWORKS.values() if key in given}
    versions |= set(given.get("versions", ()))
    if len(versions) > 1:
        raise InputError("one rule mixes IPv4 and IPv6: separate rules with ';'")
    given["versions"] = tuple(versions) or (4, 6)
    return WatchRule(**given)


def _network(word: str, text: str) -> Network:
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError:
        raise InputError(f"{word} needs an address or prefix, such as 10.0.0.0/8") from None


def _ports(word: str, text: str) -> tuple[int, int]:
    if found := re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", text):
        low, high = int(found[1]), int(found[2] or found[1])
        if low <= high <= ALL_PORTS[1]:
            return low, high
    raise InputError(f"{word} needs a port up to 65535 or a rising range, such as 5000-5999")
