"""A compiled core, running."""

import ctypes
import functools
import weakref
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...defs.errors import DeviceError, unknown_name
from ...hdl.export.core import Core, S
from ...hdl.export.ports import Port
from ...hdl.export.verilog import Design
from . import verilator
from .compiler import compile_design
from .designs import cached_design

__all__ = ["Simulation"]

Pins = NDArray[np.uint64]

CYCLES_WORD = 0
"""The word of ``pins`` that counts the cycles really evaluated."""
_BUS_PATIENCE_CYCLES = 1 << 20


def _with_latched_inputs(design: Design) -> Design:
    """The core behind flip-flops on its inputs, for speed.

    Verilator settles the logic when inputs change and again after the edge. This way a step
    applies the previous step's edge and the new inputs together, and settles once.

    Each change of ``clk_phase`` makes a whole pulse of the clock, so a step is one evaluation.
    Outputs are thus seen after the falling edge, which no core uses.
    """
    ports = [Port("rst", 1, True, "", "", ""), *design.ports]
    lines = [f"module {design.top}_latched (input wire clk_phase"]
    lines += [
        f", {'input' if p.is_input else 'output'} wire [{p.width - 1}:0] {p.name}" for p in ports
    ]
    lines += [");", "reg clk_seen = 0;", "wire clk = clk_phase ^ clk_seen;"]
    lines.append("always @(posedge clk) clk_seen <= ~clk_seen;")
    for port in filter(lambda port: port.is_input, ports):
        lines.append(f"reg [{port.width - 1}:0] {port.name}_latched = {int(port.name == 'rst')};")
        lines.append(f"always @(posedge clk) {port.name}_latched <= {port.name};")
    lines.append(f"{design.top} core (.clk(clk)")
    lines += [f", .{p.name}({p.name}{'_latched' * p.is_input})" for p in ports]
    lines.append(");\nendmodule\n")
    return Design(f"{design.top}_latched", design.verilog + "\n".join(lines), design.ports)


