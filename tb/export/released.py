"""The ports and registers that users may rely on. Run this module to record additions."""

from pathlib import Path

from lightpace.defs.config import Config
from lightpace.hdl.export.core import core_names, find_core
from lightpace.hdl.export.ports import ports_of

FOLDER = Path(__file__).with_name("interfaces")


def interface(name):
    """One line for each port, register and field of a core at its default settings."""
    core = find_core(name)
    settings = Config()[core.settings]
    registers = core.registers(settings)
    lines = [f"type {registers.type_code} {registers.version[0]}"]
    for port in ports_of(core.build(settings)):
        lines.append(f"{'input' if port.is_input else 'output'} {port.name} {port.width}")
    for r in registers:
        lines.append(f"{r.access.value} {r.name} {r.width} at {r.offset:#x}")
        lines += [f"field {r.name}.{f.name} {f.width} at {f.lsb}" for f in r.fields]
    return lines


def recorded(name):
    return (FOLDER / f"{name}.txt").read_text().splitlines()


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in core_names():
        (FOLDER / f"{name}.txt").write_text("\n".join(interface(name)) + "\n")
