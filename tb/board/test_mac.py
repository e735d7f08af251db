"""The MAC alone. `bench_inline.py` has it in the top level, against an outside peer."""

import itertools
import random
import zlib
from collections import Counter

import pytest
from amaranth import ClockDomain, Module
from amaranth.sim import Simulator
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import ARP, Dot1Q

from lightpace.defs.board.registers import MAX_FRAME_BYTES
from lightpace.defs.pacer_axis.flow_hash import hashed_flow
from lightpace.hdl.board.receiver import MAX_FLOW_BITS, MacReceiver
from lightpace.hdl.export.shells.classifier import Classifier
from lightpace.hdl.lib.streams import axis_layout
from lightpace.sim.models.flow_hash import describe, flow_key, flow_of
from lightpace.sim.rtl.simulation import Simulation
from tb.board.fixture import FIXTURE, SETTINGS
from tb.int.frames import ether, every_shape, ipv4, ipv6

EVENTS = ("received", "damaged", "oversize", "overflows")
PREAMBLE = bytes.fromhex("55" * 7 + "d5")


def mixed_frames():
    others = [
        ether() / ARP(psrc="10.0.0.1", hwsrc="02:00:00:00:00:01"),
        ipv4() / ICMP(),
        ipv6(nh=59),
        ipv4(flags="DF") / TCP(),
    ]
    others += [ipv4(**fields) / UDP(sport=9) for fields in ({"flags": "MF"}, {"frag": 1})]
    rng = random.Random(1)
    headers = {8: IP(src="1.1.1.1", dst="1.1.1.1", proto=6), 32: IPv6(src="::1", dst="::1", nh=17)}
    for tag, size in itertools.product((ether(), ether() / Dot1Q()), headers):
        others.append(bytes(tag / headers[size])[:-size] + rng.randbytes(size + 8))
    return [bytes(frame).ljust(60, b"\0") for frame in (*every_shape(), *others)]


def on_wire(frame):
    return PREAMBLE + frame + zlib.crc32(frame).to_bytes(4, "little")


def crc_columns():
    """For each bit of the receiver's CRC, the flips of a check sequence that change it alone."""
    for bit in range(32):
        state = 1 << bit
        for _ in range(32):  # the shift register, backwards
            state = (state ^ 0xEDB88320) << 1 | 1 if state >> 31 else state << 1
        yield state


class Mac:
    """The fixture's MAC. Its slow side ticks once in `ratio` cycles of the line."""

    def __init__(self, ratio=4.0):
        self.sim = Simulation.of(FIXTURE, SETTINGS)
        self._ratio, self._phase, self._gap = ratio, 0, 99
        self.heard, self.flows, self.counts = [], [], Counter()
        self.sim["passes"] = self.sim["rx"] = 1
        self.rest(40)

    def rest(self, cycles, status=0):
        self.run([(status, 0, 0)] * cycles)

    def send(self, data, gap=12, error_at=None):
        self.run([(byte, 1, at == error_at) for at, byte in enumerate(data)])
        self.rest(gap)

    def drain(self):
        """The bytes of each frame that has left, but for those sent as errors."""
        self.rest(1200)  # it takes so long to discard the longest frame
        while self._gap < 100 or self.sim["leaving_valid"]:
            self.rest(100)
            assert self.sim.cycles_evaluated < 10**6
        return [bytes(frame["data"]) for frame in self.heard]

    def run(self, cycles):
        """Each of ``cycles`` has the data, valid and error pins."""
        sim, pins, fields = self.sim, self.sim.pins.data, ("data", "valid", "error")
        given, taken = ([sim.word(f"{p}_{n}") for n in fields] for p in ("arriving", "leaving"))
        events = {name: sim.word(f"events_{name}") for name in EVENTS}
        tick, sent = sim.word("core_tick"), sim.word("sent")
        for pins[given[0]], pins[given[1]], pins[given[2]] in cycles:
            ticks, self._phase = divmod(self._phase + 1, self._ratio)
            pins[tick] = int(ticks)
            sim.step(sim.handle)
            if ticks:
                self.counts.update([name for name, word in events.items() if pins[word]])
                if pins[sent]:
                    self.flows.append(sim["flow"])
            if pins[taken[1]]:
                if self._gap:
                    self.heard.append({"data": bytearray(), "errors": 0, "gap": self._gap})
                if pins[taken[2]]:
                    self.heard[-1]["errors"] += 1
                else:
                    self.heard[-1]["data"].append(pins[taken[0]])
            else:
                assert not pins[taken[0]] and not pins[taken[2]]
            self._gap = 0 if pins[taken[1]] else self._gap + 1


