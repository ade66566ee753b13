"""A workload's preparation, such as embedding texts, on the cluster's devices."""

import time
import uuid
from collections.abc import Callable, Sequence

import ray

from fairedu.conf.schema import Workers
from fairedu.engine import nodes
from fairedu.engine.connection import Connection
from fairedu.engine.fleet import IndependentWorkers, last_line, train_on
from fairedu.engine.packs import find_device
from fairedu.errors import UserError
from fairedu.workload import Compute, Device, Item, Result, Shared


class ClusterCompute(Compute):
    def __init__(self, connection: Connection, workers: Workers) -> None:
        # Preparation fills a GPU by itself, and two ranks of a process group cannot share one.
        self._connection, self._workers = connection, workers.model_copy(update={"per_gpu": 1})

    def map(
        self, function: Callable[[Shared, Item, Device], Result], shared: Shared, items: Sequence[Item]
    ) -> list[Result]:
        shape = nodes.worker_shape(self._workers, bool(nodes.most_on_one_node("GPU")))
        slots = sum(node.slots for node in nodes.usable_nodes(self._workers) if node.per_worker == shape)
        count = min(len(items), max(1, slots), self._workers.limit or len(items))

        # A process of its own, which gives its memory back when it ends.
        @ray.remote(num_cpus=shape.get("CPU", 0), num_gpus=shape.get("GPU", 0), max_calls=1)
        def work(shared: Shared, share: Sequence[Item]) -> list[Result]:
            device = find_device("GPU" in shape)
            return [function(shared, item, device) for item in share]

        stored = ray.put(shared)
        try:
            shares = ray.get([work.remote(stored, items[start::count]) for start in range(count)])
        except UserError as error:
            raise getattr(error, "cause", error) from None
        return [shares[index % count][index // count] for index in range(len(items))]

    def data_parallel(self, function: Callable[[Shared, Device], Result], shared: Shared) -> Result:
        from ray.train.torch import TorchTrainer

        node = self._free_node()
        # Torch's process group listens on every interface, which an embedded Ray promises not to do.
        size = 1 if self._connection.embedded else min(node.free_slots, self._workers.limit or node.free_slots)
        stored = ray.put(shared)

        def work() -> Result:
            return function(ray.get(stored), find_device(node.has_gpus))

        trainer = TorchTrainer if size > 1 else IndependentWorkers
        try:
            return trainer(work, **train_on(node, size, uuid.uuid4().hex, self._connection.scratch)).fit().return_value
        except ray.train.TrainingFailedError as error:
            raise UserError(f"training on node {node.id[:6]} failed: {last_line(error)}") from error

    def _free_node(self) -> nodes.Node:
        shape = nodes.worker_shape(self._workers, bool(nodes.most_on_one_node("GPU")))
        while not (free := [node for node in nodes.usable_nodes(self._workers) if node.free_slots]):
            request = ray.util.placement_group([shape])
            ray.get(request.ready())
            ray.util.remove_placement_group(request)
            time.sleep(1)
        return free[0]
