"""The host interface alone, for longer than cocotb can run it: whole laps, and long delays."""

import random
import struct
from collections import deque

import pytest

from lightpace.defs.nic import verbs
from lightpace.defs.nic.verbs import MAX_RING_BITS, Doorbell, Opcode, QueueOp, RingOp
from lightpace.host.driver import Driver
from lightpace.sim.rtl.simulation import Simulation
from tb.lib.parts import HOST_INTERFACE
from tb.verbs.suite import SMALL

pytestmark = pytest.mark.slow
LAP = 1 << verbs.INDEX_BITS
CONNECTION, QUEUE = 5, 22
RING_AT, QUEUE_AT = 0x5555_FFFF_EAC0, 0xAAAA_FFFF_D540
COMPLETION = struct.Struct("<8xHHBBxB")
"""Connection, index, status, flags and phase."""


class Host:
    """One send ring and its queue, both of ``2 ** bits`` entries, with a memory and a transport
    that answer at once. It checks every address that is read, and every completion."""

    def __init__(self, bits=MAX_RING_BITS):
        self.sim = sim = Simulation.of(HOST_INTERFACE, SMALL, hostile_ram=True)
        self.driver = driver = Driver(sim, verbs.host_registers(SMALL))
        self.posted, self.written, self.entries = 0, 0, 1 << bits
        driver.write("address", QUEUE_AT)
        driver.write("queue", number=QUEUE, op=QueueOp.SET_UP, size=bits)
        driver.write("address", RING_AT)
        for op in (RingOp.SET_UP, RingOp.START):
            driver.write("ring", connection=CONNECTION, op=op, size=bits, queue=QUEUE)
        sim["transport_m_sent_connection"], sim["transport_m_sent_tag"] = CONNECTION, 1
        sim["m_axi_rlast"] = 1

    def free(self, kind, index=None):
        index = self.written if index is None else index
        self.driver.write("doorbell", kind=kind, number=QUEUE, index=index % LAP)

    def send(self, count):
        """Returns when memory has answered the last completion."""
        sim, pins, size = self.sim, self.sim.pins.data, SMALL.bus_bytes
        read, self.posted = self.posted, self.posted + count
        self.driver.write("doorbell", number=CONNECTION, index=self.posted % LAP)
        takers = [f"m_axi_{name}ready" for name in ("ar", "aw", "w")] + ["transport_s_send_ready"]
        ar, r, r_taken, aw, w, b, work, done, done_taken = map(
            sim.word,
            [
                f"m_axi_{name}"
                for name in ("arvalid", "rvalid", "rready", "awvalid", "wvalid", "bvalid")
            ]
            + [f"transport_{name}" for name in ("s_send_valid", "m_sent_valid", "m_sent_ready")],
        )
        asked, addressed, held, beat = deque(), self.written, 0, sim.octets("m_axi_rdata")
        for name in takers:
            sim[name] = 1
        for _ in range(20 * count + 100):
            pins[r], pins[done] = bool(asked), held > 0
            if asked:
                beat[:] = asked[0]
            sim.step(sim.handle)
            if asked and pins[r_taken]:
                asked.popleft()
            if pins[ar]:
                address = RING_AT + read % self.entries * verbs.REQUEST_BYTES
                assert sim["m_axi_araddr"] == address & -size
                request = struct.pack("<6xH11xB3xB8x", read % LAP, Opcode.SEND, 1)
                asked.append((bytes(address % size) + request).ljust(size, b"\0"))
                read += 1
            held += pins[work] - (pins[done] & pins[done_taken])
            if pins[aw]:
                address = QUEUE_AT + addressed % self.entries * verbs.COMPLETION_BYTES
                assert sim["m_axi_awaddr"] == address & -size
                addressed += 1
            if pins[w]:
                self._check_completion()
            elif self.written == self.posted:
                break
            pins[b] = pins[w]
        assert self.written == self.posted
        for name in (*takers, "m_axi_bvalid"):
            sim[name] = 0

    def _check_completion(self):
        lap, slot = divmod(self.written, self.entries)
        lane = (QUEUE_AT + slot * COMPLETION.size) % SMALL.bus_bytes
        told = COMPLETION.unpack_from(self.sim.octets("m_axi_wdata"), lane)
        assert told == (CONNECTION, self.written % LAP, 0, 0, 1 - lap % 2)
        self.written += 1

    def is_raised_after(self, cycles):
        self.sim.run(cycles)
        return self.sim["irq"]


@pytest.mark.parametrize("bits", range(1, MAX_RING_BITS))
def test_a_ring_and_a_queue_of_each_size_go_round(bits):
    host = Host(bits)
    for count in (host.entries - 1, 1, min(host.entries - 1, 40)):
        host.send(count)
        host.free(Doorbell.CONSUMED)
        host.free(Doorbell.CONSUMED, host.written - 1)
    assert host.driver.read("bad_doorbells") == 3, "an index never goes back"


def test_the_largest_ring_and_queue_go_round_as_their_indices_wrap():
    host, rng = Host(), random.Random(1)
    counts = [host.entries - 1, *(0x2AAA >> n for n in range(12)), 2, 0x3333, 0x1999, 0x3C3C]
    assert sum(counts) > LAP
    for count in counts:
        host.driver.write("queue", number=QUEUE, op=QueueOp.MODERATE, count=count, delay=0xFFFFFF)
        host.free(Doorbell.ARM)
        for more, raises in ((count - 1, 0), (1, 1)):
            host.send(more)
            assert host.is_raised_after(40) == raises
        host.driver.write("interrupts", 1 << QUEUE)
        host.free(Doorbell.CONSUMED, host.written - rng.randint(0, count))
        for bit in range(verbs.INDEX_BITS - 1):  # each is of what has not been written
            host.free(Doorbell.CONSUMED, host.written + (1 << bit))
    counted = {name: count for name, count in host.driver.counters().items() if count}
    assert counted == {
        **dict.fromkeys(("requests", "completions"), sum(counts)),
        "interrupts_raised": len(counts),
        "bad_doorbells": len(counts) * (verbs.INDEX_BITS - 1),
    }


def test_an_interrupt_comes_its_delay_after_the_first_completion():
    host, rng, latency = Host(), random.Random(2), 24
    delays = [rng.randrange(100 + (1 << bits), 100 + (2 << bits)) for bits in range(6, 19)]
    for delay in [*delays, *(1 << bit for bit in range(19, verbs.DELAY_BITS))]:
        host.driver.write("queue", number=QUEUE, op=QueueOp.MODERATE, count=9, delay=delay)
        host.free(Doorbell.ARM)
        host.send(1)
        if delay in delays:
            assert not host.is_raised_after(delay)
            assert host.is_raised_after(latency)
            host.driver.write("interrupts", 1 << QUEUE)
        else:  # too long to sit out
            assert not host.is_raised_after(3000)
