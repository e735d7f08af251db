"""``lightpace bench``."""

import importlib
import pkgutil
from typing import Annotated

import typer

from ...defs.errors import unknown_name
from ...files.config import load_config
from ...sim import bench as benchmarks
from ..options import ConfigOption, JsonOption, SetOption, command_app
from ..output import exit_if, print_result, progress_bar

app = command_app()

NAMES = sorted(found.name.replace("_", "-") for found in pkgutil.iter_modules(benchmarks.__path__))


@app.command()
def bench(
    name: Annotated[str, typer.Argument(metavar="NAME", help=", ".join([*NAMES, "all"]))],
    config_file: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure the figures that the documentation quotes."""
    if name not in [*NAMES, "all"]:
        raise unknown_name("benchmark", name, NAMES)
    config = load_config(config_file, overrides)
    results = {}
    for each in NAMES if name == "all" else [name]:
        module = importlib.import_module(f".{each.replace('-', '_')}", benchmarks.__name__)
        with progress_bar(f"Measuring {each}"):
            results[each] = module.measure(config)
        if not as_json:
            print_result({"benchmark": each, **results[each]}, as_json)
    if as_json:
        print_result(results if name == "all" else results[name], as_json)
    exit_if(any(result.get("mismatches") for result in results.values()))
