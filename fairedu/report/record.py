"""The sweep's own record: its data, its failures, and what is needed to run it again."""

import json
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from fairedu.drawing import short
from fairedu.report import words
from fairedu.sections import Part, Section, Table
from fairedu.store.results import Results

MAX_REASONS = 20


def overview(results: Results) -> str:
    trials = results.summary.drop_duplicates("trial")
    ends = trials["status"].map({"failed": "failed", "stopped": "stopped early"}).value_counts()
    unfinished = ", ".join(f"{count:,} {end}" for end, count in ends.items())
    settings = results.settings
    parts = [
        words.data_name(results),
        words.counted(len(trials), "trial") + (f" ({unfinished})" if unfinished else ""),
        f"{settings['search']} search",
        words.counted(settings["folds"], "fold"),
        words.counted(settings["seeds"], "seed"),
    ]
    return " · ".join(parts)


def unfinished(results: Results) -> str | None:
    if results.status.get("state", "finished") == "finished":
        return None
    return "This sweep had not finished when the report was written. It shows the trials that had."


def data(results: Results) -> list[Section]:
    blocks: list[Part] = []
    if facts := words.without_paths(results.about["facts"]):
        rows = pd.DataFrame({"fact": list(map(words.named, facts)), "value": list(map(words.cell, facts.values()))})
        blocks.append(Table("data", f"The data: {words.data_name(results)}.", rows))
    if len(groups := results.table("data_groups")):
        blocks.append(Table("data_groups", "The groups in the whole data set.", groups))
    return [Section("The data", blocks)] if blocks else []


def failures(results: Results) -> list[Section]:
    failed = pd.concat([rows.loc[rows["status"] == "failed"] for rows in (results.summary, results.peers)])
    if failed.empty:
        return [Section("Failures", ["No trial failed."])]
    failed["name"] = failed["peer"].where(failed["trial"] < 0, failed["trial"].astype(str))
    reasons = failed["error"].fillna("").map(lambda error: short(" ".join(error.split()), 300))
    rows = pd.DataFrame(
        {"reason": reason, "count": len(names), "trials": ", ".join(names[:8]) + (", …" if len(names) > 8 else "")}
        for reason, names in failed["name"].groupby(reasons)
    )
    common = rows.nlargest(MAX_REASONS, "count")
    caption = "Why trials failed" + (f": the {MAX_REASONS} commonest reasons." if len(rows) > MAX_REASONS else ".")
    return [Section("Failures", ["A failed trial counts in no figure above.", Table("failures", caption, common)])]


def rerun_command(results: Results) -> str | None:
    if results.model is None or "overrides" not in results.manifest:
        return None
    pairs = (override.partition("=") for override in results.manifest["overrides"])
    kept = [f"{key}={words.without_paths(value, key.rpartition('.')[2])}" for key, _, value in pairs if key != "out"]
    return shlex.join(["fairedu", "sweep", results.name, *kept])


def reproduction(results: Results) -> Section:
    manifest = results.manifest
    origin = {"started": manifest["created"], "data fingerprint": results.about["fingerprint"], **manifest["versions"]}
    settings = dict(_leaves(words.without_paths(results.settings)))
    text = (
        "Use these settings and versions, on data with the same fingerprint. Files are named without their folders. "
        + (
            "This search does not depend on timing, so it will try the same configurations."
            if results.settings["batch"] or results.settings["search"] in ("grid", "sobol")
            else "What this search proposes depends on which trials finish first; set batch to make it repeat exactly."
        )
    )
    return Section(
        "Reproducing this sweep",
        [
            text,
            Table("versions", "Origin and versions.", pd.DataFrame(origin.items(), columns=["item", "value"])),
            Table("settings", "Every setting.", pd.DataFrame(settings.items(), columns=["setting", "value"])),
        ],
    )


def _leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in tree.items():
        if isinstance(value, Mapping) and not prefix:
            yield from _leaves(value, f"{key}.")
        elif prefix or key != "out":
            yield prefix + key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
