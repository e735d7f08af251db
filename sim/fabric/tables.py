"""NumPy tables whose columns and first values a dataclass declares."""

import dataclasses
import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

Small = Annotated[int, np.int32]
"""A column of 32 bits. Large runs wait mostly for memory, so rows are kept within cache lines."""

CACHE_LINE = 64
_COLUMN_TYPES = {int: np.int64, Small: np.int32, float: np.float64, bool: np.bool_}


def new_table(row: type[Any], *shape: int) -> Any:
    fields = dataclasses.fields(row)
    columns = [(field.name, _COLUMN_TYPES[field.type]) for field in fields]  # pyright: ignore
    # Records answer to attributes, so the engine also runs uncompiled.
    record = np.dtype((np.record, np.dtype(columns, align=True)))
    memory = np.zeros(math.prod(shape) * record.itemsize + CACHE_LINE, np.uint8)
    table: Any = np.ndarray(shape, record, memory, offset=-memory.ctypes.data % CACHE_LINE)
    for field in fields:
        assert not hasattr(np.record, field.name), f"NumPy's own {field.name!r} hides this column"
        if field.default:
            table[field.name] = field.default
    return table


def grown(table: Any, larger: NDArray[Any]) -> Any:
    """``larger``, starting with the rows of ``table``."""
    larger[: len(table)] = table
    return larger
