"""One netlist that holds every mutant of a core behind a select bit."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from lightpace.files.cache import cached
from lightpace.hdl.export.ports import Port
from lightpace.hdl.export.verilog import Design
from tb.lib.proofs.yosys import yosys, yosys_version
from tb.lib.regression import counter_names

SELECT = "mutants"
_PREPARE = """\
read_verilog design.v; hierarchy -top {core}; proc -norom; flatten -noscopeinfo
opt_expr; opt_clean -purge; opt -fine; wreduce; opt -fine; memory_collect
opt_mem; opt -fine; opt_mem; opt -fine; opt_clean -purge
write_rtlil netlist.il; mutate -list {count} -seed {seed} -o candidates.ys
"""
# Clocks are not logic, a flip-flop is mutated at its inputs, and RAMs here have no read controls.
_SPARED_PORTS = {"clk", "CLK", "Q", "RD_CLK", "WR_CLK", "RD_EN", "RD_ARST", "RD_SRST"}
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
