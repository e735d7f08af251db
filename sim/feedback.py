"""How a long run tells its caller how far it is, and what looks wrong."""

from collections.abc import Callable

OnProgress = Callable[[float, float], None]
"""Takes the work done and the work in all, in any one unit."""
Warn = Callable[[str], None]


def ignore(*_: object) -> None:
    """The default for both."""
