"""What the gated selector and the backdoor adjustment change, on OULAD at day 60 with half the students scored.

python benchmarks/models/rlmil_options.py OULAD_FOLDER
"""

import argparse
import time

import pandas as pd

from fairedu.conf.compose import compose
from fairedu.models.rlmil import data
from fairedu.models.rlmil.workload import build
from fairedu.workload import Checkpoint, Compute, Device, Trial

SPLIT = ["data.cutoff_day=60", "model.test_share=0.5", "model.validation_share=0.02", "model.points=2"]
PAPER = {"architecture": "task_aware", "pooling": "attention"}
VARIANTS = {
    "baseline": PAPER | {"architecture": "baseline"},
    "task_aware": PAPER,
    "task_aware, gated": PAPER | {"selector": "gated"},
    "task_aware, backdoor": PAPER | {"backdoor": True},
    "steerable, all events": {"selector": "all"},
    "steerable, gated": {"selector": "gated"},
    "steerable, gated, 6 events": {"selector": "gated", "bag_size": 6},
    "steerable, ε-greedy, 6 events": {"selector": "epsilon_greedy", "bag_size": 6},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("oulad")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    settings = compose("rlmil_grid", ["data=oulad", f"data.path={arguments.oulad}", *SPLIT])
    workload, rows = build(settings, data.load(settings), Compute()), {}
    for name, config in VARIANTS.items():
        started = time.process_time()
        (outcome,) = workload.train([Trial(0, config, tuple(range(arguments.seeds)))], Device(), Checkpoint())
        figures = outcome.runs.groupby("point")[["test_f1", "test_eo_gap"]].agg(["mean", "std"]).stack(0)
        row = {f"{metric[5:]}, w = {w}": f"{mean:.3f} ± {sd:.3f}" for (w, metric), (mean, sd) in figures.iterrows()}
        removed = outcome.tables["faithfulness"].iloc[0]
        rows[name] = row | {
            "floor": outcome.points["test_eo_gap_floor"].mean(),
            "gini": outcome.tables["sparsity"]["gini"].mean() if "sparsity" in outcome.tables else None,
            "top removed": removed["top_removed"],
            "random removed": removed["random_removed"],
            "CPU s a seed": (time.process_time() - started) / arguments.seeds,
        }
    print(pd.DataFrame.from_dict(rows, "index").round(3).to_string())


if __name__ == "__main__":
    main()
