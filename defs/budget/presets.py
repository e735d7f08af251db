"""Limits of standard transceivers (PMDs), each with its source and how sure it is.

The standards themselves were not read: the best sources here are data sheets that quote them.
"""

import math
import re
from dataclasses import dataclass
from enum import StrEnum

from ..errors import InputError, unknown_name
from .link import NRZ, NRZ_KR4, PAM4_KP4, Signalling, Transceiver, is_dark

__all__ = ["transceiver"]


class Certainty(StrEnum):
    SECONDARY = "secondary"  # read in a document that quotes the standard
    UNCONFIRMED = "unconfirmed"  # not found in any document: check it before relying on it


@dataclass(frozen=True)
class Figure:
    value: float
    source: str
    certainty: Certainty


@dataclass(frozen=True)
class Pmd:
    name: str
    aliases: tuple[str, ...]
    signalling: Signalling
    figures: dict[str, Figure]

    def __getitem__(self, figure: str) -> float:
        return self.figures[figure].value


def _read_in(source: str, **values: float) -> dict[str, Figure]:
    return {name: Figure(value, source, Certainty.SECONDARY) for name, value in values.items()}


def _recalled(standard: str, **values: float) -> dict[str, Figure]:
    source = f"{standard}, from memory"
    return {name: Figure(value, source, Certainty.UNCONFIRMED) for name, value in values.items()}


_DR4 = _read_in(
    "Edgecore ET7502-DR4 data sheet",
    channel_loss_db=3.0,
    launch_min_dbm=-2.9,
    launch_max_dbm=4.0,
    oma_min_dbm=-0.8,
    oma_less_tdecq_min_dbm=-2.2,
    tdecq_max_db=3.4,
    extinction_db=3.5,
    tx_reflectance_db=-26,
    receive_min_dbm=-5.9,
    overload_dbm=4.0,
    rx_reflectance_db=-26,
) | _recalled("IEEE 802.3bs", mpi_allowance_db=0.1)

_DR8 = (
    _read_in("TIA FOTC overview of 800GBASE-DR8", channel_loss_db=3.0)
    | _read_in(
        "Trixon 800G OSFP DR8 product page",
        launch_min_dbm=-2.9,
        launch_max_dbm=4.0,
        oma_min_dbm=-0.8,
        oma_less_tdecq_min_dbm=-2.2,
        tdecq_max_db=3.4,
        extinction_db=3.5,
        tx_reflectance_db=-26,
    )
    | _recalled(
        "IEEE 802.3df",
        receive_min_dbm=-5.9,
        overload_dbm=4.0,
        rx_reflectance_db=-26,
        mpi_allowance_db=0.1,
    )
)

_FR4 = _read_in(
    "Edgecore ET7502-FR4 data sheet",
    channel_loss_db=4.0,
    launch_min_dbm=-3.3,
    launch_max_dbm=3.5,
    oma_min_dbm=-0.3,
    oma_less_tdecq_min_dbm=-1.6,
    high_extinction_db=4.5,
    high_extinction_oma_less_tdecq_min_dbm=-1.7,
    tdecq_max_db=3.4,
    extinction_db=3.5,
    tx_reflectance_db=-26,
    receive_min_dbm=-7.3,
    overload_dbm=3.5,
    rx_reflectance_db=-26,
) | _recalled("400G-FR4 MSA", mpi_allowance_db=0.4)

_LR4_400G = _read_in(
    "FiberWDM RQ-400G-LR4 product page",
    launch_min_dbm=-2.7,
    launch_max_dbm=5.1,
    oma_min_dbm=0.3,
    oma_less_tdecq_min_dbm=-1.1,
) | _recalled(
    "IEEE 802.3cu",
    channel_loss_db=6.3,
    tdecq_max_db=3.4,
    extinction_db=3.5,
    tx_reflectance_db=-26,
    receive_min_dbm=-9.0,
    overload_dbm=5.1,
    rx_reflectance_db=-26,
    mpi_allowance_db=0.5,
)

_CWDM4 = _recalled(
    "100G CWDM4 MSA",
    channel_loss_db=5.0,
    launch_min_dbm=-6.5,
    launch_max_dbm=2.5,
    oma_min_dbm=-4.0,
    oma_less_tdecq_min_dbm=-5.0,
    tdecq_max_db=3.0,
    extinction_db=3.5,
    tx_reflectance_db=-12,
    receive_min_dbm=-11.5,
    overload_dbm=2.5,
    rx_reflectance_db=-26,
    mpi_allowance_db=0.0,
)

_LR4_100G = (
    _read_in(
        "HTF 100G QSFP28 LR4 product page",
        launch_min_dbm=-4.3,
        launch_max_dbm=4.5,
        oma_less_tdecq_min_dbm=-2.3,
        extinction_db=4.0,
        tx_reflectance_db=-12,
    )
    | _recalled("IEEE 802.3ba", channel_loss_db=6.3, oma_min_dbm=-1.3, receive_min_dbm=-10.6)
    | _recalled("IEEE 802.3ba", tdecq_max_db=2.2)
    | _recalled("IEEE 802.3ba", overload_dbm=4.5, rx_reflectance_db=-26, mpi_allowance_db=0.0)
)

