"""What a sweep folder says about itself, and which changes make it a different sweep."""

import hashlib
import json
import platform
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from fairedu.conf.schema import FILE_SETTINGS, SweepSettings
from fairedu.goals import Constraint, Goals
from fairedu.space import parse_space
from fairedu.store import layout
from fairedu.workload import About

Manifest = dict[str, Any]

LIBRARIES = ("fairedu", "ray", "torch", "botorch", "optuna", "numpy", "pandas", "pyarrow", "lightgbm", "scikit-learn")
# None of these changes what a trial's figures mean. The space is compared in its parsed form, and files by content.
_FREE_SETTINGS = (
    *("out", "budget", "workers", "search", "batch", "start", "early_stopping", "short_run", "peers", "keep"),
    *("space", "conditions"),
)


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def describe(name: str, model: str | None, settings: SweepSettings, about: About) -> Manifest:
    """Everything but `metrics` and the reference point, which only the built workload knows."""
    space = parse_space(settings.space, settings.conditions)
    layout.check_parameter_names(space)
    objectives = {name: aim for name, aim in settings.objectives.items() if name not in about.without}
    manifest = {
        "format_version": layout.FORMAT_VERSION,
        "name": name,
        "model": model,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions(),
        "settings": settings.model_dump(mode="json"),
        "space": space.to_json(),
        "goals": Goals(objectives, tuple(map(Constraint.parse, settings.constraints))).to_json(),
        "metrics": [],
        "about": {key: getattr(about, key) for key in ("name", "fingerprint", "synthetic", "facts")},
    }
    return json.loads(json.dumps(manifest, default=lambda number: number.item()))


def default_name(manifest: Manifest) -> str:
    settings = manifest["settings"]
    text = json.dumps([_identity(manifest), settings["search"], settings["batch"]], sort_keys=True)
    words = f"{manifest['name']} {settings.get('data', {}).get('kind', '')}"
    return "-".join([*re.findall(r"\w+", words), hashlib.sha256(text.encode()).hexdigest()[:8]])


def differences(stored: Manifest, asked: Manifest) -> list[str]:
    """Why results under one manifest cannot be mixed with results under the other."""
    before, after = _identity(stored), _identity(asked)
    # A setting that only one side knows comes from another version of fairedu; it is not a change by the user.
    keys = [key for key in before | after if (key in before and key in after) or key.startswith(("space.", "cond"))]
    return [
        f"{key} was {before.get(key, 'not set')} and is now {after.get(key, 'not set')}"
        for key in keys
        if before.get(key) != after.get(key)
    ]


def _identity(manifest: Manifest) -> dict[str, str]:
    settings = {key: value for key, value in manifest["settings"].items() if key not in _FREE_SETTINGS}
    settings["data"] = {key: value for key, value in settings.get("data", {}).items() if key not in FILE_SETTINGS}
    whole = {
        "sweep": manifest["name"] if manifest["model"] else None,
        "objectives": settings.pop("objectives"),
        "data fingerprint": manifest["about"]["fingerprint"],
        **{f"space.{name}": entry for name, entry in manifest["space"]["entries"].items()},
        **{f"conditions.{name}": entry for name, entry in manifest["space"]["conditions"].items()},
    }
    return {key: json.dumps(value, sort_keys=True) for key, value in (*whole.items(), *_leaves(settings))}


def _leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping) and not prefix:
            yield from _leaves(value, f"{key}.")
        else:
            yield prefix + key, value
