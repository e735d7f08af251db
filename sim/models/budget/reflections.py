"""Multi-path interference (MPI): echoes that beat with the signal at the receiver.

An echo's size is its field over the signal's. Fields add, since at worst all are in phase.
"""

import math
from collections.abc import Sequence

from ....defs.budget.link import Element, Transceiver


def field(power_db: float | None) -> float:
    return 0.0 if power_db is None else 10 ** (power_db / 20)


def double_echoes(transceiver: Transceiver, elements: Sequence[Element]) -> float:
    """The sum over all pairs of reflectors. An echo crosses what lies between them twice more."""
    total = 0.0
    upstream = field(transceiver.tx_reflectance_db)  # all earlier reflectors, as seen from here
    for element in elements:
        reflected = field(element.reflectance_db)
        total += reflected * upstream
        upstream = (upstream + reflected) * field(-2 * element.loss_db)
    return total + upstream * field(transceiver.rx_reflectance_db)


def near_end_echoes(
    elements: Sequence[Element], circulator_loss_db: float, directivity_db: float
) -> float:
    """What a transmitter sends into its own receiver through a circulator, at the worse end.

    One reflection is enough, and it competes with a signal that has crossed the whole link.
    `elements` are those between the circulators. Both ends launch the same power.
    """
    span_db = sum(element.loss_db for element in elements)
    at_start = at_end = field(span_db + 2 * circulator_loss_db - directivity_db)
    depth_db = 0.0
    for element in elements:
        reflected = field(element.reflectance_db)
        at_start += reflected * field(span_db - 2 * depth_db)
        depth_db += element.loss_db
        at_end += reflected * field(span_db - 2 * (span_db - depth_db))
    return max(at_start, at_end)


def mpi_penalty_db(echoes: float, levels: int, extinction_db: float) -> float:
    """The extra power that reopens the top eye; infinite if none does.

    Each of its two levels moves by up to 2 x echoes x the top level's power, and the eye is
    1 / (levels - 1) of the modulation amplitude.
    """
    top_over_amplitude = 1 / (1 - 10 ** (-extinction_db / 10))
    closure = 4 * (levels - 1) * echoes * top_over_amplitude
    return -10 * math.log10(1 - closure) if closure < 1 else math.inf
