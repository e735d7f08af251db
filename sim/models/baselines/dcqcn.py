"""DCQCN (Zhu et al., SIGCOMM 2015) in the paper's form, with a timer and a byte counter.

A marked ACK stands for a congestion notice, unless the last was under ``cnp_interval`` ago.
"""

from typing import Annotated, NamedTuple

from ....defs.settings import setting
from ....defs.swift.events import (
    DELAY_BITS,
    TIME_MASK,
    TIMER_BITS,
    Event,
    EventKind,
    Response,
)
from ....defs.swift.records import Bits
from ....defs.swift.settings import LinkSettings, RuleSettings, SwiftSettings
from ....defs.units import RATE, SIZE, TIME
from ..swift.integer import next_srtt
from .rates import LINE_RATE, RATE_BITS, packet_cycles, respond_at_rate

COUNTS_FULL_PACKETS = True

FRACTION = 16
WHOLE = 1 << FRACTION
ALPHA_FRACTION = 24  # or rounding down, period after period, would show
FULL_ALPHA = 1 << ALPHA_FRACTION
LEAST_ALPHA = FULL_ALPHA >> 10  # at the line rate, the timer rests from here
MAX_STEPS = 255


class Settings(RuleSettings):
    g: float = setting(1 / 256, "Weight of a period in alpha", low=2**-12, high=0.5)
    period: float = setting(55e-6, "Of alpha's decay and of increases", unit=TIME, low=1e-6, high=1)
    cnp_interval: float = setting(50e-6, "Least time between cuts", unit=TIME, low=0, high=1)
    byte_counter: int = setting(10**7, "Bytes between increases", unit=SIZE, low=1, high=2**30)
    fast_steps: int = setting(5, "Steps of fast recovery", low=0, high=MAX_STEPS - 1)
    ai: float = setting(0.0002, "Additive step, as a share of the line", low=2**-20, high=0.5)
    hai: float = setting(0.002, "Hyper step, as a share of the line", low=0, high=0.5)
    min_rate: float = setting(100e6, "Lowest rate", unit=RATE, low=1e6)


class Params(NamedTuple):
    g: Annotated[int, Bits(FRACTION, "Weight of a period in alpha, Q0.16")]
    period: Annotated[int, Bits(TIMER_BITS, "Of alpha's decay and of increases, in ticks")]
    cnp_interval: Annotated[int, Bits(30, "Least time between cuts, in ticks")]
    byte_counter: Annotated[int, Bits(31, "Bytes between increases")]
    fast_steps: Annotated[int, Bits(8, "Steps of fast recovery")]
    ai: Annotated[int, Bits(24, "Additive step, as a share of the line, Q0.24")]
    hai: Annotated[int, Bits(24, "Hyper step, likewise")]
    min_rate: Annotated[int, Bits(RATE_BITS, "Lowest rate, likewise")]
    packet_cycles: Annotated[int, Bits(32, "A full packet at line rate, in cycles, Q28.4")]
    max_cwnd: Annotated[int, Bits(32, "The window in packets, Q12.20; the rest are Swift's too")]
    rtt_gain: Annotated[int, Bits(9)]
    initial_rtt: Annotated[int, Bits(DELAY_BITS)]
    min_rto: Annotated[int, Bits(30)]
    rto_factor: Annotated[int, Bits(8)]
    cycles_per_tick: Annotated[int, Bits(17)]


class State(NamedTuple):
    rate: Annotated[int, Bits(RATE_BITS)]  # 0 until the first cut
    target: Annotated[int, Bits(RATE_BITS)]
    alpha: Annotated[int, Bits(ALPHA_FRACTION + 1)]
    cut_at: int
    timer_steps: Annotated[int, Bits(8)]  # these three since the last cut
    byte_steps: Annotated[int, Bits(8)]
    counted: Annotated[int, Bits(31)]
    srtt: Annotated[int, Bits(DELAY_BITS)]


def params(settings: SwiftSettings, link: LinkSettings, own: Settings) -> Params:
    return settings.fill(
        Params,
        g=round(own.g * WHOLE),
        period=max(settings.ticks(own.period), 1),
        cnp_interval=settings.ticks(own.cnp_interval),
        byte_counter=own.byte_counter,
        fast_steps=own.fast_steps,
        ai=round(own.ai * LINE_RATE),
        hai=round(own.hai * LINE_RATE),
        min_rate=round(min(own.min_rate / link.rate, 1) * LINE_RATE),
        packet_cycles=packet_cycles(settings, link),
    )


def target_step(params: Params, timer_steps: int, byte_steps: int) -> int:
    """Fast recovery until either count passes ``fast_steps``, and hyper increase once both have."""
    if max(timer_steps, byte_steps) <= params.fast_steps:
        return 0
    beyond = min(timer_steps, byte_steps) - params.fast_steps
    return beyond * params.hai if beyond > 0 else params.ai


def update(params: Params, state: State, event: Event) -> tuple[State, Response]:
    rate, target, alpha, cut_at, timer_steps, byte_steps, counted, _ = state
    srtt = next_srtt(params, state.srtt, event)
    is_cut = rate != 0 and event.kind != EventKind.OPEN
    if not is_cut:
        rate, alpha = LINE_RATE, FULL_ALPHA
    is_marked = event.kind == EventKind.ACK and event.marked > 0
    decayed = alpha * (WHOLE - params.g) >> FRACTION
    timer = 0

    if is_marked and (not is_cut or (event.t4 - cut_at) & TIME_MASK >= params.cnp_interval):
        cut = rate * (alpha >> ALPHA_FRACTION - FRACTION) >> FRACTION + 1
        target, rate = rate, max(rate - cut, params.min_rate, 1)
        alpha = min(decayed + (params.g << ALPHA_FRACTION - FRACTION), FULL_ALPHA)
        timer_steps, byte_steps, counted = 0, 0, 0
        is_cut, cut_at, timer = True, event.t4, params.period
    elif is_cut:
        counted += event.bytes if event.kind == EventKind.ACK else 0
        is_counted, rings = counted >= params.byte_counter, event.kind == EventKind.TIMER
        if is_counted:
            counted, byte_steps = 0, min(byte_steps + 1, MAX_STEPS)
        if rings:
            timer = params.period if alpha > LEAST_ALPHA or rate < LINE_RATE else 0
            alpha, timer_steps = decayed, min(timer_steps + 1, MAX_STEPS)
        if is_counted or rings:
            target = min(target + target_step(params, timer_steps, byte_steps), LINE_RATE)
            rate = (rate + target + 1) >> 1

    kept = rate if is_cut else 0
    new = State(kept, target, alpha, cut_at, timer_steps, byte_steps, counted, srtt)
    return new, respond_at_rate(params, rate, srtt, is_marked, timer)
