"""A topology: numbered hosts and switches, and the two-way links between them."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

LINK = np.dtype(
    [
        ("a", np.int64),
        ("b", np.int64),
        ("rate_bps", np.float64),
        ("delay_ps", np.int64),
        ("loss", np.float64),
    ]
)


@dataclass(frozen=True)
class Topology:
    """Hosts and switches share one range of numbers, which may have gaps. Both are sorted."""

    hosts: NDArray[np.int64]
    switches: NDArray[np.int64]
    links: NDArray[np.void]
    switch_delay_ps: NDArray[np.int64] | int = 0
    warnings: list[str] = field(default_factory=list)


def new_links(a: ArrayLike, b: ArrayLike, rate_bps: float, delay_ps: int) -> NDArray[np.void]:
    links = np.zeros(np.size(a), LINK)
    links["a"], links["b"], links["rate_bps"], links["delay_ps"] = a, b, rate_bps, delay_ps
    return links
