"""Training one pack so that a fault stays with the trial that caused it."""

import gc
import traceback
from collections.abc import Sequence
from pathlib import Path

from fairedu.workload import Checkpoint, Device, Outcome, Trial, Workload


class PackTrainer:
    def __init__(self, workload: Workload, device: Device) -> None:
        self.workload = workload
        self.device = device
        self.width = workload.width(device)
        """Trials to take at a time. It falls when a pack runs out of memory."""

    def train(self, pack: Sequence[Trial], checkpoint: Checkpoint) -> list[Outcome]:
        try:
            outcomes = self.workload.train(pack, self.device, checkpoint)
            if len(outcomes) != len(pack):
                raise ValueError(f"the workload returned {len(outcomes)} outcomes for {len(pack)} trials")
            return outcomes
        except (Exception, SystemExit) as error:
            reason = describe(error)
            # By name, since a workload need not use torch.
            out_of_memory = type(error).__name__ in ("OutOfMemoryError", "MemoryError")
        self._recover_device()
        half = len(pack) // 2
        if not half:
            return [Outcome(error=reason)]
        if out_of_memory:
            self.width = min(self.width, half)
        return self.train(pack[:half], Checkpoint()) + self.train(pack[half:], Checkpoint())

    def _recover_device(self) -> None:
        if self.device.memory:
            import torch

            gc.collect()
            # This raises if the fault broke the CUDA context. The worker is then replaced, and its pack retried.
            torch.cuda.synchronize()
            torch.cuda.empty_cache()


def describe(error: BaseException) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({Path(place.filename).name}, line {place.lineno})"


def find_device(has_gpu: bool, sharers: int = 1) -> Device:
    """The device of a process to which Ray has, or has not, given a GPU."""
    if has_gpu:
        import torch

        if torch.cuda.is_available():
            return Device("cuda", torch.cuda.get_device_properties(None).total_memory // sharers)
    return Device()
