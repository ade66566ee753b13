"""The figures of a policy report."""

import json
import re
import textwrap

import pandas as pd
from matplotlib.figure import Figure

from fairedu.drawing import COLOURS, legend, panel
from fairedu.store.small_cells import MIN_PEOPLE

LINE = 0.165
"""Inches."""
LONGEST = 6
"""The most terms that a leaf shows in the drawing."""
SOURCES = {"preparation": "Preparation", "group_shares": "Group shares", "other_covariates": "Other covariates"}


def draw_tree(rule: pd.DataFrame) -> Figure:
    """An outline that reads from top to bottom, so that a deep tree still fits a phone."""
    blocks: list[tuple[int, list[str], bool]] = []
    previous: list[str] = []
    for _, lines in rule.groupby("leaf", sort=True):
        path = json.loads(lines["conditions"].iloc[0])
        for level, condition in enumerate(path):
            if path[: level + 1] != previous[: level + 1]:
                blocks.append((level, textwrap.wrap(f"If {condition}", 56 - 4 * level), False))
        blocks.append((len(path), _leaf(lines, rule["size"].sum(), 66 - 4 * len(path)), True))
        previous = path
    height = sum(len(lines) + 0.8 for _, lines, _ in blocks)
    figure, axes = panel(LINE * height + 0.3)
    axes.set(xlim=(0, 20), ylim=(height, -0.3))
    axes.set_axis_off()
    parents: dict[int, float] = {}
    top = 0.0
    for level, lines, is_leaf in blocks:
        if level:
            axes.plot(
                [level - 0.7, level - 0.7, level - 0.1], [parents[level - 1], top + 0.5, top + 0.5], c="0.55", lw=0.8
            )
        if is_leaf:
            axes.fill_between([level, 20], top - 0.2, top + len(lines) + 0.2, color="#E8F1F8", linewidth=0)
        for offset, line in enumerate(lines):
            look = {"fontsize": 7.5, "x": level + 0.2} if is_leaf else {"fontsize": 8, "x": level, "fontweight": "bold"}
            axes.text(y=top + offset + 0.5, s=line, va="center", in_layout=False, **look)
        parents[level] = top + len(lines)
        top += len(lines) + 0.8
    return figure


def _leaf(lines: pd.DataFrame, total: int, width: int) -> list[str]:
    def share(size: int) -> str:
        return f" ({size / total:.0%})" if size >= max(MIN_PEOPLE, total / 200) else " (few)"

    if len(lines) == 1:
        return textwrap.wrap(f"Give {lines['action'].iloc[0]}{share(lines['size'].iloc[0])}", width)
    formulas = lines["formula"]
    if formulas.str.count("×").sum() > LONGEST:
        shares = ", ".join(
            action + share(size).replace(" ", "\xa0") for action, size in lines[["action", "size"]].to_numpy()
        )
        # Formulas list their strongest terms first.
        leading = [term for formula in formulas for term in re.findall(r"× (.+?)(?= [+−] \S+ ×|$)", formula)[:2]]
        terms = ", ".join(pd.Series(leading).value_counts().index[:3])
        return textwrap.wrap(f"Give {shares}, mostly by {terms}. The table has the scores that decide.", width)
    text = ["Give the action with the highest score:"]
    for action, formula, size in lines[["action", "formula", "size"]].to_numpy():
        terms = formula.replace(" × ", "\xa0×\xa0").replace(" + ", " +\xa0").replace(" − ", " −\xa0")
        text += textwrap.wrap(f"{action}{share(size)} = {terms}", width, subsequent_indent="\xa0" * 6)
    return text


def draw_sensitivity(rows: pd.DataFrame, outcome: str) -> Figure:
    figure, axes = panel(2.8)
    axes.set(xlabel="Strength of hidden confounding (odds ratio)")
    rows = rows[rows["strength"] <= max(2, 1.5 * rows.loc[rows["gain"] > 0, "strength"].max())]
    axes.plot(rows["strength"], rows["gain"], color=COLOURS[0], label="Estimate")
    axes.plot(rows["strength"], rows["gain_lo"], color=COLOURS[0], linestyle="--", label="Lower 95% limit")
    axes.axhline(0, color="0.3", linewidth=0.8)
    axes.set_ylabel(textwrap.fill(f"Least gain in {outcome}", 30))
    axes.legend()
    return figure


def draw_radius(audits: pd.DataFrame) -> Figure:
    figure, axes = panel(2.8)
    axes.set(xlabel="Audit", ylabel="Radius after the audit", xticks=audits["audit"])
    bottom = 0 * audits["radius"]
    for (source, label), colour, hatch in zip(SOURCES.items(), COLOURS, ("", "//", ".."), strict=False):
        part = audits[f"radius_{source}"]
        axes.bar(audits["audit"], part, 0.6, bottom, color=colour, hatch=hatch, edgecolor="white", label=label)
        bottom = bottom + part
    legend(figure, 3)
    return figure


def draw_tolerance(audits: pd.DataFrame) -> Figure:
    figure, axes = panel(2.8)
    axes.set(xlabel="Audit", ylabel="Outcome deviations", xticks=audits["audit"])
    number, failed = audits["audit"], audits["verdict"] == "failed"
    axes.step(number, audits["tolerance"], where="mid", color="0.2", label="Tolerance")
    axes.plot(number, audits["gap"], "o", color=COLOURS[0], label="Audited gap")
    axes.plot(number, audits["true_gap"], "s", color=COLOURS[2], fillstyle="none", label="True gap")
    axes.plot(number[failed], audits["gap"][failed], "x", color=COLOURS[1], markersize=11, label="Failed")
    axes.set_ylim(bottom=0)
    legend(figure, 4)
    return figure
