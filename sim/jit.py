"""Compile plain Python functions, and all that they call, with Numba.

The engine and the golden models carry no decorators: they stay ordinary functions that a debugger
can step through.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from numba.extending import register_jitable

_registered: set[FunctionType] = set()


def prepare(entry: Callable[..., Any], **options: Any) -> None:
    """Make every function that ``entry`` reaches callable from compiled code, with ``options``.

    Numba's cache notices changes to the entry's own file alone, and files it under its name. So
    the entry is renamed after a digest of every source and constant that goes into it.
    """
    facts: set[str] = set()
    seen: set[Any] = {entry}
    pending: list[Any] = [entry]
    while pending:
        function = pending.pop()
        facts.add(f"{function.__module__}.{function.__qualname__}")
        facts.add(_source_digest(function))
        for name, value in _references(function):
            value = getattr(value, "__wrapped__", value)  # an intrinsic's own definition
            if isinstance(value, int | float | str | tuple):
                facts.add(f"{name}={value!r}")
            elif isinstance(value, type) and _is_ours(value.__module__):
                facts.add(_source_digest(value))
            elif isinstance(value, FunctionType) and _is_ours(value.__module__):
                if value not in seen:
                    seen.add(value)
                    pending.append(value)
                if value not in _registered:
                    _registered.add(value)
                    register_jitable(no_cfunc_wrapper=True, **options)(value)
    digest = hashlib.sha256(repr((sorted(facts), options)).encode()).hexdigest()[:16]
    entry.__qualname__ = f"{entry.__name__}_{digest}"


def _is_ours(module: str) -> bool:
    """Whether Numba needs telling about it: it knows NumPy and parts of the standard library."""
    return module.partition(".")[0] not in {"numba", "numpy", *sys.stdlib_module_names}


def _source_digest(thing: Any) -> str:
    try:
        return hashlib.sha256(Path(inspect.getfile(thing)).read_bytes()).hexdigest()
    except (OSError, TypeError):  # made at run time
        return ""


def _references(function: FunctionType) -> Iterator[tuple[str, Any]]:
    names = set(_names(function.__code__))
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    scope = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
    for name, value in (scope | {name: cell.cell_contents for name, cell in cells}).items():
        if isinstance(value, ModuleType) and _is_ours(value.__name__):
            yield from ((member, vars(value)[member]) for member in names & vars(value).keys())
        else:
            yield name, value


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
