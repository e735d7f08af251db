"""`docs/api.md`, each module's `__all__` and the manual's programs agree on what is public."""

import ast
import importlib
import re

import pytest

from tb.lib.data import ROOT
from tb.manual.pages import PAGES, prose_of, steps_of

API = (ROOT / "docs/api.md").read_text()
PUBLIC = {
    module: re.findall(r"`(\w+)`", names)
    for module, names in re.findall(r"^\| `(lightpace[\w.]*)` \|(.*)", API, re.M)
}


def is_public(name):
    """A listed name, a listed module, or a package above one."""
    module, _, last = name.rpartition(".")
    return last in PUBLIC.get(module, ()) or any(f"{m}.".startswith(f"{name}.") for m in PUBLIC)


def names_in(path):
    text = path.read_text()
    if path.suffix == ".py":
        programs = [text]
    else:
        programs = [
            s.text for s in steps_of(text) if s.language == "python" and "import " in s.text
        ]
        yield from re.findall(r"`(lightpace(?:\.\w+)+)", prose_of(text))
    for node in (node for program in programs for node in ast.walk(ast.parse(program))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("lightpace"):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_module_exports_what_the_page_lists(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == sorted(PUBLIC[name])
    assert [public for public in module.__all__ if not hasattr(module, public)] == []


def test_the_manual_and_the_examples_use_only_public_names():
    used = {name for path in (*PAGES, *ROOT.glob("examples/**/*.py")) for name in names_in(path)}
    assert "lightpace.host.pacer.PacerDriver" in used
    assert sorted(name for name in used if not is_public(name)) == []
