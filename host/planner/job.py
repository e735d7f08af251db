"""From the shape of a training job to its links and circuits."""

from typing import Any

import numpy as np
from scipy import sparse

from ...defs.errors import InputError
from ...defs.ocs.formats import MAX_PORTS
from ...defs.planner.plan import Cabling, Plan
from ...defs.planner.settings import JobSettings
from .graph import fill
from .split import split

_MAX_CLIQUE = 512


def job_links(job: JobSettings, uplinks: int = 0) -> Any:
    """Links between the job's nodes. Any ``uplinks`` beyond its need are shared out in ratio."""
    if not 2 <= job.nodes <= MAX_PORTS:
        raise InputError(
            f"the job has {job.ranks} ranks in nodes of job.node_size = {job.node_size}: "
            f"a plan needs from 2 to {MAX_PORTS} nodes"
        )
    if max(job.tensor, job.expert) > _MAX_CLIQUE:
        raise InputError(f"job.tensor and job.expert must be at most {_MAX_CLIQUE}")
    experts: Any = sparse.kron(sparse.eye(job.data // job.expert), _clique(job.expert))
    # Neighbours in a ring that also share experts use the same links for both.
    replicas = (job.data_links * _ring(job.data)).maximum(job.expert_links * experts)
    stage = sparse.kronsum(job.tensor_links * _clique(job.tensor), replicas)
    ranks = sparse.coo_array(sparse.kronsum(stage, job.pipeline_links * _chain(job.pipeline)))
    links = np.zeros((job.nodes, job.nodes), np.int64)
    ends = (ranks.row // job.node_size, ranks.col // job.node_size)
    np.add.at(links, ends, ranks.data.astype(np.int64))
    np.fill_diagonal(links, 0)
    if not uplinks:
        return links
    if (needed := links.sum(axis=1).max()) > uplinks:
        raise InputError(f"planner.uplinks = {uplinks}: the job needs {needed} on a node")
    return fill(links, links, uplinks)


def plan_job(
    job: JobSettings,
    uplinks: int = 0,
    *,
    ports: int = MAX_PORTS,
    circulators: bool = False,
    previous: Plan | None = None,
) -> Plan:
    """After ``previous``, the job takes its cabling and as many of its circuits as it can."""
    if previous:
        return split(job_links(job, previous.cabling.uplinks), previous.cabling, previous)
    links = job_links(job, uplinks)
    if not uplinks:
        uplinks = int(links.sum(axis=1).max())
        uplinks += uplinks % 2 if circulators or job.nodes * uplinks > ports else 0
    return split(links, Cabling.fit(job.nodes, uplinks, ports=ports, circulators=circulators))


def _clique(size: int) -> Any:
    return sparse.csr_array(1 - np.eye(size))


def _chain(size: int) -> Any:
    step = sparse.csr_array(sparse.eye(size + 1, k=1))[:size, :size]
    return step + step.T


def _ring(size: int) -> Any:
    ring = sparse.lil_array(_chain(size))
    if size > 2:
        ring[0, -1] = ring[-1, 0] = 1
    return ring.tocsr()
