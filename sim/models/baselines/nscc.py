"""NSCC, Ultra Ethernet's sender-based congestion control, as uet-htsim has it.

Windows count payload bytes. After a quick cut uet-htsim ignores marks and trims until as many bytes
as were in flight are accounted for; here, for as long as they are of packets sent before the cut.
"""

from typing import Annotated, NamedTuple

from ....defs.settings import setting
from ....defs.swift.events import (
    DELAY_BITS,
    MAX_DELAY,
    TIME_MASK,
    WINDOW_FRACTION,
    Event,
    EventKind,
    Response,
)
from ....defs.swift.records import Bits
from ....defs.swift.settings import MAX_CWND, LinkSettings, RuleSettings, SwiftSettings
from ....defs.units import TIME
from ..swift.arithmetic import delays, divide
from ..swift.integer import next_srtt, respond

COUNTS_FULL_PACKETS = True

FRACTION = 16
WHOLE = 1 << FRACTION
FINE = 8  # bits behind the point of the average delay, and of factors
BYTE_BITS = 24
MAX_BYTES = (1 << BYTE_BITS) - 1
MAX_ACKED_BYTES = (1 << 18) - 1
MAX_BANK = (1 << 44) - 1
MAX_PACKETS = int(MAX_CWND)
REFERENCE_RTT_S, REFERENCE_BDP = 12e-6, 150_000
PACKETS_BETWEEN_PAYMENTS = 8
QUICK_CUT_GATE = 3  # a quick cut needs less than an eighth of the largest window delivered


class Settings(RuleSettings):
    target: float = setting(
        0.0, "Queueing delay; 0 is the longest round trip, or 3/4 with trimming", unit=TIME, low=0
    )
    gamma: float = setting(0.8, "Multiplicative decrease constant", low=0, high=1)
    delay_gain: float = setting(0.0125, "Weight of a sample in the average", low=2**-12, high=0.5)
    fast_delay: float = setting(1e-6, "Under this delay growth may be fast", unit=TIME, low=0)
    max_bdps: float = setting(1.5, "Largest window, in bandwidth-delay products", low=0.1, high=16)


class Params(NamedTuple):
    target: Annotated[int, Bits(DELAY_BITS, "Queueing delay, in ticks")]
    base_rtt: Annotated[int, Bits(DELAY_BITS, "A new flow's idle round trip, in ticks")]
    longest_rtt: Annotated[int, Bits(DELAY_BITS, "The fabric's, in ticks")]
    fast_delay: Annotated[int, Bits(DELAY_BITS, "Under this delay growth may be fast, in ticks")]
    mtu: Annotated[int, Bits(17, "Payload of a full packet, and the smallest window")]
    window_per_tick: Annotated[int, Bits(24, "Largest window for a tick of base RTT, Q16.8")]
    alpha: Annotated[int, Bits(24, "Proportional increase, in bytes for a tick of slack, Q16.8")]
    fair_step: Annotated[int, Bits(BYTE_BITS, "Fair increase, in bytes a window")]
    eta: Annotated[int, Bits(BYTE_BITS, "Bytes added each longest_rtt")]
    fast_gain: Annotated[int, Bits(17, "Fast growth for a byte acknowledged, Q9.8")]
    gamma: Annotated[int, Bits(FRACTION + 1, "Multiplicative decrease constant, Q1.16")]
    delay_gain: Annotated[int, Bits(FRACTION, "Weight of a sample in the average, Q0.16")]
    rtt_gain: Annotated[int, Bits(9, "This and the rest are Swift's")]
    initial_rtt: Annotated[int, Bits(DELAY_BITS)]
    min_rto: Annotated[int, Bits(30)]
    rto_factor: Annotated[int, Bits(8)]
    cycles_per_tick: Annotated[int, Bits(17)]


class Growth(NamedTuple):
    cwnd: int
    bank: int
    calm_bytes: int
    is_fast: int


