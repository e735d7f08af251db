"""A memory, a program and a stand-in transport around the host interface, with its model."""

import logging
import random
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import AxiBus, AxiMaster, AxiRam

from lightpace.defs.nic import verbs
from lightpace.defs.nic.settings import NicSettings
from lightpace.defs.nic.verbs import Doorbell, Flag, Opcode, Permission, QueueOp, RingOp, Status
from lightpace.defs.transport.work import Status as Transport
from lightpace.host.verbs.memory import pack, unpack
from tb.lib.axil import CocotbBus
from tb.lib.dut import bench_settings, start, wait_until
from tb.lib.streams import StreamDriver, StreamMonitor

SETTINGS = bench_settings(NicSettings)
MAP = verbs.host_registers(SETTINGS)
TOP = 1 << 48
CHANNELS = ("ar", "r", "aw", "w", "b")
_OUTCOME = ("verb_is_write", "verb_has_immediate", "verb_immediate")
_WORK = ("connection", "address", "length", "tag", *_OUTCOME, "verb_key", "verb_address")
_DONE = ("connection", "tag", "status")


class Region(NamedTuple):
    key: int
    domain: int
    permissions: int
    start: int
    length: int


def verdict(regions, domain, needs, key, address, length):
    """The model of an access, from the manual."""
    if not length:
        return Status.OK
    region = regions.get(key % SETTINGS.regions)
    if not region or (region.key, region.domain) != (key, domain) or needs & ~region.permissions:
        return Status.BAD_KEY
    is_inside = region.start <= address and address + length <= region.start + region.length
    return Status.OK if is_inside else Status.BAD_RANGE


@dataclass
class Ring:
    connection: int
    is_receive: int
    base: int
    bits: int
    queue: int
    posted: int = 0
    has_failed: bool = False
    was_refused: bool = False
    closed_from: int | None = None
    """The first request that the transport turns away, as it does for a closed connection."""
    work: deque = field(default_factory=deque)
    """What the transport is yet to be given."""
    held: deque = field(default_factory=deque)
    owed: dict = field(default_factory=dict)
    """Completions, by index."""
    heard: list = field(default_factory=list)


@dataclass
class Queue:
    base: int
    bits: int
    consumed: int = 0


def somewhere():
    """A ring's place. Two are all but certain to lie apart."""
    return random.randrange(0, TOP - (1 << 20), verbs.RING_ALIGNMENT)


