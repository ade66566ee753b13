"""What early stopping would have saved: each trial of a sweep is trained short and in full, and the sweep replayed."""

import time
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmarks.bench import Bench, table
from fairedu import models
from fairedu.conf.compose import compose
from fairedu.engine.schedule import Schedule
from fairedu.goals import Goals
from fairedu.metrics.pareto import hypervolume
from fairedu.search.stopping import Entry, hopeless
from fairedu.space import parse_space
from fairedu.workload import Checkpoint, Compute, Device

WIDE = [
    "space.lr_task={low:1e-5,high:1.0,log:true}",
    "space.lr_hyper={low:1e-4,high:3.0,log:true}",
    "space.weight_decay={low:1e-3,high:30.0,log:true}",
    "space.epochs=20",
    "short_run={epochs:2}",
    "start=[]",
]


def measure(bench: Bench) -> str:
    torch.set_num_threads(1)
    cases = {
        "RL-MIL on OULAD, as it comes": ("rlmil_pareto", [*bench.cohort, "budget.trials=56"]),
        "Credentials, synthetic, as it comes": ("credentials_pareto", ["budget.trials=40"]),
        "RL-MIL, synthetic, wide ranges, Sobol": ("rlmil_pareto", [*WIDE, "search=sobol", "budget.trials=64"]),
    }
    if bench.quick:
        cases = {"RL-MIL, tiny": ("rlmil_pareto", [*bench.cohort, "folds=1", "search=sobol", "budget.trials=10"])}
    recorded = (bench.kept(f"case{index}", partial(record, *case)) for index, case in enumerate(cases.values()))
    return table([{"Sweep": label, **replay(**each)} for label, each in zip(cases, recorded, strict=True)])


def record(name: str, overrides: list[str]) -> dict[str, Any]:
    settings, model = compose(name, overrides), models.SWEEPS[name]
    workload = models.part(model, "workload").build(settings, models.part(model, "data").load(settings), Compute())
    goals = Goals(settings.objectives, reference=dict(workload.reference))
    schedule, trials = Schedule(settings, parse_space(settings.space, settings.conditions), goals, None), []
    while proposed := schedule.propose(2):
        for trial in proposed:
            runs = {"full": trial, "short": replace(trial, config=trial.config | settings.short_run)}
            figures = {"side": trial.config[settings.fronts_by]}
            for length, run in runs.items():
                began = time.process_time()
                points = workload.train([run], Device(), Checkpoint())[0].points
                figures[f"{length}_seconds"] = time.process_time() - began
                figures[length] = goals.credited_losses(points).tolist()
                if length == "full" and len(points):
                    schedule.observe(points.assign(trial=trial.id))
            trials.append(figures)
    return {"trials": trials, "reference": goals.reference_losses.tolist()}


def replay(trials: list[dict[str, Any]], reference: list[float]) -> dict[str, Any]:
    known, finishes = [], []
    for number, trial in enumerate(trials):
        entry = Entry(np.array(trial["short"]), trial["side"])
        known += [entry] * bool(trial["short"])
        finishes.append(not (trial["short"] and hopeless({number: entry}, known)))
        if finishes[-1] and trial["full"]:
            entry.full = np.array(trial["full"])

    def volumes(finished: list[bool]) -> np.ndarray:
        """After each trial, summed over the sweep's fronts."""
        fronts, after = {trial["side"]: [reference] for trial in trials}, []
        for trial, is_finished in zip(trials, finished, strict=True):
            fronts[trial["side"]] += trial["full"] * is_finished
            after.append(sum(hypervolume(np.array(front), np.array(reference)) for front in fronts.values()))
        return np.array(after)

    short, full = (np.array([trial[f"{length}_seconds"] for trial in trials]) for length in ("short", "full"))
    plain, stopping = volumes([True] * len(trials)), volumes(finishes)
    plain_cost, stopping_cost = full.cumsum(), (short + full * finishes).cumsum()
    to_same = stopping_cost[np.argmax(stopping >= stopping[-1])] / plain_cost[np.argmax(plain >= stopping[-1])]
    return {
        "Stopped": f"{finishes.count(False)} of {len(trials)}",
        "A short run's cost": f"{short.sum() / full.sum():.0%}",
        "Compute, all trials": f"{stopping_cost[-1] / plain_cost[-1]:.0%}",
        "Compute to the same hypervolume": f"{to_same:.0%}",
        "Final hypervolume": f"{stopping[-1] / plain[-1]:.2%}",
    }
