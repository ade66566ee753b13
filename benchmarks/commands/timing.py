"""Every command as a user types it, in a new process, at a tenth of the usual size, the usual size and ten times it."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import psutil

import fairedu
from benchmarks.bench import Bench, table
from benchmarks.commands.inputs import USUAL, Input
from benchmarks.engine import probes

USUAL_TRIALS = 100
COMMAND = "from fairedu.cli import main; main(sys.argv[1:])"
FUNCTION = """
import fairedu

def train(config, seed):
    x, *others = config.values()
    harm = sum((other - 0.3) ** 2 for other in others)
    return {"f1": x - harm, "gap": x**2 + harm}

space = dict.fromkeys("abcdef", (0.0, 1.0))
fairedu.sweep(train, space, {"f1": "max", "gap": "min"}, trials=int(sys.argv[1]), out=sys.argv[2])
"""
_SPY = """
import atexit, json, os, sys
from pathlib import Path
atexit.register(lambda: Path(os.environ["LOADED"]).write_text(json.dumps(sorted({"ray", "torch"} & set(sys.modules)))))
"""
Timing = dict[str, Any]


def measure(bench: Bench) -> str:
    scales = (0.1,) if bench.quick else (0.1, 1, 10)
    helped = bench.kept("help", partial(timed, COMMAND, "--help"))
    parts = [f"`fairedu --help` takes {helped['seconds']:.2f} s."]
    for write, usual in USUAL.items():
        sizes = [round(usual * scale) for scale in scales]
        timings = [bench.kept(f"{write.__name__}-{size}", partial(_model, write, size)) for size in sizes]
        parts.append(_describe(f"`{write.__name__}_pareto`", sizes, timings))
    sizes = [round(USUAL_TRIALS * scale) for scale in scales]
    timings = [bench.kept(f"function-{size}", partial(_function, size)) for size in sizes]
    return "\n\n".join([*parts, _describe("Your own function, by trials", sizes, timings)])


def timed(program: str, *arguments: Any) -> Timing:
    """Wall seconds, the most memory that any one process held, and which heavy libraries were loaded."""
    with tempfile.NamedTemporaryFile("r") as loaded:
        command, began, peak = [sys.executable, "-c", _SPY + program, *map(str, arguments)], time.time(), 0
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"LOADED": loaded.name})
        while process.poll() is None:
            for each in [process, *(probes.processes(process.pid) if time.time() - began > 5 else [])]:
                with suppress(psutil.Error):
                    peak = max(peak, each.memory_info().rss)
            with suppress(psutil.TimeoutExpired):
                process.wait(0.02 if time.time() - began < 5 else 0.5)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, arguments)
        return {"began": began, "seconds": time.time() - began, "bytes": peak, "loaded": json.load(loaded)}


def _model(write: Callable[[Path, int], Input], size: int) -> dict[str, Timing]:
    with tempfile.TemporaryDirectory() as scratch, mock.patch.dict(os.environ, FAIREDU_CACHE=f"{scratch}/cache"):
        files, out, model = (Path(scratch, name) for name in ("input", "sweep", "model"))
        files.mkdir()
        source, name, run = write(files, size), f"{write.__name__}_pareto", partial(timed, COMMAND)
        sweep = ["sweep", name, *source.overrides, "peers=false", "budget.trials=2", f"out={out}"]
        timings = {"`data check`": run("data", "check", name, *source.overrides)}
        shutil.rmtree(f"{scratch}/cache", ignore_errors=True)
        first = timings["`sweep`, to its first result"] = run(*sweep)
        first["seconds"] = min(file.stat().st_mtime for file in (out / "runs").iterdir()) - first["began"]
        timings["`sweep` again, with nothing left to train"] = run(*sweep)
        timings |= {"`status`": run("status", out), "`report`": run("report", out)}
        timings["`export`"] = run("export", out, "--to", model, "--allow-sensitive")
        timings["`predict`"] = run("predict", model, source.path, "--to", Path(scratch, "predictions.csv"))
        return timings | ({"`audit`": run("audit", model, source.path)} if name.startswith("policy") else {})


def _function(trials: int) -> dict[str, Timing]:
    with tempfile.TemporaryDirectory() as out:
        timings = {
            "`fairedu.sweep`": timed(FUNCTION, trials, out),
            "Resumed for one more": timed(FUNCTION, trials + 1, out),
        }
        assert len(fairedu.load(out).summary) == trials + 1
        return timings | {f"`{command}`": timed(COMMAND, command, out) for command in ("status", "report")}


def _describe(title: str, sizes: list[int], timings: list[dict[str, Timing]]) -> str:
    return table(
        [
            {
                title: command,
                **{
                    f"{size:,}": f"{each[command]['seconds']:.1f} s, {each[command]['bytes'] / 1e9:.1f} GB"
                    for size, each in zip(sizes, timings, strict=True)
                },
                "Loads": ", ".join(timings[-1][command]["loaded"]),
            }
            for command in timings[0]
        ]
    )
