"""What a policy sweep adds to its report."""

import json

import numpy as np
import pandas as pd

from fairedu.models.policy import comparison, drawing, simulator
from fairedu.sections import Figure, Part, Section, Table
from fairedu.store.results import Results, front_mask


def sections(results: Results) -> list[Section]:
    points = results.summary[results.summary["status"] == "ok"]
    if points.empty:
        return []
    trees = points.dropna(subset="test_depth")
    if "method" in trees and (trees["method"] == "proposed").any():
        trees = trees[trees["method"] == "proposed"]
    picks = _picks(results, trees)
    trial = int(next(iter(picks.values()), points.iloc[0])["trial"])
    found = [_rules(results, picks)] if picks else []
    found += [*comparison.sections(results, points), _overlap(results, trial), _effects(results, trial)]
    if picks and (best := next(iter(picks.values())))["val_gain_lo"] > 0:
        found.append(_sensitivity(results, best))
    audits = results.table("audits")
    return [*found, _audits(audits)] if len(audits) else found


def _outcome(results: Results) -> str:
    return results.settings["data"].get("outcome", simulator.COLUMNS.outcome)


def _picks(results: Results, trees: pd.DataFrame) -> dict[str, pd.Series]:
    """Chosen on validation alone."""
    if trees.empty:
        return {}
    front = trees[front_mask(trees, results.goals)]
    front = (front if len(front) else trees).sort_values("val_gain", ascending=False, kind="stable")
    best = front.iloc[0]
    picks = {"The rule with the highest gain": best}
    for title, least in (("that keeps four fifths of that gain", 0.8), ("that still gains", 0.0)):
        useful = front[(front["val_gain_lo"] > 0) & (front["val_gain"] >= least * best["val_gain"])]
        fairer = useful[useful["val_disparity"] < min(point["val_disparity"] for point in picks.values())]
        if len(fairer):
            picks[f"The fairest rule {title}"] = fairer.loc[fairer["val_disparity"].idxmin()]
    plain = trees[(trees["test_rank"] == 0) & (trees["val_gain_lo"] > 0)]
    if (
        best["test_rank"] > 0
        and len(plain)
        and plain["val_gain"].idxmax() not in [each.name for each in picks.values()]
    ):
        picks["The best rule with one action in each leaf"] = plain.loc[plain["val_gain"].idxmax()]
    return picks


def _rules(results: Results, picks: dict[str, pd.Series]) -> Section:
    headline: str | None = None
    outcome, reference = _outcome(results), results.about["facts"]["reference action"]
    best = next(iter(picks.values()))
    if best["val_gain_lo"] <= 0:
        headline = f"These data cannot support a policy: no rule does better than {reference} for all, beyond noise."
        text = (
            f"The best rule's gain in {outcome} on validation is {_interval(best, 'val_gain')}. No rule is drawn, and "
            f"one exported from this sweep recommends {reference} for everyone. A longer log might show a gain."
        )
        return Section("The rule", [text], headline)
    blocks: list[Part] = []
    for index, (title, point) in enumerate(picks.items()):
        trial = int(point["trial"])
        text = (
            f"{title} is trial {trial}. On the test students it gives {point['test_supported']:.0%} of them something "
            f"other than {reference}, and improves {outcome} by {_interval(point, 'test_gain')} a student."
        )
        if pd.notna(point["test_disparity"]):
            text += (
                f" The largest difference in gain between two groups is {point['test_disparity']:.3g}; noise alone "
                f"would give about {point['test_disparity_floor']:.3g}."
            )
        if point["test_untried"] >= 0.005:
            text += (
                f" For {point['test_untried']:.0%} it names an action that was hardly ever tried on such students, in "
                "a way that its exceptions could not mark out. Their gain is counted as zero; do not rely on it there."
            )
        caption = f"{title}, with the share of training students who get each action."
        rule = results.table("rule", [trial])
        blocks += [text, Figure(f"rule_{index + 1}", caption, drawing.draw_tree(rule))]
        if rule["leaf"].duplicated().any():
            students = rule["conditions"].map(lambda path: " and ".join(json.loads(path)) or "all")
            scores = pd.DataFrame({"students": students, "action": rule["action"], "score": rule["formula"]})
            caption = (
                f"Trial {trial} in full: a student gets the action with the highest score. [A statement] is 1 or 0."
            )
            blocks.append(Table(f"rule_{index + 1}_scores", caption, scores))
    untried = results.table("untried", [int(best["trial"])])
    if len(untried):
        headline = "The log never tried some actions on some students, and no rule recommends them there."
        caption = (
            f"Exceptions to every rule. These students get {reference} in place of the action named; where that is "
            f"{reference} itself, no gain can be known and they get no recommendation."
        )
        blocks.append(Table("untried", caption, untried.drop(columns="trial")))
    if best["test_gain_lo"] <= 0:
        headline = f"The test set does not confirm the best rule: its gain there is {_interval(best, 'test_gain')}."
    return Section("The rule", blocks, headline)


