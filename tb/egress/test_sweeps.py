"""Each input and class has logic of its own: every rule is tried on each, at any setting."""

import random
from collections import Counter
from dataclasses import replace
from itertools import chain, combinations, groupby, pairwise, product
from operator import itemgetter

import pytest

from lightpace.defs.egress import wire
from lightpace.defs.egress.headroom import stored_bytes
from lightpace.defs.egress.settings import MAX_WEIGHT
from lightpace.defs.ethernet import wire_bytes
from lightpace.sim.models.egress.buffer import admits, marks, wants_pause
from lightpace.sim.models.egress.frames import class_of, marked, pfc_frame
from lightpace.sim.rigs.egress.testbed import Testbed
from lightpace.sim.rigs.egress.traffic import ipv4_frame, random_frame
from lightpace.sim.rtl.axis import from_beats, to_beats
from lightpace.sim.rtl.pump import pump
from tb.egress.order import sending_order
from tb.egress.suite import NARROW

pytestmark = pytest.mark.slow

CLASSES, INPUTS = range(wire.CLASSES), range(NARROW.inputs)
LOSSLESS = [number for number in CLASSES if NARROW.lossless_mask >> number & 1]
CELL, TIMES = NARROW.cell_bytes, 1 << wire.TIME_BITS
EVERY_INPUT = pytest.mark.parametrize("index", INPUTS)


def new_bed():
    bed = Testbed(NARROW)
    bed.output = "free"
    restart(bed)
    return bed


def restart(bed, **changes):
    """Every class obeys pauses, none is marked, and no DSCP is mapped."""
    bed.sim.reset()
    bed.settings = replace(NARROW, ecn="none", dscp_map="0:0", **changes)
    bed.driver.configure(bed.settings)
    bed.driver.write("pfc_obey", (1 << wire.CLASSES) - 1)


def for_every_class(check):
    """A test of ``check(bed, number)`` on one simulation, as each costs seconds under coverage."""

    def test():
        bed = new_bed()
        for number in CLASSES:
            print(f"class {number}")
            restart(bed)
            check(bed, number)

    return test


def hold(bed):
    bed.pause(dict.fromkeys(CLASSES, wire.MAX_QUANTA))
    bed.run(12)


def resume(bed, classes=CLASSES, **options):
    """The frames that leave once the peer has ended its pause of these classes."""
    offers = {"s_pause": to_beats([pfc_frame(1, dict.fromkeys(classes, 0))], CELL)}
    return from_beats(pump(bed.sim, offers, ["m_axis"], **options)["m_axis"], CELL)


def told(left, field):
    return left.beats[f"hop_{field}"][left.first].tolist()


def exchange(bed, frames_by_input, **options):
    """What crossed each port, with the inputs at the bus's rate and deaf to pauses."""
    offers = {f"s_axis_{n}": to_beats(each, CELL) for n, each in frames_by_input.items() if each}
    moved = pump(bed.sim, offers, ["m_axis"], **{"quiet_cycles": 24} | options)
    return {port: from_beats(beats, CELL) for port, beats in moved.items() if len(beats)}


def thresholds_around(level, rng):
    """The level itself, a cell to either side, and values that differ from it in any one bit."""
    near = [level ^ 1 << bit for bit in range(CELL.bit_length() - 1, wire.DEPTH_BITS)]
    near += [level, level + CELL, max(level - CELL, 0)]
    return rng.sample(near, len(near))


