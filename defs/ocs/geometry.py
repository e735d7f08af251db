"""Where the ports sit on a mirror array."""

import itertools
import math

from .formats import PARK_FRACTION

GRID_SIDE = 12


def port_cells(ports: int) -> list[tuple[int, int]]:
    """(column, row) of each port: the cells nearest the centre of the grid, row by row."""
    middle = (GRID_SIDE - 1) / 2
    cells = sorted(
        itertools.product(range(GRID_SIDE), range(GRID_SIDE)),
        key=lambda cell: (cell[0] - middle) ** 2 + (cell[1] - middle) ** 2,
    )
    return sorted(cells[:ports], key=lambda cell: cell[::-1])


def park_steps(ports: int) -> list[int]:
    """Each port's tilt in x when idle, in quarters of the register ``park_angle`` (1.5 pitches).

    It faces two pitches or more beyond the nearer edge of the array, where there is no port.
    """
    columns = [column for column, _ in port_cells(ports)]
    left, right = min(columns), max(columns)

    def steps(to_edge: int) -> int:
        return math.ceil((to_edge + 2) / 1.5 * (1 << PARK_FRACTION))

    return [-steps(c - left) if c < GRID_SIDE / 2 else steps(right - c) for c in columns]


def search_groups(ports: int) -> list[int]:
    """No two inputs of a group are neighbours, so their spirals cannot meet."""
    return [column % 2 + 2 * (row % 2) for column, row in port_cells(ports)]
