"""RL-MIL's own sections of a report: the paper's tables, the collapse check, the audit and the explanations."""

from itertools import combinations

import numpy as np
import pandas as pd

from fairedu import drawing
from fairedu.models.rlmil.comparisons import ARCHITECTURES, METRICS, Comparisons
from fairedu.models.rlmil.consistency import agreement
from fairedu.sections import Figure, Part, Section, Table
from fairedu.store.results import Results, front_mask

TITLES = {"f1": "Macro-F1", "eo_gap": "Equalized-odds gap", "eo_mean": "Mean equalized-odds deviation"}
MOST_MODELS = 64
INTERSECTIONS_SHOWN = 12
INTERSECTION_SIZE = 50
TESTS = (
    "The difference and its 95% interval are those of the averaged model, over resampled students. P students is from "
    "the same resamples, and p seeds from a paired t-test over seeds and folds. Both are Holm-corrected within each "
    "metric, and a difference is beyond noise if both are under 0.05."
)
LITTLE_TO_SHOW = "Most gaps were within the noise floor to begin with, so this test set left little to narrow."


def sections(results: Results) -> list[Section]:
    points = results.summary.query("status == 'ok'")
    ends = _front_ends(results, points)
    if not ends:
        return []
    is_grid = results.settings["search"] == "grid" and points["trial"].nunique() <= MOST_MODELS
    shown = Comparisons(results, (points if is_grid else pd.concat(ends))["trial"].unique())
    made = [_preference(shown), _grid(shown), _audit(results, ends[0]), _explanations(shown), _associations(shown)]
    return [section for section in made if section.blocks]


def _front_ends(results: Results, points: pd.DataFrame) -> list[pd.DataFrame]:
    """The best point on each objective, chosen on validation: first among blind models, then among the others."""
    fronts = [rows[front_mask(rows, results.goals)] for _, rows in points.groupby("sensitive")]
    return [rows.iloc[pd.unique(results.goals.losses(rows).argmin(axis=0))] for rows in fronts if len(rows)]


def _preference(shown: Comparisons) -> Section:
    title, verdicts = "Does the preference do anything?", shown.collapse_check()
    if not verdicts:
        return Section(title, [])
    tests = Table(
        "preference_tests", f"w = 1 less w = 0, on the test set. {TESTS}", shown.named(shown.between_preferences)
    )
    caveat = [LITTLE_TO_SHOW] if shown.gaps_are_noise() else []
    headline = " ".join([*(text.partition(" From")[0] for text in verdicts.values()), *caveat])
    figures = [_curve(shown, metric) for metric in METRICS]
    return Section(title, [*verdicts.values(), *caveat, *figures, tests], headline if shown.is_grid else None)


def _curve(shown: Comparisons, metric: str) -> Figure:
    canvas, axes = drawing.panel(3.2)
    points = shown.points.reset_index().join(shown.models.add_prefix("_"), on="trial")
    blind = points.get("_blind", pd.Series(False, points.index))
    for (architecture, is_blind), rows in points.groupby(["_architecture", blind]):
        look = drawing.look(ARCHITECTURES[::-1].index(architecture))
        means = rows.groupby("point")[f"test_{metric}"].mean()
        line, label = "--" if is_blind else "-", architecture + ", blind" * is_blind
        values = means if len(means) > 1 else [means.iloc[0]] * 2
        axes.plot(np.linspace(0, 1, len(values)), values, line, **look, markersize=3.5, label=label)
    if f"test_{metric}_floor" in points:
        axes.axhline(points[f"test_{metric}_floor"].mean(), color="black", linestyle=":", label="noise floor")
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    axes.set(xlabel="Preference for fairness, w", ylabel=TITLES[metric])
    drawing.legend(canvas, 3)
    caption = f"{TITLES[metric]} on the test set, averaged over the models in the table below."
    return Figure(f"{metric}_by_preference", caption, canvas)


def _grid(shown: Comparisons) -> Section:
    blocks: list[Part] = []
    if not shown.runs.empty:
        last = max(shown.runs.index.get_level_values("point").max(), 1)
        for metric, title in TITLES.items():
            cells = shown.runs[f"test_{metric}"].groupby(["trial", "point"]).agg(_mean_and_sd).unstack(fill_value="")
            caption = f"{title} of single trainings on the test set: mean ± standard deviation over seeds and folds."
            blocks.append(
                Table(f"grid_{metric}", caption, shown.named(cells.rename(columns=lambda at: f"w = {at / last:g}")))
            )
        if len(tests := shown.between_architectures()):
            blocks.append(Table("architecture_tests", f"Each architecture less another, at w = 0. {TESTS}", tests))
    return Section("Architectures and poolings", blocks)


def _mean_and_sd(values: pd.Series) -> str:
    known = values.dropna()
    return "" if known.empty else f"{known.mean():.3f}" + (f" ± {known.std():.3f}" if len(known) > 1 else "")


