"""How the search went: progress, the settings that mattered, and learning curves."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection

from fairedu import drawing
from fairedu.metrics.pareto import hypervolume, infer_reference, is_on_front
from fairedu.report import words
from fairedu.report.choices import Choices, is_useful
from fairedu.report.words import capital, named
from fairedu.sections import Figure, Part, Section
from fairedu.space import Choice, Parameter

MIN_TRIALS = 12
"""With fewer, a forest's importances are mostly chance."""
MAX_TRIALS = 1000
MAX_LINES = 300
MAX_CURVES = 6
MOMENTS = 200


def sections(choices: Choices) -> list[Section]:
    found = []
    if choices.points["trial"].nunique() > 1:
        found.append(Section("How the search went", [_draw_progress(choices), *_settings(choices)]))
    if curves := _draw_curves(choices):
        found.append(Section("Learning curves", list(curves)))
    return found


def progress(choices: Choices) -> pd.DataFrame:
    """At each `elapsed` second, the `value` reached: the hypervolume, or a lone objective's best."""
    goals, points = choices.goals, choices.points.sort_values("elapsed")
    losses = goals.losses(points)
    losses[~(goals.violations(points) <= 0).all(axis=1)] = np.nan
    reference = infer_reference(losses, goals.reference_losses)
    elapsed = points["elapsed"].to_numpy()
    moments = np.unique(elapsed[np.linspace(0, len(elapsed) - 1, MOMENTS).astype(int)])
    front, values = losses[:0], []
    for arrived in np.split(losses, np.searchsorted(elapsed, moments, side="right"))[:-1]:
        front = np.concatenate([front, arrived])
        front = front[is_on_front(front)]
        best = front[0, 0] * goals.signs[0] if len(front) else np.nan
        values.append(hypervolume(front, reference) if len(reference) > 1 else best)
    return pd.DataFrame({"elapsed": moments, "value": values})


def _draw_progress(choices: Choices) -> Figure:
    reached = progress(choices)
    unit, seconds = ("Minutes", 60) if reached["elapsed"].max() > 180 else ("Seconds", 1)
    name = "Hypervolume" if len(choices.objectives) > 1 else f"Best {named(choices.objectives[0])}"
    figure, axes = drawing.panel(2.6)
    axes.plot(reached["elapsed"] / seconds, reached["value"], drawstyle="steps-post", marker="o", markevery=[-1])
    axes.set(xlabel=f"{unit} of searching", ylabel=f"{name}, validation", xlim=(0, None))
    meaning = " is the size of the region that the front beats" if len(choices.objectives) > 1 else " so far"
    is_grid = choices.results.settings["search"] == "grid"
    advice = "" if is_grid else " If the line is still moving, more trials would help."
    return Figure("progress", f"{name}{meaning}.{advice}", figure)


