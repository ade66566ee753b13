import os
import re
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest
import safetensors.numpy

import fairedu
from benchmarks.engine import probes
from fairedu.engine.health import mismatches
from fairedu.models.rlmil.synthetic import write_cohort
from tests.models.credentials.tiny_encoder import finetuning_overrides, write_tiny_encoder

CHECKOUT = Path(__file__).parents[2]
SMALL = ["space.epochs=2", "folds=1", "peers=false", "budget.trials=3"]


def hiding(folder):
    """A wrapper under which `folder` looks empty, where this machine allows one."""
    wrapper = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', str(folder)]
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip("needs the right to make a mount namespace")
    return wrapper


def test_a_job_runs_on_a_node_that_sees_neither_data_nor_results(cluster, launch, tmp_path):
    data = write_cohort(tmp_path / "cohort", students=600)
    node = cluster.add(wrapper=hiding(tmp_path))
    assert not os.listdir(f"/proc/{node}/root{tmp_path}")  # noqa: PTH208
    settings = ["data=oulad", f"data.path={data}", f"out={tmp_path / 'out'}", *SMALL]
    job = launch(["ray", "job", "submit", "--", "python", "sweeps/rlmil_pareto.py", *settings], cwd=tmp_path)
    log, _ = job.communicate(timeout=400)
    assert job.returncode == 0, log
    ours = log[log.index("rlmil_pareto on") : log.index("report.html")]
    assert not re.search("\x1b|\r|INFO|WARNING", ours)
    results = fairedu.load(tmp_path / "out")
    assert results.summary.groupby("trial")["status"].first().tolist() == ["ok"] * 3
    assert set(results.front["trial"]) <= results.trials_with_weights


def test_an_uploaded_job_keeps_its_results_when_stopped_and_fails_when_the_sweep_does(cluster, launch, tmp_path):
    cluster.add()
    shutil.copytree(CHECKOUT / "sweeps", tmp_path / "sweeps")
    submit = ["ray", "job", "submit", "--working-dir", "."]
    sweep = ["--", "python", "sweeps/rlmil_pareto.py", "data.students=600", "out=results/mine", *SMALL]
    job = launch([*submit, "--submission-id", "long", *sweep, "budget.trials=5000"], cwd=tmp_path)
    out = cluster.folder / "results/mine"
    probes.until(lambda: probes.status(out)["finished"])
    assert launch(["ray", "job", "stop", "long"]).wait(120) == 0
    assert f"Writing results to {out}" in job.communicate(timeout=120)[0]
    assert len(fairedu.load(out).runs)

    job = launch([*submit, *sweep, "seeds=2"], cwd=tmp_path)
    assert "seeds was 1 and is now 2" in job.communicate(timeout=120)[0]
    assert job.returncode != 0


@pytest.mark.skipif(
    any(state.isup and name != "lo" for name, state in psutil.net_if_stats().items()),
    reason="torch's process group listens on every interface, so this needs a network with loopback only",
)
def test_an_encoder_is_fine_tuned_by_two_workers_that_cannot_see_it(cluster, launch, tmp_path):
    encoder = write_tiny_encoder(tmp_path / "encoder")
    node = cluster.add(cpus=2, wrapper=hiding(tmp_path))
    settings = [*finetuning_overrides(encoder), "workers.limit=2", f"out={tmp_path / 'out'}"]
    sweep = launch(["fairedu", "sweep", "credentials_pareto", *settings])
    probes.until(lambda: len(probes.processes(node, "RayTrainWorker")) == 2 or sweep.poll() is not None)
    assert not (tmp_path / "out/sweep.json").exists(), "two workers should have come before the first trial"
    log, _ = sweep.communicate(timeout=400)
    assert sweep.returncode == 0, log
    (tuned,) = (content for name, content in fairedu.load(tmp_path / "out").assets().items() if "safetensors" in name)
    before, after = safetensors.numpy.load_file(encoder / "model.safetensors"), safetensors.numpy.load(tuned)
    name = "embeddings.word_embeddings.weight"
    assert 0 < abs(before[name] - after[name]).max() < 0.01


def test_cluster_check_trains_on_every_node_and_names_what_is_wrong(cluster, launch, tmp_path):
    cluster.add()
    (tmp_path / "file").touch()
    check = launch(["fairedu", "cluster", "check", "--out", tmp_path / "file/results"])
    shown, _ = check.communicate(timeout=300)
    assert shown.count("trained on cpu") == 2
    assert "results cannot be written" in shown
    assert check.returncode == 1


def test_only_different_releases_are_a_mismatch():
    here, there = {"torch": "2.13.0+cpu", "numpy": "2.4.6"}, {"torch": "2.13.0+cu130", "numpy": "2.0.0"}
    assert mismatches(here, there) == ["numpy is 2.0.0 there and 2.4.6 here"]


def test_a_client_without_the_token_is_refused(cluster, launch):
    environment = probes.client_environment(cluster) | {"RAY_AUTH_TOKEN": "0" * 64}
    client = launch(["ray", "job", "list"], env=environment)
    assert "auth" in client.communicate(timeout=200)[0].lower()
    assert client.returncode != 0
