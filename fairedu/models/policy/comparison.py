"""The tables of baselines and of ablations."""

import numpy as np
import pandas as pd
from scipy import special

from fairedu.metrics.uncertainty import compare, holm
from fairedu.sections import Part, Section, Table
from fairedu.store.results import Results

BASELINES = {
    "rule_based": "Rule-based",
    "deep_rl": "Deep RL on engagement",
    "offline_rl": "Offline RL, importance-weighted",
    "sample_fairness": "Fairness on the sample only",
    "robust_only": "Robustness only",
    "estimation_only": "Estimation only",
    "proposed": "Proposed",
}
ABLATIONS = {
    "proposed": "Full method",
    "no_doubly_robust": "Without doubly robust scores",
    "no_ambiguity": "Without the ambiguity set",
    "no_nesting": "Without the constraint inside it",
    "no_reduced_rank": "Without reduced rank",
    "no_temporal_penalty": "Without the amplification penalty",
}
FIGURES = ("gain", "completion", "shift_loss", "worst_case_gain", "disparity", "subgroup_variance", "eo_gap")
SIZES = ("depth", "leaves", "rank")


def sections(results: Results, points: pd.DataFrame) -> list[Section]:
    if "method" not in points or points["method"].nunique() < 2:
        return []
    best = points.loc[points.groupby("method")["val_gain"].idxmax()].set_index("method")
    found = []
    for title, names in (("Baselines", BASELINES), ("Ablations", ABLATIONS)):
        chosen = best.loc[[name for name in names if name in best.index]]
        if len(chosen) < 2:
            continue
        runs = {
            names[method]: results.runs[results.runs["trial"] == trial] for method, trial in chosen["trial"].items()
        }
        caption = f"{title}, estimated on the test set. Intervals (95%) allow for the sample of students and for seeds."
        blocks: list[Part] = [
            "Each method is shown at the setting with the best gain on validation, as a mean over seeds. A gap can be "
            "closed by helping nobody, so read it beside the gain.",
            Table(title.lower(), caption, _table(runs, "test_")),
        ]
        if "true_gain" in results.metrics:
            caption = f"{title}, by the test students' true outcomes. Intervals (95%) are over seeds."
            blocks.append(Table(f"{title.lower()}_true", caption, _table(runs, "test_true_")))
        if "proposed" in chosen.index:
            caption = "Test gain less the full method's, paired by resample, with Holm's correction (first seed)."
            blocks.append(Table(f"{title.lower()}_differences", caption, _differences(results, chosen, names)))
        found.append(Section(title, blocks))
    return found


def _table(runs: dict[str, pd.DataFrame], prefix: str) -> pd.DataFrame:
    rows = []
    for name, own in runs.items():
        seeds = own.filter(regex="^(test_|seed$)").groupby("seed").mean()
        row: dict[str, str | float] = {"method": name}
        for figure in FIGURES:
            values, column = seeds[prefix + figure], prefix + figure
            students = (seeds[f"{column}_hi"] - values).mean() if f"{column}_hi" in seeds else np.nan
            repeats = special.stdtrit(len(values) - 1, 0.975) * values.sem()
            margin = np.sqrt(pd.Series([students, repeats]).pow(2).sum(min_count=1))
            low = values.mean() - margin
            low = low if figure in ("gain", "worst_case_gain") else np.maximum(low, 0)
            row |= {figure: values.mean(), f"{figure}_lo": low, f"{figure}_hi": values.mean() + margin}
            if f"{column}_floor" in seeds:
                row[f"{figure}_floor"] = seeds[f"{column}_floor"].mean()
        rows.append(row | {size: seeds[f"test_{size}"].mean() for size in SIZES})
    return pd.DataFrame(rows).dropna(axis=1, how="all")


def _differences(results: Results, chosen: pd.DataFrame, names: dict[str, str]) -> pd.DataFrame:
    draws = results.table("draws", chosen["trial"]).query("split == 'test' and metric == 'gain'").set_index("trial")
    others = chosen.drop("proposed")
    values = np.stack(list(draws.loc[others["trial"], "values"]), axis=1)
    found = compare(values, np.asarray(draws.loc[chosen.loc["proposed", "trial"], "values"])[:, None])
    columns = {"difference": found.difference, "difference_lo": found.low, "difference_hi": found.high}
    return pd.DataFrame({"method": others.index.map(names), **columns, "p": holm(found.p)})
