"""The paper's tables and tests, from stored results alone."""

import json
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon

from fairedu.metrics.uncertainty import LEVEL, compare, holm
from fairedu.models.credentials.settings import METHODS, Hyper
from fairedu.sections import Part, Section, Table
from fairedu.store.results import Results

RATES = ["sensitivity", "specificity", "ppv", "npv", "f1", "f1_lo", "f1_hi", "auroc"]
GAPS = [f"{rate}_gap{end}" for rate in ("tpr", "fpr") for end in ("", "_floor", "_floor95")]
METRIC_WORDS = {"f1": "F1", "eo_gap": "gap"}
MOST_MODELS = 40


def sections(results: Results) -> list[Section]:
    models = _models(results)
    if models.empty:
        return []
    levels = results.table("levels", models["trial"]).merge(models, on="trial")
    levels = levels.sort_values(["attribute", "order", "level"], kind="stable")
    validation = levels[levels["split"] == "val"]
    folds = results.settings["folds"]
    scored = f"mean of {folds} validation folds" if folds > 1 else "validation rows"
    if results.settings["search"] != "grid":
        scored += "; the best F1 of each kind among the search's trials and its front, so a little flattering"
    found = [_thresholds(validation, scored), _debiasing(validation, levels[levels["split"] == "test"], scored)]
    return [section for section in found if section is not None]


def _models(results: Results) -> pd.DataFrame:
    """A grid's trials, or of a search the best of each kind, from its front where it has one there."""
    done = results.summary.dropna(subset="val_f1")
    if results.settings["search"] != "grid" or len(done) > MOST_MODELS:
        kind = [name for name in ("classifier", "threshold", "debias", "protect", "blind") if name in done]
        done = done.sort_values(["on_front", "val_f1"], ascending=False)
        done = done.drop_duplicates(kind) if kind else done.head(1)
    rows = []
    for trial, config, sensitive in zip(done["trial"], done["config"], done["sensitive"], strict=True):
        hyper = Hyper(**json.loads(config))
        rows.append(
            {
                "trial": trial,
                "classifier": hyper.classifier,
                "threshold": hyper.threshold,
                "debiasing": METHODS[hyper.debias],
                "protect": hyper.protect,
                "needs_attributes": "yes" if sensitive else "no",
                "rank": (hyper.classifier, hyper.threshold, list(METHODS).index(hyper.debias), trial),
            }
        )
    rows.sort(key=lambda row: row.pop("rank"))
    return pd.DataFrame(rows).assign(order=range(len(rows)))


def _thresholds(validation: pd.DataFrame, scored: str) -> Section | None:
    plain = validation[validation["debiasing"] == "none"].drop_duplicates(["trial", "level"])
    if plain.empty:
        return None
    leaves = [row for _, row in plain[plain["level"] == 3].iterrows()]
    best = max(leaves, key=lambda row: row["f1"])
    tests = _tests([(best, other, "f1") for other in leaves if other is not best])
    blocks: list[Part] = [
        "A fixed threshold awards a leaf above a probability of 0.5. A tuned one is the single cut with the best F1 on "
        "held-out training rows. The dynamic one, from the paper, is chosen for each text to match the counts expected "
        "at levels 1 and 2. A node of those levels is awarded whenever a leaf beneath it is. AUROC is the mean over "
        "nodes and describes the classifier's probabilities, which no threshold or debiaser changes.",
        Table(
            "credentials_thresholds",
            f"Classifiers and thresholds at each level, without debiasing ({scored}).",
            plain[["trial", "classifier", "threshold", "level", *RATES]],
        ),
    ]
    if not tests.empty:
        dynamic = tests[tests["against"].str.contains("dynamic")]
        verdict = f"The best leaf F1 without debiasing is {best['f1']:.3f}, from {_name(best)}."
        if len(dynamic) and best["threshold"] != "dynamic":
            nearest = dynamic.loc[dynamic["difference"].idxmin()]
            verdict += f" The best dynamic threshold is {nearest['difference']:.3f} behind, {_certainty(nearest)}."
        blocks += [verdict, Table("credentials_threshold_tests", _TESTS_CAPTION, tests.drop(columns="attribute"))]
    return Section("Classifiers and thresholds", blocks)


