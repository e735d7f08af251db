"""Programs against two simulated NICs. Each test finds them as the last one left them."""

import contextlib
import dataclasses
import random
import runpy
from pathlib import Path

import numpy as np
import pytest

from lightpace.defs.errors import InputError
from lightpace.defs.nic.verbs import REQUEST_BYTES, Doorbell
from lightpace.host.transport import Peer
from lightpace.host.verbs import Opcode, QueueFullError, Span, Status
from lightpace.sim.rigs.nic.cluster import Cluster
from tb.lib.data import EXAMPLES
from tb.verbs.rig import BYTES, CONFIG, connected, end, outcomes

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shared():
    return Cluster(2, CONFIG, memory_bytes=1 << 20)


@pytest.fixture
def cluster(shared):
    random.seed(1)
    yield shared
    shared.loss = 0
    for memory in shared.memories:
        memory.state["stall"] = memory.state["write_error"] = memory.state["read_error"] = 0
        memory.state["writes_from"] = 0


@pytest.fixture
def devices(cluster):
    with cluster.device(0) as first, cluster.device(1) as second:
        yield first, second


def assert_healthy(a, b):
    b.qp.post_receive(b.region[:100], id="in")
    a.qp.post_send(a.region[:100], id="out")
    assert outcomes(a.cq, 1) + outcomes(b.cq, 1) == [("out", "OK"), ("in", "OK")]
    assert b.region.bytes[:100] == a.region.bytes[:100]


def test_the_c_example_runs(cluster, capfd):
    assert cluster.run_c(EXAMPLES / "nic" / "ping.c") == 0
    assert "10000 bytes came back, with the immediate value 42" in capfd.readouterr().out


def test_the_c_library_on_a_bad_day(cluster):
    assert cluster.run_c(Path(__file__).with_name("bad_day.c")) == 0


def test_the_example_sums_among_four():
    all_reduce = runpy.run_path(str(EXAMPLES / "nic" / "all_reduce.py"))["all_reduce"]
    arrays = list(np.random.default_rng(1).integers(0, 999, (4, 4001)).astype(np.float32))
    for total in all_reduce(Cluster(4, CONFIG, memory_bytes=1 << 18), arrays):
        assert (total == sum(arrays)).all()


@pytest.mark.parametrize(("loss", "stall"), [(0, 0), (0.04, 0.3)])
def test_every_kind_of_message_is_there_when_it_completes_and_no_other_byte_changes(
    cluster, devices, loss, stall
):
    a, b = connected(*devices, entries=31, sends=8, receives=8)
    cluster.loss = loss
    for memory in cluster.memories:
        memory.state["stall"] = stall
    expected, at, plan = bytearray(b.region.bytes), 0, []
    for _ in range(70):
        length, start = random.choice([0, 1, 63, 1024, 1025, 2500]), random.randrange(5000)
        immediate = random.choice([None, random.getrandbits(32)])
        plan.append((a.region[start:][:length], at := at + 3, random.random() < 0.6, immediate))
        expected[at : at + length] = a.region.bytes[start : start + length]
        at += length
        if at > BYTES - 3000:
            break
    heard = [
        n for n, (_, _, is_write, value) in enumerate(plan) if not is_write or value is not None
    ]
    told = [n for n in range(len(plan)) if n % 3 or n == len(plan) - 1]
    to_send, to_receive = list(range(len(plan))), list(heard)
    while told or heard:
        try:
            while to_receive:
                message, place, is_write, _ = plan[to_receive[0]]
                room = b.region[place:][: 0 if is_write else message.length + 2]
                b.qp.post_receive(room, id=to_receive[0])
                to_receive.pop(0)
        except QueueFullError:
            pass
        try:
            while to_send:
                message, place, is_write, immediate = plan[n := to_send[0]]
                options = {"immediate": immediate, "id": n, "signaled": n in told}
                if is_write:
                    a.qp.post_write(message, b.region[place:], **options)
                else:
                    a.qp.post_send(message, **options)
                to_send.pop(0)
        except QueueFullError:
            pass
        assert cluster.wait() < 1
        for done, order in [(c, told) for c in a.cq.poll()] + [(c, heard) for c in b.cq.poll()]:
            assert (done.id, done.status) == (order.pop(0), Status.OK)
            message, place, is_write, immediate = plan[done.id]
            reach = place + message.length
            assert b.region.bytes[:reach] == expected[:reach], "it vouches for all before it"
            if done.is_receive:
                assert (done.length, done.immediate) == (message.length, immediate)
                assert (done.opcode == Opcode.WRITE_WITH_IMMEDIATE) == is_write
    assert b.region.bytes == expected


def test_a_write_behind_a_lost_packet_is_not_ok_until_memory_has_answered(cluster, devices):
    a, b = connected(*devices)
    cluster.memories[1].state["writes_from"] = cluster.bench.now + 6000
    frames, switch = [], cluster.uplinks[0]._on_frame
    cluster.uplinks[0]._on_frame = lambda now, frame: frames.append(frame)
    a.qp.post_write(a.region[:2000], b.region)
    cluster.bench.run_until(lambda: len(frames) == 2)
    cluster.uplinks[0]._on_frame = switch
    for frame in frames[::-1]:
        switch(cluster.bench.now, frame)
    assert outcomes(a.cq, 1) == [(0, "OK")] and b.region.bytes[:2000] == a.region.bytes[:2000]


