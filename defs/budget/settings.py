"""The assumptions of a link budget that belong to no one link."""

from dataclasses import dataclass

from ..settings import Settings, setting
from ..units import DB


@dataclass(frozen=True, kw_only=True)
class BudgetSettings(Settings, table="budget"):
    mpi_discount: float = setting(
        1.0, "Share of the worst-case interference of echoes that is charged", low=0, high=1
    )
    ber_floor: float = setting(0.0, "The error rate that no more light improves", low=0, high=0.5)
    circulator_loss: float = setting(0.7, "Loss of one pass", unit=DB, low=0, high=10)
    circulator_directivity: float = setting(
        50.0, "How far a transmitter's leak into its own receiver is down", unit=DB, low=0, high=200
    )
