"""How the chosen models treat each group."""

import numpy as np
import pandas as pd

from fairedu import drawing
from fairedu.report import words
from fairedu.report.choices import Choices, bounds
from fairedu.report.tables import suppressed
from fairedu.sections import Figure, Section, Table
from fairedu.store.results import Results
from fairedu.store.small_cells import MIN_PEOPLE, is_small

MAX_DRAWN = 40
MAX_RATES = 4
HIDING = f"A figure is left out if it is undefined or rests on fewer than {MIN_PEOPLE} people."


def rates_of(results: Results, point: pd.Series, split: str) -> pd.DataFrame:
    """A row per group, not yet suppressed."""
    rows = results.table("groups", [int(point["trial"])])
    if rows.empty:
        return rows
    rows = rows[(rows["point"] == point["point"]) & (rows["split"] == split)]
    return rows.drop(columns=["trial", "point", "split"]).reset_index(drop=True)


def sections(choices: Choices) -> list[Section]:
    found = {each.title: rates_of(choices.results, each.point, choices.split) for each in choices.shown}
    found = {title: rows for title, rows in found.items() if len(rows)}
    if not found:
        return []
    first = suppressed(next(iter(found.values())))
    rates = [
        name
        for name in first.columns.drop(["attribute", "group", "size", "people"], errors="ignore")
        if pd.api.types.infer_dtype(first[name]) == "floating" and not name.endswith(("_lo", "_hi", "_se"))
    ]
    where = f"on {words.SPLITS[choices.split]} data"
    drawn = [_draw(found, rate, where) for rate in rates[:MAX_RATES] if first[rate].notna().any()]
    table = pd.concat(found, names=["choice", None]).reset_index(level=0)
    text = f"Lines are 95% intervals, which are wider for smaller groups; each size is in brackets. {HIDING}"
    return [
        Section(
            "Rates per group", [text, *drawn, Table("groups", f"Rates per group {where}, with 95% intervals.", table)]
        )
    ]


def _draw(found: dict[str, pd.DataFrame], rate: str, where: str) -> Figure:
    keys = ["attribute", "group"]
    first = next(iter(found.values()))
    large = first[~is_small(first)].nlargest(MAX_DRAWN, "size").sort_index()
    # Each attribute gets a line of its own, above its groups.
    starts = (large["attribute"] != large["attribute"].shift()).to_numpy(bool, na_value=True)
    places = np.arange(len(large)) + starts.cumsum()
    figure, axes = drawing.panel(1.2 + 0.22 * (places[-1] + 1))
    for index, (title, rows) in enumerate(found.items()):
        value, low, high = bounds(large[keys].merge(suppressed(rows).drop_duplicates(keys), how="left"), rate)
        heights, look = places + 0.24 * (index - (len(found) - 1) / 2), drawing.look(index)
        axes.hlines(heights, low, high, color=look["color"], linewidth=0.9)
        axes.plot(value, heights, **look, linestyle="", markersize=3.5, label=drawing.short(title))
    names = [f"{drawing.short(str(group), 24)} ({size:,.0f})" for group, size in large[["group", "size"]].to_numpy()]
    headings = [drawing.short(str(name), 24) for name in large["attribute"][starts]]
    axes.set_yticks([*places, *(places[starts] - 1)], [*names, *headings], fontsize=8)
    for label in axes.get_yticklabels()[len(names) :]:
        label.set_fontweight("bold")
    axes.set(ylim=(places[-1] + 0.7, -0.5), xlabel=words.capital(words.named(rate)))
    axes.tick_params(axis="y", length=0)
    axes.grid(False, axis="y")
    for place in places[::2]:
        axes.axhspan(place - 0.5, place + 0.5, color="#F3F5F7", linewidth=0, zorder=0)
    drawing.legend(figure)
    left_out = f" Only the {len(large)} largest of {len(first)} groups are drawn." if len(large) < len(first) else ""
    return Figure(f"groups_{rate}", f"{words.capital(words.named(rate))} per group {where}.{left_out}", figure)
