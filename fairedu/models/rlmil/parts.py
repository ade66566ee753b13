"""What all four architectures are built from. Shapes: K members, B bags, L instances, E numbers an encoded instance."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fairedu.models.rlmil.batches import Batch
from fairedu.models.rlmil.features import Layout
from fairedu.stacked import Linear, Members, Streams, take_rows

SELECTOR_WIDTH = 16
REPSET_ELEMENTS = 4
SUM_SCALE = 0.25
"""Brings a sum over a bag near the size of a mean."""
ABSENT = -1e9


class Embedding(nn.Module):
    """[K, B, L, E]: a vector for the instance's type or category, plus a linear map of its numbers."""

    def __init__(self, members: Members, layout: Layout, width: int, bound: float) -> None:
        super().__init__()
        self.tokens = nn.Parameter(members.uniform(len(layout.token_types), width, bound=bound))
        self.numbers = Linear(members, layout.width, width, gain=2)

    def forward(self, batch: Batch) -> Tensor:
        return self.numbers(batch.numbers) + take_rows(self.tokens, batch.tokens)


class TwoLayers(nn.Module):
    """A hidden layer and one output, with its weights in one vector so that a hypernetwork can mix into them."""

    def __init__(self, members: Members, inputs: int, hidden: int, gated: bool = False) -> None:
        super().__init__()
        self.gated, self.inputs, self.hidden = gated, inputs, hidden
        first = hidden * (1 + gated)
        self.sizes = [inputs * first, first, hidden, 1]
        layers = (
            members.uniform(sum(self.sizes[:2]), bound=inputs**-0.5),
            members.uniform(sum(self.sizes[2:]), bound=hidden**-0.5),
        )
        self.weights = nn.Parameter(torch.cat(layers, 1))

    def forward(self, values: Tensor, mixed: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The output [K, B, ...] and the hidden layer. `mixed` is [K, Q, weights], a set for each Q-th of the bags."""
        weights = self.weights if mixed is None else mixed.flatten(0, 1)
        first, first_bias, second, second_bias = weights.split(self.sizes, 1)
        rows = values.reshape(len(weights), -1, self.inputs)
        # [K, hidden, rows], so that each half of a gated layer is contiguous.
        operands = first_bias[..., None], first.unflatten(1, (self.inputs, -1)).mT, rows.mT
        if self.gated:
            # tanh(x) = 2 sigmoid(2x) - 1, so one sigmoid serves both halves.
            signal, gate = torch.baddbmm(*operands, beta=2, alpha=2).sigmoid_().chunk(2, 1)
            hidden = (2 * signal - 1) * gate
        else:
            hidden = torch.baddbmm(*operands).relu_()
        output = torch.baddbmm(second_bias[:, None], second[:, None], hidden)
        return output.view(values.shape[:-1]), hidden.mT.reshape(*values.shape[:-1], self.hidden)


class Selector(nn.Module):
    """Scores instances, keeps the best `size` of them, and says how much weight each has in the pooling."""

    def __init__(self, members: Members, kind: str, inputs: int, size: int, temperature: Tensor) -> None:
        super().__init__()
        self.kind, self.size, self.temperature = kind, size, temperature.view(-1, 1, 1)
        self.network = TwoLayers(members, inputs, SELECTOR_WIDTH, gated=kind == "gated")

    def forward(self, encoded: Tensor, present: Tensor, mixed: Tensor | None = None) -> Tensor:
        """[K, B, L] logarithms of the scores."""
        if self.kind == "all":
            return (present == 0) * present.new_full((), ABSENT)
        if self.kind == "gated":
            logits = self.network(encoded, mixed)[0] / self.temperature
            return logits.masked_fill(present == 0, ABSENT).log_softmax(2)
        return functional.logsigmoid(self.network(encoded.detach(), mixed)[0]).masked_fill(present == 0, ABSENT)

    def best(self, keys: Tensor, present: Tensor) -> Tensor:
        """[K, B, L], one for each instance kept."""
        if self.kind == "all" or self.size >= present.shape[2]:
            return present
        return torch.zeros_like(keys).scatter_(2, keys.topk(self.size, sorted=False).indices, 1.0) * present

    def explore(self, log_scores: Tensor, present: Tensor, streams: Streams, epsilon: Tensor) -> Tensor:
        """As `best`, but ε-greedy draws without replacement: by score, or for a share ε of the bags blindly."""
        keys = log_scores.detach()
        if self.kind == "epsilon_greedy":
            by_score = streams.uniform(keys.shape[1], 1) >= epsilon.view(-1, 1, 1)
            gumbel = -streams.uniform(*keys.shape[1:]).log_().neg_().log_()
            keys = (keys * by_score + gumbel).masked_fill_(present == 0, ABSENT)
        return self.best(keys, present)

    def weights(self, log_scores: Tensor, kept: Tensor) -> Tensor:
        """[K, B, L], averaging one over the instances kept."""
        return attend(log_scores, kept) * kept.sum(2, keepdim=True) if self.kind == "gated" else kept

    def reinforce(self, log_scores: Tensor, present: Tensor, kept: Tensor, reward: Tensor, penalty: Tensor) -> Tensor:
        """[K] losses from [K, B] rewards, which are already centred. Only ε-greedy has any."""
        if self.kind != "epsilon_greedy":
            return torch.zeros_like(penalty)
        had_choice = present.sum(2) > self.size
        log_chance = (log_scores.log_softmax(2) * kept).sum(2) * had_choice
        return (penalty[:, None] * log_scores.exp().mean(2) - reward.detach() * log_chance).mean(1)


class Pooling(nn.Module):
    """[K, B, L, E] encodings, none negative, and [K, B, L] weights give [K, B, E]. An empty bag gives zeros."""

    def __init__(self, members: Members, kind: str, width: int) -> None:
        super().__init__()
        self.kind = kind
        if kind == "attention":
            self.hidden, self.attention = Linear(members, width, SELECTOR_WIDTH), Linear(members, SELECTOR_WIDTH, 1)
        elif kind == "repset":
            self.sets = nn.Parameter(members.uniform(width, REPSET_ELEMENTS * width, bound=width**-0.5))

    def forward(self, encoded: Tensor, weights: Tensor) -> Tensor:
        if self.kind == "max":
            return _largest(encoded * weights[..., None])
        if self.kind == "attention":
            weights = attend(self.attention(_tanh(self.hidden(encoded))).squeeze(3), weights)
        elif self.kind == "repset":
            products = torch.bmm(encoded.flatten(1, 2), self.sets).view(*weights.shape, REPSET_ELEMENTS, -1)
            encoded, weights = _largest(products).relu(), weights * SUM_SCALE
        else:
            weights = shares(weights)
        return (encoded * weights[..., None]).sum(2)


def _largest(values: Tensor) -> Tensor:
    """[..., N, E] -> [..., E]. On a CPU, pooling with the channels last is several times quicker than `max`."""
    image = values.reshape(-1, 1, *values.shape[-2:]).permute(0, 3, 1, 2)
    return functional.max_pool2d(image, (1, values.shape[-2])).view(*values.shape[:-2], values.shape[-1])


def _tanh(values: Tensor) -> Tensor:
    """Torch's own takes twice as long on a CPU."""
    return 2 * (2 * values).sigmoid_() - 1


def shares(weights: Tensor) -> Tensor:
    """Scaled to sum to one along the last axis, or left at zero."""
    total = weights.sum(-1, keepdim=True)
    return weights / (total + (total == 0))


def attend(logits: Tensor, weights: Tensor) -> Tensor:
    """A softmax in which each instance counts as much as its weight."""
    return shares(logits.masked_fill(weights == 0, ABSENT).softmax(-1) * weights)
