"""The two stages of training, each over as many members at once as the device should hold.

A fit is one seed and fold. Its classifier is the mean of a few, each of which leaves out a part of the training rows.
Their scores on those parts look like scores on new texts, so thresholds and debiasers learn from them.
"""

import hashlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from fairedu.data.splits import cross_validation
from fairedu.models.credentials import classifier
from fairedu.models.credentials.classifier import Examples, Scores
from fairedu.models.credentials.data import Corpus
from fairedu.models.credentials.debiasers import Course
from fairedu.models.credentials.features import Features
from fairedu.models.credentials.pairs import Lesson, Pairs
from fairedu.models.credentials.rules import DEBIASERS, Rule, prefixed
from fairedu.models.credentials.settings import ClassifierHyper, Hyper, Model
from fairedu.models.credentials.thresholds import best_cut
from fairedu.stacked import Members, member_weights
from fairedu.workload import Arrays, Checkpoint, Device

BYTES_PER_FIT = 2**30
REMEMBERED_CLASSIFIERS = 2


class Fit(NamedTuple):
    hyper: Hyper
    seed: int
    fold: int

    @property
    def base(self) -> "BaseFit":
        return BaseFit(self.hyper.classifier_part, self.seed, self.fold)


class BaseFit(NamedTuple):
    hyper: ClassifierHyper
    seed: int
    fold: int


@dataclass(frozen=True)
class Base:
    """A fitted classifier, with its scores."""

    weights: Arrays
    curve_steps: np.ndarray
    curve: np.ndarray
    left_out_rows: np.ndarray
    left_out: Scores
    validation: Scores
    test: Scores

    @property
    def finite(self) -> bool:
        return all(np.isfinite(part).all() for part in self.left_out)


AnyFit = TypeVar("AnyFit", Fit, BaseFit)


