"""Whether two points differ by more than noise. Tests are paired, and corrected for how many a report makes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairedu.metrics.uncertainty import LEVEL, compare, holm, t_test
from fairedu.report.choices import Choices
from fairedu.store import layout


@dataclass(frozen=True)
class Difference:
    """The first point's figure less the second's. Without resamples or repeats, only `value` is known."""

    metric: str
    value: float
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan

    @property
    def verdict(self) -> str:
        return "noise unknown" if np.isnan(self.p) else "beyond noise" if self.p < LEVEL else "within noise"


def differences(choices: Choices, pairs: Sequence[tuple[pd.Series, pd.Series]]) -> list[list[Difference]]:
    """For each pair, a difference for each objective, with Holm's correction over them all."""
    table = choices.results.table("draws", {int(point["trial"]) for pair in pairs for point in pair})
    draws = {} if table.empty else table.set_index(["trial", "point", "split", "metric"])["values"].to_dict()

    def one(first: pd.Series, second: pd.Series, metric: str) -> Difference:
        column = f"{choices.split}_{metric}"
        value = first.get(column, np.nan) - second.get(column, np.nan)
        left, right = (draws.get((each["trial"], each["point"], choices.split, metric)) for each in (first, second))
        if left is not None and right is not None and len(left) == len(right):
            paired = compare(left, right)
            return Difference(metric, value, float(paired.low), float(paired.high), float(paired.p))
        by_seed = (_by_seed(choices, first, column) - _by_seed(choices, second, column)).dropna()
        return _t_test(metric, value, by_seed.to_numpy())

    raw = [[one(*pair, metric) for metric in choices.objectives] for pair in pairs]
    adjusted = iter(holm([difference.p for row in raw for difference in row]))
    return [[replace(difference, p=next(adjusted)) for difference in row] for row in raw]


def _by_seed(choices: Choices, point: pd.Series, column: str) -> pd.Series:
    subfolder = f"{layout.TABLES}/peer_runs" if point["trial"] < 0 else layout.RUNS
    runs = choices.results.folder.read_tables([f"{subfolder}/{layout.part(point['pack'])}"])[0].to_pandas()
    return runs[(runs["trial"] == point["trial"]) & (runs["point"] == point["point"])].groupby("seed")[column].mean()


def _t_test(metric: str, value: float, by_seed: np.ndarray) -> Difference:
    # Seeds that all agree show that the model ignores its seed, not that its figures are free of noise.
    if len(by_seed) < 2 or not np.ptp(by_seed) > 1e-12:
        return Difference(metric, value)
    paired = t_test(by_seed - by_seed.mean() + value)
    return Difference(metric, value, float(paired.low), float(paired.high), float(paired.p))
