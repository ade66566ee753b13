"""`fairedu audit`: an exported rule against a fresh log, with the history kept in the model's folder."""

import json
import shlex
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock

from fairedu.data.splits import MIN_ROWS, row_keys
from fairedu.data.tables import FileOptions, Kind, fingerprint, options_for_new_file, read_table, refuse
from fairedu.errors import UserError
from fairedu.metrics.groups import Groups
from fairedu.models.policy import data
from fairedu.models.policy.monitoring import SOURCES, Baseline, Finding, FreshLog, Limits, examine, record
from fairedu.models.policy.nuisance import Task, cross_fit, smallest_leaf
from fairedu.models.policy.predict import restore
from fairedu.models.policy.rule import Rule
from fairedu.models.policy.settings import Columns, Hyper, Model
from fairedu.store.exported import ExportedModel
from fairedu.store.small_cells import MIN_PEOPLE
from fairedu.workload import Compute

HISTORY = "audits.json"
VERDICTS = {
    "clean": "the largest gap is within the tolerance",
    "inconclusive": "this log is too noisy to tell whether the largest gap is within the tolerance",
    "failed": "the largest gap exceeds the tolerance by more than noise",
}


def audit(
    model: ExportedModel, log: str, *, encoding: str | None = None, decimal: str | None = None, sheet: str | None = None
) -> str:
    """The findings as text. A log that was audited before is reported again, and moves no limit twice."""
    rule, baseline, columns = restore(model), Baseline(**model.spec["baseline"]), Columns(**model.spec["columns"])
    settings = Model(**model.settings["model"])
    options = options_for_new_file(model.settings["data"], encoding=encoding, decimal=decimal, sheet=sheet)
    fresh, columns, remarks = _read(log, options, rule, columns, settings)
    content = fingerprint(fresh.x, fresh.actions, fresh.outcome, fresh.chance, fresh.groups.codes)
    first = Limits(Hyper.model_validate(model.config).tolerance, settings.radius)
    path = model.folder / HISTORY
    with FileLock(path.with_suffix(".lock")):
        history = json.loads(path.read_bytes()) if path.exists() else []
        earlier = next((index for index, row in enumerate(history) if row["fingerprint"] == content), len(history))
        limits = _next_limits(history[earlier - 1]) if earlier else first
        finding = examine(rule, baseline, fresh, limits.tolerance, settings)
        if earlier < len(history):
            remarks.append(f"This log was audited before, as audit {earlier + 1}, so the history is unchanged.")
        else:
            row = record(earlier + 1, finding, limits, limits.after(finding.verdict, finding.distance, first, settings))
            row = {name: None if pd.isna(value) else value for name, value in row.items()}
            history.append(row | {"log": Path(log).name, "rows": len(fresh.x), "fingerprint": content})
            path.with_suffix(".tmp").write_text(json.dumps(history, indent=1), encoding="utf-8")
            path.with_suffix(".tmp").replace(path)
    unit = f"standard deviations of {columns.outcome}" if settings.criterion == "gain" else "of the students"
    paragraphs = [*_findings(finding, history[earlier], rule, columns, unit), *remarks, _history(history)]
    if finding.verdict == "failed":
        command = _command(model, columns, log, _next_limits(history[earlier]))
        paragraphs.append(
            f"The exported rule is unchanged. To search again from it, under the new limits:\n  {command}"
        )
    return "\n\n".join(paragraphs)


def _read(
    log: str, options: FileOptions, rule: Rule, columns: Columns, settings: Model
) -> tuple[FreshLog, Columns, list[str]]:
    """The log, the columns that it turned out to have, and remarks for the reader."""
    action_columns, propensity_columns = (
        [columns.action, "prediction"],
        [columns.propensity or "propensity", "propensity"],
    )
    optional: dict[str, Kind] = dict.fromkeys([*action_columns, *filter(None, [columns.group])], "category")
    optional |= dict.fromkeys([*propensity_columns, *columns.mediators], "number")
    needed: dict[str, Kind] = dict.fromkeys(columns.sensitive, "category")
    needed |= rule.encoding.kinds() | {columns.outcome: "number"}
    frame = read_table(log, optional | needed, options, optional=optional.keys() - needed.keys())
    action = next((name for name in action_columns if name in frame), None)
    if action is None:
        raise UserError(f"{log} has no column {columns.action} or prediction to say which action each student got")
    propensity = next((name for name in propensity_columns if name in frame), None)
    remarks = []
    complete = frame[[action, columns.outcome]].notna().all(axis=1)
    if complete.sum() < 4 * MIN_ROWS:
        raise UserError(f"{log} has {complete.sum()} rows with both an action and an outcome, too few to audit")
    if not complete.all():
        remarks.append(f"{(~complete).sum():,} rows with no action or no outcome were left out.")
    frame = frame[complete]
    taken = frame[action].astype("string")
    refuse(frame, action, ~taken.isin(rule.action_names), f"is not one of the actions {', '.join(rule.action_names)}")
    actions = pd.Index(rule.action_names).get_indexer(taken)
    if propensity == "propensity" and "prediction" in frame and (frame["prediction"].astype("string") != taken).any():
        remarks.append("Some students did not get the action predicted, so the recorded propensities do not apply.")
        propensity = None

    x, groups = rule.encoding(frame), Groups.of(frame[columns.sensitive], columns.min_share)
    group = columns.group if columns.group in frame else None
    if group:
        refuse(frame, group, frame[group].isna(), "cannot say which rows belong together")
    clusters = pd.factorize(frame[group], sort=True)[0] if group else row_keys(frame[list(rule.encoding.kinds())])
    if propensity:
        data.check_propensity(frame, propensity)
        chance = frame[propensity].to_numpy(float)
    else:
        remarks.append("Propensities were estimated, which assumes that the log records what drove each action.")
        inputs = np.c_[x, groups.membership(), np.eye(len(rule.action_names))[rule.choose(x)]]
        task, rows = Task(inputs, actions, len(rule.action_names), [], smallest_leaf(clusters)), np.arange(len(x))
        chance = cross_fit(task, rows, clusters, 0, Compute())[0][rows, actions].clip(settings.min_propensity)
    outcome = frame[columns.outcome].to_numpy(float) * (1 if columns.better == "higher" else -1)
    mediators = [name for name in columns.mediators if name in frame]
    found = {"action": action, "propensity": propensity, "group": group, "mediators": mediators, "engagement": None}
    return FreshLog(x, actions, outcome, chance, groups, clusters), columns.model_copy(update=found), remarks


