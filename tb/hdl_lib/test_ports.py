"""Every port of every component is explained, and a name on a timeline stands once."""

import ast
import re

import pytest
from amaranth import Module, Signal

from lightpace.hdl.lib import ports
from lightpace.hdl.lib.timeline import Timeline
from tb.lib.data import ROOT

COMMON = set(re.findall(r"^    (\w+)(?:, (\w+))?  ", ports.__doc__, re.M))


def unexplained(component):
    """A port has a docstring of its own, or is named in another of its class."""
    nodes = list(ast.walk(component))
    texts = {n.lineno: n.value.value for n in nodes if is_docstring(n)}
    prose = "\n".join(texts.values())
    quoted = " ".join(re.findall(r"``(.*?)``", prose) + re.findall(r"^ +([\w, ]+):", prose, re.M))
    known = {*re.findall(r"\w+", quoted), *(name for pair in COMMON for name in pair)}
    for node in nodes:
        port = isinstance(node, ast.stmt) and re.match(
            r"self\.(\w+)(: \w+)? = (In|Out)\(", ast.unparse(node)
        )
        is_common = port and (port[1] in known or port[1].endswith("_write"))
        if port and not is_common and node.end_lineno + 1 not in texts:
            yield f"{component.name}.{port[1]}"


def is_docstring(node):
    return isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str)


def test_every_port_is_explained():
    sources = [path.read_text() for path in (ROOT / "hdl").rglob("*.py")]
    classes = [n for text in sources for n in ast.parse(text).body if isinstance(n, ast.ClassDef)]
    assert [port for each in classes for port in unexplained(each)] == []


def test_a_timeline_refuses_a_second_value_of_one_name():
    line = Timeline(Module())
    line.put(0, flow=Signal())
    with pytest.raises(ValueError, match="twice"):
        line.put(1, flow=Signal())
