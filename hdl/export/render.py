"""The templates of generated files."""

import functools
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals["release"] = metadata.version("lightpace")
    return environment


def render(template: str, **values: Any) -> str:
    return _templates().get_template(f"{template}.j2").render(**values)
