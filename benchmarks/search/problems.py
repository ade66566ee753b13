"""Problems to search. Shapes: N configurations, P points of a curve, M losses, C constraints."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from botorch.test_functions import multi_objective as published
from sklearn.ensemble import ExtraTreesRegressor

from fairedu.goals import Goals
from fairedu.metrics.pareto import hypervolume, infer_reference, is_on_front
from fairedu.search.encoding import Encoding
from fairedu.space import Config, Space, parse_space

NOISE = 0.02
"""The standard error of each outcome, as a share of the distance from its best value to its reference or bound."""


@dataclass
class Task:
    space: Space
    outcomes: Callable[[list[Config]], np.ndarray]
    """Configurations to true outcomes [N, P, M + C]."""
    reference: list[float]
    """For scoring only: no searcher sees it."""
    known_best: float | None = None
    held_out: bool = False
    """Never looked at when choosing how the search works. A task that has been must lose this mark."""

    @property
    def size(self) -> str:
        """Parameters, objectives and constraints."""
        return f"{len(Encoding(self.space).varying)}, {len(self.reference)}, {len(self.noise) - len(self.reference)}"

    @cached_property
    def noise(self) -> np.ndarray:
        """[M + C]"""
        encoding = Encoding(self.space)
        rows = np.random.default_rng(0).random((512, len(encoding.varying)))
        best = self.outcomes([encoding.decode(row) for row in rows]).min(axis=(0, 1))
        return NOISE * np.abs(np.pad(self.reference, (0, len(best) - len(self.reference))) - best)

    def feasible_losses(self, outcomes: np.ndarray) -> np.ndarray:
        """[N * P, M], NaN where a constraint is broken."""
        losses, violations = np.split(outcomes.reshape(-1, outcomes.shape[-1]), [len(self.reference)], axis=1)
        return np.where((violations <= 0).all(axis=1, keepdims=True), losses, np.nan)

    def best_hypervolume(self) -> float:
        """The published figure, or else what 20,000 evaluations without noise reach by mutating the front."""
        if self.known_best:
            return self.known_best
        encoding, random = Encoding(self.space), np.random.default_rng(0)
        width = len(encoding.varying)
        children, rows, front = random.random((2000, width)), np.empty((0, width)), np.empty((0, len(self.reference)))
        for _ in range(61):
            outcomes = self.outcomes([encoding.decode(row) for row in children])
            rows = np.vstack([rows, children.repeat(outcomes.shape[1], axis=0)])
            front = np.vstack([front, self.feasible_losses(outcomes)])
            inside = (front < self.reference).all(axis=1)
            kept = is_on_front(front) & (inside if inside.any() else True)
            rows, front = rows[kept], front[kept]
            steps = random.normal(size=(300, width)) * 10 ** random.uniform(-2, 0, (300, 1))
            children = (random.choice(rows, 300) + steps * (random.random((300, width)) < 0.3)).clip(0, 1)
        return hypervolume(front, np.array(self.reference))


def from_botorch(
    problem: published.MultiObjectiveTestProblem, reference: list[float] | None = None, **rest: Any
) -> Task:
    reference = reference or problem.ref_point.tolist()
    ends = [(int(a), int(b)) if i in problem.discrete_inds else (a, b) for i, (a, b) in enumerate(problem._bounds)]

    def function(configs: list[Config]) -> np.ndarray:
        inputs = torch.tensor([[config[f"x{i}"] for i in range(problem.dim)] for config in configs], dtype=float)
        columns = [problem.evaluate_true(inputs)[:, : len(reference)]]
        if hasattr(problem, "evaluate_slack_true"):
            columns.append(-problem.evaluate_slack_true(inputs))
        return torch.cat(columns, dim=1).numpy()[:, None]

    return Task(parse_space({f"x{i}": pair for i, pair in enumerate(ends)}), function, reference, **rest)


def from_record(path: Path) -> Task:
    """A forest stands in for a recorded sweep's training. It is only as good as the sweep is long and spread out."""
    points = pd.read_parquet(path)
    space, goals = parse_space(**points.attrs["space"]), Goals.from_json(points.attrs["goals"])
    encoding = Encoding(space)
    trials = [rows for _, rows in points.groupby("trial")]
    along = np.linspace(0, 1, max(map(len, trials)))
    curves = np.array([goals.losses(rows)[np.rint(along * (len(rows) - 1)).astype(int)] for rows in trials])
    inputs = encoding.encode([json.loads(rows["config"].iloc[0]) for rows in trials])
    forest = ExtraTreesRegressor(random_state=0).fit(np.nan_to_num(inputs, nan=-1), curves.reshape(len(trials), -1))

    def function(configs: list[Config]) -> np.ndarray:
        return forest.predict(np.nan_to_num(encoding.encode(configs), nan=-1)).reshape(-1, *curves.shape[1:])

    reference = infer_reference(goals.losses(points), goals.reference_losses)
    return Task(space, function, reference.tolist(), held_out=True)


