"""The acquisition's numbers against exact hypervolumes and against BoTorch's own qLogNEHVI."""

import numpy as np
import pytest
import torch
from botorch.acquisition.multi_objective import logei
from botorch.models import ModelListGP, SingleTaskGP
from botorch.sampling import SobolQMCNormalSampler
from botorch.utils.sampling import draw_sobol_normal_samples

from fairedu.metrics.pareto import hypervolume
from fairedu.search.improvement import Rays, choose, cover, log_improvement


def reach_of(outcomes, objectives):
    """[N, P, M + C] without noise, with the reference at one."""
    return Rays(np.ones(objectives), np.zeros(objectives), 1, 16384, seed=0).reach(torch.tensor(outcomes)[:, None])


@pytest.mark.parametrize("objectives", [1, 2, 3, 4])
def test_rays_measure_the_hypervolume_of_the_points_that_meet_the_constraint(objectives):
    outcomes = np.random.default_rng(0).uniform(0, 1.2, (6, 5, objectives + 1)) - np.eye(objectives + 1)[-1] * 0.6
    points = outcomes.reshape(30, -1)
    exact = hypervolume(points[points[:, -1] <= 0, :-1], np.ones(objectives))
    assert float(cover(reach_of(outcomes, objectives), np.zeros(6), 1).mean()) == pytest.approx(exact, rel=0.01)


def test_a_batch_is_the_exact_greedy_one():
    curves = np.random.default_rng(1).dirichlet(np.ones(3), (60, 2))
    expected = []
    for _ in range(4):
        volumes = [hypervolume(curves[[*expected, index]].reshape(-1, 3), np.ones(3)) for index in range(60)]
        expected.append(np.argmax(volumes))
    reach = reach_of(curves, 3)
    assert list(choose(reach, np.zeros(60, int), torch.zeros_like(reach[:1]), torch.zeros(60), 4)) == expected


def test_points_that_improve_nothing_are_ranked_by_how_near_they_come():
    outcomes = np.array([[0.2, 0.2, 0], [0.3, 0.3, 0], [0.8, 0.8, 0], [1.5, 1.5, 0], [0, 0, 1], [0, 0, 2]])
    reach = reach_of(outcomes[:, None], 2)
    values = log_improvement(reach[1:], reach[:1])
    assert values.isfinite().all()
    assert (values.diff() < 0).all()


def test_improvement_equals_botorch_qlognehvi(monkeypatch):
    monkeypatch.setattr(logei, "_load_attempted", True)  # Or it would compile C++.
    tried = torch.tensor([[0.05], [0.3], [0.4], [0.95]], dtype=torch.float64)
    pending, candidates = tried.new_tensor([[0.8]]), tried.new_tensor([[0.15], [0.6], [0.75]])
    losses = torch.cat([tried, 1 - tried.sqrt()], dim=1)
    noise = torch.full_like(tried, 0.002)
    model = ModelListGP(*(SingleTaskGP(tried, -losses[:, [column]], noise) for column in range(2)))
    sampler = SobolQMCNormalSampler(torch.Size([512]), seed=0)
    oracle = logei.qLogNoisyExpectedHypervolumeImprovement(model, [-1.0, -1.0], tried, sampler, X_pending=pending)

    with torch.no_grad():
        posterior = model.posterior(torch.cat([tried, pending, candidates]))
        normals = draw_sobol_normal_samples(16, 2048, dtype=torch.float64, seed=0).view(2048, 8, 2)
        samples = -posterior.rsample_from_base_samples(torch.Size([2048]), normals)
        reach = Rays(np.ones(2), np.zeros(2), 2048, 64, seed=0).reach(samples.transpose(0, 1)[:, :, None])
        ours = log_improvement(reach[5:], cover(reach[:5], np.zeros(5), 1))
        np.testing.assert_allclose(ours, oracle(candidates[:, None]), atol=0.06)
