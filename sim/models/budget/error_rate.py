"""Error rates of a receiver that thermal noise limits, so that Q follows optical power."""

import math
from statistics import NormalDist

from ....defs.budget.link import Signalling

FEC_SYMBOL_BITS = 10
_ERROR_FREE_MARGIN_DB = 100.0  # erfc has long underflowed; more would overflow the power


def _errors_per_tail(levels: int) -> float:
    """Outer levels can err one way, inner ones two; with Gray coding a slip costs one bit."""
    return 2 * (levels - 1) / levels / math.log2(levels)


def threshold_q(signalling: Signalling) -> float:
    """Half the spacing of levels over the rms noise, at the threshold error rate."""
    return -NormalDist().inv_cdf(signalling.threshold_ber / _errors_per_tail(signalling.levels))


def bit_error_rate(margin_db: float, signalling: Signalling) -> float:
    """Before correction. A margin of 0 dB gives the threshold."""
    q = threshold_q(signalling) * 10 ** (min(margin_db, _ERROR_FREE_MARGIN_DB) / 10)
    return _errors_per_tail(signalling.levels) * math.erfc(q / math.sqrt(2)) / 2


def codeword_failure_rate(ber: float, signalling: Signalling) -> float | None:
    """The share of codewords beyond repair, if errors are independent. None without a code."""
    size = signalling.codeword_symbols
    if not size:
        return None
    bad = -math.expm1(FEC_SYMBOL_BITS * math.log1p(-ber))
    counts = range(signalling.correctable_symbols + 1, size + 1)
    return min(math.fsum(math.comb(size, n) * bad**n * (1 - bad) ** (size - n) for n in counts), 1)
