"""What computes a command's result."""

import enum

from ...defs.errors import InputError

__all__ = ["Engine"]


class Engine(enum.StrEnum):
    RTL = "rtl"
    MODEL = "model"
    BOTH = "both"
    FLOAT = "float"

    @property
    def runs_rtl(self) -> bool:
        return self in (Engine.RTL, Engine.BOTH)

    def refuse_float(self, command: str) -> None:
        if self is Engine.FLOAT:
            raise InputError(f"`{command}` has no float engine: choose rtl, model or both")
