"""Keeps a Ray Train run going on each node that there is work for, as nodes and other sweeps come and go."""

import itertools
import math
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray
import ray.train
from ray.train.v2._internal.callbacks.datasets import DatasetsCallback
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.train.v2._internal.execution.callback import WorkerGroupCallback
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from ray.util.placement_group import PlacementGroup

from fairedu.conf.schema import Workers
from fairedu.engine import nodes, worker
from fairedu.engine.board import Snapshot
from fairedu.engine.courier import NAMESPACE
from fairedu.errors import UserError

MOST_FAILED_STARTS = 3


class IndependentWorkers(DataParallelTrainer):
    """Train workers with no process group, which would listen on every interface, and two helper processes fewer."""

    def _create_default_callbacks(self) -> list[Any]:
        # The cleaner is a detached actor, so it would outlive a killed job. The job's end frees the group anyway.
        unwanted = (PlacementGroupCleanerCallback, DatasetsCallback)
        return [
            _NoDatasets(),
            *(hook for hook in super()._create_default_callbacks() if not isinstance(hook, unwanted)),
        ]


class _NoDatasets(WorkerGroupCallback):
    def before_init_train_context(self, workers: list[Any]) -> dict[str, list[None]]:
        return {"dataset_shard_provider": [None] * len(workers)}


def train_on(node: nodes.Node, size: int, name: str, scratch: str) -> dict[str, Any]:
    """A trainer's arguments for `size` workers on one node. Nothing is checkpointed to `scratch`, so it is local."""
    scaling = ray.train.ScalingConfig(
        num_workers=size,
        use_gpu=node.has_gpus,
        resources_per_worker=dict(node.per_worker),
        label_selector={"ray.io/node-id": node.id},
    )
    no_retries = ray.train.FailureConfig(controller_failure_limit=0, max_preemption_failures=0)
    return {"scaling_config": scaling, "run_config": ray.train.RunConfig(name, scratch, failure_config=no_retries)}


def last_line(error: BaseException) -> str:
    if isinstance(error, ray.exceptions.RayActorError):
        return "a process was killed, crashed or ran out of memory, or its node is gone"
    return str(error).strip().rpartition("\n")[2][:300]


@dataclass(eq=False)
class Run:
    name: str
    node: str
    size: int
    started: bool = False
    dismissed: bool = False
    group: PlacementGroup | None = None
    error: Exception | None = None

    def launch(self, trainer: DataParallelTrainer) -> None:
        def fit() -> None:
            try:
                trainer.fit()
            except Exception as error:
                self.error = error

        self.thread = threading.Thread(target=fit, daemon=True)
        self.thread.start()


class Fleet:
    def __init__(self, board: Any, workload: Any, workers: Workers, scratch: str, say: Callable[[str], None]) -> None:
        self._board, self._workers, self._scratch, self._say = board, workers, scratch, say
        self._config = {"board": board, "workload": ray.put(workload), "workers": workers}
        self._runs: list[Run] = []
        self._numbers = itertools.count()
        self._failed_starts: Counter[str] = Counter()
        self._start_error = ""
        self._requests: list[PlacementGroup] = []

    def adjust(self, snapshot: Snapshot, at_once: float) -> None:
        """Move towards enough workers to train `at_once` trials together."""
        self._review(snapshot)
        usable = nodes.usable_nodes(self._workers)
        healthy = [node for node in usable if self._failed_starts[node.id] < MOST_FAILED_STARTS]
        if usable and not healthy and not self._runs:
            raise UserError(f"workers cannot start on any node: {self._start_error}")
        sweeps = sum(actor["namespace"] == NAMESPACE for actor in ray.util.list_named_actors(all_namespaces=True))
        fair_share = math.ceil(sum(node.slots for node in usable) / max(1, sweeps))
        seated = sum(run.size for run in self._runs)
        if sweeps > 1 and seated > fair_share and not any(run.dismissed for run in self._runs):
            self._runs[-1].dismissed = True
            self._board.dismiss.remote(self._runs[-1].name)

        wanted = min(at_once, self._workers.limit or math.inf) if snapshot.waiting else 0
        room = min(wanted, fair_share) - seated
        starting = {run.node for run in self._runs if not run.started}
        for node in healthy:
            if node.id not in starting and (size := int(min(room, node.free_slots))) > 0:
                self._start(node, size)
                room -= size
        if all(run.started for run in self._runs) and not any(node.free_slots for node in healthy):
            width = snapshot.capacity / seated if snapshot.capacity and seated else 1
            # With no end of trials in sight, ask to double, and again when those nodes have come.
            shortfall = min(wanted - seated, (at_once - snapshot.capacity) / width, max(8, seated))
            self._request(math.ceil(max(0, shortfall)))
        else:
            self._request(0)

    def close(self) -> None:
        """Call once the board has sent the workers away."""
        self._request(0)
        deadline = time.monotonic() + 20
        for run in self._runs:
            run.thread.join(max(0, deadline - time.monotonic()))

    def _start(self, node: nodes.Node, size: int) -> None:
        self._request(0)
        run = Run(f"{node.id[:6]}-{next(self._numbers)}", node.id, size)
        config = self._config | {"run": run.name}
        placement = train_on(node, size, run.name, self._scratch)
        run.launch(IndependentWorkers(worker.serve, train_loop_config=config, **placement))
        self._runs.append(run)

    def _review(self, snapshot: Snapshot) -> None:
        seats = {seat.run: seat for seat in snapshot.seats}
        for run in list(self._runs):
            if not run.started and (seat := seats.get(run.name)):
                run.started, run.group = True, seat.group
                self._failed_starts[run.node] = 0
                kind = "CPU" if seat.gpu is None else "GPU"
                trouble = ", but torch cannot use CUDA there" if seat.gpu and seat.device == "cpu" else ""
                self._say(f"node {run.node[:6]}: {run.size} {kind} worker{'s' * (run.size > 1)}{trouble}")
            if not run.thread.is_alive():
                self._runs.remove(run)
                self._bury(run)

    def _bury(self, run: Run) -> None:
        failures = getattr(run.error, "worker_failures", {})
        cause = next(iter(failures.values()), run.error)
        reason = last_line(getattr(cause, "health_check_failure", cause)) if cause else ""
        ray.get(self._board.release.remote(run.name, set(failures), reason))
        if not run.error:
            return
        if run.group:
            # Train does this itself, unless it was Train's controller that died.
            ray.util.remove_placement_group(run.group)
        # A start that timed out only lost the node to another job.
        if not run.started and "timed out" not in str(run.error):
            self._failed_starts[run.node] += 1
            self._start_error = reason
        self._say(f"node {run.node[:6]}: workers {'were lost' if run.started else 'did not start'}: {reason}")

    def _request(self, count: int) -> None:
        """Show the autoscaler unmet demand. Pending groups, unlike `request_resources`, add up and end with the job."""
        if any(ray.util.placement_group_table(group)["state"] == "CREATED" for group in self._requests):
            count = 0
        while len(self._requests) > count:
            ray.util.remove_placement_group(self._requests.pop())
        if len(self._requests) < count:
            shape = nodes.worker_shape(self._workers, bool(nodes.most_on_one_node("GPU")))
            self._requests += [ray.util.placement_group([shape]) for _ in range(count - len(self._requests))]
