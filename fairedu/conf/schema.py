"""The settings that every sweep has."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

from fairedu.space import Value

FILE_SETTINGS = ("path", "taxonomy", "mapping")
"""The data settings that name a file."""


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class Budget(Schema):
    """Totals over every run of a sweep. It ends at whichever limit comes first."""

    trials: PositiveInt | None = None
    minutes: PositiveFloat | None = None


class Workers(Schema):
    device: Literal["auto", "cpu", "gpu"] = "auto"
    """`auto` uses the GPUs of nodes that have them and the CPUs of the others."""
    limit: PositiveInt | None = None
    cpus: PositiveInt = 1
    """Cores for each CPU worker."""
    per_gpu: int = Field(default=1, ge=1, le=16)
    """Workers that share each GPU, so that packs of different shapes overlap."""
    idle_seconds: PositiveFloat = 60
    """How long a node's workers wait for work before they let the node go."""
    checkpoint_seconds: PositiveFloat = 60


class SweepSettings(Schema):
    out: str | None = None
    budget: Budget = Budget()
    workers: Workers = Workers()
    search: Literal["qlognehvi", "qehvi", "tpe", "nsga2", "sobol", "grid"] = "qlognehvi"
    batch: PositiveInt | None = None
    """Propose this many trials and wait for them all, which makes a sweep repeat exactly."""
    space: dict[str, Any]
    conditions: dict[str, dict[str, Any]] = Field(default_factory=dict)
    start: list[dict[str, Any]] = Field(default_factory=list)
    """Configurations to try first. Values outside the space are moved to the nearest inside it."""
    objectives: dict[str, Literal["min", "max"]] = Field(min_length=1)
    constraints: list[str] = Field(default_factory=list)
    fronts_by: str | None = None
    folds: PositiveInt = 1
    seeds: PositiveInt = 1
    seed: NonNegativeInt = 0
    early_stopping: bool = False
    """Give each trial a short run first, and finish only those that could reach a front."""
    short_run: dict[str, Value] = Field(default_factory=dict)
    """Hyperparameters that make a run short. It also has only the first seed."""
    peers: bool = True
    keep: Literal["front", "all"] = "front"
    """Whose weights stay on disk."""
