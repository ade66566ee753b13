"""The usual set-up: Ray Tune with OptunaSearch, a process for each trial, and a DataLoader over one fold at a time.

python -m benchmarks.race.usual OUT.parquet MINUTES [key=value ...]

It trains fairedu's own network and steering over the same space, from the same starting points, and scores them the
same way. The data are coded once and shared through Ray's object store, and nothing is explained, audited or saved.
"""

import sys
import time
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.utils.data import DataLoader, TensorDataset

from fairedu.metrics.scoring import Assessment
from fairedu.models.rlmil.batches import Batch, Reader, Resident
from fairedu.models.rlmil.features import Coded, Coder, Layout
from fairedu.models.rlmil.lesson import Clock, Lesson
from fairedu.models.rlmil.steerable import ADDITIVE_STEPS, SteerableNetwork
from fairedu.models.rlmil.study import Study, make_splits
from fairedu.space import Config, parse_space
from fairedu.stacked import Members
from fairedu.workload import Checkpoint


def learn(network: SteerableNetwork, lesson: Lesson) -> None:
    (hyper,), (rows,) = lesson.hypers, lesson.rows
    bags = (each[0] for each in lesson.read(torch.tensor(rows)[None]))
    examples = TensorDataset(*bags, torch.tensor(lesson.label[rows], dtype=torch.float32))
    loader = DataLoader(examples, lesson.batch_size, shuffle=True)
    steps = hyper.epochs * len(loader)
    parts = [network.embedding, network.course, network.pooling, network.classifier, network.output]
    groups = [
        {"params": [weight for part in parts for weight in part.parameters()], "lr": hyper.lr_task},
        {"params": network.additive.parameters(), "lr": hyper.lr_task * max(1, ADDITIVE_STEPS / steps)},
        {"params": network.selector.parameters(), "lr": hyper.lr_selector},
    ]
    optimizer = torch.optim.AdamW(groups, weight_decay=hyper.weight_decay, fused=True)
    rates = [*Clock(lesson.members, steps, []).schedule.tolist(), 0.0]
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rates[step])
    for _ in range(hyper.epochs):
        for *columns, label in loader:
            batch = Batch(*(column[None] for column in columns))
            encoded, log_scores, context = network.encode(batch)
            weights = network.selector.weights(log_scores, network.selector.best(log_scores.detach(), batch.present))
            optimizer.zero_grad()
            cross_entropy(network.classify(batch, encoded, weights, context)[0][0], label).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
            schedule.step()
    network.steer(lesson)


def train(config: Config, study: Study, layout: Layout, folds: list[Coded]) -> dict[str, Any]:
    torch.manual_seed(0)
    hyper, tested, validations, tests = study.settings.hyper(config), len(study.splits.test), [], []
    for index, (fold, coded) in enumerate(zip(study.splits.folds, folds, strict=True)):
        read, members = (
            Reader(Resident(layout, [coded], "cpu", torch.float32), [0], [hyper.blind]),
            Members([(0, index)]),
        )
        seen = (study.bags.label, study.groups, Checkpoint())
        network = SteerableNetwork(members, layout, [hyper])
        learn(network, Lesson(members, [hyper], [(0, index)], [fold.train], len(fold.train), read, *seen))
        margins = network.margins(read, study.scored_rows(index), study.preferences)
        validations.append(study.validators[index].assess(margins[..., tested:] > 0))
        tests.append(margins[0, :, :tested])
    curve = Assessment.across_folds(validations).points("val")
    curve = curve.assign(**{f"test_{name}": v for name, v in study.tester.figures(np.mean(tests, 0) > 0).items()})
    # Optuna takes one point, so it is told the best of each objective along the curve.
    gaps = np.fmax(curve["val_eo_gap"], curve["val_eo_gap_floor"])
    return {"f1": curve["val_f1"].max(), "eo_gap": gaps.min(), "curve": curve.to_dict("records"), "at": time.time()}


def main(out: str, minutes: str, *overrides: str) -> None:
    # Imported here, since each trial's process would pay for whatever the module loads.
    from benchmarks.search.peers import suggest
    from fairedu.conf.compose import compose
    from fairedu.engine.connection import connect
    from fairedu.models.rlmil.data import load
    from fairedu.search import nearest

    settings = compose("rlmil_pareto", overrides)
    bags, space = load(settings), parse_space(settings.space, settings.conditions)
    study = Study(bags, make_splits(settings, bags), settings.model)
    layout = Layout(bags.vocabulary, True, tuple(bags.keys.columns))
    folds = [Coder.fit(layout, bags, fold.train).encode(bags) for fold in study.splits.folds]

    with connect() as connection:
        from ray import cluster_resources, tune
        from ray.tune.search.optuna import OptunaSearch

        starts = [nearest(space, entry) for entry in settings.start]
        define = partial(suggest, space=space)
        search = OptunaSearch(define, ["f1", "eo_gap"], ["max", "min"], points_to_evaluate=starts, seed=0)
        cores = int(cluster_resources()["CPU"])
        limits = {"num_samples": -1, "time_budget_s": 60 * float(minutes), "max_concurrent_trials": cores}
        results = tune.Tuner(
            tune.with_parameters(train, study=study, layout=layout, folds=folds),
            tune_config=tune.TuneConfig(search_alg=search, **limits),
            run_config=tune.RunConfig(storage_path=connection.scratch, verbose=0),
        ).fit()
        if results.errors:
            raise results.errors[0]
        finished = [result.metrics for result in results if "curve" in result.metrics]
    curves = [pd.DataFrame(each["curve"]).assign(trial=trial, at=each["at"]) for trial, each in enumerate(finished)]
    pd.concat(curves, ignore_index=True).to_parquet(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
