"""Kill things at random under running grids, and check that each ends with the numbers of an unbroken one.

python -m benchmarks.engine.faults [--kills 50] [--seed 0]
"""

import argparse
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

import fairedu
from benchmarks.engine import probes, sleepy
from cluster.local import LocalCluster

TRIALS = 24
SIGNALS = {"driver": signal.SIGKILL, "job stop": signal.SIGTERM, "Ctrl-C": signal.SIGINT}
PROCESSES = {
    "worker": "RayTrainWorker",
    "Train controller": "TrainController",
    "Tune trial": "Courier",
    "queue": "Board",
}
VICTIMS = ["worker"] * 4 + ["node"] * 3 + ["driver"] * 2 + [*SIGNALS, *PROCESSES]


class Grid:
    def __init__(self, cluster: LocalCluster, out: Path) -> None:
        self.cluster, self.out = cluster, out
        self.seen: list[pd.DataFrame] = []
        self.launch()

    def launch(self) -> None:
        command = sleepy.command(self.out, trials=TRIALS, seconds=6, pack_width=2, workers={"checkpoint_seconds": 1})
        with self.out.with_suffix(".log").open("a") as log:
            environment = probes.client_environment(self.cluster)
            self.driver = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        self.hurt_at = time.time()

    def is_training_or_done(self) -> bool:
        if self.driver.poll() not in (None, 0):
            self.launch()
        is_fresh = probes.status(self.out).get("updated", 0) > self.hurt_at + 2
        return self.driver.poll() == 0 or (is_fresh and bool(probes.busy_workers(self.out)))

    def hurt(self, victim: str, nodes: list[int], chance: random.Random) -> bool:
        self.seen.append(fairedu.load(self.out).runs)
        if victim in SIGNALS:
            self.driver.send_signal(SIGNALS[victim])
            self.driver.wait(120)
        elif victim == "node":
            probes.kill_tree(nodes.pop(chance.randrange(len(nodes))))
            nodes.append(self.cluster.add())
        elif found := [
            process for node in self.cluster.nodes() for process in probes.processes(node, PROCESSES[victim])
        ]:
            with suppress(psutil.NoSuchProcess):
                chance.choice(found).kill()
        else:
            return False
        self.hurt_at = time.time()
        return True

    def faults(self) -> list[str]:
        probes.until(lambda: self.is_training_or_done() and self.driver.poll() == 0, 900)
        runs = pd.read_parquet(self.out / "runs").sort_values("trial", ignore_index=True)
        with suppress(TimeoutError):
            probes.until(lambda: not probes.leftovers(self.cluster), 60)
        checks = {
            "a trial is missing or stored twice": runs["trial"].tolist() == list(range(TRIALS)),
            "the numbers differ from an unbroken grid's": runs["val_total"].tolist() == sleepy.expected_totals(TRIALS),
            "a stored result changed": all(
                len(seen.merge(runs, on=["trial", "val_pid"])) == len(seen) for seen in self.seen
            ),
            "an actor or placement group is left": not probes.leftovers(self.cluster),
        }
        return [f"{self.out.name}: {fault}" for fault, passed in checks.items() if not passed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    probes.hear_ctrl_c()
    chance, folder = random.Random(arguments.seed), Path(tempfile.mkdtemp(prefix="faults-"))
    victims = [chance.choice(VICTIMS) for _ in range(arguments.kills)]
    cluster, faults, grids = LocalCluster(folder / "cluster"), [], []
    print(f"Logs are in {folder}. To kill: {dict(Counter(victims))}", flush=True)
    try:
        cluster.start(dashboard=False)
        nodes = [cluster.add(), cluster.add()]
        while victims:
            grids.append(grid := Grid(cluster, folder / f"grid{len(grids)}"))
            while victims and probes.until(grid.is_training_or_done, 600):
                time.sleep(chance.uniform(0, 4))
                if grid.driver.poll() == 0:
                    break
                if grid.driver.poll() is None and grid.hurt(victims[0], nodes, chance):
                    print(f"{grid.out.name}: {victims.pop(0)}", flush=True)
            faults += grid.faults()
    finally:
        for grid in grids:
            grid.driver.kill()
        cluster.stop()
    print("\n".join([*faults, f"{arguments.kills} kills in {len(grids)} grids: {len(faults)} faults"]))
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
