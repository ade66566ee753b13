import numpy as np
import pytest

from fairedu.search.stopping import Entry, hopeless, usual_gain


def entry(short, full=None, side=None):
    return Entry(np.atleast_2d(short).astype(float), side, None if full is None else np.atleast_2d(full).astype(float))


def faithful(side=None):
    """Eight trials along a front, whose short runs are all 1 behind their full ones."""
    return [entry([x + 1, 8 - x], [x, 7 - x], side) for x in range(8)]


def test_only_a_trial_that_is_behind_in_every_objective_is_stopped():
    asked = {1: entry([5, 5.5]), 2: entry([0, 99]), 3: entry([99, 0]), 4: entry([4.5, 4.5])}
    assert hopeless(asked, faithful()) == {1}


def test_one_good_point_saves_a_curve():
    assert hopeless({1: entry([[9, 9], [2, 2]]), 2: entry([[9, 9], [8, 8]])}, faithful()) == {2}


def test_nothing_is_stopped_before_there_is_evidence_and_some_trials_are_always_spared():
    assert hopeless({1: entry([99, 99])}, faithful()[:7]) == set()
    assert hopeless(dict.fromkeys(range(8, 17), entry([99, 99])), faithful()) == set(range(9, 16))


def test_a_slow_starter_that_reached_the_front_widens_the_limit():
    asked = {1: entry([7, 7]), 2: entry([40, 40])}
    assert hopeless(asked, faithful()) == {1, 2}
    assert hopeless(asked, [*faithful(), entry([8, 8], [2, 2])]) == {2}


def test_a_trial_competes_only_on_its_own_front():
    asked = {1: entry([9, 9], side="aware"), 2: entry([9, 9], side="blind"), 3: entry([99, 99], side="new")}
    assert hopeless(asked, [*faithful("aware"), entry([20, 20], [19, 19], "blind")]) == {1}


def test_a_constraint_that_all_meet_saves_nobody_and_being_the_first_to_meet_it_does():
    def known(violation):
        return [entry([x + 1, 8 - x, violation], [x, 7 - x, violation]) for x in range(8)]

    assert hopeless({1: entry([9, 9, 0])}, known(0)) == {1}
    assert hopeless({1: entry([9, 9, 0])}, known(1)) == set()


def test_the_usual_gain_ignores_a_ruined_trial():
    assert usual_gain([*faithful(), entry([1, 1], [500, 500]), entry([3, 3])]) == pytest.approx([1, 1])
