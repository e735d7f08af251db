"""The tables of ``docs/verification.md``."""

import math
import re

from lightpace.files.atomic import write_text
from tb.lib.results import SignoffError

HEADERS = {
    "proofs": "| Core | What is proved | Claims | Covers | Holds for |\n|---|---|--:|--:|---|\n",
    "coverage": (
        "| Core | Line points | Waived | Line | Toggle points | Waived | Toggle |\n"
        "|---|--:|--:|--:|--:|--:|--:|\n"
    ),
    "mutation": (
        "| Core | Seed | Mutants | Equivalent: proved | Equivalent: argued | Survived | Killed |\n"
        "|---|--:|--:|--:|--:|--:|--:|\n"
    ),
}


def percent(share):
    """Rounded down, so that 100% means all."""
    return f"{math.floor(round(1000 * share, 6)) / 10:.1f}%"


def replace_rows(path, part, core, rows):
    """Put ``rows``, each a list of cells, in place of the core's rows in one table."""
    page = path.read_text()
    table = re.search(re.escape(HEADERS[part]) + r"((?:\|.*\n)*)", page)
    if not table:
        raise SignoffError(f"{path} has no table that starts:\n{HEADERS[part]}")
    start = f"| `{core}` |"
    lines = [line for line in table[1].splitlines() if not line.startswith(start)]
    lines += [f"{start} {' | '.join(map(str, cells))} |" for cells in rows]
    lines.sort(key=lambda line: line.split("`")[1])
    write_text(path, page.replace(table[0], HEADERS[part] + "".join(f"{x}\n" for x in lines)))
