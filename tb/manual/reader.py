"""Follows a page as a reader would: in order, in a shell, from an empty folder."""

import os
import signal
import subprocess
import sysconfig
from contextlib import ExitStack
from pathlib import Path

from lightpace.files.cache import cache_root
from tb.lib.tools import require, run
from tb.manual.pages import TUTORIALS

# The pages' drivers take a `bus`, which here is the page's own core in simulation.
_BUS = """\
from lightpace.hdl.export.core import find_core
from lightpace.sim.rtl.simulation import Simulation
core = find_core({core!r})
bus = Simulation.of(core, core.settings())
"""
_CORE_OF_PAGE = {"int": "int-sink"}


def environment_of(folder, site=None):
    """``site`` is where pip has installed Lightpace, in place of this clone."""
    scripts = [*([site / "bin"] if site else []), sysconfig.get_path("scripts"), os.environ["PATH"]]
    return os.environ | {
        "HOME": str(folder),
        # Compiling Yosys again takes half a minute.
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
        "LIGHTPACE_CACHE": str(cache_root()),
        "PATH": os.pathsep.join(map(str, scripts)),
        "PYTHONPATH": str(site or ""),
    }


def follow(page, steps, folder, site=None):
    environment = environment_of(folder, site)
    if page not in TUTORIALS:  # which say so themselves
        run("lightpace", "examples", cwd=folder, env=environment)
    with ExitStack() as services:
        for step in steps:
            print(step.text)
            printed = _take(page, step, folder, environment, services)
            print(printed)
            assert "Traceback" not in printed  # a crash also exits with 1
            assert step.missing_from(printed) == []


def _take(page, step, folder, environment, services):
    if step.saved_as:
        (folder / step.saved_as).write_text(step.text)
        return ""
    if step.language == "python":
        bus = _BUS.format(core=_CORE_OF_PAGE.get(page.stem, page.stem))
        program = (bus if "(bus" in step.text else "") + step.text
        return run("python", "-c", program, cwd=folder, env=environment)
    if step.words[:3] == ["lightpace", "ocs", "serve"]:
        return _serve(step, folder, environment, services)
    if step.words[0] == "kill":
        services.close()
        return ""
    require(step.words[0] if step.words[0] in ("curl", "iverilog", "tshark") else "bash")
    script = f"{step.text}\ntest $? = {step.status}"
    return run("bash", "-o", "pipefail", "-c", script, cwd=folder, env=environment)


def _serve(step, folder, environment, services):
    words = [word for word in step.words if word != "&"]
    service = services.enter_context(
        subprocess.Popen(words, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)
    )
    services.callback(service.send_signal, signal.SIGTERM)
    ready = next((line for line in service.stdout if "http://" in line), None)
    assert ready, "the service did not start"
    return ready
