"""Trees with constant leaves against pystreed's exact ones, on the same scores and cuts. Times are CPU seconds."""

import argparse
import time

import numpy as np
import pandas as pd
from policy_worlds import WORLDS, World, covariates, value
from pystreed import STreeDInstanceCostSensitiveClassifier

from fairedu.models.policy.growing import STRIDE, Grower, Topology
from fairedu.models.policy.lagrangian import plan_for
from fairedu.models.policy.learner import BEAM, Job, fit_trees
from fairedu.models.policy.settings import Hyper, Model
from fairedu.models.policy.study import Beliefs, Study
from fairedu.workload import Compute


def compare(world: World, students: int, depths: list[int]) -> dict[int, dict[str, float]]:
    rows = np.arange(students)
    study = Study.fit(world.log(students, 0, sensitive=False), rows, Model(), 0, Compute())
    raw, _ = world.students(50_000, np.random.default_rng(999))
    x, gains = study.encoding(covariates(raw)), world.gains(raw)

    def binary(matrix: np.ndarray) -> np.ndarray:
        return (matrix[:, :, None] > study.cuts[:, STRIDE - 1 :: STRIDE]).reshape(len(matrix), -1).astype(np.int32)

    found = {}
    for depth in depths:
        table, costs = binary(study.x), study.gains.max(axis=1, keepdims=True) - study.gains
        clock = [time.process_time()]
        exact = STreeDInstanceCostSensitiveClassifier(max_depth=depth).fit(table, costs)
        clock.append(time.process_time())
        searched = Grower(study.x, study.cuts).constant(study.gains, Topology(depth), BEAM)
        clock.append(time.process_time())
        cohort = Beliefs.fit(study, rows, study.gains).cohort(study, rows)
        (whole,) = fit_trees([Job(cohort, study.cuts, plan_for(Hyper(depth=depth, rank=0, caution=0), Model()), (0,))])
        clock.append(time.process_time())
        true = value(gains, exact.predict(binary(x)))
        found[depth] = {
            "search: sample ratio": value(study.gains, searched.choose(study.x))
            / value(study.gains, exact.predict(table)),
            "search: true ratio": value(gains, searched.choose(x)) / true,
            "with smoothing: true ratio": value(gains, whole.choose(x)) / true,
        } | dict(zip(["pystreed s", "search s", "with smoothing s"], np.diff(clock), strict=True))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--students", type=int, default=10_000)
    parser.add_argument("--depths", type=int, nargs="+", default=[2, 3])
    arguments = parser.parse_args()
    found = {
        name: pd.DataFrame(compare(world, arguments.students, arguments.depths)).T for name, world in WORLDS.items()
    }
    print(pd.concat(found, names=["world", "depth"]).round(3).to_string())


if __name__ == "__main__":
    main()
