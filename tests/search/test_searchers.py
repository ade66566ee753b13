"""What every searcher promises the engine."""

import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from fairedu.errors import UserError
from fairedu.metrics.pareto import hypervolume
from fairedu.search import SEARCHERS, Observation, Problem, make_searcher
from fairedu.space import Choice, parse_space

pytestmark = pytest.mark.filterwarnings("error:::fairedu", "error::UserWarning", "error::RuntimeWarning")

SAMPLERS = [name for name in SEARCHERS if name != "grid"]
LEARNERS = [name for name in SAMPLERS if name != "sobol"]
BAYESIAN = ["qlognehvi", "qehvi"]

MIXED = parse_space(
    {
        "kind": ["a", "b", None],
        "blind": [True, False],
        "x": (0.0, 1.0),
        "lr": (1e-4, 1e-1, "log"),
        "width": (2, 64, "log"),
        "head": ["one", "two"],
        "heads": (2, 4),
        "epochs": 3,
    },
    {"head": {"kind": ["a", "b"]}, "heads": {"head": "two"}},
)
FINITE = parse_space({"kind": ["a", "b"], "depth": (1, 3), "rank": (1, 3), "fixed": 0.5}, {"rank": {"kind": "b"}})
SQUARE = parse_space({"x": (0.0, 1.0), "y": (0.0, 1.0)})
# Too many parameters to cover, so no trial is spent on merely looking around.
WIDE = parse_space(dict.fromkeys("xyzuv", (0.0, 1.0)))


def start(name, space, objectives=2, **options):
    return make_searcher(name, Problem(space, np.full(objectives, np.nan), **options))


def observed(losses, violations=(), error=np.nan):
    losses = np.atleast_2d(losses).astype(float)
    violations = np.array(violations, dtype=float).reshape(len(losses), -1)
    return Observation(losses, violations, np.full((len(losses), losses.shape[1] + violations.shape[1]), error))


def drive(searcher, train, rounds, batch=4):
    tried = []
    for _ in range(rounds):
        configs = searcher.ask(batch)
        for config in configs:
            searcher.tell(config, train(config))
        tried += configs
    return tried


def distinct(configs):
    return len({frozenset(config.items()) for config in configs})


def trade_off(config):
    """The front is at y = 0.3."""
    return np.array([config["x"], 1 - config["x"]]) + 3 * (config["y"] - 0.3) ** 2


@pytest.mark.parametrize("objectives", [1, 2, 3])
@pytest.mark.parametrize("name", SAMPLERS)
def test_proposals_are_new_and_in_the_space_whatever_comes_back(name, objectives, capfd):
    random = np.random.default_rng(0)

    def train(config):
        points = random.choice([1, 3, 11])
        result = observed(
            random.random((points, objectives)), random.normal(size=points), random.choice([np.nan, 0, 1])
        )
        return None if random.random() < 0.15 else result

    searcher = start(name, MIXED, objectives, n_constraints=1, fronts_by="head")
    tried = drive(searcher, train, 1, 20) + searcher.ask(2) + drive(searcher, train, 1)
    assert distinct(tried) == 26
    for config in tried:
        assert list(config) == [key for key in MIXED.parameters if MIXED.is_active(key, config)]
        for key, value in config.items():
            parameter = MIXED.parameters[key]
            if isinstance(parameter, Choice):
                assert any(value is option for option in parameter.values)
            else:
                assert parameter.low <= value <= parameter.high
                assert type(value) is (int if parameter.integer else float)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", SEARCHERS)
def test_a_finite_space_is_used_up_exactly_once(name):
    searcher = start(name, FINITE)
    reserved, resumed = {"kind": "a", "depth": 2, "fixed": 0.5}, {"kind": "b", "depth": 1, "rank": 3, "fixed": 0.5}
    searcher.reserve(reserved)
    searcher.tell(resumed, observed([1, 1]))
    tried = drive(searcher, lambda config: observed([config["depth"], -config.get("rank", 0)]), 3)
    assert len(tried) == 10
    assert distinct([*tried, reserved, resumed]) == 12
    assert searcher.ask(1) == []


@pytest.mark.parametrize("entries", [{}, {"depth": 2, "blind": [True]}])
@pytest.mark.parametrize("name", SEARCHERS)
def test_a_space_of_one_point(name, entries):
    searcher = start(name, parse_space(entries), fronts_by="blind")
    assert searcher.ask(0) == []
    assert drive(searcher, lambda _: observed([0, 0]), 2) == [{"depth": 2, "blind": True} if entries else {}]


