"""One netlist that holds every mutant of a core behind a select bit, and their equivalence."""

import contextlib
import functools
import json
import re
from dataclasses import dataclass
from pathlib import Path

from lightpace.files.cache import cached
from lightpace.hdl.export.ports import Port
from lightpace.hdl.export.verilog import Design
from tb.lib.proofs.aig import Aig
from tb.lib.proofs.yosys import abc, yosys, yosys_version
from tb.lib.regression import counter_names
from tb.lib.results import remembered

SELECT = "mutants"
_PREPARE = """\
read_verilog design.v; hierarchy -top {core}; proc -norom; flatten -noscopeinfo
opt_expr; opt_clean -purge; opt -fine; wreduce; opt -fine; memory_collect; opt_clean -purge
write_rtlil netlist.il; mutate -list {count} -seed {seed} -o candidates.ys
"""
# Clocks are not logic, a flip-flop is mutated at its inputs, and RAMs here have no read controls.
_SPARED_PORTS = {"clk", "CLK", "Q", "RD_CLK", "WR_CLK", "RD_EN", "RD_ARST", "RD_SRST"}
# What enters a RAM or an inner core is compared, and what leaves it is shared by both sides.
_AS_GATES = """\
read_rtlil mutated.il; opt_expr -mux_undef; expose -evert t:$mem_v2 t:lightpace_*; async2sync
dffunmap; techmap; setundef -zero -undriven; aigmap; write_aiger -ascii -zinit -symbols gates.aag
"""
_IN_ONE_CYCLE = "read miter.aig; ifraig -C 500; write_aiger miter.aig"
_BY_INDUCTION = "read miter.aig; &get; &scorr -C 200; &put; write_aiger miter.aig"
_PROOF_LIMIT_S = 2
_FOREIGN_MODULE = re.compile(r"^module (?!lightpace_)(?s:.*?)^endmodule", re.MULTILINE)
"""A shell's top level, which Yosys need not understand."""


@dataclass(frozen=True)
class Mutants:
    folder: Path
    design: Design
    """Bit 0 of ``SELECT`` switches mutant 1 on, and so on. With none set it is the core itself."""
    descriptions: dict[int, str]
    backdoors: list[tuple[str, str]]

    @classmethod
    def of(cls, plan):
        design, count = plan.design(), plan.mutants
        top = plan.own_top or design.top
        verilog = re.sub(plan.inner_modules, r"(* blackbox *) \g<0>", design.verilog)
        prepare = _PREPARE.format(core=f"{top}__core", count=2 * count, seed=plan.seed)

        def make(folder):
            (folder / "design.v").write_text(_FOREIGN_MODULE.sub(_blanked, verilog))
            yosys(folder, prepare)
            listed = (folder / "candidates.ys").read_text().splitlines()
            chosen = [line for line in listed if _options(line)["port"] not in _SPARED_PORTS]
            (folder / "chosen.json").write_text(json.dumps(chosen := chosen[:count]))
            script = [f"{line} -ctrl {SELECT}{n} 1 1" for n, line in enumerate(chosen, 1)]
            write = "opt_clean; write_rtlil mutated.il; write_verilog -noattr mutated.v"
            yosys(folder, "\n".join(["read_rtlil netlist.il", *script, write]))

        ingredients = [verilog, prepare, SELECT, *sorted(_SPARED_PORTS), yosys_version()]
        folder = cached(f"signoff/mutants-{plan.name}", ingredients, make)
        chosen = json.loads((folder / "chosen.json").read_text())
        netlist = (folder / "netlist.il").read_text()
        counters = counter_names(design.verilog)
        return cls(
            folder,
            _with_core(plan, (folder / "mutated.v").read_text(), len(chosen)),
            {n: _describe(_options(line), netlist) for n, line in enumerate(chosen, 1)},
            [("*__core", f"registers_{name}") for name in counters]
            + [("*registers", name) for name in counters],
        )

    def is_equivalent(self, number):
        """Whether ABC proves that no input, ever, tells the mutant from the core.

        Most that are equivalent agree with the core in every state, which is quick to prove.
        """

        def proved(miter, script):
            def compare(folder):
                circuit, select = self._gates
                held = [{bit: int(n == on) for n, bit in select.items()} for on in (0, number)]
                return _never_fires(miter(circuit, *held), script, folder)

            return remembered("equivalence", [self.folder.name, number, _AS_GATES, script], compare)

        return proved(Aig.one_cycle_miter, _IN_ONE_CYCLE) or proved(Aig.miter, _BY_INDUCTION)

    @functools.cached_property
    def _gates(self):
        def make(folder):
            (folder / "mutated.il").write_text((self.folder / "mutated.il").read_text())
            yosys(folder, _AS_GATES)

        folder = cached("signoff/gates-mutated", [self.folder.name, _AS_GATES], make)
        circuit = Aig.parse(text := (folder / "gates.aag").read_text())
        places = re.findall(rf"^i(\d+) {SELECT}(\d+)$", text, re.MULTILINE)
        return circuit, {int(number): circuit.inputs[int(place)] for place, number in places}


