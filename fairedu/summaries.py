"""Short accounts for a terminal: of a data set, of a front, and of a sweep's progress."""

import time
from typing import Any

import numpy as np
import pandas as pd
from rich import box
from rich.table import Table

from fairedu.progress import clock, console, counts
from fairedu.store.results import Results
from fairedu.workload import About

MOST_ROWS = 12
SILENT_AFTER_SECONDS = 30


def show_data(about: About) -> None:
    lines = [about.name, *(f"{name}: {_cell(value)}" for name, value in about.facts.items())]
    console().print("\n".join(lines))
    if len(groups := about.tables.get("data_groups", pd.DataFrame())):
        show_table(groups)
    console().print(f"fingerprint: {about.fingerprint}")


def show_front(results: Results) -> None:
    front = results.front
    if front.empty:
        console().print(f"No point meets {' and '.join(map(str, results.goals.constraints)) or 'the objectives'}.")
        return
    shown = front.iloc[np.unique(np.linspace(0, len(front) - 1, MOST_ROWS).round().astype(int))]
    names = [name + ending for name in results.goals.objectives for ending in ("", "_floor")]
    figures = [f"{split}_{name}" for split in ("val", "test") for name in names]
    fronts_by = results.settings["fronts_by"]
    table = shown.reindex(columns=["trial", "label", *filter(None, [fronts_by]), *figures]).dropna(axis=1, how="all")
    part = f"{len(shown)} of its {len(front)} points" if len(shown) < len(front) else "all its points"
    data = f" on {results.about['name']}" if results.model else ""
    synthetic = " (synthetic data)" if results.about["synthetic"] and "synthetic" not in data.lower() else ""
    console().print(f"\nThe front{data}{synthetic}, {part}:")
    show_table(table.rename(columns=_heading))
    if any(name.endswith("_floor") for name in table):
        console().print("A floor is the gap that a perfectly fair model would show by chance on the same rows.")


def show_status(results: Results) -> None:
    status, trials = results.status, results.summary.drop_duplicates("trial")
    failures = trials[trials["status"] == "failed"]
    state = status.get("state", "starting")
    silence = time.time() - status.get("updated", time.time())
    if state == "running" and silence > SILENT_AFTER_SECONDS:
        state = f"silent for {clock(silence)}, so probably killed; the same command resumes it"
    ends = {end: (trials["status"] == end).sum() for end in ("failed", "stopped")}
    done = counts(ends | {"finished": len(trials), "planned": status.get("planned")})
    console().print(f"{results.name} on {results.about['name']}: {state}\n{done} in {clock(results.seconds_spent)}")
    if status.get("workers"):
        console().print(f"Workers trained for {status['training_share']:.0%} of the latest run's wall time.")
        show_table(pd.DataFrame([_worker_row(worker, state == "running") for worker in status["workers"]]))
    for error, count in failures["error"].value_counts().head(5).items():
        console().print(f"{count} failed: {error}")
    if len(failures) < len(trials):
        show_front(results)


def _worker_row(worker: dict[str, Any], running: bool) -> dict[str, str]:
    trials = worker["trials"]
    doing = f"trial {trials[0]}" if len(trials) == 1 else f"{len(trials)} trials" if trials else "idle"
    return {
        "worker": worker["name"],
        "device": "CPU" if worker["gpu"] is None else f"GPU {worker['gpu']}",
        "up": clock(worker["seconds"]),
        "busy": f"{min(1, worker['training_seconds'] / max(worker['seconds'], 1e-9)):.0%}",
        "now": doing if running and worker["present"] else "gone",
    }


def _heading(column: str) -> str:
    if column.endswith("_floor"):
        return "\nfloor"
    split, _, name = column.partition("_")
    return f"{split}\n{name}" if split in ("val", "test") else "point" if column == "label" else column


def show_table(rows: pd.DataFrame) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for name, kind in zip(rows.columns, rows.dtypes, strict=True):
        table.add_column(name, justify="right" if pd.api.types.is_numeric_dtype(kind) else "left", overflow="fold")
    for row in rows.itertuples(index=False):
        table.add_row(*map(_cell, row))
    console().print(table, soft_wrap=False)


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:.3f}" if value == 0 or 1e-3 <= abs(value) < 1e6 else f"{value:.2e}"
    return f"{value:,}" if type(value) is int and value >= 10_000 else str(value)
