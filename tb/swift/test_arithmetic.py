"""The building blocks equal their models at widths that Swift itself does not use."""

import operator

import numpy as np
import pytest
from amaranth import Signal
from amaranth.sim import Simulator

from lightpace.hdl.swift import arithmetic as gates
from lightpace.hdl.swift.pipeline import Pipeline
from lightpace.sim.models.swift import arithmetic as model
from lightpace.sim.runs.swift.stimulus import any_magnitude


@pytest.mark.parametrize(
    ("name", "widths", "constants"),
    [
        ("divide", (5, 1), (0,)),
        ("divide", (40, 7), (3,)),
        ("divide", (12, 45), (30,)),
        ("divide_by_root", (9, 2), (20,)),
        ("divide_by_root", (30, 41), (0,)),
        ("smooth", (8, 30, 12), ()),
        ("multiply", (60, 17), ()),
        ("multiply", (1, 1), ()),
    ],
)
def test_a_block_equals_its_model_on_a_new_input_every_cycle(name, widths, constants):
    p, rng = Pipeline(), np.random.default_rng(1)
    ports = [Signal(width) for width in widths]
    result = getattr(gates, name)(*(p.input(port, "x") for port in ports), *constants, name)
    inputs = np.column_stack([any_magnitude(rng, width, 150) for width in widths]).tolist()
    seen = []

    async def bench(context):
        for operands in inputs + inputs[: result.cycle]:
            for port, operand in zip(ports, operands, strict=True):
                context.set(port, operand)
            seen.append(context.get(result.value))
            await context.tick()

    simulator = Simulator(p.module)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    twin = operator.mul if name == "multiply" else getattr(model, name)
    assert seen[result.cycle :] == [twin(*operands, *constants) for operands in inputs]
