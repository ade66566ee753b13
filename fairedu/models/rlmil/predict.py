"""An exported RL-MIL model on new files."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from fairedu.models.rlmil.bags import Instances
from fairedu.models.rlmil.data import load_new
from fairedu.models.rlmil.explain import Explained, explain
from fairedu.models.rlmil.features import Layout
from fairedu.models.rlmil.trained import Trained
from fairedu.store.exported import ExportedModel

DETAILED = 5
"""Instances whose values an explanation spells out. The rest of those selected follow by name."""


def predict(
    model: ExportedModel,
    source: str | Path,
    *,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """A row per enrolment, in the input's order."""
    trained = Trained.restore(model.weights, model.spec)
    options = {"encoding": encoding, "decimal": decimal, "sheet": sheet}
    bags = load_new(source, model.settings["data"], trained.layout.vocabulary, **options)
    rows = np.flatnonzero(bags.reason == "")
    columns = {"prediction": "Int8", "score": "float64", "explanation": "string", "other_instances": "string"}
    scored = pd.DataFrame(index=rows, columns=list(columns))
    if len(rows):
        in_scope = replace(
            bags, **{name: vars(bags)[name][rows] for name in ("mask", "types", "categories", "numbers")}
        )
        read = trained.reader(trained.encode(in_scope))
        explained = explain(trained.network(), read, trained.preferences[model.point])
        scored["prediction"] = explained.margins > 0
        scored["score"] = special.expit(explained.margins).round(6)
        scored["explanation"], scored["other_instances"] = _in_words(in_scope, trained.layout, explained)
    notes = _notes(bags, trained, bags.note)
    return bags.keys.join(scored.astype(columns)).assign(reason=bags.reason, note=notes)


def _notes(bags: Instances, trained: Trained, notes: np.ndarray) -> np.ndarray:
    """Adds the values that the data held only outside the training rows."""
    layout, notes = trained.layout, notes.copy()
    tokens = layout.tokens(bags)
    unmet = bags.mask & (np.sum([coder.fitted["shares"] for coder in trained.coders], axis=0) == 0)[tokens]
    names = _token_names(layout)
    for row in np.flatnonzero(unmet.any(axis=1)):
        listed = "; ".join(dict.fromkeys(names[tokens[row, unmet[row]]]))
        notes[row] = f"{notes[row]}; {listed}" if notes[row] else f"not met in training, so left out: {listed}"
    return notes


def _token_names(layout: Layout) -> np.ndarray:
    types, categories = layout.vocabulary.types, layout.vocabulary.categories
    return np.array(["", *(each.name for each in types), *(" ".join(each) for each in categories)], dtype=object)


def _in_words(bags: Instances, layout: Layout, explained: Explained) -> tuple[list[str], list[str]]:
    """Each selected instance with its effect on the log-odds of being at risk, the largest first."""
    slots, types = layout.slots(bags), bags.types

    def by_slot(values: np.ndarray) -> np.ndarray:
        own, traits = np.split(values, [slots.shape[1]], axis=1)
        placed = np.zeros(types.shape, values.dtype)
        np.put_along_axis(placed, slots, own, axis=1)
        return (placed + np.take_along_axis(traits, types, axis=1)) * bags.mask

    effects, selected = by_slot(explained.effects), by_slot(explained.selected)
    order = np.argsort(np.where(selected, -np.abs(effects), 1), axis=1, kind="stable")
    bag, rank = np.nonzero(np.take_along_axis(selected, order, axis=1))
    slot = order[bag, rank]
    names = _token_names(layout)[layout.tokens(bags)[bag, slot]]
    detailed = np.flatnonzero(rank < DETAILED)
    kinds, numbers = types[bag[detailed], slot[detailed]], bags.numbers[bag[detailed], slot[detailed]]
    for code, kind in enumerate(layout.vocabulary.types):
        if kind.fields:
            names[detailed[kinds == code]] += _values(kind.fields, kind.source, numbers[kinds == code])
    sizes = _formatted(effects[bag, slot].round(2) + 0.0, ": {:+.2f}")
    phrases, counts = (names + sizes).tolist(), selected.sum(axis=1)
    spans = list(zip((counts.cumsum() - counts).tolist(), counts.cumsum().tolist(), strict=True))
    return (
        ["; ".join(phrases[start : min(start + DETAILED, end)]) for start, end in spans],
        ["; ".join(phrases[start + DETAILED : end]) for start, end in spans],
    )


def _values(fields: tuple[str, ...], source: str, numbers: np.ndarray) -> np.ndarray:
    if source == "student":
        return _formatted(numbers[:, 0], " {:g}")
    words = np.full(len(numbers), " (", dtype=object)
    for place, name in enumerate(fields):
        words += (", " if place else "") + name + _formatted(numbers[:, place], " {:g}")
    return words + ")"


def _formatted(values: np.ndarray, pattern: str) -> np.ndarray:
    """Formats each distinct value once."""
    codes, distinct = pd.factorize(values)
    return np.array([*map(pattern.format, distinct), " unknown"], dtype=object)[codes]
