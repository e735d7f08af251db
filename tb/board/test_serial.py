"""The serial protocol: the host's bus, the gateware's bridge and the model of it."""

import itertools
import random
import zlib
from contextlib import ExitStack

import pytest

from lightpace.defs.board.registers import serial_registers
from lightpace.defs.board.serial import Deframer, Op, Reply, Request
from lightpace.defs.config import Config
from lightpace.defs.errors import DeviceError
from lightpace.host import serial_bus
from lightpace.host.bus import Window
from lightpace.host.device import open_device
from lightpace.host.driver import Driver
from lightpace.host.serial_bus import SerialBus
from lightpace.sim.models.serial import SerialDevice
from lightpace.sim.rtl.simulation import Simulation
from lightpace.sim.runs.ctl import open_card
from tb.board.fixture import CLOCK_HZ, DIGEST, FIXTURE, PUSH, SETTINGS
from tb.board.terminal import levels_of, terminal_at
from tb.lib.command import lightpace
from tb.lib.data import ROOT


def folded(digest, value):
    """A write that is lost, repeated or out of order changes it."""
    return (3 * digest + value) % 2**32


class Gateware:
    """The fixture behind a UART whose bits are `skew` times too long."""

    def __init__(self, skew=1.0):
        self.sim = Simulation.of(FIXTURE, SETTINGS)
        self._bit_cycles = skew * CLOCK_HZ / SETTINGS.baud
        self.sim["rx"] = 1
        self.sim.run(8)

    def reset(self):
        self.sim.reset()

    def answer(self, data):
        return self.answer_levels(levels_of(data))

    def send(self, data):
        """Far quicker, as it hears nothing."""
        cycle = bits = 0
        for self.sim["rx"], run in itertools.groupby(levels_of(data)):
            bits += len(list(run))
            self.sim.run((end := round(bits * self._bit_cycles)) - cycle)
            cycle = end

    def answer_levels(self, levels, parts=1):
        """So many ``parts`` make a bit. ``heard`` keeps the level of ``tx`` in each cycle."""
        sim, bit = self.sim, self._bit_cycles
        self.heard = heard = bytearray()
        pins, rx, tx = sim.pins.data, sim.word("rx"), sim.word("tx")
        levels = [*levels, *[1] * 160 * parts]
        for cycle in range(int(len(levels) * bit / parts)):
            pins[rx] = levels[int(cycle * parts / bit)]
            sim.step(sim.handle)
            heard.append(pins[tx])
        assert not sim["breach"]
        data, at = bytearray(), 0
        while (at := heard.find(0, at)) >= 0:
            data.append(sum(heard[int(at + (n + 1.5) * bit)] << n for n in range(8)))
            at = int(at + 9.5 * bit)
        return bytes(data)


class Model:
    def __init__(self):
        self.reset()

    def reset(self):
        self.digest = 0
        self.device = SerialDevice(lambda address: self.digest * (address == DIGEST), self._write)

    def _write(self, address, value):
        self.digest = folded(self.digest, value) if address == PUSH else self.digest

    def answer(self, data):
        return self.device.answer(data)


def damaged(data, rng, chance):
    """Each byte may be lost, doubled or changed."""
    result = bytearray()
    for byte in data:
        faults = ([], [byte, byte], [byte ^ 1 << rng.randrange(8)], [rng.randrange(256)])
        result.extend(rng.choice(faults) if rng.random() < chance else [byte])
    return bytes(result)


class Line:
    """Stands in for pyserial's port, and for the clock: time passes only in waiting."""

    port = "the line"

    def __init__(self, device, monkeypatch, *, chance=0.0, baud=SETTINGS.baud):
        self.device, self.chance, self.baudrate, self._baud = device, chance, 1_000_000, baud
        self.seconds, self.waits, self._rng = 0.0, 0, random.Random(1)
        self._sent = self._heard = b""
        monkeypatch.setattr(serial_bus, "time", self)

    def monotonic(self):
        return self.seconds

    @property
    def in_waiting(self):
        return len(self._heard)

    def write(self, data):
        self._sent += damaged(data, self._rng, self.chance if self.baudrate == self._baud else 1)

    def read(self, count):
        if self._sent and not self._heard:
            self._heard = damaged(self.device.answer(self._sent), self._rng, self.chance)
            self._sent, self.waits = b"", self.waits + 1
        data, self._heard = self._heard[:count], self._heard[count:]
        self.seconds += 0 if data else 0.1
        return data


