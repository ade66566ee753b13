"""The loop of a Ray Train worker: it keeps its data, device and compiled code while packs come and go."""

import copy
import time
from typing import Any

import ray
import ray.train

from fairedu.engine.board import Seat
from fairedu.engine.packs import PackTrainer, find_device
from fairedu.workload import Checkpoint, Stages


def serve(config: dict[str, Any]) -> None:
    board, context, gpus = config["board"], ray.train.get_context(), ray.get_gpu_ids()
    settings = config["workers"]
    trainer = PackTrainer(ray.get(config["workload"]), find_device(bool(gpus), settings.per_gpu))
    place = (config["run"], context.get_world_rank(), context.get_world_size())

    gpu, group = str(gpus[0]) if gpus else None, ray.util.get_current_placement_group()

    def seat() -> Seat:
        return Seat(*place, trainer.width, trainer.device.name, gpu, group)

    def save(stages: Stages) -> None:
        ray.get(board.save.remote(name, stages))

    name = seat().name
    pack = ray.get(board.take.remote(seat(), ray.get_runtime_context().current_actor))
    while pack:
        started = time.monotonic()
        # Arrays from the object store are read-only.
        checkpoint = Checkpoint(copy.deepcopy(pack.stages), save, settings.checkpoint_seconds)
        outcomes = trainer.train(pack.trials, checkpoint)
        ray.get(board.finish.remote(name, outcomes, time.monotonic() - started))
        pack = ray.get(board.take.remote(seat()))
