"""Lay out the engine's tables, and grow those that fill up."""

from typing import Any

import numpy as np

from ...defs.config import Config
from ...defs.errors import InputError
from ...defs.fabric.limits import MAX_PACKETS, MAX_WINDOW_PLACES, PS_PER_SECOND, picoseconds
from ...defs.fabric.settings import FabricSettings, RecoverySettings, RunSettings, WorkloadSettings
from ...defs.swift.events import ONE_PACKET
from ...defs.swift.settings import SwiftSettings
from ...files.workloads.workload import NO_TRIGGER, Workload
from ..models.recovery.policy import policy_of, words_for
from ..models.recovery.receiver import Receiver
from ..models.recovery.sender import Sender, Sent
from .engine.agenda import MARK_WORDS, RELEASE, SLOTS, schedule
from .engine.control import UPDATE_WORDS
from .engine.loop import entries_needed
from .engine.state import (
    NONE,
    RTT_BINS,
    Agenda,
    Connection,
    Cursor,
    Entry,
    Flow,
    Packet,
    Progress,
    Setup,
    Slot,
    Trigger,
    World,
)
from .network import Network
from .rules import NativeRule
from .tables import grown, new_table

FIRST_ROWS = 256
KEPT_UPDATES = 1 << 14


def new_world(
    config: Config, network: Network, workload: Workload, rule: NativeRule, keep_updates: bool
) -> World:
    policy = policy_of(config[RecoverySettings], PS_PER_SECOND)
    flows = _flows(network, workload)
    triggers, waiting = _triggers(workload)
    no_bitmaps = np.zeros((0, words_for(policy.window)), np.uint32)
    world = World(
        setup=_setup(config, network, rule, keep_updates),
        progress=new_table(Progress, 1),
        policy=policy,
        agenda=new_agenda(),
        nodes=network.nodes.copy(),
        ports=network.ports.copy(),
        routes=network.routes,
        choices=network.choices,
        distances=network.distances,
        packets=new_table(Packet, 0),
        packet_bitmaps=no_bitmaps,
        flows=flows,
        triggers=triggers,
        waiting=waiting,
        connections=new_table(Connection, 1),
        senders=new_table(Sender, 1),
        rings=new_table(Sent, 1, policy.window),
        receivers=new_table(Receiver, 1),
        bitmaps=no_bitmaps,
        rule_states=np.zeros((0, rule.state_words), np.int64),
        rule_context=rule.context,
        updates=np.zeros((KEPT_UPDATES, UPDATE_WORDS), np.int64),
        rtt_bins=np.zeros(RTT_BINS, np.int64),
    )
    world = with_room(world)
    progress, timed = world.progress[0], triggers[-1]
    progress.flows_left = len(flows)
    if timed.released > timed.next:
        progress.now = progress.closed_at = flows[waiting[timed.next]].not_before
        schedule(world.agenda, progress.now, RELEASE, len(triggers) - 1)
    return world


def with_room(world: World) -> World:
    """The same world, with each table that could run out doubled."""
    progress = world.progress[0]
    if progress.free_packet == NONE:
        if len(world.packets) >= MAX_PACKETS:
            raise InputError(
                f"the fabric holds its limit of {MAX_PACKETS:,} packets: "
                "lower fabric.buffer or swift.max_cwnd"
            )
        first, rows = len(world.packets), max(2 * len(world.packets), FIRST_ROWS)
        world = world._replace(
            packets=_with_free_rows(world.packets, new_table(Packet, rows), first, rows),
            packet_bitmaps=_lengthened(world.packet_bitmaps, rows),
        )
        progress.free_packet = first
    if progress.free_connection == NONE:
        first = len(world.connections) - 1
        if first * world.policy.window >= MAX_WINDOW_PLACES:
            raise InputError(
                f"{first:,} flows run at once, which is the limit: "
                "start fewer together, or lower recovery.window"
            )
        end = max(2 * first, FIRST_ROWS)
        rows = end + 1  # the last stays as new
        world = world._replace(
            connections=_with_free_rows(world.connections, new_table(Connection, rows), first, end),
            senders=grown(world.senders, new_table(Sender, rows)),
            rings=_lengthened(world.rings, rows),
            receivers=grown(world.receivers, new_table(Receiver, rows)),
            bitmaps=_lengthened(world.bitmaps, rows),
            rule_states=_lengthened(world.rule_states, rows),
        )
        progress.free_connection = first
    if entries_needed(world) > len(world.agenda.entries):
        world = world._replace(agenda=with_entries(world.agenda, 2 * entries_needed(world)))
    return world


