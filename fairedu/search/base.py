"""The seam between a search method and the engine. A searcher knows nothing of Ray.

Shapes: P operating points of one trial, M objectives, C constraints.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from fairedu.space import Config, Space


@dataclass(frozen=True)
class Problem:
    space: Space
    reference: np.ndarray
    """[M] losses beyond which a point earns nothing; NaN where the searcher must infer one."""
    n_constraints: int = 0
    seed: int = 0
    fronts_by: str | None = None
    """A choice whose values each deserve a front of their own, such as `blind`."""


@dataclass(frozen=True)
class Observation:
    """A trial's validation figures. P is at least one, may differ between trials, and every loss is finite."""

    losses: np.ndarray
    """[P, M], lower is better."""
    violations: np.ndarray
    """[P, C], met at zero or less."""
    standard_errors: np.ndarray
    """[P, M + C], NaN where unknown."""
    floors: np.ndarray | None = None
    """[M] losses under which this trial could come only by luck; NaN where there is none."""
    seconds: float = math.nan
    """What the trial took, if it is time that limits the sweep."""


class Searcher(ABC):
    """Called from one thread at a time. The same calls with the same seed give the same proposals."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @abstractmethod
    def ask(self, count: int) -> list[Config]:
        """Configurations never seen before, pending until told. Fewer than `count` means that none are left."""

    @abstractmethod
    def reserve(self, config: Config) -> None:
        """Count as pending a configuration that was chosen elsewhere."""

    @abstractmethod
    def tell(self, config: Config, observation: Observation | None) -> None:
        """Record a result, or `None` for a failure. A resumed sweep tells configurations that were never asked."""
