"""Looking at a local cluster and its sweeps from outside, for the fault script and the tests."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import psutil

from cluster.local import LocalCluster

Found = TypeVar("Found")

_LEFTOVERS = """
import json, os, ray
from ray._private import state
from ray._raylet import GcsClientOptions

view = state.GlobalState()
options = GcsClientOptions.create(os.environ["RAY_ADDRESS"], None, True, fetch_cluster_id_if_nil=False)
view._initialize_global_state(options)
groups = [group["state"] for group in view.placement_group_table().values() if group["state"] != "REMOVED"]
actors = [actor["ActorClassName"] for actor in view.actor_table(None).values() if actor["State"] != "DEAD"]
# Ray Train keeps this one for the whole cluster, whoever started it.
print(json.dumps(groups + [name for name in actors if name != "_AutoscalingCoordinatorActor"]))
"""


def until(condition: Callable[[], Found], seconds: float = 240) -> Found:
    """The limit only keeps a hang from lasting for ever."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("the condition was never met")
        time.sleep(0.2)
    return found


def status(out: Path) -> dict[str, Any]:
    path = out / "status.json"
    return json.loads(path.read_text()) if path.exists() else {"workers": [], "finished": 0}


def busy_workers(out: Path) -> list[dict[str, Any]]:
    return [worker for worker in status(out)["workers"] if worker["present"] and worker["trials"]]


def processes(root: int, title: str = "") -> list[psutil.Process]:
    """Descendants of a process that we started."""
    found = []
    with suppress(psutil.NoSuchProcess):
        for child in psutil.Process(root).children(recursive=True):
            with suppress(psutil.Error):
                found += [child] * (title in " ".join(child.cmdline()))
    return found


def kill_tree(root: int) -> None:
    for process in [*processes(root), psutil.Process(root)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def hear_ctrl_c() -> None:
    """A shell starts its background jobs deaf to SIGINT, and their children would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def client_environment(cluster: LocalCluster) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name != "RAY_AUTH_TOKEN"} | cluster.environment


def leftovers(cluster: LocalCluster) -> list[str]:
    """The states of live placement groups, and the classes of live actors."""
    command = [sys.executable, "-c", _LEFTOVERS]
    return json.loads(subprocess.check_output(command, env=client_environment(cluster)).splitlines()[-1])
