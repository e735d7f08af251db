"""Many sets of parameters on the compiled Verilog: rare carries and limits need them."""

import numpy as np
import pytest

from lightpace.defs.swift.events import TIME_BITS, TIME_MASK
from lightpace.defs.swift.settings import SwiftSettings
from lightpace.sim.bench.swift.soak import CompiledSwift
from lightpace.sim.runs.swift.compare import first_divergence
from lightpace.sim.runs.swift.port import EVENT_COLUMNS, RtlPort
from lightpace.sim.runs.swift.stimulus import any_magnitude, random_events, random_params

SETTINGS = SwiftSettings()
BATCH_EVENTS = 3000
TIMES = [EVENT_COLUMNS.index(name) for name in ("t1", "t2", "t3", "t4")]


@pytest.mark.parametrize(("seed", "batches"), [(4, 2), (1, 8), (2, 50), (3, 200)])
def test_every_response_is_the_models_after_silences_of_any_length(seed, batches):
    rng, port = np.random.default_rng(seed), RtlPort(SETTINGS, seed=seed)
    model = CompiledSwift(SETTINGS.flows, SETTINGS.params())
    for batch in range(batches):
        model.params = random_params(rng, SETTINGS.params(), (0.0, 0.1, 0.3, 1.0)[batch % 4])
        port.driver.write_params(model.params)
        flows = rng.choice(SETTINGS.flows, 100, replace=False)
        rows = random_events(rng, np.resize(flows, BATCH_EVENTS))
        silences = any_magnitude(rng, TIME_BITS, BATCH_EVENTS) * (rng.random(BATCH_EVENTS) < 0.3)
        late = np.cumsum(silences.reshape(-1, len(flows)), axis=0).reshape(-1, 1)
        rows[:, TIMES] = rows[:, TIMES] + late & TIME_MASK
        found = first_divergence(port.run(rows), model.run(rows))
        assert not found, f"batch {batch}, event {found.row}: {found.values}"
