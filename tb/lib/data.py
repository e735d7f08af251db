"""Inputs of tests: our examples, and public samples where they lie beside the repository."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
DATA = ROOT.parent / "shared" / "data"


def data_path(name: str) -> Path:
    """A file or folder under `DATA`, such as `captures/gso-ipv4.pcap`. Skips the test if absent."""
    path = DATA / name
    if not path.exists():
        pytest.skip(f"the sample data {name} is absent")
    return path
