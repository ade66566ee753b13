"""The stacked classifier.

Shapes: K members, B or N texts, L leaves, M level-2 nodes, T level-1 nodes, G groups.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fairedu.models.credentials.settings import ClassifierHyper
from fairedu.models.credentials.taxonomy import Taxonomy
from fairedu.stacked import Adam, Linear, Members, fit, pick, take_rows
from fairedu.workload import Checkpoint

INPUT_ENERGY = 384
"""The total variance of a scaled embedding, whatever its width, so that `noise` means the same for every encoder."""
COMPETITION = 0.5
"""How far a text's leaves compete: at 0 they are independent, and at 1 they share a softmax."""
MIN_STEPS_PER_EPOCH = 10
NOISE_BANK = 2**16
CURVE_POINTS = 10
CHUNK_ROWS = 2048


class Scores(NamedTuple):
    """What the decision rules read. The scores of several classifiers are averaged."""

    logits: np.ndarray
    """[N, L]"""
    counts: np.ndarray
    """[N, M]: how many leaves to expect beneath each level-2 node."""
    guesses: np.ndarray
    """[N, G]: how likely the writer is to be in each group, going by the text."""

    @classmethod
    def mean(cls, parts: Sequence["Scores"]) -> "Scores":
        return cls(*(sum(arrays[1:], arrays[0]) / len(parts) for arrays in zip(*parts, strict=True)))


class Heads(NamedTuple):
    """Each [K, B, nodes]. A flat classifier has no logits above the leaves."""

    leaves: Tensor
    counts: Tensor
    guesses: Tensor
    upper: tuple[Tensor, ...] = ()