def _next_limits(row: dict[str, Any]) -> Limits:
    return Limits(row["next_tolerance"], row["next_radius"])


def _findings(finding: Finding, row: dict[str, Any], rule: Rule, columns: Columns, unit: str) -> list[str]:
    figures = finding.figures
    lines = [
        f"Gain in {columns.outcome} over {rule.action_names[0]}: {figures['gain']:.3g} (95% interval "
        f"{figures['gain_lo']:.3g} to {figures['gain_hi']:.3g}; effective size {figures['effective_size']:,.0f})."
    ]
    if figures["gain_lo"] <= 0:
        lines.append("This log shows no gain beyond noise.")
    if np.isfinite(figures["gap"]):
        lines.append(
            f"Largest gap: {figures['gap']:.3f} {unit}, against a tolerance of {row['tolerance']:.3f}; "
            f"noise alone would give about {figures['gap_floor']:.3f}."
        )
    drift = ", ".join(f"{name.replace('_', ' ')} {finding.drift[name]:.3f}" for name in SOURCES)
    lines.append(f"The students have moved by at least {finding.distance:.3f} standard deviations: {drift}.")
    lines.append(f"From now on the tolerance is {row['next_tolerance']:.3f} and the radius {row['next_radius']:.3f}.")
    groups = finding.groups
    shown = groups[groups.get("people", groups["size"]) >= MIN_PEOPLE].round({"effective_size": 0})
    verdict = VERDICTS[finding.verdict] if len(groups) else "there are no groups to compare"
    return [
        f"Audit {row['audit']}: {finding.verdict}; {verdict}.",
        "\n".join(lines),
        *[_text(shown)] * bool(len(shown)),
    ]


def _history(history: list[dict[str, Any]]) -> str:
    names = ["audit", "log", "rows", "verdict", "gain", "gap", "tolerance", "radius"]
    return "History\n" + _text(pd.DataFrame(history)[names])


def _text(table: pd.DataFrame) -> str:
    return table.to_string(index=False, na_rep="-", float_format="{:.4g}".format)


def _command(model: ExportedModel, columns: Columns, log: str, limits: Limits) -> str:
    def literal(value: Any) -> str:
        if isinstance(value, list):
            return f"[{','.join(map(literal, value))}]"
        return "'" + value.replace("'", "\\'") + "'" if isinstance(value, str) else json.dumps(value)

    searched = ("depth", "rank", "root_split", "left_split", "right_split", "root_shift", "caution", "penalty")
    start = ",".join(f"{name}:{literal(value)}" for name, value in model.config.items() if name in searched)
    told = columns.model_dump(exclude_defaults=True) | {"reference_action": model.spec["actions"][0]}
    told |= options_for_new_file(model.settings["data"]).model_dump(exclude_defaults=True)
    fixed = Model(**model.settings["model"] | {"radius": round(limits.radius, 4)}).model_dump(exclude_defaults=True)
    overrides = [
        "data=table",
        f"data.path={log}",
        *(f"data.{name}={literal(value)}" for name, value in told.items()),
        *(f"model.{name}={literal(value)}" for name, value in fixed.items()),
        f"space.tolerance={limits.tolerance:.4g}",
        f"start=[{{{start}}}]",
    ]
    quoted = [f'"{text}"' if "'" in text and not set(text) & set('"$`\\!') else shlex.quote(text) for text in overrides]
    return "fairedu sweep policy_pareto " + " ".join(quoted)