class State(NamedTuple):
    cwnd: Annotated[int, Bits(BYTE_BITS)]  # 0 until the flow's first event
    bank: Annotated[int, Bits(44)]  # growth not yet paid, times the window
    calm_bytes: Annotated[int, Bits(BYTE_BITS)]  # in a row, that met next to no delay
    is_fast: Annotated[int, Bits(1)]
    unpaid_bytes: Annotated[int, Bits(BYTE_BITS)]
    eta_at: int
    decreased_at: int
    base_rtt: Annotated[int, Bits(DELAY_BITS)]
    average: Annotated[int, Bits(DELAY_BITS + FINE)]  # of the queueing delay
    has_period: Annotated[int, Bits(1)]  # these six are for quick cuts
    period_at: int
    delivered: Annotated[int, Bits(BYTE_BITS)]
    was_trimmed: Annotated[int, Bits(1)]
    is_draining: Annotated[int, Bits(1)]
    cut_at: int
    srtt: Annotated[int, Bits(DELAY_BITS)]


def params(settings: SwiftSettings, link: LinkSettings, own: Settings) -> Params:
    longest_s, bytes_per_s = max(link.base_rtt, link.longest_rtt), link.mtu / link.packet_seconds
    scale = longest_s * link.rate / 8 / REFERENCE_BDP
    return settings.fill(
        Params,
        target=settings.ticks(own.target or longest_s * (0.75 if link.trimming else 1)),
        base_rtt=settings.ticks(link.base_rtt),
        longest_rtt=settings.ticks(longest_s),
        fast_delay=settings.ticks(own.fast_delay),
        mtu=link.mtu,
        window_per_tick=round(own.max_bdps * bytes_per_s * settings.tick * (1 << FINE)),
        alpha=round(4 * link.mtu * scale * settings.tick / REFERENCE_RTT_S * (1 << FINE)),
        fair_step=min(round(5 * link.mtu * scale), MAX_BYTES),
        eta=min(round(0.15 * link.mtu * scale), MAX_BYTES),
        fast_gain=min(round(scale / 4 * (1 << FINE)), (1 << 17) - 1),
        gamma=round(own.gamma * WHOLE),
        delay_gain=round(own.delay_gain * WHOLE),
    )


def since(event: Event, time: int) -> int:
    return (event.t4 - time) & TIME_MASK


def grow(params: Params, state: State, cwnd: int, acked: int, delay: int) -> Growth:
    """On an ACK without a mark."""
    calm_bytes, is_fast, slack = state.calm_bytes, state.is_fast, params.target - delay
    step = params.fair_step
    if slack > 0:
        step = min(params.alpha * slack >> FINE, MAX_BYTES)
        is_calm = delay < params.fast_delay
        calm_bytes = min(calm_bytes + acked, MAX_BYTES) if is_calm else 0
        is_fast = 1 if is_calm and (is_fast or calm_bytes > cwnd) else 0
        if is_fast:
            return Growth(cwnd + (acked * params.fast_gain >> FINE), state.bank, calm_bytes, 1)
    return Growth(cwnd, min(state.bank + step * acked, MAX_BANK), calm_bytes, is_fast)


