"""True disparity under shifts inside the ball, and what keeping it within the tolerance costs.

The tolerance is half the disparity of the best unconstrained rule. The oracles know the true effects, may be any
function of the covariates, and never harm anyone. One meets the tolerance throughout the ball, as the learner must; the
other only on unshifted students, which no rule that is safe under shift can match.
"""

import argparse
from collections.abc import Callable

import numpy as np
import pandas as pd
from policy_worlds import FAIRNESS_WORLDS, WORLDS, World, best_rule, prepare
from scipy import optimize

from fairedu.metrics.groups import Groups
from fairedu.models.policy.ball import Ball
from fairedu.models.policy.cohort import Geometry

Policy = Callable[[np.ndarray], np.ndarray]


class Population:
    def __init__(self, world: World, radius: float) -> None:
        self.world, self.radius = world, radius
        self.x, self.group = world.students(60_000, np.random.default_rng(999))
        self.best = world.gains(self.x).max(axis=1)
        self.geometry = Geometry(self.x, Groups.of(pd.DataFrame({"group": self.group})))

    def gains(self, policy: Policy, moves: np.ndarray | None = None) -> np.ndarray:
        """`moves` is a translation for each group, whose length is its Wasserstein distance."""
        x = self.x if moves is None else self.x + moves[self.group]
        return self.world.gains(x)[np.arange(len(x)), policy(x)]

    def gap(self, gains: np.ndarray) -> float:
        return self.geometry.mean_gaps(gains).max()

    def worst_gap(self, gains: np.ndarray) -> float:
        return self.geometry.gaps(gains, gains, self.radius)[0].max()

    def shifted_gaps(self, policy: Policy) -> np.ndarray:
        """Cohorts on the ball's edge: twenty in random directions, and for each pair the one that parts it fastest."""
        shape = (self.world.groups, self.world.width)
        steps = [np.tile(0.1 * step, (shape[0], 1)) for step in np.eye(shape[1])]
        slopes = np.transpose([self.geometry.shares @ (self.gains(policy, s) - self.gains(policy, -s)) for s in steps])
        sides = [np.where(np.arange(shape[0]) == high, 1, -1)[:, None] for high in range(shape[0])]
        directions = [*np.random.default_rng(0).normal(size=(20, *shape)), *(side * slopes for side in sides)]
        moves = [self.radius * each / (np.linalg.norm(each, axis=1, keepdims=True) + 1e-12) for each in directions]
        return np.array([self.gap(self.gains(policy, move)) for move in moves])

    def oracle(self, tolerance: float) -> np.ndarray:
        """Each student's gain under the best rule that meets `tolerance` without shift, by the problem's dual."""
        likely = self.world.group_chances(self.x)
        contrasts = np.subtract(*(likely / likely.mean(axis=0)).T[self.geometry.pairs.T])

        def dual(prices: np.ndarray) -> tuple[float, np.ndarray]:
            helped = self.best * (prices @ contrasts < 1) / len(self.best)
            return (1 - prices @ contrasts) @ helped + tolerance * prices.sum(), tolerance - contrasts @ helped

        found = optimize.minimize(dual, np.zeros(len(contrasts)), jac=True, bounds=[(0, None)] * len(contrasts))
        return self.best * (found.x @ contrasts < 1)

    def robust_oracle(self, tolerance: float) -> float:
        """The gain of that rule with its bound tightened until it holds throughout the ball; NaN if none does."""
        tightened = (self.oracle(bound) for bound in np.linspace(tolerance, 0, 41))
        return next((gains.mean() for gains in tightened if self.worst_gap(gains) <= tolerance), np.nan)


def measure(world: World, students: int, repeats: int, radius: float) -> pd.Series:
    population = Population(world, radius)
    tolerance = population.gap(population.best) / 2
    rows = []
    for seed in range(repeats):
        workload = prepare(world.log(students, seed), "folds=2", f"model.radius={radius}")
        shared = {"rank": 3, "tolerance": tolerance / workload.study.scale}
        ours, _ = best_rule(workload, shared | {"depth": 2}, shared | {"depth": 3})
        robust, _ = best_rule(workload, shared | {"depth": world.depth, "method": "robust_only"})
        gains, shifted = population.gains(ours), population.shifted_gaps(ours)
        rows.append(
            {
                "tolerance": tolerance,
                "cohorts within": (shifted <= tolerance).mean(),
                "worst case / tolerance": population.worst_gap(gains) / tolerance,
                "gap": shifted.mean(),
                "robust-only gap": population.shifted_gaps(robust).mean(),
                "gain": gains.mean(),
            }
        )
    found = pd.DataFrame(rows).mean()
    found["of oracle in ball"] = found["gain"] / population.robust_oracle(tolerance)
    found["of unshifted oracle"] = found["gain"] / population.oracle(tolerance).mean()

    # Every row as a source and as a target is the exact worst case on these students.
    rows, points = np.arange(4000), population.x[:4000].astype(np.float32)
    balls = Ball(points, rows), Ball(points, rows, sources=len(rows), near=len(rows), extreme=1)
    sampled, exact = (ball.lowest(gains[:4000], radius).change for ball in balls)
    found["sampled loss / exact"] = sampled / exact if exact else np.nan
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--students", type=int, default=50_000)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--radius", type=float, default=0.05)
    arguments = parser.parse_args()
    found = {name: measure(world, **vars(arguments)) for name, world in (FAIRNESS_WORLDS | WORLDS).items()}
    print(pd.DataFrame(found).T.round(3).to_string())


if __name__ == "__main__":
    main()
