"""``swift``, and the same table and ports around any other rule."""

import hashlib
import re

from amaranth.back import rtlil  # type: ignore[attr-defined]

from ....defs.swift.events import EventKind
from ....defs.swift.registers import register_map
from ....defs.swift.rule import SWIFT, Rule
from ....defs.swift.settings import SwiftSettings
from ...swift.core import Swift
from ...swift.engine import engine_for
from ..core import Core

__all__ = ["core_for"]

_KINDS = ", ".join(f"{kind.name} {kind.value}" for kind in EventKind)


def core_for(rule: Rule) -> Core[SwiftSettings]:
    """The core that runs ``rule``, with its settings as the registers' reset values."""
    is_swift = rule.name == SWIFT.name
    return Core(
        name="swift",
        summary="Swift congestion control" if is_swift else "Congestion control by a custom rule",
        settings=SwiftSettings,
        build=lambda settings: Swift(settings, rule),
        registers=lambda settings: register_map(settings, rule),
        clock_hz=lambda settings: settings.clock,
        small={"flows": 512},
        variant="" if is_swift else _fingerprint(rule),
        tables=rule.tables,
        rule="" if is_swift else rule.name,
        note=f"`s_event_kind`: {_KINDS}. {rule_note(rule)}".strip(),
    )


def rule_note(rule: Rule) -> str:
    if rule.name == SWIFT.name:
        return ""
    name = re.sub(r"[`\s]", " ", rule.name)
    return (
        f"The rule is `{name}`. Of Swift's settings it heeds only those that its `params` reads; "
        "the registers' reset values show the outcome."
    )


def _fingerprint(rule: Rule) -> str:
    """Taken from the netlist, so that it also follows whatever the rule's file imports."""
    netlist = rtlil.convert(engine_for(rule, flows=2), emit_src=False)
    resets = rule.params_for(SwiftSettings()), rule.tables
    flags = rule.pace_by_hold, rule.counts_full_packets
    return hashlib.sha256(f"{netlist}{resets}{flags}".encode()).hexdigest()


CORE = core_for(SWIFT)
