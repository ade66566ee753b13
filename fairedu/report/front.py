"""The front: its layers of points, drawn once for print and handed as data to the page's interactive chart."""

import textwrap
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from fairedu import drawing
from fairedu.metrics.pareto import hypervolume, infer_reference
from fairedu.report import words
from fairedu.report.choices import Choices, Pick, bounds, pick
from fairedu.report.words import capital, named
from fairedu.sections import Figure, Part, Section, Table

MAX_ON_FRONT = 150
MAX_OTHERS = 1500


@dataclass(frozen=True)
class Layer:
    name: str
    kind: Literal["front", "peer", "others"]
    points: pd.DataFrame


def layers(choices: Choices, *, by_setting: bool = False) -> list[Layer]:
    fronts = {"Front": choices.front}
    if by_setting:
        fronts = choices.fronts_by
    elif not choices.aware_front.empty:
        fronts = {"Blind front": choices.front, "Group-aware front": choices.aware_front}
    elif choices.front["sensitive"].any():
        fronts = {"Group-aware front": choices.front}
    picked = [each.point.name for each in choices.all_picks]
    found = [Layer(name, "front", _thinned(rows, MAX_ON_FRONT, picked)) for name, rows in fronts.items()]
    if not by_setting:
        for name, rows in choices.peers.groupby("peer"):
            aware = " (group-aware)" if rows["sensitive"].any() and "aware" not in str(name) else ""
            found.append(Layer(f"{name}{aware}", "peer", _thinned(rows, MAX_ON_FRONT, [])))
    others = choices.points.drop([label for rows in fronts.values() for label in rows.index])
    sample = f" ({MAX_OTHERS:,} of {len(others):,})" if len(others) > MAX_OTHERS else ""
    found.append(Layer(f"Other points{sample}", "others", _thinned(others, MAX_OTHERS, picked)))
    return [layer for layer in found if len(layer.points)]


def _thinned(rows: pd.DataFrame, limit: int, keep: list[Any]) -> pd.DataFrame:
    spaced = np.linspace(0, len(rows) - 1, min(limit, len(rows))).round()
    return rows[np.isin(np.arange(len(rows)), spaced) | rows.index.isin(keep)]


def axis_title(choices: Choices, metric: str) -> str:
    better = "higher" if choices.goals.objectives[metric] == "max" else "lower"
    return f"{capital(named(metric))} ({better} is better)"


def draw(choices: Choices, shown: list[Layer], across: str, split: str, name: str, caption: str) -> Figure:
    """The first objective against `across`, or against the trial's number if there is only one."""
    up = choices.objectives[0]
    figure, axes = drawing.panel(3.3 + 0.17 * len(shown))
    x_column = f"{split}_{across}" if across else "trial"
    for index, layer in enumerate(shown):
        (x, *x_ends), (y, *y_ends) = bounds(layer.points, x_column), bounds(layer.points, f"{split}_{up}")
        label = textwrap.fill(drawing.short(layer.name, 56), 30)
        if layer.kind == "others":
            axes.plot(x, y, ".", color=drawing.GREY, markersize=3, alpha=0.5, label=label, zorder=1)
            continue
        look, is_peer = drawing.look(index), layer.kind == "peer"
        if is_peer and not across:
            axes.axhline(y[0], color=look["color"], linestyle=drawing.DASHES[index % 4], linewidth=1, label=label)
            continue
        if len(choices.objectives) == 2 and split == "val":
            axes.plot(x, y, color=look["color"], linestyle="--" if is_peer else "-", linewidth=1)
        face = "none" if is_peer else look["color"]
        axes.plot(x, y, **look, linestyle="", markersize=4.5, markerfacecolor=face, label=label)
        if not is_peer or len(x) == 1:
            faint = {"color": look["color"], "linewidth": 0.7, "alpha": 0.25}
            axes.hlines(y, *x_ends, **faint)
            axes.vlines(x, *y_ends, **faint)
    floor, y = bounds(choices.front, f"{x_column}_floor95")[0], bounds(choices.front, f"{split}_{up}")[0]
    if np.isfinite(floor).any():
        order, (bottom, top) = np.argsort(y), axes.get_ylim()
        heights = np.r_[bottom, y[order], top]
        axes.set_ylim(bottom, top)
        edge = np.pad(floor[order], 1, mode="edge")
        axes.fill_betweenx(heights, 0, edge, color=drawing.GREY, alpha=0.25, linewidth=0, label="Noise floor", zorder=0)
    axes.set(xlabel=axis_title(choices, across) if across else "Trial", ylabel=axis_title(choices, up))
    axes.set_title(capital(words.SPLITS[split]), loc="left")
    drawing.legend(figure)
    return Figure(name, caption, figure)


