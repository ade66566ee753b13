"""A CPU that keeps two of CUDA's rules: devices do not mix, and a graph repeats only what it recorded."""

from contextlib import contextmanager
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from fairedu.stacked import capture
from fairedu.workload import Device

GPU = Device("cpu:0", 2**34)

# Each reads a value back from the device, sends one to it, or has a shape that depends on the data.
UNCAPTURABLE = {"_local_scalar_dense", "lift_fresh", "nonzero", "masked_select", "_unique2", "bincount", "equal"}
UNCAPTURABLE |= {"repeat_interleave", "_linalg_check_errors"}


class _Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        name = operation.overloadpacket.__name__
        assert name not in UNCAPTURABLE, f"a step calls {name}"
        if name.startswith("index") and isinstance(arguments[1], list):
            assert all(each is None or each.dtype != torch.bool for each in arguments[1]), "a step indexes by a mask"
        result = operation(*arguments, **options or {})
        self.calls.append((operation, (arguments, options or {}), result))
        return result

    @torch.no_grad()
    def replay(self):
        made = {}
        for operation, given, result in self.calls:
            arguments, options = tree_map_only(torch.Tensor, lambda tensor: made.get(id(tensor), tensor), given)
            made.update(zip(map(id, tree_leaves(result)), tree_leaves(operation(*arguments, **options)), strict=True))


def _checked(step, tensors):
    """Two real steps must leave the state as one recorded step and one replay do."""
    assert all(map(_is_marked, tensors)), "some of the state is not on the GPU"
    before = [tensor.clone() for tensor in tensors]

    def take_state():
        after = [tensor.clone() for tensor in tensors]
        for tensor, value in zip(tensors, before, strict=True):
            tensor.copy_(value)
        return after

    step(), step()
    expected = take_state()
    with _Recording() as recording:
        step()
    # The backward pass made tensors where no mark could be put on them.
    with torch._C.DisableTorchFunction():
        recording.replay()
    torch.testing.assert_close(take_state(), expected, equal_nan=True)
    return step


class _Placement(TorchFunctionMode):
    """Tensors made for GPU are marked, and then follow CUDA's rules about meeting those that were not."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = options or {}
        name = function.__self__.__name__ if function.__name__ == "__get__" else function.__name__
        given = [each for each in tree_leaves((arguments, options)) if isinstance(each, torch.Tensor)]
        on_gpu = any(map(_is_marked, given))
        if name == "device" and given:
            return torch.device(GPU.name if on_gpu else "cpu")
        assert not (on_gpu and name in ("numpy", "__array__")), "numpy cannot read a GPU's memory"
        named = [options.get("device"), *(arguments[1:] if name == "to" else ()), "cpu" if name == "cpu" else None]
        if places := [str(each) for each in named if isinstance(each, str | torch.device)]:
            moved, on_gpu = on_gpu != (places[0] == GPU.name), places[0] == GPU.name
            result = function(*arguments, **options)
            result = result.clone() if moved else result
        elif name in ("copy_", "__getitem__", "__setitem__"):
            assert name == "copy_" or _is_marked(given[0]) or not on_gpu, "a CPU's tensor is indexed by a GPU's"
            on_gpu, result = _is_marked(given[0]), function(*arguments, **options)
        else:
            assert not on_gpu or all(_is_marked(each) or not each.ndim for each in given), f"{name} mixes devices"
            result = function(*arguments, **options)
        for each in tree_leaves(result):
            if on_gpu and isinstance(each, torch.Tensor):
                each.untyped_storage().on_gpu = True
        return result


def _is_marked(tensor):
    return hasattr(tensor.untyped_storage(), "on_gpu")


@contextmanager
def pretend_gpu():
    """Train on `GPU` inside this."""
    with mock.patch.object(capture, "replayable", side_effect=_checked) as replayable, _Placement():
        yield
    assert replayable.called
