"""Where the ports sit on a mirror array."""

import itertools

GRID_SIDE = 12


def port_cells(ports: int) -> list[tuple[int, int]]:
    """(column, row) of each port: the cells nearest the centre of the grid, row by row."""
    middle = (GRID_SIDE - 1) / 2
    cells = sorted(
        itertools.product(range(GRID_SIDE), range(GRID_SIDE)),
        key=lambda cell: (cell[0] - middle) ** 2 + (cell[1] - middle) ** 2,
    )
    return sorted(cells[:ports], key=lambda cell: cell[::-1])
