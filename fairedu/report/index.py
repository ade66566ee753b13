"""Several sweeps side by side. Only those with the same data and objectives are compared."""

from urllib.parse import quote

import numpy as np
import pandas as pd

from fairedu.metrics.pareto import hypervolume, infer_reference
from fairedu.report import front, record, words
from fairedu.report.answer import best_in_words
from fairedu.report.choices import Choices
from fairedu.report.document import Document
from fairedu.sections import Part, Section, Table


def entries(sweeps: dict[str, Choices], page: str) -> list[dict[str, str]]:
    return [
        {
            "name": name,
            "link": f"./{quote(name)}/{page}",
            "overview": f"{choices.results.name} · {record.overview(choices.results)}",
            "answer": " ".join(filter(None, [best_in_words(choices), record.unfinished(choices.results)])),
        }
        for name, choices in sweeps.items()
    ]


def comparison(sweeps: dict[str, Choices]) -> Document:
    alike: dict[tuple[object, ...], dict[str, Choices]] = {}
    for name, choices in sweeps.items():
        results = choices.results
        if choices.picks:
            problem = (results.model or results.name, results.about["fingerprint"], choices.split)
            alike.setdefault((*problem, *choices.goals.objectives.items()), {})[name] = choices
    document = Document("Sweeps")
    for number, members in enumerate(alike.values(), start=1):
        synthetic = any(choices.results.about["synthetic"] for choices in members.values())
        document.add([_compare(members, number)], synthetic=synthetic)
    return document


def _compare(members: dict[str, Choices], number: int) -> Section:
    first = next(iter(members.values()))
    goals, split = first.goals, first.split
    picks = [(name, each) for name, choices in members.items() for each in choices.picks]
    rows = front.pick_table(first, [each for _, each in picks], sweep=[name for name, _ in picks])
    blocks: list[Part] = []
    if len(members) > 1:
        blocks.append(
            "These sweeps have the same data and objectives. Where they split the data differently, their figures "
            "come from different people, so read the intervals before ranking them."
        )
        layers = [front.Layer(name, "front", choices.front) for name, choices in members.items()]
        caption = f"Each sweep's validation front, with {words.SPLITS[split]} figures and 95% intervals."
        for across in first.objectives[1:]:
            blocks.append(front.draw(first, layers, across, split, f"fronts_{number}_{across}", caption))
        losses = np.concatenate([goals.losses(choices.front) for choices in members.values()])
        reference = infer_reference(losses, goals.reference_losses)
        volumes = pd.DataFrame(
            {
                "sweep": name,
                "search": choices.results.settings["search"],
                "trials": choices.results.summary["trial"].nunique(),
                "minutes": choices.points["elapsed"].max() / 60,
            }
            | {
                f"{each}_hypervolume": hypervolume(goals.losses(choices.front, each), reference)
                for each in ("val", split)
            }
            for name, choices in members.items()
        )
        blocks.append(Table(f"sweeps_{number}", "Hypervolume against one shared reference; more is better.", volumes))
    blocks.append(Table(f"choices_{number}", "The points to choose from, with 95% intervals.", rows))
    return Section(f"{first.results.model or first.results.name} on {words.data_name(first.results)}", blocks)
