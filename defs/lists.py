"""Settings that list numbers are text, as ``--set`` gives them. TOML has other ways to say it."""

from collections.abc import Mapping

from .settings import Settings


def lists_as_text(settings: Settings, *keys: str) -> None:
    """Call before the settings check themselves: ``3``, ``[3, 4]`` and ``{26 = 3}`` become text."""
    for key in keys:
        given = getattr(settings, key)
        if isinstance(given, Mapping):
            given = [f"{name}:{value}" for name, value in given.items()]
        if isinstance(given, list | tuple):
            given = ",".join(map(str, given))
        object.__setattr__(settings, key, str(given))
