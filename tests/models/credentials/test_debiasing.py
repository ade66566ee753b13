"""On one leaf whose logit is the true log-odds, where the best rule is known."""

import numpy as np
import pytest
import torch
from scipy.special import expit, logit

from fairedu.models.credentials.debiasers import Course
from fairedu.models.credentials.dqn import Agent
from fairedu.models.credentials.pairs import Lesson, Pairs, Situation
from fairedu.models.credentials.rules import DEBIASERS
from fairedu.models.credentials.settings import Debiasing, Hyper
from fairedu.stacked import Members
from fairedu.workload import Checkpoint


def lesson(rows, handicap=0.0):
    random = np.random.default_rng(0)
    groups = np.eye(2, dtype=bool)[(random.random(rows) < 0.2).astype(int)]
    logits = (random.normal(-1.2, 1.3, rows) - handicap * groups[:, 1]).clip(-3.9, 4)[:, None]
    return Lesson(
        Situation(logits, -1.0, np.full(rows, -1.0), groups), random.random((rows, 1)) < expit(logits), groups
    )


def learn(method, taught, hypers, settings):
    members = Members([0] * len(hypers))
    pairs, debiaser = Pairs.of(members, [taught] * len(hypers)), method(members, 4, settings)
    debiaser.learn(Course(members, pairs, hypers, Checkpoint(), "stage"))
    return debiaser, pairs


def test_the_dqn_finds_its_closed_form_threshold_for_each_group():
    taught, gammas = lesson(100_000), (0.0, 0.5)
    agent, _ = learn(
        Agent, taught, [Hyper(gamma=gamma, weight=0) for gamma in gammas], Debiasing(steps=1000, batch=512)
    )
    by_group, by_label = (
        sizes**-0.5 / np.linalg.norm(sizes**-0.5) for sizes in (taught.groups.sum(0), np.bincount(taught.labels[:, 0]))
    )
    chance, right = expit(taught.situation.logits[:, 0]), taught.groups @ by_group
    tried = np.arange(0.06, 0.9, 0.002)
    for member, gamma in enumerate(gammas):
        # The last target network has had three rounds of value iteration.
        value = 0.0
        for _ in range(3):
            award = chance * right - (1 - chance) * by_label[0] + gamma * value
            value = np.maximum(award, (1 - chance) * (right + gamma * value) - chance * by_label[1]).mean()
        expected = (by_group + by_label[0]) / (2 * by_group + by_label.sum() + gamma * value)
        for group in (0, 1):
            states = np.column_stack([logit(tried) + 1, 0 * tried, np.eye(2)[[group] * len(tried)]])
            margins = agent(torch.tensor(states, dtype=torch.float32).expand(2, -1, -1))[member]
            assert tried[int((margins <= 0).sum())] == pytest.approx(expected[group], abs=0.025)


# A large adversarial weight drowns the task's gradient, and the gap opens again.
@pytest.mark.parametrize(("method", "weight"), [("dqn", 50), ("group_thresholds", 50), ("adversarial", 3)])
def test_weight_narrows_a_gap(method, weight):
    debiaser, pairs = learn(
        DEBIASERS[method], lesson(8000, 0.8), [Hyper(weight=0), Hyper(weight=weight)], Debiasing(steps=300)
    )
    gaps = pairs.gaps((debiaser(pairs.states) > 0).float())
    free, pressed = (gaps[:, 0] - gaps[:, 1]).abs().amax(1).tolist()
    assert free > 0.1
    assert pressed < free / 2
