"""An exported rule's recommendation for each row of a new file."""

from pathlib import Path

import numpy as np
import pandas as pd

from fairedu.data.tables import fingerprint, options_for_new_file, read_table
from fairedu.errors import UserError
from fairedu.models.policy.rule import Rule
from fairedu.store.exported import ExportedModel


def restore(model: ExportedModel) -> Rule:
    if not model.weights:
        raise UserError("this model is a neural baseline, which is kept for comparison only; export a tree")
    return Rule.restore(model.weights, model.spec)


def predict(
    model: ExportedModel,
    source: str | Path,
    explore: float = 0.0,
    seed: int = 0,
    *,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """`explore` is the share of students who get an action at random, out of those tried on students like them."""
    if not 0 <= explore <= 1 or seed < 0:
        raise UserError(f"explore is a share from 0 to 1 and seed is 0 or more, not {explore} and {seed}")
    rule, group = restore(model), model.spec["columns"]["group"]
    kinds = rule.encoding.kinds()
    if group:
        kinds.setdefault(group, "category")
    needed = rule.columns() or list(rule.encoding.kinds())[:1]
    options = options_for_new_file(model.settings["data"], encoding=encoding, decimal=decimal, sheet=sheet)
    frame = read_table(source, kinds, options, optional=[name for name in kinds if name not in needed])
    x = rule.encoding(frame.reindex(columns=list(kinds)))
    leaves, preferred, chosen = rule.tree.leaves(x), rule.tree.choose(x), rule.choose(x)
    names = np.array(rule.action_names, dtype=object)

    explanation = _explanations(rule)[leaves, preferred]
    replaced = chosen != preferred
    explanation[replaced] += "; but " + names[preferred[replaced]] + " was never tried on such students"
    if (model.figures.get("val_gain_lo") or 0) <= 0:
        chosen = np.zeros_like(chosen)
        explanation[:] = f"the log showed no gain over {names[0]} beyond noise, so nothing else is recommended"
    # The file's content joins the seed, so that the same places in the list are not the ones explored every term.
    random = np.random.default_rng([seed, int(fingerprint(x), 16)])
    actions, chance = rule.explore(x, chosen, explore, random)
    explored = actions != chosen
    explanation[explored] = "drawn at random to explore, in place of " + names[chosen[explored]]

    table = pd.DataFrame(
        {
            "prediction": pd.array(names[actions], dtype="string"),
            "score": model.weights["gains"][leaves, actions].round(6),
            "propensity": chance.round(12),
            "explanation": pd.array(explanation, dtype="string"),
        }
    )
    unknown = rule.untried.blocked(x, len(names))[:, 0]
    table[unknown] = None
    table["reason"] = np.where(unknown, f"{names[0]} was never tried on such students, so no gain is known", "")
    table["note"] = _notes(rule, frame)
    if group in frame and group not in table:
        table.insert(0, group, frame[group].to_numpy())
    return table


def _explanations(rule: Rule) -> np.ndarray:
    """[L, A]"""
    words = np.full(rule.tree.intercepts.shape, "", dtype=object)
    for leaf, path in rule.tree.paths():
        where, formulas = " and ".join(rule.conditions(path)) or "for every student", rule.formulas(leaf)
        scores = "; ".join(f"{name} = {formula}" for name, formula in formulas.items())
        for action, name in zip(rule.tree.used(leaf), formulas, strict=True):
            words[leaf, action] = f"{where}: {name}" + (f" scores highest ({scores})" if len(formulas) > 1 else "")
    return words


def _notes(rule: Rule, frame: pd.DataFrame) -> np.ndarray:
    """Values that the rule reads but could not take as they stood."""
    notes = np.full(len(frame), "", dtype=object)
    fills = {feature.column: feature.fill for feature in rule.encoding.features if feature.kind == "number"}
    for column in rule.columns():
        missing = frame[column].isna().to_numpy()
        notes[missing] += f"; {column} is missing" + (f", taken as {fills[column]:g}" if column in fills else "")
        if column in rule.encoding.levels:
            new = ~missing & ~frame[column].isin(rule.encoding.levels[column]).to_numpy()
            notes[new] += f"; {column} '" + frame[column].to_numpy(object)[new] + "' was rare or absent in training"
    return pd.Series(notes, dtype="string").str.removeprefix("; ").to_numpy()
