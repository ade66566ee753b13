"""Moves a fitted model's decisions by as much as each preference w asks for.

Shapes: K members, P preferences, N training rows, D features, G groups.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from fairedu.metrics.groups import Groups
from fairedu.stacked import Adam, Members, fit
from fairedu.workload import Checkpoint

STEPS = 80
KNOTS = (0.0, 1 / 3, 2 / 3, 1.0)
"""The preferences that have coefficients of their own. Those between are interpolated."""
SOFTNESS = 0.25
"""The width, in logits, over which a decision turns from no to yes while rates are being fitted."""
RIDGE = 1e-4
SMALL_GROUP_WEIGHT = 0.05


class Steering(nn.Module):
    """margin(w) = logit + threshold(w) + α features · θ(w), where θ(0) = 0."""

    centre: Tensor

    def __init__(self, members: Members, width: int, alpha: Tensor) -> None:
        super().__init__()
        self.members, self.alpha = members, alpha.view(-1, 1, 1)
        self.register_buffer("centre", members.zeros(width, 1))
        self.thresholds = nn.Parameter(members.zeros(len(KNOTS), 1))
        self.increments = nn.Parameter(members.zeros(len(KNOTS) - 1, width))

    def at_knots(self, logits: Tensor, features: Tensor) -> Tensor:
        """[K, knots, N] margins from [K, N] logits and [K, N, D] features."""
        coefficients = self.alpha * self.increments.cumsum(1)
        shifts = torch.baddbmm(-coefficients @ self.centre, coefficients, features.mT)
        return nn.functional.pad(shifts, (0, 0, 1, 0)) + logits[:, None] + self.alpha * self.thresholds

    def forward(self, logits: Tensor, features: Tensor, preferences: Sequence[float]) -> Tensor:
        """[K, P, N]"""
        blend = np.column_stack([np.interp(preferences, KNOTS, corner) for corner in np.eye(len(KNOTS))])
        return self.members.tensor(blend) @ self.at_knots(logits, features)

    def learn(
        self,
        logits: Tensor,
        features: Tensor,
        label: Tensor,
        membership: Tensor,
        groups: Groups,
        *,
        strength: Tensor,
        smoothing: Tensor,
        rate: Tensor,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        """Maximise macro-F1, less a price on each gap's excess over (1 − w) times the widest gap before steering.

        `label` is [K, N]. `membership` is [K, N, G + 1], the last group being everybody; zeros mark padding.
        """
        members, real = self.members, membership[..., -1:]
        # With the rows last in memory, the products that every step repeats take a third of the time.
        features = features.mT.contiguous().mT
        self.centre.copy_(features.mT @ real / real.sum(1, keepdim=True))
        truth = label.lerp(_risks(logits, label, membership), smoothing[:, None])
        # [K, N, 2 (G + 1)]: each row's part in each group's positives, then in its negatives.
        parts = torch.cat([membership.mT * truth[:, None], membership.mT * (1 - truth[:, None])], 1).mT
        totals = parts.sum(1, keepdim=True)
        pairs = members.tensor(_pair_weights(groups)) * _both(totals.unflatten(2, (2, -1))[..., :-1] > 0)
        knots = members.tensor(KNOTS)
        optimizer = Adam([(self.parameters(), rate)], betas=(0.8, 0.99))

        def measure() -> tuple[Tensor, Tensor]:
            """Macro-F1 [K, knots], and each difference in rates between two groups [K, knots, 2, G, G]."""
            flagged = torch.bmm((self.at_knots(logits, features) / SOFTNESS).sigmoid(), parts)
            rates = (flagged / totals.clamp(min=1e-6)).unflatten(2, (2, -1))[..., :-1]
            hits, alarms = flagged.unflatten(2, (2, -1))[..., -1].unbind(2)
            positives, negatives = totals.unflatten(2, (2, -1))[..., -1].unbind(2)
            errors = positives - hits + alarms
            f1 = hits / (2 * hits + errors) + (negatives - alarms) / (2 * (negatives - alarms) + errors)
            return f1, rates[..., None] - rates[..., None, :]

        with torch.no_grad():
            widest = (measure()[1][:, :1] * (pairs == 1)).amax((2, 3, 4), keepdim=True)
            allowed = widest * (1 - knots).view(-1, 1, 1, 1)

        def step() -> None:
            f1, differences = measure()
            excess = ((differences - allowed).relu().square() * pairs).sum((2, 3, 4))
            losses = strength[:, None] * (knots > 0) * excess - f1
            losses = losses.sum(1) + RIDGE * self.increments.cumsum(1).square().sum((1, 2))
            optimizer.step(losses, 1 - optimizer.steps / STEPS)

        fit(step, STEPS, [self, optimizer], checkpoint, "steering")


def _both(flags: Tensor) -> Tensor:
    return flags[..., None] & flags[..., None, :]


def _pair_weights(groups: Groups) -> np.ndarray:
    """[G, G]. Pairs within an attribute count; those with a small group count for less, as its rates are noisy."""
    weights = np.where(groups.large, 1.0, SMALL_GROUP_WEIGHT)
    return np.outer(weights, weights) * (groups.owners[:, None] == groups.owners)


def _risks(logits: Tensor, label: Tensor, membership: Tensor) -> Tensor:
    """[K, N] chances of being at risk, made right on average in every group by a few Newton steps on offsets."""
    offsets = torch.zeros_like(membership[:, :1]).mT
    prior = torch.eye(membership.shape[2], dtype=logits.dtype, device=logits.device)
    for _ in range(3):
        risks = (logits[..., None] + membership @ offsets).sigmoid()
        slope = membership.mT @ (label[..., None] - risks) - offsets
        offsets = offsets + torch.linalg.solve_ex(membership.mT @ (membership * risks * (1 - risks)) + prior, slope)[0]
    return (logits + (membership @ offsets)[..., 0]).sigmoid()
