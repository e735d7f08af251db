"""Builds and runs each core at the corners of its settings, with RAM that spoils collisions."""

import argparse
import sys
import traceback

from lightpace.hdl.export.core import core_names, find_core
from lightpace.sim.rtl.designs import cached_design
from tb.extremes import checks
from tb.extremes.corners import corners, ends_not_held
from tb.extremes.workouts import OTHER_WRAPS, WORKOUTS, on_warm
from tb.signoff.plan import plan_names
from tb.signoff.proofs import LIBRARY

CORNERS = ("minimum", "maximum", "mixed")


def try_corner(core, corner, settings):
    """What passed, in words."""
    subject = checks.Subject(core, settings, cached_design(core, settings, hostile_ram=True))
    checks.the_verilog_is_of_a_size_that_tools_can_read(subject)
    checks.registers_start_as_stated(subject)
    checks.a_warm_reset_equals_a_cold_one(subject)
    passed = ["runs", "warm reset"]
    if core.name in WORKOUTS:
        with on_warm(subject):
            WORKOUTS[core.name](settings)
        passed.append("golden model")
    if corner == "minimum":  # this takes a second build
        passed.append(f"{checks.counters_wrap(subject)} counters wrapped")
        if core.name in OTHER_WRAPS:
            OTHER_WRAPS[core.name](subject)
    return ", ".join(passed)


def main():
    parser = argparse.ArgumentParser(prog="python -m tb.extremes", description=__doc__)
    parser.add_argument("--core", action="append", choices=[LIBRARY, *plan_names()])
    parser.add_argument("--corner", action="append", choices=CORNERS)
    chosen = parser.parse_args()
    failures = 0
    # A part that is signed off alone has no settings of its own to try.
    for core in (find_core(name) for name in core_names() if name in (chosen.core or [name])):
        found = corners(core.settings)
        for corner in (name for name in found if name.startswith(tuple(chosen.corner or CORNERS))):
            try:
                outcome = try_corner(core, corner, found[corner])
            except Exception:
                failures += 1
                outcome = f"FAILED with {found[corner]}\n{traceback.format_exc(limit=-3)}"
            print(f"{core.name:12} {corner:8} {outcome}", flush=True)
        if limited := ends_not_held(core.settings, found.values()):
            listed = ", ".join(f"{key} = {end:g}" for key, end in limited)
            print(f"{core.name:12} other settings do not allow {listed}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
