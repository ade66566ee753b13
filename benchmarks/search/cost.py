"""Proposals made as the engine makes them: with a history, and with as many trials running as are asked for."""

import multiprocessing
import resource
import sys
import time
from typing import Any

import numpy as np

from benchmarks.bench import Bench, table
from benchmarks.search.problems import TASKS
from benchmarks.search.quality import OURS, observe, start

CASES = [
    # task, history, batch, asks
    ("network", 100, 1, 12),
    ("network_curves", 100, 1, 12),
    ("network", 2000, 64, 3),
    ("network_curves", 2000, 64, 3),
    ("trees", 2000, 64, 3),
    ("trees", 10000, 64, 3),
]


def measure(bench: Bench) -> str:
    # A process for each case, so that its peak memory is its own.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        return table(pool.starmap(_time, [("trees", 20, 2, 1)] if bench.quick else CASES, chunksize=1))


def _time(label: str, history: int, batch: int, asks: int) -> dict[str, Any]:
    task, random = TASKS[label], np.random.default_rng(0)
    searcher = start(OURS, task, 0)
    finished, running, seconds = start("sobol", task, 1).ask(history), start("sobol", task, 2).ask(batch), []
    for config in running:
        searcher.reserve(config)
    for _ in range(asks):
        for config, observation in zip(finished, observe(task, finished, random), strict=True):
            searcher.tell(config, observation)
        began = time.process_time()
        finished, running = running, searcher.ask(batch)
        seconds.append(time.process_time() - began)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return {
        "Problem": label.replace("_", " "),
        "Size": task.size,
        "Finished trials": f"{history:,}",
        "Batch": batch,
        "Mean CPU s": f"{np.mean(seconds):.2f}",
        "Slowest": f"{max(seconds):.2f}",
        "Trials a second": f"{batch / np.mean(seconds):.0f}",
        "Peak GB": f"{peak:.2f}",
    }
