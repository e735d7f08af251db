"""``make synth``: regenerates the table in ``docs/synthesis.md``, a row at a time."""

import argparse
import re

from lightpace.defs.config import Config
from lightpace.files.atomic import write_text
from lightpace.hdl.export.core import core_names, find_core
from lightpace.hdl.export.synthesis import synthesise
from lightpace.sim.rtl.designs import cached_design
from tb.lib.data import ROOT

PAGE = ROOT / "docs" / "synthesis.md"
HEADER = (
    "| Core | Settings | LUTs | FFs | RAMB36 | URAM | DSPs | ECP5 MHz |\n"
    "|---|---|--:|--:|--:|--:|--:|--:|\n"
)
SMALL_TRANSPORT = {
    "connections": 128,
    "window": 32,
    "messages": 4,
    "mtu": 1024,
    "width": 64,
    "address_bits": 32,
}
SMALL_NIC = {
    "int_cores": False,
    "connections": 16,
    "window": 32,
    "messages": 2,
    "mtu": 1024,
    "width": 256,
    "address_bits": 32,
    "paths": 4,
    "slots": 64,
    "receive_buffer": "32KiB",
    "rate": "25G",
    "cable": 10,
}
LARGEST_EGRESS = {"mtu": 4200, "lossy_buffer": "8KiB"}
# Besides each core at its defaults: (core, settings, the placer if it goes onto the ECP5).
OTHER_SIZES = [
    ("egress", {"egress": LARGEST_EGRESS}, "static"),
    ("nic", {"nic": SMALL_NIC}, "floorplan"),
    ("pacer", {"pacer": {"flows": 65536}}, None),
    ("transport", {"transport": SMALL_TRANSPORT}, "floorplan"),
]
# At the defaults, where it is not the heap. None: too large for the ECP5.
PLACERS = {"egress": None, "nic": None, "transport": None}


def rows_wanted():
    defaults = [(name, {}, PLACERS.get(name, "heap")) for name in core_names()]
    return sorted(defaults + OTHER_SIZES, key=lambda row: row[0])


def label(name, tables):
    changes = [f"`{key}={value}`" for values in tables.values() for key, value in values.items()]
    changes = [change.replace("False", "false") for change in changes]
    return f"| `{name}` | {', '.join(changes) or 'default'} |"


def measure(name, tables, placer):
    core = find_core(name)
    design = cached_design(core, Config(tables)[core.settings])
    area = synthesise(design, "xcup")
    counts = [
        area["luts"],
        area["ffs"],
        area["block_rams"] - area["urams"],
        area["urams"],
        area["dsps"],
    ]
    fmax = f"{synthesise(design, 'ecp5', placer=placer)['fmax_mhz']:.1f}" if placer else "-"
    return " | ".join([*(f"{count:,g}" for count in counts), fmax])


def with_row(page, start, cells):
    """``page`` with one row of its table replaced or added."""
    table = re.search(re.escape(HEADER) + r"((?:\|.*\n)*)", page)
    lines = table[1].splitlines()
    known = {
        key: line
        for key in (label(*row[:2]) for row in rows_wanted())
        for line in lines
        if line.startswith(key)
    }
    known[start] = f"{start} {cells} |"
    ordered = [known[key] for row in rows_wanted() if (key := label(*row[:2])) in known]
    return page.replace(table[0], HEADER + "\n".join(ordered) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cores", nargs="*")
    options = parser.parse_args()
    chosen = [find_core(name).name for name in options.cores or core_names()]
    for name, tables, placer in rows_wanted():
        if name in chosen:
            cells = measure(name, tables, placer)
            print(label(name, tables), cells, "|", flush=True)
            write_text(PAGE, with_row(PAGE.read_text(), label(name, tables), cells))


if __name__ == "__main__":
    main()
