"""``lightpace ctl``."""

from pathlib import Path
from typing import Annotated

import typer

from ...defs.units import parse_integer, parse_rate
from ...files.config import load_config
from ...sim.runs.ctl import open_card
from ..options import ConfigOption, JsonOption, SetOption, command_app
from ..output import print_result

app = command_app("Read and set a core's registers, on a card or in simulation.")

Device = Annotated[Path | None, typer.Option(metavar="FILE", help="A BAR's PCI resource file.")]
Offset = Annotated[str, typer.Option(metavar="N", help="Where in the BAR the first core is.")]
Sim = Annotated[str | None, typer.Option(metavar="CORE", help="A simulated core, just reset.")]
Core = Annotated[str | None, typer.Option("--core", help="Which core, if there are several.")]
Flow = Annotated[int, typer.Argument(metavar="FLOW")]


@app.command()
def identify(
    device: Device = None,
    offset: Offset = "0",
    sim: Sim = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the cores, and whether they were generated with the given settings."""
    with open_card(load_config(config, overrides), device, sim, parse_integer(offset)) as card:
        print_result(card.identify(), as_json)


@app.command()
def counters(
    device: Device = None,
    offset: Offset = "0",
    sim: Sim = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Read every counter."""
    with open_card(load_config(config, overrides), device, sim, parse_integer(offset)) as card:
        print_result(card.counters(), as_json)


@app.command()
def read(
    names: Annotated[list[str] | None, typer.Argument(metavar="REGISTER[.FIELD]...")] = None,
    core: Core = None,
    device: Device = None,
    offset: Offset = "0",
    sim: Sim = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Read some registers, or all."""
    with open_card(load_config(config, overrides), device, sim, parse_integer(offset)) as card:
        print_result(card.read(core, names or []), as_json)


@app.command()
def write(
    assignments: Annotated[list[str], typer.Argument(metavar="REGISTER[.FIELD]=VALUE...")],
    core: Core = None,
    device: Device = None,
    offset: Offset = "0",
    sim: Sim = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write registers, and read them back."""
    with open_card(load_config(config, overrides), device, sim, parse_integer(offset)) as card:
        print_result(card.write(core, assignments), as_json)


@app.command()
def rate(
    flow: Annotated[str, typer.Argument(metavar="FLOW|default|line")],
    rate: Annotated[str, typer.Argument(metavar="RATE", help="0 is no limit.")],
    device: Device = None,
    offset: Offset = "0",
    sim: Sim = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Set a flow's rate, that of all flows without their own, or the line's."""
    with open_card(load_config(config, overrides), device, sim, parse_integer(offset)) as card:
        print_result(card.set_rate(flow, parse_rate(rate)), as_json)


@app.command()
def pause(
    flow: Flow,
    resume: Annotated[bool, typer.Option("--resume", help="End the pause.")] = False,
    device: Device = None,
    offset: Offset = "0",
    sim: Sim = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Pause a flow, or let it go on."""
    with open_card(load_config(config, overrides), device, sim, parse_integer(offset)) as card:
        print_result(card.set_paused(flow, not resume), as_json)


@app.command("int")
def configure_int(
    enable: Annotated[bool, typer.Option("--enable/--disable")] = True,
    reports: Annotated[bool, typer.Option(help="Have a sink send reports.")] = False,
    core: Core = None,
    device: Device = None,
    offset: Offset = "0",
    sim: Sim = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the int settings to the INT cores, and switch them on or off."""
    with open_card(load_config(config, overrides), device, sim, parse_integer(offset)) as card:
        print_result(card.configure_int(core, enable, reports), as_json)


@app.command()
def configure(
    device: Device = None,
    offset: Offset = "0",
    sim: Sim = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the settings of a nic and of its parts to it, and switch its telemetry on."""
    with open_card(load_config(config, overrides), device, sim, parse_integer(offset)) as card:
        print_result(card.configure_nic(), as_json)
