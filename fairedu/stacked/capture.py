"""A training step as one CUDA graph, which spares launching its hundreds of small kernels one by one."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


def replayable(step: Callable[[], None], tensors: Sequence[Tensor]) -> Callable[[], None]:
    """`tensors` are all that `step` changes. Capture needs a few real steps first, after which they are put back."""
    if not tensors[0].is_cuda:
        return step
    before = [tensor.clone() for tensor in tensors]
    with torch.cuda.device(tensors[0].device):
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(3):
                step()
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            step()
    for tensor, value in zip(tensors, before, strict=True):
        tensor.copy_(value)
    return graph.replay
