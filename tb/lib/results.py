"""Results kept by the hash of what they depend on, so that a run can be stopped and resumed."""

import ast
import functools
import hashlib
import json

from lightpace.defs.errors import LightpaceError
from lightpace.files.cache import cached
from tb.lib.data import ROOT


class SignoffError(LightpaceError):
    """A figure could not be measured."""


def remembered(name, ingredients, compute):
    """What ``compute(folder)`` gave for these ingredients. It must survive JSON."""

    def make(folder):
        (folder / "result.json").write_text(json.dumps(compute(folder)))

    folder = cached(f"signoff/{name}", map(str, ingredients), make)
    return json.loads((folder / "result.json").read_text())


def digest(*texts):
    return hashlib.sha256("\0".join(map(str, texts)).encode()).hexdigest()


@functools.cache
def source_digest(module):
    """Of a module and all that it imports from this repository, but the gateware.

    A change to the gateware matters only if it changes the Verilog, which is hashed instead.
    """
    seen, waiting = set(), [_file_of(module.split("."))]
    while waiting:
        path = waiting.pop()
        if path and path not in seen and not path.is_relative_to(ROOT / "hdl"):
            seen.add(path)
            waiting += _imported_by(path)
    return digest(*(path.read_text() for path in sorted(seen)))


def tests_digest(plan):
    """The same for a plan's pytest files."""
    modules = (test.removesuffix(".py").replace("/", ".") for test in plan.tests)
    return digest(plan.keywords, *map(source_digest, modules))


def _file_of(parts):
    stem = ROOT.joinpath(*(parts[1:] if parts[0] == "lightpace" else parts))
    return next((p for p in (stem / "__init__.py", stem.with_suffix(".py")) if p.is_file()), None)


def _imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (_file_of(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = path.relative_to(ROOT).parts[: -node.level] if node.level else ()
            parts = [*base, *filter(None, (node.module or "").split("."))]
            yield from (_file_of([*parts, alias.name]) for alias in node.names)
            yield _file_of(parts or ["lightpace"])
