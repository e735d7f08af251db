"""PFC: a switch accounts for each lossless class by input, and pauses that input's peer."""

from ....defs.egress.headroom import stored_bytes
from ....defs.egress.wire import CLASSES
from ....defs.ethernet import MIN_FRAME_BYTES, OVERHEAD_BYTES
from ...models.egress import buffer
from ...models.recovery import sender as recovery
from . import meters
from .agenda import PAUSE, schedule
from .chance import CERTAIN
from .paths import serialisation
from .state import NONE, Packet, Setup, World


def frame_bytes(wire_bytes: int) -> int:
    return max(wire_bytes - OVERHEAD_BYTES, MIN_FRAME_BYTES)


def admit(world: World, packet: Packet) -> bool:
    setup = world.setup[0]
    held, room = world.accounts[packet.inlet][packet.priority].held, world.meters[packet.inlet].room
    if not buffer.admits(held, room, frame_bytes(setup.mtu + setup.header), setup.cell_bytes):
        return False
    _account(world, packet, _stored(setup, packet))
    return True


def release(world: World, packet: Packet) -> None:
    _account(world, packet, -_stored(world.setup[0], packet))


def obey(world: World, subject: int) -> int:
    """A PFC frame takes effect. Returns the port."""
    sender, classes = subject >> CLASSES, subject & (1 << CLASSES) - 1
    number = world.ports[sender].back
    if number != NONE and world.ports[number].loss < CERTAIN:  # a dark port waits for nobody
        set_paused(world, number, classes, world.progress[0].now)
    return number


def set_paused(world: World, number: int, classes: int, now: int) -> None:
    port = world.ports[number]
    for priority in range(CLASSES):
        if (classes & ~port.paused) >> priority & 1:
            world.accounts[number][priority].paused_at = now
        elif (port.paused & ~classes) >> priority & 1:
            account = world.accounts[number][priority]
            thaw = recovery.thaw_time(world.policy, account.paused_at, now)
            account.frozen_until = max(account.frozen_until, thaw)
    port.paused = classes


def _stored(setup: Setup, packet: Packet) -> int:
    return stored_bytes(frame_bytes(packet.wire_bytes), setup.cell_bytes)


def _account(world: World, packet: Packet, change: int) -> None:
    setup, meter = world.setup[0], world.meters[packet.inlet]
    account = world.accounts[packet.inlet][packet.priority]
    account.held += change
    was_paused = meter.pausing >> packet.priority & 1 == 1
    if buffer.wants_pause(was_paused, account.held, setup.xoff, setup.xon) != was_paused:
        meter.pausing ^= 1 << packet.priority
        meter.pauses += not was_paused
        world.progress[0].pauses += not was_paused
        _send_frame(world, packet.inlet)


def _send_frame(world: World, number: int) -> None:
    """It goes first at the next frame boundary, and holds until the next says otherwise."""
    setup, port, meter = world.setup[0], world.ports[number], world.meters[number]
    lasts = serialisation(port, MIN_FRAME_BYTES + OVERHEAD_BYTES)
    if setup.meter_window:
        meters.catch_up(world, number)
        meter.busy += lasts
    port.busy_until = max(port.busy_until, world.progress[0].now) + lasts
    due = port.busy_until + port.delay + setup.pause_delay
    schedule(world.agenda, due, PAUSE, number << CLASSES | meter.pausing)