@EVERY_INPUT
def test_any_map_classes_every_dscp_at_any_time(index):
    rng, bed, counts = random.Random(index), new_bed(), Counter()
    bases = [rng.randrange(wire.CLASSES) for _ in range(64)]
    for shift in CLASSES:
        dscp_map = ",".join(f"{dscp}:{base ^ shift}" for dscp, base in enumerate(bases))
        trust = ("vlan", "dscp")[shift % 2]
        settings = replace(bed.settings, dscp_map=dscp_map, trust=trust, default_class=shift)
        bed.driver.configure(settings)
        bed.sim["now"] = rng.randrange(TIMES)
        frames = [random_frame(rng, 100) for _ in range(600)]
        start = bed.sim["now"]
        moved = exchange(bed, {index: frames}, offer_chance=0.3, seed=shift)
        came, left = moved[f"s_axis_{index}"], moved["m_axis"]
        classes = [class_of(frame, settings) for frame in frames]
        counts.update(classes)
        # Arrival times tell the frames apart, in whatever order they leave.
        found = zip(told(left, "ingress_time"), told(left, "queue_id"), left.data, strict=True)
        found = sorted(((time - start) % TIMES, *rest) for time, *rest in found)
        cycles = came.beats.cycles[came.first].tolist()
        sent = [each for each in zip(cycles, classes, frames, strict=True) if each[1] is not None]
        assert [each[1:] for each in found] == [each[1:] for each in sent]
        assert len({ours[0] - theirs[0] for ours, theirs in zip(found, sent, strict=True)}) == 1
    assert [bed.driver.read(f"sent_class{n}") for n in CLASSES] == [counts[n] for n in CLASSES]
    totals = Counter(bed.driver.totals())
    assert +totals == {"received": counts.total(), "control": counts[None]}


@EVERY_INPUT
def test_every_ring_admits_what_the_model_does_and_gives_it_back(index):
    rng, bed = random.Random(index), new_bed()
    peer = bed.peers[index]
    peer.obeys = False
    for _ in range(2):
        hold(bed)
        bed.sim["now"] += rng.randrange(TIMES)
        held, backlog, dropped = [0] * wire.CLASSES, [], Counter()
        before = Counter(bed.driver.totals())
        while min(dropped[number] for number in CLASSES) < 3:
            number = rng.choice([number for number in CLASSES if dropped[number] < 3])
            size = NARROW.buffer_bytes[number]
            length = rng.randint(42, 1500 if held[number] < size - 4000 else 100)
            frame = ipv4_frame(42, number) + rng.randbytes(length - 42)
            peer.frames.append(frame)
            bed.run(int(wire_bytes(length) * bed.byte_cycles) + 6)
            if admits(held[number], size, NARROW.mtu, CELL):
                held[number] += stored_bytes(length, CELL)
                backlog.append((number, frame, peer.sent[-1].cycle % TIMES))
            else:
                dropped[number] += 1
        assert bed.driver.held_bytes(index) == held
        counted = Counter(bed.driver.totals()) - before
        assert counted["dropped"] == dropped.total()
        assert counted["lossless_dropped"] == sum(dropped[number] for number in LOSSLESS)
        left = resume(bed)
        found = zip(told(left, "queue_id"), left.data, told(left, "ingress_time"), strict=True)
        assert sorted(found, key=itemgetter(0)) == sorted(backlog, key=itemgetter(0))
        times = (told(left, name) for name in ("ingress_time", "latency", "egress_time"))
        for came, stay, went in zip(*times, strict=True):
            assert (came + stay) % TIMES == went and (bed.sim["now"] - went) % TIMES < 4000


@pytest.mark.parametrize(("index", "number"), list(product(INPUTS, LOSSLESS)))
def test_pauses_turn_at_any_thresholds_and_carry_any_time_and_address(index, number):
    rng, bed = random.Random(f"{index} {number}"), new_bed()
    driver, heard = bed.driver, bed.peers[index].pauses
    hold(bed)
    levels, paused, held = {"xoff": 1 << wire.DEPTH_BITS - 1, "xon": 0}, False, 0
    driver.write(f"xoff_{index}", levels["xoff"])
    driver.write(f"xon_{index}", levels["xon"])
    for _ in range(12):
        lengths = [rng.randint(42, 900), rng.randint(42, 900)]
        exchange(bed, {index: [ipv4_frame(length, number) for length in lengths]})
        held += sum(stored_bytes(length, CELL) for length in lengths)
        # A threshold that is swept, with the other out of its way and then put back.
        steps = []
        for level in thresholds_around(held, rng):
            steps += [("xoff", level or CELL), ("xoff", levels["xoff"]), ("xon", level)]
            steps += [("xon", levels["xoff"] - CELL), ("xon", 0)]
        now = dict(levels)
        for name, level in steps:
            now[name] = level
            turns = paused != wants_pause(paused, held, now["xoff"], now["xon"])
            if turns:
                mac, quanta = rng.getrandbits(48), rng.getrandbits(16)
                driver.write("mac", mac)
                driver.write("pause_quanta", quanta)
            driver.write(f"{name}_{index}", level)
            bed.run(8)
            paused ^= turns
            wanted = [pfc_frame(mac, {number: quanta * paused})] if turns else []
            assert [each.data for each in heard] == wanted, f"{held} B held, {now}"
            heard.clear()
    assert not any(peer.pauses for peer in bed.peers)


