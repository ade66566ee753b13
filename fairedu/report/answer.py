"""The top of the report: what to choose, what it costs, and whether the difference is real."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairedu.goals import Goals
from fairedu.metrics.uncertainty import LEVEL
from fairedu.report import words
from fairedu.report.choices import AWARE, KNEE, Choices, Pick, figure_of, is_useful, pick, same, useful_front
from fairedu.report.differences import Difference, differences
from fairedu.report.words import capital, named, number, point_name
from fairedu.sections import Part, Section, Table


@dataclass(frozen=True)
class Card:
    title: str
    point: str
    figures: list[tuple[str, str, str]]
    """Each objective's name, value and interval."""
    sentences: list[str]
    settings: str
    command: str | None


@dataclass(frozen=True)
class Answer:
    lead: list[str]
    cards: list[Card]
    notes: list[str]
    evidence: list[Section]


class Contest(NamedTuple):
    ours: pd.Series
    other: pd.Series
    found: list[Difference]


def answer(choices: Choices) -> Answer:
    if choices.points.empty:
        return Answer([best_in_words(choices)], [], [], [])
    # The group-aware front is worth its price, if at all, at its fair end.
    aware = choices.aware_picks[-1:]
    best = choices.shown[0].point
    own = _contests(choices, [(each.point, best) for each in choices.all_picks[1:]])
    rivals = _contests(choices, [(choices.match(rival), rival) for rival in _rivals(choices)])
    lead = _lead(choices, own[: len(choices.shown) - 1])
    lead += [
        "Those read no protected attribute when predicting. Among group-aware models, which do, the "
        f"{_subject(each, choices)} has, against the first choice, {_changes(own[-1].found)}."
        for each in aware
    ]
    notes = [_standing(choices.goals, rivals)] if rivals else []
    notes.append(" ".join(filter(None, [_method(choices), *map(words.MEANINGS.get, choices.objectives)])))
    cards = [_card(choices, each) for each in (*choices.shown, *aware)]
    return Answer(lead, cards, notes, _evidence(choices, own, rivals))


def _contests(choices: Choices, pairs: list[tuple[pd.Series, pd.Series]]) -> list[Contest]:
    return [Contest(*pair, found) for pair, found in zip(pairs, differences(choices, pairs), strict=True)]


def floor_sentence(point: pd.Series, split: str, metric: str) -> str | None:
    value, floor, limit = (point.get(f"{split}_{metric}{end}", np.nan) for end in ("", "_floor", "_floor95"))
    if pd.isna(limit) or pd.isna(value):
        return None
    chance = f"a perfectly fair model would show {number(floor)} by chance, and rarely over {number(limit)}"
    if value > limit:
        return f"Its {named(metric)} is beyond noise: {chance}."
    return f"Its {named(metric)} cannot be told from noise: {chance}. That does not prove it fair."


def reference_words(goals: Goals) -> str:
    known = [f"{named(name)} {number(goals.reference[name])}" for name in goals.objectives if name in goals.reference]
    return f"the reference at which a model is worth nothing ({', '.join(known)})"


def best_in_words(choices: Choices) -> str:
    goals = choices.goals
    if choices.points.empty:
        return "No trial has finished yet." if choices.results.summary.empty else "No trial has succeeded."
    if not choices.picks:
        if is_useful(choices.points, goals).any():
            return f"No useful model meets the constraints ({', '.join(map(str, goals.constraints))})."
        return f"No model is useful: on validation, none clearly beats {reference_words(goals)}."
    best = choices.picks[0]
    figures = [f"{named(name)} {number(best.point[f'{choices.split}_{name}'])}" for name in choices.objectives]
    rows = "on the test set" if choices.split == "test" else "on validation"
    return f"The {_subject(best, choices)} has {words.listed(figures)} {rows}."


def _lead(choices: Choices, costs: list[Contest]) -> list[str]:
    best = best_in_words(choices)
    if len(choices.objectives) == 1 or not choices.picks:
        return [best]
    if not costs:
        return [f"{best} On validation no other useful one beats it on any objective: the sweep found no trade-off."]
    others = [
        f"{'Against that, the' if each is choices.picks[1] else 'The'} {_subject(each, choices)} has "
        f"{_changes(contest.found)}."
        for each, contest in zip(choices.picks[1:], costs, strict=True)
    ]
    is_known = all(np.isfinite(each.p) for contest in costs for each in contest.found)
    if is_known and not any(-1 in _clear_signs(choices.goals, contest) for contest in costs):
        others.append("None of that is an advantage beyond noise.")
    return [best, " ".join(others)]


def _subject(choice: Pick, choices: Choices) -> str:
    title = choice.title.removesuffix(AWARE).partition(" · ")[0]
    noun = "policy" if choices.results.model == "policy" else "model"
    if title == KNEE:
        return "knee, the most even compromise,"
    lowered = title[0].lower() + title[1:]
    if title.startswith(("Highest", "Lowest")):
        return f"{noun} with the {lowered}"
    return f"{noun} that is {lowered}" if " under " in title else f"{lowered} {noun}"


