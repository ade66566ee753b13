"""What a sweep aims at. Objectives become losses here, once; everything downstream minimises."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from fairedu.errors import UserError

Direction = Literal["min", "max"]


@dataclass(frozen=True)
class Constraint:
    """A bound on a metric, such as `eo_gap<=0.05`."""

    metric: str
    upper: bool
    bound: float

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"\s*(\w+)\s*(<=|>=)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*", text)
        if not match:
            raise UserError(f"cannot read the constraint {text!r}; write it like eo_gap<=0.05 or f1>=0.7")
        return cls(match[1], match[2] == "<=", float(match[3]))

    def __str__(self) -> str:
        return f"{self.metric}{'<=' if self.upper else '>='}{self.bound}"


@dataclass(frozen=True)
class Goals:
    """Objectives and constraints, read off summary rows. Shapes: P rows, M objectives, C constraints."""

    objectives: dict[str, Direction]
    constraints: tuple[Constraint, ...] = ()
    reference: dict[str, float] = field(default_factory=dict)
    """For some objectives, the value at which a model is worth nothing, such as a constant classifier's F1."""

    @property
    def signs(self) -> np.ndarray:
        return np.array([-1.0 if direction == "max" else 1.0 for direction in self.objectives.values()])

    @property
    def reference_losses(self) -> np.ndarray:
        """[M], NaN where no reference is known."""
        return self.signs * [self.reference.get(name, np.nan) for name in self.objectives]

    def losses(self, rows: pd.DataFrame, split: str = "val") -> np.ndarray:
        """[P, M], lower is better."""
        return _columns(rows, [f"{split}_{name}" for name in self.objectives]) * self.signs

    def floors(self, rows: pd.DataFrame) -> np.ndarray:
        """[P, M], NaN where there is none. A loss under its noise floor is luck, and will not hold on new people."""
        return np.where(self.signs > 0, _columns(rows, [f"val_{name}_floor" for name in self.objectives]), np.nan)

    def credited_losses(self, rows: pd.DataFrame) -> np.ndarray:
        """[P, M], none under its floor, or a search would trade real accuracy for lucky gaps."""
        losses, floors = self.losses(rows), self.floors(rows)
        return np.where(np.isfinite(losses) & (losses < floors), floors, losses)

    def standard_errors(self, rows: pd.DataFrame) -> np.ndarray:
        """[P, M + C], NaN where unknown."""
        names = [*self.objectives, *(constraint.metric for constraint in self.constraints)]
        return _columns(rows, [f"val_{name}_se" for name in names])

    def violations(self, rows: pd.DataFrame) -> np.ndarray:
        """[P, C], met at zero or less."""
        values = _columns(rows, [f"val_{constraint.metric}" for constraint in self.constraints])
        signs = [1.0 if constraint.upper else -1.0 for constraint in self.constraints]
        return (values - [constraint.bound for constraint in self.constraints]) * signs

    def is_feasible(self, rows: pd.DataFrame) -> np.ndarray:
        return np.all(self.violations(rows) <= 0, axis=1)

    def to_json(self) -> dict[str, Any]:
        constraints = [str(constraint) for constraint in self.constraints]
        return {"objectives": self.objectives, "constraints": constraints, "reference": self.reference}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(stored["objectives"], tuple(map(Constraint.parse, stored["constraints"])), stored["reference"])


def _columns(rows: pd.DataFrame, names: list[str]) -> np.ndarray:
    # Column by column, which for a few rows is much quicker than asking pandas for them together.
    columns = np.full((len(rows), len(names)), np.nan)
    for index, name in enumerate(names):
        if name in rows:
            columns[:, index] = rows[name].to_numpy(dtype=float, na_value=np.nan)
    return columns
