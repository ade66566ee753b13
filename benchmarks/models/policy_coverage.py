"""How often the exported rule's 95% interval holds its true gain, and the bias that hidden confounding brings."""

import argparse

import numpy as np
import pandas as pd
from policy_worlds import WORLDS, World, best_rule, prepare, value

from fairedu.conf.compose import compose
from fairedu.models.policy.data import load


def coverage(world: World, students: int, repeats: int) -> pd.Series:
    x, _ = world.students(50_000, np.random.default_rng(999))
    rows = []
    for seed in range(repeats):
        workload = prepare(world.log(students, 100 + seed), "folds=1")
        rule, figures = best_rule(workload, {"rank": 0, "tolerance": 1.0}, {"rank": 2, "tolerance": 1.0})
        true, low, high = value(world.gains(x), rule(x)), figures["test_gain_lo"], figures["test_gain_hi"]
        rows.append({"covered": low <= true <= high, "bias": figures["test_gain"] - true, "width": high - low})
    return pd.DataFrame(rows).mean()


def confounded(strength: float) -> pd.Series:
    workload = prepare(load(compose("policy_pareto", [f"data.confounding={strength}"])), "folds=1")
    _, figures = best_rule(workload, {"tolerance": 1.0})
    return figures[["test_true_gain", "test_gain", "test_gain_lo", "test_gain_hi", "test_overturning_confounding"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--students", type=int, default=5000)
    parser.add_argument("--repeats", type=int, default=15)
    arguments = parser.parse_args()
    table = pd.DataFrame({name: coverage(world, **vars(arguments)) for name, world in WORLDS.items()}).T
    table.loc["all"] = table.mean()
    print(table.round(3).to_string(), end="\n\n")
    dial = pd.DataFrame({strength: confounded(strength) for strength in (0.0, 0.5, 1.0)}).T
    print(dial.rename_axis("confounding").astype(float).round(3).to_string())


if __name__ == "__main__":
    main()
