"""Several NICs send a message each through one switch port to another NIC, all as Verilog."""

from dataclasses import dataclass, replace

import numpy as np

from ....defs.config import Config
from ....defs.egress.headroom import CABLE_SECONDS_PER_METRE
from ....defs.egress.settings import EgressSettings
from ....defs.errors import DeviceError
from ....defs.nic.parts import parts_of
from ....defs.nic.settings import NicBenchSettings, NicSettings
from ....hdl.export.core import find_core
from ....hdl.export.verilog import Design
from ....host.transport import Peer
from ...rtl.cable import Cable
from ...rtl.designs import cached_design
from ...rtl.loop import Bench
from ...rtl.memory import AxiMemory
from ...rtl.simulation import Simulation
from .nodes import Host, Switch

_PAGE_BYTES = 4096
_STRIDE_CYCLES = 256
_PATIENCE_SECONDS = 1e-3


@dataclass(frozen=True)
class Designs:
    nic: Design
    egress: Design
    transit: Design

    @classmethod
    def of(cls, config: Config) -> "Designs":
        nic = config[NicSettings]
        settings = {
            "nic": nic,
            "egress": config[EgressSettings],
            "int-transit": parts_of(nic).int.sizes_only(),
        }
        return cls(*(cached_design(find_core(name), each) for name, each in settings.items()))


def scenario(config: Config) -> Config:
    """``config``, with an ``[egress]`` that suits its NICs and cables wherever it is silent."""
    nic, bench = config[NicSettings], config[NicBenchSettings]
    egress = {key: getattr(nic, key) for key in ("width", "clock", "rate", "dscp_map")} | {
        "inputs": bench.senders,
        "mtu": nic.port.mtu,
        "lossless": str(nic.priority),
        "lossless_buffer": 256 << 10,
        "cable": bench.link_delay / CABLE_SECONDS_PER_METRE,
        "cut_through": False,  # as in the fabric simulator
    }
    # The port does not count down a packet's TTL, so Swift sees no hop.
    return Config({"egress": egress, "swift": {"per_hop": 0.0}}).updated(config.given)


def mac_of(host: int) -> str:
    return f"02:00:00:00:01:{host:02x}"


def ip_of(host: int) -> str:
    return f"192.0.2.{host + 1}"


class Incast:
    """Sender n's connection 0 is joined to the receiver's connection n. All start at cycle 0.

    ``untold`` names ``hop`` outputs of the port that the INT transit is not given.
    """

    def __init__(self, config: Config, designs: Designs, untold: tuple[str, ...] = ()) -> None:
        self.config = config
        self.nic, self.bench = nic, bench = config[NicSettings], config[NicBenchSettings]
        rng = np.random.default_rng(bench.seed)
        self.messages = [rng.bytes(bench.size) for _ in range(bench.senders)]
        self._stride = bench.size + 2 * _PAGE_BYTES
        if bench.senders * self._stride >> nic.address_bits:
            raise nic.refusal("address_bits", "is too few for the messages of nic_bench")
        margin = bytes(_PAGE_BYTES)
        contents = [*(m + margin for m in self.messages), bytes(bench.senders * self._stride)]
        self.hosts = [self._host(designs.nic, n, each) for n, each in enumerate(contents)]
        *self.senders, self.receiver = self.hosts

        by_mac = {bytes.fromhex(mac_of(n).replace(":", "")): h for n, h in enumerate(self.senders)}
        sims = (Simulation(design, seed=bench.seed) for design in (designs.egress, designs.transit))
        self.switch = Switch(next(sims), next(sims), by_mac, self.receiver, untold)
        self.switch.egress.configure(config[EgressSettings])
        self.switch.transit.configure(replace(parts_of(nic, config).int, node_id=100))
        self.switch.transit.enable()
        parts = [part for node in (*self.hosts, self.switch) for part in node.parts]
        self.clock = Bench([*(host.sim for host in self.hosts), *self.switch.sims], parts)

    def _host(self, design: Design, number: int, contents: bytes) -> Host:
        nic, bench = self.nic, self.bench
        sim = Simulation(design, seed=bench.seed + number)
        link = None, None, nic.rate / nic.clock / 8, round(bench.link_delay * nic.clock)
        memory = AxiMemory(sim, contents, round(bench.memory_latency * nic.clock))
        host = Host(sim, memory, Cable(*link), Cable(*link))
        own = {
            "nic": {"cable": self.config[EgressSettings].cable},
            "int": {"node_id": number},
        }
        host.driver.configure(self.config.updated(own), path_table=False)
        host.driver.set_addresses(mac_of(number), ip_of(number))
        return host

    def run(self, cwnd: float = 0) -> "Incast":
        """``cwnd`` is the first window."""
        self.start(cwnd)
        return self.finish()

    def start(self, cwnd: float = 0) -> None:
        size = self.bench.size
        for n in range(len(self.senders)):
            self.connect(n, 0, n, cwnd)
            self.receiver.post("s_receive", n, n * self._stride + n, size)
        for sender in self.senders:
            sender.sim.run(_STRIDE_CYCLES)  # for the rule to answer the opening
            sender.post("s_send", 0, 0, size)

    def connect(self, sender: int, near: int, far: int, cwnd: float) -> None:
        """Joins the sender's connection ``near`` to the receiver's connection ``far``."""
        last = len(self.senders)
        peer = Peer(mac=mac_of(sender), ip=ip_of(sender), connection=near, incarnation=1)
        self.receiver.driver.open(far, peer)
        peer = Peer(mac=mac_of(last), ip=ip_of(last), connection=far, incarnation=1)
        self.senders[sender].driver.open(near, peer, cwnd=cwnd)

    @property
    def bytes_written(self) -> int:
        return int(self.receiver.memory.state["bytes_written"])

    def finish(self) -> "Incast":
        """Run until every message has completed at both ends."""
        written, written_at = 0, self.clock.now
        while sum(len(host.completions) for host in self.hosts) < 2 * len(self.senders):
            self.clock.run(_STRIDE_CYCLES)
            if self.bytes_written > written:
                written, written_at = self.bytes_written, self.clock.now
            elif self.clock.now - written_at > _PATIENCE_SECONDS * self.nic.clock:
                raise DeviceError(f"cycle {self.clock.now}: the incast is stuck")
        return self

    @property
    def finish_times(self) -> list[float]:
        """When each sender had its last ACK, in seconds."""
        return [sender.completions[0].cycle / self.nic.clock for sender in self.senders]

    def faults(self) -> dict[str, int]:
        """All that must be 0 in a lossless run."""
        contents, port = self.receiver.memory.contents, self.switch.egress.totals()
        expected = np.zeros_like(contents)
        for n, message in enumerate(self.messages):
            first = n * self._stride + n
            expected[first : first + len(message)] = np.frombuffer(message, np.uint8)
        surplus = abs(self.bytes_written - sum(map(len, self.messages)))
        return {
            "wrong_bytes": int(np.count_nonzero(expected != contents)) + surplus,
            "failed_completions": sum(bool(c.status) for h in self.hosts for c in h.completions),
            "drops": sum(port[name] + self.total(name) for name in ("dropped", "truncated")),
        }

    def total(self, counter: str) -> int:
        """Over all the NICs."""
        return sum(host.driver.read(counter) for host in self.hosts)
