"""From what a workload returned to the rows that are stored."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fairedu.goals import Goals
from fairedu.workload import Outcome, Trial

STOPPED = "its short run was too far behind the front"


@dataclass(frozen=True)
class FinishedPack:
    trials: Sequence[Trial]
    outcomes: Sequence[Outcome]
    worker: str = ""
    seconds: float = 0.0

    @property
    def number(self) -> int:
        return pack_number(self.trials)


def pack_number(trials: Sequence[Trial]) -> int:
    return min(trial.id for trial in trials)


def failure(outcome: Outcome, goals: Goals) -> str | None:
    """Why a trial is of no use. One failed member is enough: the trial's figures would describe only the lucky ones."""
    if outcome.error is not None:
        return outcome.error
    if "error" in outcome.runs and outcome.runs["error"].notna().any():
        return str(outcome.runs["error"].dropna().iloc[0])
    finite = np.isfinite(goals.losses(outcome.points))
    if not finite.all(axis=1).any():
        names = [name for name, column in zip(goals.objectives, finite.T, strict=True) if not column.any()]
        return f"no finite value for {', '.join(names or goals.objectives)}"
    return None


def status(error: str | None) -> str:
    return {None: "ok", STOPPED: "stopped"}.get(error, "failed")


def run_rows(trial: Trial, outcome: Outcome, error: str | None, folds: int, schema: pa.Schema) -> pa.Table:
    runs = outcome.runs
    if runs.empty:
        runs = pd.DataFrame([{"seed": seed, "fold": fold} for seed in trial.seeds for fold in range(folds)])
    # Where particular members failed, the others keep their figures.
    blamed = "error" in runs and runs["error"].notna().any()
    errors = [None if pd.isna(reason) else reason for reason in runs["error"]] if blamed else [error] * len(runs)
    columns = {
        "error": errors,
        "status": list(map(status, errors)),
        "point": runs["point"].fillna(0) if "point" in runs else [0] * len(runs),
    }
    return _conform(runs, columns, trial.config | {"trial": trial.id}, schema)


def point_rows(
    trial: Trial, outcome: Outcome, error: str | None, origin: Mapping[str, Any], schema: pa.Schema
) -> pa.Table:
    constants = {
        **trial.config,
        **origin,
        **({"peer": trial.peer} if trial.peer else {}),
        "trial": trial.id,
        "config": json.dumps(trial.config),
        "status": status(error),
        "error": error,
        "sensitive": False,
    }
    return _conform(outcome.points if error is None else pd.DataFrame({"point": [0]}), {}, constants, schema)


def _conform(
    frame: pd.DataFrame, columns: Mapping[str, Any], constants: Mapping[str, Any], schema: pa.Schema
) -> pa.Table:
    def array(field: pa.Field) -> pa.Array:
        if field.name in columns or field.name in frame:
            values = columns[field.name] if field.name in columns else frame[field.name].to_numpy()
            return pa.array(values, from_pandas=True).cast(field.type)
        value = constants.get(field.name)
        if value is not None and field.type == pa.string():
            value = str(value)
        return pa.repeat(pa.scalar(value, field.type), len(frame))

    return pa.table([array(field) for field in schema], schema=schema)
