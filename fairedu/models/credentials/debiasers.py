"""What a debiaser is, and the DQN's two rivals. Shapes are those of `pairs`; B is a batch."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from fairedu.models.credentials.pairs import Pairs
from fairedu.models.credentials.settings import Debiasing, Hyper
from fairedu.models.credentials.thresholds import best_cut
from fairedu.stacked import MLP, Adam, Linear, Members, fit, take_rows
from fairedu.workload import Checkpoint

OFFSET_STEPS = 100
OFFSET_LR = 0.1
SOFTNESS = 0.2


@dataclass(frozen=True)
class Course:
    """All that a stack of debiasers learns from."""

    members: Members
    pairs: Pairs
    hypers: Sequence[Hyper]
    checkpoint: Checkpoint
    stage: str

    def each(self, name: str) -> Tensor:
        """[K] values of one hyperparameter."""
        return self.members.tensor([getattr(hyper, name) for hyper in self.hypers])


class Debiaser(nn.Module, ABC):
    def __init__(self, members: Members, inputs: int, settings: Debiasing) -> None:
        super().__init__()
        self.settings = settings

    @abstractmethod
    def forward(self, states: Tensor) -> Tensor:
        """[K, B, S] states to [K, B] margins, above zero to award."""

    @abstractmethod
    def learn(self, course: Course) -> None: ...


class GroupThresholds(Debiaser):
    """Moves each text's cut by an offset for each of its writer's groups, to maximise F1 less the squared gaps."""

    def __init__(self, members: Members, inputs: int, settings: Debiasing) -> None:
        super().__init__(members, inputs, settings)
        self.offsets = Linear(members, inputs - 2, 1, gain=0)

    def forward(self, states: Tensor) -> Tensor:
        return states[..., 0] - states[..., 1] + self.offsets(states[..., 2:])[..., 0]

    def learn(self, course: Course) -> None:
        members, pairs = course.members, course.pairs
        importance = course.each("weight").view(-1, 1, 1) * pairs.shares[..., None] * pairs.trust
        positives = pairs.totals[:, -1, 0].clamp(min=1)
        optimiser = Adam([(self.parameters(), OFFSET_LR)], betas=(0.8, 0.99))

        def step() -> None:
            awarded = (self(pairs.states) / SOFTNESS).sigmoid()
            hits, false_alarms = (awarded[:, None] @ pairs.outcomes)[:, 0].unbind(-1)
            f1 = 2 * hits / (hits + false_alarms + positives)
            # Worth about one decision, which is enough to keep a tiny group's offset near zero.
            restraint = self.offsets.weight.square().sum((1, 2)) / positives
            losses = (importance * pairs.gaps(awarded).square()).sum((1, 2)) + restraint - f1
            optimiser.step(losses, (1 - optimiser.steps / OFFSET_STEPS).to(members.dtype))

        fit(step, OFFSET_STEPS, [self, optimiser], course.checkpoint, course.stage)


class Adversarial(Debiaser):
    """Zhang, Lemoine and Mitchell (2018): corrects the logit so that it and the label do not give the group away."""

    cut: Tensor

    def __init__(self, members: Members, inputs: int, settings: Debiasing) -> None:
        super().__init__(members, inputs, settings)
        self.correction = MLP(members, [inputs, settings.hidden, 1])
        self.register_buffer("cut", members.zeros(1))

    def forward(self, states: Tensor) -> Tensor:
        return states[..., 0] + self.correction(states)[..., 0] - self.cut

    def learn(self, course: Course) -> None:
        members, pairs, settings = course.members, course.pairs, self.settings
        weight, streams = course.each("weight"), members.streams()
        adversary, protected = Linear(members, 4, pairs.groups.shape[-1], gain=0), (pairs.shares > 0)[:, None]
        # Pairs out of reach are refused in every group, so a difference within reach counts only by its share. Without
        # this, false alarms among the few unearned leaves within reach would outweigh all the missed credentials.
        within = pairs.outcomes.sum(1).clamp(min=1)
        emphasis = (within / pairs.totals[:, -1].clamp(min=1)).square() * pairs.sizes[:, None] / within
        usual = (pairs.groups.sum(1) / pairs.sizes[:, None]).logit(1e-4)[:, None]
        # The adversary learns faster, so that the predictor meets a near-best reply rather than a stale one.
        optimiser, rival = Adam([(self.parameters(), settings.lr)]), Adam([(adversary.parameters(), 10 * settings.lr)])

        def step() -> None:
            drawn = streams.integers(pairs.sizes, settings.batch)
            states, outcomes, groups = (take_rows(part, drawn) for part in (pairs.states, pairs.outcomes, pairs.groups))
            margins = self(states)
            task = _entropy(margins + pairs.cuts[:, None], outcomes[..., 0]).mean(1)
            seen = torch.cat([outcomes, outcomes * margins.tanh()[..., None]], -1)
            mistakes = _entropy(adversary(seen) + usual, groups) * protected
            guessing = (mistakes * (outcomes @ emphasis[..., None])).sum(-1).mean(1)
            helpful, leaky, reply = optimiser.gradient(task), optimiser.gradient(guessing), rival.gradient(guessing)
            # The task's gradient loses its projection on the adversary's, and is then pushed against it.
            projection = (helpful * leaky).sum(1) / (leaky.square().sum(1) + 1e-12)
            scale = (1 - optimiser.steps / settings.steps).to(members.dtype)
            optimiser.apply_gradient(helpful - (projection + weight)[:, None] * leaky, scale.square())
            rival.apply_gradient(reply, scale)

        fit(step, settings.steps, [self, adversary, optimiser, rival, streams], course.checkpoint, course.stage)
        with torch.no_grad():
            margins, earned = self(pairs.states).cpu().numpy(), pairs.outcomes[..., 0].bool().cpu().numpy()
        for member, size in enumerate(pairs.sizes.tolist()):
            self.cut[member] = best_cut(margins[member, :size], earned[member, :size], int(pairs.totals[member, -1, 0]))


def _entropy(logits: Tensor, truth: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, truth, reduction="none")
