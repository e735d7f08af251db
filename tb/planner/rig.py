"""What the planner's tests share."""

import numpy as np
from hypothesis import settings

from lightpace.host.planner.graph import fill

few_examples = settings(max_examples=40)


def links_of(plan):
    """Link counts worked out from the ports alone, after checking that the switches can do it."""
    cabling = plan.cabling
    arcs = np.zeros((cabling.nodes, cabling.nodes), int)
    assert len(plan.maps) == cabling.switches
    for routes in plan.maps:
        assert len(set(routes.values())) == len(routes)
        for source, target in routes.items():
            assert min(source, target) >= 1
            assert cabling.circulators or routes[target] == source
            arcs[(source - 1) // cabling.width, (target - 1) // cabling.width] += 1
    return arcs + arcs.T if cabling.circulators else arcs


def random_links(cabling, random):
    shares = np.triu(random.lognormal(size=(cabling.nodes,) * 2), 1)
    shares *= random.random(shares.shape) < 0.8
    return fill(np.zeros(shares.shape, int), shares + shares.T, cabling.uplinks)