def figures(choices: Choices) -> list[Figure]:
    """The front for print, where the page's own chart cannot go."""
    shown, found = layers(choices), []
    for across in choices.objectives[1:] or [""]:
        for split in choices.splits:
            caption = f"Points chosen on validation, with their {words.SPLITS[split]} figures and 95% intervals."
            name = "_".join(filter(None, ["front", across if len(choices.objectives) > 2 else "", split]))
            found.append(draw(choices, shown, across, split, name, caption))
    return found


def point_table(choices: Choices, points: pd.DataFrame, splits: list[str], **naming: Any) -> pd.DataFrame:
    """A row per point: the `naming` columns, then each objective, with its interval and floor on the last split."""
    columns = {name: list(values) for name, values in naming.items()}
    for split in splits:
        for metric in choices.objectives:
            column = f"{split}_{metric}"
            value, low, high = bounds(points, column)
            columns[column] = list(value)
            if split == splits[-1] and np.isfinite(low).any():
                columns |= {f"{column}_lo": list(low), f"{column}_hi": list(high)}
            if split == splits[-1] and f"{column}_floor" in points:
                columns[f"{column}_floor"] = list(points[f"{column}_floor"])
    return pd.DataFrame(columns)


def pick_table(choices: Choices, picks: list[Pick], **naming: Any) -> pd.DataFrame:
    points = pd.DataFrame([each.point for each in picks])
    names = [capital(words.point_name(each.point)) for each in picks]
    return point_table(choices, points, [choices.split], **naming, choice=[each.title for each in picks], point=names)


def tables(choices: Choices) -> list[Part]:
    splits = choices.splits
    picks = pick_table(choices, choices.all_picks)
    found: list[Part] = [Table("choices", "The points to choose from, with 95% intervals.", picks)]
    configs = {f"trial {each.point['trial']}": words.config_of(each.point) for each in choices.all_picks}
    settings = pd.DataFrame(configs).rename_axis("setting").reset_index()
    found.append(Table("choice_settings", "The settings of those points.", settings))
    front = pd.concat([choices.front, choices.aware_front])
    if len(front) > 1:
        naming = {"trial": front["trial"], "point": front["point"]}
        naming |= {"label": front["label"]} if front["label"].notna().any() else {}
        naming |= {"group-aware": front["sensitive"]} if front["sensitive"].any() else {}
        caption = "Every useful point that no other of its kind beats on validation."
        found.append(Table("front", caption, point_table(choices, front, splits, **naming)))
    if len(choices.peers):
        names = [capital(words.point_name(point)) for _, point in choices.peers.sort_index().iterrows()]
        naming = {"method": names, "group-aware": choices.peers.sort_index()["sensitive"]}
        rows = point_table(choices, choices.peers.sort_index(), splits, **naming)
        found.append(Table("peers", "Other methods, run on the same splits.", rows))
    return found


