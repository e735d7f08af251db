"""How nodes are cabled to switches, and the circuits on each. Nodes count from 0, ports from 1."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..errors import InputError
from ..ocs.formats import MAX_PORTS

MAX_UPLINKS = 512

Routes = dict[int, int]
"""One switch's output for each input: what the driver's and the client's ``replace`` take."""


@dataclass(frozen=True, kw_only=True)
class Cabling:
    """Every node has ``width`` inputs and as many outputs on every switch, in order of node.

    A transceiver sends into input p and listens at output p, and a link is two circuits. With
    ``circulators`` it has one fibre, on an input or on an output, and a link is one circuit.
    """

    nodes: int
    switches: int
    width: int
    circulators: bool = False

    def __post_init__(self) -> None:
        if min(self.nodes, self.switches, self.width) < 1 or self.ports > MAX_PORTS:
            raise InputError(f"{self} do not fit switches of {MAX_PORTS} ports")
        if self.uplinks > MAX_UPLINKS:
            raise InputError(f"{self.uplinks} uplinks a node: the limit is {MAX_UPLINKS}")
        if self.width % 2 and self.switches > 1 and not self.circulators:
            raise InputError(f"{self}: without circulators the ports must be an even number")

    @classmethod
    def fit(
        cls, nodes: int, uplinks: int, *, ports: int = MAX_PORTS, circulators: bool = False
    ) -> "Cabling":
        """The fewest switches that can make any graph in which no node exceeds ``uplinks``."""
        if not circulators and nodes * uplinks <= ports:
            return cls(nodes=nodes, switches=1, width=uplinks)
        if uplinks % 2:
            raise InputError(f"{uplinks} uplinks a node: here they go in pairs, so give one more")
        ports_a_pair = 1 if circulators else 2
        for pairs in range(ports // nodes // ports_a_pair, 0, -1):
            if uplinks % (2 * pairs) == 0:
                switches, width = uplinks // (2 * pairs), pairs * ports_a_pair
                return cls(nodes=nodes, switches=switches, width=width, circulators=circulators)
        hint = "" if circulators else f", or {ports} with circulators"
        raise InputError(
            f"{nodes} nodes: switches of {ports} ports join at most {ports // ports_a_pair}{hint}"
        )

    @property
    def ports(self) -> int:
        return self.nodes * self.width

    @property
    def uplinks(self) -> int:
        return self.switches * self.width * (2 if self.circulators else 1)

    def node_of(self, port: int) -> int:
        return (port - 1) // self.width

    def ports_of(self, node: int) -> range:
        return range(node * self.width + 1, (node + 1) * self.width + 1)

    def link_ends(self, routes: Routes) -> Iterator[tuple[int, int]]:
        """The two ports of each link, once."""
        return ((a, b) for a, b in routes.items() if self.circulators or a < b)

    def __str__(self) -> str:
        style = ", with circulators" if self.circulators else ""
        return (
            f"{self.nodes} nodes with {self.width} ports on each of {self.switches} switches{style}"
        )


@dataclass(frozen=True)
class Plan:
    cabling: Cabling
    maps: tuple[Routes, ...]
    """One for each switch."""

    @property
    def circuits(self) -> int:
        return sum(map(len, self.maps))

    def node_pairs(self) -> list[tuple[int, int]]:
        """The nodes of each link; with circulators, the one at the input is first."""
        node_of, ends = self.cabling.node_of, self.cabling.link_ends
        return [(node_of(a), node_of(b)) for routes in self.maps for a, b in ends(routes)]

    def changed_from(self, previous: "Plan") -> int:
        """Circuits that must be made, as ``previous`` does not have them."""
        pairs = zip(self.maps, previous.maps, strict=True)
        return sum(len(new.items() - old.items()) for new, old in pairs)