def decreased(params: Params, cwnd: int, average: int) -> int:
    excess = max(average - (params.target << FINE), 0)
    share = min(divide(excess, average, FRACTION), WHOLE) * params.gamma >> FRACTION
    return cwnd * (WHOLE - min(share, WHOLE // 2)) >> FRACTION


def update(params: Params, state: State, event: Event) -> tuple[State, Response]:
    is_ack, opens = event.kind == EventKind.ACK, event.kind == EventKind.OPEN
    is_trim = event.kind == EventKind.SACK_LOSS and event.trimmed == 1
    is_marked, is_heard = is_ack and event.marked > 0, is_ack or is_trim
    if opens or state.cwnd == 0:
        now = event.t4
        given = (event.cwnd >> WINDOW_FRACTION - 4) * params.mtu >> 4 if opens else 0
        first = min(given, MAX_BYTES) if given else MAX_BYTES
        state = State(first, 0, 0, 0, 0, now, now, params.base_rtt, 0, 0, now, 0, 0, 0, now, 0)
    acked = min(event.bytes, MAX_ACKED_BYTES) if is_ack else 0
    unpaid_bytes = min(state.unpaid_bytes + acked, MAX_BYTES)
    delivered = min(state.delivered + acked, MAX_BYTES)

    rtt = delays(event, 0)[1]  # without the receiver's own time
    base_rtt = min(state.base_rtt, rtt) if is_heard else state.base_rtt
    delay, average = max(rtt - state.base_rtt, 0), state.average
    if is_heard:
        sample = delay if is_marked or delay <= params.target else base_rtt >> 2
        sample = (params.longest_rtt if is_trim else sample) << FINE
        average += (sample - average) * params.delay_gain >> FRACTION
        average = min(max(average, 0), MAX_DELAY << FINE)
    largest = max(min(base_rtt * params.window_per_tick >> FINE, MAX_BYTES), params.mtu, 1)
    cwnd = min(state.cwnd, largest) if state.srtt == 0 else state.cwnd

    is_draining = state.is_draining == 1 and (
        not is_heard or since(event, event.t1) > since(event, state.cut_at)
    )
    is_ignored = is_draining and (is_marked or is_trim)
    is_over = since(event, state.period_at) > base_rtt + params.target
    ends_period = is_heard and not is_ignored and (is_over or state.has_period == 0)
    was_trimmed = is_trim or state.was_trimmed == 1
    is_bad = (was_trimmed or delay > 4 * params.target) and delivered < largest >> QUICK_CUT_GATE
    cuts = ends_period and state.has_period == 1 and is_bad

    growth = Growth(cwnd, state.bank, state.calm_bytes, state.is_fast)
    decreased_at, eta_at, is_usual = state.decreased_at, state.eta_at, not (cuts or is_ignored)
    if not is_usual:
        growth = Growth(delivered if cuts else cwnd, 0, state.calm_bytes, state.is_fast)
        unpaid_bytes = 0
    elif is_marked and delay >= params.target:
        if average > params.target << FINE and since(event, decreased_at) > base_rtt:
            cwnd, decreased_at = decreased(params, cwnd, average), event.t4
        growth = Growth(cwnd, state.bank, 0, 0)
    elif is_ack and not is_marked:
        growth = grow(params, state, cwnd, acked, delay)
    elif event.kind in (EventKind.SACK_LOSS, EventKind.TIMEOUT):
        lost = event.bytes if is_trim else params.mtu
        growth = Growth(cwnd - lost, state.bank, state.calm_bytes, state.is_fast)

    cwnd, bank = min(max(growth.cwnd, params.mtu, 1), largest), growth.bank
    is_eta_due = since(event, eta_at) > params.longest_rtt
    is_full = unpaid_bytes > PACKETS_BETWEEN_PAYMENTS * params.mtu
    if is_ack and is_usual and (is_eta_due or is_full):
        eta = params.eta if is_eta_due else 0
        cwnd = min(cwnd + eta + divide(bank, cwnd, 0), largest)
        bank, unpaid_bytes, eta_at = 0, 0, event.t4 if is_eta_due else eta_at

    srtt = next_srtt(params, state.srtt, event)
    new = State(
        cwnd,
        bank,
        growth.calm_bytes,
        growth.is_fast,
        unpaid_bytes,
        eta_at,
        decreased_at,
        base_rtt,
        average,
        1 if ends_period else state.has_period,
        event.t4 if ends_period else state.period_at,
        0 if ends_period else delivered,
        1 if was_trimmed and not cuts else 0,
        1 if is_draining or cuts else 0,
        event.t4 if cuts else state.cut_at,
        srtt,
    )
    # A packet leaves only if all of it fits in the window.
    packets = max(min(divide(cwnd, params.mtu, 0), MAX_PACKETS), 1)
    return new, respond(params, packets << WINDOW_FRACTION, srtt, srtt, is_marked or is_trim)
