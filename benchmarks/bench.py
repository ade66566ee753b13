"""What the parts of `make bench` share: their options, a place for finished work, and the page that they fill."""

import json
import os
import platform
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import psutil

from fairedu.store.manifest import versions

PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"


@dataclass(frozen=True)
class Bench:
    work: Path
    """Sweeps and finished measurements stay here, so that an interrupted run resumes."""
    oulad: Path | None = None
    """With none, OULAD is downloaded."""
    quick: bool = False
    """Tiny sizes and synthetic data, to see that everything runs."""

    @property
    def cohort(self) -> list[str]:
        """The overrides that give an RL-MIL sweep its data."""
        if self.quick:
            return ["data.students=500"]
        return ["data=oulad", *([f"data.path={self.oulad}"] if self.oulad else [])]

    def kept(self, name: str, measure: Callable[[], Any]) -> Any:
        path = self.work / f"{name}.json"
        if not path.exists():
            measured = json.dumps(measure())
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(measured)
        return json.loads(path.read_text())


def table(rows: pd.DataFrame | list[dict[str, Any]]) -> str:
    rows = pd.DataFrame(rows).fillna("")
    lines = [rows.columns, ["---"] * rows.shape[1], *rows.to_numpy()]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def machine() -> str:
    described = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", described.read_text()) if described.exists() else None
    memory, libraries = psutil.virtual_memory().total / 2**30, versions()
    used = ", ".join(f"{name} {libraries[name]}" for name in ("python", "ray", "torch", "botorch", "optuna"))
    return f"{os.cpu_count()} cores of {named[1] if named else platform.processor()}, {memory:.0f} GB; {used}"


def publish(part: str, figures: str, page: Path = PAGE) -> None:
    """Replace what stands between the part's two marks."""
    before, opening, rest = page.read_text(encoding="utf-8").partition(f"<!-- {part} -->\n")
    _, closing, after = rest.partition("<!-- end -->")
    if not closing:
        raise ValueError(f"{page} has no place for {part}")
    page.write_text(f"{before}{opening}{figures}\n\n*{machine()}.*\n{closing}{after}", encoding="utf-8")
