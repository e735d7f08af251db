import pytest
from amaranth.sim import Simulator

from lightpace.hdl.egress.classifier import Classifier


@pytest.mark.parametrize("beats", [1, 2, 3])
def test_a_frame_is_bounded_where_the_mtu_is_one_beat(beats):
    core, cells = Classifier(256, frame_cells=1), []

    async def bench(sim):
        for cycle in range(2 * beats + 4):
            sim.set(core.i.valid, cycle < 2 * beats)
            sim.set(core.i.payload.tlast, cycle % beats == beats - 1)
            await sim.tick()
            if sim.get(core.valid):
                cells.append(tuple(map(sim.get, (core.first, core.cell.last, core.cell.error))))

    simulator = Simulator(core)
    simulator.add_clock(4e-9)
    simulator.add_testbench(bench)
    simulator.run()
    assert cells == [(1, 1, beats > 1)] * 2
