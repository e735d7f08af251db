"""Names for signals that are made several to a statement, as in ``a, b = Signal(), Signal()``.

Amaranth reads a name from the instruction after the call, so it finds none for these.
"""

import ast
import linecache
import sys
from functools import cache
from itertools import islice
from typing import Any
from unittest.mock import patch

from amaranth import tracer  # pyright: ignore[reportAttributeAccessIssue]

_TRACE = tracer.get_var_name


def tuple_names() -> Any:
    """A context in which each of them gets the name that it is assigned to."""
    return patch.object(tracer, "get_var_name", _variable_name)


def _variable_name(depth: int = 2, **default: Any) -> Any:
    frame = sys._getframe(depth)
    _, line, _, column = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    return _targets(frame.f_code.co_filename).get((line, column)) or _TRACE(depth + 1, **default)


@cache
def _targets(file: str) -> dict[tuple[int | None, int | None], str]:
    """The names in a file's tuple assignments, by the line and column at which each value ends."""
    names = {}
    for node in ast.walk(ast.parse("".join(linecache.getlines(file)))):
        match node:
            case ast.Assign([*_, ast.Tuple(targets)], ast.Tuple(values)):
                for target, value in zip(targets, values, strict=False):
                    match target:
                        case ast.Name(name) | ast.Attribute(attr=name):
                            names[value.end_lineno, value.end_col_offset] = name
    return names
