"""The private Ray that a sweep starts when there is no cluster."""

import ipaddress
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import fairedu
from benchmarks.engine import probes

EXAMPLES = Path(__file__).parents[2] / "examples"


def is_loopback(address):
    host = ipaddress.ip_address(address.ip)
    return (getattr(host, "ipv4_mapped", None) or host).is_loopback


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="pins a process to one core")
def test_on_one_core_it_stays_on_loopback_asks_for_a_token_keeps_quiet_and_leaves_nothing(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    sweep = subprocess.Popen(
        [sys.executable, EXAMPLES / "own_workload.py", tmp_path / "out", "12"],
        env=environment | {"HOME": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, {min(os.sched_getaffinity(0))}),
    )
    children, addresses, settings = set(), set(), {}

    def has_ended():
        for process in probes.processes(sweep.pid):
            children.add(process)
            with suppress(psutil.Error):
                addresses.update(end for link in process.net_connections() for end in (link.laddr, link.raddr) if end)
                if "dashboard.py" in " ".join(process.cmdline()):
                    settings.update(process.environ())
                    settings["quiet"] = (
                        settings.get("quiet") or Path(settings["HOME"], "ray_bootstrap_config.yaml").exists()
                    )
        return sweep.poll() is not None

    try:
        probes.until(has_ended, 400)
    finally:
        sweep.kill()
    output, errors = sweep.communicate()
    assert (sweep.returncode, errors) == (0, "")
    assert "1 CPU worker\n" in output
    assert output.endswith(f"Report: {tmp_path}/out/report.html\n")
    assert addresses and all(map(is_loopback, addresses))
    assert (settings["RAY_AUTH_MODE"], settings["RAY_USAGE_STATS_ENABLED"], settings["quiet"]) == ("token", "0", True)
    assert not {".ray", "ray_results"} & {path.name for path in tmp_path.iterdir()}
    probes.until(lambda: not any(child.is_running() and child.status() != "zombie" for child in children), 30)
    results = fairedu.load(tmp_path / "out")
    assert len(results.runs) == 24
    assert results.front["val_accuracy"].max() > 0.8


def test_the_function_example_runs_in_batches_and_then_extends_in_the_same_process(tmp_path):
    script = "import runpy, sys; example, out = sys.argv[1:]\n"
    script += (
        "for trials in ('8', '16'): sys.argv = [example, out, trials]; runpy.run_path(example, run_name='__main__')"
    )
    subprocess.run([sys.executable, "-c", script, EXAMPLES / "own_function.py", tmp_path], check=True, timeout=400)
    results = fairedu.load(tmp_path)
    assert results.runs.groupby("trial").size().to_dict() == dict.fromkeys(range(16), 3)
    assert results.front["val_parity_gap"].min() < results.front["val_parity_gap"].max() / 2
