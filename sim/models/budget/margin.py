"""From a link's parts to its margin and its verdict."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum

from ....defs.budget.link import Element, Link, Signalling, is_dark
from ....defs.budget.settings import BudgetSettings
from .error_rate import bit_error_rate, codeword_failure_rate
from .reflections import double_echoes, mpi_penalty_db, near_end_echoes

DEFAULTS = BudgetSettings()
_COIN_TOSS = 0.5


class Status(StrEnum):
    OK = "ok"
    DARK = "dark"
    EYE_CLOSED = "eye closed by reflections"
    TDECQ = "TDECQ above the PMD's limit"
    NO_MARGIN = "negative margin"
    OVERLOAD = "overload"
    ERROR_FLOOR = "error floor above the threshold"


@dataclass(frozen=True, kw_only=True)
class Budget:
    status: Status
    elements: tuple[Element, ...]  # the link's, and its circulators
    loss_db: float
    received_dbm: float | None  # from the weakest transmitter; None when dark
    mpi_penalty_db: float | None  # None if the link states no reflections
    margin_db: float  # minus infinity when dark, or when the eye is closed or beyond its TDECQ
    overload_margin_db: float | None  # from the strongest transmitter; None if there is no limit
    signalling: Signalling
    ber: float

    @property
    def passed(self) -> bool:
        return self.status is Status.OK

    @property
    def codeword_failure_rate(self) -> float | None:
        return codeword_failure_rate(self.ber, self.signalling)


def evaluate(link: Link, settings: BudgetSettings = DEFAULTS) -> Budget:
    """The margin is the allowed loss, less the losses, less any MPI beyond its allowance."""
    optics, elements = link.transceiver, link.elements
    if link.circulators:
        circulator = Element("circulator", settings.circulator_loss)
        elements = (circulator, *elements, circulator)
    loss_db = _tidy(sum(element.loss_db for element in elements))
    received_dbm = _tidy(optics.launch_dbm - loss_db)
    dark = is_dark(received_dbm)

    penalty_db = None if dark else _mpi_penalty_db(link, elements, settings)
    charged_db = max((penalty_db or 0) - optics.mpi_allowance_db, 0)
    margin_db = _tidy(optics.allowed_loss_db - loss_db - charged_db)
    if dark or optics.tdecq_too_high:
        margin_db = -math.inf
    overload_margin_db = None
    if optics.overload_dbm is not None and not dark:
        overload_margin_db = _tidy(optics.overload_dbm - (optics.launch_max_dbm - loss_db))
    ber = bit_error_rate(margin_db, optics.signalling) if margin_db > -math.inf else _COIN_TOSS

    faults = {
        Status.DARK: dark,
        Status.EYE_CLOSED: penalty_db == math.inf,
        Status.TDECQ: optics.tdecq_too_high,
        Status.NO_MARGIN: not margin_db >= 0,
        Status.OVERLOAD: (overload_margin_db or 0) < 0,
        Status.ERROR_FLOOR: settings.ber_floor > optics.signalling.threshold_ber,
    }
    return Budget(
        status=next((status for status, found in faults.items() if found), Status.OK),
        elements=elements,
        loss_db=loss_db,
        received_dbm=None if dark else received_dbm,
        mpi_penalty_db=penalty_db,
        margin_db=margin_db,
        overload_margin_db=overload_margin_db,
        signalling=optics.signalling,
        ber=max(ber, settings.ber_floor),
    )


def with_switch_loss(link: Link, loss_db: float | None) -> Link:
    """The link with a measured loss (None or NaN: dark) in place of its `in_switch` elements.

    They keep their reflections and share the loss evenly. If there are none, one is added.
    """
    if loss_db is None or math.isnan(loss_db):
        loss_db = math.inf
    parts = sum(element.in_switch for element in link.elements)
    if not parts:
        return replace(link, elements=(*link.elements, Element("switch", loss_db, in_switch=True)))
    elements = (replace(e, loss_db=loss_db / parts) if e.in_switch else e for e in link.elements)
    return replace(link, elements=tuple(elements))


def _mpi_penalty_db(
    link: Link, elements: tuple[Element, ...], settings: BudgetSettings
) -> float | None:
    if not link.circulators and all(element.reflectance_db is None for element in elements):
        return None
    optics = link.transceiver
    echoes = double_echoes(optics, elements)
    if link.circulators:
        echoes += near_end_echoes(
            link.elements, settings.circulator_loss, settings.circulator_directivity
        )
    return mpi_penalty_db(
        settings.mpi_discount * echoes, optics.signalling.levels, optics.extinction_db
    )


def _tidy(db: float) -> float:
    """Drops binary rounding, which would fail a link whose losses add up exactly to its limit."""
    return round(db, 9) + 0.0
