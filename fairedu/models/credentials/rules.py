"""From a classifier's scores to awards, for the sweep and for `predict`. Shapes: N texts, L leaves, G groups."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from fairedu.models.credentials.classifier import Scores
from fairedu.models.credentials.debiasers import Adversarial, Debiaser, GroupThresholds
from fairedu.models.credentials.dqn import Agent
from fairedu.models.credentials.pairs import Situation
from fairedu.models.credentials.settings import Debiasing, Hyper
from fairedu.models.credentials.taxonomy import Taxonomy
from fairedu.models.credentials.thresholds import dynamic_cuts
from fairedu.stacked import Members, load_weights
from fairedu.workload import Arrays

DEBIASERS: dict[str, type[Debiaser]] = {
    "dqn": Agent,
    "adversarial": Adversarial,
    "group_thresholds": GroupThresholds,
}
CHUNK_PAIRS = 2**16


@dataclass(frozen=True)
class Rule:
    """One configuration's way of deciding, less its weights."""

    hyper: Hyper
    taxonomy: Taxonomy
    settings: Debiasing
    protected: np.ndarray
    """[G]: whether a group's attribute is protected."""

    @classmethod
    def of(cls, hyper: Hyper, taxonomy: Taxonomy, settings: Debiasing, owners: Sequence[str]) -> "Rule":
        """`owners` names each group's attribute."""
        protected = [hyper.debias != "none" and hyper.protect in ("all", owner) for owner in owners]
        return cls(hyper, taxonomy, settings, np.array(protected, dtype=bool))

    @property
    def sensitive(self) -> bool:
        return bool(self.protected.any()) and not self.hyper.blind

    def situations(self, scores: Scores, membership: np.ndarray, cuts: Sequence[float]) -> list[Situation]:
        context = (membership if self.sensitive else scores.guesses) * self.protected
        dynamic = self.hyper.threshold == "dynamic"
        untuned = dynamic_cuts(scores, self.taxonomy) if dynamic else np.zeros(len(context), dtype=np.float32)
        tuned = self.hyper.threshold == "tuned"
        return [Situation(scores.logits, cut, untuned + tuned * cut, context) for cut in cuts]

    def decide(self, weights: Sequence[Arrays], scores: Scores, membership: np.ndarray) -> np.ndarray:
        """[N, L] of booleans, by the mean margin of one or more fitted rules. A blind rule ignores `membership`."""
        situations = self.situations(scores, membership, [each["cut"].item() for each in weights])
        return sum(map(self._margins, weights, situations), np.zeros_like(scores.logits)) > 0

    @torch.no_grad()
    def _margins(self, weights: Arrays, situation: Situation) -> np.ndarray:
        if self.hyper.debias == "none":
            return situation.logits - situation.text_cuts[:, None]
        texts, leaves, states = situation.states()
        debiaser = DEBIASERS[self.hyper.debias](Members([0]), states.shape[1], self.settings)
        load_weights(debiaser, part_of(weights, "debiaser."))
        margins = situation.logits - situation.cut
        chunks = torch.from_numpy(states).split(CHUNK_PAIRS)
        margins[texts, leaves] = torch.cat([debiaser(chunk[None])[0] for chunk in chunks]).numpy()
        return margins


def part_of(weights: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}


def prefixed(prefix: str, weights: Arrays) -> Arrays:
    return {prefix + name: value for name, value in weights.items()}
