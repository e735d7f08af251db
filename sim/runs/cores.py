"""The core that a command names, perhaps around another congestion control rule."""

from pathlib import Path
from typing import Any

from ...defs.config import Config
from ...defs.errors import InputError
from ...defs.nic.parts import TUNED_TABLES, link_of, parts_of
from ...defs.nic.settings import RULES, NicSettings
from ...files.config import stored_rule
from ...hdl.export.core import Core, find_core
from ..rules import BUILT_IN, rule_for


def choose(name: str, cc: str | None, config: Config) -> tuple[Core[Any], Any]:
    """A core and its settings. A NIC's own rules are a setting, so its manifest records them."""
    core = find_core(name)
    if core.name == "nic" and cc in RULES:
        config = config.updated({"nic": {"cc": cc}})
    elif cc not in (None, "swift"):
        if core.name not in ("swift", "nic"):
            raise InputError(
                f"--cc replaces the rule of the swift and nic cores; {core.name} takes none"
            )
        from ...hdl.export.cores import nic, swift  # other cores need not wait for these imports

        if core.name == "nic":
            core = nic.core_for(rule_for(cc, config, **link_of(config[NicSettings])))
        else:
            core = swift.core_for(rule_for(cc, config))
    if core.name == "nic":
        parts_of(config[NicSettings], config)  # refuses what no driver could write later
    return core, config[core.settings]


def rule_wanted(name: str, cc: str | None, config_file: Path | None) -> str | None:
    """``cc``, or else the rule of a manifest. A file is run only if the user names it."""
    if cc or not config_file or name not in ("swift", "nic"):
        return cc
    stored = stored_rule(config_file)
    if stored and stored not in BUILT_IN:
        raise InputError(
            f"{config_file} is of a core with the rule {stored}: give that file as --cc"
        )
    return stored


def left_to_the_driver(core: Core[Any], config: Config) -> list[str]:
    """The tables of ``config`` that concern ``core``, yet do not go into its Verilog."""
    return [table for table in TUNED_TABLES if core.name == "nic" and config.given.get(table)]
