"""The parts of one lane of an optical link. Powers are averages, per lane."""

import math
from dataclasses import dataclass

from ..errors import InputError

__all__ = ["Element", "Link"]

DARK_DBM = -60.0  # a nanowatt: far below any receiver, and about where monitors stop reading
MAX_ELEMENTS = 256


def is_dark(power_dbm: float | None) -> bool:
    """Whether a reading means no light: absent, NaN, zero watts, or a code such as -200 dBm."""
    return power_dbm is None or not power_dbm > DARK_DBM


@dataclass(frozen=True)
class Signalling:
    """A line code, and the error rate up to which its Reed-Solomon code (if any) copes."""

    name: str
    levels: int
    threshold_ber: float
    codeword_symbols: int = 0
    correctable_symbols: int = 0


PAM4_KP4 = Signalling("pam4-kp4", 4, 2.4e-4, 544, 15)
NRZ_KR4 = Signalling("nrz-kr4", 2, 5e-5, 528, 7)
NRZ = Signalling("nrz", 2, 1e-12)
SIGNALLINGS = {signalling.name: signalling for signalling in (PAM4_KP4, NRZ_KR4, NRZ)}


@dataclass(frozen=True, kw_only=True)
class Transceiver:
    """The modules at both ends. `presets.transceiver` makes one from a standard or from powers."""

    name: str
    launch_dbm: float  # the weakest transmitter
    launch_max_dbm: float  # the strongest
    allowed_loss_db: float
    overload_dbm: float | None = None
    signalling: Signalling = PAM4_KP4
    extinction_db: float = 3.5
    tx_reflectance_db: float = -26.0
    rx_reflectance_db: float = -26.0
    mpi_allowance_db: float = 0.0  # the reflection penalty that `allowed_loss_db` leaves room for
    tdecq_too_high: bool = False  # no receiver has to open such an eye, at any power


@dataclass(frozen=True)
class Element:
    """Something that the light passes. It reflects, if at all, at its input face."""

    name: str
    loss_db: float  # infinite if no light passes
    reflectance_db: float | None = None
    in_switch: bool = False  # a measured switch loss takes its place

    def __post_init__(self) -> None:
        if not self.loss_db >= 0:
            raise InputError(
                f"the loss of {self.name!r} is {self.loss_db:g} dB: write a loss as 0 dB or more"
            )
        if self.reflectance_db is not None and not -math.inf <= self.reflectance_db < 0:
            raise InputError(
                f"the reflectance of {self.name!r} is {self.reflectance_db:g} dB: "
                "write it below 0, like -45dB"
            )


@dataclass(frozen=True)
class Link:
    """`elements` run from transmitter to receiver. `circulators` puts both ways on one fibre."""

    transceiver: Transceiver
    elements: tuple[Element, ...] = ()
    circulators: bool = False

    def __post_init__(self) -> None:
        if len(self.elements) > MAX_ELEMENTS:
            raise InputError(f"a link has at most {MAX_ELEMENTS} losses, not {len(self.elements)}")
