"""Regret against true outcomes: fairedu's exported rule, econml's tree and a linear doubly robust rule."""

import argparse
import warnings

import numpy as np
import pandas as pd
from econml.policy import DRPolicyTree, PolicyTree
from lightgbm import LGBMClassifier, LGBMRegressor
from policy_worlds import WORLDS, World, best_rule, covariates, prepare, value

from fairedu.models.policy.baselines import linear_rule


def regrets(world: World, students: int, seed: int) -> dict[str, float]:
    log = world.log(students, seed, sensitive=False)
    workload = prepare(log)
    shapes = [(world.depth, 3), (world.depth, 0), (0, 3)]
    ours, _ = best_rule(workload, *({"depth": depth, "rank": rank} for depth, rank in shapes))

    # The peers learn from the same rows: all but the test set.
    study, rows = workload.study, workload.parts[-1].rows
    known = log.covariates.to_numpy()[rows]
    boosting = {"n_estimators": 100, "learning_rate": 0.07, "num_leaves": 12, "n_jobs": 1, "verbose": -1}
    econml = DRPolicyTree(
        model_regression=LGBMRegressor(**boosting),
        model_propensity=LGBMClassifier(**boosting | {"n_estimators": 50}),
        min_propensity=0.01,
        cv=4,
        max_depth=world.depth,
        random_state=seed,
    ).fit(log.outcome[rows], log.actions[rows], X=known)
    whole = PolicyTree(max_depth=world.depth, honest=False, random_state=seed).fit(known, study.gains[rows])

    x, _ = world.students(100_000, np.random.default_rng(999))
    gains = world.gains(x)
    choices = {
        "fairedu": ours(x),
        "DRPolicyTree": econml.predict(x),
        "PolicyTree on our scores": whole.predict(x),
        "linear": linear_rule(study, rows).choose(study.encoding(covariates(x))),
    }
    best = gains.max(axis=1).mean()
    return {"best gain": best} | {name: best - value(gains, chosen) for name, chosen in choices.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--students", type=int, default=20_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    found = {
        f"{name} ({world.shape})": pd.DataFrame(
            [regrets(world, arguments.students, seed) for seed in range(arguments.repeats)]
        )
        for name, world in WORLDS.items()
    }
    table = pd.DataFrame({name: repeats.mean() for name, repeats in found.items()}).T
    table["fairedu's standard error"] = [repeats["fairedu"].sem() for repeats in found.values()]
    table["ratio to best peer"] = table["fairedu"] / table.iloc[:, 2:5].min(axis=1)
    print(table.round(4).to_string())


if __name__ == "__main__":
    main()
