"""Each core against its golden model, at whatever settings. A new core may add a line."""

import random
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np

from lightpace.defs.config import Config
from lightpace.defs.int.settings import IntSettings
from lightpace.defs.int.wire import Hop
from lightpace.defs.nic.settings import NicSettings
from lightpace.defs.ocs.settings import OcsSettings
from lightpace.defs.pacer.settings import TIME_BITS
from lightpace.defs.transport.settings import TransportSettings
from lightpace.host.pacer_axis import PacerAxisDriver
from lightpace.host.transport import Peer
from lightpace.host.verbs import Device, DmaMemory
from lightpace.sim.bench.egress import experiments
from lightpace.sim.bench.int.checks import random_run, with_int
from lightpace.sim.bench.swift.soak import soak as soak_swift
from lightpace.sim.bench.transport.soak import soak as soak_transport
from lightpace.sim.models.int.report import unpack_report
from lightpace.sim.optics.plant import Plant
from lightpace.sim.rigs import multipath as balancer
from lightpace.sim.rigs.int.engines import REPORTING_LOAD, RtlRole
from lightpace.sim.rigs.int.traffic import sized_frame
from lightpace.sim.rigs.nic.nodes import Host
from lightpace.sim.rigs.ocs.switch import SimulatedSwitch
from lightpace.sim.rigs.pacer.rtl import run_rtl
from lightpace.sim.rigs.pacer.traffic import Rates, Traffic
from lightpace.sim.rigs.transport.endpoint import ENDPOINT
from lightpace.sim.rtl.axis import pump_frames
from lightpace.sim.rtl.cable import Cable
from lightpace.sim.rtl.designs import cached_design
from lightpace.sim.rtl.loop import Bench
from lightpace.sim.rtl.memory import AxiMemory
from lightpace.sim.rtl.ports import FramePort
from lightpace.sim.rtl.simulation import Simulation
from lightpace.sim.rules import rule_for
from lightpace.sim.runs.engine import Engine
from lightpace.sim.runs.swift.stimulus import random_events, random_flows
from tb.extremes.checks import ALL_ONES, QuickSimulation, with_values_at_reset
from tb.swift.coalescing import run_checked


@contextmanager
def on_warm(subject):
    """The long runs build their own simulations. Hand them this one, fresh from a warm reset."""
    with mock.patch.object(Simulation, "of", lambda *_, **__: subject.warm()):
        yield


