"""The built-in models. Each is a package with the same parts, imported only when a command needs them.

settings   `Settings`, a `SweepSettings` with typed `data` and `model`; `Hyper`, the parameters a space may name
data       `load(settings)`: the parsed input, with an `about`; imports neither torch nor Ray
workload   `build(settings, data, compute)`: a `Workload`
report     `sections(results)`: a list of `Section`, from stored results alone; imports neither torch nor Ray
predict    `predict(model, source, **options)`: a DataFrame
card       `INTENDED_USE` and `LIMITS`, for the model card; imports neither torch nor Ray
conf/      a YAML file per sweep, and the `data` group
"""

from importlib import import_module
from types import ModuleType

from fairedu.errors import UserError, hint

MODELS = ("rlmil", "policy", "credentials")
SWEEPS = {f"{model}_{kind}": model for model in MODELS for kind in ("pareto", "grid")}


def part(model: str, name: str) -> ModuleType:
    # Stored files name their model, so only known names may reach an import.
    if model not in MODELS:
        raise UserError(f"there is no model called {model!r}; {hint(model, MODELS)}")
    return import_module(f"{__name__}.{model}.{name}")
