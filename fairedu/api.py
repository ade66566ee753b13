"""Sweeps of the user's own function or workload."""

import hashlib
import inspect
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from fairedu.conf.checking import validate
from fairedu.conf.schema import SweepSettings
from fairedu.engine.packs import describe
from fairedu.errors import UserError
from fairedu.space import Config
from fairedu.store import manifest
from fairedu.store.results import Results
from fairedu.sweeping import run
from fairedu.workload import About, Checkpoint, Device, Outcome, Trial, Workload

Train = Callable[[Config, int], Mapping[str, float]]
DEFAULT_TRIALS = 64


def sweep(
    train: Train | Workload,
    space: Mapping[str, Any],
    objectives: Mapping[str, str],
    *,
    trials: int | None = None,
    minutes: float | None = None,
    out: str | os.PathLike[str] | None = None,
    reference: Mapping[str, float] | None = None,
    fingerprint: str = "",
    synthetic: bool = False,
    use_ray: bool = True,
    **settings: Any,
) -> Results:
    """Search `space` for the best trade-offs between `objectives`, and return the results.

    Args:
        train: `train(config, seed)`, returning metrics by name; or a `Workload`, to train many trials as one pack.
            Metrics are stored as `val_<name>`, except those whose names already start with `test_`.
        space: For each parameter a range `(low, high)` or `(low, high, "log")`, a list of choices, or a fixed value.
        objectives: "min" or "max" for each metric to optimise.
        trials: The budget in configurations. With `minutes` too, the sweep ends at whichever comes first.
        out: The sweep's folder. The same folder again resumes or extends it.
        reference: For any objective, the value at which a model is worth nothing.
        fingerprint: Any text that identifies your data. A folder that was made with another is not resumed.
        synthetic: Says beside every figure that the data are not real.
        use_ray: False trains in this process, one trial at a time, for debugging.
        settings: Others from docs/configuration.md, such as `seeds`, `seed`, `batch`, `search`, `constraints`,
            `conditions`, `early_stopping` and `workers`.
    """
    started = time.monotonic()
    if trials is None and minutes is None and settings.get("search") != "grid":
        trials = DEFAULT_TRIALS
    given = {"space": space, "objectives": objectives, "budget": {"trials": trials, "minutes": minutes}}
    checked = validate(SweepSettings, settings | given | {"out": out and os.fspath(out)})
    if not isinstance(train, Workload) and (not callable(train) or checked.folds > 1):
        raise UserError("train must be a function of (config, seed), which makes its own folds, or a fairedu.Workload")
    if any(name.startswith("test_") for name in checked.objectives):
        raise UserError("a test_ metric cannot be an objective: the search would be tuning on the test rows")
    for parameter in checked.short_run.keys() - checked.space.keys():
        raise UserError(f"short_run.{parameter} is not in the space; add its full value there")
    workload = train if isinstance(train, Workload) else FunctionWorkload(train)
    if reference:
        workload.reference = reference
    # Without `out`, an edited function must not be handed the results of the old one.
    about = About("your own data", fingerprint or ("" if out else _digest(train)), synthetic)
    name = getattr(train, "__name__", type(train).__name__)
    return run(manifest.describe(name, None, checked, about), checked, about, lambda _: workload, started, use_ray)


def _digest(train: Train | Workload) -> str:
    """Covers the code and the data that it closes over. If it differs needlessly, the sweep merely starts anew."""
    try:
        source = inspect.getsource(type(train) if isinstance(train, Workload) else train)
    except (OSError, TypeError):
        source = ""
    return hashlib.sha256(source.encode() + cloudpickle.dumps(train)).hexdigest()


class FunctionWorkload(Workload):
    def __init__(self, function: Train) -> None:
        self._function = function

    def train(self, pack: Sequence[Trial], device: Device, checkpoint: Checkpoint) -> list[Outcome]:
        return [self._train_one(trial) for trial in pack]

    def _train_one(self, trial: Trial) -> Outcome:
        runs = pd.DataFrame([{"seed": seed, "fold": 0, "point": 0} | self._call(trial, seed) for seed in trial.seeds])
        if "error" in runs:
            return Outcome(runs)
        figures = runs.filter(regex="^(val|test)_")
        # A seed with no figure must not vanish from the mean.
        means = figures.mean(skipna=False)
        stated = means.index.str.endswith("_se")
        errors = figures.loc[:, ~stated].sem(skipna=False).add_suffix("_se")
        point = {"point": 0, **means[~stated], **errors, **means[stated] / np.sqrt(len(runs))}
        return Outcome(runs, pd.DataFrame([point]))

    def _call(self, trial: Trial, seed: int) -> dict[str, Any]:
        try:
            metrics = self._function(dict(trial.config), seed)
        except Exception as error:
            return {"error": describe(error)}
        if not isinstance(metrics, Mapping):
            return {"error": f"train returned {type(metrics).__name__}, not a dict of metrics"}
        try:
            return {
                name if name.startswith("test_") else f"val_{name}": float(value) for name, value in metrics.items()
            }
        except (TypeError, ValueError) as error:
            return {"error": f"train returned a metric that is not a number: {error}"}
