"""Outside programs that tests run."""

import os
import shutil
import subprocess

import pytest

from lightpace.sim.rtl import verilator


def require(program):
    if shutil.which(program) is None:
        pytest.skip(f"{program} is not installed")


def run(*command, cwd, env=None):
    """All that the command printed. It must succeed."""
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]
    return done.stdout + done.stderr


def verilator_on_path(folder):
    """An environment in which `verilator` is ours, for tools that call it by that name."""
    tool = verilator.require()
    (folder / "bin").mkdir(exist_ok=True)
    (folder / "bin" / "verilator").symlink_to(tool.program)
    return tool.environment | {"PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}
