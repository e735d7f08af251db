"""The NIC alone in cocotb: the bench is its user, its memory and the far end of its link."""

import logging
import random

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import AxiBus, AxiRam

from lightpace.defs.config import Config
from lightpace.defs.int.wire import Hop
from lightpace.defs.nic.parts import parts_of
from lightpace.defs.nic.settings import NicSettings
from lightpace.defs.transport.wire import PacketType
from lightpace.host.nic import NicDriver
from lightpace.host.transport import Peer
from lightpace.sim.models.egress.frames import read_pfc
from lightpace.sim.models.int import Sink
from lightpace.sim.models.int.packet import Packet
from lightpace.sim.models.transport.packets import build, parse
from tb.lib.axil import CocotbBus, on_host
from tb.lib.axis import FrameMonitor
from tb.lib.dut import bench_settings, start, wait_until
from tb.lib.streams import StreamDriver, StreamMonitor
from tb.transport.surroundings import OUR_IPS, OUR_MAC, PEER_IPS, PEER_MAC, WORK, route

INCARNATION = 0xA5C3


class FarEnd:
    """Odd connections use IPv6. Frames that leave go to ``data``, ``answers`` or ``pauses``."""

    @classmethod
    async def start(cls, dut, chance=1.0, first_cycle=None, **tables):
        dut.now.value = 0
        await start(dut)
        config = Config({"nic": bench_settings(NicSettings).as_dict()}).updated(tables)
        self = cls(dut, chance, config)
        self.first_cycle = first_cycle or self.first_cycle
        await self.set_up()
        return self

    def __init__(self, dut, chance, config):
        self.dut, self.config, self.settings = dut, config, config[NicSettings]
        self.parts = parts_of(self.settings, config)
        self.sink = Sink(self.parts.int)
        self.data, self.answers, self.pauses, self.reports = [], [], [], []
        self.sent, self.received, self.cycle = [], [], 0

        logging.getLogger(f"cocotb.{dut._name}.m_axi").setLevel(logging.WARNING)
        self.size = 1 << self.settings.address_bits
        self.memory = AxiRam(AxiBus.from_prefix(dut, "m_axi"), dut.clk, dut.rst, size=self.size)
        self.memory.write(0, random.randbytes(self.size))
        self.sends = StreamDriver(dut, "s_send", [*WORK] + ["time"] * self.settings.timed, chance)
        self.buffers = StreamDriver(dut, "s_receive", WORK, chance)
        self.beats = StreamDriver(dut, "s_axis", ["tdata", "tkeep", "tlast", "tuser"], chance)
        self.wire = FrameMonitor(dut, "m_axis", chance, self._sort)
        self.collector = FrameMonitor(dut, "m_axis_reports", 0.95, self.reports.append)
        completion = ["connection", "tag", "status"]
        StreamMonitor(dut, "m_sent", completion, chance, self.sent.append)
        StreamMonitor(dut, "m_received", [*completion, "length"], chance, self.received.append)
        self.first_cycle = random.getrandbits(55)
        cocotb.start_soon(self._keep_time())

    async def set_up(self):
        self.driver = await on_host(NicDriver, CocotbBus(self.dut))
        await on_host(
            self.driver.configure, self.config, path_table="multipath" in self.config.given
        )
        await on_host(self.driver.set_addresses, OUR_MAC, *OUR_IPS)

    async def _keep_time(self):
        edge = RisingEdge(self.dut.clk)
        while True:
            self.dut.now.value = self.first_cycle + self.cycle
            await edge
            self.cycle += 1

    def _sort(self, frame):
        if read_pfc(frame.data) is not None:
            self.pauses.append(frame)
            return
        frame.result = self.sink.process(frame.data, Hop())
        frame.packet = parse(frame.result.frame, self.settings.window)
        (self.data if frame.packet.kind == PacketType.PUSH_DATA else self.answers).append(frame)

    def stall_memory(self, chance):
        """Each of its channels that carry an address or data stalls with this chance."""
        reads, writes = self.memory.read_if, self.memory.write_if
        for channel in (reads.ar_channel, reads.r_channel, writes.aw_channel, writes.w_channel):
            channel.set_pause_generator(iter(lambda: random.random() < chance, None))

    async def open(self, connection, incarnation=INCARNATION, **options):
        ip = PEER_IPS[connection % 2]
        peer = Peer(mac=PEER_MAC, ip=ip, connection=connection, incarnation=incarnation)
        await on_host(self.driver.open, connection, peer, **options)

    def post(self, port, connection, length, at=None):
        """Returns the address that it picks. ``at`` is a timed message's ``cycle``."""
        address = random.randrange(self.size - length)
        work = {"connection": connection, "address": address, "length": length}
        if self.settings.timed and port is self.sends:
            work["time"] = 0 if at is None else self.first_cycle + at
        port.append(work | {"tag": random.getrandbits(self.settings.tag_bits)})
        return address

    def frame(self, kind, connection, payload=b"", **fields):
        dscp = self.settings.data_dscp if kind == PacketType.PUSH_DATA else self.settings.ack_dscp
        inward = route(connection % 2, inward=True, dscp=dscp)
        fields = {"connection": connection, "incarnation": INCARNATION} | fields
        if kind == PacketType.PUSH_DATA:
            fields["source"] = connection
        return build(inward, kind, self.settings.window, payload, **fields)

    def with_stack(self, frame, stack):
        packet = Packet.find(frame)
        packet.splice(packet.payload, packet.payload, stack, dscp=self.parts.int.dscp)
        return bytes(packet.data)

    def acknowledge(self, frame, **fields):
        """All up to that data frame."""
        given = frame.packet.fields
        echo = {"data_base": given["psn"] + 1, "t1": given["timestamp"], "path": given["path"]}
        self.deliver(self.frame(PacketType.BACK, given["connection"], **echo | fields))

    def deliver(self, frame, *, is_bad=False, length=None):
        """Dead lanes hold junk, or the bytes beyond ``length``."""
        size, length = self.settings.bus_bytes, length or len(frame)
        for first in range(0, length, size):
            part, is_last = frame[first : first + size], first + size >= length
            data = int.from_bytes(part + random.randbytes(size - len(part)), "little")
            framing = {"tkeep": (1 << min(length - first, size)) - 1, "tlast": is_last}
            self.beats.append({"tdata": data, "tuser": is_bad and is_last} | framing)

    async def until(self, is_done, cycles=20_000):
        await wait_until(self.dut, is_done, cycles, stride=2)

    async def settle(self, cycles=200):
        await self.until(lambda: not any(d._sendQ for d in (self.beats, self.sends, self.buffers)))
        await ClockCycles(self.dut.clk, cycles)

    async def counts(self, *names):
        return [await on_host(self.driver.read, name) for name in names]