def test_the_model_numbers_flows_as_the_opennic_plug_in_does():
    classifier = Classifier(axis_layout(512, id_bits=MAX_FLOW_BITS))

    async def check(ctx):
        ctx.set(classifier.i.payload.tkeep, 2**64 - 1)
        ctx.set(classifier.o.ready, 1)
        for frame in mixed_frames():
            ctx.set(classifier.i.payload.tdata, int.from_bytes(frame[:64], "little"))
            await ctx.tick().repeat(Classifier.LATENCY)
            assert ctx.get(classifier.o.payload.tid) == flow_of(flow_key(frame), 1 << MAX_FLOW_BITS)

    simulator = Simulator(classifier)
    simulator.add_clock(4e-9)
    simulator.add_testbench(check)
    simulator.run()
    key = flow_key(bytes(ipv6() / TCP(sport=5, dport=6)))
    assert flow_of(key, 1024) == hashed_flow(1024, "fd00::1", "fd00::2", 6, (5, 6))
    assert describe(key) == "tcp [fd00::1]:5 > [fd00::2]:6"


@pytest.mark.parametrize("ratio", [1, 3.9, 4.1])
def test_mac_numbers_good_frames_and_sends_them_on_without_a_pause(ratio):
    mac, rng = Mac(ratio), random.Random(2)
    frames = [rng.randbytes(size) for size in (MAX_FRAME_BYTES, *range(60, 77), 1514)]
    frames += mixed_frames()
    for frame in frames:
        mac.send(on_wire(frame))
    assert mac.drain() == [on_wire(frame) for frame in frames]
    assert {(frame["gap"], frame["errors"]) for frame in mac.heard[1:]} == {(12, 0)}
    assert mac.flows == [flow_of(flow_key(frame), 1 << MAX_FLOW_BITS) for frame in frames]
    assert mac.counts == {"received": len(frames)}


def test_mac_hears_a_frame_with_any_preamble_after_the_shortest_gap():
    mac, frames = Mac(), [bytes([n]) * 60 for n in range(9)]
    for lost, frame in enumerate(frames):
        mac.send(on_wire(frame)[lost % 8 :], gap=8)
    mac.send(PREAMBLE[-1:])
    assert mac.drain() == [on_wire(frame) for frame in frames]
    assert mac.counts == {"received": len(frames), "damaged": 1}


def test_mac_counts_no_overflow_when_the_phy_clock_returns_after_a_reset():
    m = Module()
    m.domains.sync, m.domains.line = core, line = ClockDomain("sync"), ClockDomain("line")
    m.submodules.receiver = receiver = MacReceiver("line")

    async def tick(ctx, domain, cycles):
        overflows = 0
        for _ in range(cycles):
            ctx.set(domain.clk, 1)
            ctx.set(domain.clk, 0)
            overflows += ctx.get(receiver.events.overflows)
        return overflows

    async def check(ctx):
        await tick(ctx, core, 8)
        for size in (2100, 2100, 2100, 60):  # while the cores' clock rests, the last finds no room
            ctx.set(receiver.gmii, {"data": PREAMBLE[-1], "valid": 1})
            await tick(ctx, line, size)
            ctx.set(receiver.gmii, {})
            await tick(ctx, line, 20)
        assert await tick(ctx, core, 8) == 1
        ctx.set(line.rst, 1)
        await tick(ctx, core, 8)
        await tick(ctx, line, 2)
        ctx.set(line.rst, 0)
        assert await tick(ctx, core, 8) == 0

    simulator = Simulator(m)
    simulator.add_testbench(check)
    simulator.run()


