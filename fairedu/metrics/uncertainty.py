"""Bootstrap resamples, intervals and paired tests. Draws lie along the first axis, and NaN draws are left out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from fairedu.metrics.confusion import defined_mean

RESAMPLES = 400
LEVEL = 0.05
"""A difference with a smaller p-value is beyond noise."""


def resample_counts(clusters: int, seed: int = 0, resamples: int = RESAMPLES) -> np.ndarray:
    """[clusters, resamples]: how often each cluster is drawn, so that a resampled sum is a matrix product."""
    random = np.random.default_rng(seed)
    counts = np.empty((resamples, clusters), dtype=np.uint8)
    for row in counts:
        row[:] = np.bincount(random.integers(clusters, size=clusters), minlength=clusters)
    return np.ascontiguousarray(counts.T)


def centred(draws: np.ndarray, value: np.ndarray) -> np.ndarray:
    """Resampling inflates a largest gap, often until its whole interval lies above it; this takes the shift out."""
    return draws - defined_mean(draws) + value


def spread(draws: np.ndarray) -> np.ndarray:
    """The bootstrap standard error."""
    return np.sqrt(defined_mean((draws - defined_mean(draws)) ** 2))


def interval(draws: np.ndarray, levels: Sequence[float] = (0.025, 0.975)) -> np.ndarray:
    """[levels, ...]. The same as `np.nanquantile`, which loops in Python over every column."""
    ordered = np.sort(draws, axis=0)
    position = np.multiply.outer(levels, np.maximum((~np.isnan(draws)).sum(axis=0) - 1, 0))
    below, above = (np.take_along_axis(ordered, end(position).astype(int), axis=0) for end in (np.floor, np.ceil))
    return below + (above - below) * (position % 1)


@dataclass(frozen=True)
class Comparison:
    """The first less the second, with its 95% interval and two-sided p-value."""

    difference: np.ndarray
    low: np.ndarray
    high: np.ndarray
    p: np.ndarray


def compare(first: np.ndarray, second: np.ndarray) -> Comparison:
    """A paired test from two sets of centred draws of the same resamples.

    The p-value is the normal one for the bootstrap standard error: counting draws could not go below 1 / resamples,
    which a correction for many tests would soon raise past any level.
    """
    differences = np.asarray(first, dtype=float) - np.asarray(second, dtype=float)
    difference = defined_mean(differences)
    z = np.abs(difference) / np.maximum(spread(differences), 1e-12)
    low, high = interval(differences)
    return Comparison(difference, low, high, 2 * special.ndtr(-z))


def t_test(differences: np.ndarray) -> Comparison:
    """From paired repeats, such as seeds. With fewer than two, only the difference is known."""
    if len(differences) < 2:
        return Comparison(defined_mean(differences), *np.full(3, np.nan))
    mean, freedom = differences.mean(), len(differences) - 1
    error = max(differences.std(ddof=1) / np.sqrt(len(differences)), 1e-12)
    margin = special.stdtrit(freedom, 1 - LEVEL / 2) * error
    return Comparison(mean, mean - margin, mean + margin, 2 * special.stdtr(freedom, -abs(mean) / error))


def holm(p_values: Sequence[float] | np.ndarray) -> np.ndarray:
    """Holm's step-down adjustment. A NaN stays NaN and does not count as a test."""
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full_like(p, np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted
