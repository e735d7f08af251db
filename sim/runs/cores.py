"""The core that a command names, perhaps around another congestion control rule."""

from typing import Any

from ...defs.config import Config
from ...defs.errors import InputError
from ...defs.hpcc.settings import HpccSettings
from ...defs.nic.parts import TUNED_TABLES
from ...defs.nic.settings import RULES
from ...hdl.export.core import Core, find_core
from ..rules import rule_for


def chosen_core(name: str, cc: str = "swift", config: Config | None = None) -> Core[Any]:
    """``cc`` is ``swift``, ``hpcc`` or a rule's file. ``config`` gives HPCC's reset values."""
    core = find_core(name)
    if cc == "swift":
        return core
    if core.name not in ("swift", "nic"):
        raise InputError(
            f"--cc replaces the rule of the swift and nic cores; {core.name} takes none"
        )
    from ...hdl.export.cores import nic, swift  # other cores need not wait for these imports

    rule = rule_for(cc, config and config[HpccSettings], gateware=True)
    return (nic if core.name == "nic" else swift).core_for(rule)


def choose(name: str, cc: str | None, config: Config) -> tuple[Core[Any], Any]:
    """A core and its settings. A NIC's own rules are a setting, so its manifest records them."""
    if find_core(name).name == "nic" and cc in RULES:
        config, cc = config.updated({"nic": {"cc": cc}}), None
    core = chosen_core(name, cc or "swift", config)
    return core, config[core.settings]


def left_to_the_driver(core: Core[Any], config: Config) -> list[str]:
    """The tables of ``config`` that concern ``core``, yet do not go into its Verilog."""
    return [table for table in TUNED_TABLES if core.name == "nic" and config.given.get(table)]