BAD_SPANS = {
    "key": (lambda r: Span(r.address, 8, r.key ^ 0x100), "BAD_KEY"),
    "unused_entry": (lambda r: Span(r.address, 8, r.key | 15), "BAD_KEY"),
    "before": (lambda r: Span(r.address - 1, 8, r.key), "BAD_RANGE"),
    "past": (lambda r: Span(r.address + BYTES - 7, 8, r.key), "BAD_RANGE"),
    "wrapping": (lambda r: Span((1 << 48) - 4, 8, r.key), "BAD_RANGE"),
    "length": (lambda r: Span(r.address, 1 << 30, r.key), "BAD_REQUEST"),
}


def test_a_bad_request_fails_in_its_turn_and_harms_no_other_connection(devices):
    others, (a, b) = connected(*devices), connected(*devices, domain=1)
    foreign = {"domain": (lambda _: others[0].region[:8], "BAD_KEY")}
    for spoil, status in (BAD_SPANS | foreign).values():
        b.qp.post_receive(b.region[:8])
        a.qp.post_send(a.region[BYTES - 8 :], id=1, more=True)
        a.qp.post_send(spoil(a.region), id=2, signaled=False, more=True)
        a.qp.post_send(a.region[:8], id=3)
        assert outcomes(a.cq, 3) == [(1, "OK"), (2, status), (3, "FLUSHED")]
        a.qp.post_receive(spoil(a.region), id=4)
        assert outcomes(a.cq, 1) == [(4, status)]
        renew(a, b, domain=1)
    assert_healthy(*others)


def renew(*ends, **options):
    for each in ends:
        each.qp.destroy()
        each.qp = each.device.create_qp(each.cq, **options)
    for each, peer in zip(ends, ends[::-1], strict=True):
        each.qp.connect(peer.qp.address, cwnd=16)


def test_a_peers_write_touches_only_what_its_key_allows(cluster, devices):
    others, (a, b) = connected(*devices), connected(*devices, domain=1)
    private = b.device.register(64, domain=1)
    withdrawn = b.device.register(64, remote_write=True, domain=1)
    b.device.deregister(withdrawn)
    targets = [spoil(b.region) for name, (spoil, _) in BAD_SPANS.items() if name != "length"]
    for target in (*targets, private[:8], withdrawn[:8], others[1].region[:8]):
        written = int(cluster.memories[1].state["bytes_written"])
        a.qp.post_write(a.region[:8], target, signaled=False)
        assert outcomes(a.cq, 1) == [(0, "REMOTE_ERROR")]
        cluster.run(400)
        assert cluster.memories[1].state["bytes_written"] == written
        renew(a, b, domain=1)
    assert_healthy(*others)
    assert_healthy(a, b)


@pytest.mark.parametrize("loss", [0, 0.2])
def test_a_refusal_names_its_own_request_and_those_before_it_land(cluster, devices, loss):
    a, b = connected(*devices)
    cluster.loss = loss
    for start in range(0, 30_000, 10_000):
        good, bad = b.region[start:], Span(b.region.address, 8, b.region.key ^ 0x100)
        a.qp.post_write(a.region[:6000], good, id=0, more=True)
        a.qp.post_write(a.region[6000:9000], good[6000:], id=1, more=True)
        a.qp.post_write(a.region[:8], bad, id=2, more=True)
        a.qp.post_write(a.region[:8], good[9000:], id=3)
        assert outcomes(a.cq, 4) == list(enumerate(["OK", "OK", "REMOTE_ERROR", "FLUSHED"]))
        assert b.region.bytes[start:][:9000] == a.region.bytes[:9000]
        renew(a, b)


@pytest.mark.parametrize(("entries", "sends"), [(3, 64), (255, 4)])
def test_unsignaled_requests_never_fill_a_queue_or_a_ring_for_good(
    cluster, devices, entries, sends
):
    a, b = connected(*devices, entries=entries, sends=sends, receives=0)
    posted, seen, end_seconds = 0, [], cluster.seconds + 100e-6
    while not seen:
        with contextlib.suppress(QueueFullError):
            while posted < 20:
                a.qp.post_write(a.region[:1], b.region, id=posted, signaled=posted == 19)
                posted += 1
        assert cluster.wait() < end_seconds
        seen = a.cq.poll()
    assert [(done.id, done.status) for done in seen] == [(19, Status.OK)]


