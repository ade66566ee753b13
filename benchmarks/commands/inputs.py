"""Synthetic input for each model, saved as files, as a user would have it."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from fairedu.models.credentials.settings import SyntheticData
from fairedu.models.credentials.synthetic import generate
from fairedu.models.policy import simulator
from fairedu.models.rlmil.synthetic import write_cohort


class Input(NamedTuple):
    path: Path
    overrides: list[str]


def rlmil(folder: Path, students: int) -> Input:
    return Input(write_cohort(folder, students), ["data=oulad", f"data.path={folder}"])


def policy(folder: Path, students: int) -> Input:
    path, columns = folder / "log.csv", simulator.COLUMNS
    simulator.simulate(students).log().to_csv(path, index=False, float_format="%.5g")
    named = [f"data.{role}={getattr(columns, role)}" for role in ("action", "outcome")]
    listed = [f"data.{role}=[{','.join(getattr(columns, role))}]" for role in ("covariates", "sensitive", "mediators")]
    return Input(path, ["data=table", f"data.path={path}", *named, *listed])


def credentials(folder: Path, narratives: int) -> Input:
    path, taxonomy = folder / "texts.csv", folder / "taxonomy.csv"
    for table, file in zip(generate(SyntheticData(narratives=narratives)), (path, taxonomy), strict=True):
        table.to_csv(file, index=False)
    columns = ["data.sensitive=[gender,ethnicity]", "data.group=author", "model.encoder=null"]
    return Input(path, ["data=table", f"data.path={path}", f"data.taxonomy={taxonomy}", *columns])


USUAL: dict[Callable[[Path, int], Input], int] = {rlmil: 20_000, policy: 40_000, credentials: 3_000}
"""Students, or texts."""
