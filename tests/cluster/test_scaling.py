import os
import signal

import fairedu
from benchmarks.engine import probes, sleepy


def ended(process, code=0):
    output, _ = process.communicate(timeout=300)
    assert process.returncode == code, output
    return output


def test_nodes_join_a_waiting_sweep_and_each_gpu_gets_a_worker(cluster, launch, tmp_path):
    assert "no node has a GPU" in ended(launch(sleepy.command(tmp_path, trials=2, workers={"device": "gpu"})), 1)

    sweep = launch(sleepy.command(tmp_path, trials=200, seconds=600))
    # With nowhere to run, the sweep asks the autoscaler for nodes.
    probes.until(lambda: probes.leftovers(cluster).count("PENDING") >= 8)
    cluster.add(cpus=1)
    cluster.add(cpus=4, gpus=2)
    probes.until(lambda: len(probes.busy_workers(tmp_path)) == 3)
    assert sorted(str(worker["gpu"]) for worker in probes.busy_workers(tmp_path)) == ["0", "1", "None"]
    assert "another sweep is writing" in ended(launch(sleepy.command(tmp_path, trials=200)), 1)

    sweep.send_signal(signal.SIGINT)
    assert "The same command resumes" in ended(sweep, 130)
    assert fairedu.load(tmp_path).status["state"] == "stopped"


def test_workers_share_a_gpu_when_asked_to(cluster, launch, tmp_path):
    cluster.add(cpus=4, gpus=1)
    sweep = launch(sleepy.command(tmp_path, trials=200, seconds=600, workers={"per_gpu": 3}))
    probes.until(lambda: len(probes.busy_workers(tmp_path)) == 3)
    assert [str(worker["gpu"]) for worker in probes.busy_workers(tmp_path)] == ["0"] * 3
    sweep.terminate()
    ended(sweep, 130)


def test_early_stopping_on_a_cluster_stores_each_trial_once_and_keeps_the_front(cluster, launch, tmp_path):
    script = """
import sys, fairedu

def train(config, seed):
    harm = 4 * config["waste"] + 1 / config["epochs"]
    return {"f1": config["x"] - harm, "gap": config["x"] + harm}

space, aims = {"x": (0.0, 1.0), "waste": (0.0, 1.0), "epochs": 10}, {"f1": "max", "gap": "min"}
early = {"early_stopping": True, "short_run": {"epochs": 1}}
fairedu.sweep(train, space, aims, trials=64, batch=8, search="sobol", out=sys.argv[1], **early)
"""
    cluster.add(cpus=2)
    ended(launch(["python", "-c", script, tmp_path]))
    summary = fairedu.load(tmp_path).summary
    assert summary["trial"].tolist() == list(range(64))
    assert (summary["status"] == "stopped").sum() > 16
    f1, gap = (summary["x"] + sign * (4 * summary["waste"] + 0.1) for sign in (-1, 1))
    assert summary["on_front"].tolist() == [not ((f1 > f) & (gap < g)).any() for f, g in zip(f1, gap, strict=True)]


def test_two_sweeps_share_the_cluster_and_an_idle_node_is_let_go(cluster, launch, tmp_path):
    nodes = [cluster.add(), cluster.add()]
    first = launch(sleepy.command(tmp_path / "first", trials=2000, seconds=0.5))
    probes.until(lambda: len(probes.busy_workers(tmp_path / "first")) == 2)
    second = launch(sleepy.command(tmp_path / "second", trials=2000, seconds=0.5))
    probes.until(lambda: probes.status(tmp_path / "second")["finished"])
    assert sum(worker["present"] for worker in probes.status(tmp_path / "first")["workers"]) == 1
    for sweep in (first, second):
        sweep.terminate()
        ended(sweep, 130)

    probes.until(lambda: not probes.leftovers(cluster))
    launch(sleepy.command(tmp_path / "third", trials=2, seconds=0.1, straggler=0, workers={"idle_seconds": 1}))
    probes.until(lambda: probes.status(tmp_path / "third")["finished"])
    probes.until(lambda: sorted(len(probes.processes(node, "RayTrainWorker")) for node in nodes) == [0, 1])
    assert [worker["trials"] for worker in probes.busy_workers(tmp_path / "third")] == [[0]]


def test_a_grid_survives_the_loss_of_a_worker_a_node_and_its_driver(cluster, launch, tmp_path):
    command = sleepy.command(tmp_path, trials=10, seconds=4, workers={"checkpoint_seconds": 0.3, "limit": 2})
    doomed = cluster.add(cpus=1)
    survivor = cluster.add(cpus=1)
    sweep = launch(command)

    def is_part_trained():
        return len(probes.busy_workers(tmp_path)) == 2 and any(tmp_path.glob("private/checkpoints/[0-9]*"))

    probes.until(is_part_trained)
    (worker,) = probes.processes(survivor, "RayTrainWorker")
    worker.kill()
    probes.kill_tree(doomed)
    cluster.add(cpus=2)
    probes.until(lambda: probes.status(tmp_path)["finished"] and len(probes.status(tmp_path)["workers"]) > 2)
    probes.until(is_part_trained)
    os.kill(sweep.pid, signal.SIGKILL)
    ended(sweep, -signal.SIGKILL)
    stored = fairedu.load(tmp_path).runs
    probes.until(lambda: not probes.leftovers(cluster))

    ended(launch(command))
    runs = fairedu.load(tmp_path).runs
    assert runs["trial"].tolist() == runs["x"].tolist() == list(range(10))
    assert runs["val_total"].tolist() == sleepy.expected_totals(10)
    assert runs[runs["trial"].isin(stored["trial"])].reset_index(drop=True).equals(stored)
    assert (runs.loc[~runs["trial"].isin(stored["trial"]), "val_first_step"] > 0).any()
    assert not any(tmp_path.glob("private/checkpoints/[0-9]*"))
