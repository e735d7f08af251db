"""A flow's life: held by a trigger, given a connection, and closed."""

from ....defs.swift.events import ONE_PACKET
from ....files.workloads.workload import ENDLESS
from ...models.recovery.policy import NEVER
from .agenda import RELEASE, schedule
from .chance import mix
from .control import describe_plain
from .paths import host_port, serialisation, walk_path
from .state import NO_ROUTE, NONE, RATE_FRACTION, Agenda, Flow, Table, Trigger, World

# Beyond `fabric.header`, which counts Falcon's 28-byte data header.
BACK_EXTRA_BYTES = 4
EACK_EXTRA_BYTES = 44


def fire(triggers: Table[Trigger], agenda: Agenda, number: int, now: int) -> None:
    if number == NONE:
        return
    trigger = triggers[number]
    idle = trigger.next == trigger.released
    trigger.needs -= 1
    if trigger.one_by_one:
        trigger.released = min(trigger.released + 1, trigger.end)
    elif trigger.needs == 0:
        trigger.released = trigger.end
    if trigger.one_by_one or trigger.needs == 0:
        trigger.fired_at = now
    if idle and trigger.next < trigger.released:
        schedule(agenda, now, RELEASE, number)


def release(world: World, number: int) -> int:
    """Start a trigger's next flow if its time has come. Returns its connection, or ``NONE``."""
    trigger, now = world.triggers[number], world.progress[0].now
    row = NONE
    if _due(world, trigger) <= now:
        row = _open(world, world.waiting[trigger.next])
        trigger.next += 1
    if trigger.next < trigger.released:
        schedule(world.agenda, max(_due(world, trigger), now), RELEASE, number)
    return row


def _due(world: World, trigger: Trigger) -> int:
    flow = world.flows[world.waiting[trigger.next]]
    return max(flow.not_before, trigger.fired_at + flow.delay)


def payload_bytes(flow: Flow, psn: int, mtu: int) -> int:
    return mtu if flow.bytes == ENDLESS else min(mtu, flow.bytes - psn * mtu)


def close(world: World, row: int, failed: bool) -> None:
    """End a flow. Its connection is freed once no port holds it."""
    progress, connection = world.progress[0], world.connections[row]
    flow = world.flows[connection.flow]
    connection.flow = NONE
    progress.flows_left -= 1
    progress.closed_at = progress.now
    if failed:
        flow.failed_at = progress.now
    else:
        flow.finished_at = progress.now
        fire(world.triggers, world.agenda, flow.when_sent, progress.now)


def _open(world: World, number: int) -> int:
    setup, progress, flow = world.setup[0], world.progress[0], world.flows[number]
    label = mix(setup.seed, number)
    port = host_port(world, flow.src, flow.dst, label)
    back = host_port(world, flow.dst, flow.src, label)
    if port == NONE:
        progress.status, progress.culprit = NO_ROUTE, number
        return NONE

    row = progress.free_connection
    progress.free_connection = world.connections[row].next
    # The last row of each table is never used, and so stays as new.
    world.connections[row] = world.connections[-1]  # pyright: ignore[reportIndexIssue]
    world.senders[row] = world.senders[-1]  # pyright: ignore[reportIndexIssue]
    world.receivers[row] = world.receivers[-1]  # pyright: ignore[reportIndexIssue]
    for word in range(world.bitmaps.shape[1]):
        world.bitmaps[row, word] = 0
    for word in range(world.rule_states.shape[1]):
        world.rule_states[row, word] = 0
    for word in range(world.path_states.shape[1] if setup.chooses_paths else 0):
        world.path_states[row, word] = 0
    connection = world.connections[row]
    connection.flow, connection.label, connection.priority = number, label, flow.priority
    connection.port, connection.answer_port = port, back
    packets = (flow.bytes + setup.mtu - 1) // setup.mtu
    world.senders[row].end = NEVER if flow.bytes == ENDLESS else packets

    first_bytes = payload_bytes(flow, 0, setup.mtu) + setup.header
    there, slowest = walk_path(world, port, flow.dst, label, first_bytes)
    home = walk_path(world, back, flow.src, label, setup.ack_bytes)[0]
    round_trip, bottleneck = there + setup.receiver_delay + home, world.ports[slowest]
    other_bytes = max(flow.bytes + packets * setup.header - first_bytes, 0)
    other_ps = other_bytes * (bottleneck.ps_per_byte / (1 << RATE_FRACTION))
    flow.started_at, flow.ideal = progress.now, round_trip + int(min(other_ps, NEVER))
    pipe = round_trip / max(serialisation(bottleneck, setup.mtu + setup.header), 1)
    progress.longest_path = max(progress.longest_path, there + home)
    window = min(int(pipe), world.senders[row].end)
    if window > progress.widest_window:
        progress.widest_window, progress.longest_pipe = window, int(pipe)
    first_window = max(pipe * setup.first_share, 1) * ONE_PACKET
    describe_plain(world, int(min(first_window, setup.largest_first_window)))
    return row