PMDS = (
    Pmd("400G-DR4", ("DR4",), PAM4_KP4, _DR4),
    Pmd("800G-DR8", ("DR8",), PAM4_KP4, _DR8),
    Pmd("400G-FR4", ("FR4", "2xFR4", "800G-2xFR4"), PAM4_KP4, _FR4),
    Pmd("400G-LR4-6", ("LR4", "400G-LR4"), PAM4_KP4, _LR4_400G),
    Pmd("100G-CWDM4", ("CWDM4",), NRZ_KR4, _CWDM4),
    Pmd("100G-LR4", (), NRZ, _LR4_100G),
)


def find_pmd(name: str) -> Pmd:
    """A preset by any usual spelling: `400G-FR4`, `400GBASE-FR4`, `fr4`."""

    def key(text: str) -> str:
        return re.sub(r"BASE|[\W_]", "", text.upper())

    for pmd in PMDS:
        if key(name) in map(key, (pmd.name, *pmd.aliases)):
            return pmd
    raise unknown_name("PMD", name, (pmd.name for pmd in PMDS))


def _headroom_db(limits: Pmd, oma_dbm: float, tdecq_db: float, extinction_db: float) -> float:
    least_eye_dbm = limits["oma_less_tdecq_min_dbm"]
    if "high_extinction_db" in limits.figures and extinction_db >= limits["high_extinction_db"]:
        least_eye_dbm = limits["high_extinction_oma_less_tdecq_min_dbm"]
    return min(oma_dbm - limits["oma_min_dbm"], oma_dbm - tdecq_db - least_eye_dbm)


def _oma_over_average_db(extinction_db: float | None) -> float:
    """Without an extinction ratio, the most that any transmitter has: the lowest level is dark."""
    lowest = 10 ** (-extinction_db / 10) if extinction_db else 0.0
    return 10 * math.log10(2 * (1 - lowest) / (1 + lowest))


def _launch_gain_db(limits: Pmd, launch_dbm: float, measured_extinction_db: float | None) -> float:
    extinction_db = measured_extinction_db or limits["extinction_db"]
    oma_dbm = launch_dbm + _oma_over_average_db(extinction_db)
    # Where the worst eye would not comply, a compliant module has a better one, and only just.
    gain_db = max(_headroom_db(limits, oma_dbm, limits["tdecq_max_db"], extinction_db), 0.0)
    if measured_extinction_db:  # then the OMA is known, and may be too little
        gain_db = min(gain_db, oma_dbm - limits["oma_min_dbm"])
    return min(launch_dbm - limits["launch_min_dbm"], gain_db)


def transceiver(
    pmd: str | None = None,
    *,
    launch_dbm: float | None = None,
    sensitivity_dbm: float | None = None,
    oma_dbm: float | None = None,
    tdecq_db: float | None = None,
    extinction_db: float | None = None,
) -> Transceiver:
    """A standard's worst-case modules, improved by any measured figures; or plain powers.

    Without a PMD, the allowed loss is the launch power less the sensitivity. With one, a receiver
    sees the eye and not the average, so a launch power earns only what the worst compliant module
    of that power has to spare. A measured OMA and TDECQ (TDP, for NRZ) say more, and replace it.
    """
    if (oma_dbm is None) != (tdecq_db is None) or (pmd is None and oma_dbm is not None):
        raise InputError("a budget in OMA needs all three of a PMD, the OMA and the TDECQ")
    if pmd is None:
        if launch_dbm is None or sensitivity_dbm is None:
            raise InputError(
                "name the optics: a PMD, like --pmd 400G-FR4, "
                "or both powers, like --launch -1dBm --sensitivity -9.5dBm"
            )
        return Transceiver(
            name="custom",
            launch_dbm=launch_dbm,
            launch_max_dbm=launch_dbm,
            allowed_loss_db=launch_dbm - sensitivity_dbm,
        )

    limits = find_pmd(pmd)
    measured_extinction_db, extinction_db = extinction_db, extinction_db or limits["extinction_db"]
    gain_db, strongest_dbm = 0.0, limits["launch_max_dbm"]
    if oma_dbm is not None and tdecq_db is not None:
        swing_db = _oma_over_average_db(measured_extinction_db)
        strongest_dbm = max(strongest_dbm, oma_dbm - swing_db)
        if launch_dbm is not None and not is_dark(launch_dbm):
            oma_dbm = min(oma_dbm, launch_dbm + swing_db)
        gain_db = _headroom_db(limits, oma_dbm, tdecq_db, extinction_db)
    elif launch_dbm is not None:
        gain_db = _launch_gain_db(limits, launch_dbm, measured_extinction_db)
    if sensitivity_dbm is not None:
        gain_db += limits["receive_min_dbm"] - sensitivity_dbm
    return Transceiver(
        name=limits.name,
        launch_dbm=limits["launch_min_dbm"] if launch_dbm is None else launch_dbm,
        launch_max_dbm=strongest_dbm if launch_dbm is None else launch_dbm,
        allowed_loss_db=limits["channel_loss_db"] + gain_db,
        overload_dbm=limits["overload_dbm"],
        signalling=limits.signalling,
        extinction_db=extinction_db,
        tx_reflectance_db=limits["tx_reflectance_db"],
        rx_reflectance_db=limits["rx_reflectance_db"],
        mpi_allowance_db=limits["mpi_allowance_db"],
        tdecq_too_high=(tdecq_db or 0) > limits["tdecq_max_db"],
    )