def _interval(point: pd.Series, name: str) -> str:
    return f"{point[name]:.3g} (95% interval {point[name + '_lo']:.3g} to {point[name + '_hi']:.3g})"


def _own(results: Results, name: str, trial: int) -> pd.DataFrame:
    return results.table(name, [trial]).drop(columns="trial").dropna(axis=1, how="all")


def _overlap(results: Results, trial: int) -> Section:
    text = (
        "An action's gain can be learnt only where similar students sometimes got it and sometimes did not. The "
        "effective size is how many randomly assigned students its rows are worth. The lowest propensity is the "
        "estimated chance of getting it that 99% of students exceed."
    )
    return Section(
        "Overlap", [text, Table("overlap", "Overlap, outside the test set.", _own(results, "overlap", trial).round(3))]
    )


def _effects(results: Results, trial: int) -> Section:
    effects = _own(results, "effects", trial)
    caption = f"Each action's average effect on {_outcome(results)}, where more is better, with 95% intervals."
    blocks: list[Part] = [Table("effects", caption, effects)]
    if (effects["effect"] == "indirect").any():
        text = (
            "The indirect effect is the part that passes through the mediators. Telling it from the direct one assumes "
            "that nothing unrecorded drives both a mediator and the outcome, which not even a randomised trial ensures."
        )
        blocks.insert(0, text)
    if "true_gain" in results.metrics:
        caption = "Mean absolute error against the truth: of average effects, of each group's, and of each row's score."
        blocks.append(Table("estimators", caption, _own(results, "estimators", trial)))
    return Section("What each action does", blocks)


def _sensitivity(results: Results, best: pd.Series) -> Section:
    rows = _own(results, "sensitivity", int(best["trial"])).query("split == 'test'")
    strength = best["test_overturning_confounding"]
    amount = f"more than {strength:.0f}" if strength >= rows["strength"].max() else f"{strength:.2f}"
    lost = np.interp(0, -rows["gain_lo"], rows["strength"], right=np.inf)
    text = (
        "Doubly robust scores correct only for what the log records. To explain away the test gain of the rule with "
        f"the highest gain, an unrecorded trait would have to change a student's odds of getting an action by a factor "
        f"of {amount}"
    )
    text += f"; at {lost:.2f} the gain could no longer be told from noise." if np.isfinite(lost) else "."
    text += " If actions were assigned at random, there is no such trait."
    figure = drawing.draw_sensitivity(rows, _outcome(results))
    return Section("Hidden confounding", [text, Figure("sensitivity", "The least that the gain could be.", figure)])


def _audits(audits: pd.DataFrame) -> Section:
    text = (
        "A rule with the default settings is deployed on a new simulated cohort each term, with half of the students "
        "given an action at random. A failed audit tightens the tolerance, widens the radius and fits a new rule; a "
        "clean one relaxes both. The radius also follows the drift that each audit measures."
    )
    columns = ["audit", "term", "verdict", "gain", "gain_lo", "gain_hi", "true_gain", "gap", "gap_floor", "true_gap"]
    blocks: list[Part] = [
        text,
        Figure(
            "radius", "The ambiguity radius in standard deviations, by source of shift.", drawing.draw_radius(audits)
        ),
        Figure("tolerance", "The tolerance in force, and the largest gap in gain.", drawing.draw_tolerance(audits)),
        Table("audits", "Each audit.", audits[[*columns, "effective_size", "tolerance", "radius"]]),
    ]
    return Section("Audits in simulated deployment", blocks)
