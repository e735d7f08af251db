"""Captures for tests: written, read back, and dissected by tshark."""

import subprocess

from lightpace.files.captures import PcapWriter, read_packets
from tb.lib.tools import require


def write_capture(path, frames, snap_length=None):
    with path.open("wb") as file:
        writer = PcapWriter(file)
        for index, frame in enumerate(frames):
            writer.write(1_700_000_000_000_000_001 + 1000 * index, frame[:snap_length], len(frame))
    return path


def read_frames(path):
    return [packet.data for packet in read_packets(path)]


def tshark(path, fields, *options):
    """A row for each packet; a cell lists every occurrence of its field, with commas."""
    require("tshark")
    checks = [f"-o{layer}.check_checksum:TRUE" for layer in ("ip", "tcp", "udp")]
    columns = [f"-e{field}" for field in fields]
    command = ["tshark", "-n", "-r", path, *checks, *options, "-Tfields", *columns]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Lua" not in done.stderr, done.stderr
    return [dict(zip(fields, line.split("\t"), strict=True)) for line in done.stdout.splitlines()]
