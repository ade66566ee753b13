"""What candidates are measured against: a reference point, the trials so far, and those still running.

Shapes: N rows, D parameters, K outputs, S samples, P points, M objectives, C constraints.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from botorch.utils.sampling import draw_sobol_normal_samples
from torch import Tensor

from fairedu.metrics.pareto import infer_reference, is_on_front
from fairedu.search.curves import Curves
from fairedu.search.improvement import Rays, choose, cover
from fairedu.search.surrogate import Surrogate

FRONT_ROWS = 1024
"""The best trials, from which the front is made up."""
SAMPLED_ROWS = 40
"""How many of those, nearest the front, are sampled. The others count at their medians."""
SAMPLED_PENDING = 64
TRADE_OFF = 0.05
"""A point that gives up much of one objective for less than this share of another does not set the reference."""


class Picks(NamedTuple):
    rows: np.ndarray
    gains: np.ndarray
    """[N], what each is expected to add, as a share of the volume between the best losses and the reference."""


@dataclass(frozen=True)
class Beliefs:
    """What has been learned from the N trials that succeeded, whose encoded configurations are `rows`."""

    rows: np.ndarray
    curves: Curves
    outcomes: Surrogate
    failures: Surrogate | None
    log_costs: Surrogate | None
    """Of a trial's time against the usual trial's."""
    fronts: Callable[[np.ndarray], np.ndarray]
    """Which front each row competes on, from zero."""
    n_fronts: int

    def expected(self, rows: np.ndarray) -> Tensor:
        """[N, P, M + C]"""
        return self.curves.points(self.outcomes.median(rows))

    def log_worth(self, rows: np.ndarray) -> Tensor:
        """[N], by which a gain is multiplied: for the chance of success, and for the time that it takes."""
        worth = torch.zeros(len(rows), dtype=torch.float64)
        if self.failures is not None:
            # Steep past a failure rate of a quarter: where trials fail, nothing else tempers optimism.
            worth += torch.special.log_ndtr((1 / 4 - self.failures.median(rows)[:, 0]) / 0.1)
        if self.log_costs is not None:
            worth -= self.log_costs.median(rows)[:, 0]
        return worth


class Acquisition:
    """With `noisy`, the front is sampled from the models; without, it is taken as it was observed.

    `scouts` are untried rows that help to place the reference. The trials alone would not do: a narrow front gives a
    near reference, beyond which nothing earns anything, so that the front stays narrow.
    """

    def __init__(
        self,
        beliefs: Beliefs,
        pending: np.ndarray,
        scouts: np.ndarray,
        known_reference: np.ndarray,
        random: np.random.Generator,
        *,
        noisy: bool,
    ) -> None:
        self._beliefs, self._random = beliefs, random
        best = np.argsort(beliefs.curves.ranks, kind="stable")[:FRONT_ROWS]
        rows = beliefs.rows[best]
        points = beliefs.expected(rows) if noisy else beliefs.curves.points(torch.tensor(beliefs.curves.values[best]))
        sighted = torch.cat([points, beliefs.expected(scouts)]) if len(scouts) else points
        self._box = _box(sighted.numpy(), beliefs.fronts(np.vstack([rows, scouts])), known_reference)

        fronts = beliefs.fronts(rows)
        reach = self._rays(1, max(256, 2 * len(rows))).reach(points[:, None])
        nearness = (reach / cover(reach, fronts, beliefs.n_fronts)[fronts].clamp_min(1e-6)).amax((1, 2)).numpy()
        order = np.lexsort([random.random(len(rows)), -nearness])
        self.leaders = rows[order[: max(8, (nearness >= 1).sum())]]
        """The trials on the front, or nearest to it, in no order of merit."""
        sampled, fixed = np.split(order[: SAMPLED_ROWS + 2 * len(self.leaders)], [SAMPLED_ROWS if noisy else 0])
        self._sampled = np.vstack([rows[sampled], pending[-SAMPLED_PENDING:]])
        self._fixed, self._fixed_fronts = points[fixed], fronts[fixed]
        if len(earlier := pending[:-SAMPLED_PENDING]):
            self._fixed = torch.cat([self._fixed, beliefs.expected(earlier)])
            self._fixed_fronts = np.concatenate([self._fixed_fronts, beliefs.fronts(earlier)])

    def chooser(self, samples: int, rays: int, joint: int = 0) -> Callable[[np.ndarray, int], Picks]:
        """A function from a pool and a count to that many rows of the pool, the best first.

        Its random numbers are the same at every call. The first `joint` rows of a pool are sampled with one another.
        """
        beliefs, known = self._beliefs, len(self._sampled)
        outputs = beliefs.curves.values.shape[1]
        normals = draw_sobol_normal_samples(
            outputs * (known + joint + 1), samples, dtype=torch.float64, seed=self._seed()
        )
        # The first Sobol dimensions are the most even, and go to the candidates' own normal, which is the last.
        normals = normals.T.reshape(-1, outputs, samples).flip(0).transpose(0, 1)
        cones = self._rays(samples, rays)
        fixed = cover(cones.reach(self._fixed[:, None]), self._fixed_fronts, beliefs.n_fronts)

        def best_of(pool: np.ndarray, count: int) -> Picks:
            rows = np.vstack([self._sampled, pool])
            reach = cones.reach(beliefs.curves.points(beliefs.outcomes.sample(rows, normals)))
            fronts = beliefs.fronts(rows)
            covered = torch.maximum(fixed, cover(reach[:known], fronts[:known], beliefs.n_fronts))
            chosen = choose(reach[known:], fronts[known:], covered, beliefs.log_worth(pool), count)
            return Picks(pool[list(chosen)], np.exp(list(chosen.values())))

        return best_of

    def _rays(self, samples: int, rays: int) -> Rays:
        return Rays(*self._box, samples, rays, self._seed())

    def _seed(self) -> int:
        return int(self._random.integers(2**31))


def _box(points: np.ndarray, fronts: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[N, P, M + C] -> a reference that lies beyond every front, and the best value of each loss."""
    losses, violations = np.split(points.reshape(-1, points.shape[-1]), [len(known)], axis=1)
    fronts = fronts.repeat(points.shape[1])
    met = (violations <= 0).all(axis=1)
    if met.sum() > 1:
        losses, fronts = losses[met], fronts[met]
    references = []
    for front in np.unique(fronts):
        own = losses[fronts == front]
        scaled = own / np.abs(infer_reference(own, known) - own.min(axis=0)).clip(1e-300)
        sensible = own[is_on_front(scaled + TRADE_OFF * scaled.sum(axis=1, keepdims=True))]
        references.append(infer_reference(sensible if len(sensible) > 1 else own, known))
    spread = np.ptp(np.percentile(losses, [25, 75], axis=0), axis=0)
    reference = np.where(np.isnan(known), np.max(references, axis=0) + 0.7 * spread, known)
    extent = np.abs(reference - losses.min(axis=0))
    return reference, reference - np.where(extent > 0, extent, 1)
