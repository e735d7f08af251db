"""Settings of the topology planner."""

from dataclasses import dataclass

from ..settings import Settings, setting
from ..units import DB, RATE
from .plan import MAX_UPLINKS

MAX_RANKS = 16384


def _degree(doc: str) -> int:
    return setting(1, doc, low=1, high=MAX_RANKS)


def _links(doc: str) -> int:
    return setting(1, doc, low=1, high=MAX_UPLINKS)


@dataclass(frozen=True, kw_only=True)
class JobSettings(Settings, table="job"):
    """The shape of a training job. Ranks count through tensor, then data, then pipeline."""

    tensor: int = _degree("Tensor-parallel degree: a clique")
    pipeline: int = _degree("Pipeline stages: a chain")
    data: int = _degree("Data-parallel degree: a ring")
    expert: int = _degree("Data-parallel ranks that share experts: a clique")
    node_size: int = _degree("Ranks in a node, which need no circuit between them")
    tensor_links: int = _links("Links between two ranks of a tensor group")
    pipeline_links: int = _links("Links between two stages")
    data_links: int = _links("Links between two neighbours in a ring")
    expert_links: int = _links("Links between two ranks of an expert group")

    def check(self) -> None:
        if self.ranks > MAX_RANKS:
            raise self.refusal("data", f"tensor x pipeline x data must be at most {MAX_RANKS}")
        if self.data % self.expert:
            raise self.refusal("expert", f"must divide job.data = {self.data}")
        if self.ranks % self.node_size:
            raise self.refusal("node_size", f"must divide the job's {self.ranks} ranks")

    @property
    def ranks(self) -> int:
        return self.tensor * self.pipeline * self.data

    @property
    def nodes(self) -> int:
        return self.ranks // self.node_size


@dataclass(frozen=True, kw_only=True)
class PlannerSettings(Settings, table="planner"):
    uplinks: int = setting(
        0,
        "Transceivers of a node; 0 is what a job needs, or 256 for traffic",
        low=0,
        high=MAX_UPLINKS,
    )
    rate: float = setting(400e9, "Rate of a link, each way", unit=RATE, low=1e6, high=1e14)
    switch_loss: float = setting(
        2.0, "Loss of a circuit, where no table gives it", unit=DB, low=0, high=50
    )
    tolerance: float = setting(
        0.02, "Share of peak and of path length that may be lost to change less", low=0, high=10
    )
    capacity_floor: float = setting(
        0.75, "Share of each node's links that stays in service during a change", low=0, high=1
    )
