"""The congestion control rule that a name stands for."""

from dataclasses import replace
from pathlib import Path

from ..defs.errors import InputError
from ..defs.hpcc.settings import HpccSettings
from ..defs.swift.rule import Rule
from ..files.rules import load_rule
from .models.baselines import dctcp, none
from .models.hpcc import integer as hpcc_model
from .models.swift import integer as swift_model

BUILT_IN = {"swift": swift_model, "hpcc": hpcc_model, "dctcp": dctcp, "none": none}


def rule_for(name: str, hpcc: HpccSettings | None = None, *, gateware: bool = False) -> Rule:
    """A built-in rule by its name, or a user's by its file. ``gateware`` asks for its pipeline."""
    hpcc = hpcc or HpccSettings()
    if not gateware and name in BUILT_IN:
        rule = Rule.from_module(BUILT_IN[name], name)
        return replace(rule, params=hpcc.params) if name == "hpcc" else rule
    if name in ("swift", "hpcc"):
        from ..hdl.swift.hpcc import hpcc_gateware  # Amaranth takes a while to import
        from ..hdl.swift.rule import SWIFT_GATEWARE

        both_halves = replace(hpcc_gateware(hpcc), update=hpcc_model.update)
        return both_halves if name == "hpcc" else SWIFT_GATEWARE
    if gateware and not name.endswith(".py"):
        raise InputError(f"--cc {name}: give swift, hpcc, or a Python file whose name ends in .py")
    return load_rule(Path(name))