def _audit(results: Results, ends: pd.DataFrame) -> Section:
    audit, capacity = results.table("audit", ends["trial"]), results.settings["model"]["capacity"]
    blocks: list[Part] = [
        f"Recall at capacity is the share of a group's at-risk students reached if staff contact the {capacity:.0%} "
        "with the highest scores. Overestimate is the mean score less the share at risk, and calibration error is its "
        "mean size over ten bands of score. ABROCA is the area between a group's ROC curve and everybody else's; it is "
        "above zero by chance, most of all in small groups. Figures resting on fewer than ten people are left out."
    ]
    for place, (_, point) in enumerate(ends.iterrows()):
        rows = audit[(audit["trial"] == point["trial"]) & (audit["point"] == point["point"])]
        rows = rows.drop(columns=["trial", "point", "people"])
        kind = "group-aware" if point["sensitive"] else "blind"
        which = f"trial {point['trial']} at {point['label']}, one end of the {kind} validation front"
        paired = rows["attribute"].str.contains(" × ")
        blocks.append(Table(f"audit_{place + 1}", f"Every group on the test set, for {which}.", rows[~paired]))
        distance = (rows[["tpr", "fpr"]] - rows[["tpr", "fpr"]].head(1).mean()).abs().max(axis=1)
        farthest = distance[paired & (rows["size"] >= INTERSECTION_SIZE)].nlargest(INTERSECTIONS_SHOWN).index
        if len(farthest):
            caption = (
                f"Of {paired.sum()} intersections of two attributes, those of {INTERSECTION_SIZE} or more enrolments "
                f"whose rates lie farthest from everybody's, for {which}. The farthest of so many owe much to chance."
            )
            blocks.append(Table(f"intersections_{place + 1}", caption, rows.loc[farthest]))
    return Section("Audit", blocks)


def _explanations(shown: Comparisons) -> Section:
    def at_ends(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(w=(rows["point"] > 0).astype(int)).drop(columns="point").set_index(["trial", "w"])

    def named(rows: pd.DataFrame) -> pd.DataFrame:
        return shown.named(rows.reset_index("w"))

    caption = (
        "How far a test student's score moves without the three instances that the explanation ranks first, and "
        "without three of the selected ones at random."
    )
    blocks: list[Part] = [Table("faithfulness", caption, named(at_ends(shown.table("faithfulness"))))]
    selection = shown.table("selection")
    if len(selection):
        selection, by = at_ends(selection), ["trial", "w"]
        within = at_ends(shown.table("sparsity"))[["gini", "spearman", "jaccard"]].groupby(by).agg(_mean_and_sd)
        across = selection.groupby(by).apply(_across_members)
        caption = (
            "The selector's scores: their Gini coefficient within a bag, and how well their ranking of instance types "
            "agrees (Spearman's ρ; Jaccard index of the top ten) between halves of the test set and between seeds."
        )
        rows = within.rename(columns={"spearman": "spearman_halves", "jaccard": "jaccard_halves"}).join(across)
        blocks += [Table("sparsity", caption, named(rows)), _shares(shown, selection.reset_index())]
    return Section("Explanations", blocks)


def _across_members(selection: pd.DataFrame) -> pd.Series:
    scores = selection.pivot(index=["seed", "fold"], columns="instance", values="score").to_numpy()
    pairs = pd.DataFrame([agreement(*pair) for pair in combinations(scores, 2)], columns=["spearman", "jaccard"])
    return pairs.apply(_mean_and_sd, result_type="reduce").add_suffix("_seeds")


def _shares(shown: Comparisons, selection: pd.DataFrame) -> Table:
    architecture = selection["trial"].map(shown.models["architecture"])
    column = architecture.where(architecture == "baseline", architecture + ", w = " + selection["w"].astype(str))
    rows = selection.groupby("instance")[["held"]].mean()
    rows = rows.join(selection.groupby(["instance", column])["selected"].mean().unstack())
    caption = (
        "The share of test bags that hold each type of instance, and the share in which the selector kept one. "
        "Steerable always keeps a student's traits."
    )
    return Table("instance_shares", caption, rows.sort_values("held", ascending=False, kind="stable").reset_index())


def _associations(shown: Comparisons) -> Section:
    pairs = shown.results.table("associations", shown.models.index[:1])
    names = pairs["first"].unique().tolist()
    matrix = pairs.pivot(index="first", columns="second", values="correlation").loc[names, names]
    canvas, axes = drawing.panel(3.8)
    axes.grid(False)
    canvas.colorbar(axes.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1), shrink=0.7).ax.tick_params(labelsize=7)
    axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
    axes.set_yticks(range(len(names)), names, fontsize=7)
    caption = (
        "Correlations in the training rows, with events averaged over each bag: Spearman's ρ between numbers, and for "
        "categories the largest correlation that any scoring of them gives, which has no sign."
    )
    table = Table("correlations", caption, matrix.rename_axis(index="variable", columns=None).reset_index())
    return Section("Correlations in the data", [Figure("correlation_matrix", caption, canvas), table])
