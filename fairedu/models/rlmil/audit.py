"""A closer look at groups than the objectives take. Shapes: P points, N rows, G groups."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from fairedu.metrics.confusion import ratio
from fairedu.metrics.groups import Groups
from fairedu.models.rlmil.bags import Bags
from fairedu.store.small_cells import MIN_PEOPLE

CALIBRATION_BINS = 10
ROC_STEPS = 200


class Auditor:
    """Covers everybody, the protected attributes, each pair of them, and the data's further audit attributes."""

    def __init__(self, bags: Bags, rows: np.ndarray, capacity: float) -> None:
        protected = bags.protected.iloc[rows]
        pairs = {f"{a} × {b}": protected[a] + " × " + protected[b] for a, b in combinations(protected, 2)}
        columns = {"everybody": pd.Series("all", protected.index), **protected, **bags.audit.iloc[rows], **pairs}
        groups = Groups.of(pd.DataFrame(columns))
        self.truth, self.capacity, self.codes = bags.label[rows].astype(bool), capacity, groups.codes
        self.members = groups.table()
        student = pd.factorize(bags.student[rows])[0]
        people = self._count(student, student.max() + 1) > 0
        self.members["people"] = people.any(axis=1).sum(axis=1)
        self.people = people.sum(axis=2)

    def table(self, margins: np.ndarray) -> pd.DataFrame:
        """A row per point and group. A figure that would rest on fewer than ten people is left out."""
        figures, shown = list(map(self._figures, margins)), np.flatnonzero(self.members["people"] >= MIN_PEOPLE)
        columns = {name: np.concatenate([each[name][shown] for each in figures]) for name in figures[0]}
        members = self.members.iloc[np.tile(shown, len(margins))].reset_index(drop=True)
        return members.assign(**columns, point=np.arange(len(margins)).repeat(len(shown)))

    def _count(self, bins: np.ndarray, size: int, weights: np.ndarray | None = None) -> np.ndarray:
        """[G, 2, size]: each group's negatives and positives in each bin."""
        cells = (self.codes * 2 + self.truth[:, None]) * size + bins[:, None]
        repeated = None if weights is None else np.repeat(weights, self.codes.shape[1])
        return np.bincount(cells.ravel(), repeated, len(self.members) * 2 * size).reshape(-1, 2, size)

    def _figures(self, margins: np.ndarray) -> dict[str, np.ndarray]:
        scores, order = special.expit(margins), np.argsort(-margins, kind="stable")
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order))

        def rates(flagged: np.ndarray) -> np.ndarray:
            counts = self._count(flagged.astype(int), 2)
            return np.where(self.people >= MIN_PEOPLE, ratio(counts[..., 1], counts.sum(axis=2)), np.nan).T

        bins = np.minimum((scores * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
        excess = self._count(bins, CALIBRATION_BINS, scores - self.truth).sum(axis=1)
        size, (fpr, tpr) = self.members["size"].to_numpy(), rates(margins > 0)
        by_rank = self._count(rank * ROC_STEPS // len(rank), ROC_STEPS)
        # Everybody is the first group, so the rest of the students are its counts less a group's own.
        own, rest = _roc(by_rank), _roc(by_rank[:1] - by_rank)
        defined = np.where((self.people >= MIN_PEOPLE).all(axis=1), 1, np.nan)
        return {
            "tpr": tpr,
            "fpr": fpr,
            "recall_at_capacity": rates(rank < round(self.capacity * len(rank)))[1],
            "overestimate": excess.sum(axis=1) / size,
            "calibration_error": np.abs(excess).sum(axis=1) / size,
            "auc": own.mean(axis=1) * defined,
            "abroca": np.abs(own - rest).mean(axis=1) * defined,
        }


def _roc(by_rank: np.ndarray) -> np.ndarray:
    """[G, steps] true positive rates at evenly spaced false positive rates, from counts in order of falling score."""
    passed = np.pad(by_rank.cumsum(axis=2), [(0, 0), (0, 0), (1, 0)])
    grid = (np.arange(ROC_STEPS) + 0.5) / ROC_STEPS
    return np.array([np.interp(grid, *curve) for curve in ratio(passed, passed[..., -1:])])


def associations(bags: Bags, rows: np.ndarray) -> pd.DataFrame:
    """A row per pair of variables, with the largest correlation that any scoring of their categories can give.

    For two numbers that is Spearman's ρ, and keeps its sign.
    """
    types, numbers, mask = bags.types[rows], bags.numbers[rows], bags.mask[rows]
    values = {"at risk": bags.label[rows]}
    for source, fields in {each.source: each.fields for each in bags.vocabulary.types}.items():
        if source != "student":
            held = mask & np.array([each.source == source for each in bags.vocabulary.types])[types]
            values[f"{source}: count"] = held.sum(axis=1)
            means = pd.DataFrame(numbers[held][:, : len(fields)]).groupby(np.nonzero(held)[0]).mean()
            means = means.reindex(range(len(rows))).fillna(means.median()).fillna(0)
            values |= {f"{source}: {name}": means[place] for place, name in enumerate(fields)}
    columns = {name: pd.get_dummies(each).to_numpy(float)[:, 1:] for name, each in bags.protected.iloc[rows].items()}
    bases = {name: np.linalg.qr(each - each.mean(axis=0))[0] for name, each in columns.items() if each.shape[1]}
    ranks = {name: pd.Series(each).rank().to_numpy()[:, None] - (len(rows) + 1) / 2 for name, each in values.items()}
    bases |= {name: each / np.linalg.norm(each) for name, each in ranks.items() if each.any()}

    def association(first: str, second: str) -> float:
        products = bases[first].T @ bases[second]
        return float(products[0, 0] if first in ranks and second in ranks else np.linalg.norm(products, 2))

    return pd.DataFrame(
        [(a, b, association(a, b)) for a in bases for b in bases], columns=["first", "second", "correlation"]
    )
