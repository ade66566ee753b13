"""The default searcher beside Optuna's and Ax's, on noisy problems, with no reference point given to anyone."""

import time
import warnings
from functools import partial
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd
import torch

from benchmarks.bench import Bench, table
from benchmarks.search.peers import Ax, Optuna
from benchmarks.search.problems import TASKS, Task
from fairedu.metrics.pareto import hypervolume
from fairedu.search import Observation, Problem, make_searcher
from fairedu.space import Config

OURS = "qlognehvi"
NAMES = {OURS: "fairedu", "optuna-gp": "Optuna GP", "optuna-tpe": "TPE", "optuna-nsga2": "NSGA-II", "ax": "Ax"}
TRIALS, BATCH, REPEATS = 64, 8, 5
WITH_AX = ("zdt1", "dtlz2", "vehicle_safety", "constrained_branin", "network", "recorded_rlmil")
"""A run of Ax takes minutes."""
UNCOMPARED = ("network_curves",)
"""No peer takes a curve, and the recorded problem already shows what that costs them."""


def start(name: str, task: Task, seed: int) -> Any:
    objectives = len(task.reference)
    problem = Problem(task.space, np.full(objectives, np.nan), len(task.noise) - objectives, seed)
    if name.startswith("optuna-"):
        return Optuna(name.removeprefix("optuna-"), problem)
    return Ax(problem) if name == "ax" else make_searcher(name, problem)


def observe(task: Task, configs: list[Config], random: np.random.Generator) -> list[Observation]:
    truth = task.outcomes(configs)
    errors = np.broadcast_to(task.noise, truth.shape[1:])
    noisy = truth + task.noise * random.normal(size=truth.shape)
    return [Observation(*np.split(outcomes, [len(task.reference)], axis=1), errors) for outcomes in noisy]


def run(name: str, task: Task, seed: int, trials: int, batch: int) -> dict[str, float]:
    """The true hypervolume of everything tried, and the CPU seconds spent in the searcher."""
    searcher, random = start(name, task, seed), np.random.default_rng(seed)
    tried: list[Config] = []
    seconds = 0.0
    while len(tried) < trials:
        seconds -= time.process_time()
        configs = searcher.ask(min(batch, trials - len(tried)))
        seconds += time.process_time()
        for config, observation in zip(configs, observe(task, configs, random), strict=True):
            seconds -= time.process_time()
            searcher.tell(config, observation)
            seconds += time.process_time()
        tried += configs
    return {"volume": hypervolume(task.feasible_losses(task.outcomes(tried)), task.reference), "seconds": seconds}


def measure(bench: Bench) -> str:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    labels = ["zdt1"] if bench.quick else [label for label in TASKS if label not in UNCOMPARED]
    trials, repeats = (BATCH + 3, 1) if bench.quick else (TRIALS, REPEATS)
    rows = []
    for label in labels:
        best = bench.kept(f"{label}-best", TASKS[label].best_hypervolume)
        for name in (name for name in NAMES if name != "ax" or label in WITH_AX):
            for seed in range(repeats):
                once = partial(run, name, TASKS[label], seed, trials, BATCH)
                result = bench.kept(f"{label}-{name}-{trials}-{BATCH}-{seed}", once)
                rows.append((label, name, 1 - result["volume"] / best, result["seconds"]))
    runs = pd.DataFrame(rows, columns=["task", "searcher", "missing", "seconds"])
    means = runs.pivot_table(index="task", columns="searcher", sort=False)
    return _describe(means["missing"], means["seconds"])


def _describe(missing: pd.DataFrame, seconds: pd.DataFrame) -> str:
    ratios = missing[OURS] / missing.drop(columns=OURS).min(axis=1)
    held_out = [label for label in missing.index if TASKS[label].held_out]
    rows = [
        {
            "Problem": label.replace("_", " ") + " (held out)" * (label in held_out),
            "Size": TASKS[label].size,
            **{NAMES[name]: f"**{v:.3f}**" if v == row.min() else f"{v:.3f}" for name, v in row.dropna().items()},
            "To best peer": f"{ratios[label]:.2f}",
        }
        for label, row in missing.iterrows()
    ]
    spans = ", ".join(f"{NAMES[name]} {each.min():.1f} to {each.max():.1f}" for name, each in seconds.items())
    return (
        f"{table(rows)}\n\n"
        f"The ratios' geometric mean is **{geometric_mean(ratios):.2f}**: {geometric_mean(ratios[held_out]):.2f} "
        f"over the problems held out, and {geometric_mean(ratios[missing['ax'].notna()]):.2f} over those that Ax "
        f"ran. fairedu is behind the best peer on {(ratios > 1).sum()} of {len(ratios)}.\n\n"
        f"CPU seconds of proposing in one run: {spans}. fairedu never took more than "
        f"**1/{(seconds['optuna-gp'] / seconds[OURS]).min():.0f}** of Optuna GP's time."
    )
