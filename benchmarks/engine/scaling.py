"""The engine's own cost, with packs that sleep on a local cluster that grows."""

import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import psutil

import fairedu
from benchmarks.bench import Bench, table
from benchmarks.engine import probes, sleepy
from cluster.local import LocalCluster

PACK_SECONDS = 5


def measure(bench: Bench) -> str:
    size = {"nodes": 2, "workers": 1, "window": 15} if bench.quick else {"nodes": 4, "workers": 12, "window": 40}
    return table([{"": name, "Measured": value} for name, value in bench.kept("run", partial(_run, **size)).items()])


def _megabytes(*roots: int) -> int:
    """That some processes and their descendants do not share with others."""
    family = [process for root in roots for process in (psutil.Process(root), *probes.processes(root))]
    return sum(process.memory_full_info().uss for process in family) // 2**20


def _run(nodes: int, workers: int, window: float) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        cluster, out = LocalCluster(Path(folder, "cluster")), Path(folder, "out")
        command = sleepy.command(out, trials=100_000, seconds=PACK_SECONDS)
        cluster.start(dashboard=False)
        (head,) = cluster.nodes()
        driver = subprocess.Popen(command, env=probes.client_environment(cluster), stdout=subprocess.DEVNULL)
        waits, held = [], []
        try:
            probes.until(lambda: probes.status(out).get("waiting"))
            for count in range(nodes):
                cluster.add(workers)
                joined = time.monotonic()
                probes.until(lambda count=count: len(probes.busy_workers(out)) > count * workers)
                waits.append(time.monotonic() - joined)
                held.append(_megabytes(head, driver.pid))
            time.sleep(10 + PACK_SECONDS)
            process = psutil.Process(driver.pid)
            cpu_before, start = sum(process.cpu_times()[:2]), probes.status(out)["elapsed"]
            time.sleep(window)
            cpu, end = sum(process.cpu_times()[:2]) - cpu_before, probes.status(out)["elapsed"]
        finally:
            driver.terminate()
            driver.wait()
            cluster.stop()
        packs = fairedu.load(out).summary.loc[lambda rows: rows["elapsed"].between(start, end)]
    finishes = packs.groupby("worker")["elapsed"].agg(["min", "max", "size"])
    cycle = (finishes["max"] - finishes["min"]).sum() / (finishes["size"] - 1).sum()
    return {
        f"Throughput of {len(finishes)} workers": f"{PACK_SECONDS / cycle:.1%} of ideal",
        "Between one pack and the worker's next": f"{1000 * (cycle - packs['pack_seconds'].mean()):.0f} ms",
        "The driver's CPU for each pack, storing it included": f"{1000 * cpu / len(packs):.0f} ms",
        "Head and driver, memory not shared": f"{held[-1]:,} MB; the last node added {held[-1] - held[-2]} MB",
        f"From a node of {workers} workers joining to its first work": f"{min(waits):.0f} to {max(waits):.0f} s",
    }
