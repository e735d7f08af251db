"""Follows a page as a reader would: in order, in a shell, from a folder that has the examples."""

import os
import shutil
import signal
import subprocess
import sysconfig
from contextlib import ExitStack
from pathlib import Path

from lightpace.files.cache import cache_root
from tb.lib.data import EXAMPLES
from tb.lib.tools import require, run

# The pages' drivers take a `bus`, which here is the page's own core in simulation.
_BUS = """\
from lightpace.hdl.export.core import find_core
from lightpace.sim.rtl.simulation import Simulation
core = find_core({core!r})
bus = Simulation.of(core, core.settings())
"""
_CORE_OF_PAGE = {"int": "int-sink"}


def follow(page, steps, folder):
    shutil.copytree(EXAMPLES, folder / "examples")
    environment = os.environ | {
        "HOME": str(folder),
        # Compiling Yosys again takes half a minute.
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
        "LIGHTPACE_CACHE": str(cache_root()),
        "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
    }
    with ExitStack() as services:
        for step in steps:
            print(step.text)
            if step.language == "python":
                bus = _BUS.format(core=_CORE_OF_PAGE.get(page.stem, page.stem))
                program = (bus if "(bus" in step.text else "") + step.text
                print(run("python", "-c", program, cwd=folder, env=environment))
            elif step.words[:3] == ["lightpace", "ocs", "serve"]:
                _serve(step, folder, environment, services)
            else:
                require(step.words[0] if step.words[0] == "curl" else "bash")
                script = f"{step.text}\ntest $? = {step.status}"
                printed = run("bash", "-o", "pipefail", "-c", script, cwd=folder, env=environment)
                print(printed)
                assert "Traceback" not in printed  # a crash also exits with 1


def _serve(step, folder, environment, services):
    words = [word for word in step.words if word != "&"]
    service = services.enter_context(
        subprocess.Popen(words, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)
    )
    services.callback(service.send_signal, signal.SIGTERM)
    assert any("http://" in line for line in service.stdout), "the service did not start"