@EVERY_INPUT
def test_every_lasting_pause_is_refreshed_on_time(index):
    rng = random.Random(index)
    for classes in ([LOSSLESS[0]], [LOSSLESS[1]], LOSSLESS):
        bed, refresh = new_bed(), rng.randrange(64, 512)
        hold(bed)
        bed.driver.write("refresh", refresh)
        bed.driver.write(f"xoff_{index}", 1024)
        bed.driver.write(f"xon_{index}", 0)
        bed.peers[index].obeys = False
        bed.peers[index].frames.extend(ipv4_frame(1100, number) for number in classes)
        bed.run(6 * refresh + 300)
        heard = bed.peers[index].pauses[-4:]
        frame = pfc_frame(NARROW.mac_address, dict.fromkeys(classes, NARROW.pause_quanta))
        assert [each.data for each in heard] == [frame] * 4
        assert all(0 <= b.cycle - a.cycle - refresh < 8 for a, b in pairwise(heard))
        bed.pause(dict.fromkeys(CLASSES, 0))
        bed.drain()
        assert bed.driver.read(f"pauses_sent_{index}") == len(bed.peers[index].pauses)


def test_depths_are_told_for_every_class():
    rng, bed = random.Random(1), new_bed()
    for number in [*CLASSES] * 6:
        hold(bed)
        queued = {n: [] for n in INPUTS}
        for each in {number, *rng.sample(CLASSES, 3)}:
            for index in INPUTS:
                count = rng.randint(1, NARROW.buffer_bytes[each] // 1024 - 2)
                queued[index] += [ipv4_frame(rng.randint(42, 1024), each) for _ in range(count)]
        exchange(bed, queued)
        depths = Counter()
        for frame in chain(*queued.values()):
            depths[class_of(frame, NARROW)] += stored_bytes(len(frame), CELL)
        left = resume(bed, [number])
        assert told(left, "queue_depth")[0] == depths[number]
        assert told(left, "buffer_depth")[0] == depths.total()
        resume(bed)


def check_marks(bed, number, rule):
    rng, outcomes = random.Random(f"{rule} {number}"), set()

    def end_window():
        bed.sim.run(-bed.sim["now"] % NARROW.window + 2)

    def fill(most_cells):
        cells = [rng.randint(2, most_cells) for _ in INPUTS]
        frames = [ipv4_frame(CELL * count, number) for count in cells]
        exchange(bed, {index: [frames[index]] for index in INPUTS}, quiet_cycles=1)
        end_window()
        return CELL * sum(cells)

    for trial in range(36):
        hold(bed)
        end_window()
        growths = [fill(rng.choice([4, 48])) for _ in range(rng.randint(1, 4))]
        depth, growth = sum(growths), growths[-1]
        limits = {"ecn_depth": (1 << wire.DEPTH_BITS) - 1, "ecn_growth": 0}
        level = depth if rule == "ecn_depth" else growth
        near = [level, level - CELL, rng.choice(thresholds_around(level, rng))]
        limits[rule] = near[min(trial % 6, 2)]
        is_on = trial % 8 > 0
        bed.driver.write("ecn_classes", rng.getrandbits(8) & ~(1 << number) | is_on << number)
        for name, limit in limits.items():
            bed.driver.write(name, limit)
        first = resume(bed).data[0]
        plain = ipv4_frame(len(first), number)
        outcomes.add(is_marked := is_on and marks(depth, growth, *limits.values()))
        assert first == (marked(plain) if is_marked else plain), f"{depth}, {growth}, {limits}"
    assert outcomes == {False, True}


@for_every_class
def test_a_frame_is_marked_past_any_depth_and_only_then(bed, number):
    check_marks(bed, number, "ecn_depth")


@for_every_class
def test_a_frame_is_marked_past_any_growth_and_only_then(bed, number):
    check_marks(bed, number, "ecn_growth")


@pytest.mark.parametrize("count", [2, 3, 4, 6])
def test_any_set_of_classes_leaves_in_the_models_order(count):
    rng, bed = random.Random(count), new_bed()
    for classes in combinations(CLASSES, count):
        weights = ",".join(str(rng.choice([0, 1, 1, 1, 1, 2])) for _ in CLASSES)
        restart(bed, weights=weights)
        hold(bed)
        backlog = [[] for _ in INPUTS]
        for frames, number in product(backlog, classes):
            longest = rng.choice([64, 300, 1000])
            frames += [ipv4_frame(rng.randint(42, longest), number, n) for n in range(6)]
        exchange(bed, dict(enumerate(backlog)))
        left = resume(bed, ready_chance=rng.choice([0.5, 1]))
        found = zip(told(left, "ingress_port"), left.data, strict=True)
        assert list(found) == sending_order(bed.settings, backlog), f"{classes}, {weights}"


@for_every_class
def test_a_turn_is_as_long_as_any_weight_says(bed, number):
    rival, weight, length = (number + 3) % wire.CLASSES, random.Random(number).randint(1, 126), 700
    for each in (weight, weight ^ MAX_WEIGHT):
        restart(bed, weights=",".join(str(each if n == number else 1) for n in CLASSES))
        turn_frames = (each << NARROW.turn_bits) / wire_bytes(length)
        count = int(4 * turn_frames) + 60
        offers = {0: [ipv4_frame(length, number)] * count, 1: [ipv4_frame(length, rival)] * count}
        left = exchange(bed, offers)["m_axis"]
        senders = told(left, "queue_id")
        turns = [len(list(run)) for sender, run in groupby(senders) if sender == number]
        assert len(turns) > 2 and turns[1:3] == pytest.approx([turn_frames] * 2, abs=1)


@for_every_class
def test_a_pause_of_any_length_holds_its_class_alone(bed, number):
    rng = random.Random(number)
    quanta = rng.getrandbits(16)
    for each, step in ((quanta, 0xAAAA), (quanta ^ wire.MAX_QUANTA, 0xD555), (77, 0x0123)):
        bed.driver.write("quanta_per_cycle", step)
        frame = bytearray(pfc_frame(1, {n: rng.getrandbits(16) for n in CLASSES} | {number: each}))
        frame[wire.ENABLE_AT] = 1 << number
        pump(bed.sim, {"s_pause": to_beats([bytes(frame)], CELL)}, ["m_axis"], quiet_cycles=8)
        ends = bed.sim["now"] - 8 + (each << wire.QUANTA_FRACTION) // step
        assert bed.driver.paused_classes() == [number]
        bed.peers[0].frames.append(ipv4_frame(64, number))
        bed.run(8)
        bed.sim.run(max(ends - bed.sim["now"] - 8, 0))
        bed.drain()
        assert 0 <= bed.departures[-1].sidebands["hop_egress_time"] - ends < 20


@for_every_class
def test_a_storm_begins_and_ends_after_any_time(bed, number):
    tick = wire.WATCHDOG_TICK_CYCLES
    bed.driver.write("quanta_per_cycle", 1)
    for ticks in (5 + number, 58 - number):
        bed.driver.write("watchdog", ticks)
        for quanta, before, after in ((wire.MAX_QUANTA, 0, 1 << number), (0, 1 << number, 0)):
            bed.pause({number: quanta})
            bed.run(8)
            bed.sim.run(ticks * tick - 30)
            assert bed.driver.read("storms") == before
            assert not bed.sim["idle"]
            bed.sim.run(tick + 60)
            assert (bed.driver.read("storms"), bed.driver.paused_classes()) == (after, [])
        assert bed.driver.take_storms() == [number]