def pacer(settings):
    rng = np.random.default_rng(1)
    busy = rng.choice([0, 1, settings.flows // 2, settings.flows - 1], 2000)
    flow = np.concatenate([np.arange(settings.flows), busy]).astype(np.int32)
    length = rng.choice([0, 60, 1514], len(flow)).astype(np.int32)
    traffic = Traffic(2 * np.arange(len(flow)), flow, length)
    rates = Rates([40e9] * (settings.flows - 1) + [10e9], 0, settings.burst)
    now = 2**TIME_BITS - settings.table_depth - len(flow)
    run = run_rtl(traffic, rates, settings, now=now)
    assert run.verdict().first_mismatch is None, run.verdict().first_mismatch
    assert run.counters["departed"] == len(traffic)


def pacer_axis(settings):
    sim, rng = Simulation.of(None, settings), random.Random(1)
    sim.run(settings.table_depth)
    driver = PacerAxisDriver(sim, settings)
    longest = settings.max_frame
    sizes = [longest, longest + 1, *(rng.randint(4, min(longest, 3000)) for _ in range(300))]
    frames = [n.to_bytes(4) + rng.randbytes(size - 4) for n, size in enumerate(sizes)]
    flows = np.array([rng.choice([0, settings.flows - 1]) for _ in frames])
    options = {"offer_chance": 0.6, "ready_chance": 0.8, "quiet_cycles": 1000}
    left = pump_frames(sim, "s_axis", frames, ["m_axis"], {"tid": flows}, **options)["m_axis"]
    for flow in set(flows):
        wanted = [f for f, n in zip(frames, flows, strict=True) if n == flow and len(f) <= longest]
        assert [frame for frame in left.data if flows[int.from_bytes(frame[:4])] == flow] == wanted
    assert (driver.read("dropped_long"), driver.read("used_bytes")) == (1, 0)


def int_role(role, settings):
    problems, totals = random_run(role, settings, frames=1200, seed=1, batch=300)
    assert not problems, problems[0]
    assert totals["frames"] == 1200


def int_numbers_wrap(subject):
    """The sink numbers its reports and its frames outside the registers."""
    late, settings = copy(subject), IntSettings(width=subject.settings.width)
    late.design = with_values_at_reset(subject.design, {"sequence": ALL_ONES, "number": ALL_ONES})
    frames = with_int([sized_frame(100, random.Random(seed)) for seed in range(3)], settings)
    with on_warm(late):
        sink = RtlRole("sink", settings)
    reports = sink.run(frames, [Hop()] * 3, offer_chance=REPORTING_LOAD).reports
    assert [unpack_report(report).sequence for report in reports] == [2**22 - 1, 0, 1]
    records = sink.ports["m_axis_records"]
    assert records.beats["tuser"][records.first].tolist() == [2**16 - 1, 0, 1]


def swift(settings):
    if settings.coalesce:  # the responses then depend on the events' timing
        rng = np.random.default_rng(1)
        rows = random_events(rng, random_flows(rng, settings.flows, 3000))
        assert run_checked(settings, rule_for("swift"), rows)[2]["coalesced"]
        return
    result = soak_swift(settings, events=3000, seed=1)
    assert not result.mismatches, result.first_mismatch


def multipath(settings):
    pair = balancer.soak(settings, events=8000, seed=1)
    assert not pair.mismatches, pair.first_mismatch


def egress(settings):
    result = experiments.soak(replace(settings, watchdog=0), settings, frames=500, seed=1)
    assert result.delivered and not result.mismatches, result


def transport(settings):
    """Two whole endpoints of these sizes. Their users need the usual tags, addresses and timers."""
    sizes = ("connections", "window", "messages", "mtu", "width")
    settings = TransportSettings(**{key: getattr(settings, key) for key in sizes})
    with mock.patch.object(Simulation, "OPTIMISATION", QuickSimulation.OPTIMISATION):
        design = cached_design(ENDPOINT, settings, hostile_ram=True)
        totals = soak_transport(design, settings, packets=1000, seed=1)
    assert totals["retransmits"] and not totals["failures"], totals


def nic(settings):
    """One NIC sends to itself over a cable, with the usual values in its registers."""
    keys = ("connections", "window", "messages", "mtu", "width", "address_bits", "tag_bits")
    keys += ("telemetry_bits", "clock", "cc_tick", "cc", "paths", "slots", "receive_buffer")
    sizes = {key: getattr(settings, key) for key in keys}
    config = Config({"nic": sizes | {"rate": 10e9, "pfc": False}})
    sim, length = Simulation.of(None, settings), 30_001
    message = random.Random(1).randbytes(length)
    cable = Cable(None, None, 10e9 / 8 / settings.clock, delay=100)
    if settings.host:
        return _write_by_verbs(sim, config, message)
    host = Host(sim, AxiMemory(sim, message.ljust(1 << 16, b"\0"), latency=20), cable, cable)
    host.driver.configure(config, path_table=False)
    host.driver.set_addresses(mac := "02:00:00:00:00:01", ip := "2001:db8::1")
    ends = (0, settings.connections - 1)
    for ours, theirs in (ends, ends[::-1]):
        host.driver.open(ours, Peer(mac=mac, ip=ip, connection=theirs, incarnation=1))
    host.post("s_receive", ends[1], length, length)
    host.post("s_send", ends[0], 0, length)
    Bench([sim], host.parts).run_until(lambda: len(host.completions) == 2, 300_000)
    assert [completion.status for completion in host.completions] == [0, 0]
    assert bytes(host.memory.contents[length : 2 * length]) == message


def _write_by_verbs(sim, config, message):
    def wait():
        bench.run(64)
        return bench.now / config[NicSettings].clock

    memory = AxiMemory(sim, bytes(1 << 16), latency=20)
    ports = (FramePort(sim, name) for name in ("m_axis", "s_axis"))
    bench = Bench([sim], [memory, Cable(*ports, 10e9 / 8 / config[NicSettings].clock, delay=100)])
    with Device(sim, DmaMemory(memory.contents), wait) as device:
        device.nic.configure(config, path_table=False)
        device.nic.set_addresses("02:00:00:00:00:01", "2001:db8::1")
        source, target = (device.register(len(message), remote_write=True) for _ in range(2))
        source.bytes[:], queue = message, device.create_cq(3)
        pair = device.create_qp(queue, sends=1, receives=1)
        pair.connect(pair.address)
        pair.post_receive()
        pair.post_write(source, target, immediate=7)
        assert [done.status for done in queue.wait(2, timeout=3e-3)] == [0, 0]
        assert target.bytes == message


def ocs_ctrl(settings):
    def usual_plant(_, *others):  # no mirror is made for a bias of 1 V
        return Plant(OcsSettings(ports=settings.ports), *others)

    with mock.patch(f"{SimulatedSwitch.__module__}.Plant", usual_plant):
        switch = SimulatedSwitch(Config({"ocs": settings.as_dict()}), Engine.BOTH)
    if settings.supply_settle + settings.dac_reset_wait < 0.01:
        switch.start(np.full((settings.ports, settings.ports, 4), settings.max_drive_volts / 2))
        switch.driver.connect(settings.ports, 1)
    else:
        switch.driver.update("control", enable=1)
    switch.advance(2e-3)
    assert not switch.mismatches, switch.first_mismatch


WORKOUTS = {
    "pacer": pacer,
    "pacer-axis": pacer_axis,
    **{f"int-{role}": partial(int_role, role) for role in ("source", "transit", "sink")},
    "swift": swift,
    "multipath": multipath,
    "egress": egress,
    "transport": transport,
    "nic": nic,
    "ocs-ctrl": ocs_ctrl,
}
OTHER_WRAPS = {"int-sink": int_numbers_wrap}
