"""Any topology file, told apart by its first line."""

from pathlib import Path

from ..words import first_line
from .hpcc import read_link_list
from .htsim import HEADINGS, read_topo
from .topology import Topology


def read_topology(path: Path) -> Topology:
    if first_line(path, "topology file").words[0].lower() in HEADINGS:
        return read_topo(path)
    return read_link_list(path)