@pytest.mark.parametrize("name", SAMPLERS)
def test_the_seed_decides_the_proposals(name):
    def tried(seed):
        return drive(start(name, SQUARE, seed=seed), lambda config: observed(trade_off(config)), 2, 9)

    assert tried(1) == tried(1) != tried(2)


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_resumed_searcher_repeats_nothing(name):
    earlier = drive(start(name, SQUARE), lambda config: observed(trade_off(config)), 1, 20)
    searcher = start(name, SQUARE)
    for config in earlier:
        searcher.tell(config, observed(trade_off(config)))
    assert distinct(earlier + searcher.ask(4)) == 24


@pytest.mark.parametrize(
    "result",
    [None, observed([0, 0], [0], 0), observed([1e12, 1e-12], [1]), observed([[1, 2], [2, 1]], [np.nan, np.nan])],
    ids=["failed", "constant", "infeasible", "undefined constraint"],
)
@pytest.mark.parametrize("name", LEARNERS)
def test_results_that_say_nothing_do_not_stop_the_search(name, result):
    searcher = start(name, SQUARE, n_constraints=1)
    assert distinct(drive(searcher, lambda _: result, 1, 18) + searcher.ask(3)) == 21


@pytest.mark.parametrize("name", LEARNERS)
def test_learners_close_in_on_the_front(name):
    tried = drive(start(name, SQUARE), lambda config: observed(trade_off(config)), 3 if name in BAYESIAN else 12, 8)
    assert np.median([abs(config["y"] - 0.3) for config in tried[-8:]]) < (0.05 if name in BAYESIAN else 0.15)


@pytest.mark.parametrize("how", ["constraint", "failure"])
@pytest.mark.parametrize("name", LEARNERS)
def test_learners_keep_out_of_a_forbidden_region_that_looks_best(name, how):
    def train(config):
        losses = np.array([config["x"], 1 - config["x"]]) + config["y"]
        if how == "constraint":
            return observed(losses, [0.5 - config["y"]])
        return observed(losses) if config["y"] > 0.5 else None

    searcher = start(name, SQUARE, n_constraints=int(how == "constraint"))
    tried = drive(searcher, train, 1, 24) + drive(searcher, train, 3 if name in BAYESIAN else 8, 8)
    # Ignoring the rule would lead to y = 0, and the best that it allows is y = 0.5.
    assert np.quantile([config["y"] for config in tried[-24:]], 0.1 if name in BAYESIAN else 0.4) > 0.45


@pytest.mark.parametrize("name", LEARNERS)
def test_each_value_of_fronts_by_is_searched_even_if_dominated(name):
    space = parse_space({"blind": [False, True], "x": (0.0, 1.0), "y": (0.0, 1.0)})
    searcher = start(name, space, fronts_by="blind")
    tried = drive(searcher, lambda config: observed(trade_off(config) + 0.5 * config["blind"]), 3, 12)
    counts = Counter(config["blind"] for config in tried[12:])
    assert min(counts[True], counts[False]) >= 7


@pytest.mark.parametrize("name", BAYESIAN)
def test_the_whole_curve_counts(name):
    def train(config):
        """Both ends of every curve are the same; only the middle tells trials apart."""
        along = np.linspace(0, 1, 11 if config["x"] < 0.7 else 7)
        sag = along * (1 - along) * (0.9 - 2 * (config["y"] - 0.3) ** 2 - (config["x"] - 0.5) ** 2)
        return observed(np.stack([along - sag, 1 - along - sag], axis=1))

    tried = drive(start(name, SQUARE), train, 4)
    best = hypervolume(train({"x": 0.5, "y": 0.3}).losses, np.ones(2))
    volumes = [hypervolume(train(config).losses, np.ones(2)) for config in tried]
    assert max(volumes[:8]) < 0.9995 * best < max(volumes)


