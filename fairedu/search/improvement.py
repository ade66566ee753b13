"""Expected hypervolume improvement, measured along rays from the reference point.

The volume that a set dominates is the mean, over rays, of the cone as far as its farthest point reaches. So a front
is one number per ray, and adding a point or a whole curve is a maximum: the cost does not grow with the front, and
grows only linearly with objectives, points of a curve and batch size.

Shapes: N trials, S samples, P points, M objectives, C constraints, L rays for each sample, G fronts.
"""

import math

import numpy as np
import torch
from botorch.utils.safe_math import log_fatplus
from botorch.utils.sampling import sample_simplex
from torch import Tensor

UNREACHED = -1e30


class Rays:
    """Volumes are in units of the box between `ideal` and `reference`."""

    def __init__(self, reference: np.ndarray, ideal: np.ndarray, samples: int, rays: int, seed: int) -> None:
        self._reference, self._extent = torch.tensor(reference), torch.tensor(reference - ideal)
        self._objectives = objectives = len(reference)
        rays = rays if objectives > 1 else 1
        directions = sample_simplex(objectives, samples * rays, qmc=True, seed=seed, dtype=torch.float64)
        cones = directions.clamp_min(1e-4) ** -objectives / math.factorial(objectives)
        self._cones = cones.T.reshape(objectives, samples, rays).float()

    def reach(self, outcomes: Tensor) -> Tensor:
        """[N, S or 1, P, M + C] -> [N, S, L]. Past the reference or a constraint, the farther the more negative."""
        margins = (self._reference - outcomes[..., : self._objectives]) / self._extent
        powers = torch.where(margins > 0, margins**self._objectives, margins)
        broken = outcomes[..., self._objectives :].clamp_min(0).sum(-1, keepdim=True)
        powers = torch.where(broken > 0, -broken - 1, powers).float()
        farthest = torch.full((len(outcomes), *self._cones.shape[1:]), UNREACHED, dtype=torch.float32)
        for point in powers.unbind(2):
            reach = point[..., :1] * self._cones[0]
            for objective in range(1, self._objectives):
                torch.minimum(reach, point[..., objective, None] * self._cones[objective], out=reach)
            torch.maximum(farthest, reach, out=farthest)
        return farthest


def cover(reach: Tensor, fronts: np.ndarray, count: int) -> Tensor:
    """[N, S, L] and the front that each trial belongs to -> [G, S, L]."""
    nothing = reach.new_zeros(1, *reach.shape[1:])
    return torch.stack([torch.cat([nothing, reach[fronts == front]]).amax(0) for front in range(count)])


def log_improvement(reach: Tensor, covered: Tensor) -> Tensor:
    """[N]. Where no sample improves anything, a smooth tail still ranks trials by their nearest miss."""
    ahead = (reach - covered).flatten(1)
    miss = ahead.amax(1).clamp_max(0).double()
    return torch.logaddexp(ahead.clamp_min_(0).mean(1).double().log(), log_fatplus(miss, tau=1e-9))


def choose(reach: Tensor, fronts: np.ndarray, covered: Tensor, log_worth: Tensor, count: int) -> dict[int, float]:
    """Greedily, each with the logarithm of what it adds to those chosen before it."""
    covered = covered.clone()
    values = (log_improvement(reach, covered[fronts]) + log_worth).numpy()
    chosen: dict[int, float] = {}
    for _ in range(min(count, len(reach))):
        # A value can only fall as the front grows, so only the leaders need bringing up to date.
        stale = np.isfinite(values) & bool(chosen)
        while stale[values.argmax()]:
            leaders = np.argsort(-np.where(stale, values, -np.inf))[: min(32, stale.sum())]
            values[leaders] = log_improvement(reach[leaders], covered[fronts[leaders]]) + log_worth[leaders]
            stale[leaders] = False
        best = int(values.argmax())
        chosen[best] = values[best]
        values[best] = -np.inf
        covered[fronts[best]] = torch.maximum(covered[fronts[best]], reach[best])
    return chosen