class Attention(nn.Module):
    """One level's view of the text: features, each gated by how much it matters to this text, under a linear head."""

    def __init__(self, members: Members, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.values_and_gates = Linear(members, inputs, 2 * hidden)
        self.head = Linear(members, hidden, outputs)

    def forward(self, text: Tensor) -> Tensor:
        return self.head(functional.glu(self.values_and_gates(text)))


class Classifier(nn.Module):
    """Reads `Features.blocks` side by side; `inputs` is the width of the embedding and the words together."""

    centre: Tensor
    scale: Tensor
    prior: Tensor
    to_middle: Tensor
    to_top: Tensor

    def __init__(self, members: Members, hyper: ClassifierHyper, inputs: int, taxonomy: Taxonomy, groups: int) -> None:
        super().__init__()
        middle, top = taxonomy.nodes(2), taxonomy.nodes(1)[taxonomy.starts(2)]
        leaves, middles, tops = len(middle), len(top), int(top.max()) + 1
        self.inputs, self.flat = inputs, hyper.classifier == "flat"
        self.register_buffer("to_middle", members.tensor(np.eye(middles)[middle]), persistent=False)
        self.register_buffer("to_top", members.tensor(np.eye(tops)[top]), persistent=False)
        self.register_buffer("centre", members.zeros(1, inputs + leaves))
        self.register_buffer("scale", members.zeros(1, inputs + leaves))
        self.register_buffer("prior", members.zeros(1, leaves))
        if self.flat:
            self.linear = Linear(members, inputs, leaves, gain=0)
        else:
            self.level1 = Attention(members, inputs, max(hyper.hidden // 16, 4), 2 * tops)
            self.level2 = Attention(members, inputs, max(hyper.hidden // 8, 4), 2 * middles)
            self.level3 = Attention(members, inputs, hyper.hidden, leaves)
            self.likeness = nn.Parameter(members.zeros(1, 1) + 0.5)
        self.probe = Linear(members, inputs, groups, gain=0)

    def forward(self, features: Tensor, noise: Tensor | float = 0.0) -> Heads:
        scaled = (features - self.centre) * self.scale
        text, likeness = scaled[..., : self.inputs] + noise, scaled[..., self.inputs :]
        if self.flat:
            leaves = self.linear(text) + self.prior
            return Heads(leaves, leaves.sigmoid() @ self.to_middle, self.probe(text))
        leaves = self.level3(text) + self.likeness * likeness + self.prior
        leaves = leaves - COMPETITION * (leaves.logsumexp(-1, keepdim=True) - self.prior.logsumexp(-1, keepdim=True))
        # The upper levels correct what the leaves beneath them add up to, and their losses reach the leaves that way.
        beneath = leaves.sigmoid() @ self.to_middle + 1e-6
        top, top_counts = self.level1(text).chunk(2, -1)
        middle, shares = self.level2(text).chunk(2, -1)
        top_counts = 2 * top_counts.sigmoid() * (beneath @ self.to_top)
        # Level 2 only shares out level 1's counts, so the two always agree.
        shares = shares.sigmoid() * beneath + 1e-9
        counts = shares * ((top_counts / (shares @ self.to_top)) @ self.to_top.T)
        return Heads(leaves, counts, self.probe(text), (top + (beneath @ self.to_top).log(), middle + beneath.log()))

    def losses(self, heads: Heads, labels: Tensor, groups: Tensor) -> Tensor:
        """[K]. The probe shares no weight with the rest, so groups do not shape the leaves' scores."""
        losses = _entropy(heads.leaves, labels) + _entropy(heads.guesses, groups)
        if not self.flat:
            counts = labels @ self.to_middle
            levels = ((counts @ self.to_top, heads.counts @ self.to_top), (counts, heads.counts))
            for logits, (true, expected) in zip(heads.upper, levels, strict=True):
                losses = losses + _entropy(logits, true.clamp(max=1)) + (expected - true).square().sum(-1)
        return losses.mean(-1)

    @torch.no_grad()
    def scores(self, features: Tensor, member: slice) -> Scores:
        """The mean over a slice of the members, for features [N, width]."""
        own = {name: value[member] for name, value in self.state_dict().items()}
        parts = []
        for chunk in features.split(CHUNK_ROWS):
            heads = torch.func.functional_call(self, own, chunk[None])
            parts.append([part.mean(0).cpu().numpy() for part in (heads.leaves, heads.counts, heads.guesses.sigmoid())])
        return Scores(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Examples:
    features: Tensor
    """[N, width]"""
    widths: list[int]
    """Of the embedding, the words and the likenesses."""
    labels: Tensor
    groups: Tensor
    """[N, G]"""
    taxonomy: Taxonomy


def train(
    members: Members,
    hypers: Sequence[ClassifierHyper],
    rows: Sequence[np.ndarray],
    examples: Examples,
    steps: int,
    batch: int,
    checkpoint: Checkpoint,
    stage: str,
) -> tuple[Classifier, np.ndarray]:
    """Each member on its own rows. Also gives the training loss [K, CURVE_POINTS]."""
    model = Classifier(members, hypers[0], sum(examples.widths[:2]), examples.taxonomy, examples.groups.shape[1])
    for member, (hyper, own) in enumerate(zip(hypers, rows, strict=True)):
        model.centre[member], model.scale[member] = _scaling(examples.features[own], examples.widths, hyper.words)
        model.prior[member] = ((examples.labels[own].sum(0) + 0.5) / (len(own) + 1)).logit()
    lr, decay, noise = (
        members.tensor([getattr(each, name) for each in hypers]) for name in ("lr", "weight_decay", "noise")
    )
    optimiser, streams = Adam([(model.parameters(), lr)], weight_decay=decay), members.streams()
    sizes = torch.tensor([len(own) for own in rows], device=members.device)
    pool = nn.utils.rnn.pad_sequence([torch.tensor(own) for own in rows], batch_first=True).to(members.device)
    # Fresh normal numbers would cost as much as the step itself, so each text gets a random stretch of a fixed bank.
    bank = (members.normal(NOISE_BANK + model.inputs) * noise[:, None]).flatten().unfold(0, model.inputs, 1)
    bank_starts = torch.arange(len(members), device=members.device)[:, None] * (NOISE_BANK + model.inputs)
    curve = members.zeros(CURVE_POINTS)

    def step() -> None:
        drawn = take_rows(pool, streams.integers(sizes, batch))
        heads = model(pick(examples.features, drawn), pick(bank, bank_starts + streams.integers(NOISE_BANK, batch)))
        labels, groups = (pick(table, drawn).to(members.dtype) for table in (examples.labels, examples.groups))
        losses, done = model.losses(heads, labels, groups), optimiser.steps / steps
        curve.index_add_(1, (done * CURVE_POINTS).long().view(1), losses.detach()[:, None] * (CURVE_POINTS / steps))
        optimiser.step(losses, torch.minimum(20 * (done + 1 / steps), 1 - done).to(members.dtype))

    fit(step, steps, [model, optimiser, streams, curve], checkpoint, stage)
    return model, curve.cpu().numpy()


def _scaling(features: Tensor, widths: list[int], words: float) -> tuple[Tensor, Tensor]:
    """Rare words are scaled up, but by less than standardising would, which gives a word seen once a huge value."""
    spread, centre = torch.std_mean(features, dim=0, correction=0)
    energies = (INPUT_ENERGY, INPUT_ENERGY * words**2, widths[2])
    scales = []
    for block, energy in zip(spread.split(widths), energies, strict=True):
        scale = (block > 0) / (block + block.square().mean().sqrt() + 1e-6)
        scales.append(scale * energy**0.5 / (block * scale).norm().clamp(min=1e-3))
    return centre, torch.cat(scales)


def _entropy(logits: Tensor, truth: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, truth, reduction="none").sum(-1)
