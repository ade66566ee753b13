"""`fairedu export`: choose a point on validation and write it as a model that stands alone."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fairedu.errors import UserError
from fairedu.report import words
from fairedu.report.card import model_card, warnings_for
from fairedu.report.choices import Choices, figure_of
from fairedu.report.conditions import Condition
from fairedu.store.exported import ExportedModel
from fairedu.store.results import Results, load

CARD = "model_card.md"
NEAREST = 5
# The description comes last: a folder without it is not taken for a model.
_PARTS = ("assets", "weights.safetensors", CARD, "model.json")


def export(
    address: str,
    to: Path,
    where: Sequence[str] = (),
    allow_sensitive: bool = False,
    trial: int | None = None,
    point: int | None = None,
) -> str:
    """Write the qualifying point with the best first objective on validation, and say what was written."""
    results = load(address)
    if results.model is None:
        raise UserError(
            f"{results.name} swept your own model, which fairedu cannot run by itself; fairedu.load(DIR).front has the "
            "best settings, and .weights(trial) any weights that it returned"
        )
    to = Path(to).expanduser()
    _check_target(to)
    choices = Choices(results)
    conditions = [Condition.parse(text, results) for text in where]
    if trial is None:
        overridden = {condition.column for condition in conditions}
        standing = (Condition.parse(f"val_{constraint}", results) for constraint in results.goals.constraints)
        conditions += [condition for condition in standing if condition.column not in overridden]
    chosen, notes = _choose(choices, _named_points(choices, trial, point), conditions, allow_sensitive)

    weights, spec = results.weights(int(chosen["trial"]))
    figures = chosen.filter(regex="^(val|test)_").astype(float)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=_made(to)) as draft:
        ExportedModel(
            Path(draft),
            weights,
            results.model,
            words.without_paths(results.settings),
            json.loads(chosen["config"]),
            int(chosen["trial"]),
            int(chosen["point"]),
            spec,
            {name: value if np.isfinite(value) else None for name, value in figures.items()},
        ).save()
        Path(draft, CARD).write_text(model_card(choices, chosen, conditions, trial is not None), encoding="utf-8")
        _move_in(Path(draft), results.assets(), to)
    lines = [f"Exported {words.point_name(chosen)} of {results.name} to {to}", *_figures(choices, chosen)]
    return "\n".join([*lines, *warnings_for(choices, chosen), *notes, f"Read {to / CARD} before using it."])


def _named_points(choices: Choices, trial: int | None, point: int | None) -> pd.DataFrame:
    points, summary = choices.points, choices.results.summary
    if points.empty:
        raise UserError(f"no trial in {choices.results.folder} has succeeded, so there is nothing to export")
    if trial is None:
        if point is not None:
            raise UserError("--point numbers the points of one trial; give --trial too")
        return points
    if trial not in summary["trial"].to_numpy():
        raise UserError(f"there is no trial {trial}; the finished ones run from 0 to {summary['trial'].max()}")
    points = points[points["trial"] == trial]
    if points.empty:
        row = summary[summary["trial"] == trial].iloc[0]
        raise UserError(f"trial {trial} {row['status']}: {row['error']}")
    if point is not None and point not in points["point"].to_numpy():
        known = ", ".join(map(str, sorted(points["point"])))
        raise UserError(f"trial {trial} has no usable point {point}; choose from {known}")
    return points if point is None else points[points["point"] == point]


def _choose(
    choices: Choices, points: pd.DataFrame, conditions: list[Condition], allow_sensitive: bool
) -> tuple[pd.Series, list[str]]:
    """`points` come best first, so the first that passes every check is the choice."""
    met = pd.Series(np.all([np.ones(len(points)), *(each.is_met(points) for each in conditions)], axis=0), points.index)
    allowed = ~points["sensitive"].astype(bool) | allow_sensitive
    kept = points["trial"].isin(choices.exportable)
    lost = "its weights were not kept; a sweep with keep=all keeps those of trials that are on no front"
    if choices.results.settings["keep"] == "all":
        lost = "it has no weights in this folder"
    consent = "reads protected attributes when predicting; --allow-sensitive permits that"
    qualified = points[met & allowed]
    if (met & allowed & kept).any():
        chosen, best = points[met & allowed & kept].iloc[0], qualified.iloc[0]
        first = f"val_{choices.objectives[0]}"
        note = f"A better point qualifies, {words.point_name(best)}, but {lost}."
        return chosen, [note] if best[first] != chosen[first] else []
    if len(qualified):
        raise UserError(f"{words.point_name(qualified.iloc[0])} qualifies, but {lost}")
    lines = []
    if met.any():
        lines.append(f"{words.point_name(points[met].iloc[0])} qualifies, but {consent}")
    if conditions and allowed.any():
        wanted = " and ".join(condition.text for condition in conditions)
        offered = points[allowed & kept] if (allowed & kept).any() else points[allowed]
        lines.append(f"no {'other ' if met.any() else ''}point meets {wanted} on validation. The nearest:")
        lines += _nearest(choices.results, offered, conditions)
    raise UserError("\n".join(lines) or f"every point {consent}")


def _nearest(results: Results, points: pd.DataFrame, conditions: list[Condition]) -> list[str]:
    distance = np.sum([condition.shortfall(points) for condition in conditions], axis=0)
    columns = dict.fromkeys([*(f"val_{name}" for name in results.goals.objectives), *(c.column for c in conditions)])
    return [
        f"  --trial {point['trial']} --point {point['point']}: "
        + ", ".join(f"{name.removeprefix('val_')} {words.setting(point[name])}" for name in columns)
        for _, point in points.iloc[np.argsort(distance, kind="stable")[:NEAREST]].iterrows()
    ]


def _figures(choices: Choices, point: pd.Series) -> list[str]:
    return [
        f"  {words.SPLITS[split]}: "
        + ", ".join(f"{name} {words.with_span(*figure_of(point, f'{split}_{name}'))}" for name in choices.objectives)
        for split in choices.splits
    ]


def _check_target(to: Path) -> None:
    if not to.exists() or (to.is_dir() and not any(to.iterdir())):
        return
    try:
        ExportedModel.open(to)
    except (UserError, OSError, ValueError, KeyError, TypeError):
        raise UserError(f"{to} exists and is not an exported model; choose another --to") from None
    # Whatever has joined the model, such as its audit history, would be lost or would describe the wrong model.
    if added := sorted(entry.name for entry in to.iterdir() if entry.name not in _PARTS and entry.name[0] != "."):
        raise UserError(f"{to} holds a model and also {words.listed(added)}; choose another --to")


def _made(to: Path) -> Path:
    try:
        to.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot make {to}: {error.strerror}") from None
    return to


def _move_in(draft: Path, assets: dict[str, bytes], to: Path) -> None:
    """An earlier model stays whole until everything of the new one is on disk."""
    for name, content in assets.items():
        (draft / "assets" / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / "assets" / name).write_bytes(content)
    (to / _PARTS[-1]).unlink(missing_ok=True)
    if (to / "assets").exists():
        shutil.rmtree(to / "assets")
    for name in _PARTS:
        if (draft / name).exists():
            (draft / name).replace(to / name)
