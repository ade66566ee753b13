"""The one training loop."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from fairedu.stacked import capture
from fairedu.workload import Arrays, Checkpoint


def fit(
    step: Callable[[], None],
    steps: int,
    state: Sequence[nn.Module | Tensor],
    checkpoint: Checkpoint | None = None,
    stage: str = "fit",
    after: Callable[[int], bool | None] | None = None,
) -> None:
    """Call `step` `steps` times, carrying on from `checkpoint` if it holds this stage.

    `state` is everything that `step` and `after` change, which they must do in place: models, optimisers, streams,
    counters, curves. On CUDA `step` is captured as a graph, so it may not read a value back to Python, keep Python
    state, or have shapes that depend on the data. `after(steps done)` runs outside the graph and may do all of these;
    it ends the fit by returning true.
    """
    checkpoint = checkpoint or Checkpoint()
    tensors = [
        tensor.detach()
        for part in state
        for tensor in ([part] if isinstance(part, Tensor) else [*part.parameters(), *part.buffers()])
    ]
    done = 0

    def snapshot() -> Arrays:
        named = {"done": torch.tensor([done]), **{str(index): tensor for index, tensor in enumerate(tensors)}}
        return {name: tensor.cpu().numpy().copy() for name, tensor in named.items()}

    if saved := checkpoint.get(stage):
        done = int(saved["done"][0])
        for index, tensor in enumerate(tensors):
            tensor.copy_(torch.tensor(saved[str(index)]))
    if done < steps:
        step = capture.replayable(step, tensors)
    while done < steps:
        step()
        done += 1
        if after is not None and after(done):
            done = steps
        checkpoint.offer(stage, snapshot, final=done == steps)