class Surroundings:
    async def open(self, dut):
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)
        self.dut, self.bus = dut, CocotbBus(dut)
        self.regions, self.domains, self.rings, self.queues = {}, {}, {}, {}
        self.counted, self.is_completing, self.completed = defaultdict(int), True, 0
        for name, _ in dut._items():
            if name.startswith(("transport_write_", "transport_access_")):
                dut[name].value = 0
        await start(dut)
        self.memory = AxiRam(AxiBus.from_prefix(dut, "m_axi"), dut.clk, dut.rst, size=TOP)
        self.payloads = AxiMaster(AxiBus.from_prefix(dut, "transport_m_axi"), dut.clk, dut.rst)
        self._done = [
            StreamDriver(dut, "transport_m_sent", _DONE, 0.8),
            StreamDriver(dut, "transport_m_received", (*_DONE, "length", *_OUTCOME), 0.8),
        ]
        self.takers = [
            StreamMonitor(dut, name, _WORK, 0.7, lambda work, n=n: self._take(n, work))
            for n, name in enumerate(("transport_s_send", "transport_s_receive"))
        ]
        cocotb.start_soon(self._complete())
        cocotb.start_soon(self._watch())
        return self

    async def _watch(self):
        """A payload's burst reaches memory unchanged, and a ring's is one aligned word. Also counts
        the sends that the transport has ``completed``."""

        def taken(channel):
            if dut[f"{channel}valid"].value and dut[f"{channel}ready"].value:
                return int(dut[f"{channel}addr"].value), int(dut[f"{channel}len"].value)
            return None

        dut, passing = self.dut, {"m_axi_ar": deque(), "m_axi_aw": deque()}
        while True:
            await RisingEdge(dut.clk)
            if dut.transport_m_sent_valid.value and dut.transport_m_sent_ready.value:
                self.completed += 1
            for channel, bursts in passing.items():
                if burst := taken(channel):
                    if bursts and burst == bursts[0]:
                        bursts.popleft()
                    else:
                        assert (burst[0] % SETTINGS.bus_bytes, burst[1]) == (0, 0), burst
                if burst := taken(f"transport_{channel}"):
                    bursts.append(burst)

    def channel(self, name):
        """The memory's."""
        side = self.memory.read_if if name in ("ar", "r") else self.memory.write_if
        return getattr(side, f"{name}_channel")

    def stall_memory(self, chance):
        for name in CHANNELS:
            self.channel(name).set_pause_generator(iter(lambda: random.random() < chance, None))

    async def write(self, name, value=0, **fields):
        register = MAP[name]
        value = register.pack(value, **fields)
        for word in range(register.words):
            await self.bus.write(register.offset + 4 * word, value >> 32 * word & 0xFFFFFFFF)

    async def read(self, name):
        return await self.bus.read(MAP[name].offset)

    async def register(self, entry, domain, permissions):
        key = random.getrandbits(24) & -SETTINGS.regions | entry
        length = random.getrandbits(random.choice([12, 34, 48])) + 1
        region = Region(key, domain, permissions, random.randrange(TOP - length), length)
        await self.write("address", region.start)
        await self.write("length", length)
        await self.write("region", key=key, domain=domain, permissions=permissions, valid=1)
        self.regions[entry] = region
        return region

    async def set_up_queue(self, number, bits):
        self.queues[number] = Queue(somewhere(), bits)
        await self.write("address", self.queues[number].base)
        await self.write("queue", number=number, op=QueueOp.SET_UP, size=bits)

    async def set_up_ring(self, connection, is_receive, bits, queue, domain=0):
        ring = Ring(connection, is_receive, somewhere(), bits, queue)
        self.rings[connection, is_receive], self.domains[connection] = ring, domain
        await self.write("address", ring.base)
        await self.command(ring, RingOp.SET_UP, size=bits, queue=queue, domain=domain)
        await self.command(ring, RingOp.START)
        return ring

    async def command(self, ring, op, **fields):
        named = {"connection": ring.connection, "is_receive": ring.is_receive}
        await self.write("ring", **named, op=op, **fields)

    async def ring_bell(self, ring, index=None):
        index = ring.posted if index is None else index
        await self.write("doorbell", kind=ring.is_receive, number=ring.connection, index=index)

    def post(self, ring, **given):
        """Writes a request, and notes what the model says must come of it."""
        kind = Opcode.RECEIVE if ring.is_receive else Opcode.SEND
        request = defaultdict(int, {"opcode": kind, "index": ring.posted, "signaled": 1} | given)
        slot = ring.base + ring.posted % (1 << ring.bits) * verbs.REQUEST_BYTES
        self.memory.write(slot, pack(verbs.REQUEST, **request))
        status = Status.FLUSHED if ring.has_failed else self._judge(ring, request)
        if status == Status.OK:
            ring.work.append((ring.posted, request))
        else:
            self.counted["bad_requests"] += not ring.has_failed
            ring.owed[ring.posted], ring.has_failed = (status, ring.is_receive, 0, 0), True
        ring.posted += 1

    def _judge(self, ring, request):
        if request["index"] != ring.posted or not request["opcode"]:
            return Status.BAD_INDEX
        known = [kind for kind in Opcode if (kind == Opcode.RECEIVE) == ring.is_receive]
        if request["opcode"] not in known or request["length"] >= 1 << 30:
            return Status.BAD_REQUEST
        needs, domain = Permission.LOCAL_WRITE * ring.is_receive, self.domains[ring.connection]
        return verdict(
            self.regions, domain, needs, *(request[n] for n in ("key", "address", "length"))
        )

    def _take(self, is_receive, work):
        ring = self.rings[work["connection"], is_receive]
        index, request = ring.work.popleft()
        name = Opcode(request["opcode"]).name
        is_write, has_immediate = "WRITE" in name, "IMMEDIATE" in name
        assert work == {
            **{key: request[key] for key in ("address", "length")},
            **{"connection": ring.connection, "tag": bool(is_receive or request["signaled"])},
            **{"verb_is_write": is_write, "verb_has_immediate": has_immediate},
            "verb_immediate": request["immediate"] * has_immediate,
            "verb_key": request["remote_key"] * is_write,
            "verb_address": request["remote_address"] * is_write,
        }
        self.counted["requests"] += 1
        if ring.closed_from is not None and index >= ring.closed_from:
            status = random.choice([Transport.NOT_OPEN, Transport.QUEUE_FULL])
            outcome = dict.fromkeys(("length", *_OUTCOME), 1)
            self._done[is_receive].append(work | outcome | {"status": status})
            return
        ring.held.append((index, work["tag"]))
        assert len(ring.held) <= SETTINGS.messages

    async def _complete(self):
        while True:
            await ClockCycles(self.dut.clk, 2)
            waiting = [ring for ring in self.rings.values() if ring.held and self.is_completing]
            for ring in random.sample(waiting, min(len(waiting), 2)):
                index, tag = ring.held.popleft()
                status = random.choice([Status.OK] * 20 + [s for s in Status if s < 8])
                done = {"connection": ring.connection, "tag": tag, "status": status}
                if status == Status.REMOTE_ERROR:
                    status, ring.was_refused = Status.FLUSHED if ring.was_refused else status, True
                owed = (status, ring.is_receive, 0, 0)
                if ring.is_receive:
                    told = [random.getrandbits(bits) for bits in (30, 1, 1, 32)]
                    done |= dict(zip(("length", *_OUTCOME), told, strict=True))
                    flags = Flag.RECEIVED | Flag.WAS_WRITE * told[1] | Flag.HAS_IMMEDIATE * told[2]
                    owed = owed if status else (status, flags, told[0], told[3])
                if tag or status:
                    ring.owed[index] = owed
                self._done[ring.is_receive].append(done)

    def unread(self, number):
        queue, found = self.queues[number], []
        while len(found) < 1 << queue.bits:
            lap, slot = divmod(queue.consumed + len(found), 1 << queue.bits)
            octets = self.memory.read(
                queue.base + slot * verbs.COMPLETION_BYTES, verbs.COMPLETION_BYTES
            )
            if (entry := unpack(verbs.COMPLETION, octets))["phase"] == lap % 2:
                break
            found.append(entry)
        return found

    async def poll(self, number, kind=Doorbell.CONSUMED):
        found, queue = self.unread(number), self.queues[number]
        for entry in found:
            ring = self.rings[entry["connection"], entry["flags"] & Flag.RECEIVED]
            assert ring.queue == number
            told = tuple(entry[name] for name in ("status", "flags", "length", "immediate"))
            ring.heard.append((entry["index"], told))
        queue.consumed += len(found)
        self.counted["completions"] += len(found)
        if found or kind == Doorbell.ARM:
            await self.write("doorbell", kind=kind, number=number, index=queue.consumed)
        return found

    async def settle(self):
        """Every ring has then been told what the model owes it, in order."""
        rings = self.rings.values()
        await wait_until(
            self.dut, lambda: not any(r.work or r.held for r in rings), 9000, stride=20
        )
        for _ in range(60):
            await ClockCycles(self.dut.clk, 40)
            for number in self.queues:
                await self.poll(number)
            if all(len(ring.heard) >= len(ring.owed) for ring in rings):
                break
        await ClockCycles(self.dut.clk, 40)
        for ring in rings:
            assert ring.heard == sorted(ring.owed.items()), (ring.connection, ring.is_receive)
