import cloudpickle
import numpy as np
import pandas as pd
import pytest

from fairedu.conf.compose import compose
from fairedu.models.credentials import data
from fairedu.models.credentials.workload import build
from fairedu.workload import Checkpoint, Compute, Device, Trial
from tests.models.credentials.tiny_encoder import SMALL
from tests.pretend_gpu import GPU, pretend_gpu
from tests.workload_contract import WorkloadContract, assert_same_figures, train

TINY = {"epochs": 4, "hidden": 16, "lr": 0.02}


def make(*overrides):
    settings = compose("credentials_pareto", [*SMALL[1:], "model.inner_folds=2", *overrides])
    return build(settings, data.load(settings), Compute())


@pytest.fixture(scope="module")
def workload():
    return make("data.narratives=400", "folds=2")


@pytest.fixture(scope="module")
def configs():
    return [TINY | {"debias": "adversarial", "threshold": "dynamic"}, TINY | {"debias": "dqn", "noise": 0.5}]


class TestContract(WorkloadContract):
    pass


def test_a_worker_that_remembers_nothing_resumes_any_stage_exactly():
    sent, saved, config = cloudpickle.dumps(make("data.narratives=400")), [], TINY | {"debias": "dqn", "gamma": 0.5}
    checkpoint = Checkpoint(send=lambda stages: saved.append(dict(stages)), every_seconds=0)
    (whole,) = train(cloudpickle.loads(sent), config, checkpoint=checkpoint)
    for stages in (saved[15], saved[-15]):
        (resumed,) = train(cloudpickle.loads(sent), config, checkpoint=Checkpoint(stages))
        np.testing.assert_equal(resumed.weights, whole.weights)


@pytest.mark.parametrize("debias", ["dqn", "adversarial", "group_thresholds"])
def test_members_of_a_wide_stack_on_a_gpu_match_those_trained_alone(debias):
    configs = [TINY | {"debias": debias, "noise": 0.5, "protect": "gender"}, TINY | {"debias": debias, "blind": False}]
    pack = [Trial(index, config, seeds=(0, 1)) for index, config in enumerate(configs)]
    with pretend_gpu():
        wide = make("data.narratives=400").train(pack, GPU, Checkpoint())
    (alone,) = make("data.narratives=400").train(pack[1:], Device(), Checkpoint())
    assert_same_figures(wide[1], alone, 0.02)


def test_test_labels_change_no_validation_figure_and_no_weight(narratives, as_table):
    texts, taxonomy = narratives[0].copy(), narratives[1]
    columns, config = ["model.encoder=null", "data.group=author", "data.sensitive=[gender]"], TINY | {"debias": "dqn"}
    first = make(*as_table(texts, taxonomy), *columns)
    texts.loc[first.trainer.corpus.splits.test, "labels"] = "essay|robot"
    second = make(*as_table(texts, taxonomy), *columns)
    (before,), (after,) = train(first, config), train(second, config)
    pd.testing.assert_frame_equal(before.points.filter(like="val_"), after.points.filter(like="val_"), check_exact=True)
    np.testing.assert_equal(before.weights, after.weights)
    assert first.reference == second.reference
    assert before.points["test_f1"].item() != after.points["test_f1"].item()


def test_a_diverged_trial_fails_alone():
    pack = [Trial(0, TINY | {"lr": 1e12}), Trial(1, TINY)]
    broken, sound = make("data.narratives=400").train(pack, Device("cpu", memory=2**34), Checkpoint())
    assert broken.runs["error"].tolist() == ["training diverged"]
    assert sound.points["val_f1"].item() > 0.05


@pytest.mark.parametrize(("bias", "found"), [(0.2, True), (0.0, False)])
def test_a_gap_is_found_only_where_one_was_planted(bias, found):
    (outcome,) = train(make(f"data.bias={bias}", "data.sensitive=[gender]"), {"classifier": "flat", "epochs": 6})
    point = outcome.points.iloc[0]
    assert point["val_f1"] > 0.5
    assert (point["val_eo_gap"] > point["val_eo_gap_floor95"]) == found


def test_the_smallest_taxonomy_and_texts_in_other_scripts(as_table):
    topics = ["我带领团队完成项目", "Я руководила командой", "今天天气很好", "Сегодня хорошая погода"]
    texts = pd.DataFrame(
        {"text": [f"{topics[row % 4]} {row}" for row in range(120)], "labels": ["lead", "lead", "", ""] * 30}
    )
    taxonomy = pd.DataFrame({"level1": ["a"], "level2": ["b"], "level3": ["lead"]})
    (outcome,) = train(make(*as_table(texts, taxonomy), "model.encoder=null"), TINY | {"threshold": "dynamic"})
    assert outcome.points["test_f1"].item() == 1