def junk_around_headers(rng):
    """Random in every byte that need not have one value for the frame to be of its kind."""
    ip, kind = bytearray(rng.randbytes(rng.randrange(60, 160))), rng.choice([0x0800, 0x86DD, 0x806])
    if rng.random() < 0.7:
        ip[0], ip[6], ip[7] = ip[0] & 0xF0 | 5, ip[6] & 0xC0, 0
        ip[9 if kind == 0x0800 else 6] = rng.choice([6, 17])
    tags = [rng.choice([0x8100, 0x88A8]).to_bytes(2) + rng.randbytes(2) for _ in range(2)]
    return rng.randbytes(12) + b"".join(tags[: rng.choice([0, 0, 1, 1, 2])]) + kind.to_bytes(2) + ip


def test_mac_hashes_the_key_and_nothing_else():
    mac, rng = Mac(), random.Random(6)
    frames = [junk_around_headers(rng) for _ in range(150)]
    for frame in frames:
        mac.send(on_wire(frame))
    mac.drain()
    assert mac.flows == [flow_of(flow_key(frame), 1 << MAX_FLOW_BITS) for frame in frames]


def test_mac_keeps_flow_0_for_frames_that_are_not_ip():
    mac, plain, by_hash = Mac(), bytes(ipv4() / UDP()).ljust(60), {}
    for port in range(1 << 13):
        frame = plain[:34] + port.to_bytes(2) + plain[36:]
        by_hash[zlib.crc32(flow_key(frame)) % (1 << MAX_FLOW_BITS)] = frame
    hashes = [1 << bit for bit in range(MAX_FLOW_BITS)]
    for number in (0, *hashes):
        mac.send(on_wire(by_hash[number]))
    mac.drain()
    assert mac.flows == [1, *hashes]


@pytest.mark.slow
def test_mac_counts_every_runt_of_a_flood_that_fills_its_buffer():
    mac, good = Mac(), on_wire(bytes(range(200)))
    for _ in range(7):
        mac.sim["passes"] = 0
        for data in (good, *[PREAMBLE + b"runt"] * 420):
            mac.send(data)
        mac.sim["passes"] = 1
        mac.rest(6000)
    assert mac.drain() == [good] * 7 and mac.counts.pop("received") == 7
    assert mac.counts.keys() == {"damaged", "overflows"} and mac.counts.total() == 7 * 420


