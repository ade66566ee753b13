"""Ways to run a training step, and a meter on the steps of whatever trains."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import torch
from torch import Tensor

from fairedu.stacked import capture

Step = Callable[[], None]


@dataclass(frozen=True)
class Way:
    graph: bool = True
    compiled: bool = False
    bfloat16: bool = False

    def __str__(self) -> str:
        used = {"CUDA graph": self.graph, "`torch.compile`": self.compiled, "bf16": self.bfloat16}
        return ", ".join(name for name, is_used in used.items() if is_used) or "eager"


@dataclass
class Meter:
    member_steps: int = 0
    least_bytes: int = 0
    """What the steps must move: each reads and writes its weights, moments and other state once."""


@contextmanager
def metered(way: Way) -> Iterator[Meter]:
    meter, replayable = Meter(), capture.replayable

    def prepare(step: Step, tensors: Sequence[Tensor]) -> Step:
        if way.compiled:
            step = torch.compile(step, dynamic=False)
        if way.bfloat16:
            # A graph cannot keep autocast's cache of converted weights up to date.
            step = torch.autocast(tensors[0].device.type, torch.bfloat16, cache_enabled=False)(step)
        run = replayable(step, tensors) if way.graph else step
        state = sum(tensor.nbytes for tensor in tensors)

        def counted() -> None:
            meter.member_steps += len(tensors[0])
            meter.least_bytes += 2 * state
            run()

        return counted

    with mock.patch.object(capture, "replayable", prepare):
        yield meter


def bandwidth(device: str) -> float:
    """Bytes a second, read and written, in copying a large tensor."""
    source = torch.ones(2**28 if device != "cpu" else 2**24, device=device)
    target, repeats = source.clone(), 50
    target[0].item()
    began = time.perf_counter()
    for _ in range(repeats):
        target.copy_(source)
    target[0].item()
    return 2 * repeats * source.nbytes / (time.perf_counter() - began)
