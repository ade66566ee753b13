"""From a sweep's name and Hydra overrides to checked settings. Only this module imports Hydra."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import OmegaConf
from pydantic import BaseModel

from fairedu import models
from fairedu.conf.checking import validate
from fairedu.conf.schema import FILE_SETTINGS, SweepSettings
from fairedu.errors import UserError, hint
from fairedu.space import Choice, parse_space

# Taken as typed: Hydra's grammar refuses accents, brackets and commas, all of which occur in paths.
PATH_KEYS = ("out", "model.encoder", *(f"data.{name}" for name in FILE_SETTINGS))


def compose(name: str, overrides: Sequence[str] = ()) -> Any:
    """The `Settings` of the model that sweep `name` belongs to."""
    if name not in models.SWEEPS:
        raise UserError(f"there is no sweep called {name!r}; {hint(name, models.SWEEPS)}")
    schemas = models.part(models.SWEEPS[name], "settings")
    changes = dict(map(_parse_override, overrides))
    tree = _read_yaml(Path(str(schemas.__file__)).parent / "conf", name, changes.pop("data", None))
    if any(key.startswith("budget.") for key in changes):
        tree["budget"] = {}
    for key, value in changes.items():
        _assign(tree, key, value)
    settings = validate(schemas.Settings, tree)
    validate(schemas.Hyper, settings.short_run, "short_run.")
    return settings.model_copy(update={"space": _typed_space(settings, schemas.Hyper)})


def _parse_override(text: str) -> tuple[str, Any]:
    key, equals, raw = text.lstrip("+").partition("=")
    if not equals:
        raise UserError(f"cannot read {text!r}; settings are given as key=value")
    if key in PATH_KEYS and raw != "null" and not raw.startswith(("'", '"')):
        return key, raw
    try:
        override = OverridesParser.create().parse_override(f"{key}={raw}")
    except HydraException:
        raise UserError(
            f"cannot read {text!r}; put quotes around text with special characters: key=\"'a<b'\""
        ) from None
    if override.is_sweep_override():
        raise UserError(f"cannot read {text!r}; write choices as [a,b] and a range as {{low:1,high:4}}")
    return key, override.value()


def _read_yaml(folder: Path, name: str, data: str | None) -> dict[str, Any]:
    known = sorted(path.stem for path in (folder / "data").glob("*.yaml"))
    if data is not None and data not in known:
        raise UserError(f"{name} has no data called {data!r}; {hint(str(data), known)}")
    with hydra.initialize_config_dir(str(folder), version_base="1.3"):
        tree: Any = OmegaConf.to_container(hydra.compose(name, [f"data={data}"] if data else []), resolve=True)
    return tree


def _assign(tree: dict[str, Any], key: str, value: Any) -> None:
    """Unlike Hydra's merge, this lets a list or a value take the place of a range, and the reverse."""
    *parents, last = key.split(".")
    for parent in parents:
        if not isinstance(tree.get(parent), dict):
            tree[parent] = {}
        tree = tree[parent]
    tree[last] = value


def _typed_space(settings: SweepSettings, hyper: type[BaseModel]) -> dict[str, Any]:
    """Check every choice and both ends of every range, and give each the type that the model declares."""

    def typed(name: str, value: Any) -> Any:
        return getattr(validate(hyper, {name: value}, "space."), name)

    entries: dict[str, Any] = {}
    for name, parameter in parse_space(settings.space, settings.conditions).parameters.items():
        if isinstance(parameter, Choice):
            entries[name] = [typed(name, value) for value in parameter.values]
        else:
            entries[name] = {
                "low": typed(name, parameter.low),
                "high": typed(name, parameter.high),
                "log": parameter.log,
            }
    return entries
