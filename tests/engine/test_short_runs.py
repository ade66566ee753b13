"""Early stopping in whole sweeps, in this process."""

import json

import pandas as pd
import pytest

import fairedu
from fairedu.cli import main
from fairedu.search.simple import Sobol

SPACE = {"x": (0.0, 1.0), "waste": (0.0, 1.0), "epochs": 10}
AIMS = {"f1": "max", "gap": "min"}
EARLY = {"early_stopping": True, "short_run": {"epochs": 1}}


def train(config, seed):
    harm = 4 * config["waste"] + 1 / config["epochs"]
    return {"f1": config["x"] - harm, "gap": config["x"] + harm, "test_f1": config["x"]}


def sweep(out, function=train, **options):
    return fairedu.sweep(function, SPACE, AIMS, **{"trials": 48, "search": "sobol"} | options, out=out, use_ray=False)


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("fairedu.report.build.write_report", lambda address, paper: address)


def test_most_epochs_are_saved_and_the_front_is_the_one_without_stopping(tmp_path, capsys):
    epochs = []

    def counted(config, seed):
        epochs.append(config["epochs"])
        return train(config, seed)

    whole, early = sweep(tmp_path / "whole", seeds=2), sweep(tmp_path / "early", counted, seeds=2, **EARLY)
    figures = ["trial", "config", "val_f1", "val_gap", "test_f1"]
    pd.testing.assert_frame_equal(early.front[figures], whole.front[figures])
    assert sum(epochs) < 0.6 * 48 * 2 * 10

    stopped = early.summary[early.summary["status"] == "stopped"]
    assert epochs.count(1) == 48
    assert epochs.count(10) == 2 * (48 - len(stopped))
    assert stopped["val_f1"].isna().all()
    assert set(early.runs["epochs"]) == {10}
    assert set(early.runs.loc[early.runs["status"] == "stopped", "trial"]) == set(stopped["trial"])
    short = early.table("short_runs").merge(early.summary[["trial", "x", "waste"]])
    assert short["val_f1"].tolist() == pytest.approx((short["x"] - 4 * short["waste"] - 1).tolist())
    assert not short.columns.str.startswith("test_").any()

    page = (tmp_path / "early/report.html").read_text(encoding="utf-8")
    assert f"{len(stopped)} stopped early" in page
    assert "No trial failed" in page
    capsys.readouterr()
    with pytest.raises(SystemExit, match="0"):
        main(["status", str(tmp_path / "early")])
    assert f"48/48 trials ({len(stopped)} stopped early)" in capsys.readouterr().out


def test_a_resumed_sweep_stops_the_trials_that_an_unbroken_one_would(tmp_path, no_report):
    sweep(tmp_path / "twice", trials=24, **EARLY)
    resumed, unbroken = sweep(tmp_path / "twice", **EARLY), sweep(tmp_path / "once", **EARLY)
    assert resumed.summary["status"].tolist() == unbroken.summary["status"].tolist()
    assert set(sweep(tmp_path / "twice", trials=56).summary["status"][48:]) == {"ok"}


def test_the_searcher_is_told_what_a_stopped_trial_would_have_reached(tmp_path, monkeypatch, no_report):
    told, tell = {}, Sobol.tell

    def spy(self, config, observation):
        told[json.dumps(config)] = observation.losses[0].tolist()
        tell(self, config, observation)

    monkeypatch.setattr(Sobol, "tell", spy)
    summary = sweep(tmp_path, trials=25, batch=8, **EARLY).summary[:24]
    assert (summary["status"] == "stopped").any()
    for config in summary["config"]:
        truth = train(json.loads(config), 0)
        assert told[config] == pytest.approx([-truth["f1"], truth["gap"]])


def test_a_short_run_that_fails_decides_nothing(tmp_path, no_report):
    def fussy(config, seed):
        return train(config, seed) if config["epochs"] > 1 else 1 / 0

    assert set(sweep(tmp_path, fussy, trials=16, **EARLY).summary["status"]) == {"ok"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"early_stopping": True}, "give short_run"),
        ({"short_run": {"steps": 1}}, "short_run.steps is not in the space"),
    ],
)
def test_a_short_run_that_is_no_shorter_is_refused(tmp_path, options, message):
    with pytest.raises(fairedu.UserError, match=message):
        sweep(tmp_path, **options)
