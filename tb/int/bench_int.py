"""Any INT role against its golden model, with sidebands, stalls, resets and live registers."""

import itertools
import random
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge
from cocotb_bus.scoreboard import Scoreboard
from cocotbext.axi import AxiStreamBus, AxiStreamSink, AxiStreamSource

from lightpace.defs.int.settings import MODES, IntSettings
from lightpace.defs.int.wire import VLAN_TYPES, Hop
from lightpace.host.int import IntDriver
from lightpace.sim.models.int import MODELS
from lightpace.sim.rigs.int.traffic import build_frame, random_frame, random_hop, random_settings
from tb.lib.axil import CocotbBus, on_host
from tb.lib.axis import FrameDriver, FrameMonitor, side_fields
from tb.lib.dut import bench_core, bench_settings, reset, start

ROLE = bench_core().removeprefix("int-")
SIZES = bench_settings(IntSettings)
INT_SHARE = 0.1 if ROLE == "source" else 0.85
TAPS = ("records", "reports") if ROLE == "sink" else ()
DRAIN_CYCLES = 100
TIMEOUT = {"timeout_time": 40 + 8000 // SIZES.width, "timeout_unit": "us"}


def short_frame(settings):
    while len(frame := random_frame(random, settings, INT_SHARE)) > 400:
        pass
    return frame


def hop_ports(dut):
    return [f"hop_{name}" for name in Hop._fields if hasattr(dut, f"hop_{name}")]


async def switch_on(dut, settings):
    driver = await on_host(IntDriver, CocotbBus(dut), ROLE)
    await on_host(driver.configure, settings)
    await on_host(driver.enable, **dict.fromkeys(TAPS, True))
    return driver


async def forbid_gaps(dut):
    is_inside = False
    while True:
        await RisingEdge(dut.clk)
        assert dut.m_axis_tvalid.value or not is_inside, "tvalid fell inside a frame"
        if dut.m_axis_tvalid.value and dut.m_axis_tready.value:
            is_inside = not dut.m_axis_tlast.value


class Checker:
    """Sends frames, and expects what the model makes of them."""

    def __init__(self, dut, offer=1.0, ready=1.0):
        self.dut = dut
        self.hop_ports = hop_ports(dut)
        self.sender = FrameDriver(dut, "s_axis", offer, extra=self.hop_ports)
        self.monitor = FrameMonitor(dut, "m_axis", ready, extra=["length_change"])
        self.taps = {name: FrameMonitor(dut, f"m_axis_{name}") for name in TAPS}
        self.expected, self.tapped = [], {name: [] for name in TAPS}
        self.counted = Counter()
        self.scoreboard = Scoreboard(dut)
        self.scoreboard.add_interface(self.monitor, self.expected, compare_fn=self.compare)

    def send(self, frame, model=None):
        """With no model, the frame must pass unchanged."""
        hop = random_hop(random)
        inputs = {port: getattr(hop, port.removeprefix("hop_")) for port in self.hop_ports}
        sent = self.sender.send_frame(frame, inputs)
        if model is None:
            self.counted.update(["frames", "other"])
            return self.expected.append(SimpleNamespace(data=frame, sent=sent))
        result = model.process(frame, hop)
        self.counted.update(["frames", *result.counted])
        if result.frame is not None:
            self.expected.append(SimpleNamespace(data=result.frame, sent=sent))
        if result.records:
            self.tapped["records"].append(result.records)
            self.tapped["reports"].append(result.report)

    def compare(self, frame):
        where = f"cycle {frame.cycles[0]}"
        assert self.expected, f"{where}: an unexpected frame {frame.data.hex()}"
        wanted = self.expected.pop(0)
        assert frame.data.hex() == wanted.data.hex(), f"{where}: from {wanted.sent.data.hex()}"
        change = (len(frame.data) - len(wanted.sent.data)) % (1 << len(self.dut.length_change))
        assert {beat["length_change"] for beat in frame.side} == {change}, where
        for key in side_fields(self.dut, "m_axis"):
            found, given = ([beat[key] for beat in each.side] for each in (frame, wanted.sent))
            assert found[-1] == given[-1], f"{where}: {key} of the last beat"
            assert found[0] == given[0] or len(found) == 1, f"{where}: {key} of the first beat"
            assert found == given or change, f"{where}: {key} of a frame that keeps its length"

    async def drain(self):
        while self.expected or self.sender._sendQ:
            await RisingEdge(self.dut.clk)
        await ClockCycles(self.dut.clk, DRAIN_CYCLES)

    async def check_counters(self, driver):
        for name, monitor in self.taps.items():
            due = iter(self.tapped[name])
            assert all(frame.data in due for frame in monitor), f"{name} differ from the model's"
            self.counted[name] = len(monitor)
            self.counted[f"{name}_dropped"] = len(self.tapped[name]) - len(monitor)
        assert +Counter(await on_host(driver.counters)) == +self.counted


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(
    ("mode", list(MODES)), (("offer", "ready"), [(1, 1), (0.4, 1), (1, 0.4), (0.7, 0.7)])
)
async def equals_the_model(dut, mode, offer, ready):
    await start(dut)
    settings = replace(random_settings(random, SIZES), mode=mode)
    driver, model = await switch_on(dut, settings), MODELS[ROLE](settings)
    checker = Checker(dut, offer, ready)
    if offer == 1 and ROLE != "sink":
        cocotb.start_soon(forbid_gaps(dut))
    checker.send(random_frame(random, settings, INT_SHARE), model)
    for _ in range(50):
        checker.send(short_frame(settings), model)
    await checker.drain()
    await checker.check_counters(driver)


@cocotb.test(**TIMEOUT)
async def passes_everything_unchanged_after_a_reset_in_mid_frame(dut):
    await start(dut)
    await switch_on(dut, SIZES)
    dut.s_axis_tvalid.value, dut.s_axis_tkeep.value = 1, (1 << SIZES.width // 8) - 1
    for cycle in range(600):  # fill every buffer
        dut.s_axis_tdata.value, dut.s_axis_tlast.value = random.getrandbits(SIZES.width), cycle == 9
        await RisingEdge(dut.clk)
    assert dut.m_axis_tvalid.value and not dut.s_axis_tready.value
    dut.s_axis_tvalid.value = 0
    await reset(dut)
    checker = Checker(dut, 0.8, 0.8)
    for _ in range(40):
        checker.send(short_frame(SIZES))
    await checker.drain()
    await checker.check_counters(await on_host(IntDriver, CocotbBus(dut), ROLE))


@cocotb.test(**TIMEOUT)
async def jumbo_frames_are_edited_once_up_to_the_mtu(dut):
    await start(dut)
    jumbo = replace(SIZES, mtu=9000)
    driver, model = await switch_on(dut, jumbo), MODELS[ROLE](jumbo)
    checker, source = Checker(dut), MODELS["source"](replace(SIZES, mtu=0xFFFF))
    for length in (2100, 4200, jumbo.mtu - 100, jumbo.mtu - 60, jumbo.mtu + 8000):
        frame = build_frame(random.randbytes(length), version=6 if length == 4200 else 4)
        with_int = source.process(frame, Hop()).frame
        assert len(with_int) > len(frame)
        checker.send(frame if ROLE == "source" else with_int, model)
        checker.send(short_frame(SIZES), model)
    await checker.drain()
    await checker.check_counters(driver)


@cocotb.test(**TIMEOUT)
async def a_type_one_bit_from_a_known_one_is_not_taken_for_it(dut):
    await start(dut)
    driver, model = await switch_on(dut, SIZES), MODELS[ROLE](SIZES)
    checker, source = Checker(dut), MODELS["source"](SIZES)
    for version, tags in [(4, ()), (6, ()), *((4, (tag, tag)) for tag in VLAN_TYPES)]:
        frame = build_frame(b"", version=version, tags=tags)
        frame = frame if ROLE == "source" else source.process(frame, Hop()).frame
        for at, bit in itertools.product(range(12, 14 + 4 * len(tags), 4), range(16)):
            near = (int.from_bytes(frame[at : at + 2]) ^ 1 << bit).to_bytes(2)
            checker.send(frame[:at] + near + frame[at + 2 :], model)
    await checker.drain()
    await checker.check_counters(driver)


@cocotb.test(**TIMEOUT)
async def an_empty_frame_does_not_harm_the_next(dut):
    await start(dut)
    driver, model = await switch_on(dut, SIZES), MODELS[ROLE](SIZES)
    checker = Checker(dut)
    for _ in range(10):
        checker.send(b"", model)
        checker.send(short_frame(SIZES), model)
    await checker.drain()
    await checker.check_counters(driver)


@cocotb.test(**TIMEOUT)
async def switching_on_and_off_never_splits_a_frame(dut):
    await start(dut)
    driver, model = await switch_on(dut, SIZES), MODELS[ROLE](SIZES)
    ports = hop_ports(dut)
    sender, monitor = FrameDriver(dut, "s_axis", extra=ports), FrameMonitor(dut, "m_axis")
    choices = []
    while len(choices) < 120:
        frame = short_frame(SIZES)
        if (edited := model.process(frame, Hop()).frame) not in (None, frame):
            choices.append((frame, edited))
            sender.send_frame(frame, dict.fromkeys(ports, 0))
    while len(monitor) < len(choices):
        await on_host(random.choice([driver.enable, driver.disable]))
    taken = [choice.index(frame.data) for choice, frame in zip(choices, monitor, strict=True)]
    assert set(taken) == {0, 1}


@cocotb.test(**TIMEOUT)
async def works_with_cocotbext_axi(dut):
    await start(dut)
    await switch_on(dut, SIZES)
    model = MODELS[ROLE](SIZES)
    for port in hop_ports(dut):
        dut[port].value = 0
    source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), dut.clk, dut.rst)
    sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), dut.clk, dut.rst)
    frames = [short_frame(SIZES) for _ in range(8)]
    for frame in frames:
        await source.send(frame)
    for wanted in filter(None, (model.process(frame, Hop()).frame for frame in frames)):
        assert bytes((await sink.recv()).tdata) == wanted