def test_a_frame_is_as_the_manual_spells_it():
    frame = Request(data=0x12345678, word=0x20 // 4, number=1, op=Op.WRITE).frame()
    manual = (ROOT / "docs/contributing/protocols.md").read_text()
    reply = Reply(data=0, number=1, is_open=1).frame()
    assert f"`{frame.hex(' ')}`" in manual and f"`{reply.hex(' ')}`" in manual
    assert sum(byte << 7 * n for n, byte in enumerate(frame[8:])) == zlib.crc32(frame[:8])


@pytest.mark.parametrize("skew", [0.98, 1.02])
def test_the_gateware_answers_as_the_model_does_on_a_noisy_line(skew):
    rng, gateware, model, number = random.Random(2), Gateware(skew), Model(), 0
    for _ in range(40):
        requests = []
        for _ in range(4):
            op = rng.choice([Op.READ, Op.WRITE, Op.WRITE, Op.OPEN, 0])
            number = (number + rng.choice([1] * 8 + [0, 2, 131])) % 256
            word = (PUSH if op == Op.WRITE else DIGEST) // 4
            requests.append(Request(rng.getrandbits(31), word, number, op).frame())
        data = damaged(b"".join(requests), rng, 0.01)
        assert gateware.answer(data) == model.answer(data)
    model.answer(greeting := Request(0, 0, 0, Op.OPEN).frame())
    reads = (Request(0, word, n, Op.READ).frame() for n, word in ((1, 0x404), (2, 0x405)))
    _, noise, out_of_turn = Deframer().replies(gateware.answer(greeting + b"".join(reads)))
    assert (noise.data, out_of_turn.data) == (model.device.noise, model.device.out_of_turn)
    assert model.digest and noise.data > 10 and out_of_turn.data > 10


@pytest.mark.slow
def test_the_gateware_counts_thousands_of_faults(monkeypatch):
    gateware, strays, repeats = Gateware(), 0x2AAA, 0x154
    driver = Driver(
        Window(SerialBus(Line(gateware, monkeypatch)), 0x1000), serial_registers(SETTINGS)
    )
    before, request = driver.counters(), Request(0, DIGEST // 4, 200, Op.READ).frame()
    for _ in range(4):
        gateware.send(bytes(strays // 4) + request * (repeats // 4))
        gateware.answer(b"")
        before["noise"] += strays // 4
        before["out_of_turn"] += repeats // 4
        assert driver.counters() == before


def test_the_gateware_holds_a_slow_write_against_any_bytes():
    gateware, rng, digest = Gateware(), random.Random(5), 0
    gateware.answer(Request(0, 0, 0, Op.OPEN).frame())
    for number in range(1, 24, 2):
        digest = folded(digest, value := rng.getrandbits(32) | 1 << 31)
        write = Request(value, PUSH // 4, number, Op.WRITE).frame()
        read = Request(0, DIGEST // 4, number + 1, Op.READ).frame()
        gateware.answer(write + rng.randbytes(2))
        cut = read[: number // 2 + 1]  # a start byte ends it, wherever it has got to
        assert Deframer().replies(gateware.answer(cut + read)) == [Reply(digest, number + 1, True)]


def test_the_gateware_reads_the_middle_of_each_bit_and_takes_no_glitch_for_a_start():
    gateware, rng = Gateware(), random.Random(6)
    for number in range(8):
        greeting, quarters = Request(rng.getrandbits(32), 0, number, Op.OPEN), []
        for place, level in enumerate(levels_of(greeting.frame())):
            quarters += [0, 1, 1, 1, 1, 1] * (place % 10 == 0)
            edge = level ^ (0 < place % 10 < 9)
            quarters += [edge, level, level, edge]
        answer = gateware.answer_levels(quarters, parts=4)
        assert Deframer().replies(answer) == [Reply(greeting.data, number, True)]


def test_the_gateware_sends_whole_bits_at_its_baud_rate():
    gateware, rng, bit = Gateware(), random.Random(7), CLOCK_HZ / SETTINGS.baud
    for number in range(8):
        answer = gateware.answer(Request(rng.getrandbits(32), 0, number, Op.OPEN).frame())
        heard, start = gateware.heard, 0
        for byte in answer:
            start = heard.find(0, start)
            for place, level in enumerate(levels_of(bytes([byte]))):
                first, end = (start + n * bit for n in (place, place + 1))
                assert set(heard[round(first + 0.6) : round(end - 0.6)]) == {level}
            start += round(9.5 * bit)


@pytest.mark.slow
def test_the_gateware_decodes_every_bit_of_an_address(monkeypatch):
    gateware = Gateware()
    bus, own = SerialBus(Line(gateware, monkeypatch)), serial_registers(SETTINGS)
    bus.write32(PUSH, 5)
    gateware.answer(bytes(3) + Request(0, 0, 200, Op.READ).frame())  # one for each counter
    values = {
        address: bus.read32(address) for address in (*(0x1000 + r.offset for r in own), DIGEST)
    }
    assert all(values.values())
    near = {address ^ 1 << bit for address in (*values, PUSH) for bit in range(2, 16)}
    for address in sorted(near - {*values, *range(PUSH + 1)}):
        bus.write32(address, 0xFFFF)
        assert bus.read32(address) == 0, hex(address)
    assert {address: bus.read32(address) for address in values} == values


def test_noise_writes_no_register():
    gateware, rng = Gateware(), random.Random(3)
    gateware.answer(Request(0, 0, 0, Op.OPEN).frame())
    write = Request(1, PUSH // 4, 1, Op.WRITE).frame()
    levels = levels_of(write)
    for at in range(len(levels)):  # any one bit wrong, with start and stop bits
        assert not gateware.answer_levels([*levels[:at], 1 - levels[at], *levels[at + 1 :]]), at
    assert not gateware.answer(rng.randbytes(1000))
    assert not gateware.answer_levels([rng.getrandbits(1) for _ in range(5000)] + [0] * 300)
    read = Request(0, DIGEST // 4, 2, Op.READ).frame()
    assert Deframer().replies(gateware.answer(write + read))[-1] == Reply(1, 2, True)


@pytest.mark.parametrize(("engine", "count"), [("rtl", 60), ("model", 2000)])
def test_every_write_acts_once_and_in_order_on_a_bad_line(monkeypatch, engine, count):
    line = Line(Gateware() if engine == "rtl" else Model(), monkeypatch, chance=0.004)
    bus, rng, digest = SerialBus(line), random.Random(4), 0
    for _ in range(count):
        bus.write32(PUSH, value := rng.getrandbits(32 if rng.random() < 0.1 else 31))
        digest = folded(digest, value)
        if rng.random() < 0.03:
            assert bus.read32(DIGEST) == digest
    assert bus.read32(DIGEST) == digest
    if engine == "rtl":
        counted = Driver(Window(bus, 0x1000), serial_registers(SETTINGS)).counters()
        assert counted["noise"] and counted["out_of_turn"]


def test_a_table_loads_without_waiting_for_each_word(monkeypatch):
    line = Line(Model(), monkeypatch, baud=115_200)
    bus = SerialBus(line)
    bus.write32(PUSH, 5)
    assert line.device.digest == 5, "a lone write is done when it returns"
    waits = line.waits
    for _ in range(330):
        bus.write32(PUSH, 0)
    bus.flush()
    assert line.waits - waits <= 11 and line.device.digest == 5 * 3**330 % 2**32


def test_the_gateware_takes_each_access_to_its_own_page(monkeypatch):
    bus = SerialBus(Line(Gateware(), monkeypatch))
    bus.write32(PUSH, 5)
    own = serial_registers(SETTINGS)
    for page in (0x1000, 0x2000, 0xF000):  # the bridge's own, and two that are absent
        for offset in (own["type"].offset, PUSH, DIGEST):
            bus.write32(page + offset, 0xFFFFFFFF)
    for name in ("type", "version", "settings_hash"):
        assert bus.read32(0x1000 + own[name].offset) == own[name].reset
    assert [bus.read32(page + DIGEST) for page in (0, 0x2000, 0xF000)] == [5, 0, 0]


def test_the_bus_outlives_a_reset_of_the_board(monkeypatch):
    line = Line(Gateware(), monkeypatch)
    bus = SerialBus(line)
    bus.write32(PUSH, 5)
    line.device.reset()
    assert bus.read32(DIGEST) == 0
    bus.write32(PUSH, 7)
    assert bus.read32(DIGEST) == 7


def test_a_write_that_failed_is_not_done_later(monkeypatch):
    line = Line(Model(), monkeypatch)
    bus = SerialBus(line)
    bus.read32(DIGEST)
    line.chance = 1
    with pytest.raises(DeviceError, match="nothing answers on the line"):
        bus.write32(PUSH, 5)
    line.chance = 0
    assert bus.read32(DIGEST) == 0


def test_a_port_that_is_silent_absent_or_taken_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(serial_bus, "_PATIENCE_SECONDS", 0.15)
    with terminal_at(tmp_path / "port") as terminal:
        silent = lightpace("ctl", "identify", "--device", terminal.path)
        assert silent.status == 2 and "nothing answers" in silent.stderr
        greetings = Deframer().requests(terminal.read())
        assert {request.op for request in greetings} == {Op.OPEN}
        with open_device(terminal.path), pytest.raises(DeviceError, match="in use"):
            open_device(terminal.path, wait=False).__enter__()
        with ExitStack() as holder:
            holder.enter_context(open_device(terminal.path))
            said = []

            def let_go(text):
                said.append(text)
                holder.close()

            with pytest.raises(DeviceError, match="nothing answers"):
                open_card(Config(), terminal.path, None, 0, warn=let_go).__enter__()
            assert said[0].startswith(f"waiting for {terminal.path}")
    absent = lightpace("ctl", "identify", "--device", terminal.path)
    assert absent.status == 2 and "No such file" in absent.stderr
