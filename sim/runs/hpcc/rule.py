"""HPCC with both of its halves."""

from ....defs.hpcc.settings import HpccSettings
from ....defs.swift.rule import Rule
from ...rules import rule_for

__all__ = ["hpcc_rule"]


def hpcc_rule(settings: HpccSettings) -> Rule:
    return rule_for("hpcc", settings, gateware=True)
