import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import pytest

from benchmarks.engine import probes
from cluster.local import LocalCluster

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def head(tmp_path_factory):
    """A head with no CPUs, started in the checkout."""
    cluster = LocalCluster(tmp_path_factory.mktemp("cluster"))
    try:
        with chdir(CHECKOUT), pytest.MonkeyPatch.context() as patch:
            patch.setenv("FAIREDU_RESULTS", str(cluster.folder / "results"))
            cluster.start()
        yield cluster
    finally:
        cluster.stop()


@pytest.fixture
def cluster(head):
    """Each test adds the nodes it wants, and must leave no actor or placement group behind."""
    before = set(head.nodes())
    yield head
    try:
        probes.until(lambda: not probes.leftovers(head), 60)
    finally:
        for node in set(head.nodes()) - before:
            head.remove(node)


@pytest.fixture
def launch(cluster):
    probes.hear_ctrl_c()
    launched = []

    def start(command, **options):
        command = [str(Path(sys.executable).parent / command[0]), *map(str, command[1:])]
        options = {"env": probes.client_environment(cluster), "text": True} | options
        launched.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options))
        return launched[-1]

    yield start
    for process in launched:
        process.kill()
        process.wait()
