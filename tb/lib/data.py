"""Public sample data that tests use where it lies beside the repository. None is committed."""

from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def data_path(name: str) -> Path:
    """A file or folder under `DATA`, such as `captures/gso-ipv4.pcap`. Skips the test if absent."""
    path = DATA / name
    if not path.exists():
        pytest.skip(f"the sample data {name} is absent")
    return path
