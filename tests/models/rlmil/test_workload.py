from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from fairedu.conf.compose import compose
from fairedu.errors import UserError
from fairedu.models.rlmil import data, peers
from fairedu.models.rlmil.study import make_splits
from fairedu.models.rlmil.workload import RlMil, build
from fairedu.workload import Checkpoint, Compute, Device, Trial
from tests.workload_contract import WorkloadContract, train, train_on_pretend_gpu

SMALL = {"epochs": 1, "batch_size": 64, "instance_width": 8, "width": 8, "hyper_width": 8}
PAPER = SMALL | {"selector": "epsilon_greedy", "bag_size": 14, "lr_hyper": 1e-3}
OTHER = {"blind": True, "lr_task": 0.02, "alpha": 0.6, "epsilon": 0.5, "temperature": 2.0, "strength": 2.0}


def settings_for(*overrides):
    return compose("rlmil_pareto", ["data.students=500", "folds=2", "model.points=3", *overrides])


@pytest.fixture(scope="module", autouse=True)
def short_stages():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fairedu.models.rlmil.paper.PRETRAINING_STEPS", 4)
        patch.setattr("fairedu.models.rlmil.steering.STEPS", 6)
        patch.setattr("fairedu.models.rlmil.peers.ROUNDS", 20)
        patch.setattr("fairedu.models.rlmil.peers.REDUCTION_ITERATIONS", 2)
        yield


@pytest.fixture(scope="module")
def bags():
    return data.load(settings_for())


@pytest.fixture(scope="module")
def workload(bags):
    return build(settings_for(), bags, Compute())


class TestSteerable(WorkloadContract):
    @pytest.fixture(scope="class")
    @classmethod
    def configs(cls):
        return [SMALL, SMALL | OTHER]


class TestTaskAware(WorkloadContract):
    @pytest.fixture(scope="class")
    @classmethod
    def configs(cls):
        return [PAPER | {"architecture": "task_aware"} | other for other in ({}, OTHER)]


VARIANTS = [
    SMALL | {"pooling": "max", "selector": "gated", "bag_size": 4},
    SMALL | {"pooling": "repset", "selector": "epsilon_greedy", "bag_size": 4},
    PAPER | {"architecture": "baseline", "pooling": "mean"},
    PAPER | {"architecture": "task_agnostic", "pooling": "repset", "selector": "gated"},
    PAPER | {"architecture": "task_aware", "pooling": "attention", "backdoor": True},
]


def describe(config):
    return "-".join(config.get(name, "steerable") for name in ("architecture", "pooling", "selector"))


@pytest.mark.parametrize("config", VARIANTS, ids=describe)
def test_each_variant_keeps_the_rules_of_a_gpu(workload, config):
    assert train_on_pretend_gpu(workload, config)[0].error is None


@pytest.mark.parametrize("config", VARIANTS, ids=describe)
def test_in_float64_a_member_learns_the_same_weights_in_a_pack_as_alone(workload, config):
    exact = RlMil(workload.study, dtype=torch.float64)
    pack = [Trial(0, config | {"lr_task": 1e300}), Trial(1, config | OTHER, (4, 5)), Trial(2, config, (5,))]
    diverged, _, packed = exact.train(pack, Device(), Checkpoint())
    (alone,) = exact.train([Trial(9, config, (5,))], Device(), Checkpoint())
    assert "diverged" in diverged.error
    assert packed.weights.keys() == alone.weights.keys()
    for name, weights in alone.weights.items():
        np.testing.assert_allclose(packed.weights[name], weights, rtol=0, atol=1e-7, err_msg=name)


@pytest.mark.parametrize("trial", [Trial(0, SMALL), Trial(0, VARIANTS[-1]), Trial(-1, {}, peer=peers.OFFSETS)])
def test_test_rows_change_no_validation_figure_weight_or_reference(workload, bags, trial):
    test = workload.study.splits.test
    label, numbers = bags.label.copy(), bags.numbers.copy()
    label[test], numbers[test] = 1 - label[test], 3 * numbers[test]
    changed = build(settings_for(), replace(bags, label=label, numbers=numbers), Compute())
    (before,), (after,) = (each.train([trial], Device(), Checkpoint()) for each in (workload, changed))
    pd.testing.assert_frame_equal(before.points.filter(like="val_"), after.points.filter(like="val_"), check_exact=True)
    assert not np.allclose(before.points["test_f1"], after.points["test_f1"])
    assert all(np.array_equal(weights, after.weights[name]) for name, weights in before.weights.items())
    assert changed.reference == workload.reference


def test_validation_rows_change_no_weight_of_their_fold(bags):
    original = build(settings_for("folds=1"), bags, Compute())
    rows = original.study.splits.folds[0].validation
    label, numbers = bags.label.copy(), bags.numbers.copy()
    label[rows], numbers[rows] = 1 - label[rows], 3 * numbers[rows]
    changed = build(settings_for("folds=1"), replace(bags, label=label, numbers=numbers), Compute())
    (before,), (after,) = train(original, SMALL), train(changed, SMALL)
    assert all(np.array_equal(weights, after.weights[name]) for name, weights in before.weights.items())


def test_a_constant_classifier_earns_nothing(workload):
    truth = workload.study.validators[0]
    constants = truth.figures(np.arange(2)[:, None] > np.zeros(len(truth.truth)))
    assert (constants["f1"] < workload.reference["f1"]).all()


@pytest.mark.parametrize("peer", peers.available())
def test_peers_beat_chance_and_say_whether_they_read_attributes(workload, peer):
    (outcome,) = workload.train([Trial(-1, {}, peer=peer)], Device(), Checkpoint())
    assert outcome.points["val_f1"].iloc[0] > 0.58
    assert set(outcome.points["sensitive"]) == {"blind" not in peer}


def test_blind_peers_cannot_see_protected_attributes(bags):
    hidden = np.array([each.protected for each in bags.vocabulary.types])[bags.types] & bags.mask
    swapped = replace(bags, categories=np.where(hidden, np.roll(bags.categories, 1, axis=0), bags.categories))
    np.testing.assert_array_equal(peers.flatten(bags, blind=True), peers.flatten(swapped, blind=True))
    assert not np.array_equal(peers.flatten(bags, False), peers.flatten(swapped, False), equal_nan=True)


def test_a_cohort_split_tests_on_new_students_of_the_last_year(bags):
    splits = make_splits(settings_for("model.split=cohort"), bags)
    learnt = np.concatenate(splits.folds[0])
    assert {term[:4] for term in bags.presentation[splits.test]} == {"2014"}
    assert {term[:4] for term in bags.presentation[learnt]} == {"2013"}
    assert not set(bags.student[learnt]) & set(bags.student[splits.test])
    with pytest.raises(UserError, match="two years"):
        make_splits(settings_for("model.split=cohort"), replace(bags, presentation=np.full(len(bags.label), "2013J")))


def test_the_space_outranks_tuned_values_and_their_mistakes_are_named():
    model = compose("rlmil_grid").model
    assert model.hyper({"architecture": "task_aware"}).selector == "epsilon_greedy"
    assert model.hyper({"architecture": "task_aware", "selector": "gated"}).selector == "gated"
    with pytest.raises(UserError, match=r"no setting model\.tuned\.baseline\.epoch"):
        compose("rlmil_grid", ["model.tuned.baseline.epoch=3"])
    with pytest.raises(UserError, match="epochs"):
        compose("rlmil_grid", ["model.tuned.baseline.epochs=0"])
