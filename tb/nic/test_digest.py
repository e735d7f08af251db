"""The digest alone, on the bus width that the cocotb suite does not have."""

import random

import numpy as np
import pytest

from lightpace.defs.hpcc.telemetry import with_hop
from lightpace.defs.int import wire
from lightpace.defs.int.wire import Hop
from lightpace.defs.nic.parts import INSTRUCTIONS
from lightpace.hdl.export.verilog import wrap
from lightpace.hdl.int.lanes import Bus
from lightpace.hdl.nic.digest import Digest
from lightpace.sim.models.int.stack import Header, pack_record
from lightpace.sim.models.nic import echo_of
from lightpace.sim.rtl.axis import to_beats
from lightpace.sim.rtl.simulation import Simulation
from tb.nic.stacks import random_stack

BUS = Bus(64, user_bits=16)
UNKNOWN = {"queue_id": 0xFF, "queue_depth": 2**24 - 1, "utilisation": 2**32 - 1}


def stack_of(*hops):
    header = Header(wire.TYPE_MD, 0, 3 + 4 * len(hops), 0, wire.VERSION, 0, 4, 1, INSTRUCTIONS)
    return header.pack() + b"".join(pack_record(INSTRUCTIONS, 4, 1, Hop(**hop)) for hop in hops)


@pytest.mark.parametrize(
    ("hops", "depth", "utilisation"),
    [
        ([], 0, 0),
        ([{"queue_depth": 9, "utilisation": 1}, {"queue_depth": 2, "utilisation": 7}], 9, 7),
        ([UNKNOWN, {"queue_id": 0xFF, "queue_depth": 5, "utilisation": 6}], 5, 6),
        ([{"utilisation": 1 << 20}], 0, 2**17 - 1),
    ],
)
def test_the_model_echoes_the_worst_that_is_known(hops, depth, utilisation):
    assert echo_of(stack_of(*hops)) == with_hop(0, depth, utilisation)


def test_random_stacks_equal_the_model():
    rng, digest = random.Random(1), Digest(BUS.layout)
    sim = Simulation(wrap(digest, "lightpace_digest"))
    stacks = [random_stack(rng, discard_chance=0.1) for _ in range(2000)]
    beats = to_beats(stacks, BUS.bytes, {"tuser": np.arange(len(stacks))})
    found = []

    def step(is_valid):
        sim["i_tvalid"] = is_valid
        sim.run()
        if sim["o_valid"]:
            found.append((sim["o_number"], sim["o_telemetry"]))

    for index in range(len(beats["tlast"])):
        while rng.random() < 0.2:
            sim["i_tdata"], sim["i_tlast"] = rng.getrandbits(512), rng.getrandbits(1)
            step(False)
        for name, values in beats.items():
            sim.pins[sim.words(f"i_{name}")] = values[index]
        step(True)
    for _ in range(digest.latency):
        step(False)
    delivered = ((n, s) for n, s in enumerate(stacks) if not s[4] & wire.FLAG_DISCARD)
    assert found == [(number % 256, echo_of(stack)) for number, stack in delivered]
    assert sum(telemetry > 0 for _, telemetry in found) > len(stacks) // 2
