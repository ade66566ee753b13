"""A dueling double DQN that awards or refuses one leaf for one text. Shapes are those of `pairs`; B is a batch."""

import copy

import torch
from torch import Tensor
from torch.nn import functional

from fairedu.models.credentials.debiasers import Course, Debiaser
from fairedu.models.credentials.pairs import Pairs
from fairedu.models.credentials.settings import Debiasing
from fairedu.stacked import MLP, Adam, Members, Streams, fit, take_rows

FINAL_EPSILON = 0.01
TARGET_COPIES = 4
PRICE_ROUNDS = 40
PRICE_STEP = 1.0
HUBER_WIDTH = 5.0
"""Wider than the rewards. A narrow Huber loss fits their median, which is the same on both sides of the best cut."""


class Agent(Debiaser):
    def __init__(self, members: Members, inputs: int, settings: Debiasing) -> None:
        super().__init__(members, inputs, settings)
        self.trunk = MLP(members, [inputs, settings.hidden, settings.hidden])
        self.streams = MLP(members, [settings.hidden, 3])

    def values(self, states: Tensor, streams: Streams | None = None) -> Tensor:
        """[K, B, 2]: Q of refusing and of awarding. Dropout applies if `streams` is given."""
        hidden = self.trunk(states).relu()
        if streams is not None and self.settings.dropout:
            hidden = streams.dropout(hidden, self.settings.dropout)
        value, advantages = self.streams(hidden).split([1, 2], -1)
        return value + advantages - advantages.mean(-1, keepdim=True)

    def forward(self, states: Tensor) -> Tensor:
        return self.values(states).diff(dim=-1)[..., 0]

    def learn(self, course: Course) -> None:
        members, pairs, settings = course.members, course.pairs, self.settings
        steps, batch = settings.steps, settings.batch
        gamma, weight = course.each("gamma"), course.each("weight")
        target = copy.deepcopy(self).requires_grad_(False)
        optimiser, streams = Adam([(self.parameters(), settings.lr)], clip=10.0), members.streams()
        rewards, continues = paper_rewards(pairs)
        # What the gap term charges for an award, for each group and outcome and then for each pair.
        prices, charges = torch.zeros_like(pairs.trust), torch.zeros_like(pairs.states[..., 0])
        # The replay memory holds the whole stream: pair and action, as 2 * pair + action. An entry's next state is
        # the entry after it, a random pair.
        memory = torch.zeros(len(members), steps * batch + 1, dtype=torch.int32, device=members.device)
        slots = torch.arange(batch, device=members.device)

        def step() -> None:
            done = (optimiser.steps / steps).to(members.dtype)
            start = optimiser.steps.long() * batch
            with torch.no_grad():
                met = streams.integers(pairs.sizes, batch)
                epsilon = (1 - 2 * done).clamp(min=0) * (1 - FINAL_EPSILON) + FINAL_EPSILON
                # Half of the random actions differ from the greedy one.
                acted = (self(take_rows(pairs.states, met)) > 0) ^ (streams.uniform(batch) < epsilon / 2)
                memory.index_copy_(1, start + slots, (2 * met + acted).int())

                recalled = streams.integers((start + batch).expand(len(members)), batch)
                entry, following = (memory.gather(1, recalled + ahead).long() for ahead in (0, 1))
                pair, action = entry // 2, entry % 2
                next_states = take_rows(pairs.states, following // 2)
                future = target.values(next_states).gather(2, (self(next_states) > 0).long()[..., None])[..., 0]
                reward = rewards.gather(1, entry) - action * charges.gather(1, pair)
                wanted = reward + gamma[:, None] * continues.gather(1, entry) * future
            valued = self.values(take_rows(pairs.states, pair), streams).gather(2, action[..., None])[..., 0]
            losses = functional.huber_loss(valued, wanted, reduction="none", delta=HUBER_WIDTH).mean(1)
            optimiser.step(losses, (2 - 2 * done).clamp(max=1))

        @torch.no_grad()
        def after(done: int) -> None:
            if done % max(steps // TARGET_COPIES, 1) == 0:
                target.load_state_dict(self.state_dict())
            if done % max(steps // PRICE_ROUNDS, 1) == 0 and done > steps // 8:
                # Prices settle at the slope of the squared gaps. Moving there by small steps keeps a large weight
                # from overshooting while the network catches up.
                slope = 2 * weight.view(-1, 1, 1) * pairs.trust
                gaps = pairs.gaps((self(pairs.states) > 0).to(members.dtype))
                prices.copy_((prices + PRICE_STEP * gaps) * slope / (slope + PRICE_STEP))
                overall = pairs.totals[:, -1:].clamp(min=1)
                charges.copy_((pairs.groups @ (prices * overall[..., :1] / overall) * pairs.outcomes).sum(-1))

        fit(
            step,
            steps,
            [self, target, optimiser, streams, memory, prices, charges],
            course.checkpoint,
            course.stage,
            after,
        )


def paper_rewards(pairs: Pairs) -> tuple[Tensor, Tensor]:
    """The reward of each pair and action [K, 2 C], and whether the episode goes on after it.

    A right decision earns its group's weight (the mean, over several attributes) and a wrong one costs its label's.
    Weights go as size^(-1/2), at unit length. Missing the rarer label ends the episode.
    """
    sizes, labels = pairs.totals[:, :-1].sum(-1), pairs.totals[:, -1]
    attributes = pairs.shares.sum(1).view(-1, 1, 1)
    by_group = functional.normalize((sizes > 0) * sizes.clamp(min=1).rsqrt())
    by_label = functional.normalize(labels.clamp(min=1).rsqrt())
    gain = pairs.groups @ by_group[..., None] / attributes.sqrt()
    cost = pairs.outcomes @ by_label[..., None]
    # Refusing is wrong where the leaf was earned and awarding is wrong where it was not, which is just `outcomes`.
    wrong = pairs.outcomes
    rarer = functional.one_hot(labels.argmin(1), 2)[:, None]
    return ((1 - wrong) * gain - wrong * cost).flatten(1), (1 - wrong * rarer).flatten(1)
