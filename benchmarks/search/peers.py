"""Optuna and Ax, through their own ask-and-tell interfaces.

Neither takes a curve, so each is told the best value of every loss along it.
"""

import logging

import numpy as np
import optuna

from fairedu.search import Observation, Problem
from fairedu.space import Choice, Config, Space


def suggest(trial: optuna.Trial, space: Space, *, flat: bool = False) -> Config:
    config: Config = {}
    for name, p in space.parameters.items():
        if not (flat or space.is_active(name, config)):
            continue
        if isinstance(p, Choice):
            config[name] = trial.suggest_categorical(name, p.values)
        else:
            config[name] = (trial.suggest_int if p.integer else trial.suggest_float)(name, p.low, p.high, log=p.log)
    return space.prune(config)


class Optuna:
    def __init__(self, name: str, problem: Problem) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        samplers = {
            "gp": lambda: optuna.samplers.GPSampler(seed=problem.seed),
            "tpe": lambda: optuna.samplers.TPESampler(seed=problem.seed, multivariate=True, group=True),
            # The default population of 50 would hardly breed within these budgets.
            "nsga2": lambda: optuna.samplers.NSGAIISampler(seed=problem.seed, population_size=16),
        }
        self.study = optuna.create_study(sampler=samplers[name](), directions=["minimize"] * len(problem.reference))
        self.space = problem.space
        # The GP draws conditional parameters at random, so it does better when shown them all the time.
        self.flat = name == "gp"
        self.running: list[tuple[Config, optuna.Trial]] = []

    def ask(self, count: int) -> list[Config]:
        for _ in range(count):
            trial = self.study.ask()
            self.running.append((suggest(trial, self.space, flat=self.flat), trial))
        return [config for config, _ in self.running[-count:]]

    def tell(self, config: Config, observation: Observation) -> None:
        _, trial = self.running.pop([asked for asked, _ in self.running].index(config))
        for index, violation in enumerate(observation.violations.min(axis=0)):
            trial.set_constraint(str(index), float(violation))
        self.study.tell(trial, observation.losses.min(axis=0).tolist())


class Ax:
    """The default generation strategy, told each standard error."""

    def __init__(self, problem: Problem) -> None:
        from ax import ChoiceParameterConfig, Client, RangeParameterConfig

        logging.disable(logging.WARNING)
        self.space = problem.space
        self.client = Client(random_seed=problem.seed)
        self.client.configure_experiment(
            [
                ChoiceParameterConfig(name, list(p.values), type(p.values[0]).__name__, is_ordered=False)
                if isinstance(p, Choice)
                else RangeParameterConfig(
                    name, (p.low, p.high), "int" if p.integer else "float", scaling="log" if p.log else "linear"
                )
                for name, p in problem.space.parameters.items()
            ]
        )
        losses = [f"loss{index}" for index in range(len(problem.reference))]
        violations = [f"violation{index}" for index in range(problem.n_constraints)]
        self.metrics = losses + violations
        self.client.configure_optimization(", ".join(f"-{name}" for name in losses), [f"{v} <= 0" for v in violations])
        self.client.configure_generation_strategy(initialization_budget=8, initialization_random_seed=problem.seed)
        self.running: list[tuple[Config, int]] = []

    def ask(self, count: int) -> list[Config]:
        asked = [(self.space.prune(config), index) for index, config in self.client.get_next_trials(count).items()]
        self.running += asked
        return [config for config, _ in asked]

    def tell(self, config: Config, observation: Observation) -> None:
        _, index = self.running.pop([asked for asked, _ in self.running].index(config))
        values = np.hstack([observation.losses, observation.violations]).min(axis=0).tolist()
        pairs = zip(values, observation.standard_errors[0].tolist(), strict=True)
        self.client.complete_trial(index, dict(zip(self.metrics, pairs, strict=True)))
