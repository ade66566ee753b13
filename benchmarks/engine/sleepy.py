"""A grid whose packs only sleep, for measuring the engine and for hurting it.

python benchmarks/engine/sleepy.py OUT '{"trials": 8, "seconds": 1}'
"""

import json
import os
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import fairedu
from fairedu.workload import Checkpoint, Device, Outcome, Trial, Workload

STEPS = 10


@dataclass
class Sleepy(Workload):
    seconds: float = 1.0
    pack_width: int = 1
    straggler: int | None = None
    """The value of x that takes an hour."""
    metrics = ("total", "cost", "first_step", "pid")

    def width(self, device: Device) -> int:
        return self.pack_width

    def train(self, pack: Sequence[Trial], device: Device, checkpoint: Checkpoint) -> list[Outcome]:
        xs = np.array([trial.config["x"] for trial in pack], dtype=float)
        state = checkpoint.get("sum") or {"step": np.array(0), "total": np.zeros(len(pack))}
        first_step = int(state["step"])
        for step in range(first_step, STEPS):
            time.sleep((3600 if self.straggler in xs else self.seconds) / STEPS)
            state = {"step": np.array(step + 1), "total": state["total"] + xs * step}
            checkpoint.offer("sum", state.copy)
        common = {"point": [0], "val_first_step": first_step, "val_pid": os.getpid()}
        rows = [
            pd.DataFrame(common | {"val_total": total, "val_cost": x})
            for total, x in zip(state["total"], xs, strict=True)
        ]
        return [Outcome(row.assign(seed=0, fold=0), row) for row in rows]


def expected_totals(trials: int) -> list[float]:
    return [x * sum(range(STEPS)) for x in range(trials)]


def command(out: os.PathLike[str] | str, **options: Any) -> list[str]:
    return [sys.executable, __file__, str(out), json.dumps(options)]


if __name__ == "__main__":
    options = json.loads(sys.argv[2])
    space, workers = {"x": (0, options.pop("trials") - 1)}, options.pop("workers", {})
    aims = {"total": "max", "cost": "min"}
    try:
        fairedu.sweep(Sleepy(**options), space, aims, search="grid", out=sys.argv[1], workers=workers)
    except fairedu.UserError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
