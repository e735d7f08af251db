"""Swift's parameters and per-flow state, in the fixed-point formats of the gateware."""

from typing import Annotated, NamedTuple

from .events import DELAY_BITS, TIME_BITS, WINDOW_BITS
from .records import Bits

# Bits behind the binary point.
FACTOR_FRACTION = 16  # beta, max_mdf
GAIN_FRACTION = 8  # rtt_gain, endpoint_gain
SCALE_FRACTION = 4  # per_hop, fs_alpha, rto_factor
CYCLES_FRACTION = 10  # cycles_per_tick

# Division and square root look up the leading bits of their operand in a table.
TABLE_INDEX_BITS = 10
TABLE_FRACTION = 16

MAX_TIMEOUTS = 15
STALE_AVERAGE_BITS = 3
"""An average that a stall has left this many doublings above a sample starts afresh."""


class Params(NamedTuple):
    """Swift's registers. Qm.n has m bits before the binary point and n behind it."""

    ai: Annotated[int, Bits(26, "Additive increase in packets a round trip, Q6.20")]
    beta: Annotated[int, Bits(16, "Multiplicative decrease constant, Q0.16")]
    max_mdf: Annotated[int, Bits(16, "Largest share of a window that one cut takes, Q0.16")]
    base_target: Annotated[int, Bits(DELAY_BITS, "Fabric target delay before scaling, in ticks")]
    per_hop: Annotated[int, Bits(18, "Target added for each hop, in ticks, Q14.4")]
    fs_range: Annotated[int, Bits(DELAY_BITS, "Most that flow scaling adds, in ticks")]
    fs_alpha: Annotated[int, Bits(26, "Flow scaling is alpha/sqrt(cwnd) - offset; ticks, Q22.4")]
    fs_offset: Annotated[int, Bits(DELAY_BITS, "fs_alpha/sqrt(fs_max), in ticks")]
    endpoint_target: Annotated[int, Bits(DELAY_BITS, "Endpoint target delay, in ticks")]
    endpoint_gain: Annotated[int, Bits(9, "Weight of a new endpoint delay, Q1.8, at most 1")]
    min_cwnd: Annotated[int, Bits(WINDOW_BITS, "Smallest window in packets, Q12.20")]
    max_cwnd: Annotated[int, Bits(WINDOW_BITS, "Largest window in packets, Q12.20")]
    initial_cwnd: Annotated[int, Bits(WINDOW_BITS, "A new flow's window in packets, Q12.20")]
    initial_rtt: Annotated[int, Bits(DELAY_BITS, "Round trip assumed before any ACK, in ticks")]
    rtt_gain: Annotated[int, Bits(9, "Weight of a new round-trip time, Q1.8, at most 1")]
    min_rto: Annotated[int, Bits(30, "Shortest retransmission timeout, in ticks")]
    rto_factor: Annotated[int, Bits(8, "Smoothed round trips in a timeout, Q4.4")]
    reset_timeouts: Annotated[int, Bits(4, "Timeouts in a row that reset a flow to one packet")]
    cycles_per_tick: Annotated[int, Bits(17, "The pacer's clock cycles in a tick, Q7.10")]
    cut_on_sack_loss: Annotated[int, Bits(1, "Fast recovery cuts the windows")]
    one_way: Annotated[int, Bits(1, "Fabric delay is t2 - t1; needs synchronised clocks")]
    stall_rtt: Annotated[int, Bits(DELAY_BITS, "Least round trip that may be a stall, in ticks")]


class State(NamedTuple):
    """What Swift remembers of a flow. All zeros is a flow that has seen no event."""

    fabric_cwnd: Annotated[int, Bits(WINDOW_BITS)]
    fabric_cut_at: Annotated[int, Bits(TIME_BITS)]
    endpoint_cwnd: Annotated[int, Bits(WINDOW_BITS)]
    endpoint_cut_at: Annotated[int, Bits(TIME_BITS)]
    endpoint_delay: Annotated[int, Bits(DELAY_BITS)]  # smoothed
    srtt: Annotated[int, Bits(DELAY_BITS)]  # 0 until the first ACK
    timeouts: Annotated[int, Bits(MAX_TIMEOUTS.bit_length())]  # in a row
    stalled: Annotated[int, Bits(1)] = 0  # no ACK since the stall has shown a usual round trip
    stall_end: Annotated[int, Bits(TIME_BITS)] = 0  # when the first late ACK came
