"""What coverage and mutation leave out, each with its reason."""

import re
from typing import NamedTuple

NOT_LOGIC = r"verilog_backend|^  reg .* = "
"""Lines that count neither way: initial values, and the empty ``if`` atop Yosys's blocks."""


class Waiver(NamedTuple):
    """``cores`` and ``point`` are regular expressions; a point is as ``build/signoff`` has it."""

    cores: str
    point: str
    reason: str


COVERAGE = [
    Waiver(
        ".*",
        r"toggle \S+ \S+_(step|due)\S*\[(1[6-9]|[2-9]\d)\]",
        "A counter's increment is padded to the counter's width with constant zeros",
    ),
    Waiver(
        "egress|int-.*|nic|pacer-axis|swift.*",
        r"line core__registers:\d+ else: if \(\S+ \) begin \S+ += 4'h6;",
        "A write waits here for a command to be taken, and these register files have no command",
    ),
]
MUTANTS = [
    Waiver(
        ".*",
        r"registers\.\w+_word\d\S* const1 at dffe\.EN",
        "The address holds from its decoding to its use, so decoding it again changes nothing",
    ),
    Waiver(
        "nic-host",
        r"\w+_regions\.(table(?!.*B\[34])|domains(?!.*B\[8]))\.write__data.* at mux\.B",
        "Reset clears an entry's `valid` bit, and nothing then looks at its other bits",
    ),
]


def reason_for(waivers, core, point):
    """Why ``point`` is left out, or an empty string."""
    fitting = (w for w in waivers if re.fullmatch(w.cores, core) and re.match(w.point, point))
    return next((waiver.reason for waiver in fitting), "")
