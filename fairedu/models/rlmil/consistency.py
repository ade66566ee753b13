"""How sparse a selector's scores are, and how well two rankings of instance types agree."""

import numpy as np
import pandas as pd

TOP_TYPES = 10


def gini(scores: np.ndarray, present: np.ndarray) -> float:
    """The mean over [N, L] bags: 0 where all instances score alike, nearly 1 where one has all the score."""
    count = present.sum(axis=1, keepdims=True)
    falling = -np.sort(-scores * present, axis=1)
    totals = falling.sum(axis=1) * count[:, 0]
    spread = (falling * (count - 1 - 2 * np.arange(scores.shape[1]))).sum(axis=1)
    return float(np.mean(spread[totals > 0] / totals[totals > 0])) if (totals > 0).any() else np.nan


def agreement(first: np.ndarray, second: np.ndarray) -> dict[str, float]:
    """Spearman's ρ, and the Jaccard index of the ten best, over the types that both scored. NaN if either ties all."""
    both = ~np.isnan(first + second)
    first, second = first[both], second[both]
    if min(len(set(first)), len(set(second))) < 2:
        return {"spearman": np.nan, "jaccard": np.nan}
    best = [set(np.argsort(-scores, kind="stable")[:TOP_TYPES]) for scores in (first, second)]
    return {
        "spearman": float(pd.DataFrame(np.c_[first, second]).corr("spearman").iloc[0, 1]),
        "jaccard": len(best[0] & best[1]) / len(best[0] | best[1]),
    }
