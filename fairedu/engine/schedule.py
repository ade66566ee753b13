"""Which trials come next: peers, the sweep's starting points, then the searcher's proposals, up to the budget."""

import itertools
import json
import math
from collections import deque
from collections.abc import Iterable

import numpy as np
import pandas as pd

from fairedu.conf.schema import SweepSettings
from fairedu.errors import UserError
from fairedu.goals import Goals
from fairedu.search import grid_size, make_searcher, nearest
from fairedu.search.base import Observation, Problem
from fairedu.space import Choice, Config, Space
from fairedu.workload import Trial

# A searcher that learns should see this many rounds of results, however many workers there are.
FEWEST_ROUNDS = 4
HANDLING_SECONDS = 0.2
"""About what it takes to propose and store a trial, however quickly it trains."""


def planned_trials(settings: SweepSettings, space: Space) -> float:
    """How many trials the sweep will hold unless time runs out; infinite if only time limits it."""
    return min(settings.budget.trials or math.inf, grid_size(space) or math.inf)


def check_search(settings: SweepSettings, space: Space) -> None:
    """Find the mistakes that would otherwise show only once Ray had started."""
    if settings.search == "grid":
        make_searcher("grid", Problem(space, np.zeros(1)))
    if math.isinf(planned_trials(settings, space)) and settings.budget.minutes is None:
        raise UserError("the sweep would never end; give budget.trials or budget.minutes")
    if settings.fronts_by and not isinstance(space.parameters.get(settings.fronts_by), Choice):
        raise UserError(f"fronts_by={settings.fronts_by} must name a choice in the space")
    if settings.early_stopping and not settings.short_run and settings.seeds == 1:
        raise UserError(
            "early_stopping needs a cheaper first run: give short_run, such as {epochs:2}, or several seeds"
        )
    for entry in settings.start:
        nearest(space, entry)


class Schedule:
    """`propose` may run on one thread while another calls `observe`."""

    def __init__(self, settings: SweepSettings, space: Space, goals: Goals, earlier: pd.DataFrame | None) -> None:
        problem = Problem(space, goals.reference_losses, len(goals.constraints), settings.seed, settings.fronts_by)
        self.learns = settings.search not in ("grid", "sobol")
        self.batch = settings.batch
        self.planned = planned_trials(settings, space)
        self.seeds = tuple(range(settings.seed, settings.seed + settings.seeds))
        self._goals = goals
        self._is_timed = settings.budget.minutes is not None and not settings.batch
        self._searcher = make_searcher(settings.search, problem)
        self._untold: deque[pd.DataFrame] = deque()
        self._configs: dict[int, Config] = {}
        if earlier is not None:
            self._configs = dict(zip(earlier["trial"].tolist(), map(json.loads, earlier["config"]), strict=True))
        self._starts = deque(nearest(space, entry) for entry in settings.start if settings.search != "grid")
        # Reusing the numbers of trials that were lost gives an interrupted grid the numbering of an unbroken one.
        self._free_ids = (number for number in itertools.count() if number not in self._configs)

    @property
    def unproposed(self) -> float:
        return max(0, self.planned - len(self._configs))

    @property
    def most_at_once(self) -> float:
        """More trials than this should not be in training together."""
        if self.batch:
            return self.batch
        return max(8, self.planned / FEWEST_ROUNDS) if self.learns else math.inf

    @property
    def rest_of_batch(self) -> int:
        return self.batch - len(self._configs) % self.batch if self.batch else 0

    def adopt(self, trials: Iterable[Trial]) -> None:
        """Count trials that an earlier run began."""
        for trial in trials:
            if trial.peer is None:
                self._configs[trial.id] = trial.config
                self._searcher.reserve(trial.config)

    def observe(self, summary_rows: pd.DataFrame) -> None:
        self._untold.append(summary_rows)

    def propose(self, count: int) -> list[Trial]:
        self._tell()
        count = int(min(count, self.unproposed))
        configs: list[Config] = []
        while self._starts and len(configs) < count:
            config = self._starts.popleft()
            if config not in (*configs, *self._configs.values()):
                self._searcher.reserve(config)
                configs.append(config)
        if len(configs) < count:
            configs += self._searcher.ask(count - len(configs))
        trials = [Trial(next(self._free_ids), config, self.seeds) for config in configs]
        self._configs.update((trial.id, trial.config) for trial in trials)
        if len(trials) < count:
            self.planned = len(self._configs)
        return trials

    def _tell(self) -> None:
        if not self._untold:
            return
        rows = pd.concat([self._untold.popleft() for _ in range(len(self._untold))], ignore_index=True)
        goals = self._goals
        losses, violations, errors = goals.credited_losses(rows), goals.violations(rows), goals.standard_errors(rows)
        usable = np.isfinite(losses).all(axis=1) & np.isfinite(violations).all(axis=1)
        floors, seconds = goals.floors(rows), self._seconds(rows)
        # In order of number, not of finishing, so that a sweep in batches repeats exactly.
        for trial, positions in sorted(rows.groupby("trial").indices.items()):
            points = positions[usable[positions]]
            observation = None
            if len(points):
                # The floor falls as decisions grow one-sided, and that is no gain in fairness.
                floor = np.fmax.reduce(floors[points])
                observation = Observation(losses[points], violations[points], errors[points], floor, seconds[points[0]])
            self._searcher.tell(self._configs[trial], observation)

    def _seconds(self, rows: pd.DataFrame) -> np.ndarray:
        if not (self._is_timed and "pack" in rows):
            return np.full(len(rows), np.nan)
        sharing = rows.groupby("pack")["trial"].transform("nunique")
        return rows["pack_seconds"].to_numpy(float) / sharing.to_numpy(float) + HANDLING_SECONDS
