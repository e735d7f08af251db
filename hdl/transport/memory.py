"""The AXI4 memory port, and the bursts that cover a payload."""

from typing import Any

from amaranth import Cat, Const, Elaboratable, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.logic import named, struct
from ..lib.streams import Fifo
from .layouts import Layouts

_INCREMENTING = 0b01
_NORMAL_NON_CACHEABLE = 0b0010
"""Not bufferable, so a write is answered by the memory itself."""


def axi_signature(address_bits: int, data_bits: int) -> wiring.Signature:
    """As the manager sees it. Every ID is 0, so answers come in order."""
    request = {
        "id": 1,
        "addr": address_bits,
        "len": 8,
        "size": 3,
        "burst": 2,
        "cache": 4,
        "valid": 1,
    }
    ours = {f"{channel}{name}": bits for channel in ("aw", "ar") for name, bits in request.items()}
    ours |= {"wdata": data_bits, "wstrb": data_bits // 8, "wlast": 1, "wvalid": 1}
    ours |= {"bready": 1, "rready": 1}
    theirs = {"awready": 1, "arready": 1, "wready": 1, "bid": 1, "bresp": 2, "bvalid": 1}
    theirs |= {"rid": 1, "rdata": data_bits, "rresp": 2, "rlast": 1, "rvalid": 1}
    members = {name: Out(bits) for name, bits in ours.items()}
    members |= {name: In(bits) for name, bits in theirs.items()}
    channels = ("aw", "w", "b", "ar", "r")
    return wiring.Signature({n: members[n] for c in channels for n in members if n.startswith(c)})


class Bursts(Elaboratable):
    """Asks for each run of beats in ``runs`` on one address channel, ``ar`` or ``aw``.

    Bursts are aligned to the bus and end at 4 KiB or 256 beats. ``issued`` shows each one, with
    ``is_final`` on a run's last; none is issued without ``room``.
    Throughput: a burst a cycle, and one idle cycle a run.
    """

    def __init__(self, layouts: Layouts, axi: Any, channel: str, depth: int) -> None:
        self.layouts, self.axi, self.channel = layouts, axi, channel
        first_bits = layouts.settings.address_bits - layouts.lane_bits
        self.runs = Fifo(struct(first=first_bits, beats=layouts.beats), depth)
        self.room = Signal(init=1)
        self.issued, self.is_final = Signal(), Signal()

    def elaborate(self, platform: Any) -> Module:
        m, layouts = Module(), self.layouts
        m.submodules.runs = self.runs
        runs: stream.Interface = self.runs.o

        def port(name: str) -> Any:
            return getattr(self.axi, self.channel + name)

        first = Signal.like(runs.payload.first, reset_less=True)
        more = Signal(layouts.beats, reset_less=True)  # beats after the first, as AXI counts
        is_busy = Signal()
        more_in_page = ~first[: layouts.page_bits]
        is_free = named(m, ~port("valid") | port("ready"), "is_free")
        m.d.comb += [
            runs.ready.eq(~is_busy),
            self.issued.eq(is_busy & is_free & self.room),
            self.is_final.eq(more <= more_in_page),
            port("size").eq(layouts.lane_bits),
            port("burst").eq(_INCREMENTING),
            port("cache").eq(_NORMAL_NON_CACHEABLE),
        ]
        with m.If(is_free):
            m.d.sync += port("valid").eq(self.issued)
        with m.If(~is_busy):
            m.d.sync += [is_busy.eq(runs.valid), first.eq(runs.payload.first)]
            m.d.sync += more.eq(runs.payload.beats - 1)
        with m.Elif(self.issued):
            m.d.sync += [
                port("addr").eq(first << layouts.lane_bits),
                port("len").eq(Mux(self.is_final, more, more_in_page)),
                is_busy.eq(~self.is_final),
                first.eq(Cat(Const(0, layouts.page_bits), first[layouts.page_bits :] + 1)),
                more.eq(more - more_in_page - 1),
            ]
        return m
