"""How any core is wrapped when it is exported."""

import re
from dataclasses import dataclass

from ..settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class ExportSettings(Settings, table="export"):
    suffix: str = setting("", "Added to every module name, so that two configurations can coexist")
    reset: str = setting("high", "`rst`, active high, or `aresetn`", choices=("high", "low"))
    time: str = setting(
        "port", "`now` is an input, or a counter in the wrapper", choices=("port", "counter")
    )

    def check(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_]{0,64}", self.suffix):
            raise self.refusal("suffix", "must be at most 64 letters, digits and underscores")
