"""Open gateware for AI-cluster networks. ``docs/api.md`` lists all that is public."""

# This folder installs as `lightpace`, and only then do the others lie inside it.
# pyright: reportMissingImports=false

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .defs.config import Config
    from .defs.errors import InputError, LightpaceError
    from .sim.api import budget, generate, pace, run
    from .sim.results import BudgetResult, GenerateResult, PaceResult, RunResult

__all__ = [
    "BudgetResult",
    "Config",
    "GenerateResult",
    "InputError",
    "LightpaceError",
    "PaceResult",
    "RunResult",
    "budget",
    "generate",
    "pace",
    "run",
]

# import-linter takes the folders as its roots only under a package that lies in no one place.
__spec__.has_location = False  # pyright: ignore[reportOptionalMemberAccess]


def __getattr__(name: str) -> Any:
    """On first use, so that a driver imports no simulator."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    homes = (import_module(home, __name__) for home in (".defs.errors", ".sim.api"))
    return next(getattr(home, name) for home in homes if hasattr(home, name))


def __dir__() -> list[str]:
    return __all__
