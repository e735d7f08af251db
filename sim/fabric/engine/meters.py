"""What a switch's port measures of itself, and writes into packets: ECN and telemetry."""

from ....defs.hpcc.telemetry import with_hop
from ...models.egress import buffer
from .chance import CERTAIN, draw
from .state import RATE_FRACTION, Packet, Progress, Setup, World


def catch_up(world: World, number: int) -> None:
    """Close the windows that have ended. Call it before a port's queues or busy time change."""
    setup, now = world.setup[0], world.progress[0].now
    port, meter = world.ports[number], world.meters[number]
    while meter.window_end <= now:
        later = min(max(port.busy_until - meter.window_end, 0), meter.busy)
        sent_bytes = int((meter.busy - later) * setup.meter_bytes_per_ps + 0.5)
        meter.utilisation = buffer.next_utilisation(
            meter.utilisation, sent_bytes, setup.utilisation_scale
        )
        meter.busy = later
        is_still = meter.utilisation == 0 and later == 0
        if setup.marks_as_egress:
            for priority in range(len(world.lanes[number])):
                account, depth = (
                    world.accounts[number][priority],
                    world.lanes[number][priority].depth,
                )
                account.growth, account.last_depth = depth - account.last_depth, depth
                is_still = is_still and account.growth == 0
        if is_still:  # more windows would change nothing
            meter.window_end = now - now % setup.meter_window
        meter.window_end += setup.meter_window


def stamp(world: World, number: int, packet: Packet, behind: int) -> None:
    """A data packet starts to leave, with this many bytes of its class behind it."""
    setup, progress, meter = world.setup[0], world.progress[0], world.meters[number]
    depth = behind + packet.wire_bytes
    if packet.whole_at > progress.now:  # it cuts through, and only a part is here
        missing = (packet.whole_at - progress.now) / world.ports[packet.inlet].ps_per_byte
        depth -= min(int(missing * (1 << RATE_FRACTION)), packet.wire_bytes)
    if setup.telemetry_mask:
        packet.telemetry = with_hop(packet.telemetry, depth, meter.utilisation)
    if packet.marks:
        return
    if not setup.marks_as_egress:
        packet.marks = int(_passes_threshold(setup, progress, behind))
    elif setup.ecn_classes >> packet.priority & 1:
        growth = world.accounts[number][packet.priority].growth
        packet.marks = int(buffer.marks(depth, growth, setup.ecn_depth, setup.ecn_growth))
    if packet.marks:
        progress.marks += 1
        meter.ecn_marks += 1


def _passes_threshold(setup: Setup, progress: Progress, queued_bytes: int) -> bool:
    excess = queued_bytes - setup.ecn_threshold
    if 0 < excess < setup.ecn_ramp:
        return draw(setup, progress) < CERTAIN * setup.ecn_chance * excess / setup.ecn_ramp
    return excess > 0
