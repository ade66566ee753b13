"""Whether a trial's short run leaves it a chance of the front. Shapes: P points, R rows, M losses and violations.

A trial's lag is how far its best point lies behind the front. The lags that the best finished trials had after their
own short runs set the limit, so where short runs mislead, the limit is wide and little is stopped.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairedu.metrics.pareto import is_on_front

FEWEST_FINISHED = 8
"""Until this many trials have had both runs, none is stopped."""
FEWEST_LEADERS = 4
SLACK = 1.25
SPARED_EVERY = 8
"""These trials finish whatever their short runs show. Without them a slow starter could never widen the limit."""


@dataclass
class Entry:
    short: np.ndarray
    """[P, M], all finite."""
    side: Hashable = None
    """Which front it competes on."""
    full: np.ndarray | None = None


def hopeless(asked: Mapping[int, Entry], known: Sequence[Entry]) -> set[int]:
    """The numbers of the trials to stop."""
    finished = [entry for entry in known if entry.full is not None]
    if len(finished) < FEWEST_FINISHED:
        return set()
    short_unit = _unit([entry.short for entry in finished])
    full_unit = _unit([entry.full for entry in finished if entry.full is not None])
    fronts, limit = {}, 0.0
    for side in {entry.side for entry in finished}:
        fronts[side] = _front([entry.short for entry in known if entry.side == side])
        rivals = [(entry.short, entry.full) for entry in finished if entry.side == side and entry.full is not None]
        final_front = _front([full for _, full in rivals])
        final_lags = np.array([_lag(full, final_front, full_unit) for _, full in rivals])
        leaders = np.argsort(final_lags, kind="stable")[: max(FEWEST_LEADERS, int((final_lags <= 0).sum()))]
        limit = max(limit, *(_lag(rivals[leader][0], fronts[side], short_unit) for leader in leaders))
    return {
        number
        for number, entry in asked.items()
        if number % SPARED_EVERY
        and entry.side in fronts
        and _lag(entry.short, fronts[entry.side], short_unit) > SLACK * limit
    }


def usual_gain(known: Sequence[Entry]) -> np.ndarray | float:
    """[M], by how much a trial's best losses fall between its short run and its full one."""
    gains = [entry.short.min(axis=0) - entry.full.min(axis=0) for entry in known if entry.full is not None]
    return np.median(gains, axis=0) if gains else 0.0


def _front(curves: Sequence[np.ndarray]) -> np.ndarray:
    points = np.vstack(curves)
    return points[is_on_front(points)]


def _unit(curves: Sequence[np.ndarray]) -> np.ndarray:
    spread = np.ptp(np.percentile(np.vstack(curves), [10, 75], axis=0), axis=0)
    return np.where(spread > 0, spread, 1)


def _lag(curve: np.ndarray, front: np.ndarray, unit: np.ndarray) -> float:
    """What must come off every loss of a point, in `unit`s, before no point of the [R, M] front beats it."""
    behind = (curve[:, None] - front) / unit
    # A tie, as when both meet a constraint or lie on a floor, says nothing of which is better.
    behind = np.where(behind == 0, np.inf, behind).min(axis=2)
    return float(np.where(np.isinf(behind), 0, behind).max(axis=1).min().clip(0))
