"""Stacked training beside one model a process on the same GPU, and whole sweeps through Ray on it."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

import fairedu
from benchmarks.bench import Bench, table
from benchmarks.gpu.steps import Way, bandwidth
from benchmarks.gpu.throughput import Setup, run
from fairedu.models import MODELS
from fairedu.progress import clock

PEER_PROCESSES = 16
WAYS = [(1, Way(graph=False)), (1, Way()), (8, Way()), (1, Way(compiled=True)), (1, Way(compiled=True, bfloat16=True))]
"""Each with the number of workers that share the GPU."""
QUICK = {
    "rlmil": [],
    "policy": ["data.students=3000"],
    "credentials": ["data.narratives=300"],
}
PAPERS_GRID = ["space.architecture=[baseline,task_agnostic,task_aware]", "peers=false"]


def measure(bench: Bench) -> str | None:
    """With --quick and no GPU, the CPU stands in, which shows only that the benchmark runs."""
    on_gpu = torch.cuda.is_available()
    if not (on_gpu or bench.quick):
        return None
    limit = bandwidth("cuda" if on_gpu else "cpu")
    rows = [row for model in MODELS for row in _throughput(bench, model, on_gpu, limit)]
    name = torch.cuda.get_device_name() if on_gpu else "no GPU"
    return f"On {name}, which copies {limit / 1e9:,.0f} GB a second.\n\n{table(rows)}\n\n{_sweeps(bench, on_gpu)}"


def _throughput(bench: Bench, model: str, on_gpu: bool, limit: float) -> list[dict[str, Any]]:
    data = [*(bench.cohort if model == "rlmil" else []), *(QUICK[model] if bench.quick else [])]
    ours = Setup(model, data, Way(), trials=2 if bench.quick else None, packs=1 if bench.quick else 2, on_gpu=on_gpu)
    on_cpu = replace(ours, trials=1, packs=1, on_gpu=False)
    values, errors = np.array(bench.kept(f"{model}-cpu", partial(run, on_cpu))["figures"])
    alone = replace(ours, overrides=[*data, "folds=1"], way=Way(graph=False), trials=1)
    alone = replace(alone, processes=2 if bench.quick else PEER_PROCESSES)
    peer = bench.kept(f"{model}-peer", partial(run, alone))["rate"]
    rows = [
        {"Model": model, "Way": f"{alone.processes} processes, a trial each", "Member-steps a second": f"{peer:,.0f}"}
    ]
    for index, (processes, way) in enumerate(WAYS):
        setup = replace(ours, way=way, processes=min(processes, 2) if bench.quick else processes)
        row = {"Model": model, "Way": f"{way}, {setup.processes} worker{'s' * (setup.processes > 1)}"}
        try:
            found = bench.kept(f"{model}-{index}", partial(run, setup))
        except RuntimeError as error:
            # Only what fairedu itself does must work.
            if not way.compiled:
                raise
            rows.append(row | {"Member-steps a second": f"failed: {str(error).splitlines()[0][:60]}"})
            continue
        drift = np.nanmax(np.abs(found["figures"][0] - values) / errors.clip(1e-9))
        figures = {
            "Member-steps a second": f"{found['rate']:,.0f}",
            "Times the processes'": f"{found['rate'] / peer:.1f}",
            "Of the bandwidth": f"{found['bytes_rate'] / limit:.1%}",
            "From the CPU's figures": f"{drift:.2f} standard errors",
        }
        rows.append(row | figures)
    return rows


def _sweeps(bench: Bench, on_gpu: bool) -> str:
    device = f"workers.device={'gpu' if on_gpu else 'cpu'}"
    sweeps = {
        "The paper's grid of 60 trainings": ["rlmil_grid", *PAPERS_GRID, "workers.per_gpu=12"],
        "`rlmil_pareto`, 256 trials": ["rlmil_pareto", "budget.trials=256", "workers.per_gpu=8"],
    }
    rows = []
    for label, (name, *overrides) in sweeps.items():
        overrides += [
            *bench.cohort,
            device,
            f"out={bench.work / name}",
            *["budget.trials=2", "peers=false"] * bench.quick,
        ]
        one_gpu = os.environ | {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]}
        subprocess.run(
            [sys.executable, f"sweeps/{name}.py", *overrides], check=True, stdout=subprocess.DEVNULL, env=one_gpu
        )
        trials = fairedu.load(bench.work / name).summary.drop_duplicates("trial")
        ended, began = trials["elapsed"].max(), (trials["elapsed"] - trials["pack_seconds"]).min()
        figures = {"Failed trials": (trials["status"] != "ok").sum(), "From the command": clock(ended)}
        rows.append({"Through Ray": label, **figures, "From the first pack's start": clock(ended - began)})
    return table(rows)
