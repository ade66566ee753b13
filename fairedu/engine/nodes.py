"""What the cluster has, and could have, in the way of workers."""

from dataclasses import dataclass

import ray
from ray._private import state

from fairedu.conf.schema import Workers
from fairedu.errors import UserError

Resources = dict[str, float]
RAY_PRECISION = 10_000
"""Ray counts a resource in these parts."""


@dataclass(frozen=True)
class Node:
    id: str
    per_worker: Resources
    slots: int
    free_slots: int

    @property
    def has_gpus(self) -> bool:
        return "GPU" in self.per_worker


def usable_nodes(workers: Workers) -> list[Node]:
    """The live nodes that can seat a worker, those with GPUs first."""
    available, draining = state.available_resources_per_node(), state.state.get_draining_nodes()
    nodes = []
    for node in ray.nodes():
        id_, total = node["NodeID"], node["Resources"]
        per_worker = worker_shape(workers, bool(total.get("GPU")))
        ((resource, amount),) = per_worker.items()
        slots, free_slots = (
            round(held.get(resource, 0) * RAY_PRECISION) // round(amount * RAY_PRECISION)
            for held in (total, available.get(id_, {}))
        )
        if node["Alive"] and slots and id_ not in draining:
            nodes.append(Node(id_, per_worker, slots, free_slots))
    return sorted(nodes, key=lambda node: (not node.has_gpus, -node.free_slots))


def worker_shape(workers: Workers, gpus_on_offer: bool) -> Resources:
    use_gpu = workers.device == "gpu" or (workers.device == "auto" and gpus_on_offer)
    return {"GPU": RAY_PRECISION // workers.per_gpu / RAY_PRECISION} if use_gpu else {"CPU": workers.cpus}


def most_on_one_node(resource: str) -> float:
    """Over the live nodes and the types of node that the autoscaler may add."""
    config = state.state.get_cluster_config()
    offered = [group.resources for group in config.node_group_configs if group.max_count] if config else []
    live = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return max(dict(resources).get(resource, 0) for resources in (*live, *offered))


def check_attainable(workers: Workers) -> None:
    if workers.device == "gpu" and not most_on_one_node("GPU"):
        raise UserError("workers.device=gpu, but no node has a GPU and no autoscaler can add one")
    # A head with no CPUs at all is waiting for its admin to add nodes.
    if 0 < (cpus := most_on_one_node("CPU")) < workers.cpus:
        raise UserError(f"workers.cpus={workers.cpus}, but no node has more than {cpus:g}")
