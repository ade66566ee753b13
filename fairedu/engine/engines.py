"""The two ways to run a sweep's work: on Ray, or in this process, where a debugger or a profiler can follow it."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property

from fairedu.conf.schema import Workers
from fairedu.engine.board import Snapshot
from fairedu.engine.connection import Connection, connect
from fairedu.engine.ledger import Ledger
from fairedu.engine.packs import PackTrainer
from fairedu.store.rows import FinishedPack
from fairedu.workload import Checkpoint, Compute, Device, Item, Result, Shared


class InlineEngine(Compute):
    def run_trials(self, ledger: Ledger) -> None:
        trainer, schedule = PackTrainer(ledger.workload, Device()), ledger.schedule
        packs = list(ledger.opening)
        while not ledger.out_of_time:
            packs = packs or ledger.packs(schedule.propose(schedule.rest_of_batch or 1))
            if not packs:
                return
            pack, started = packs.pop(0), time.monotonic()
            outcomes = trainer.train(pack.trials, Checkpoint(pack.stages))
            packs[:0] = ledger.record(FinishedPack(pack.trials, outcomes, "driver", time.monotonic() - started))
            ledger.publish(Snapshot())


class RayEngine(Compute):
    """Ray is imported and started only when first needed, so that mistakes in the input are found without it."""

    def __init__(self, workers: Workers, lifetime: ExitStack) -> None:
        self._workers, self._lifetime = workers, lifetime

    @cached_property
    def _connection(self) -> Connection:
        connection = self._lifetime.enter_context(connect())
        from fairedu.engine import nodes

        nodes.check_attainable(self._workers)
        return connection

    def map(
        self, function: Callable[[Shared, Item, Device], Result], shared: Shared, items: Sequence[Item]
    ) -> list[Result]:
        return self._compute().map(function, shared, items)

    def data_parallel(self, function: Callable[[Shared, Device], Result], shared: Shared) -> Result:
        return self._compute().data_parallel(function, shared)

    def run_trials(self, ledger: Ledger) -> None:
        scratch = self._connection.scratch
        from fairedu.engine import tuning

        tuning.run_trials(ledger, self._workers, scratch)

    def _compute(self) -> Compute:
        connection = self._connection
        from fairedu.engine.compute import ClusterCompute

        return ClusterCompute(connection, self._workers)
