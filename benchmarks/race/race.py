"""How soon fairedu reaches the hypervolume that the usual set-up has after twenty minutes, both from a cold start."""

import shutil
import subprocess
import sys
import time
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import fairedu
from benchmarks.bench import Bench, table
from benchmarks.engine import probes
from fairedu.conf.compose import compose
from fairedu.goals import Goals
from fairedu.metrics.pareto import hypervolume, is_on_front
from fairedu.models.rlmil.data import load
from fairedu.models.rlmil.workload import RlMil
from fairedu.progress import clock

GOALS = Goals({"f1": "max", "eo_gap": "min"}, reference=dict(RlMil.reference))
FIGURES = ["trial", "elapsed", "val_f1", "val_eo_gap", "val_eo_gap_floor", "test_f1", "test_eo_gap"]
# The usual set-up has one front, and trains no boosted trees.
ALIKE = ["fronts_by=null", "peers=false"]
REPEATS = 2
OUR_SHARE = 0.5
"""Of the time. A run of fairedu that has not caught up by then is ended."""
LEVELS = (0.99, 0.995, 1.0)


def measure(bench: Bench) -> str:
    minutes, repeats = (1, 1) if bench.quick else (20, REPEATS)
    load(compose("rlmil_pareto", bench.cohort))  # Both then find the data in the cache.
    bench.work.mkdir(parents=True, exist_ok=True)
    usual = pd.DataFrame(bench.kept("usual", partial(_run_usual, bench, minutes)))
    goal = _volume(usual)
    rows = [_row("The usual set-up", usual, 60 * minutes, goal)]
    for repeat in range(repeats):
        points = pd.DataFrame(bench.kept(f"ours{repeat}", partial(_run_ours, bench, OUR_SHARE * minutes, goal)))
        reached = _first_at(points, goal)
        row = _row(f"fairedu, run {repeat + 1}", points, reached or points["elapsed"].max(), goal)
        rows.append(row | {"Sooner": f"**{60 * minutes / reached:.1f} times**" if reached else "not reached"})
    return table(rows)


def _run_usual(bench: Bench, minutes: float) -> dict[str, Any]:
    out, began = bench.work / "usual.parquet", time.time()
    subprocess.run([sys.executable, "-m", "benchmarks.race.usual", out, str(minutes), *bench.cohort], check=True)
    points = pd.read_parquet(out).assign(elapsed=lambda rows: rows["at"] - began)
    return points.loc[points["elapsed"] <= 60 * minutes, FIGURES].to_dict("list")


def _run_ours(bench: Bench, minutes: float, goal: float) -> dict[str, Any]:
    out = bench.work / "sweep"
    shutil.rmtree(out, ignore_errors=True)
    settings = [*bench.cohort, *ALIKE, f"budget.minutes={minutes}", f"out={out}"]
    began, command = time.time(), [sys.executable, "sweeps/rlmil_pareto.py", *settings]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as sweep:
        while sweep.poll() is None:
            time.sleep(15)
            if probes.status(out)["finished"] and _volume(fairedu.load(out).summary) >= goal:
                sweep.terminate()
                break
    status = probes.status(out)
    # A sweep's own clock starts once Python has loaded it.
    points = fairedu.load(out).summary.assign(loading=status["updated"] - status["elapsed"] - began)
    return points.assign(elapsed=points["elapsed"] + points["loading"])[FIGURES].to_dict("list")


def _volume(points: pd.DataFrame) -> float:
    return hypervolume(GOALS.credited_losses(points), GOALS.reference_losses)


def _first_at(points: pd.DataFrame, goal: float) -> float | None:
    return next((at for at in np.unique(points["elapsed"]) if _volume(points[points["elapsed"] <= at]) >= goal), None)


def _row(label: str, points: pd.DataFrame, seconds: float, goal: float) -> dict[str, Any]:
    points = points[points["elapsed"] <= seconds]
    front = points[is_on_front(GOALS.credited_losses(points))]
    return {
        "": label,
        "Ended at": clock(seconds),
        "Trials": points["trial"].nunique(),
        "Hypervolume": f"{_volume(points):.4f}",
        "That front on test": f"{hypervolume(GOALS.losses(front, 'test'), GOALS.reference_losses):.4f}",
        **{f"To {100 * level:g}%": clock(at) if (at := _first_at(points, level * goal)) else "-" for level in LEVELS},
    }
