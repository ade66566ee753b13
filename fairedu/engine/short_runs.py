"""Early stopping: each trial has a short run first, and only those that could reach a front go back into the queue.

There they join other survivors in full packs, so a trial that is stopped leaves no empty place in a stack.
"""

import json
import math
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from fairedu.conf.schema import SweepSettings
from fairedu.goals import Goals
from fairedu.search.stopping import Entry, hopeless, usual_gain
from fairedu.space import Config
from fairedu.store.results import Results
from fairedu.store.rows import STOPPED, FinishedPack, failure
from fairedu.workload import Outcome, Trial

TABLE = "short_runs"


class ShortRuns:
    def __init__(self, settings: SweepSettings, goals: Goals) -> None:
        self._settings, self._goals = settings, goals
        self._kind = json.dumps(settings.short_run, sort_keys=True)
        self._entries: dict[int, Entry] = {}
        self._figures: dict[int, pd.DataFrame] = {}
        self.begun: dict[int, Trial] = {}
        """The trials whose short runs are in the queue or in training."""

    def resume(self, earlier: Results) -> pd.DataFrame:
        """Returns the earlier summary as the searcher should see it."""
        figures, summary = earlier.table(TABLE), earlier.summary
        if figures.empty:
            return summary
        by_trial = dict(iter(summary.groupby("trial")))
        for trial, rows in figures.groupby("trial"):
            self._figures[trial] = rows
            if rows["short_run"].iloc[0] == self._kind:
                self._enter(trial, json.loads(by_trial[trial]["config"].iloc[0]), rows)
        return self.settle(summary)

    def shorten(self, trial: Trial) -> Trial:
        if not self._settings.early_stopping:
            return trial
        self.begun[trial.id] = trial
        return replace(trial, config=trial.config | self._settings.short_run, seeds=trial.seeds[:1])

    def judge(self, pack: FinishedPack) -> tuple[list[Trial], FinishedPack]:
        """The trials that go on, and a pack of those that stop. A short run that failed decides nothing."""
        trials = [self.begun.pop(trial.id) for trial in pack.trials]
        asked: dict[int, Entry] = {}
        for trial, outcome in zip(trials, pack.outcomes, strict=True):
            if failure(outcome, self._goals) is None:
                figures = outcome.points.filter(regex="^(point$|val_)").assign(short_run=self._kind)
                self._figures[trial.id] = figures
                asked |= self._enter(trial.id, trial.config, figures)
        stopped = hopeless(asked, self._known_before(self._horizon(pack.number)))
        ended = [trial for trial in trials if trial.id in stopped]
        share = pack.seconds * len(ended) / len(trials)
        survivors = [trial for trial in trials if trial.id not in stopped]
        return survivors, FinishedPack(ended, [Outcome(error=STOPPED) for _ in ended], pack.worker, share)

    def with_figures(self, pack: FinishedPack) -> FinishedPack:
        """Adds each trial's short run to the tables that will be stored with it."""
        outcomes = [
            replace(outcome, tables=outcome.tables | {TABLE: self._figures[trial.id]})
            if trial.id in self._figures
            else outcome
            for trial, outcome in zip(pack.trials, pack.outcomes, strict=True)
        ]
        return replace(pack, outcomes=outcomes)

    def settle(self, summary_rows: pd.DataFrame) -> pd.DataFrame:
        """Learn from stored rows, and return them with a forecast in place of each stopped trial's empty row."""
        if not self._figures:
            return summary_rows
        told, stopped = [], defaultdict(list)
        for trial, rows in summary_rows.groupby("trial"):
            figures = self._figures.pop(trial, None)
            if figures is not None and rows["status"].iloc[0] == "stopped":
                stopped[self._horizon(trial)].append(figures.assign(trial=trial))
                continue
            told.append(rows)
            if trial in self._entries and len(full := self._vectors(rows)):
                self._entries[trial].full = full
        goals = self._goals
        for horizon, figures in stopped.items():
            forecasts = pd.concat(figures)
            gains = np.resize(usual_gain(self._known_before(horizon)), len(goals.objectives))
            forecasts[[f"val_{name}" for name in goals.objectives]] -= gains * goals.signs
            told.append(forecasts)
        return pd.concat(told, ignore_index=True)

    def _horizon(self, trial: int) -> float:
        """A trial learns only from earlier batches, so that the order in which its own finishes does not matter."""
        batch = self._settings.batch
        return trial // batch * batch if batch else math.inf

    def _known_before(self, horizon: float) -> list[Entry]:
        return [self._entries[trial] for trial in sorted(self._entries) if trial < horizon]

    def _enter(self, trial: int, config: Config, figures: pd.DataFrame) -> dict[int, Entry]:
        if not len(short := self._vectors(figures)):
            return {}
        self._entries[trial] = Entry(short, config.get(self._settings.fronts_by or ""))
        return {trial: self._entries[trial]}

    def _vectors(self, rows: pd.DataFrame) -> np.ndarray:
        """[P, M + C] of the points whose figures are all known."""
        vectors = np.hstack([self._goals.credited_losses(rows), self._goals.violations(rows).clip(0)])
        return vectors[np.isfinite(vectors).all(axis=1)]
