"""Output queues, the buffer that a switch's queues share, ECN marks, and the links."""

from .agenda import ARRIVAL, schedule
from .chance import CERTAIN, draw
from .paths import serialisation, switch_port
from .state import DATA, NONE, Packet, Port, Progress, Setup, Table, World


def allocate(progress: Progress, packets: Table[Packet]) -> int:
    number = progress.free_packet
    progress.free_packet = packets[number].next
    return number


def discard(progress: Progress, packets: Table[Packet], number: int) -> None:
    packets[number].next = progress.free_packet
    progress.free_packet = number


def enqueue(port: Port, packets: Table[Packet], number: int) -> None:
    packets[number].next = NONE
    if port.head == NONE:
        port.head = number
    else:
        packets[port.tail].next = number
    port.tail = number
    port.queued_bytes += packets[number].wire_bytes


def forward(world: World, number: int) -> int:
    """Queue a packet that has reached a switch, if there is room. Returns the port, or ``NONE``."""
    packet, progress = world.packets[number], world.progress[0]
    switch = world.nodes[packet.node]
    out = switch_port(world, packet.node, packet.dst, packet.label)
    if out != NONE and packet.wire_bytes <= switch.free_buffer:
        port = world.ports[out]
        # Dynamic thresholds: the emptier the buffer, the more of it one queue may take.
        if (
            port.queued_bytes + packet.wire_bytes
            <= world.setup[0].buffer_alpha * switch.free_buffer
        ):
            switch.free_buffer -= packet.wire_bytes
            packet.hops += packet.kind == DATA
            enqueue(port, world.packets, number)
            return out
    progress.buffer_drops += packet.kind == DATA
    progress.ack_drops += packet.kind != DATA
    discard(progress, world.packets, number)
    return NONE


def dequeue(world: World, port: Port) -> int:
    """The packet that a port sends next. A switch marks it by the queue that it leaves behind."""
    number, setup, progress = port.head, world.setup[0], world.progress[0]
    packet = world.packets[number]
    port.head = packet.next
    port.queued_bytes -= packet.wire_bytes
    if port.node >= setup.switches:
        packet.t3 = progress.now  # only answers queue at a host
        return number
    world.nodes[port.node].free_buffer += packet.wire_bytes
    progress.queue_peak = max(progress.queue_peak, port.queued_bytes)
    if packet.kind == DATA and packet.marks == 0 and _marks(setup, progress, port.queued_bytes):
        packet.marks = 1
        progress.marks += 1
    return number


def _marks(setup: Setup, progress: Progress, queued_bytes: int) -> bool:
    excess = queued_bytes - setup.ecn_threshold
    if 0 < excess < setup.ecn_ramp:
        return draw(setup, progress) < CERTAIN * setup.ecn_chance * excess / setup.ecn_ramp
    return excess > 0


def transmit(world: World, port: Port, number: int) -> None:
    packet, progress = world.packets[number], world.progress[0]
    port.busy_until = progress.now + serialisation(port, packet.wire_bytes)
    if port.loss and draw(world.setup[0], progress) < port.loss:
        progress.link_drops += packet.kind == DATA
        progress.ack_drops += packet.kind != DATA
        discard(progress, world.packets, number)
    else:
        packet.node = port.peer
        schedule(world.agenda, port.busy_until + port.delay, ARRIVAL, number)
