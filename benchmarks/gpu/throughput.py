"""Member-steps a second through a workload's `train`, so with capture, compiling, scoring and saving weights."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from benchmarks.gpu.steps import Way, metered
from fairedu import models
from fairedu.conf.compose import compose
from fairedu.engine.packs import find_device
from fairedu.store.results import pack_arrays
from fairedu.workload import Checkpoint, Compute, Trial

VARIED = {"rlmil": ("lr_task", 0.008), "policy": ("tolerance", 0.5), "credentials": ("lr", 0.005)}
"""For each model, a hyperparameter in which the trials of a pack differ, and its value in the first."""


@dataclass(frozen=True)
class Setup:
    model: str
    overrides: list[str]
    way: Way
    processes: int = 1
    trials: int | None = None
    """In a pack; by default as many as the workload asks for."""
    packs: int = 1
    on_gpu: bool = True


def run(setup: Setup) -> dict[str, Any]:
    """Rates over all the processes, which start together once each has its data and device, and one trial's figures."""
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(setup.processes, context) as pool:
        ready = manager.Barrier(setup.processes, timeout=900)
        began, ended, steps, moved, figures = zip(
            *pool.map(_train, [setup] * setup.processes, [ready] * setup.processes), strict=True
        )
    seconds = max(ended) - min(began)
    return {"rate": sum(steps) / seconds, "bytes_rate": sum(moved) / seconds, "figures": figures[0]}


def _train(setup: Setup, ready: Any) -> tuple[float, float, int, int, list[list[float]]]:
    torch.set_num_threads(1)
    settings, device = compose(f"{setup.model}_pareto", setup.overrides), find_device(setup.on_gpu, setup.processes)
    data = models.part(setup.model, "data").load(settings)
    workload = models.part(setup.model, "workload").build(settings, data, Compute())
    (name, first), count = VARIED[setup.model], setup.trials or workload.width(device)
    trials = [Trial(index, {name: first * 0.999**index}) for index in range(count * setup.packs)]
    torch.ones(1, device=device.name).item()
    ready.wait()
    began, points = time.time(), []
    with metered(setup.way) as meter:
        for start in range(0, len(trials), count):
            for outcome in workload.train(trials[start : start + count], device, Checkpoint()):
                pack_arrays(outcome.weights, outcome.spec)
                points.append(outcome.points)
    columns = [[f"val_{objective}{end}" for objective in settings.objectives] for end in ("", "_se")]
    figures = [np.ravel(points[0][names]).tolist() for names in columns]
    return began, time.time(), meter.member_steps, meter.least_bytes, figures
