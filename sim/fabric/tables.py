"""NumPy tables whose columns and first values a dataclass declares."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

_COLUMN_TYPES = {int: np.int64, float: np.float64, bool: np.bool_}


def new_table(row: type[Any], *shape: int) -> Any:
    fields = dataclasses.fields(row)
    columns = [(field.name, _COLUMN_TYPES[field.type]) for field in fields]  # pyright: ignore
    # Records answer to attributes, so the engine also runs uncompiled.
    table = np.zeros(shape, np.dtype((np.record, np.dtype(columns, align=True))))
    for field in fields:
        assert not hasattr(np.record, field.name), f"NumPy's own {field.name!r} hides this column"
        if field.default:
            table[field.name] = field.default
    return table


def grown(table: Any, larger: NDArray[Any]) -> Any:
    """``larger``, starting with the rows of ``table``."""
    larger[: len(table)] = table
    return larger