def _changes(found: list[Difference]) -> str:
    def change(each: Difference) -> str:
        if np.isnan(each.value):
            return f"no known {named(each.metric)}"
        direction = "higher" if each.value > 0 else "lower"
        size = number(abs(each.value), like=np.fmax(abs(each.value), each.high - each.low))
        if not float(size.replace("−", "-")):
            return f"{named(each.metric)} unchanged"
        return f"{named(each.metric)} {size} {direction} ({each.verdict})"

    return words.listed(map(change, found))


def _clear_signs(goals: Goals, contest: Contest) -> set[int]:
    """Holds -1 if ours is better beyond noise on some objective, and 1 if it is worse on some."""
    pairs = zip(contest.found, goals.signs, strict=True)
    return {int(np.sign(each.value) * sign) for each, sign in pairs if each.p < LEVEL}


def _card(choices: Choices, choice: Pick) -> Card:
    point, split = choice.point, choices.split
    figures = []
    for name in choices.objectives:
        value, low, high = figure_of(point, f"{split}_{name}")
        figures.append((capital(named(name)), number(value), words.span(value, low, high)))
    sentences = [_share_kept(choices, point), *(floor_sentence(point, split, name) for name in choices.objectives)]
    if point["sensitive"]:
        sentences.append("It reads protected attributes when predicting.")
    can_export = choices.picks and point["trial"] in choices.exportable
    command = words.export_command(words.address(choices.results), point) if can_export else None
    settings = ", ".join(f"{name} = {value}" for name, value in words.config_of(point).items())
    return Card(choice.title, capital(point_name(point)), figures, list(filter(None, sentences)), settings, command)


def _share_kept(choices: Choices, point: pd.Series) -> str | None:
    first, goals = choices.objectives[0], choices.goals
    column, reference = f"{choices.split}_{first}", goals.reference.get(first, np.nan)
    ours, most = ((reference - each[column]) * goals.signs[0] for each in (point, choices.shown[0].point))
    worthless = f"a worthless model ({named(first)} {number(reference)})"
    if ours <= 0:
        return f"On these rows it does no better than {worthless}."
    return f"It keeps {ours / most:.0%} of the first choice's lead over {worthless}." if ours < 0.995 * most else None


def _rivals(choices: Choices) -> list[pd.Series]:
    """Each peer at its own picks, or at its best point if none is useful."""
    rivals = []
    for _, rows in choices.peers.groupby("peer") if choices.picks else []:
        picks = pick(useful_front(rows, choices.goals), choices.goals)
        rivals += [each.point for each in picks] or [rows.iloc[0]]
    return rivals


def _standing(goals: Goals, rivals: list[Contest]) -> str:
    phrases = {(-1,): "ahead of", (1,): "behind", (-1, 1): "partly ahead of and partly behind", (): "within noise of"}
    by_peer: dict[str, set[int]] = {}
    for contest in rivals:
        if any(np.isfinite(each.p) for each in contest.found):
            by_peer.setdefault(contest.other["peer"], set()).update(_clear_signs(goals, contest))
    groups = {signs: [f"“{peer}”" for peer, found in by_peer.items() if found == set(signs)] for signs in phrases}
    standing = "; ".join(f"{phrases[signs]} {words.listed(peers)}" for signs, peers in groups.items() if peers)
    if not standing:
        return "Other methods are shown below, but with no resamples or repeats their noise is unknown."
    return f"At points matched on validation with those of other methods, this sweep is {standing}."


def _method(choices: Choices) -> str:
    if choices.split == "test":
        return "Points were chosen on validation data. Their figures come from a test set that played no part in that."
    return "There are no test figures: the same figures chose these points and describe them, which flatters them."


def _evidence(choices: Choices, own: list[Contest], rivals: list[Contest]) -> list[Section]:
    where = f"on {words.SPLITS[choices.split]} data, with 95% intervals"
    blocks: list[Part] = []
    if own:
        blocks.append(Table("differences", f"Each choice less the first, {where}.", _rows(choices, own)))
    if rivals:
        blocks.append(
            "Each other method's points meet our best among those that did at least as well on the later objectives "
            "on validation, or else the one that came nearest. A blind method meets blind models, if any are useful."
        )
        blocks.append(Table("peer_differences", f"This sweep less other methods, {where}.", _rows(choices, rivals)))
    text = (
        "Each difference is paired: both models are scored on the same resamples of the people or, where a sweep has "
        "none, under the same seeds. It is beyond noise if its p-value, after Holm's correction for all the rows of "
        "its table, is under 0.05; the intervals are not corrected. Within noise means not shown, rather than absent."
    )
    return [Section("Are the differences real?", [text, *blocks])] if blocks else []


def _rows(choices: Choices, contests: list[Contest]) -> pd.DataFrame:
    def describe(point: pd.Series) -> str:
        titles = (each.title for each in choices.all_picks if same(each.point, point))
        return next(titles, capital(point_name(point)))

    return pd.DataFrame(
        {
            "point": describe(contest.ours),
            "against": describe(contest.other),
            "metric": capital(named(each.metric)),
            "difference": each.value,
            "difference_lo": each.low,
            "difference_hi": each.high,
            "p": each.p,
            "verdict": each.verdict,
        }
        for contest in contests
        for each in contest.found
    )