class Simulation:
    """The exported Verilog behind an array of pins, just out of reset, its RAM full of junk.

    Set input pins, then step: the outputs then hold what flip-flops sampled at that edge, so a
    stream transferred if its ``valid`` and ``ready`` pins are both set. ``now`` advances by one at
    each step; write it to jump. A port takes as many 64-bit words as it needs, lowest first.

    From Python use ``sim["port"]`` and ``run``, or a ``Bench``. Compiled code calls
    ``step(handle)``. The object is also a ``Bus`` on the core's ``s_axil``, so drivers run on it.
    """

    OPTIMISATION = "-O2"
    VERILATOR_OPTIONS: tuple[str, ...] = ()

    def __init__(self, design: Design, *, seed: int = 1) -> None:
        self.design = design
        self.widths = {"rst": 1} | {port.name: port.width for port in design.ports}
        self._spans: dict[str, slice] = {}
        free_word = CYCLES_WORD + 1
        for name, width in ({"now": 64} | self.widths).items():
            self._spans[name] = slice(free_word, free_word := free_word + -(-width // 64))
        self.pins: Pins = np.zeros(free_word, np.uint64)
        octets = self.pins.data.cast("B")  # far quicker than NumPy for one port
        self._octets = {name: octets[8 * s.start : 8 * s.stop] for name, s in self._spans.items()}

        library = ctypes.CDLL(str(self._compile()))
        library.core_new.argtypes = [ctypes.c_void_p, ctypes.c_int]
        library.core_new.restype = ctypes.c_size_t
        self.step, self._run, delete = library.core_step, library.core_run, library.core_delete
        self.step.argtypes = delete.argtypes = [ctypes.c_size_t]
        self._run.argtypes = [ctypes.c_size_t, ctypes.c_uint64]
        self.step.restype = self._run.restype = delete.restype = None
        # Verilator takes a seed of 0 as a request for a random one.
        self.handle: int = library.core_new(self.pins.ctypes.data, seed % (2**31 - 1) or 1)
        weakref.finalize(self, delete, self.handle).atexit = False
        self.reset()

    @classmethod
    def of(
        cls, core: Core[S], settings: S, *, seed: int = 1, hostile_ram: bool = False
    ) -> "Simulation":
        return cls(cached_design(core, settings, hostile_ram=hostile_ram), seed=seed)

    def _compile(self) -> Path:
        def listed(names: list[str]) -> str:
            return " ".join(f"PORT({n}, {self.word(n)}, {self.widths[n]})" for n in names)

        ports = self.design.ports
        header = (
            f"#define INPUTS {listed(['rst', *(p.name for p in ports if p.is_input)])}\n"
            f"#define OUTPUTS {listed([p.name for p in ports if not p.is_input])}\n"
            f"#define NOW_WORD {self.word('now')}\n"
        )
        harness = Path(__file__).with_name("harness.cpp").read_text()
        sources = {"ports.h": header, "harness.cpp": harness}
        # g++ 12's vectoriser gives some wide signals an aligned store to an unaligned address.
        options = [self.OPTIMISATION, "-fno-tree-slp-vectorize"]
        options += ["-shared", "-fno-semantic-interposition"]
        # Latched inputs wake no logic, so watching them for changes is all cost.
        unwatched = ["-fno-ico-change-detect"] * (verilator.require().release >= (5, 52))
        return compile_design(
            _with_latched_inputs(self.design),
            "core.so",
            sources,
            verilator_options=[*self.VERILATOR_OPTIONS, *unwatched],
            compiler_options=options,
        )

    def words(self, port: str) -> slice:
        """Where a port lies in ``pins``."""
        self.octets(port)  # refuses a wrong name
        return self._spans[port]

    def word(self, port: str) -> int:
        return self.words(port).start

    def octets(self, port: str) -> memoryview:
        if port not in self._octets:
            raise unknown_name("port", port, self._octets)
        return self._octets[port]

    def __getitem__(self, port: str) -> int:
        return int.from_bytes(self.octets(port), "little")

    def __setitem__(self, port: str, value: int) -> None:
        octets = self.octets(port)
        octets[:] = int(value).to_bytes(len(octets), "little")

    @functools.cached_property
    def named_pins(self) -> NDArray[np.void]:
        """``pins`` as one record: bytes for a data bus or its mask, else a port's lowest word."""
        fields: Any = {"cycles_evaluated": (np.int64, 8 * CYCLES_WORD)}
        for name, span in self._spans.items():
            is_bus = name.endswith(("tdata", "tkeep", "m_axi_rdata", "m_axi_wdata", "m_axi_wstrb"))
            kind = (np.uint8, (-(-self.widths[name] // 8),)) if is_bus else np.int64
            fields[name] = (kind, 8 * span.start)
        return np.ndarray(1, fields, self.pins)

    @property
    def cycles_evaluated(self) -> int:
        return int(self.pins[CYCLES_WORD])

    def run(self, cycles: int = 1) -> None:
        """Step with the inputs held."""
        self._run(self.handle, cycles)

    def reset(self, cycles: int = 2) -> None:
        """The core leaves reset a cycle after ``rst`` falls. ``now`` does not count that one."""
        self["rst"], now = 1, self["now"]
        self.run()
        self["now"] = now
        self.run(cycles - 1)
        self["rst"] = 0
        self.run()

    def read32(self, address: int) -> int:
        self["s_axil_araddr"] = address
        self._handshake("arvalid", "arready")
        self._handshake("rready", "rvalid")
        return self["s_axil_rdata"]

    def write32(self, address: int, value: int) -> None:
        for name, level in (("awaddr", address), ("wdata", value), ("wstrb", 0xF), ("wvalid", 1)):
            self[f"s_axil_{name}"] = level
        self._handshake("awvalid", "awready")  # our cores take address and data together
        self["s_axil_wvalid"] = 0
        self._handshake("bready", "bvalid")

    def _handshake(self, ours: str, theirs: str) -> None:
        words, asks, answers = self.pins.data, *(self.word(f"s_axil_{n}") for n in (ours, theirs))
        words[asks] = 1
        for _ in range(_BUS_PATIENCE_CYCLES):
            self.step(self.handle)
            if words[answers]:
                words[asks] = 0
                return
        raise DeviceError(f"{self.design.top} never raised s_axil_{theirs}")