def _debiasing(validation: pd.DataFrame, test: pd.DataFrame, scored: str) -> Section | None:
    validation = validation.dropna(subset="eo_gap")
    if validation.empty:
        return None
    blocks: list[Part] = [
        "A gap is the largest difference between two groups in the share of earned credentials that are awarded (TPR) "
        "or of unearned ones (FPR), over all of a level's nodes. Its floor is what a perfectly fair model would show, "
        "found by shuffling groups between whole authors; a gap under the floor's 95th percentile cannot be told from "
        "noise. A model that needs the attributes must be given them for every text it labels."
    ]
    findings = []
    pairs: list[tuple[pd.Series, pd.Series]] = []
    for number, (attribute, rows) in enumerate(validation.groupby("attribute", sort=False), 1):
        plain = rows["debiasing"] == "none"
        debiased = rows[~plain & rows["protect"].isin(["all", attribute])]
        bases = rows[plain]
        if len(debiased):
            kinds = ["classifier", "threshold"]
            bases = bases[bases[kinds].apply(tuple, axis=1).isin(debiased[kinds].apply(tuple, axis=1))]
        shown = pd.concat([bases, debiased]).sort_values(["order", "level"])
        columns = ["trial", "classifier", "threshold", "debiasing", "needs_attributes", "level", *RATES, *GAPS]
        varying = [name for name in columns if name != "classifier" or shown[name].nunique() > 1]
        blocks.append(Table(f"credentials_gaps_{number}", f"Gaps by {attribute} ({scored}).", shown[varying]))
        leaves = rows[plain & (rows["level"] == 3)]
        if len(leaves):
            findings.append(_finding(leaves.loc[leaves["f1"].idxmax()], test))
        pairs += _rivals([row for _, row in shown[shown["level"] == 3].iterrows()])
    blocks[1:1] = [sentence for _, sentence in findings]
    tests = _tests([(first, second, name) for first, second in pairs for name in ("eo_gap", "f1")])
    if not tests.empty:
        blocks += [_verdict(tests), Table("credentials_debiasing_tests", _TESTS_CAPTION, tests)]
    headline = None
    if findings and not any(found for found, _ in findings):
        headline = (
            "Before any debiasing, no attribute's gap can be told from noise, so these data cannot show a gain from it."
        )
    return Section("Gaps and debiasing", blocks, headline)


def _finding(row: pd.Series, test: pd.DataFrame) -> tuple[bool, str]:
    """Whether the most accurate model without debiasing has a gap beyond noise, and the same in words."""

    def words(figures: pd.Series) -> str:
        beyond = "beyond noise" if figures["eo_gap"] > figures["eo_gap_floor95"] else "which cannot be told from noise"
        floor = f"floor {figures['eo_gap_floor']:.3f}, 95th percentile {figures['eo_gap_floor95']:.3f}"
        return f"{figures['eo_gap']:.3f} ({floor}), {beyond}"

    both = [row, test.set_index(["trial", "level", "attribute"]).loc[row["trial"], 3, row["attribute"]]]
    sentence = f"Without debiasing, the leaves' gap by {row['attribute']} is {words(row)}."
    if pd.notna(both[1]["eo_gap"]):
        sentence += f" On the test rows it is {words(both[1])}."
    return any(each["eo_gap"] > each["eo_gap_floor95"] for each in both), sentence


def _rivals(rows: list[pd.Series]) -> Iterator[tuple[pd.Series, pd.Series]]:
    """Each debiaser against none, and the DQN against the other debiasers, all else being equal."""
    for first in rows:
        for second in rows:
            alike = all(first[name] == second[name] for name in ("classifier", "threshold"))
            same_task = all(first[name] == second[name] for name in ("protect", "needs_attributes"))
            rival = second["debiasing"] == "none" or (first["debiasing"] == "DQN" and same_task)
            if alike and rival and first["debiasing"] not in ("none", second["debiasing"]):
                yield first, second


_TESTS_CAPTION = (
    "Paired differences at the leaves, model less rival. The bootstrap resamples whole authors, and Holm's correction "
    "covers this table. The paper's Wilcoxon test pairs folds: with five it cannot go below 0.0625."
)


def _tests(pairs: list[tuple[pd.Series, pd.Series, str]]) -> pd.DataFrame:
    rows = []
    for first, second, metric in pairs:
        compared = compare(first[f"{metric}_draws"], second[f"{metric}_draws"])
        by_fold = np.subtract(first[f"{metric}_folds"], second[f"{metric}_folds"])
        by_fold = by_fold[np.abs(by_fold) > 0]
        rows.append(
            {
                "attribute": first["attribute"],
                "model": _name(first),
                "against": _name(second),
                "metric": METRIC_WORDS[metric],
                "difference": float(compared.difference),
                "difference_lo": float(compared.low),
                "difference_hi": float(compared.high),
                "p_bootstrap": float(compared.p),
                "p_wilcoxon": wilcoxon(by_fold).pvalue if len(by_fold) > 1 else np.nan,
            }
        )
    tests = pd.DataFrame(rows)
    if rows:
        tests.insert(len(tests.columns) - 1, "p_holm", holm(tests["p_bootstrap"].to_numpy()))
    return tests


def _verdict(tests: pd.DataFrame) -> str:
    """How the DQN's gap fares against each rival's."""
    gaps = tests[(tests["metric"] == METRIC_WORDS["eo_gap"]) & tests["model"].str.contains("DQN")]
    sentences = []
    for rival, words in (("no debiasing",) * 2, ("adversarial", "the adversary"), ("group thresholds",) * 2):
        against = gaps[gaps["against"].str.contains(rival)]
        if len(against):
            clear = against["difference"][against["p_holm"] < LEVEL]
            sentences.append(
                f"Against {words}, the DQN's gap is clearly smaller in {(clear < 0).sum()} of {len(against)} "
                f"comparisons and clearly larger in {(clear > 0).sum()}."
            )
    return " ".join(sentences) or "No DQN trial has a rival with the same classifier and threshold."


def _certainty(test: pd.Series) -> str:
    return "which is beyond noise" if test["p_holm"] < LEVEL else "which is within noise"


def _name(row: pd.Series) -> str:
    method = "no debiasing" if row["debiasing"] == "none" else row["debiasing"]
    return f"trial {row['trial']} ({row['classifier']}, {row['threshold']}, {method})"
