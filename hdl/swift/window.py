"""One of Swift's two windows: additive increase, and one multiplicative decrease a round trip."""

from typing import Any, NamedTuple

from ...defs.swift.events import ONE_PACKET, WINDOW_BITS, WINDOW_FRACTION
from ...defs.swift.formats import FACTOR_FRACTION
from .arithmetic import divide, maximum, minimum, multiply, squeezed
from .pipeline import Timed, join, select
from .timing import elapsed

_WHOLE = 1 << FACTOR_FRACTION


class Stimulus(NamedTuple):
    """What an event means for both windows."""

    now: Timed
    rtt: Timed
    opens: Timed
    is_ack: Timed
    is_loss: Timed  # one that asks for the largest cut
    resets: Timed
    keeps_a_packet: Timed  # a repeated timeout, which the transport's back-off already spaces
    credit: Timed  # ai times the packets acknowledged


class Window(NamedTuple):
    cwnd: Timed
    cut_at: Timed
    congested: Timed


def next_window(
    name: str,
    params: Any,
    stimulus: Stimulus,
    cwnd: Timed,
    cut_at: Timed,
    delay: Timed,
    target: Timed,
) -> Window:
    """Every outcome is ``cwnd * kept + step``, so one datapath serves all events."""
    over_target = (delay - target).registered(f"{name}_over_target")
    below = over_target[-1]
    congested = (stimulus.is_ack & ~below).registered(f"{name}_congested")
    since_cut = elapsed(cut_at, stimulus.now, f"{name}_since_cut")
    may_cut = (since_cut >= stimulus.rtt).registered(f"{name}_may_cut")

    excess = divide(over_target[:-1], delay, FACTOR_FRACTION, f"{name}_excess")
    kept = _share_kept(name, params, stimulus, excess, congested, may_cut)
    shrunk = multiply(cwnd, kept, f"{name}_shrunk")[FACTOR_FRACTION:][:WINDOW_BITS]
    step = _increase(name, cwnd, stimulus.credit)
    step = select(stimulus.is_ack & below, step, 0).registered(f"{name}_step")
    unbounded = (shrunk + step).registered(f"{name}_unbounded")

    least = _least(name, params, cwnd, stimulus.keeps_a_packet)
    too_small = ((unbounded < least) & ~stimulus.opens).registered(f"{name}_too_small")
    too_large = ((unbounded > params.max_cwnd) & ~stimulus.opens).registered(f"{name}_too_large")
    new = select(too_small, least, select(too_large, params.max_cwnd, unbounded))
    new = new[:WINDOW_BITS].registered(f"{name}_cwnd_next")
    stamps = ((new < cwnd) | stimulus.opens).registered(f"{name}_stamps")
    return Window(new, select(stamps, stimulus.now, cut_at), congested)


def _least(name: str, params: Any, cwnd: Timed, keeps_a_packet: Timed) -> Timed:
    allowed = minimum(cwnd, params.max_cwnd, f"{name}_allowed")
    packet = select(allowed[WINDOW_FRACTION:].any(), ONE_PACKET, allowed[:WINDOW_FRACTION])
    kept = select(keeps_a_packet, packet, 0).registered(f"{name}_packet_kept")
    return maximum(kept, params.min_cwnd, f"{name}_least")


def _increase(name: str, cwnd: Timed, credit: Timed) -> Timed:
    """``credit / cwnd``, or all of it below one packet; never 0 for want of precision."""
    divisor = select(cwnd[WINDOW_FRACTION:].any(), cwnd, ONE_PACKET).registered(f"{name}_packets")
    share = divide(credit, divisor, WINDOW_FRACTION, f"{name}_increase", least_bit=WINDOW_FRACTION)
    rounded_away = credit.any() & ~share.any()
    step = join(share[0] | rounded_away, share[1:])
    return squeezed(step, WINDOW_BITS).registered(f"{name}_increment")


def _share_kept(
    name: str, params: Any, stimulus: Stimulus, excess: Timed, congested: Timed, may_cut: Timed
) -> Timed:
    wanted = multiply(excess[: FACTOR_FRACTION + 1], params.beta, f"{name}_wanted")
    wanted = wanted[FACTOR_FRACTION:] | (stimulus.is_loss << FACTOR_FRACTION)
    taken = minimum(wanted, params.max_mdf, f"{name}_taken")
    cuts = may_cut & (congested | stimulus.is_loss)
    kept = select(stimulus.resets, 0, select(cuts, _WHOLE - taken, _WHOLE))
    return kept[: FACTOR_FRACTION + 1].registered(f"{name}_kept")
