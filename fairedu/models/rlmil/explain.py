"""Which instances a prediction rests on, and whether that account can be trusted.

Shapes: K members, B or N bags, L encoded instances, T types. An instance's place is one of the L, or L plus its type
for a trait that `steerable` reads from its vector.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fairedu.models.rlmil.batches import Batch, Reader
from fairedu.models.rlmil.consistency import agreement, gini
from fairedu.models.rlmil.features import Layout
from fairedu.models.rlmil.network import Network
from fairedu.store.small_cells import MIN_PEOPLE

REMOVED = 3


class Explained(NamedTuple):
    margins: np.ndarray
    """[N] of the members' mean."""
    effects: np.ndarray
    """[N, L + T]: the margin's slope in each instance's presence, so about what removing it would take away."""
    selected: np.ndarray
    """[N, L + T]: whether any member used the instance."""


def explain(network: Network, read: Reader, preference: float) -> Explained:
    """Every resident bag. They go through in order of length, so that each chunk can shed its padding."""
    resident, types = read.resident, len(read.resident.layout.vocabulary.types)
    filled = (resident.tokens > 0).view(-1, resident.size, resident.length).any(0).cpu().numpy()
    lengths = (filled * np.arange(1, resident.length + 1)).max(axis=1).clip(min=1)
    shape = (resident.size, resident.length + types)
    whole = Explained(np.zeros(resident.size), np.zeros(shape, np.float32), np.zeros(shape, bool))
    order, start = np.argsort(lengths, kind="stable"), 0
    for batch in read.chunks(order):
        rows = order[start : start + batch.present.shape[1]]
        length, start = lengths[rows[-1]], start + len(rows)
        numbers, tokens, present = (each[:, :, :length] for each in (batch.numbers, batch.tokens, batch.present))
        trimmed = Batch(numbers, tokens, present, batch.traits)
        margins, effects, selected = (
            each.cpu().numpy() for each in _explain(network, trimmed, resident.layout, preference)
        )
        places = np.ix_(rows, np.r_[:length, resident.length : shape[1]])
        whole.margins[rows], whole.effects[places], whole.selected[places] = margins, effects, selected
    return whole


def _explain(network: Network, batch: Batch, layout: Layout, preference: float) -> tuple[Tensor, Tensor, Tensor]:
    _, bags, length = batch.present.shape
    presence = batch.present.new_ones(bags, length + len(layout.vocabulary.types), requires_grad=True)
    verdict = network(_thinned(batch, layout, presence), [preference])
    margins = verdict.margins[:, 0].mean(0)
    (effects,) = torch.autograd.grad(margins.sum(), presence)
    owners = batch.traits.new_tensor(layout.trait_types[:, None] == np.arange(len(layout.vocabulary.types)))
    selected = torch.cat([verdict.kept.detach(), batch.traits.abs() @ owners], 2).sum(0) > 0
    return margins.detach(), effects * selected, selected


def _thinned(batch: Batch, layout: Layout, presence: Tensor) -> Batch:
    length = batch.present.shape[2]
    traits = presence[:, length + torch.tensor(layout.trait_types, device=presence.device)]
    return batch._replace(present=batch.present * presence[:, :length], traits=batch.traits * traits)


def faithfulness(network: Network, read: Reader, rows: np.ndarray, preference: float) -> dict[str, float]:
    """How far the score moves without the instances that an explanation ranks first, and without as many others."""
    random, layout, moves = np.random.default_rng(0), read.resident.layout, []
    for batch in read.chunks(rows):
        margins, effects, selected = _explain(network, batch, layout, preference)
        keys = [effects.abs() + 1, effects.new_tensor(random.random(effects.shape) + 1)]
        presences = [torch.ones_like(key).scatter_(1, (key * selected).topk(REMOVED).indices, 0.0) for key in keys]
        without = [network(_thinned(batch, layout, each), [preference]).margins[:, 0].mean(0) for each in presences]
        moves.append((torch.stack(without).sigmoid() - margins.sigmoid()).abs())
    top, chance = torch.cat(moves, 1).double().cpu().numpy()
    return {
        "size": len(top),
        "top_removed": top.mean(),
        "random_removed": chance.mean(),
        "difference_se": pd.Series(top - chance).sem(),
        "share_top_larger": (top > chance).mean(),
    }


def selections(
    network: Network, read: Reader, rows: np.ndarray, preference: float
) -> Sequence[tuple[pd.DataFrame, dict[str, float]]]:
    """For each member: a row per instance type that the selector saw, and its scores' sparsity and consistency."""
    layout, parts = read.resident.layout, []
    for batch in read.chunks(rows):
        verdict = network(batch, [preference])
        parts.append((batch.tokens, batch.present > 0, verdict.log_scores.exp(), verdict.kept > 0))
    tokens, present, scores, kept = (torch.cat(part, 1).cpu().numpy() for part in zip(*parts, strict=True))
    names = np.array([each.name for each in layout.vocabulary.types])
    half = np.random.default_rng(0).permutation(len(rows)) % 2
    members = zip(layout.token_types[tokens], present, scores, kept, strict=True)
    return [_summarise(names, half, *member) for member in members]


def _summarise(
    names: np.ndarray, half: np.ndarray, types: np.ndarray, present: np.ndarray, scores: np.ndarray, kept: np.ndarray
) -> tuple[pd.DataFrame, dict[str, float]]:
    def totals(where: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """[N, T]"""
        cells = np.nonzero(where)[0] * len(names) + types[where]
        return np.bincount(cells, weights, len(types) * len(names)).reshape(len(types), -1)

    held, summed = totals(present), totals(present, scores[present])

    def mean_scores(rows: np.ndarray) -> np.ndarray:
        return summed[rows].sum(axis=0) / np.where(held[rows].any(axis=0), held[rows].sum(axis=0), np.nan)

    table = pd.DataFrame(
        {
            "instance": pd.array(names, dtype="string"),
            "size": (held > 0).sum(axis=0),
            "held": (held > 0).mean(axis=0),
            "selected": (totals(kept) > 0).mean(axis=0),
            "score": mean_scores(half >= 0),
        }
    )
    figures = {"gini": gini(scores, present), **agreement(mean_scores(half == 0), mean_scores(half == 1))}
    return table[table["size"] >= MIN_PEOPLE], figures
