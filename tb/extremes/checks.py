"""What any core must do at any settings. A check that fails raises ``AssertionError``."""

import re
from dataclasses import replace
from itertools import zip_longest

from lightpace.defs.registers import Access
from lightpace.host.driver import Driver
from lightpace.sim.rtl.simulation import Simulation
from tb.extremes.storm import Storm
from tb.lib.regression import counter_names

STORM_CYCLES = 3000
ALL_ONES = -1
_FIRST_STEP = 3
_DRAIN_CYCLES = 64
_MOST_VERILOG_BYTES = 20_000_000


class QuickSimulation(Simulation):
    """These runs are short, and the builds are large."""

    OPTIMISATION = "-O0"


class Subject:
    """A core at some settings, and its Verilog."""

    def __init__(self, core, settings, design):
        self.settings, self.design = settings, design
        self.registers = core.registers(settings)

    def storm(self, sim, seed):
        return Storm(sim, self.settings, self.registers, seed).run(STORM_CYCLES)

    def cold(self):
        return QuickSimulation(self.design, seed=1)

    def warm(self):
        """Other junk in its RAM, and reset for two cycles in the middle of a storm."""
        sim = QuickSimulation(self.design, seed=2)
        self.storm(sim, seed=2).calm()
        sim.reset()
        return sim


def the_verilog_is_of_a_size_that_tools_can_read(subject):
    """Amaranth writes out an expression without a name again for each slice of it."""
    size = len(subject.design.verilog)
    assert size < _MOST_VERILOG_BYTES, f"the Verilog is {size:,} bytes"


def registers_start_as_stated(subject):
    driver = Driver(subject.warm(), subject.registers)
    for register in subject.registers:
        if register.access in (Access.CONSTANT, Access.CONTROL, Access.COUNTER):
            found = driver.read(register.name)
            assert found == register.reset, f"{register.name} is {found:#x} after a warm reset"


def a_warm_reset_equals_a_cold_one(subject):
    cold, warm = (subject.storm(sim, seed=1) for sim in (subject.cold(), subject.warm()))
    _assert_same(cold.seen, warm.seen, "after a warm reset")
    assert any(not name.startswith("s_axil") for _, name, _ in cold.seen), "nothing came out"


def counters_wrap(subject):
    """Each starts at all ones with a step already due, as the storm moves only some of them.

    Returns how many counters there are.
    """
    names = counter_names(subject.design.verilog)
    starts = dict.fromkeys(names, ALL_ONES) | {f"{name}_due": _FIRST_STEP for name in names}
    late = QuickSimulation(with_values_at_reset(subject.design, starts, only_in=counter_names))
    storms = [subject.storm(sim, seed=1) for sim in (subject.cold(), late)]
    _assert_same(*(storm.seen for storm in storms), "with counters near their wrap")
    counted, wrapped = (_counters_after(storm, subject.registers) for storm in storms)
    for name, count in counted.items():
        wanted = count + ALL_ONES + _FIRST_STEP
        assert wrapped[name] == wanted, f"{name} wrapped to {wrapped[name]}, not {wanted}"
    return len(counted)


def with_values_at_reset(design, values, only_in=bool):
    """The same Verilog, but that reset puts these values in the flip-flops of these names.

    ``only_in`` takes a module's text, and says whether to change it.
    """
    modules = design.verilog.split("\nendmodule")
    chosen = [index for index, module in enumerate(modules) if only_in(module)]
    for name, value in values.items():

        def filled(found, value=value):
            return f"{found['start']}h{value % (1 << int(found['width'])):x};"

        for index in chosen:
            module = modules[index]
            if source := re.search(rf"^    \\?{re.escape(name)} +<= (\S+) ;", module, re.M):
                start = rf"if \(rst_here\) begin\s+{re.escape(source[1])} += (?P<width>\d+)'"
                modules[index] = re.sub(rf"(?P<start>{start})[hd]0+;", filled, module)
    return replace(design, verilog="\nendmodule".join(modules))


def _counters_after(storm, registers):
    storm.finish_accesses()
    storm.calm()
    storm.sim["s_axil_rready"] = storm.sim["s_axil_bready"] = 1
    storm.sim.run(_DRAIN_CYCLES)
    storm.calm()
    return Driver(storm.sim, registers).counters()


def _assert_same(wanted, found, when):
    for one, other in zip_longest(wanted, found):
        assert one == other, f"{when}, (cycle, port, values) is {other}, not {one}"
