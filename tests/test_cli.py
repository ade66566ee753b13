import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fairedu
from fairedu.cli import main
from fairedu.models import MODELS
from fairedu.sweeping import run_here

# Runs a command, then names the heavy libraries that it loaded.
SPY = """
import atexit, sys
atexit.register(lambda: print("loaded:", *sorted({"pandas", "ray", "torch"} & sys.modules.keys())))
from fairedu.cli import main
main(sys.argv[1:])
"""


def run(*arguments):
    done = subprocess.run([sys.executable, "-c", SPY, *arguments], capture_output=True, text=True)
    *lines, loaded = done.stdout.splitlines()
    return done.returncode, lines, done.stderr, loaded.split()[1:]


def test_help_loads_nothing_heavy():
    code, lines, _, loaded = run("--help")
    assert (code, loaded) == (0, [])
    assert any(line.split()[:1] == ["sweep"] for line in lines)


@pytest.mark.parametrize("mistake", [["budget.trails=3"], ["data=oulad", "data.path=/no/such/folder"]])
def test_a_mistyped_key_or_path_is_one_line_before_ray_loads(mistake, tmp_path):
    code, _, errors, loaded = run("sweep", "rlmil_pareto", f"out={tmp_path / 'out'}", *mistake)
    assert code == 1
    assert errors.startswith("error: ")
    assert errors.count("\n") == 1
    assert "ray" not in loaded
    assert not (tmp_path / "out").exists()


def test_data_check_describes_the_groups_and_ends_with_the_fingerprint():
    code, lines, _, loaded = run("data", "check", "rlmil_pareto", "data.students=400")
    assert (code, loaded) == (0, ["pandas"])
    assert "synthetic" in lines[0].lower()
    assert any(line.split()[:2] == ["gender", "F"] for line in lines)
    label, digits = lines[-1].split()
    assert label == "fingerprint:"
    assert int(digits, 16)


@pytest.mark.parametrize("model", MODELS)
def test_export_loads_neither_ray_nor_torch(model, tmp_path):
    sweep = shutil.copytree(Path(__file__).parent / f"stored/{model}-v1/sweep", tmp_path / "sweep")
    code, _, _, loaded = run("export", sweep, "--to", tmp_path / "model")
    assert (code, loaded) == (0, ["pandas"])


def test_a_sweep_with_nothing_left_to_train_loads_neither_ray_nor_torch(tmp_path):
    overrides = ["data.students=400", "space.epochs=1", "folds=1", "peers=false", "budget.trials=1", f"out={tmp_path}"]
    run_here("rlmil_pareto", overrides)
    code, lines, _, loaded = run("sweep", "rlmil_pareto", *overrides)
    assert (code, loaded) == (0, ["pandas"])
    assert any("already spent" in line for line in lines)


def test_status_shows_progress_and_failures_as_plain_text(tmp_path, capsys):
    def train(config, seed):
        if config["x"] == 1:
            raise ValueError("[bold]oops[/x]")
        return {"y": config["x"]}

    fairedu.sweep(train, {"x": (0, 2)}, {"y": "max"}, search="grid", out=tmp_path, use_ray=False)
    capsys.readouterr()
    with pytest.raises(SystemExit, match="0"):
        main(["status", str(tmp_path)])
    shown = capsys.readouterr().out
    assert "finished\n3/3 trials (1 failed)" in shown
    assert "1 failed: ValueError: [bold]oops[/x]" in shown
