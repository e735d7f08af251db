"""Swift as a pipeline: an event and a flow's state in, the next state and a response out."""

from typing import Any

from ...defs.swift.events import DELAY_BITS, WINDOW_FRACTION, EventKind
from ...defs.swift.formats import GAIN_FRACTION, MAX_TIMEOUTS, SCALE_FRACTION, State
from .arithmetic import divide_by_root, minimum, multiply, saturated, smooth, squeezed
from .pipeline import Pipeline, Timed, select
from .stall import watch_for_stall
from .timing import delays, respond
from .window import Stimulus, next_window


def _shift_and_add(wide: Timed, narrow: Timed, name: str) -> Timed:
    """The product, in a cycle for each bit of ``narrow``: too few to be worth a DSP block."""
    product = select(narrow[0], wide, 0).registered(f"{name}0")
    for bit in range(1, len(narrow)):
        term = select(narrow[bit].at(bit - 1), wide, 0).registered(f"{name}_term{bit}")
        product = (product + (term << bit))[: len(wide) + bit + 1].registered(f"{name}{bit}")
    return product


def target_delay(params: Any, fabric_cwnd: Timed, hops: Timed) -> Timed:
    """The fabric's target in ticks: higher for a longer path and for a smaller window."""
    scale_bits = WINDOW_FRACTION // 2 - SCALE_FRACTION
    scaled = divide_by_root(params.fs_alpha, fabric_cwnd, scale_bits, "fs_scaled")
    excess = (squeezed(scaled, DELAY_BITS + 1) - params.fs_offset).registered("fs_excess")
    flow_scaling = select(excess[-1], 0, excess[:-1])
    flow_scaling = minimum(flow_scaling, params.fs_range, "flow_scaling")
    hop_scaling = _shift_and_add(params.per_hop, hops, "hop_scaling") >> SCALE_FRACTION
    path_target = (params.base_target + hop_scaling).registered("path_target")
    return saturated(path_target + flow_scaling, DELAY_BITS).registered("target")


def pipeline(p: Pipeline, params: Any, state: Any, event: Any) -> tuple[Any, Any]:
    is_ack = event.kind == EventKind.ACK
    is_timeout = event.kind == EventKind.TIMEOUT
    opens = event.kind == EventKind.OPEN
    is_loss = is_timeout | (event.kind == EventKind.SACK_LOSS) & params.cut_on_sack_loss
    counted = saturated(state.timeouts + 1, MAX_TIMEOUTS.bit_length())
    timeouts = select(is_timeout, counted, 0).registered("timeouts")

    is_given = (opens & event.cwnd.any()).registered("cwnd_is_given")

    def current(stored: Timed, name: str) -> Timed:
        is_stored = (~opens & stored.any()).registered(f"{name}_is_stored")
        otherwise = select(is_given, event.cwnd, params.initial_cwnd)
        return select(is_stored, stored, otherwise).registered(name)

    def averaged(stored: Timed, sample: Timed, gain: Timed, name: str) -> Timed:
        """The first ACK replaces the average, and other events leave it."""
        is_kept = has_average & ~stall.is_average_stale
        weight = select(is_kept, select(stall.is_excused, 0, gain), 1 << GAIN_FRACTION)
        weight = select(is_ack, weight, 0)
        kept = select(opens, 0, stored).registered(f"{name}_kept")
        return smooth(kept, sample, weight.registered(f"{name}_weight"), name)

    rtt_sample, fabric_delay, endpoint_sample = delays(event, params.one_way)
    has_average = (state.srtt.any() & ~opens).registered("has_average")
    usual_rtt = select(has_average, state.srtt, params.initial_rtt).registered("usual_rtt")
    stall = watch_for_stall(params, state, event, rtt_sample, usual_rtt)
    srtt = averaged(state.srtt, rtt_sample, params.rtt_gain, "srtt")
    endpoint_delay = averaged(
        state.endpoint_delay, endpoint_sample, params.endpoint_gain, "endpoint_delay"
    )
    rtt = select(is_ack, rtt_sample, usual_rtt)
    resets = (is_timeout & (timeouts >= params.reset_timeouts)).registered("resets")

    stimulus = Stimulus(
        now=event.t4,
        rtt=rtt.registered("rtt"),
        opens=opens,
        is_ack=is_ack,
        is_loss=is_loss,
        resets=resets,
        keeps_a_packet=resets | timeouts[1:].any(),
        credit=multiply(params.ai, event.acked, "credit"),
    )
    fabric_cwnd = current(state.fabric_cwnd, "fabric_cwnd")
    fabric = next_window(
        "fabric",
        params,
        stimulus,
        fabric_cwnd,
        state.fabric_cut_at,
        fabric_delay,
        target_delay(params, fabric_cwnd, event.hops),
    )
    endpoint = next_window(
        "endpoint",
        params,
        stimulus,
        current(state.endpoint_cwnd, "endpoint_cwnd"),
        state.endpoint_cut_at,
        endpoint_delay,
        params.endpoint_target,
    )
    fields: Any = (*fabric[:2], *endpoint[:2], endpoint_delay, srtt, timeouts, *stall[:2])
    cwnd = minimum(fabric.cwnd, endpoint.cwnd, "cwnd")
    return State(*fields), respond(params, cwnd, stall.paced_rtt, srtt, fabric.congested)