def new_agenda() -> Agenda:
    marks = np.zeros(MARK_WORDS, np.int64)
    return Agenda(new_table(Cursor, 1), new_table(Entry, 0), new_table(Slot, SLOTS), marks)


def with_entries(agenda: Agenda, rows: int) -> Agenda:
    cursor, first = agenda.cursor[0], len(agenda.entries)
    entries = _with_free_rows(agenda.entries, new_table(Entry, rows), first, rows)
    entries[-1].next, cursor.free = cursor.free, first
    return agenda._replace(entries=entries)


def _lengthened(table: Any, rows: int) -> Any:
    return grown(table, np.zeros((rows, *table.shape[1:]), table.dtype))


def _with_free_rows(table: Any, larger: Any, first: int, end: int) -> Any:
    larger = grown(table, larger)
    larger["next"][first : end - 1] = np.arange(first + 1, end)
    return larger


def _setup(config: Config, network: Network, rule: NativeRule, keep_updates: bool) -> Any:
    run, fabric, swift = config[RunSettings], config[FabricSettings], config[SwiftSettings]
    table = new_table(Setup, 1)
    setup: Setup = table[0]
    setup.switches, setup.seed = network.switches, run.seed
    setup.mtu, setup.header = fabric.mtu, fabric.header
    setup.buffer_alpha = fabric.buffer_alpha
    setup.ecn_threshold, setup.ecn_ramp = fabric.ecn_threshold, fabric.ecn_ramp
    setup.ecn_chance = fabric.ecn_chance
    setup.receiver_delay = picoseconds(fabric.receiver_delay)
    if fabric.receiver_rate:
        setup.receiver_ps_per_byte = 8 * PS_PER_SECOND / fabric.receiver_rate
    if run.first_window != "rule":
        sharers = config[WorkloadSettings].incast if run.first_window == "share" else 1
        setup.first_share = 1 / max(sharers, 1)
        setup.largest_first_window = round(swift.max_cwnd * ONE_PACKET)
    setup.ps_per_tick = swift.tick * PS_PER_SECOND
    setup.ticks_per_ps = 1 / setup.ps_per_tick
    setup.ps_per_cycle = PS_PER_SECOND / swift.clock
    setup.time_mask, setup.rule = rule.time_mask, rule.function.address
    setup.keep_updates = keep_updates
    return table


def _flows(network: Network, workload: Workload) -> Any:
    given, flows = workload.flows, new_table(Flow, len(workload.flows))
    flows["src"], flows["dst"] = network.host_rows(given["src"]), network.host_rows(given["dst"])
    flows["not_before"] = given["start_ps"]
    for column in ("bytes", "when_sent", "when_received"):
        flows[column] = given[column]
    return flows


def _triggers(workload: Workload) -> tuple[Any, Any]:
    """The workload's triggers and one more, already fired, for the flows that wait for none."""
    given = workload.triggers
    waits_for = workload.flows["waits_for"]
    holder = np.where(waits_for == NO_TRIGGER, len(given), waits_for)
    waiting = np.lexsort((workload.flows["start_ps"], holder))
    held = np.bincount(holder, minlength=len(given) + 1)
    triggers = new_table(Trigger, len(given) + 1)
    triggers["end"] = np.cumsum(held)
    triggers["next"] = triggers["released"] = triggers["end"] - held
    triggers["needs"][:-1], triggers["one_by_one"][:-1] = given["needs"], given["one_by_one"]
    triggers["released"][-1] = len(waiting)
    return triggers, waiting
