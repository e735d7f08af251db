"""``make verilog``: every core at its default settings, each in its own folder."""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from lightpace.hdl.export.core import core_names, find_core
from lightpace.hdl.export.package import package


def generate(name, folder):
    core = find_core(name)
    return package(core, core.settings()).write(folder / name)["files"][0]


if __name__ == "__main__":
    first, *others = core_names()
    folder = Path(sys.argv[1])
    print("Generated", generate(first, folder))  # alone, as Yosys compiles itself on first use
    with ProcessPoolExecutor() as pool:
        for path in pool.map(generate, others, [folder] * len(others)):
            print("Generated", path)