def test_a_bad_ring_index_is_reported(devices):
    others, (a, b) = connected(*devices), connected(*devices, sends=4)
    link = a.qp._link
    for index, wanted in ((5, 1), (-1, 1), (2, 2)):  # beyond the ring, backwards, never written
        link.ring(Doorbell.SEND, a.qp.connection, index)
        assert outcomes(a.cq, wanted) == [(None, "BAD_INDEX"), (None, "FLUSHED")][:wanted]
        renew(a, b, sends=4)
    a.qp.post_send(more=True)
    link.memory.view(a.qp.rings[0].address, REQUEST_BYTES)[19] = 99
    link.ring(Doorbell.SEND, a.qp.connection, 1)
    assert outcomes(a.cq, 1) == [(0, "BAD_REQUEST")]
    before = a.device.nic.read("host_bad_doorbells")
    for kind, number in ((Doorbell.SEND, 16), (Doorbell.RECEIVE, 15), (Doorbell.ARM, 32)):
        link.ring(kind, number, 1)
    link.ring(Doorbell.CONSUMED, others[0].cq.number, 1)
    assert a.device.nic.read("host_bad_doorbells") == before + 4
    assert_healthy(*others)


def test_an_overrun_queue_says_so_and_holds_up_no_other(cluster, devices):
    others, (a, _) = connected(*devices), connected(*devices, entries=1)
    a.cq.room = 99
    for n in range(6):
        a.qp.post_write(a.region[:1], Span(0, 1, 0), id=n)
    cluster.run(4000)
    assert_healthy(*others)
    assert [done.status == Status.OVERRUN for done in a.cq.poll()] == [False] * 3 + [True]


def test_memory_that_fails_gives_no_ok(cluster, devices):
    a, b = connected(*devices)
    b.qp.post_receive()
    cluster.memories[1].state["write_error"] = 1
    a.qp.post_write(a.region[:8], b.region, id=1)
    assert outcomes(a.cq, 1) == [(1, "MEMORY_ERROR")]
    cluster.memories[1].state["write_error"] = 0
    a.qp.post_write(a.region[:8], b.region[8:], immediate=1, id=2)
    assert outcomes(b.cq, 1) + outcomes(a.cq, 1) == [(0, "MEMORY_ERROR"), (2, "MEMORY_ERROR")]
    cluster.memories[0].state["read_error"] = 1
    a.qp.post_send(id=3)
    assert outcomes(a.cq, 1) == [(3, "RING_ERROR")]


def test_a_withdrawn_region_takes_no_write_that_was_under_way(cluster, devices):
    (a, b), memory = connected(*devices), cluster.memories[1]
    memory.state["writes_from"] = cluster.bench.now + 3000
    a.qp.post_write(a.region[:4096], b.region)
    cluster.run(1500)
    b.device.deregister(b.region)
    written = int(memory.state["bytes_written"])
    cluster.run(2500)
    assert memory.state["bytes_written"] == written


def test_interrupts_are_moderated_by_count_and_by_time(cluster, devices):
    (a, b), sim = connected(*devices), cluster.sims[0]

    def cycles_to_interrupt(writes):
        for _ in range(writes):
            a.qp.post_write(a.region[:8], b.region)
        start = cluster.bench.now
        while not sim["irq"] and cluster.bench.now < start + 6000:
            cluster.run(50)
        is_raised, cycles = sim["irq"], cluster.bench.now - start
        assert a.device.take_interrupts() == [a.cq] * is_raised
        assert len(a.cq.poll()) == writes
        cluster.run(50)
        return cycles if is_raised else None

    a.cq.arm()
    at_once = cycles_to_interrupt(1)
    assert cycles_to_interrupt(1) is None, "it has not been armed again"
    a.cq.moderate(count=3, delay=12e-6)
    a.cq.arm()
    assert cycles_to_interrupt(2) == pytest.approx(at_once + 3000, abs=150)
    a.cq.arm()
    assert cycles_to_interrupt(3) < at_once + 400


def test_a_full_ring_and_a_busy_region_are_refused_and_a_disconnection_flushes(devices):
    a = end(devices[0], receives=2)
    for n in range(2):
        a.qp.post_receive(a.region, id=n)
    with pytest.raises(QueueFullError, match="receive ring"):
        a.qp.post_receive(a.region)
    with pytest.raises(InputError, match="still uses the region"):
        a.device.deregister(a.region)
    a.qp.disconnect()
    assert outcomes(a.cq, 2) == [(0, "FLUSHED"), (1, "FLUSHED")]


def test_a_program_that_died_leaves_neither_access_nor_incarnation_to_the_next(cluster):
    old, peer = connected(cluster.device(0), cluster.device(1))
    old.qp.post_receive(old.region)
    device = cluster.device(0)
    written = int(cluster.memories[0].state["bytes_written"])
    peer.qp.post_write(peer.region[:8], old.region)
    cluster.run(2000)
    assert cluster.memories[0].state["bytes_written"] == written

    used = device.nic.query(0)["sender"]["incarnation"]
    with pytest.raises(InputError, match="may have had incarnation"):
        device.nic.open(
            0, Peer(mac="02:00:00:00:00:02", ip="192.0.2.2", connection=0, incarnation=used)
        )
    with device, cluster.device(1):
        new = end(device)
        new.qp.connect(dataclasses.replace(peer.qp.address, incarnation=used))
        assert device.nic.query(0)["sender"]["incarnation"] == used + 1
