"""Coded bags, resident on a device, and the batches that members take from them.

Shapes: K members, B bags, L instances, F numbers an instance, D numbers for traits, T instance types.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fairedu.models.rlmil.features import Coded, Layout
from fairedu.stacked import pick

SCORED_INSTANCES = 2**13
"""Scored at a time for each member: few enough to stay in a CPU's cache."""


class Batch(NamedTuple):
    numbers: Tensor
    """[K, B, L, F]"""
    tokens: Tensor
    """[K, B, L]"""
    present: Tensor
    """[K, B, L]: one for an instance, zero for padding and for what a blind member may not see."""
    traits: Tensor
    """[K, B, D]"""


class Resident:
    """Every fold's coding of the same N bags."""

    def __init__(self, layout: Layout, folds: Sequence[Coded], device: str, dtype: torch.dtype) -> None:
        def joined(arrays: Sequence[np.ndarray], dtype: torch.dtype) -> Tensor:
            return torch.from_numpy(np.concatenate(arrays)).to(device, dtype)

        starts = np.cumsum([0, *(len(fold.numbers) for fold in folds[:-1])])
        self.layout = layout
        self.size, self.length = folds[0].index.shape
        self.numbers = joined([fold.numbers for fold in folds], dtype)
        self.index = joined([fold.index + start for fold, start in zip(folds, starts, strict=True)], torch.int32)
        self.tokens = joined([fold.tokens for fold in folds], torch.int64)
        self.traits = joined([fold.traits for fold in folds], dtype)


class Reader:
    """What each member of a stack sees: its fold's coding, less the protected attributes if it is blind."""

    def __init__(self, resident: Resident, folds: Sequence[int], blind: Sequence[bool]) -> None:
        layout, like = resident.layout, resident.numbers
        protected = np.array([each.protected for each in layout.vocabulary.types])
        visible = ~np.outer(blind, protected)
        self.resident = resident
        self._starts = torch.tensor(folds, device=like.device)[:, None] * resident.size
        self._visible_tokens = like.new_tensor(visible[:, layout.token_types] & (layout.token_types >= 0))
        self._visible_traits = like.new_tensor(visible[:, None, layout.trait_types])

    def __call__(self, rows: Tensor) -> Batch:
        """`rows` is [K, B]."""
        resident, rows = self.resident, rows + self._starts
        tokens = pick(resident.tokens, rows)
        return Batch(
            pick(resident.numbers, pick(resident.index, rows)),
            tokens,
            self._visible_tokens.gather(1, tokens.flatten(1)).view_as(tokens),
            pick(resident.traits, rows) * self._visible_traits,
        )

    def chunks(self, rows: np.ndarray) -> Iterator[Batch]:
        """`rows` is [B] for all members or [K, B]."""
        index = torch.tensor(rows, device=self._starts.device).expand(len(self._starts), -1)
        return map(self, index.split(max(1, SCORED_INSTANCES // self.resident.length), dim=1))