def trial_table(choices: Choices) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row per trial: its varied settings on a scale from 0 to 1, and the best it reached on each objective."""
    goals, points = choices.goals, choices.points
    useful = pd.Series(is_useful(points, goals), points.index)
    points = points[useful | ~useful.groupby(points["trial"]).transform("any")]
    losses = pd.DataFrame(goals.losses(points), points["trial"], choices.objectives).groupby("trial").min()
    trials = points.drop_duplicates("trial").set_index("trial").loc[losses.index]
    parameters = choices.results.space.parameters
    varied = {name: _scaled(trials[name], each) for name, each in parameters.items() if trials[name].nunique() > 1}
    return pd.DataFrame(varied, losses.index), losses * goals.signs


def _scaled(values: pd.Series, parameter: Parameter) -> pd.Series:
    if isinstance(parameter, Choice):
        # A column that mixes kinds of value is stored as text.
        places = {
            key: index / (len(parameter.values) - 1)
            for index, value in enumerate(parameter.values)
            for key in (value, str(value))
        }
        return values.astype(object).map(places).astype(float)
    warp = np.log if parameter.log else np.asarray
    return (warp(values.astype(float)) - warp(parameter.low)) / (warp(parameter.high) - warp(parameter.low))


def importance(settings: pd.DataFrame, target: pd.Series) -> tuple[np.ndarray, float]:
    """Each setting's share of a random forest's permutation importance, and the forest's out-of-bag R²."""
    from sklearn.ensemble import RandomForestRegressor

    random = np.random.default_rng(0)
    # Ranks, so that one diverged trial does not decide everything.
    inputs, ranks = settings.to_numpy(copy=True), target.rank().to_numpy()
    for column in inputs.T:
        # Left blank, an inactive setting would stand in for the choice that switches it off.
        blank = np.isnan(column)
        column[blank] = random.choice(column[~blank] if not blank.all() else [0.0], blank.sum())
    forest = RandomForestRegressor(48, min_samples_leaf=2, oob_score=True, random_state=0).fit(inputs, ranks)
    repeats = np.tile(inputs, (max(1, 400 // len(inputs)), 1))
    shuffled = np.repeat(repeats[None], inputs.shape[1], axis=0)
    for index, copy in enumerate(shuffled):
        copy[:, index] = random.permutation(copy[:, index])
    moved = forest.predict(np.concatenate(shuffled)).reshape(len(shuffled), -1) - forest.predict(repeats)
    effects = (moved**2).mean(axis=1)
    return effects / (effects.sum() or 1), forest.oob_score_ if target.nunique() > 1 else 0.0


def _settings(choices: Choices) -> list[Part]:
    settings, reached = trial_table(choices)
    if not len(settings.columns):
        return []
    if len(settings) < MIN_TRIALS:
        note = f"Which settings matter can be estimated once {MIN_TRIALS} trials have succeeded."
        return [note, _draw_parallel(choices, settings, reached, list(settings))]
    sample = settings.sample(min(len(settings), MAX_TRIALS), random_state=0)
    fitted = {name: importance(sample, reached.loc[sample.index, name]) for name in choices.objectives}
    shares = pd.DataFrame({name: share for name, (share, _) in fitted.items()}, settings.columns)
    shares = shares.loc[shares.sum(axis=1).sort_values(ascending=False).index].head(20)
    figure, axes = drawing.panel(max(2.6, 1.1 + 0.1 * (1 + len(fitted)) * len(shares)))
    for index, name in enumerate(shares):
        height, colour = 0.8 / len(fitted), drawing.look(index)["color"]
        places = np.arange(len(shares)) + height * (index + 0.5) - 0.4
        hatch = ("", "////", "....", "xxxx")[index % 4]
        axes.barh(
            places, shares[name], height, color=colour, hatch=hatch, edgecolor="white", label=capital(named(name))
        )
    axes.set_yticks(range(len(shares)), [drawing.short(name, 24) for name in shares.index])
    axes.set(xlabel="Share of importance", ylim=(len(shares) - 0.5, -0.5))
    axes.grid(False, axis="y")
    drawing.legend(figure)
    explained = words.listed(f"{max(score, 0):.0%} for {named(name)}" for name, (_, score) in fitted.items())
    caption = (
        f"Which settings matter, by a random forest's permutation importance. Of the differences between trials, "
        f"the forest explains {explained}; where that is low, the bars mean little."
    )
    return [Figure("importance", caption, figure), _draw_parallel(choices, settings, reached, list(shares.index))]


def _draw_parallel(choices: Choices, settings: pd.DataFrame, reached: pd.DataFrame, order: list[str]) -> Figure:
    order = order[:8]
    extent = (reached.max() - reached.min()).replace(0, 1)
    lines = pd.concat([settings[order].fillna(-0.12), (reached - reached.min()) / extent], axis=1)
    places = np.arange(lines.shape[1])
    figure, axes = drawing.panel(3.4, min(9.0, max(drawing.WIDTH, 0.95 * len(places))))
    sample = lines.sample(min(len(lines), MAX_LINES), random_state=0).to_numpy()
    segments = list(np.stack(np.broadcast_arrays(places, sample), axis=-1))
    axes.add_collection(LineCollection(segments, colors=drawing.GREY, linewidths=0.6, alpha=0.4))
    titles: dict[int, list[str]] = {}
    for each in choices.shown:
        titles.setdefault(each.point["trial"], []).append(each.title)
    for index, (trial, names) in enumerate(titles.items()):
        label = f"Trial {trial}: {drawing.short(', '.join(names).lower())}"
        axes.plot(places, lines.loc[trial], **drawing.look(index), markersize=4, label=label)
    marks = [_marks(choices.results.space.parameters[name], settings[name].isna().any()) for name in order]
    marks += [{0: words.number(reached[name].min()), 1: words.number(reached[name].max())} for name in reached]
    backing = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 0.8}
    for place, labels in zip(places, marks, strict=True):
        axes.plot([place, place], [0, 1], color="#444444", linewidth=0.8, zorder=1)
        for height, label in labels.items():
            axes.text(place + 0.07, height, drawing.short(label, 14), fontsize=7, va="center", bbox=backing)
    names = [*order, *(f"best {named(name)}" for name in reached)]
    axes.set_xticks(places, [drawing.short(name, 24) for name in names], fontsize=8, rotation=20, ha="right")
    axes.set(yticks=[], xlim=(-0.2, places[-1] + 0.6), ylim=(-0.18, 1.06))
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.grid(False)
    drawing.legend(figure, 3 if len(places) > 7 else 1)
    caption = "Parallel coordinates: each line is a trial, from its settings to the best it reached on validation."
    return Figure("parallel_coordinates", caption, figure)


def _marks(parameter: Parameter, sometimes_inactive: bool) -> dict[float, str]:
    values = parameter.values if isinstance(parameter, Choice) else (parameter.low, parameter.high)
    marks = {index / (len(values) - 1): words.setting(value) for index, value in enumerate(values)}
    return dict(list(marks.items())[:: 1 + len(marks) // 12]) | ({-0.12: "unused"} if sometimes_inactive else {})


def _draw_curves(choices: Choices) -> list[Figure]:
    trials = list(dict.fromkeys(int(each.point["trial"]) for each in choices.shown))
    curves = choices.results.table("curves", trials)
    found = []
    for name in [] if curves.empty else curves["name"].unique()[:MAX_CURVES]:
        figure, axes = drawing.panel(2.5)
        for index, trial in enumerate(trials):
            rows = curves[(curves["trial"] == trial) & (curves["name"] == name)]
            steps = (
                rows.groupby("step")["value"].agg(["mean", "min", "max"]).iloc[:: 1 + len(rows["step"].unique()) // 500]
            )
            if len(steps):
                look: dict[str, Any] = drawing.look(index) | {
                    "linestyle": drawing.DASHES[index % 4],
                    "markevery": [-1],
                    "markersize": 4,
                }
                axes.plot(steps.index, steps["mean"], **look, label=f"Trial {trial}")
                axes.fill_between(steps.index, steps["min"], steps["max"], color=look["color"], alpha=0.15, linewidth=0)
        axes.set(xlabel="Step", ylabel=capital(named(name)))
        drawing.legend(figure, 4)
        caption = f"{capital(named(name))} during training: the mean over seeds and folds, and their range."
        found.append(Figure(f"curve_{name}", caption, figure))
    return found
