from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fairedu.conf.compose import compose
from fairedu.errors import UserError
from fairedu.models.policy.data import load
from fairedu.models.policy.workload import build
from fairedu.workload import Compute
from tests.workload_contract import WorkloadContract, train, train_on_pretend_gpu

SMALL = ["data.students=2000", "folds=2", "model.rounds=5"]


@pytest.fixture(scope="module")
def workload():
    settings = compose("policy_pareto", SMALL)
    return build(settings, load(settings), Compute())


class TestContract(WorkloadContract):
    tolerance = 0.005

    @pytest.fixture(scope="class")
    @classmethod
    def configs(cls):
        return [{"depth": 2, "rank": 1, "tolerance": 0.5}, {"depth": 1, "rank": 2, "tolerance": 1.0}]


@pytest.mark.parametrize("method", ["deep_rl", "offline_rl"])
def test_the_baseline_networks_keep_the_rules_of_a_gpu(workload, method, monkeypatch):
    monkeypatch.setattr("fairedu.models.policy.baselines.STEPS", 5)
    assert np.isfinite(train_on_pretend_gpu(workload, {"method": method})[0].points["val_gain"]).all()


def test_nothing_that_is_chosen_sees_the_test_rows_or_the_truth(workload):
    log, test = workload.study.log, workload.panels[-1].rows
    outcome, actions, mediators, covariates = (
        each.copy() for each in (log.outcome, log.actions, log.mediators, log.covariates)
    )
    outcome[test], actions[test], mediators[test] = 5 - outcome[test], (actions[test] + 1) % 5, 0
    covariates.loc[test, "prior_score"] += 30
    changed = replace(log, outcome=outcome, actions=actions, mediators=mediators, covariates=covariates, truth=None)
    (before,), (after,) = (
        train(each, {"tolerance": 0.6}) for each in (workload, build(workload.settings, changed, Compute()))
    )
    validation = after.points.filter(like="val_")
    pd.testing.assert_frame_equal(before.points[validation.columns], validation)
    assert before.spec == after.spec
    assert all(np.array_equal(before.weights[name], after.weights[name]) for name in before.weights)
    assert before.points["test_gain"].item() != after.points["test_gain"].item()


def test_clusters_stay_on_one_side(tutoring, table_settings):
    frame = tutoring(600).assign(school=np.arange(600) % 30)
    settings = compose("policy_pareto", table_settings(frame, "data.group=school", "folds=2"))
    workload = build(settings, load(settings), Compute())
    for part, panel in zip(workload.parts, workload.panels, strict=True):
        assert not set(frame["school"][part.rows]) & set(frame["school"][panel.rows])


def test_known_propensities_are_used_and_lower_can_be_better(tutoring, table_settings):
    frame = tutoring(1500).assign(chance=1 / 3, mark=lambda rows: -rows["mark"])
    more = ["data.propensity=chance", "data.better=lower", "data.pass_mark=-50", "data.sensitive=[]", "folds=1"]
    settings = compose("policy_pareto", table_settings(frame, *more))
    log = load(settings)
    workload = build(settings, log, Compute())
    point = train(workload, {"rank": 0})[0].points.iloc[0]
    assert workload.study.chance == pytest.approx(1 / 3)
    assert "disparity" in log.about.without
    assert point["test_gain_lo"] < 4 < point["test_gain_hi"]
    assert point["test_completion"] > (frame["mark"] <= -50).mean()


def test_a_rule_reads_a_sensitive_column_only_if_asked(tutoring, table_settings):
    frame = tutoring(1500, effect=0)
    frame["mark"] += np.where(frame["income"] == "low", 6, -6) * (frame["support"] == "tutoring")
    for covariates, reads in (("[prior]", False), ("[prior,income]", True)):
        settings = compose("policy_pareto", table_settings(frame, f"data.covariates={covariates}", "folds=1"))
        (outcome,) = train(build(settings, load(settings), Compute()), {"rank": 0, "tolerance": 9})
        assert outcome.points["sensitive"].item() is reads


@pytest.mark.parametrize(
    ("change", "override", "message"),
    [
        ({"support": "none"}, "seed=0", "needs two actions"),
        ({"mark": 1}, "seed=0", "outcome must vary"),
        ({"mark": "high"}, "seed=0", "column mark, row 2"),
        ({"chance": 0}, "data.propensity=chance", "not a probability"),
        ({}, "data.reference_action=tutor", "did you mean tutoring"),
        ({}, "data.covariates=[prior,mark]", "mark has two roles"),
        ({"campus": [f"s{row}" for row in range(300)]}, "seed=0", "as an identifier"),
    ],
)
def test_a_log_that_cannot_be_used_says_why(tutoring, table_settings, change, override, message):
    with pytest.raises(UserError, match=message):
        load(compose("policy_pareto", table_settings(tutoring(300).assign(**change), override)))
