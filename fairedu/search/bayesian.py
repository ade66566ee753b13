"""Bayesian search for the batch with the largest expected hypervolume improvement.

Candidates are bred instead of following gradients, which treats numbers, categories and conditions alike.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from fairedu.search.acquisition import Acquisition, Beliefs
from fairedu.search.base import Problem
from fairedu.search.curves import Curves
from fairedu.search.holes import PROBES, largest_holes
from fairedu.search.kernel import Features
from fairedu.search.simple import Sobol
from fairedu.search.surrogate import Surrogate
from fairedu.space import Config

FIRST_TRIALS = 8
"""Results needed before the models are used."""
MODEL_ROWS = 384
"""A model sees at most this many trials."""
BATCH = 64
"""The most configurations that are chosen from one pool."""
ROUNDS = 5
CHILDREN = 96
"""Candidates in each round for a batch of one. A larger batch gets more."""
SURPRISE = 0.4
"""The gain expected of looking where no trial has, for each share of the space that this uncovers."""

_THREAD_POOLS = ThreadpoolController()


class QLogNEHVI(Sobol):
    """Improvement over the front that the models infer, so that a lucky result does not set the bar."""

    noisy = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._random = np.random.default_rng(problem.seed)
        features = Features(self.encoding.levels)
        self._outcomes = Surrogate(features)
        self._failures, self._log_costs = Surrogate(features, warped=False), Surrogate(features, warped=False)
        self._runners_up = np.empty((0, features.width))

    def ask(self, count: int) -> list[Config]:
        taken: list[Config] = []
        successes = sum(observation is not None for _, observation in self.told.values())
        if count > 0 and successes >= FIRST_TRIALS:
            with _one_thread():
                beliefs = self._learn()
                for done in range(0, count, BATCH):
                    size = min(BATCH, count - done)
                    taken += self.take(map(self.encoding.decode, self._propose(beliefs, size)), size)
        return taken + super().ask(count - len(taken))

    def _learn(self) -> Beliefs:
        configs, observations = zip(*self.told.values(), strict=True)
        rows = self.encoding.encode(configs)
        failed = np.array([observation is None for observation in observations])
        if failed.any():
            some = self._some(np.where(failed, 0, 1))
            self._failures.update(rows[some], failed[some, None] * 1.0, np.zeros((len(some), 1)), len(rows))
        rows = rows[~failed]
        fronts = partial(self.encoding.branches, name=self.problem.fronts_by)
        successes = [observation for observation in observations if observation is not None]
        curves = Curves(successes, fronts(rows))
        some = self._some(curves.ranks)
        self._outcomes.update(rows[some], curves.values[some], curves.errors[some], len(rows))
        log_costs = self._learn_costs(rows[some], np.array([each.seconds for each in successes])[some], len(rows))
        n_fronts = fronts(np.ones_like(rows[:1]))[0] + 1
        return Beliefs(
            rows, curves, self._outcomes, self._failures if failed.any() else None, log_costs, fronts, n_fronts
        )

    def _learn_costs(self, rows: np.ndarray, seconds: np.ndarray, trials: int) -> Surrogate | None:
        timed = np.isfinite(seconds)
        if timed.sum() < FIRST_TRIALS:
            return None
        log_seconds = np.log(seconds[timed, None])
        self._log_costs.update(rows[timed], log_seconds - log_seconds.mean(), np.zeros_like(log_seconds), trials)
        return self._log_costs

    def _some(self, ranks: np.ndarray) -> np.ndarray:
        """As many trials as a model can hold: half of them those ranked first, half drawn from the rest."""
        first, rest = np.split(np.lexsort([self._random.random(len(ranks)), ranks]), [MODEL_ROWS // 2])
        return np.concatenate([first, self._random.permutation(rest)[: MODEL_ROWS // 2]])

    def _propose(self, beliefs: Beliefs, count: int) -> np.ndarray:
        pending = self.encoding.encode(list(self.pending.values()))
        seen: set[bytes] = set()
        tried = _unseen(np.vstack([pending, self.encoding.encode([config for config, _ in self.told.values()])]), seen)
        best = beliefs.rows[beliefs.curves.ranks <= np.sort(beliefs.curves.ranks)[FIRST_TRIALS - 1]]
        scouts = self._breed(best, beliefs.rows, 192 if np.isnan(self.problem.reference).any() else 0, step=0.5)
        acquisition = Acquisition(beliefs, pending, scouts, self.problem.reference, self._random, noisy=self.noisy)

        size = int(CHILDREN * count**0.4)
        anywhere = self.encoding.snap(self._random.random((size // 2, pending.shape[1])))
        leaders = acquisition.leaders
        pool = _unseen(np.vstack([self._runners_up, anywhere, self._breed(leaders, leaders, size, step=0.5)]), seen)
        if not len(pool):
            return pool
        screen = acquisition.chooser(samples=32, rays=32)
        elites = [screen(pool, count + 4).rows]
        for turn in range(1, ROUNDS):
            children = self._breed(elites[-1], np.vstack([leaders, elites[-1]]), size, step=0.5 * 0.7**turn)
            elites.append(screen(np.vstack([elites[-1], _unseen(children, seen)]), count + 4).rows)
        self._runners_up = elites[-1]
        finalists = _unseen(np.vstack(elites[-3:]), set())
        picks = acquisition.chooser(samples=128, rays=32, joint=len(finalists))(finalists, count)
        probes = self.encoding.snap(self._random.random((PROBES, pending.shape[1])))
        holes, shares = largest_holes(probes, tried, count)
        gains = np.concatenate([picks.gains, SURPRISE * shares * beliefs.log_worth(holes).exp().numpy()])
        order = np.argsort(-gains, kind="stable")
        return np.vstack([picks.rows, holes])[order[:count]]

    def _breed(self, parents: np.ndarray, mates: np.ndarray, count: int, step: float) -> np.ndarray:
        """Each child may take some parameters from a mate, and has one or more others nudged or drawn afresh."""
        random, shape = self._random, (count, parents.shape[1])
        children = np.resize(random.permutation(parents), shape)
        crossed = random.random(shape) < random.choice([0, 0, 0.2, 0.5], (count, 1))
        children = np.where(crossed, random.choice(mates, count), children)
        children = np.where(np.isnan(children), random.random(shape), children)
        lots = random.random(shape)
        moved = lots <= np.maximum(lots.min(axis=1, keepdims=True), random.choice([0, 0.2, 0.5], (count, 1)))
        nudged = children + random.normal(size=shape) * step * 10 ** random.uniform(-0.7, 0, (count, 1))
        categorical = self.encoding.levels > 0
        # Fresh numbers overshoot their range a little, since the best value is often at one of its ends.
        fresh = np.where(categorical, random.random(shape), random.uniform(-0.2, 1.2, shape))
        changed = np.where(random.random(shape) < np.where(categorical, 0.5, 0.1), fresh, nudged)
        return self.encoding.snap(np.where(moved, changed, children).clip(0, 1))


class QEHVI(QLogNEHVI):
    """Improvement over the front as it was observed."""

    noisy = False


def _unseen(rows: np.ndarray, seen: set[bytes]) -> np.ndarray:
    """The distinct rows that are not in `seen`, to which they are added."""
    places = {row.tobytes(): place for place, row in enumerate(np.nan_to_num(rows, nan=-1).round(9) + 0.0)}
    new = [place for identity, place in places.items() if identity not in seen]
    seen.update(places)
    return rows[new]


@contextmanager
def _one_thread() -> Iterator[None]:
    """The matrices are small: more threads would only spin on cores that are meant for training."""
    torch.get_num_threads()  # Torch sizes a thread's pool on first use, which would undo the limit.
    with _THREAD_POOLS.limit(limits=1):
        yield
