"""The pool of packets."""

from .state import DATA, Packet, Progress, Table, World


def allocate(progress: Progress, packets: Table[Packet]) -> int:
    number = progress.free_packet
    progress.free_packet = packets[number].next
    return number


def discard(progress: Progress, packets: Table[Packet], number: int) -> None:
    packets[number].next = progress.free_packet
    progress.free_packet = number


def drop(world: World, number: int, on_link: bool) -> None:
    progress, is_data = world.progress[0], world.packets[number].kind == DATA
    progress.link_drops += is_data and on_link
    progress.buffer_drops += is_data and not on_link
    progress.ack_drops += not is_data
    discard(progress, world.packets, number)
