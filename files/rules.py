"""A user's congestion control rule: a Python file, which loading runs."""

import hashlib
import importlib.util
import sys
import traceback
from pathlib import Path

from ..defs.errors import InputError
from ..defs.swift.rule import Rule
from .text import read_text


def load_rule(path: Path) -> Rule:
    source, origin = read_text(path), path.resolve()
    name = "lightpace_rule_" + hashlib.sha256(f"{origin}\0{source}".encode()).hexdigest()[:16]
    if name not in sys.modules:
        spec = importlib.util.spec_from_loader(name, loader=None)
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        module.__file__ = str(origin)
        try:
            exec(compile(source, origin, "exec", dont_inherit=True), vars(module))
        except Exception as error:
            del sys.modules[name]
            raise rule_error(origin, error) from None
    return Rule.from_module(sys.modules[name], path.name)


def rule_error(path: Path, error: Exception, during: str = "") -> InputError:
    """What a rule's own code raised, with the last line of its file that took part."""
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
    reason = str(error)
    if isinstance(error, SyntaxError):
        lines, reason = lines or [error.lineno], error.msg
    where = f"{path}, line {lines[-1]}" if lines else str(path)
    return InputError(f"{where}: {type(error).__name__}: {reason}{during}")
