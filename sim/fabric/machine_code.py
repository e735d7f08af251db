"""Event loops and built-in rules as machine code, kept in the cache and loaded without Numba.

Importing Numba and reading its own cache would take longer than most small runs.
"""

import ctypes
import functools
import os
import pickle
import struct
import subprocess
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding as llvm

from ...defs.errors import ToolError
from ...files.cache import cached
from ..jit_sources import sources_of
from .native import PLAIN_LOOPS, Advance

ENTRY = "lightpace_entry"
RAISED = -1  # in place of a loop's status

# What shapes the code, though no compiled function names it.
_COMPILER = (
    *("codegen", "intrinsics", "machine_code", "references", "rule_entries", "tables"),
    *("../jit", "../../defs/swift/events", "../../defs/swift/records"),
)
_LOOP_PROTOTYPE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_int64, ctypes.c_int64)


class Code(NamedTuple):
    address: int
    owner: Any  # the code lasts as long as this does


class Loop(NamedTuple):
    call: Advance
    address: int  # for `call_loop`
    is_compiled: bool


_loops: dict[Any, Code] = {}


def compile_loop(
    advance: Advance, tables: Any, compiled: bool = True, *, negative_indices: bool = True
) -> Loop:
    """``tables`` is a named tuple of arrays, integers and more such tuples.

    Without ``negative_indices`` every look-up is quicker, and row -1 lies before its table: it may
    be named or prefetched, but never read or written.
    """
    if not compiled:
        PLAIN_LOOPS[id(advance)] = advance
        return Loop(advance, id(advance), False)
    layout = tuple(_layout(tables))
    if (advance, layout) not in _loops:
        facts = [sources_of(advance).digest, repr(layout), str(negative_indices)]
        arguments = advance, _emptied(tables), negative_indices
        _loops[advance, layout] = machine_code("loop", arguments, facts)
    address = _loops[advance, layout].address
    function, held, words = _LOOP_PROTOTYPE(address), None, b""

    def call(tables: Any, until: int, most_events: int) -> int:
        nonlocal held, words
        if tables is not held:
            assert tuple(_layout(tables)) == layout
            held, words = tables, words_of(tables)
        status = function(words, until, most_events)
        assert status != RAISED, f"{advance.__module__} raised an exception"
        return status

    return Loop(call, address, True)


def machine_code(recipe: str, arguments: tuple[Any, ...], facts: Iterable[str]) -> Code:
    """What ``codegen`` makes by that recipe. ``facts`` must tell its arguments from any others."""
    ingredients = [
        *facts,
        *((Path(__file__).parent / f"{name}.py").read_text("utf-8") for name in _COMPILER),
        *(metadata.version("numba"), str(llvm.llvm_version_info), sys.version),
        *(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()),
    ]

    def make(folder: Path) -> None:
        (folder / "code.o").write_bytes(_compile(recipe, arguments))

    code = (cached(f"fabric-{recipe}", ingredients, make) / "code.o").read_bytes()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return Code(engine.get_function_address(ENTRY), engine)


def target_machine() -> Any:
    _initialise_llvm()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=llvm.get_host_cpu_name(),
        features=llvm.get_host_cpu_features().flatten(),
        opt=3,
        jit=True,
    )


@functools.cache
def _initialise_llvm() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()


def _compile(recipe: str, arguments: tuple[Any, ...]) -> bytes:
    """In a process of its own, where Numba is told to leave all optimising to ``codegen``."""
    done = subprocess.run(
        [sys.executable, "-P", "-m", f"{__package__}.codegen"],
        input=pickle.dumps((recipe, arguments)),
        capture_output=True,
        env=os.environ | {"NUMBA_OPT": "0", "PYTHONPATH": os.pathsep.join(sys.path)},
    )
    if done.returncode:
        reason = done.stderr.decode(errors="replace")[-4000:] or f"status {done.returncode}"
        raise ToolError(f"the simulator could not be compiled: {reason}")
    return done.stdout


def _layout(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        yield getattr(value, "_fields", len(value))
        for item in value:
            yield from _layout(item)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.ndim, value.flags.c_contiguous
    else:
        yield np.asarray(value).dtype


def _emptied(value: Any) -> Any:
    """Of the same type, to Numba."""
    if isinstance(value, tuple):
        return type(value)(*map(_emptied, value))
    if isinstance(value, np.ndarray):
        assert value.flags.c_contiguous
        return np.zeros((0,) * value.ndim, value.dtype)
    return value


def words_of(value: Any) -> bytes:
    """A word for each of the arguments into which Numba takes a value apart."""
    if isinstance(value, tuple):
        return b"".join(map(words_of, value))
    if isinstance(value, np.ndarray):
        fields = (0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides)
        return struct.pack(f"{len(fields)}q", *fields)
    return struct.pack("d" if isinstance(value, float) else "q", value)
