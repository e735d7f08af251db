"""The core that a command names, perhaps around a user's congestion control rule."""

from pathlib import Path
from typing import Any

from ...defs.errors import InputError
from ...files.rules import load_rule
from ...hdl.export.core import Core, find_core


def chosen_core(name: str, cc: str = "swift") -> Core[Any]:
    core = find_core(name)
    if cc == "swift":
        return core
    if core.name != "swift":
        raise InputError(f"--cc replaces the rule of the swift core; {core.name} takes none")
    from ...hdl.export.cores.swift import core_for  # other cores need not wait for this import

    return core_for(load_rule(Path(cc)))
