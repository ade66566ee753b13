"""The model card: what an exported model is for, how well it did, and where it stops."""

from collections.abc import Sequence

import pandas as pd

from fairedu import models
from fairedu.report import groups, record, words
from fairedu.report.answer import floor_sentence, reference_words
from fairedu.report.choices import Choices, figure_of, is_useful
from fairedu.report.conditions import Condition
from fairedu.report.document import Document
from fairedu.sections import Part, Section, Table

DECISION = (
    "A person makes the decision. The model's output is one piece of evidence for someone who knows the student and "
    "can overrule it. It must never by itself admit, refuse, grade or penalise anyone."
)
LIMITS = (
    "These figures describe people like those in the test set, and only the groups listed. Check them again on a new "
    "cohort or institution. The files may reveal something of the training records, so guard them as you do those."
)


def warnings_for(choices: Choices, point: pd.Series) -> list[str]:
    """What nobody should use the model without knowing."""
    found = []
    if choices.results.about["synthetic"]:
        found.append("It was trained and scored on synthetic data: do not use it on real students.")
    if not is_useful(point.to_frame().T, choices.goals)[0]:
        found.append(f"It is not useful: on validation it does not clearly beat {reference_words(choices.goals)}.")
    if point["sensitive"]:
        found.append("It reads protected attributes when predicting. Check that the law and your policies allow that.")
    return found


def model_card(choices: Choices, point: pd.Series, conditions: Sequence[Condition], by_number: bool) -> str:
    results, split = choices.results, choices.split
    own = models.part(results.model or "", "card")
    use = [*warnings_for(choices, point), own.INTENDED_USE, DECISION]
    rates = groups.rates_of(results, point, split)
    if not point["sensitive"] and len(rates):
        protected = words.listed(rates["attribute"].unique())
        use.append(f"It does not read {protected} when predicting, though its other inputs may reflect that.")

    metrics = [name for name in words.plain_metrics(results) if pd.notna(point[f"{split}_{name}"])]
    figures = pd.DataFrame({"metric": [words.capital(words.named(name)) for name in metrics]})
    for each in reversed(choices.splits):
        columns = [words.SPLITS[each] + end for end in ("", "_lo", "_hi")]
        figures[columns] = [figure_of(point, f"{each}_{name}") for name in metrics]
    wanted = f", among points with {' and '.join(condition.text for condition in conditions)}" if conditions else ""
    reason = "by its number" if by_number else f"for the best {words.named(choices.objectives[0])} on validation"
    performance: list[Part] = [
        f"This is {words.point_name(point)}, chosen {reason}{wanted}. The test figures are those of these very "
        "weights, on people who played no part in training or in the search.",
        Table("figures", "Figures, with 95% intervals.", figures),
        *filter(None, (floor_sentence(point, split, name) for name in choices.objectives)),
        *filter(None, map(words.MEANINGS.get, choices.objectives)),
    ]
    if len(rates):
        performance.append(Table("groups", f"Each group on {words.SPLITS[split]} data. {groups.HIDING}", rates))

    origin = {"sweep": results.name, "data fingerprint": results.about["fingerprint"], **words.config_of(point)}
    origin |= results.manifest["versions"]
    made = Table("origin", "Origin, settings and versions.", pd.DataFrame(origin.items(), columns=["item", "value"]))
    document = Document(f"Model card: {results.model} on {words.data_name(results)}")
    sections = [
        Section("Intended use", list(use)),
        Section("How well it does", performance),
        Section("Limits", [*own.LIMITS, LIMITS]),
        *record.data(results),
        Section("How it was made", [made]),
    ]
    document.add(sections, synthetic=results.about["synthetic"])
    return document.markdown()
