"""Verilog to a native program or library, through Verilator and the C++ compiler.

The compiler is called directly. Verilator's makefiles rebuild its runtime for every design,
refuse paths with spaces, and in binary distributions name compilers that are not there.
"""

import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from ...defs.errors import ToolError
from ...files.cache import cached
from ...hdl.export.verilog import Design
from . import verilator

_VERILATOR_OPTIONS = (
    *("--cc", "--prefix", "Vtop", "-Mdir", ".", "-O3", "--no-timing"),
    *("-Wno-fatal", "-Wno-lint", "-Wno-style"),
    *("--output-split-cfuncs", "500"),  # or a ROM becomes one function that takes g++ 20 s
    # RAM powers up holding junk, as it may after a warm reset.
    *("--x-initial", "unique", "--x-assign", "fast", "-DLIGHTPACE_RANDOM_RAM"),
)
_RUNTIME = ("verilated", "verilated_threads")
_RUNTIME_FOR = {
    "--vpi": ("verilated_vpi", "verilated_dpi"),
    "--trace": ("verilated_vcd_c",),
    "--coverage": ("verilated_cov",),
}


def find_compiler() -> str | None:
    return shutil.which(os.environ.get("CXX") or "g++") or shutil.which("c++")


@functools.cache
def _compiler() -> tuple[list[str], list[str]]:
    """The command that compiles against Verilator's headers, and what identifies its output."""
    program = find_compiler()
    if program is None:
        raise ToolError("no C++ compiler was found: install g++, or use `--engine model`")
    tool = verilator.require()
    include = tool.root / "include"
    flags = ["-std=c++17", "-fPIC", "-w", "-DVERILATOR=1", "-DVM_SC=0"]
    version = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    identity = [version, tool.version, tool.source, *flags]
    return [program, *flags, f"-I{include}", f"-I{include / 'vltstd'}"], identity


def _run(command: Sequence[str | Path], folder: Path) -> None:
    environment = verilator.require().environment
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        detail = "\n".join(done.stderr.splitlines()[:20])
        raise ToolError(f"{Path(command[0]).name} failed in {folder}:\n{detail}")


def _runtime_object(name: str) -> Path:
    command, identity = _compiler()
    source = verilator.require().root / "include" / f"{name}.cpp"

    def make(folder: Path) -> None:
        _run([*command, "-O1", "-c", source, "-o", "runtime.o"], folder)

    return cached(name, identity, make) / "runtime.o"


def compile_design(
    design: Design,
    output: str,
    sources: Mapping[str, str],
    *,
    verilator_options: Sequence[str] = (),
    compiler_options: Sequence[str] = (),
) -> Path:
    """Link ``design`` with ``sources``, text by file name, into a cached file named ``output``."""
    command, identity = _compiler()
    options = [*_VERILATOR_OPTIONS, "--top-module", design.top, *verilator_options]
    extras = [names for flag, names in _RUNTIME_FOR.items() if flag in options]
    features = [
        f"-DVM_{name}={int(f'--{name.lower()}' in options)}" for name in ("TRACE", "COVERAGE")
    ]

    def make(folder: Path) -> None:
        if sys.stderr.isatty():
            print(f"Compiling {design.top}; later runs reuse it", file=sys.stderr)
        runtime = [_runtime_object(name) for names in (_RUNTIME, *extras) for name in names]
        for name, text in {f"{design.top}.v": design.verilog, **sources}.items():
            (folder / name).write_text(text)
        controls = [name for name in sources if name.endswith(".vlt")]
        _run([verilator.require().program, *options, *controls, f"{design.top}.v"], folder)
        # As one unit, Verilator's headers are parsed once and calls across files are inlined.
        parts = sorted(folder.glob("*.cpp"))
        (folder / "all.cc").write_text("".join(f'#include "{part.name}"\n' for part in parts))
        link = [*runtime, *compiler_options, "-pthread", "-o", output]
        _run([*command, *features, "-I.", "all.cc", *link], folder)
        for generated in folder.glob("Vtop*"):
            generated.unlink()

    ingredients = [
        *identity,
        *options,
        *compiler_options,
        output,
        design.verilog,
        *sources.values(),
    ]
    return cached(design.top, ingredients, make) / output
