"""How metrics, numbers, settings and commands are put into words."""

import json
import math
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd

from fairedu.conf.schema import FILE_SETTINGS
from fairedu.store.results import Results

NOTHING = "–"
NAMES = {
    "f1": "F1",
    "eo_gap": "equalized-odds gap",
    "eo_gap_all": "gap over all groups",
    "eo_mean": "mean gap",
    "worst_case_gain": "worst-case gain",
    "tpr": "true-positive rate",
    "fpr": "false-positive rate",
}
MEANINGS = {
    "f1": "F1 runs from 0 to 1 and rises as the model misses fewer cases and raises fewer false alarms.",
    "eo_gap": "The equalized-odds gap is the largest difference between groups in true-positive or false-positive "
    "rate; 0 means that the model errs alike for all of them. Very small groups are listed but do not count in it.",
    "gain": "Gain is the estimated change in the outcome, per student, from following the policy.",
    "disparity": "Disparity is how unevenly the policy serves the groups.",
    "worst_case_gain": "Worst-case gain is what remains of the gain if future students differ from these.",
}
SPLITS = {"val": "validation", "test": "test"}
_SPELLINGS = {word: word.upper() for word in ("abroca", "auc", "auroc", "eo", "f1", "fpr", "npv", "ppv", "tpr")}


def named(metric: str) -> str:
    split, _, rest = metric.partition("_")
    if split in SPLITS and rest:
        return f"{named(rest)}, {SPLITS[split]}"
    if metric.endswith("_floor"):
        return "noise floor"
    if metric.endswith("_floor95"):
        return "floor, 95th percentile"
    return NAMES.get(metric) or " ".join(_SPELLINGS.get(word, word) for word in metric.split("_"))


def plain_metrics(results: Results) -> list[str]:
    return [name for name in results.metrics if not name.endswith(("_se", "_lo", "_hi", "_floor", "_floor95"))]


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def listed(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number(value: float, like: float | None = None) -> str:
    """Three decimals for a rate, and about as many digits at any other scale. `like` sets the scale instead."""
    if not math.isfinite(value):
        return NOTHING
    scale = abs(like or value)
    if 0 < scale < 1e-3 or scale >= 1e9:
        return f"{value:.2g}".replace("-", "−")
    return f"{value:z.{3 if scale < 10 else 1 if scale < 1000 else 0}f}".replace("-", "−")


def cell(value: Any) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return NOTHING
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return number(float(value)) if isinstance(value, float | np.floating) else str(value)


def span(value: float, low: float, high: float, like: float | None = None) -> str:
    if not np.isfinite([value, low, high]).all():
        return ""
    scale = like or max(abs(low), abs(high))
    return f"{number(low, scale)} to {number(high, scale)}"


def with_span(value: float, low: float, high: float, like: float | None = None) -> str:
    ends = span(value, low, high, like)
    return f"{number(value, like or max(abs(low), abs(high)))} ({ends})" if ends else number(value, like)


def setting(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def config_of(point: pd.Series) -> dict[str, str]:
    return {name: setting(value) for name, value in json.loads(point["config"]).items()}


def point_name(point: pd.Series) -> str:
    name = str(point["peer"]) if point["trial"] < 0 else f"trial {point['trial']}"
    if pd.notna(point["label"]) and point["label"] not in ("", name):
        return f"{name}, {point['label']}"
    return f"{name}, point {point['point']}" if point["point"] else name


def data_name(results: Results) -> str:
    name = without_paths(results.about["name"])
    if name == "synthetic":
        return "synthetic data"
    return f"{name} (synthetic)" if results.about["synthetic"] and "synthetic" not in name.lower() else name


def address(results: Results) -> str:
    """The sweep's folder as it would be typed from here."""
    path = Path(results.folder.address)
    near = results.folder.is_local and path.is_relative_to(Path.cwd())
    return shlex.quote(str(path.relative_to(Path.cwd())) if near else results.folder.address)


def export_command(folder: str, point: pd.Series) -> str:
    consent = " --allow-sensitive" if point["sensitive"] else ""
    return f"fairedu export {folder} --trial {point['trial']} --point {point['point']}{consent} --to model"


def without_paths(value: Any, key: str = "") -> Any:
    """Settings that can be passed on: each file keeps its name and loses its place."""
    if isinstance(value, Mapping):
        return {
            name: None if (key, name) == ("", "out") else without_paths(entry, name) for name, entry in value.items()
        }
    if isinstance(value, str) and (key in FILE_SETTINGS or _is_rooted(value)):
        return PureWindowsPath(value).name
    return value


def _is_rooted(text: str) -> bool:
    # A Windows path splits at either kind of slash, so it reads the paths of every system.
    return text.startswith(("/", "~/", "./", "../")) or "://" in text or PureWindowsPath(text).is_absolute()
