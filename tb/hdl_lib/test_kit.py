"""The parts of a bench, around a core that is nothing but wires."""

import pytest
from amaranth import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from lightpace.defs.errors import DeviceError, InputError
from lightpace.defs.ethernet import wire_bytes
from lightpace.hdl.export.core import Core
from lightpace.hdl.lib.streams import axis_layout
from lightpace.sim.rtl.cable import Cable
from lightpace.sim.rtl.loop import Bench
from lightpace.sim.rtl.memory import AxiMemory
from lightpace.sim.rtl.ports import FramePort, Stream
from lightpace.sim.rtl.simulation import Simulation
from tb.hdl_lib.fixture import FixtureSettings, fixture_registers

CHANNELS = {
    "ar": {"addr": 16, "len": 8},
    "aw": {"addr": 16, "len": 8},
    "w": {"data": 64, "strb": 8, "last": 1},
    "r": {"data": 64, "resp": 2, "last": 1},
    "b": {"resp": 2},
}
FRAMES = [bytes(range(length)) for length in (100, 64, 1, 203)]


class Wires(wiring.Component):
    """Frames, without ``tuser``, pass through. Each channel of ``m_axi`` is also a stream."""

    def __init__(self, _):
        frames, axi, ports = stream.Signature(axis_layout(64, user_bits=0)), {}, {}
        for name, fields in CHANNELS.items():
            ours, theirs = (In, Out) if name in "rb" else (Out, In)
            axi |= {name + pin: ours(bits) for pin, bits in (fields | {"valid": 1}).items()}
            axi[f"{name}ready"] = theirs(1)
            ports[name] = theirs(stream.Signature(data.StructLayout(fields)))
        ports |= {"s_axis": In(frames), "m_axis": Out(frames), "m_axi": Out(wiring.Signature(axi))}
        super().__init__(ports)

    def elaborate(self, platform):
        m = Module()
        m.d.sync += Signal().eq(1)  # for a clock
        wiring.connect(m, wiring.flipped(self.s_axis), wiring.flipped(self.m_axis))
        for name, fields in CHANNELS.items():
            port = getattr(self, name)
            pins = {"valid": port.valid, "ready": port.ready} | {f: port.payload[f] for f in fields}
            for pin, inner in pins.items():
                outer = getattr(self.m_axi, name + pin)
                is_output = self.m_axi.signature.members[name + pin].flow is Out
                m.d.comb += outer.eq(inner) if is_output else inner.eq(outer)
        return m


WIRES = Core(
    name="wires", summary="", settings=FixtureSettings, build=Wires, registers=fixture_registers
)


@pytest.fixture
def sim():
    return Simulation.of(WIRES, FixtureSettings())


def cables(sim):
    into = Cable(None, FramePort(sim, "s_axis"), delay=30)
    out = Cable(FramePort(sim, "m_axis"), None, bytes_per_cycle=2)
    for frame in FRAMES:
        into.send(0, frame)
    return Bench([sim], [into, out]), out.log


def test_frames_cross_ports_without_tuser_and_wait_for_a_slow_line(sim):
    bench, log = cables(sim)
    bench.run(400)
    assert [each.data for each in log] == FRAMES
    assert log[0].cycle == 31
    assert log[2].cycle - log[1].cycle == wire_bytes(len(FRAMES[1])) / 2


def test_streams_stand_still_between_runs(sim):
    bench, log = cables(sim)
    for _ in range(400):
        bench.run(1)
        sim.run()
        assert not sim["m_axis_tvalid"] and not sim["s_axis_tready"]
    assert [each.data for each in log] == FRAMES


def memory_bench(sim, **requests):
    memory, streams = AxiMemory(sim, bytes(range(64)), 10), {n: Stream(sim, n) for n in CHANNELS}
    for name, records in requests.items():
        streams[name].pending.extend(records)
    return Bench([sim], [memory, *streams.values()]), memory, streams


def test_memory_reads_and_writes_bursts_in_their_time(sim):
    beats = [{"data": 2**64 - 1, "strb": 0x0F}, {"data": 0, "strb": 0x80, "last": 1}]
    bench, memory, streams = memory_bench(
        sim, ar=[{"addr": 8, "len": 1}], aw=[{"addr": 32, "len": 1}], w=beats
    )
    memory.state["writes_from"], memory.state["write_cycles"] = 20, 5
    bench.run(50)
    read = [(cycle, beat["data"].to_bytes(8, "little")) for cycle, beat in streams["r"].log]
    assert read == [(10, bytes(range(8, 16))), (11, bytes(range(16, 24)))]
    assert [cycle for cycle, _ in streams["w"].log + streams["b"].log] == [20, 25, 35]
    assert bytes(memory.contents[32:48]) == bytes([*[0xFF] * 4, *range(36, 47), 0])
    assert memory.writes.sum() == memory.state["bytes_written"] == 5


@pytest.mark.parametrize(("address", "reason"), [(4, "unaligned"), (64, "out of range")])
def test_memory_refuses_a_bad_burst(sim, address, reason):
    with pytest.raises(DeviceError, match=f"{address:#x} is {reason}"):
        memory_bench(sim, ar=[{"addr": address}])[0].run(2)


def test_misspelt_names_are_refused(sim):
    with pytest.raises(InputError, match="did you mean 's_axis'"):
        Stream(sim, "s_axi")
    with pytest.raises(InputError, match="did you mean 'addr'"):
        Stream(sim, "ar").offer({"adr": 0})
