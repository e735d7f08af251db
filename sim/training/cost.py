"""What a fabric is made of, what it draws, and what it and the waiting for it cost."""

from typing import NamedTuple

from ...defs.training.settings import CostSettings, HybridSettings

HOURS_A_YEAR = 8766


class Part(NamedTuple):
    name: str
    units: int
    watts: float  # these two for each
    price: float
    is_uplink: bool = True  # lies above the leaves' host ports


def parts_of(hybrid: HybridSettings, cost: CostSettings) -> list[Part]:
    """Switches count by the port, so that a small fabric is a fair slice of a large one.

    A spare is powered and has a leaf's port, as it must to be lit within milliseconds.
    """
    spine_links, fibres = hybrid.leaves * hybrid.spines, 2 * hybrid.switch_ports
    port = cost.switch_port_power, cost.switch_port_price
    return [
        Part("host links", hybrid.hosts, cost.host_link_power, cost.host_link_price, False),
        Part("leaf ports to hosts", hybrid.hosts, *port, False),
        Part("leaf uplink ports", spine_links + fibres, *port),
        Part("spine ports", spine_links, *port),
        Part("spine transceivers", 2 * spine_links, cost.transceiver_power, cost.transceiver_price),
        Part(
            "circuit transceivers",
            fibres,
            cost.circuit_transceiver_power,
            cost.circuit_transceiver_price,
        ),
        Part(
            "optical switch ports",
            hybrid.switch_ports,
            cost.optical_port_power,
            cost.optical_port_price,
        ),
    ]


def cost_figures(
    hybrid: HybridSettings, cost: CostSettings, accelerator_utilisation: float
) -> dict[str, float]:
    parts = parts_of(hybrid, cost)
    watts = sum(part.units * part.watts for part in parts)
    price = sum(part.units * part.price for part in parts)
    return {
        "transceivers": sum(part.units for part in parts if part.name.endswith("transceivers")),
        "network_watts": watts,
        "uplink_watts": sum(part.units * part.watts for part in parts if part.is_uplink),
        "network_price": price,
        "network_cost_per_hour": price / (cost.years * HOURS_A_YEAR)
        + watts / 1000 * cost.kilowatt_hour,
        "idle_cost_per_hour": hybrid.hosts * cost.accelerator_hour * (1 - accelerator_utilisation),
    }
