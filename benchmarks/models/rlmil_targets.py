"""`steerable` beside boosted trees on OULAD, on the same splits.

python benchmarks/models/rlmil_targets.py early OULAD_FOLDER    day 60: learn on half the students, score the other half
python benchmarks/models/rlmil_targets.py whole OULAD_FOLDER    whole course, five folds by student

The network's design and defaults were chosen inside the learning half of split 0. So split 0 scores only students that
no choice has seen, and the other splits add precision but not independence.
"""

import argparse
import time
from dataclasses import replace

import numpy as np
import pandas as pd

from fairedu.conf.compose import compose
from fairedu.data.splits import Fold, Splits, cross_validation, hold_out
from fairedu.metrics.groups import MISSING
from fairedu.metrics.scoring import Assessment, Scorer
from fairedu.metrics.uncertainty import compare
from fairedu.models.rlmil import data, peers
from fairedu.models.rlmil.bags import Bags
from fairedu.models.rlmil.settings import ModelSettings
from fairedu.models.rlmil.study import Study
from fairedu.models.rlmil.trained import Trained
from fairedu.models.rlmil.workload import RlMil
from fairedu.workload import Checkpoint, Device, Trial

NETWORKS = {
    "steerable": {},
    "steerable, blind": {"blind": True},
    "steerable, strength 2": {"strength": 2.0},
    "steerable, blind, strength 2": {"blind": True, "strength": 2.0},
}
RIVALS = {"steerable": peers.OFFSETS, "steerable, blind": peers.BLIND_TREES}


def load(path: str, day: str) -> Bags:
    return data.load(compose("rlmil_pareto", ["data=oulad", f"data.path={path}", f"data.cutoff_day={day}"]))


def unseen_half(bags: Bags, seed: int) -> np.ndarray:
    return hold_out(bags.student, 1, seed=seed, test_share=0.5).test


def decide(name: str, study: Study, seeds: int) -> np.ndarray:
    """[points, test rows] from one model that learnt on the study's one fold."""
    (fold,), test, started = study.splits.folds, study.splits.test, time.process_time()
    if name in NETWORKS:
        (outcome,) = RlMil(study).train([Trial(0, NETWORKS[name], tuple(range(seeds)))], Device(), Checkpoint())
        trained = Trained.restore(outcome.weights, outcome.spec)
        read = trained.reader(trained.encode(study.bags))
        margins = trained.network().margins(read, test, trained.preferences).mean(axis=0)
    else:
        margins = peers.margins(name, study, peers.flatten(study.bags, "blind" in name), fold.train, test, 0)
    print(f"  {name}: {time.process_time() - started:.1f} CPU s", flush=True)
    return margins > 0


def study_of(bags: Bags, scored: np.ndarray) -> Study:
    """Nothing is chosen on validation rows here, so a few of the scored ones stand in for them."""
    train = np.setdiff1d(np.arange(len(bags.label)), scored)
    return Study(bags, Splits(scored, [Fold(train, scored[::20])]), ModelSettings())


def show(title: str, assessed: dict[str, Assessment]) -> None:
    names = ["f1", "f1_se", "eo_gap", "eo_gap_se", "eo_gap_floor"]
    table = pd.concat({name: pd.DataFrame(each.columns())[names] for name, each in assessed.items()})
    print(f"\n{title}\n{table.round(4).to_string()}")


def show_differences(assessed: dict[str, Assessment]) -> None:
    for name, rival in RIVALS.items():
        if name in assessed:
            paired = compare(*(assessed[each].resampled["f1"][:, 0] for each in (name, rival)))
            print(
                f"F1 at w = 0, {name} less {rival}: {paired.difference:+.4f} ({paired.low:+.4f} to {paired.high:+.4f})"
            )


def early(path: str, splits: int, seeds: int, skipped: list[str]) -> None:
    bags = load(path, "60")
    names = [name for name in (*NETWORKS, *peers.available()) if name not in (peers.TREES, *skipped)]
    counted, recorded = [], []
    for split in range(splits):
        study = study_of(bags, unseen_half(bags, split))
        decisions = {name: decide(name, study, seeds) for name in names}
        groups = study.tester.groups
        known = replace(groups, large=groups.large & (np.array(groups.names) != MISSING))
        for assessed, scorer in [
            (counted, study.tester),
            (recorded, Scorer(study.tester.truth, known, study.tester.clusters)),
        ]:
            assessed.append({name: scorer.assess(decided) for name, decided in decisions.items()})
    show("Split 0", counted[0])
    show_differences(counted[0])
    for title, assessed in {"": counted, ", not counting missing values as a group": recorded}.items():
        means = {name: Assessment.across_folds([each[name] for each in assessed]) for name in names}
        show(f"Mean of {splits} splits{title} (they share students, so the standard errors are too small)", means)


def whole(path: str, seeds: int) -> None:
    bags = load(path, "null")
    decisions = {name: np.zeros((1, len(bags.label)), bool) for name in ("steerable", peers.OFFSETS)}
    for fold in cross_validation(bags.student, 5):
        study = study_of(bags, fold.validation)
        for name, decided in decisions.items():
            decided[0, fold.validation] = decide(name, study, seeds)[0]
    for title, rows in {"All students": np.arange(len(bags.label)), "The unseen half": unseen_half(bags, 0)}.items():
        assessed = {name: study.scorer(rows).assess(decided[:, rows]) for name, decided in decisions.items()}
        show(f"{title}, out of fold, at w = 0", assessed)
        show_differences(assessed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=["early", "whole"])
    parser.add_argument("oulad")
    parser.add_argument("--splits", type=int, default=6)
    parser.add_argument("--seeds", type=int, default=1, help="networks averaged in each model")
    parser.add_argument("--skip", nargs="*", default=[], help="methods to leave out of `early`, by name")
    arguments = parser.parse_args()
    if arguments.task == "early":
        early(arguments.oulad, arguments.splits, arguments.seeds, arguments.skip)
    else:
        whole(arguments.oulad, arguments.seeds)


if __name__ == "__main__":
    main()