def _never_fires(miter: Aig, script, folder):
    if miter.outputs[0] < 2:
        return not miter.outputs[0]
    (path := folder / "miter.aig").write_bytes(miter.encoded())
    with contextlib.suppress(TimeoutError):
        abc(folder, script, _PROOF_LIMIT_S)
    header, rest = path.read_bytes().split(b"\n", 1)
    path.unlink()
    latches = int(header.split()[3])
    return rest.split(b"\n", latches + 1)[latches] == b"0"  # the output is now constant


def _options(command):
    words = command.split()[1:]
    return {key[1:]: value for key, value in zip(words[::2], words[1::2], strict=True)}


def _describe(options, netlist):
    """The wire there or else the cell's output, how the mutant differs, and the Verilog's line."""
    pattern = rf"^  cell \$(\w+)\S* (?:.* # )?\\?{re.escape(options['cell'])}$((?s:.*?))^  end"
    kind, ports = re.search(pattern, netlist, re.MULTILINE).groups()
    kind = "core" if kind == "pub" else kind  # an inner one, of a type with a public name
    how = options["mode"] + (f" by bit {options['ctrlbit']}" if "ctrlbit" in options else "")
    outputs = re.findall(r"\\[QY] \\(\S+)", ports) or [options["cell"]]
    where = f"{options['wire']}[{options['wirebit']}]" if "wire" in options else outputs[-1]
    line = re.search(r"design\.v:(\d+)", f"{options['cell']} {options.get('src', '')}")
    place = f"{kind}.{options['port']}[{options['portbit']}]"
    return f"{where} {how} at {place}" + (f", line {line[1]}" if line else "")


def _blanked(found):
    return "\n" * found[0].count("\n")


def _with_core(plan, mutated, count):
    """The plan's Verilog with the ``mutated`` core in place of its own, and the select input."""
    design = plan.design()
    core = f"{plan.own_top or design.top}__core"
    inner = "\n".join(found[0] for found in plan.inner_modules.finditer(design.verilog))
    replaced = re.compile(rf"^module {core}\w*\((?s:.*?)^endmodule", re.MULTILINE)
    outer = replaced.sub("", plan.inner_modules.sub("", design.verilog))
    port = rf"\1 input wire [{count - 1}:0] {SELECT},"
    outer = re.sub(rf"(module {design.top}\b(?s:.*?)wire clk,)", port, outer, count=1)
    scope = f"{design.top}." * bool(plan.own_top)
    bits = "".join(f".{SELECT}{bit + 1}({scope}{SELECT}[{bit}]), " for bit in range(count))
    outer = outer.replace(f"{core} core (", f"{core} core ({bits}")
    mutated = re.sub(r"\\registers\.(\S+) ", r"\\registers_\1 ", mutated)
    select = Port(SELECT, count, True, "", "", "")
    return Design(design.top, f"{outer}\n{inner}\n{mutated}", (*design.ports, select))