def by_setting(choices: Choices) -> list[Section]:
    """A front for each value of the setting that the sweep compares."""
    if not any(map(len, choices.fronts_by.values())):
        return []
    goals, name = choices.goals, choices.results.settings["fronts_by"]
    reference = infer_reference(goals.losses(choices.points), goals.reference_losses)
    picks = [(value, each) for value, rows in choices.fronts_by.items() for each in pick(rows, goals)]
    trials = choices.points.groupby(name, dropna=False)["trial"].nunique()
    volumes = pd.DataFrame({"setting": list(choices.fronts_by), "trials": trials.to_numpy()})
    for split in choices.splits:
        fronts = choices.fronts_by.values()
        volumes[f"{split}_hypervolume"] = [hypervolume(goals.losses(rows, split), reference) for rows in fronts]
    across = next(iter(choices.objectives[1:]), "")
    caption = f"The validation front for each value of {name}, with {words.SPLITS[choices.split]} figures."
    rows = pick_table(choices, [each for _, each in picks], setting=[value for value, _ in picks])
    blocks: list[Part] = [
        "A search spends more trials where it does well, so a value with few trials may look worse than it is.",
        draw(choices, layers(choices, by_setting=True), across, choices.split, "fronts_by_setting", caption),
        Table("hypervolumes", "Hypervolume is the region that a front beats; more is better.", volumes),
        Table("choices_by_setting", f"The points to choose from for each value of {name}.", rows),
    ]
    return [Section(f"Fronts by {name}", blocks)]


def chart_data(choices: Choices) -> dict[str, Any]:
    """What page/front.js draws. It holds figures of whole splits only, never of a group."""
    splits = choices.splits[::-1]
    titles = {(each.point["trial"], each.point["point"]): each.title for each in choices.all_picks}
    views = {"Overall": layers(choices)}
    if choices.fronts_by:
        views[f"By {choices.results.settings['fronts_by']}"] = layers(choices, by_setting=True)
    rows = pd.concat([layer.points for view in views.values() for layer in view]).drop_duplicates(["trial", "point"])
    keys = list(zip(rows["trial"], rows["point"], strict=True))
    place = {key: index for index, key in enumerate(keys)}

    def places(points: pd.DataFrame) -> list[int]:
        return [place[key] for key in zip(points["trial"], points["point"], strict=True) if key in place]

    def compact(values: np.ndarray) -> list[float | None]:
        return [float(f"{value:.6g}") if np.isfinite(value) else None for value in values]

    def column(name: str) -> dict[str, list[float | None]]:
        parts = [*bounds(rows, name), bounds(rows, f"{name}_floor")[0], bounds(rows, f"{name}_floor95")[0]]
        return dict(zip(("value", "low", "high", "floor", "floor95"), map(compact, parts), strict=True))

    def described(index: int, layer: Layer) -> dict[str, Any]:
        look = drawing.look(index)
        marks = {"colour": look["color"], "symbol": drawing.MARKERS[look["marker"]]}
        return {"name": layer.name, "kind": layer.kind, "points": places(layer.points), **marks}

    records = rows.reindex(columns=["trial", "point", "label", "peer", "sensitive", "config"]).to_dict("records")
    folder = words.address(choices.results)
    return {
        "splits": [{"key": split, "name": capital(words.SPLITS[split])} for split in splits],
        "metrics": [
            {"key": name, "name": capital(named(name)), "axis": axis_title(choices, name)}
            for name in choices.objectives
        ],
        "reference": choices.goals.reference.get(choices.objectives[0]),
        "synthetic": choices.results.about["synthetic"],
        "views": [
            {"name": name, "layers": [described(*each) for each in enumerate(view)]} for name, view in views.items()
        ],
        "front": places(choices.front),
        "picks": [place[key] for key in titles],
        "figures": {f"{split}_{name}": column(f"{split}_{name}") for split in splits for name in choices.objectives},
        "configs": {point["trial"]: words.config_of(point) for point in records},
        "points": [
            {
                "trial": point["trial"],
                "name": capital(words.point_name(point)),
                "title": titles.get(key),
                "sensitive": point["sensitive"],
                "command": words.export_command(folder, point) if point["trial"] in choices.exportable else None,
            }
            for key, point in zip(keys, records, strict=True)
        ],
        "has_intervals": bool(rows.filter(regex="^(val|test)_.*_(se|lo)$").notna().any(axis=None)),
        "has_floor": any(f"val_{name}_floor95" in rows for name in choices.objectives[1:]),
        "exports": choices.results.model is not None,
    }
