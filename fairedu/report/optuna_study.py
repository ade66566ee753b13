"""`fairedu optuna`: a sweep as an Optuna journal file, for optuna-dashboard and Optuna's own plots."""

import json
import shlex
import warnings
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import BaseJournalBackend, JournalStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from fairedu.errors import UserError
from fairedu.report import words
from fairedu.space import Choice, Parameter
from fairedu.store.folder import Folder
from fairedu.store.results import Results, load

_WRITER = "fairedu"
_DIRECTIONS = {"max": StudyDirection.MAXIMIZE, "min": StudyDirection.MINIMIZE}


class _Journal(BaseJournalBackend):
    """Held in memory, because a journal file is locked and synced for every trial."""

    def __init__(self) -> None:
        self.records: list[dict[str, Any]] = []

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        return self.records[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self.records += logs


def export_study(address: str, to: Path) -> str:
    """Each point of each trial becomes one Optuna trial, whose values are its validation objectives."""
    results, to, journal = load(address), Path(to).expanduser(), _Journal()
    if to.exists() and not _is_untouched(to):
        raise UserError(f"{to} exists and holds something that fairedu did not write; choose another --to")
    name = f"{results.name} on {words.data_name(results)}"
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    directions = [_DIRECTIONS[aim] for aim in results.goals.objectives.values()]
    study = optuna.create_study(storage=JournalStorage(journal), study_name=name, directions=directions)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        study.set_metric_names(list(results.goals.objectives))
    study.set_user_attr("data fingerprint", results.about["fingerprint"])
    study.set_user_attr("synthetic", results.about["synthetic"])
    study.add_trials(_trials(results))
    lines = (json.dumps(record | {"worker_id": _WRITER}) + "\n" for record in journal.records)
    try:
        Folder(to.parent).write(to.name, "".join(lines).encode())
    except OSError as error:
        raise UserError(f"cannot write {to}: {error.strerror}") from None
    count = words.counted(len(results.summary), "point")
    return f"Wrote {count} of {name} to {to}\nOpen it with: optuna-dashboard {shlex.quote(str(to))}"


def _is_untouched(file: Path) -> bool:
    """An earlier export can be replaced, but not once someone has added trials or notes to it."""
    try:
        with file.open("rb") as lines:
            return all(json.loads(line)["worker_id"] == _WRITER for line in lines)
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _trials(results: Results) -> Iterator[FrozenTrial]:
    summary, goals = results.summary, results.goals
    distributions = {name: _distribution(parameter) for name, parameter in results.space.parameters.items()}
    began = datetime.fromisoformat(results.manifest["created"]).astimezone().replace(tzinfo=None)
    figures = [name for name in summary if name.startswith(("val_", "test_")) and not name.endswith(("_lo", "_hi"))]
    notes = summary[["trial", "point", "label", "sensitive", "on_front", "error", *figures]]
    rows = zip(
        summary[["config", "status", "elapsed", "pack_seconds"]].itertuples(index=False),
        goals.losses(summary) * goals.signs,
        goals.violations(summary),
        json.loads(notes.to_json(orient="records")),
        strict=True,
    )
    for (config, status, elapsed, seconds), values, violations, noted in rows:
        params, is_scored = json.loads(config), np.isfinite(values).all()
        trial = optuna.trial.create_trial(
            state=TrialState.COMPLETE if is_scored else TrialState.PRUNED if status == "stopped" else TrialState.FAIL,
            values=values.tolist() if is_scored else None,
            params=params,
            distributions={name: distributions[name] for name in params},
            user_attrs={name: value for name, value in noted.items() if value is not None},
        )
        for constraint, violation in zip(goals.constraints, np.nan_to_num(violations, nan=1.0), strict=True):
            trial.set_constraint(str(constraint), float(violation))
        trial.datetime_complete = began + timedelta(seconds=elapsed)
        trial.datetime_start = trial.datetime_complete - timedelta(seconds=seconds)
        yield trial


def _distribution(parameter: Parameter) -> BaseDistribution:
    if isinstance(parameter, Choice):
        return CategoricalDistribution(parameter.values)
    if parameter.integer:
        return IntDistribution(int(parameter.low), int(parameter.high), log=parameter.log)
    return FloatDistribution(parameter.low, parameter.high, log=parameter.log)
