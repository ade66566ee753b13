"""Simulators for the policy benchmarks. They share nothing with the built-in one, and no setting was tuned on them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from fairedu.conf.compose import compose
from fairedu.models.policy.data import Log, parse
from fairedu.models.policy.rule import Rule
from fairedu.models.policy.settings import Columns
from fairedu.models.policy.simulator import Truth, draw
from fairedu.models.policy.workload import build
from fairedu.space import Config
from fairedu.workload import Checkpoint, Compute, Device, Trial


@dataclass(frozen=True)
class World:
    shape: str
    """What the best rule needs: thresholds, slopes, both, or curves."""
    depth: int
    effects: Callable[[np.ndarray], list[np.ndarray]]
    """From [width, N] covariates to the gain of each action but the reference."""
    width: int = 10
    groups: int = 2
    correlation: float = 0.0
    skewed: bool = False

    def students(self, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Covariates of unit variance, and a group of which the first two are imperfect proxies."""
        x = random.normal(size=(count, self.width))
        x = np.sqrt(1 - self.correlation) * x + np.sqrt(self.correlation) * random.normal(size=(count, 1))
        standing = 0.7 * x[:, 0] + 0.4 * x[:, 1] + 0.6 * random.normal(size=count)
        if self.skewed:
            x[:, 1::2] = (np.exp(0.4 * x[:, 1::2]) - 1.083) / 0.451
        return x, np.digitize(standing, [0.3] if self.groups == 2 else [-0.5, 0.5])

    def group_chances(self, x: np.ndarray) -> np.ndarray:
        """[N, groups]"""
        second = np.log(0.451 * x[:, 1] + 1.083) / 0.4 if self.skewed else x[:, 1]
        edges = np.array([-np.inf, *([0.3] if self.groups == 2 else [-0.5, 0.5]), np.inf])
        return np.diff(special.ndtr((edges - (0.7 * x[:, 0] + 0.4 * second)[:, None]) / 0.6))

    def gains(self, x: np.ndarray) -> np.ndarray:
        return np.stack([np.zeros(len(x)), *self.effects(x.T)], axis=1)

    def log(self, count: int, seed: int, sensitive: bool = True) -> Log:
        random = np.random.default_rng(seed)
        x, group = self.students(count, random)
        gains = self.gains(x)
        options = gains.shape[1]
        leaning = 0.6 * x[:, :options] + 0.5 * (x[:, 1 : options + 1] > 0.5)
        actions = draw(0.85 * special.softmax(leaning, axis=1) + 0.15 / options, random)
        unaided = 0.6 * x[:, 0] + 0.5 * np.sin(1.5 * x[:, 2]) + 0.3 * x[:, 1] * (x[:, 3] > 0) + 0.2 * group
        outcome = unaided + gains[np.arange(count), actions] + random.normal(size=count)
        frame = covariates(x).assign(action=actions.astype(str), outcome=outcome, group=group.astype(str))
        columns = Columns(
            action="action", outcome="outcome", covariates=list(covariates(x[:1])), sensitive=["group"] * sensitive
        )
        return parse(frame, columns, "synthetic", Truth(gains))


def covariates(x: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(x).add_prefix("x")


def prepare(log: Log, *overrides: str) -> Any:
    return build(compose("policy_pareto", overrides), log, Compute())


def best_rule(workload: Any, *configs: Config) -> tuple[Callable[[np.ndarray], np.ndarray], pd.Series]:
    """The exported rule of the configuration with the best validation gain, and its figures."""
    outcomes = workload.train([Trial(*each) for each in enumerate(configs)], Device(), Checkpoint())
    best = max(outcomes, key=lambda outcome: outcome.points["val_gain"].item())
    rule = Rule.restore(best.weights, best.spec)
    return lambda x: rule.choose(rule.encoding(covariates(x))), best.points.iloc[0]


def value(gains: np.ndarray, chosen: np.ndarray) -> float:
    return float(gains[np.arange(len(gains)), chosen].mean())


WORLDS = {
    "regimes": World(
        "both",
        2,
        lambda x: [
            np.where(x[2] > 0.3, 0.4 + 0.5 * x[3] - 0.3 * x[4], -0.2 + 0.2 * x[4]) + 0.25 * x[0],
            np.where(x[2] > 0.3, 0.1 - 0.4 * x[3], 0.3 + 0.4 * x[5] + 0.3 * x[3]) + 0.25 * x[0],
        ],
    ),
    "quadrants": World(
        "both",
        2,
        lambda x: [
            0.3 * x[0]
            + np.where(
                x[4] < -0.2,
                np.where(x[5] > 0.5, -0.5, 0.5 + 0.4 * x[2]),
                np.where(x[6] > 0, 0.3 - 0.5 * x[2] + 0.3 * x[7], 0.1 + 0.5 * x[3]),
            )
        ],
        width=15,
        groups=3,
        correlation=0.25,
    ),
    "ladder": World(
        "both",
        2,
        lambda x: [
            0.6 * (x[3] < -0.4) + 0.3 * x[2] + 0.3 * x[0] - 0.1,
            0.7 * (np.abs(x[3] - 0.1) < 0.5) - 0.3 * x[2] + 0.2 * x[0] - 0.1,
            0.6 * (x[3] > 0.6) + 0.35 * x[4] + 0.3 * x[1] - 0.1,
        ],
        width=8,
        skewed=True,
    ),
    "boxes": World(
        "thresholds",
        2,
        lambda x: [
            np.where(x[0] > 0.2, np.where(x[3] > -0.5, 0.8, -0.3), -0.2),
            np.where(x[0] > 0.2, 0.1 - 0.3 * (x[3] <= -0.5), np.where(x[5] > 0.4, 0.5, -0.3)),
        ],
        groups=3,
    ),
    "planes": World(
        "slopes",
        2,
        lambda x: [
            0.2 + 0.35 * x[0] + 0.25 * x[2] - 0.2 * x[3] + 0.1 * x[6],
            0.1 + 0.2 * x[0] - 0.3 * x[2] + 0.25 * x[4] + 0.15 * x[5],
        ],
        width=12,
        correlation=0.25,
    ),
    "waves": World(
        "curves",
        3,
        lambda x: [0.2 + 0.5 * np.sin(1.5 * x[2]) + 0.3 * x[0], 0.5 - 0.25 * x[3] ** 2 + 0.25 * x[0] * x[4]],
    ),
}

# The form of the constraint's margin for noise was chosen with the fairness results of the worlds above in view.
FAIRNESS_WORLDS = {
    "terraces": World(
        "both",
        2,
        lambda x: [
            0.35 + 0.3 * x[0] + np.where(x[4] > 0, 0.3 * x[5], -0.3 * x[6]),
            0.2 + 0.25 * x[1] + np.where(x[4] > 0, -0.2, 0.25 + 0.2 * x[6]),
        ],
        width=9,
    ),
    "ramp": World("slopes", 2, lambda x: [0.3 + 0.4 * x[0] + 0.2 * x[3] - 0.2 * x[4]], width=6, groups=3, skewed=True),
    "steps": World(
        "thresholds",
        2,
        lambda x: [0.7 * (x[0] > -0.3) - 0.2, 0.4 * (x[1] > 0.4) + 0.4 * (x[5] < 0) - 0.2, 0.5 * (x[6] > 0.8) - 0.1],
        width=14,
        correlation=0.15,
    ),
}
