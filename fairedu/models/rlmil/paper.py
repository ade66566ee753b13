"""The paper's three architectures: `baseline`, `task_agnostic` and `task_aware`.

Shapes: K members, Q preferences, B bags (B / Q for each preference), L instances, G groups.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from fairedu.metrics.groups import Groups
from fairedu.models.rlmil.batches import Batch
from fairedu.models.rlmil.features import Layout
from fairedu.models.rlmil.lesson import Clock, Lesson, each
from fairedu.models.rlmil.network import Network, Verdict
from fairedu.models.rlmil.parts import ABSENT, Embedding, Pooling, Selector, TwoLayers
from fairedu.models.rlmil.settings import Hyper
from fairedu.stacked import MLP, Adam, Linear, Members, fit, pick, take_rows

FOURIER_FEATURES = 64
FOURIER_SCALE = 5.0
ADVERSARY_WIDTH = 32
PRETRAINING_STEPS = 100
PRETRAINING_BAGS = 16
PRETRAINING_RATE = 0.02
BACKDOOR_DONORS = 4


class Hypernetwork(nn.Module):
    """θ(w) = (1 − α) θ₁ + α sigmoid(MLP(Fourier features of w)), for each target's weights θ₁."""

    frequencies: Tensor

    def __init__(self, members: Members, sizes: Sequence[int], width: int, alpha: Tensor) -> None:
        super().__init__()
        self.sizes, self.alpha = list(sizes), alpha.view(-1, 1, 1)
        self.register_buffer("frequencies", members.normal(1, FOURIER_FEATURES // 2, std=2 * math.pi * FOURIER_SCALE))
        self.network = MLP(members, [FOURIER_FEATURES, width, sum(sizes)])

    def forward(self, preferences: Tensor, targets: Sequence[TwoLayers]) -> list[Tensor]:
        """[K, Q] gives [K, Q, weights] for each target."""
        angles = preferences[..., None] * self.frequencies
        made = self.network(torch.cat([angles.sin(), angles.cos()], 2)).sigmoid().split(self.sizes, 2)
        return [target.weights[:, None].lerp(part, self.alpha) for target, part in zip(targets, made, strict=True)]


class Adversary(nn.Module):
    """Guesses each protected attribute from the classifier's hidden layer."""

    def __init__(self, members: Members, inputs: int, groups: Groups) -> None:
        super().__init__()
        self.network = MLP(members, [inputs, ADVERSARY_WIDTH, len(groups.names)])
        self.codes = torch.tensor(groups.codes, device=members.device)
        self.heads = members.tensor(ABSENT * (groups.owners != np.arange(len(groups.attributes))[:, None]))

    def forward(self, hidden: Tensor, rows: Tensor) -> Tensor:
        """[K, B] cross-entropies, averaged over the attributes."""
        log_chances = (self.network(hidden)[:, :, None] + self.heads).log_softmax(3)
        return -log_chances.gather(3, pick(self.codes, rows)[..., None]).mean((2, 3))


class PaperNetwork(Network):
    def __init__(self, members: Members, layout: Layout, hypers: Sequence[Hyper]) -> None:
        super().__init__()
        hyper, width = hypers[0], hypers[0].instance_width
        self.layout = layout
        self.encoder = nn.Sequential(
            Embedding(members, layout, width, bound=1.0), nn.ReLU(), Linear(members, width, width, gain=2), nn.ReLU()
        )
        self.selector = Selector(members, hyper.selector, width, hyper.bag_size, each(members, hypers, "temperature"))
        self.pooling = Pooling(members, hyper.pooling, width)
        self.classifier = TwoLayers(members, width, hyper.width)
        count = ["baseline", "task_agnostic", "task_aware"].index(hyper.architecture)
        self.targets = [self.selector.network, self.classifier][:count]
        if self.targets:
            sizes = [target.weights.shape[1] for target in self.targets]
            self.hypernetwork = Hypernetwork(members, sizes, hyper.hyper_width, each(members, hypers, "alpha"))

    def mixed(self, preferences: Tensor) -> list[Tensor | None]:
        """The selector's weights and the classifier's; None for one that ignores the preference."""
        return [*(self.hypernetwork(preferences, self.targets) if self.targets else ()), None, None][:2]

    def forward(self, batch: Batch, preferences: Sequence[float]) -> Verdict:
        encoded, margins = self.encoder(batch), []
        for preference in preferences:
            selecting, classifying = self.mixed(encoded.new_full((len(encoded), 1), preference))
            log_scores = self.selector(encoded, batch.present, selecting)
            kept = self.selector.best(log_scores, batch.present)
            pooled = self.pooling(encoded, self.selector.weights(log_scores, kept))
            margins.append(self.classifier(pooled, classifying)[0])
        return Verdict(torch.stack(margins, 1), log_scores, kept)

    def learn(self, lesson: Lesson) -> Clock:
        self._pretrain(lesson)
        members, hyper, read, selector = lesson.members, lesson.hypers[0], lesson.read, self.selector
        count, bags = hyper.preferences, max(2, lesson.batch_size // hyper.preferences)
        steps = lesson.steps(count * bags)
        order = lesson.draw(1, lambda random, rows: _balanced(random, rows, lesson.label, (steps, count * bags)))
        donors = lesson.draw(2, lambda random, rows: random.choice(rows, (steps, BACKDOOR_DONORS)))
        label, epsilon, penalty = members.tensor(lesson.label), lesson.each("epsilon"), lesson.each("score_penalty")
        protected = np.array([kind.protected for kind in self.layout.vocabulary.types])
        protected_tokens = torch.tensor(protected[self.layout.token_types], device=members.device)
        adversary, streams = Adversary(members, hyper.width, lesson.groups), members.streams()
        replay = Replay(members, hyper.replay_episodes * count, bags, read.resident.length)
        clock = Clock(members, steps, ["task loss", "adversary loss"][: 1 + bool(self.targets)])

        task_parts = nn.ModuleList([self.encoder, self.pooling, self.classifier])
        policy_parts = [(selector.parameters(), lesson.each("lr_selector"))]
        if self.targets:
            policy_parts.append((self.hypernetwork.parameters(), lesson.each("lr_hyper")))
        parts = (
            [(task_parts.parameters(), lesson.each("lr_task"))],
            policy_parts,
            [(adversary.parameters(), lesson.each("lr_adversary"))],
        )
        decays = (lesson.each("weight_decay"), None, None)
        optimizers = [
            Adam(part, clip=1.0, weight_decay=decay, optimistic=True) for part, decay in zip(parts, decays, strict=True)
        ][: 2 + bool(self.targets)]

        @torch.no_grad()
        def act() -> None:
            rows, preferences = clock.now(order), streams.uniform(count) * bool(self.targets)
            batch = read(rows)
            log_scores = selector(self.encoder(batch), batch.present, self.mixed(preferences)[0])
            replay.add(clock.step, preferences, rows, selector.explore(log_scores, batch.present, streams, epsilon))

        def episode() -> None:
            act()
            preferences, rows, kept = replay.recall(streams.integers(replay.filled(clock.step, count), count))
            batch, truth = read(rows), pick(label, rows)
            encoded, (selecting, classifying) = self.encoder(batch), self.mixed(preferences)
            log_scores = selector(encoded, batch.present, selecting)
            weights = selector.weights(log_scores, kept)
            logits, hidden = self.classifier(self.pooling(encoded, weights), classifying)
            task = rewarded = cross_entropy(logits, truth, reduction="none")
            if hyper.backdoor:
                swapped = pick(protected_tokens, batch.tokens)[..., None] & (batch.present[..., None] > 0)
                adjusted = self._adjusted(encoded, weights, swapped, read(clock.now(donors)), classifying)
                rewarded = cross_entropy(adjusted, truth, reduction="none")
            guessed = adversary(hidden, rows) if self.targets else torch.zeros_like(task)
            reward = torch.lerp(-rewarded.view(-1, count, bags), guessed.view(-1, count, bags), preferences[..., None])
            advantage = (reward - reward.mean(2, keepdim=True)) / (reward.std(2, keepdim=True) + 1e-6)
            # REINFORCE reaches a sampled selection; gates and mixed classifier weights take the reward's own gradient.
            policy = selector.reinforce(log_scores, batch.present, kept, advantage.flatten(1), penalty)
            losses = [task.mean(1), policy - reward.mean((1, 2)), guessed.mean(1)]
            gradients = [optimizer.gradient(loss) for optimizer, loss in zip(optimizers, losses, strict=False)]
            for optimizer, gradient in zip(optimizers, gradients, strict=True):
                optimizer.apply_gradient(gradient, clock.rate())
            clock.tick(*losses[::2][: len(clock.names)])

        fit(episode, steps, [self, adversary, streams, replay, clock, *optimizers], lesson.checkpoint, "episodes")
        return clock

    def _adjusted(
        self, encoded: Tensor, weights: Tensor, swapped: Tensor, donors: Batch, mixed: Tensor | None
    ) -> Tensor:
        """[K, B] logits of Σₚ P(Y | A, p) P(p). Each p is a donor's, whose traits lie in the same slots."""
        chances = [
            self.classifier(self.pooling(torch.where(swapped, donor[:, None], encoded), weights), mixed)[0].sigmoid()
            for donor in self.encoder(donors).unbind(1)
        ]
        return torch.stack(chances).mean(0).logit(1e-6)

    def _pretrain(self, lesson: Lesson) -> None:
        """The encoder is first half of an autoencoder that restores each instance's token and numbers."""
        members, tokens = lesson.members, len(self.layout.token_types)
        decoder = Linear(members, lesson.hypers[0].instance_width, tokens + self.layout.width)
        order = lesson.draw(3, lambda random, rows: random.choice(rows, (PRETRAINING_STEPS, PRETRAINING_BAGS)))
        clock = Clock(members, PRETRAINING_STEPS, ["reconstruction loss"])
        optimizer = Adam([([*self.encoder.parameters(), *decoder.parameters()], PRETRAINING_RATE)], clip=1.0)

        def step() -> None:
            batch = lesson.read(clock.now(order))
            logits, numbers = decoder(self.encoder(batch)).split([tokens, self.layout.width], 3)
            errors = 10 * (numbers - batch.numbers).square().sum(3)
            errors = errors - logits.log_softmax(3).gather(3, batch.tokens[..., None])[..., 0]
            losses = (errors * batch.present).mean((1, 2))
            optimizer.step(losses, clock.rate())
            clock.tick(losses)

        fit(step, PRETRAINING_STEPS, [self.encoder, decoder, optimizer, clock], lesson.checkpoint, "autoencoder")


class Replay(nn.Module):
    """The latest runs, each a preference, its bags and the instances that were kept from them."""

    preferences: Tensor
    rows: Tensor
    kept: Tensor

    def __init__(self, members: Members, capacity: int, bags: int, length: int) -> None:
        super().__init__()
        self.capacity = capacity
        self.register_buffer("preferences", members.zeros(capacity))
        self.register_buffer("rows", members.zeros(capacity, bags).long())
        self.register_buffer("kept", members.zeros(capacity, bags, length))

    def add(self, episode: Tensor, preferences: Tensor, rows: Tensor, kept: Tensor) -> None:
        count = preferences.shape[1]
        places = (episode * count + torch.arange(count, device=episode.device)) % self.capacity
        self.preferences.index_copy_(1, places, preferences)
        self.rows.index_copy_(1, places, rows.unflatten(1, (count, -1)))
        self.kept.index_copy_(1, places, kept.unflatten(1, (count, -1)))

    def filled(self, episode: Tensor, count: int) -> Tensor:
        return ((episode + 1) * count).clamp(max=self.capacity)

    def recall(self, places: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """[K, Q] preferences, [K, B] rows and [K, B, L] selections."""
        rows, kept = (take_rows(stored, places).flatten(1, 2) for stored in (self.rows, self.kept))
        return take_rows(self.preferences, places), rows, kept


def _balanced(random: np.random.Generator, rows: np.ndarray, label: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    chances = 1 / np.bincount(label[rows])[label[rows]]
    return random.choice(rows, shape, p=chances / chances.sum())
