"""The Bayesian search behind `model.tuned` in rlmil_grid.yaml. It reads validation figures only.

python benchmarks/models/rlmil_tuning.py OULAD_FOLDER OUT
"""

import argparse
import json

from fairedu.metrics.pareto import hypervolume
from fairedu.sweeping import run_here

SHORT = ["seeds=1", "peers=false", "search=qlognehvi", "keep=front", "data=oulad"]
CLASSIFIER_AND_SELECTOR = [
    "space.architecture=baseline",
    "objectives={f1:max}",
    "budget.trials=24",
    "space.lr_task={low:1e-3,high:5e-2,log:true}",
    "space.lr_selector={low:1e-4,high:3e-2,log:true}",
    "space.epsilon={low:0.0,high:1.0}",
    "space.score_penalty={low:0.0,high:1.0}",
]
PREFERENCE = [
    "space.architecture=task_aware",
    "budget.trials=10",
    "space.alpha={low:0.02,high:0.5,log:true}",
    "space.lr_hyper={low:1e-5,high:1e-2,log:true}",
    "space.lr_adversary={low:1e-4,high:3e-2,log:true}",
]


def best(overrides: list[str]) -> dict[str, object]:
    """The configuration whose points have the most hypervolume; with one objective, the best."""
    results = run_here("rlmil_grid", [*SHORT, *overrides])
    goals, trials = results.goals, results.summary.query("status == 'ok'").groupby("config")
    volumes = {config: hypervolume(goals.losses(rows), goals.reference_losses) for config, rows in trials}
    return json.loads(max(volumes, key=volumes.__getitem__))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("oulad")
    parser.add_argument("out")
    arguments = parser.parse_args()
    path = f"data.path={arguments.oulad}"
    shared = best([path, f"out={arguments.out}/baseline", *CLASSIFIER_AND_SELECTOR])
    fixed = [f"space.{name}={value}" for name, value in shared.items()]
    print(shared, best([path, f"out={arguments.out}/task_aware", *fixed, *PREFERENCE]), sep="\n")


if __name__ == "__main__":
    main()
