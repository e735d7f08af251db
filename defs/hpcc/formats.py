"""HPCC's parameters and per-flow state, in the fixed-point formats of the gateware."""

from typing import Annotated, NamedTuple

from ..egress.wire import DEPTH_BITS
from ..swift.events import DELAY_BITS, TIME_BITS, WINDOW_BITS
from ..swift.records import Bits

LOAD_BITS = 24
LOAD_FRACTION = 16
FULL_LOAD = 1 << LOAD_FRACTION
MAX_LOAD = (1 << LOAD_BITS) - 1
PER_BYTE_FRACTION = 12
PER_TICK_FRACTION = 14
INTERVAL_BITS = 18
STAGE_BITS = 4


class Params(NamedTuple):
    """The registers. The last four are as Swift's, and set the retransmission timeout."""

    eta: Annotated[int, Bits(16, "Target load, Q0.16")]
    ai: Annotated[int, Bits(26, "Additive increase in packets, Q6.20")]
    max_stage: Annotated[int, Bits(STAGE_BITS, "Additive steps before a multiplicative one")]
    packet: Annotated[int, Bits(17, "Bytes of a reported depth that are the packet itself")]
    load_per_byte: Annotated[int, Bits(17, "2**28 over the bandwidth-delay product in bytes")]
    gain_per_tick: Annotated[int, Bits(17, "2**22 over the base round trip in ticks")]
    rtt_cycles: Annotated[int, Bits(DELAY_BITS, "Base round trip in the pacer's clock cycles")]
    min_cwnd: Annotated[int, Bits(WINDOW_BITS, "Smallest window in packets, Q12.20")]
    max_cwnd: Annotated[int, Bits(WINDOW_BITS, "Largest and first window in packets, Q12.20")]
    rtt_gain: Annotated[int, Bits(9, "Weight of a new round-trip time, Q1.8, at most 1")]
    initial_rtt: Annotated[int, Bits(DELAY_BITS, "Base round trip in ticks")]
    min_rto: Annotated[int, Bits(30, "Shortest retransmission timeout, in ticks")]
    rto_factor: Annotated[int, Bits(8, "Smoothed round trips in a timeout, Q4.4")]
    cycles_per_tick: Annotated[int, Bits(17, "The pacer's clock cycles in a tick, Q7.10")]


class State(NamedTuple):
    """All zeros is a flow that has seen no event."""

    cwnd: Annotated[int, Bits(WINDOW_BITS)]
    reference: Annotated[int, Bits(WINDOW_BITS)]  # the paper's Wc
    referenced_at: Annotated[int, Bits(TIME_BITS)]
    stage: Annotated[int, Bits(STAGE_BITS)]
    load: Annotated[int, Bits(LOAD_BITS)]  # the paper's U
    depth: Annotated[int, Bits(DEPTH_BITS)]  # these two of the latest ACK
    received_at: Annotated[int, Bits(TIME_BITS)]
    srtt: Annotated[int, Bits(DELAY_BITS)]  # 0 until the first ACK
