"""Path choice: ECMP over shortest paths, by a hash of the packet's label at each node."""

from .chance import mix, pick
from .state import NONE, RATE_FRACTION, Port, World

ATTACHED = -1  # in the routes: the host hangs on this switch
FAR = 1 << 14  # in the distances: no way there


def switch_port(world: World, switch: int, dst: int, label: int) -> int:
    """The port through which a switch sends toward the host ``dst``, or ``NONE``."""
    host = world.nodes[dst]
    route = world.routes[switch][host.group]
    if route != ATTACHED:
        count = world.choices[route]
        return world.choices[route + 1 + pick(mix(label, switch), count)] if count else NONE
    if host.ports == 1:
        return world.ports[host.first_port].back
    turn = mix(label, switch)
    for n in range(host.ports):
        port = world.ports[host.first_port + (turn + n) % host.ports]
        if port.peer == switch:
            return port.back
    return NONE


def host_port(world: World, src: int, dst: int, label: int) -> int:
    """The port of the host ``src`` that is nearest to ``dst``, or ``NONE``."""
    host = world.nodes[src]
    best, nearest = NONE, FAR
    turn = mix(label, src)
    for n in range(host.ports):
        port = host.first_port + (turn + n) % host.ports
        peer = world.ports[port].peer
        if peer == dst:
            return port
        if peer < world.setup[0].switches:
            distance = world.distances[peer, world.nodes[dst].group]
            if distance < nearest:
                best, nearest = port, distance
    return best


def serialisation(port: Port, size: int) -> int:
    return size * port.ps_per_byte >> RATE_FRACTION


def survey(world: World, port: int, dst: int, label: int, size: int) -> tuple[int, int]:
    """A lone packet's time from a host's port to ``dst``, and the slowest port on its way."""
    latency, slowest = 0, port
    while True:
        link = world.ports[port]
        latency += serialisation(link, size) + link.delay
        if link.ps_per_byte > world.ports[slowest].ps_per_byte:
            slowest = port
        if link.peer == dst:
            return latency, slowest
        port = switch_port(world, link.peer, dst, label)
