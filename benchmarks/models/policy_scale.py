"""CPU seconds and peak memory from a CSV file with 30 covariates to one finished trial, in a fresh process."""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from policy_worlds import WORLDS, best_rule, prepare

from fairedu.conf.compose import compose
from fairedu.models.policy.data import load

WIDTH = 30


def write(path: Path, rows: int) -> None:
    log = replace(WORLDS["regimes"], width=WIDTH).log(rows, 0)
    frame = log.covariates.round(3).assign(action=log.actions, outcome=np.round(log.outcome, 3))
    pyarrow.csv.write_csv(pa.Table.from_pandas(frame.assign(group=log.groups.codes[:, 0])), path)


def run(path: Path) -> dict[str, float]:
    names = ",".join(f"x{index}" for index in range(WIDTH))
    columns = [f"data.covariates=[{names}]", "data.action=action", "data.outcome=outcome", "data.sensitive=[group]"]
    overrides = ["data=table", f"data.path={path}", *columns]
    clock = [time.process_time()]
    log = load(compose("policy_pareto", overrides))
    clock.append(time.process_time())
    workload = prepare(log, *overrides)
    clock.append(time.process_time())
    best_rule(workload, {})
    clock.append(time.process_time())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return dict(zip(["read s", "prepare s", "trial s"], np.diff(clock), strict=True)) | {"peak GB": peak / 1e9}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    found = {}
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, pool:
        for rows in parser.parse_args().rows:
            pool.submit(write, Path(folder, "log.csv"), rows).result()
            found[rows] = pool.submit(run, Path(folder, "log.csv")).result()
    print(pd.DataFrame(found).T.rename_axis("rows").round(1).to_string())


if __name__ == "__main__":
    main()