@pytest.mark.slow
def test_mac_discards_bad_frames_of_any_length_whatever_waits_behind_them():
    mac, rng, good = Mac(), random.Random(7), []
    for size in [*rng.sample(range(60, 2040), 24), *range(2040, 2056)]:
        mac.send(on_wire(rng.randbytes(size)), error_at=size // 2)
        good.append(on_wire(rng.randbytes(rng.choice([60, size - 16]) + 1).ljust(60)))
        mac.send(good[-1], gap=60)
    assert mac.drain() == good


def test_mac_hashes_headers_that_differ_in_one_bit():
    mac, rng, frames = Mac(), random.Random(3), []
    for plain in (ipv4() / UDP(), ipv6() / TCP(), ether() / Dot1Q() / IP(src="1.1.1.1") / TCP()):
        number = int.from_bytes(bytes(plain).ljust(64, b"\0")[:64], "little")
        flips = [*range(8 * 12, 8 * 28), *rng.sample(range(8 * 28, 8 * 64), 60)]
        frames += [(number ^ 1 << bit).to_bytes(64, "little") for bit in flips]
    for frame in frames:
        mac.send(on_wire(frame))
    mac.drain()
    assert mac.flows == [flow_of(flow_key(frame), 1 << MAX_FLOW_BITS) for frame in frames]


def test_mac_drops_and_counts_each_kind_of_bad_frame():
    mac, rng, good = Mac(), random.Random(4), []

    def then_a_good_one():
        good.append(on_wire(rng.randbytes(rng.randrange(60, 80))))
        mac.send(good[-1][len(good) % 6 :], gap=8)  # repeaters shorten preambles and gaps

    whole = on_wire(rng.randbytes(60))
    # A flipped bit of the check sequence, and each error that leaves one wrong bit in the CRC.
    number, columns = int.from_bytes(whole, "little"), crc_columns()
    damaged = [(number ^ flips << 8 * 68).to_bytes(72, "little") for flips in (1, *columns)]
    damaged += [whole[:7] + bytes([0xD5 ^ 1 << bit]) + whole[8:] for bit in range(7)]
    damaged += [on_wire(rng.randbytes(size)) for size in (0, 4, 59)] + [PREAMBLE]
    for data in damaged:
        mac.send(data, gap=8)
        then_a_good_one()
    for at in (8, 40, 71):
        mac.send(whole, error_at=at)
        then_a_good_one()
    for size in (MAX_FRAME_BYTES + 1, 4500):
        mac.send(on_wire(rng.randbytes(size)))
        then_a_good_one()
    assert mac.drain() == good
    assert mac.counts == {"received": len(good), "damaged": len(damaged) + 3, "oversize": 2}


def test_mac_loses_whole_frames_when_its_buffer_is_full():
    mac, rng = Mac(), random.Random(5)
    for most_bytes in (300, MAX_FRAME_BYTES, 61):  # the pointers wrap, too
        mac.heard.clear()
        mac.counts.clear()
        mac.sim["passes"], offered = 0, []
        while not mac.counts["overflows"] > 2:
            offered.append(on_wire(rng.randbytes(rng.randint(60, most_bytes))))
            mac.send(offered[-1], gap=24)
            assert len(offered) < 200
        mac.sim["passes"] = 1
        kept = mac.drain()
        assert kept == offered[: len(kept)] and sum(map(len, kept)) > 4096
        assert mac.counts == {"received": len(kept), "overflows": len(offered) - len(kept)}


def test_mac_spoils_only_the_frame_in_which_its_sender_starves():
    mac, rng = Mac(), random.Random(8)
    for size in range(300, 316):
        mac.heard.clear()
        frames = [on_wire(rng.randbytes(size)) for _ in range(2)]
        mac.send(frames[0], gap=rng.randrange(50, 80))
        mac.sim["passes"] = 0
        mac.send(frames[1], gap=rng.randrange(12, 40))
        mac.sim["passes"] = 1
        spoilt, whole = mac.drain()
        assert (spoilt[:-4], whole) == (frames[0][:-4], frames[1])
        assert [bool(frame["errors"]) for frame in mac.heard] == [True, False]


def test_mac_forgets_all_that_it_held_at_a_reset():
    mac, rng = Mac(), random.Random(9)
    for cut in range(0, 90, 7):
        mac.send(on_wire(rng.randbytes(150)))
        mac.send(on_wire(rng.randbytes(70))[:cut], gap=0)
        mac.sim["arriving_valid"], mac.sim["core_tick"] = 0, 1
        mac.sim.reset(cycles=8)  # long enough to cross between the clocks
        mac.rest(20)
        mac.heard.clear()
        mac.counts.clear()
        mac.send(good := on_wire(rng.randbytes(60)))
        assert mac.drain() == [good] and mac.counts == {"received": 1}


def test_mac_shows_the_status_that_the_phy_sends_between_frames():
    mac = Mac()
    for status in (0b1101, 0b0010, 0b0101):
        mac.rest(20, status)
        assert mac.sim["link"] == status
        mac.send(bytes([~status & 0xFF]) * 20, gap=0)
        mac.run([(~status & 0xFF, 0, 1)] * 20)  # a false carrier
        assert mac.sim["link"] == status
