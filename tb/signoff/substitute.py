"""A pytest plug-in that has ``sim/rtl`` run another build of a core, and skips other tests."""

import ctypes
import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from lightpace.hdl.export.ports import Port
from lightpace.hdl.export.verilog import Design
from lightpace.sim.rtl import simulation
from tb.lib.data import ROOT

_WRITE_COVERAGE = """
extern "C" void core_add_coverage(Core* core) { tally::add(core->context.coveragep()); }
extern "C" void core_write_coverage(Core* core, const char* path) {
    core->context.coveragep()->write(path);
}
"""


def start_pytest(plan, design, folder: Path, arguments=(), variables=None, coverage=(), **streams):
    """Run the plan's tests on ``design``. With ``coverage`` options they leave a ``.dat``."""
    job = {
        "design": dataclasses.asdict(plan.around(design, plan.settings)),
        "settings": repr(plan.settings),
        "coverage": coverage,
    }
    (folder / "job.json").write_text(json.dumps(job))
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        __name__,
        "-qx",
        "-k",
        plan.keywords,
        *arguments,
    ]
    options = ["-m", "", "-p", "no:cacheprovider", "--tb=line", f"--basetemp={folder / 'tmp'}"]
    environment = os.environ | {"SIGNOFF_FOLDER": str(folder)} | (variables or {})
    return subprocess.Popen([*command, *options, *plan.tests], cwd=ROOT, env=environment, **streams)


class Substitute:
    def __init__(self, folder: Path):
        job = json.loads((folder / "job.json").read_text())
        ports = tuple(Port(**port) for port in job["design"].pop("ports"))
        self.design = Design(**job["design"], ports=ports)
        self.folder, self.settings, self.coverage = folder, job["settings"], job["coverage"]
        self.pins = {}
        """Inputs to hold in every simulation."""
        self.simulations = []
        self._library = self._first_simulation = None
        self._compile, self._begin = simulation.compile_design, simulation.Simulation.__init__

    def install(self):
        def begin(sim, design, **options):
            self._begin(sim, design, **options)
            self.simulations.append(sim)
            self._first_simulation = self._first_simulation or sim
            for name, level in self.pins.items():
                sim[name] = level
                sim.reset()

        simulation.cached_design = self._design
        simulation.compile_design = self._compiled
        simulation.Simulation.__init__ = begin

    def _design(self, core, settings, **_):
        if repr(settings) != self.settings:
            pytest.skip("it needs other settings")
        return self.design

    def _compiled(self, design, output, sources, *, verilator_options, compiler_options):
        if self.coverage:
            sources = {**sources, "harness.cpp": sources["harness.cpp"] + _WRITE_COVERAGE}
            sources["tally.h"] = Path(__file__).with_name("tally.h").read_text()
            compiler_options = [*compiler_options, "-include", "tally.h"]
        self._library = self._library or self._compile(
            design,
            output,
            sources,
            # Without assertions, as for the cocotb workers.
            verilator_options=[*verilator_options, *(self.coverage or ["--no-assert"])],
            compiler_options=[*compiler_options, "-O1"],
        )
        return self._library

    def pytest_runtest_setup(self):
        self.simulations.clear()

    def pytest_runtest_teardown(self):
        for sim in self.simulations * bool(self.coverage):
            ctypes.CDLL(str(self._library)).core_add_coverage(ctypes.c_size_t(sim.handle))

    def pytest_sessionfinish(self):
        if self.coverage and self._first_simulation:
            write = ctypes.CDLL(str(self._library)).core_write_coverage
            write(ctypes.c_size_t(self._first_simulation.handle), bytes(self.folder / "tests.dat"))


def pytest_configure(config):
    substitute = Substitute(Path(os.environ["SIGNOFF_FOLDER"]))
    substitute.install()
    config.pluginmanager.register(substitute, "substitute")
