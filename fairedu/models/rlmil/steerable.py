"""`steerable`: one accurate network, and a steering layer that the preference drives.

Shapes: K members, B bags, L events, S sources of events, E numbers an encoded event, D numbers for traits.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from fairedu.models.rlmil.batches import Batch
from fairedu.models.rlmil.features import Layout
from fairedu.models.rlmil.lesson import Clock, Lesson, each
from fairedu.models.rlmil.network import Network, Verdict
from fairedu.models.rlmil.parts import SUM_SCALE, Embedding, Pooling, Selector, shares
from fairedu.models.rlmil.settings import Hyper
from fairedu.models.rlmil.steering import Steering
from fairedu.stacked import Adam, Linear, Members, fit, pick

ADDITIVE_STEPS = 600
"""A lone weight needs about this many steps to reach a strong category's effect. With fewer, its steps are longer."""


class SteerableNetwork(Network):
    """Events are read in the light of their course. Other categories only add to the logit, which overfits less."""

    def __init__(self, members: Members, layout: Layout, hypers: Sequence[Hyper]) -> None:
        super().__init__()
        hyper, types, width = hypers[0], layout.vocabulary.types, hypers[0].instance_width
        sources = [np.isin(layout.token_types, block) for block in layout.blocks if not layout.in_vector(block)]
        self.sources = members.tensor(np.reshape(sources, (len(sources), len(layout.token_types))).T)
        course = [column for column, kind in enumerate(layout.trait_types) if types[kind].name in layout.course]
        numeric = [column for column, kind in enumerate(layout.trait_types) if types[kind].fields]
        self.context_columns = torch.tensor(course + numeric, dtype=torch.int64, device=members.device)
        self.course_width = len(course)

        self.embedding = Embedding(members, layout, width, bound=0.25)
        self.course = Linear(members, len(course), width)
        self.selector = Selector(members, hyper.selector, width, hyper.bag_size, each(members, hypers, "temperature"))
        self.pooling = Pooling(members, hyper.pooling, width)
        self.classifier = nn.Sequential(
            Linear(members, (2 * len(sources) + 1) * width + len(self.context_columns), hyper.width),
            nn.SiLU(),
            Linear(members, hyper.width, hyper.width),
            nn.SiLU(),
        )
        self.output = Linear(members, hyper.width, 1)
        self.additive = Linear(members, len(layout.trait_types), 1, gain=0)

        # Given the protected attributes, steering does best with those alone. Blind, it needs all it can get.
        protected = [types[kind].protected for kind in layout.trait_types] + [False] * hyper.width
        self.steered = members.tensor(np.logical_xor.outer([member.blind for member in hypers], protected))[:, None]
        self.steering = Steering(members, len(protected), each(members, hypers, "alpha"))

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Events [K, B, L, E], their log scores [K, B, L], and the traits that the hidden layers may read."""
        context = batch.traits.index_select(2, self.context_columns)
        encoded = (self.embedding(batch) + self.course(context[..., : self.course_width])[:, :, None]).relu_()
        return encoded, self.selector(encoded, batch.present), context

    def classify(self, batch: Batch, encoded: Tensor, weights: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """[K, B] logits and the last hidden layer, from each source's sum and mean beside the chosen pooling."""
        by_source = (pick(self.sources, batch.tokens) * weights[..., None]).mT
        summaries = torch.cat([by_source * SUM_SCALE, shares(by_source)], 2) @ encoded
        hidden = self.classifier(torch.cat([summaries.flatten(2), self.pooling(encoded, weights), context], 2))
        return (self.output(hidden) + self.additive(batch.traits)).squeeze(2), hidden

    def unsteered(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Logits, steering's features, log scores, and the events kept."""
        encoded, log_scores, context = self.encode(batch)
        kept = self.selector.best(log_scores, batch.present)
        logits, hidden = self.classify(batch, encoded, self.selector.weights(log_scores, kept), context)
        return logits, torch.cat([batch.traits, hidden], 2) * self.steered, log_scores, kept

    def forward(self, batch: Batch, preferences: Sequence[float]) -> Verdict:
        logits, features, log_scores, kept = self.unsteered(batch)
        return Verdict(self.steering(logits, features, preferences), log_scores, kept)

    def learn(self, lesson: Lesson) -> Clock:
        members, size, selector = lesson.members, lesson.batch_size, self.selector
        steps = lesson.steps(size)
        order = lesson.draw(1, lambda random, rows: _shuffled_epochs(random, rows, steps, size))
        label, epsilon, penalty = members.tensor(lesson.label), lesson.each("epsilon"), lesson.each("score_penalty")
        task_parts = nn.ModuleList([self.embedding, self.course, self.pooling, self.classifier, self.output])
        rated = [
            (task_parts.parameters(), lesson.each("lr_task")),
            (self.additive.parameters(), lesson.each("lr_task") * max(1, ADDITIVE_STEPS / steps)),
            (selector.parameters(), lesson.each("lr_selector")),
        ]
        optimizer = Adam(rated, clip=1.0, weight_decay=lesson.each("weight_decay"))
        streams, clock = members.streams(), Clock(members, steps, ["task loss"])

        def step() -> None:
            rows = clock.now(order)
            batch = lesson.read(rows)
            encoded, log_scores, context = self.encode(batch)
            kept = selector.explore(log_scores, batch.present, streams, epsilon)
            logits, _ = self.classify(batch, encoded, selector.weights(log_scores, kept), context)
            errors = cross_entropy(logits, pick(label, rows), reduction="none")
            task = errors.mean(1)
            policy = selector.reinforce(log_scores, batch.present, kept, task[:, None] - errors, penalty)
            optimizer.step(task + policy, clock.rate())
            clock.tick(task)

        fit(step, steps, [self, optimizer, streams, clock], lesson.checkpoint, "network")
        self.steer(lesson)
        return clock

    def steer(self, lesson: Lesson) -> None:
        rows = np.stack([np.resize(rows, lesson.most_rows) for rows in lesson.rows])
        real = np.arange(lesson.most_rows) < np.array([len(rows) for rows in lesson.rows])[:, None]
        membership = np.column_stack([lesson.groups.membership(), np.ones(len(lesson.label), dtype=bool)])
        with torch.no_grad():
            chunks = [self.unsteered(batch)[:2] for batch in lesson.read.chunks(rows)]
        logits, features = (torch.cat(part, 1) for part in zip(*chunks, strict=True))
        self.steering.learn(
            logits,
            features,
            lesson.members.tensor(lesson.label[rows]),
            lesson.members.tensor(membership[rows] & real[..., None]),
            lesson.groups,
            strength=lesson.each("strength"),
            smoothing=lesson.each("smoothing"),
            rate=lesson.each("lr_hyper"),
            checkpoint=lesson.checkpoint,
        )


def _shuffled_epochs(random: np.random.Generator, rows: np.ndarray, steps: int, size: int) -> np.ndarray:
    epochs = [random.permutation(rows) for _ in range(-(-steps * size // len(rows)))]
    return np.concatenate(epochs)[: steps * size].reshape(steps, size)
