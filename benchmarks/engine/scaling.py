"""The engine's own cost, with packs that sleep on a local cluster.

python -m benchmarks.engine.scaling [--nodes 4] [--workers 12] [--seconds 5] [--window 60]
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

import fairedu
from benchmarks.engine import probes, sleepy
from cluster.local import LocalCluster


def memory(root: int) -> int:
    """Megabytes that a process and its descendants do not share with others."""
    return sum(process.memory_full_info().uss for process in [psutil.Process(root), *probes.processes(root)]) // 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=4)
    parser.add_argument("--workers", type=int, default=12, help="on each node")
    parser.add_argument("--seconds", type=float, default=5, help="that a pack sleeps")
    parser.add_argument("--window", type=float, default=60, help="seconds to measure for, once all workers are busy")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cluster, out = LocalCluster(Path(folder, "cluster")), Path(folder, "out")
        command = sleepy.command(out, trials=100_000, seconds=arguments.seconds)
        cluster.start(dashboard=False)
        (head,) = cluster.nodes()
        driver = subprocess.Popen(command, env=probes.client_environment(cluster), stdout=subprocess.DEVNULL)
        try:
            probes.until(lambda: probes.status(out).get("waiting"))
            for count in range(1, arguments.nodes + 1):
                cluster.add(arguments.workers)
                joined = time.monotonic()
                probes.until(lambda count=count: len(probes.busy_workers(out)) > (count - 1) * arguments.workers)
                line = f"node {count} had work {time.monotonic() - joined:.0f} s after joining"
                print(f"{line}; head and driver hold {memory(head) + memory(driver.pid)} MB", flush=True)
            time.sleep(10 + arguments.seconds)
            process = psutil.Process(driver.pid)
            cpu_before, start = sum(process.cpu_times()[:2]), probes.status(out)["elapsed"]
            time.sleep(arguments.window)
            cpu, end = sum(process.cpu_times()[:2]) - cpu_before, probes.status(out)["elapsed"]
            held = memory(head) + memory(driver.pid)
        finally:
            driver.terminate()
            driver.wait()
            cluster.stop()
        packs = fairedu.load(out).summary.query("@start < elapsed <= @end")
    workers = arguments.nodes * arguments.workers
    finishes = packs.groupby("worker")["elapsed"].agg(["min", "max", "size"])
    cycle = (finishes["max"] - finishes["min"]).sum() / (finishes["size"] - 1).sum()
    print(f"{workers} workers, {len(packs)} packs of {arguments.seconds:g} s in {end - start:.0f} s")
    print(f"throughput: {len(packs) * arguments.seconds / (workers * (end - start)):.1%} of ideal")
    print(f"dispatch: {1000 * (cycle - packs['pack_seconds'].mean()):.0f} ms between a worker's packs")
    print(f"driver: {1000 * cpu / len(packs):.0f} ms of CPU a pack; head and driver hold {held} MB")


if __name__ == "__main__":
    main()