def fits_per_stack(device: Device) -> int:
    """A core gains nothing from a wide stack."""
    return max(1, device.memory // BYTES_PER_FIT)


def shape_of(hyper: ClassifierHyper) -> Hashable:
    return hyper.classifier, hyper.hidden, hyper.epochs, hyper.words > 0


class Trainer:
    """Remembers its last few classifiers: many trials differ only in how they decide."""

    def __init__(self, corpus: Corpus, features: Features, settings: Model, seed: int) -> None:
        self.corpus, self.features, self.settings = corpus, features, settings
        self.inner = []
        for fold in corpus.splits.folds:
            free = np.setdiff1d(fold.train, corpus.reserved)
            parts = cross_validation(corpus.authors[free], settings.inner_folds, seed=seed + 1)
            self.inner.append([(np.union1d(free[kept], corpus.reserved), free[left]) for kept, left in parts])
        self._remembered: dict[BaseFit, Base] = {}

    def rule(self, hyper: Hyper) -> Rule:
        owners = [self.corpus.groups.attributes[owner] for owner in self.corpus.groups.owners]
        return Rule.of(hyper, self.corpus.taxonomy, self.settings.debiasing, owners)

    def bases(self, fits: Sequence[BaseFit], device: Device, checkpoint: Checkpoint) -> dict[BaseFit, Base]:
        found = {fit: self._remembered.pop(fit) for fit in dict.fromkeys(fits) if fit in self._remembered}
        for stack, stage in _stacks([fit for fit in fits if fit not in found], shape_of, device):
            found |= zip(stack, self._classifiers(stack, device, checkpoint, stage), strict=True)
        known = self._remembered | found
        recent = list(dict.fromkeys(fit.hyper for fit in reversed(known)))[:REMEMBERED_CLASSIFIERS]
        self._remembered = {fit: base for fit, base in known.items() if fit.hyper in recent}
        return found

    def rules(
        self, fits: Sequence[Fit], bases: dict[BaseFit, Base], device: Device, checkpoint: Checkpoint
    ) -> dict[Fit, Arrays]:
        """The weights of each fit's rule: its tuned cut, and its debiaser if it has one."""
        learned: dict[Fit, Arrays] = {}
        for stack, stage in _stacks(fits, lambda hyper: hyper.debias, device):
            for fit in stack:
                base = bases[fit.base]
                cut = best_cut(base.left_out.logits, self.corpus.labels[base.left_out_rows])
                learned[fit] = {"cut": np.array([cut], dtype=np.float32)}
            if (method := stack[0].hyper.debias) == "none":
                continue
            members = Members([(fit.seed, fit.fold) for fit in stack], device.name)
            pairs = Pairs.of(members, [self._lesson(fit, bases[fit.base], learned[fit]["cut"].item()) for fit in stack])
            debiaser = DEBIASERS[method](members, pairs.states.shape[-1], self.settings.debiasing)
            debiaser.learn(Course(members, pairs, [fit.hyper for fit in stack], checkpoint, stage))
            for member, fit in enumerate(stack):
                learned[fit] |= prefixed("debiaser.", member_weights(debiaser, [member]))
        return learned

    def _lesson(self, fit: Fit, base: Base, cut: float) -> Lesson:
        rule, membership = self.rule(fit.hyper), self.corpus.groups.take(base.left_out_rows).membership()
        (situation,) = rule.situations(base.left_out, membership, [cut])
        return Lesson(situation, self.corpus.labels[base.left_out_rows], membership & rule.protected)

    def _classifiers(self, stack: list[BaseFit], device: Device, checkpoint: Checkpoint, stage: str) -> Iterator[Base]:
        corpus, parts, batch = self.corpus, self.settings.inner_folds, self.settings.batch
        blocks = self.features.blocks(stack[0].hyper.words > 0)
        features, labels, groups = (
            torch.from_numpy(table).to(device.name)
            for table in (np.concatenate(blocks, axis=1), corpus.labels.copy(), corpus.groups.membership())
        )
        per_epoch = round(np.mean([len(kept) for fold in self.inner for kept, _ in fold]) / batch)
        steps = stack[0].hyper.epochs * max(per_epoch, classifier.MIN_STEPS_PER_EPOCH)
        model, curves = classifier.train(
            Members([(fit.seed, fit.fold, part) for fit in stack for part in range(parts)], device.name),
            [fit.hyper for fit in stack for _ in range(parts)],
            [kept for fit in stack for kept, _ in self.inner[fit.fold]],
            Examples(features, [block.shape[1] for block in blocks], labels, groups, corpus.taxonomy),
            steps,
            batch,
            checkpoint,
            stage,
        )
        for first, fit in zip(range(0, len(curves), parts), stack, strict=True):
            own, left = slice(first, first + parts), [rows for _, rows in self.inner[fit.fold]]
            left_out = [model.scores(features[rows], slice(k, k + 1)) for k, rows in enumerate(left, first)]
            yield Base(
                member_weights(model, range(first, first + parts)),
                np.arange(1, curves.shape[1] + 1) * steps // curves.shape[1],
                curves[own].mean(axis=0),
                np.concatenate(left),
                Scores(*map(np.concatenate, zip(*left_out, strict=True))),
                model.scores(features[corpus.splits.folds[fit.fold].validation], own),
                model.scores(features[corpus.splits.test], own),
            )


def _stacks(fits: Sequence[AnyFit], key: Callable, device: Device) -> Iterator[tuple[list[AnyFit], str]]:
    """Fits that can train together. A stage is named by its fits, as what is remembered differs between workers."""
    alike: dict[Hashable, list[AnyFit]] = {}
    for fit in dict.fromkeys(fits):
        alike.setdefault(key(fit.hyper), []).append(fit)
    width = fits_per_stack(device)
    for same in alike.values():
        for start in range(0, len(same), width):
            stack = same[start : start + width]
            yield stack, hashlib.sha256(repr(stack).encode()).hexdigest()[:16]
