"""Layers whose weights have a leading member axis."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from fairedu.stacked.members import Members
from fairedu.workload import Arrays


class Linear(nn.Module):
    """[K, ..., inputs] to [K, ..., outputs]. `gain` scales the initial weights; zero starts the layer switched off."""

    def __init__(self, members: Members, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        bound = gain / max(inputs, 1) ** 0.5
        self.weight = nn.Parameter(members.uniform(inputs, outputs, bound=bound))
        self.bias = nn.Parameter(members.uniform(1, outputs, bound=bound))

    def forward(self, values: Tensor) -> Tensor:
        if values.ndim == 3:
            return torch.baddbmm(self.bias, values, self.weight)
        rows = values.reshape(len(values), values.shape[1:-1].numel(), values.shape[-1])
        return torch.baddbmm(self.bias, rows, self.weight).view(*values.shape[:-1], self.weight.shape[-1])


class MLP(nn.Sequential):
    """Linear layers of the given widths, input first, with a ReLU between them and none at the end."""

    def __init__(self, members: Members, widths: Sequence[int]) -> None:
        layers = [part for shape in pairwise(widths) for part in (Linear(members, *shape), nn.ReLU())]
        super().__init__(*layers[:-1])


def pick(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]`, several times faster on a CPU."""
    return table.index_select(0, index.flatten()).view(*index.shape, *table.shape[1:])


def take_rows(table: Tensor, index: Tensor) -> Tensor:
    """Each member's rows of its own table: [K, N, ...] and [K, ...] indices give [K, ..., ...]. Differentiable."""
    count, size = table.shape[:2]
    starts = torch.arange(0, count * size, size, device=index.device).view(-1, *[1] * (index.ndim - 1))
    return pick(table.flatten(0, 1), index + starts)


def member_weights(module: nn.Module, members: Sequence[int]) -> Arrays:
    """A copy of some members' parameters and buffers, still with the member axis."""
    return {name: np.ascontiguousarray(value[list(members)].cpu()) for name, value in module.state_dict().items()}


def load_weights(module: nn.Module, weights: Mapping[str, np.ndarray]) -> None:
    """The reverse of `member_weights`, into a module of as many members. Other entries of `weights` are ignored."""
    module.load_state_dict({name: torch.tensor(weights[name]) for name in module.state_dict()})
