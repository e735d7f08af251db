"""TIMELY (Mittal et al., SIGCOMM 2015), as HPCC's simulator has it: one step a round trip."""

from typing import Annotated, NamedTuple

from ....defs.settings import setting
from ....defs.swift.events import DELAY_BITS, TIME_MASK, Event, EventKind, Response
from ....defs.swift.formats import GAIN_FRACTION
from ....defs.swift.records import Bits
from ....defs.swift.settings import LinkSettings, RuleSettings, SwiftSettings
from ....defs.units import RATE, TIME
from ..swift.arithmetic import delays, divide, smooth
from ..swift.integer import next_srtt
from .rates import LINE_RATE, RATE_BITS, packet_cycles, respond_at_rate

COUNTS_FULL_PACKETS = True

FRACTION = 16
WHOLE = 1 << FRACTION
RISE_FRACTION = 4
MAX_GRADIENT = (WHOLE << 8) - 1
STEPS_TO_HYPER = 5


class Settings(RuleSettings):
    t_low: float = setting(50e-6, "Below this round trip the rate rises", unit=TIME, low=0)
    t_high: float = setting(500e-6, "Above this one it falls", unit=TIME, low=0)
    min_rtt: float = setting(20e-6, "The gradient's unit", unit=TIME, low=1e-7)
    alpha: float = setting(0.875, "Weight of a new difference of round trips", low=2**-8, high=1)
    beta: float = setting(0.8, "Multiplicative decrease constant", low=2**-8, high=1)
    ai: float = setting(0.001, "Additive step, as a share of the line", low=2**-20, high=0.5)
    hai: float = setting(0.005, "The step after five of those in a row", low=2**-20, high=0.5)
    min_rate: float = setting(100e6, "Lowest rate", unit=RATE, low=1e6)

    def check(self) -> None:
        if self.t_low > self.t_high:
            raise self.refusal("t_low", "must be at most rule.t_high")


class Params(NamedTuple):
    t_low: Annotated[int, Bits(DELAY_BITS, "Below this round trip the rate rises, in ticks")]
    t_high: Annotated[int, Bits(DELAY_BITS, "Above this one it falls")]
    min_rtt: Annotated[int, Bits(DELAY_BITS, "The gradient's unit, in ticks")]
    alpha: Annotated[int, Bits(9, "Weight of a new difference of round trips, Q1.8")]
    beta: Annotated[int, Bits(FRACTION + 1, "Multiplicative decrease constant, Q1.16")]
    ai: Annotated[int, Bits(24, "Additive step, as a share of the line, Q0.24")]
    hai: Annotated[int, Bits(24, "The step after five of those in a row")]
    min_rate: Annotated[int, Bits(RATE_BITS, "Lowest rate, as a share of the line")]
    packet_cycles: Annotated[int, Bits(32, "A full packet at line rate, in cycles, Q28.4")]
    max_cwnd: Annotated[int, Bits(32, "The window in packets, Q12.20; the rest are Swift's too")]
    rtt_gain: Annotated[int, Bits(9)]
    initial_rtt: Annotated[int, Bits(DELAY_BITS)]
    min_rto: Annotated[int, Bits(30)]
    rto_factor: Annotated[int, Bits(8)]
    cycles_per_tick: Annotated[int, Bits(17)]


class State(NamedTuple):
    rate: Annotated[int, Bits(RATE_BITS)]  # 0 until the first ACK
    rtt: Annotated[int, Bits(DELAY_BITS)]  # these two at the last step
    stepped_at: int
    rise: Annotated[int, Bits(DELAY_BITS + RISE_FRACTION + 1, signed=True)]  # smoothed
    increases: Annotated[int, Bits(3)]  # in a row
    srtt: Annotated[int, Bits(DELAY_BITS)]


def params(settings: SwiftSettings, link: LinkSettings, own: Settings) -> Params:
    return settings.fill(
        Params,
        t_low=settings.ticks(own.t_low),
        t_high=settings.ticks(own.t_high),
        min_rtt=settings.ticks(own.min_rtt),
        alpha=round(own.alpha * (1 << GAIN_FRACTION)),
        beta=round(own.beta * WHOLE),
        ai=round(own.ai * LINE_RATE),
        hai=round(own.hai * LINE_RATE),
        min_rate=round(min(own.min_rate / link.rate, 1) * LINE_RATE),
        packet_cycles=packet_cycles(settings, link),
    )


def decreased(params: Params, rate: int, rtt: int, rise: int) -> int:
    excess, unit = max(rise, 0), params.min_rtt
    if rtt > params.t_high:
        excess, unit = max(rtt - params.t_high, 0) << RISE_FRACTION, rtt
    gradient = min(divide(excess, unit, FRACTION - RISE_FRACTION), MAX_GRADIENT)
    kept = max(WHOLE - (gradient * params.beta >> FRACTION), 0)
    return max(rate * kept >> FRACTION, params.min_rate, 1)


def update(params: Params, state: State, event: Event) -> tuple[State, Response]:
    rate, last_rtt, stepped_at, rise, increases, _ = state
    srtt, rtt = next_srtt(params, state.srtt, event), delays(event, 0)[0]
    is_ack = event.kind == EventKind.ACK
    # Only a packet sent since the last step can show what that did.
    is_fresh = (event.t4 - event.t1) & TIME_MASK <= (event.t4 - stepped_at) & TIME_MASK
    if event.kind == EventKind.OPEN:
        rate = 0
    elif is_ack and rate == 0:
        rate, last_rtt, stepped_at, rise, increases = LINE_RATE, rtt, event.t4, 0, 0
    elif is_ack and is_fresh:
        rise = smooth(rise, (rtt - last_rtt) << RISE_FRACTION, params.alpha)
        if rtt < params.t_low or (rtt <= params.t_high and rise <= 0):
            step = params.ai if increases < STEPS_TO_HYPER else params.hai
            rate, increases = min(rate + step, LINE_RATE), min(increases + 1, STEPS_TO_HYPER)
        else:
            rate, increases = decreased(params, rate, rtt, rise), 0
        last_rtt, stepped_at = rtt, event.t4

    new, congested = State(rate, last_rtt, stepped_at, rise, increases, srtt), rtt >= params.t_low
    return new, respond_at_rate(params, rate or LINE_RATE, srtt, is_ack and congested, 0)