@pytest.mark.parametrize("name", BAYESIAN)
def test_a_gap_in_the_front_is_filled_unless_a_running_trial_will_fill_it(name):
    def next_x(running):
        searcher = make_searcher(name, Problem(parse_space({"x": (0.0, 1.0)}), np.ones(2)))
        for x in (0, 0.05, 0.1, 0.15, 0.55, 0.6, 0.9, 1):
            searcher.tell({"x": x}, observed([x, 1 - x]))
        for x in running:
            searcher.reserve({"x": x})
        return searcher.ask(1)[0]["x"]

    assert next_x([]) == pytest.approx(0.35, abs=0.05)
    assert next_x([0.35]) == pytest.approx(0.75, abs=0.05)


def test_a_lucky_result_with_a_large_standard_error_is_discounted():
    searcher = start("qlognehvi", parse_space({"x": (0.0, 1.0)}), 1)
    for x in np.linspace(0, 0.7, 10):
        searcher.tell({"x": float(x)}, observed([(x - 0.3) ** 2], error=0.002))
    searcher.tell({"x": 0.9}, observed([0.36], error=0.002))
    searcher.tell({"x": 0.8}, observed([-0.5], error=1.0))
    assert searcher.ask(1)[0]["x"] == pytest.approx(0.3, abs=0.07)


def test_a_known_reference_keeps_the_search_where_points_earn_something():
    searcher = make_searcher("qlognehvi", Problem(WIDE, np.array([0.4, np.nan])))
    tried = drive(searcher, lambda config: observed(trade_off(config)), 2, 10)
    assert np.mean([config["x"] < 0.4 for config in tried[10:]]) >= 0.9


def test_a_long_history_and_many_running_trials():
    searcher = start("qlognehvi", SQUARE)
    for config in start("sobol", SQUARE).ask(500):
        searcher.tell(config, observed(trade_off(config)))
    for config in start("sobol", SQUARE, seed=1).ask(70):
        searcher.reserve(config)
    configs = searcher.ask(70)
    assert distinct(configs) == 70
    assert np.median([abs(config["y"] - 0.3) for config in configs]) < 0.05


def test_bayesian_search_leaves_torch_as_it_was():
    import torch

    def state():
        return torch.get_rng_state().tolist(), torch.get_default_dtype(), torch.get_num_threads()

    before = state()
    drive(start("qlognehvi", SQUARE), lambda config: observed(trade_off(config)), 2, 8)
    assert state() == before


def test_grid_and_sobol_load_neither_torch_nor_optuna():
    script = """
import sys
from fairedu.search import Problem, make_searcher
from fairedu.space import parse_space
for name in ("grid", "sobol"):
    assert make_searcher(name, Problem(parse_space({"a": [1, 2]}), [0.0])).ask(1)
assert not {"torch", "optuna"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_mistyped_name_gets_a_hint():
    with pytest.raises(UserError, match="did you mean sobol"):
        start("sobel", SQUARE)


def test_a_second_optimum_is_found_after_a_first_has_been_settled_on():
    def train(config):
        here = np.array([config["x"], config["y"]])
        peaks = [-height * np.exp(-np.sum((here - place) ** 2) / 0.02) for height, place in ((1, 0.15), (2, 0.7))]
        return observed([sum(peaks)], error=0.01)

    searcher = start("qlognehvi", SQUARE, 1)
    for x, y in [*np.random.default_rng(0).uniform(0, 0.35, (16, 2)), (1, 1), (0, 1), (1, 0), (0.5, 1), (1, 0.4)]:
        searcher.tell(config := {"x": float(x), "y": float(y)}, train(config))
    assert min(train(config).losses.item() for config in drive(searcher, train, 3, 8)) < -1.9


def test_of_equally_good_trials_the_quick_are_preferred():
    def train(config):
        return replace(observed(trade_off(config)), seconds=10.0 if config["size"] == "large" else 1.0)

    space = parse_space({"x": (0.0, 1.0), "y": (0.0, 1.0), "z": (0.0, 1.0), "size": ["small", "large"]})
    tried = drive(start("qlognehvi", space), train, 3, 8)
    assert sum(config["size"] == "large" for config in tried[8:]) <= 1


def test_nothing_is_given_up_for_a_loss_under_its_floor():
    def farthest(floor):
        def train(config):
            return replace(observed([config["x"], 1 - config["x"]]), floors=np.array([np.nan, floor]))

        tried = drive(make_searcher("qlognehvi", Problem(WIDE, np.full(2, 2.0))), train, 3, 8)
        return max(config["x"] for config in tried[16:])

    assert farthest(0.5) < 0.6 < farthest(np.nan)
