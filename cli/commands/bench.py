"""``lightpace bench``."""

from typing import Annotated

import typer

from ...files.config import load_config
from ...sim.bench import NAMES, measure
from ..options import ConfigOption, JsonOption, SetOption, command_app
from ..output import exit_if, print_result, progress_bar

app = command_app()


@app.command()
def bench(
    name: Annotated[str, typer.Argument(metavar="NAME", help=", ".join([*NAMES, "all"]))],
    config_file: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure the figures that the documentation quotes."""
    config = load_config(config_file, overrides)
    results = {}
    for each in NAMES if name == "all" else [name]:
        with progress_bar(f"Measuring {each}"):
            results[each] = measure(each, config)
        if not as_json:
            print_result({"benchmark": each, **results[each]}, as_json)
    if as_json:
        print_result(results if name == "all" else results[name], as_json)
    exit_if(any(result.get("mismatches") for result in results.values()))
