import itertools

import numpy as np
import pytest
import torch
from scipy import stats

from fairedu.stacked import MLP, Adam, Members, fit, load_weights, member_weights, take_rows
from fairedu.workload import Checkpoint
from tests.pretend_gpu import GPU, pretend_gpu


def regress(seeds, rates, checkpoint=None, device="cpu", steps=12, **options):
    members = Members(seeds, device, torch.float64)
    model, streams = MLP(members, [3, 5, 1]), members.streams()
    optimizer = Adam([(model.parameters(), members.tensor(rates))], **options)

    def step():
        inputs = streams.normal(16, 3)
        optimizer.step((model(streams.dropout(inputs, 0.1))[..., 0] - inputs.sum(-1)).square().mean(1))

    fit(step, steps, [model, optimizer, streams], checkpoint)
    return optimizer.flat


@pytest.mark.parametrize("optimistic", [False, True])
def test_a_member_trains_as_if_alone_even_beside_one_that_diverges(optimistic):
    options = {"clip": 0.5, "optimistic": optimistic}
    together = regress([1, (7, 2), 3], [0.1, 0.01, float("nan")], **options)
    torch.testing.assert_close(together[1], regress([(7, 2)], [0.01], **options)[0], rtol=0, atol=1e-12)
    assert together[2].isnan().all()


def test_resuming_from_any_step_is_exact():
    saved = []
    checkpoint = Checkpoint(send=lambda stages: saved.append(dict(stages)), every_seconds=0)
    whole = regress([0, 1], [0.1, 0.01], checkpoint, optimistic=True)
    for stages in (saved[0], saved[5], saved[-1]):
        assert torch.equal(regress([0, 1], [0.1, 0.01], Checkpoint(stages), optimistic=True), whole)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_captured_step_matches_the_cpu():
    torch.testing.assert_close(regress([0, 1], [0.1, 0.01], device="cuda").cpu(), regress([0, 1], [0.1, 0.01]))


def test_adam_matches_torch_with_clipping_decay_and_a_rate_per_part():
    ours = [torch.nn.Parameter(Members([0], dtype=torch.float64).normal(size)) for size in (3, 4)]
    theirs = [torch.nn.Parameter(value.detach().clone()) for value in ours]
    optimizer = Adam([(ours[:1], 0.1), (ours[1:], 0.02)], clip=0.7, weight_decay=0.05)
    oracle = torch.optim.AdamW(
        [{"params": theirs[:1], "lr": 0.1}, {"params": theirs[1:], "lr": 0.02}], weight_decay=0.05
    )
    for _ in range(10):
        optimizer.step((torch.cat(ours, 1) - 2).pow(4).sum(1))
        oracle.zero_grad()
        (torch.cat(theirs, 1) - 2).pow(4).sum().backward()
        torch.nn.utils.clip_grad_norm_(theirs, 0.7)
        oracle.step()
    torch.testing.assert_close(torch.cat(ours, 1), torch.cat(theirs, 1))


def test_optimistic_adam_doubles_its_first_step_and_gives_it_back():
    weight = torch.nn.Parameter(torch.zeros(1, 1))
    optimizer = Adam([([weight], 0.1)], optimistic=True)
    for expected in (-0.2, -0.3, -0.4):
        optimizer.step(weight.sum(1))
        assert weight.item() == pytest.approx(expected)


def test_streams_are_uniform_and_unrelated_across_members_draws_and_positions():
    streams = Members([0, 1]).streams()
    first, second = streams.uniform(20_000).numpy(), streams.uniform(20_000).numpy()
    assert first.min() > 0 and first.max() < 1
    assert stats.kstest(first[0], "uniform").pvalue > 0.001
    correlations = np.corrcoef([*first, *second, np.roll(first[0], 1)])
    assert np.abs(correlations - np.eye(5)).max() < 0.03
    draws = streams.integers(torch.tensor([3, 10]), 5000)
    assert [sorted(set(row)) for row in draws.tolist()] == [list(range(3)), list(range(10))]


def test_weights_of_some_members_load_into_a_smaller_stack():
    stack, single = MLP(Members([0, 1, 2]), [2, 4, 1]), MLP(Members([9]), [2, 4, 1])
    load_weights(single, member_weights(stack, [1]))
    torch.testing.assert_close(single(torch.ones(1, 5, 6, 2)), stack(torch.ones(3, 5, 6, 2))[1:2])


def test_take_rows_reads_each_members_own_table():
    table = torch.arange(12.0).view(2, 3, 2)
    assert take_rows(table, torch.tensor([[2], [0]])).tolist() == [[[4, 5]], [[6, 7]]]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda total, counter: next(counter), "not close"),
        (lambda total, counter: total.item(), "a step calls"),
        (lambda total, counter: torch.ones(1), "mixes devices"),
    ],
)
def test_the_pretend_gpu_refuses_what_a_real_one_would_get_wrong(change, complaint):
    with pytest.raises(AssertionError, match=complaint), pretend_gpu():
        total, counter = torch.zeros(1, device=GPU.name), itertools.count()
        fit(lambda: total.add_(change(total, counter)), 3, [total])
