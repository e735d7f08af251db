"""A connection's life. It keeps its window, its label and its path from message to message."""

from ....defs.swift.events import ONE_PACKET
from .chance import mix
from .control import describe_plain
from .paths import host_port, serialisation, walk_path
from .state import NO_ROUTE, NONE, Connection, World

PROFILE_TOLERANCE_BITS = 6  # round trips within a 64th of each other count as one


def connect(world: World, flow: int) -> bool:
    """Open a flow's queue pair, if it has a route. The rule hears of it in the next event."""
    setup, progress, number = world.setup[0], world.progress[0], world.flows[flow].pair
    pair, label = world.pairs[number], mix(setup.seed, number)
    port = host_port(world, pair.src, pair.dst, label)
    if port == NONE:
        progress.status, progress.culprit = NO_ROUTE, flow
        return False

    row = progress.free_connection
    progress.free_connection = world.connections[row].next
    unused = len(world.connections) - 1  # the last row of each table stays as new
    world.connections[row] = world.connections[unused]  # pyright: ignore[reportIndexIssue]
    world.senders[row] = world.senders[unused]  # pyright: ignore[reportIndexIssue]
    world.receivers[row] = world.receivers[unused]  # pyright: ignore[reportIndexIssue]
    for word in range(world.bitmaps.shape[1]):
        world.bitmaps[row, word] = 0
    for word in range(world.rule_states.shape[1]):
        world.rule_states[row, word] = 0
    for word in range(world.path_states.shape[1] if setup.chooses_paths else 0):
        world.path_states[row, word] = 0
    connection = world.connections[row]
    connection.pair, connection.serial, connection.label = number, progress.opened, label
    connection.src, connection.dst, connection.priority = pair.src, pair.dst, pair.priority
    connection.port, connection.answer_port = port, host_port(world, pair.dst, pair.src, label)
    pair.connection = progress.opening = row
    progress.opened += 1

    full_bytes = setup.mtu + setup.header
    idle, slowest = round_trip(world, connection, full_bytes)
    connection.profile = _profile(world, world.ports[slowest].ps_per_byte, idle)
    pipe = idle / max(serialisation(world.ports[slowest], full_bytes), 1)
    first_window = max(pipe * setup.first_share, 1) * ONE_PACKET
    connection.window = int(min(first_window, setup.largest_first_window))
    return True


def describe_opening(world: World, row: int) -> None:
    world.progress[0].opening = NONE
    describe_plain(world, world.connections[row].window)


def close(world: World, row: int) -> None:
    """Its row is freed once no port holds it."""
    connection = world.connections[row]
    world.pairs[connection.pair].connection = NONE
    connection.pair = connection.serial = NONE


def round_trip(world: World, connection: Connection, size: int) -> tuple[int, int]:
    """Of one packet and its ACK on an empty fabric, and the slowest port on its way."""
    setup, label = world.setup[0], connection.label
    there, slowest = walk_path(world, connection.port, connection.dst, label, size)
    home = walk_path(world, connection.answer_port, connection.src, label, setup.ack_bytes)[0]
    return there + setup.receiver_delay + home, slowest


def _profile(world: World, ps_per_byte: int, idle: int) -> int:
    progress = world.progress[0]
    for number in range(progress.profiles):
        profile = world.profiles[number]
        is_near = abs(profile.round_trip - idle) <= idle >> PROFILE_TOLERANCE_BITS
        if is_near and profile.ps_per_byte == ps_per_byte:
            return number
    profile = world.profiles[progress.profiles]
    profile.ps_per_byte, profile.round_trip = ps_per_byte, idle
    progress.profiles += 1
    return progress.profiles - 1
