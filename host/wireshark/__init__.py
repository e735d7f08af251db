"""Wireshark dissectors: one self-contained ``lightpace_<protocol>.lua`` for each protocol."""

from pathlib import Path


def dissectors() -> list[Path]:
    return sorted(Path(__file__).parent.glob("*.lua"))