NETWORK = {
    "method": ["none", "adversary", "penalty"],
    "pooling": ["mean", "max", "attention", "sum"],
    "lr": (1e-5, 1e-1, "log"),
    "decay": (1e-6, 1e-1, "log"),
    "width": (8, 256, "log"),
    "depth": (1, 4),
    "dropout": (0.0, 0.6),
    "explore": (0.0, 1.0),
    "adversary_lr": (1e-5, 1e-1, "log"),
    "momentum": (0.0, 1.0),
    "pressure": (0.01, 100.0, "log"),
}
NETWORK_CONDITIONS = {
    "adversary_lr": {"method": "adversary"},
    "momentum": {"method": "penalty"},
    "pressure": {"method": ["adversary", "penalty"]},
}


def network(configs: list[Config], preferences: tuple[float, ...] = (1.0,)) -> np.ndarray:
    """A made-up classifier's error and gap: a valley in the learning rate, a cliff beyond it, and a trade-off."""
    c = pd.DataFrame(configs, columns=list(NETWORK))
    rate = np.log10(c.lr) + 2.5 + 0.2 * np.log2(c.width / 64) + 0.15 * (c.depth - 2)
    error = 0.25 + 0.03 * np.log1p(rate**2) + 0.3 / (1 + np.exp(-8 * (rate - 1.2))) + 0.05 * (c.dropout - 0.15) ** 2
    error += c.pooling.map({"mean": 0.01, "max": 0.025, "attention": 0.0, "sum": 0.005}) + 0.003 * (c.depth - 2) ** 2
    error += 0.08 / c.width**0.7 + 0.01 * np.logaddexp(0, 3 * (np.log10(c.decay) + 2.5))
    skill = 0.7 * np.exp(-0.5 * (np.log10(c.adversary_lr / c.lr) - 0.5) ** 2).fillna(0)
    skill += (0.85 - 1.2 * (c.momentum - 0.8) ** 2).fillna(0)
    pull = np.outer(c.pressure.fillna(0), preferences) * np.where(c.pooling == "attention", 0.6, 1)[:, None]
    error = error.to_numpy()[:, None] + 0.012 * np.log1p(pull) ** 1.5
    gap = 0.22 * (1 - skill.to_numpy()[:, None] * pull / (1 + pull)) * (1 - 0.5 * (error - 0.25))
    return np.stack([error, gap], axis=-1)


TREES = {
    "leaves": ["constant", "linear"],
    "start": ["greedy", "exact", "random"],
    "depth": (1, 5),
    "rank": (1, 4),
    "leaf_size": (10, 500, "log"),
    "radius": (0.0, 1.0),
    "tolerance": (0.005, 0.5, "log"),
    "lr": (1e-3, 1.0, "log"),
}


def trees(configs: list[Config]) -> np.ndarray:
    """A made-up policy's lost gain, disparity and lost worst-case gain."""
    c = pd.DataFrame(configs, columns=list(TREES))
    fit = np.exp(-0.8 * (np.log10(c.lr) + 1.3) ** 2)
    power = 1 - np.exp(-0.5 * c.depth - (0.6 * np.sqrt(c["rank"]) * fit).fillna(0))
    overfit = 0.03 * 2.0**c.depth * (1 + c["rank"].fillna(0) / 2) / np.sqrt(c.leaf_size) + c.leaf_size / 2500
    free = (power - overfit) * c.start.map({"greedy": 0.95, "exact": 1.0, "random": 0.8})
    disparity = np.minimum(c.tolerance, 0.3 * power * (1 - 0.4 * c.radius))
    gain = free * (1 - 0.35 * c.radius**2) * (0.55 + 0.45 * np.sqrt(disparity / 0.3))
    worst = gain - 0.5 * power * (1 - c.radius) ** 1.5 - 0.02 * c.depth
    return np.stack([-gain, disparity + 0.1 * overfit, -worst], axis=-1)[:, None]


TASKS = {
    "zdt1": from_botorch(published.ZDT1(dim=6), [1.1, 1.1], known_best=0.21 + 2 / 3),
    "dtlz2": from_botorch(published.DTLZ2(dim=6), known_best=1.21 - np.pi / 4),
    "vehicle_safety": from_botorch(published.VehicleSafety(), known_best=published.VehicleSafety._max_hv),
    "constrained_branin": from_botorch(
        published.ConstrainedBraninCurrin(), known_best=published.ConstrainedBraninCurrin._max_hv
    ),
    "network": Task(parse_space(NETWORK, NETWORK_CONDITIONS), network, [0.35, 0.25]),
    "network_curves": Task(
        parse_space(NETWORK, NETWORK_CONDITIONS), lambda c: network(c, tuple(np.linspace(0, 1, 11))), [0.35, 0.25]
    ),
    "gaussian_mixture": from_botorch(published.GMM()),
    "disc_brake": from_botorch(published.DiscBrake()),
    "zdt3": from_botorch(published.ZDT3(dim=5), [1.1, 1.1]),
    "c2dtlz2": from_botorch(published.C2DTLZ2(dim=5), known_best=published.C2DTLZ2._max_hv, held_out=True),
    "dtlz7": from_botorch(published.DTLZ7(dim=5), [1.1, 4.4], held_out=True),
    "trees": Task(
        parse_space(TREES, {"rank": {"leaves": "linear"}, "lr": {"leaves": "linear"}}),
        trees,
        [-0.2, 0.3, 0.0],
        held_out=True,
    ),
    "recorded_rlmil": from_record(Path(__file__).with_name("recorded_rlmil.parquet")),
}
