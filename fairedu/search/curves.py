"""Trials' curves as a table of fixed width. Shapes: N trials, P points, T knots, M objectives, C constraints."""

from collections.abc import Sequence

import moocore
import numpy as np
import torch
from torch import Tensor

from fairedu.search.base import Observation

KNOTS = 4
STEPS = 3
"""Points drawn along each stretch between two knots."""


class Curves:
    """Each curve is read at a few positions between its first point and its last, and is straight in between.

    The positions go where the best points have lain, so that a stretch that is always ruined costs nothing.
    """

    def __init__(self, observations: Sequence[Observation], fronts: np.ndarray) -> None:
        objectives = observations[0].losses.shape[1]
        sizes = np.array([len(observation.losses) for observation in observations])
        trial = np.arange(len(sizes)).repeat(sizes)
        starts = sizes.cumsum() - sizes
        outcomes = np.vstack([np.hstack([o.losses, o.violations]) for o in observations]).astype(float)
        errors = np.vstack([observation.standard_errors for observation in observations]).astype(float)
        # An undefined constraint is not met.
        largest = np.abs(np.nan_to_num(outcomes, posinf=0, neginf=0)).max(axis=0)
        outcomes = np.where(np.isfinite(outcomes), outcomes, np.where(largest > 0, largest, 1))
        known = np.isfinite(errors)
        errors = np.where(known, errors, np.where(known, errors, 0).sum(axis=0) / known.sum(axis=0).clip(1))

        floors = np.full(outcomes.shape[1], np.nan)
        if known_floors := [o.floors for o in observations if o.floors is not None]:
            floors[:objectives] = np.fmin.reduce(known_floors)
        self._floors = torch.tensor(floors)

        ranks = _ranks(np.fmax(outcomes, floors), objectives, fronts[trial])
        self.ranks = np.minimum.reduceat(ranks, starts)
        """[N], zero for a trial with a point on its front."""
        position = (np.arange(len(trial)) - starts[trial]) / (sizes[trial] - 1).clip(1)
        self._knots = _knots(position[sizes[trial] > 1], ranks[sizes[trial] > 1], sizes.max())
        wanted = (starts[:, None] + self._knots * (sizes[:, None] - 1)).ravel()
        self.values, self.errors = (
            np.stack([np.interp(wanted, np.arange(len(trial)), column) for column in table.T], 1).reshape(
                len(sizes), -1
            )
            for table in (outcomes, errors)
        )
        """[N, T * (M + C)]"""
        spread = outcomes.std(axis=0)
        self._units = torch.tensor(np.where((np.arange(len(spread)) < objectives) | (spread == 0), 1, spread))
        along = np.linspace(0, len(self._knots) - 1, min((len(self._knots) - 1) * STEPS + 1, sizes.max()))
        self._blend = torch.tensor((1 - np.abs(along[:, None] - np.arange(len(self._knots)))).clip(0))

    def points(self, values: Tensor) -> Tensor:
        """[..., T * (M + C)] -> [..., P, M + C], with violations in units of their spread, and none under a floor."""
        knots = values.unflatten(-1, (len(self._knots), -1)) / self._units
        return torch.einsum("pt,...tk->...pk", self._blend, knots).fmax(self._floors)


def _ranks(outcomes: np.ndarray, objectives: int, fronts: np.ndarray) -> np.ndarray:
    """[P, M + C] -> [P] layers of each front. Points that break a constraint come last, the nearest miss first."""
    broken = outcomes[:, objectives:].clip(0).sum(axis=1)
    ranks = np.zeros(len(outcomes))
    for front in np.unique(fronts):
        met, missed = (fronts == front) & (broken == 0), (fronts == front) & (broken > 0)
        if met.any():
            ranks[met] = moocore.pareto_rank(outcomes[met, :objectives])
        ranks[missed] = ranks[met].max(initial=-1) + 1 + broken[missed].argsort().argsort()
    return ranks


def _knots(positions: np.ndarray, ranks: np.ndarray, longest: int) -> np.ndarray:
    if longest <= KNOTS:
        return np.linspace(0, 1, longest)
    best = positions[ranks <= np.quantile(ranks, 0.1)]
    even = np.linspace(0, 1, KNOTS)
    # A little of the even spacing keeps the knots apart.
    return 0.8 * np.quantile(best, even) + 0.2 * even
