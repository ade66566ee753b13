"""Paired tests between architectures and between preferences, and the collapse check that rests on them."""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import combinations
from typing import get_args

import numpy as np
import pandas as pd

from fairedu.metrics.uncertainty import LEVEL, compare, holm, t_test
from fairedu.models.rlmil.settings import Architecture, ModelSettings
from fairedu.store.results import Results

METRICS = ("f1", "eo_gap")
ARCHITECTURES = get_args(Architecture)
Point = tuple[int, int]
"""A trial and one of its points."""


class Comparisons:
    """Test figures of some trials. `models` has a row for each, indexed by trial, with the columns that name it."""

    def __init__(self, results: Results, trials: Iterable[int]) -> None:
        self.results = results
        self.points = results.summary[results.summary["trial"].isin(list(trials))].set_index(["trial", "point"])
        settings = ModelSettings.model_validate(results.settings["model"])
        configs = {trial: json.loads(text) for trial, text in self.points["config"].groupby("trial").first().items()}
        hypers = pd.DataFrame.from_dict({at: vars(settings.hyper(each)) for at, each in configs.items()}, "index")
        self.is_grid = results.settings["search"] == "grid"
        varied = pd.DataFrame.from_dict(configs, "index").nunique().loc[lambda counts: counts > 1].index
        names = ["architecture", "pooling", *(varied if self.is_grid else ["blind"])]
        order = pd.Categorical(hypers["architecture"], ARCHITECTURES)
        self.models = hypers[list(dict.fromkeys(names))].iloc[order.argsort(kind="stable")]
        if not self.is_grid:
            self.models.insert(0, "trial", self.models.index)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """Empty unless the sweep is a grid: a search's may be very many, and its trials seldom repeat seeds."""
        runs = self.results.runs if self.is_grid else pd.DataFrame(columns=["trial", "point", "seed", "fold"])
        return runs[runs["trial"].isin(self.models.index)].set_index(["trial", "point", "seed", "fold"]).sort_index()

    def table(self, name: str) -> pd.DataFrame:
        return self.results.table(name, self.models.index)

    def last_point(self, trial: int) -> int:
        return int(self.points.loc[trial].index.max())

    def named(self, rows: pd.DataFrame) -> pd.DataFrame:
        """`rows`, indexed by trial, behind their models' names."""
        return self.models.join(rows, how="inner").reset_index(drop=True)

    def between_architectures(self) -> pd.DataFrame:
        """At w = 0, among models that differ in nothing else."""
        others = [name for name in self.models if name != "architecture"]
        pairs = [pair for _, alike in self.models.groupby(others, sort=False) for pair in combinations(alike.index, 2)]
        if not pairs:
            return pd.DataFrame()
        tests = self._tests([((later, 0), (earlier, 0)) for earlier, later in pairs])
        against = [self.models["architecture"][earlier] for earlier, _ in pairs for _ in METRICS]
        tests.insert(0, "against", against)
        return self.named(tests)

    @cached_property
    def between_preferences(self) -> pd.DataFrame:
        """w = 1 less w = 0, indexed by trial."""
        ends = {trial: self.last_point(trial) for trial in self.models.index}
        pairs = [((trial, last), (trial, 0)) for trial, last in ends.items() if last]
        return self._tests(pairs) if pairs else pd.DataFrame()

    def _tests(self, pairs: Sequence[tuple[Point, Point]]) -> pd.DataFrame:
        """A difference is beyond noise only if it outlasts new students and, where there are several, new seeds."""
        draws = self.table("draws").query("split == 'test'").set_index(["trial", "point", "metric"])["values"]
        rows = []
        for first, second in pairs:
            for metric in METRICS:
                students = compare(draws[*first, metric], draws[*second, metric])
                row = {"trial": first[0], "metric": metric, "difference": float(students.difference)}
                row |= {"difference_lo": float(students.low), "difference_hi": float(students.high)}
                rows.append(row | {"p_students": float(students.p), "p_seeds": self._t_test(first, second, metric)})
        tests = pd.DataFrame(rows).set_index("trial")
        for name in ("p_students", "p_seeds"):
            tests[name] = tests.groupby("metric")[name].transform(holm).to_numpy()
        beyond = (tests["p_students"] < LEVEL) & ~(tests["p_seeds"] >= LEVEL)
        return tests.dropna(axis=1, how="all").assign(beyond_noise=beyond)

    def _t_test(self, first: Point, second: Point, metric: str) -> float:
        if self.runs.empty:
            return np.nan
        figures = self.runs[f"test_{metric}"]
        return float(t_test((figures.loc[first] - figures.loc[second]).dropna().to_numpy()).p)

    def gaps_are_noise(self) -> bool:
        """Whether most models' gaps at w = 0 are no wider than a perfectly fair model might show."""
        start = self.points.xs(0, level="point")
        return bool((start["test_eo_gap"] <= start["test_eo_gap_floor95"]).mean() > 0.5)

    def collapse_check(self) -> dict[str, str]:
        """For each architecture that reads w, what w did, in words."""
        if self.between_preferences.empty:
            return {}
        tests, changed = self.between_preferences, self.table("changed").groupby("trial")["share"].last()
        verdicts = {}
        steered = self.models[self.models.index.isin(tests.index)]
        for architecture, models in steered.groupby("architecture", sort=False):
            own = tests.loc[models.index]
            f1, gap = (own[own["metric"] == metric] for metric in METRICS)
            narrowed, widened = ((gap["beyond_noise"] & (sign * gap["difference"] > 0)).sum() for sign in (-1, 1))
            opening = f"In {architecture}, the preference for fairness"
            count = f"{len(models)} model{'s' * (len(models) > 1)}"
            if narrowed:
                verdict = f"{opening} works: it narrowed the gap beyond noise in {narrowed} of {count}."
            elif widened or f1["beyond_noise"].any():
                verdict = f"{opening} moved the figures beyond noise, but narrowed the gap in none of {count}."
            else:
                verdict = f"{opening} moved neither F1 nor the gap beyond noise ({count})."
            verdict += (
                f" From w = 0 to w = 1, {changed[models.index].mean():.1%} of decisions changed, F1 moved by "
                f"{f1['difference'].mean():+z.3f} and the gap by {gap['difference'].mean():+z.3f} on average."
            )
            verdicts[str(architecture)] = verdict
        return verdicts
