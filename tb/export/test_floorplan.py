import itertools
import math
import re

import pytest

from lightpace.defs.errors import InputError
from lightpace.hdl.export.floorplan import pin_blocks

BANKS, RAMS_A_BANK, CELLS_A_BANK = 6, 5, 300


def banks_in_a_ring():
    """Yosys's cells: each bank's RAMs share its logic, and one net leads to the next bank."""
    cells, nets = {}, itertools.count(2)

    def add(name, kind):
        cells[name] = {"type": kind, "attributes": {}, "connections": {"A": ["0"]}}

    def tie(*names):
        net = next(nets)
        for name in names:
            cells[name]["connections"]["A"].append(net)

    # Interleaved, so that the netlist's order gives nothing away.
    for n, bank in itertools.product(range(CELLS_A_BANK), range(BANKS)):
        add(f"logic{bank}.{n}", "TRELLIS_DPR16X4")
        if n < RAMS_A_BANK:
            add(f"ram{bank}.{n}", "DP16KD")
        tie(f"logic{bank}.{n}", f"logic{bank}.{n // 2}", f"ram{bank}.{n % RAMS_A_BANK}")
    for bank in range(BANKS):
        add(f"multiplier{bank}", "MULT18X18D")
        tie(f"multiplier{bank}", f"logic{bank}.0", f"logic{(bank + 1) % BANKS}.1")
    return cells


def test_blocks_get_sites_of_their_own_beside_those_that_share_their_logic():
    pin_blocks(cells := banks_in_a_ring(), seed=1)
    sites = {name: cell["attributes"]["BEL"] for name, cell in cells.items() if cell["attributes"]}
    assert len(set(sites.values())) == len(sites) == BANKS * (RAMS_A_BANK + 1)
    assert all(("EBR" in site) == name.startswith("ram") for name, site in sites.items())

    rams = [(n[3], [*map(int, re.findall(r"\d+", s)[:2])]) for n, s in sites.items() if "EBR" in s]
    apart = {True: [], False: []}
    for (bank, here), (other, there) in itertools.combinations(rams, 2):
        apart[bank == other].append(math.dist(here, there))
    within, between = (sum(apart[same]) / len(apart[same]) for same in (True, False))
    assert within < between / 2


def test_more_blocks_than_the_chip_has_are_refused():
    ram = {"type": "DP16KD", "attributes": {}, "connections": {"A": [2]}}
    with pytest.raises(InputError, match="needs 209 DP16KD, and the ECP5 has 208"):
        pin_blocks(dict.fromkeys(map(str, range(209)), ram), seed=1)
