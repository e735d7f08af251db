"""A module or folder for each ``lightpace bench`` name, each with a ``measure`` function."""

import importlib
import pkgutil
from typing import Any

from ...defs.config import Config
from ...defs.errors import unknown_name

NAMES = sorted(found.name.replace("_", "-") for found in pkgutil.iter_modules(__path__))


def measure(name: str, config: Config) -> dict[str, Any]:
    """The figures of one benchmark. Only its own module is imported."""
    if name not in NAMES:
        raise unknown_name("benchmark", name, NAMES)
    return importlib.import_module(f".{name.replace('-', '_')}", __name__).measure(config)
