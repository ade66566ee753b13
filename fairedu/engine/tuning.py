"""The Ray Tune experiment: a searcher that proposes ahead of the workers and stores what they send back."""

import math
import time
import uuid
from collections import deque
from collections.abc import Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from typing import Any

import ray
import ray.tune
from ray.tune.search import Searcher

from fairedu.conf.schema import Workers
from fairedu.engine.board import Batch, Board, Pack, Snapshot
from fairedu.engine.courier import NAMESPACE, Courier
from fairedu.engine.fleet import Fleet
from fairedu.engine.ledger import Ledger
from fairedu.errors import UserError
from fairedu.workload import Trial

TICK_SECONDS = 0.5
COURIER_RETRIES = 5


def run_trials(ledger: Ledger, workers: Workers, scratch: str) -> None:
    """Train until the budget is spent. The board and the couriers stay on the driver's node, which cannot leave."""
    node = ray.get_runtime_context().get_node_id()
    resources = next(entry["Resources"] for entry in ray.nodes() if entry["NodeID"] == node)
    # Tune refuses an empty request, and a sliver of a CPU would cost a worker its whole core.
    here = {name: 0.001 for name in resources if name.startswith("node:")}
    name = f"board-{uuid.uuid4().hex}"
    options = {"name": name, "namespace": NAMESPACE, "label_selector": {"ray.io/node-id": node}}
    board = ray.remote(num_cpus=0, max_concurrency=10_000)(Board).options(**options).remote(workers.idle_seconds)
    fleet = Fleet(board, ledger.workload, workers, scratch, ledger.progress.say)
    searcher = BatchSearcher(ledger, board, name, fleet)
    try:
        searcher.open()
        ray.tune.run(
            Courier,
            search_alg=searcher,
            callbacks=[Ticker(searcher)],
            num_samples=-1,
            resources_per_trial=ray.tune.PlacementGroupFactory([here]),
            reuse_actors=True,
            max_failures=COURIER_RETRIES,
            checkpoint_at_end=False,
            storage_path=scratch,
            trial_dirname_creator=lambda trial: trial.trial_id,
            verbose=0,
        )
    except Exception as error:
        # Tune wraps whatever a searcher raises.
        cause = searcher.error or error
        if isinstance(cause, ray.exceptions.RayActorError):
            raise UserError("the sweep's queue was killed; run the same command to resume") from cause
        raise cause from None
    finally:
        searcher.abandon()
        fleet.close()
        ray.kill(board)


class Ticker(ray.tune.Callback):
    def __init__(self, searcher: "BatchSearcher") -> None:
        self._searcher = searcher

    def on_step_begin(self, iteration: int, trials: list[Any], **info: Any) -> None:
        self._searcher.tick()


class BatchSearcher(Searcher):
    """Each Tune trial is a batch of ours. Proposing has its own thread, as Tune's one loop also collects results.

    A Tune trial ends before the next begins, and hands it its process. For trials that overlap, Tune would start a
    process each, at two CPU seconds a batch.
    """

    def __init__(self, ledger: Ledger, board: Any, board_name: str, fleet: Fleet) -> None:
        super().__init__()
        self.error: BaseException | None = None
        self._ledger, self._schedule = ledger, ledger.schedule
        self._board, self._board_name, self._fleet = board, board_name, fleet
        self._thread = futures.ThreadPoolExecutor(1)
        self._proposal: futures.Future[list[Trial]] | None = None
        self._asked: float = 0
        self._proposal_seconds = 0.0
        self._ready: list[Pack] = []
        self._outstanding = 0
        self._queue(ledger.opening)
        self._batch = -1
        self._has_courier = self._is_handing_over = False
        self._recent: deque[tuple[float, int]] = deque(maxlen=32)
        self._snapshot = Snapshot()
        self._ticked_at = -math.inf

    def open(self) -> None:
        """Workers take longest to start, so they are sent for before there is anything on the board."""
        self._fleet.adjust(Snapshot(waiting=1), self._at_once())
        self._plan()

    def suggest(self, trial_id: str) -> dict[str, Any] | str | None:
        with self._guard():
            # Packs that are still in training need a courier, also when time is up.
            while self._is_handing_over or not self._ledger.out_of_time:
                self._plan()
                if self._proposal and not self._ready:
                    # With nothing running, Tune would answer `None` by sleeping for a second.
                    futures.wait([self._proposal], 0.01 if self._has_courier else TICK_SECONDS)
                    self._plan()
                if self._ready:
                    return self._hand_over()
                if not (self._proposal or self._schedule.unproposed or self._ledger.expects_survivors):
                    break
                if self._has_courier:
                    return None
                self.tick()
            return Searcher.FINISHED

    def on_trial_result(self, trial_id: str, result: dict[str, Any] | None) -> None:
        with self._guard():
            for pack in ray.get(self._board.collect.remote()):
                self._queue(self._ledger.record(pack))
                self._outstanding -= len(pack.trials)
                self._recent.append((time.monotonic(), len(pack.trials)))

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        self.on_trial_result(trial_id, result)
        self._has_courier = False
        if error:
            with self._guard():
                raise UserError("Ray Tune's processes keep dying; run the same command to resume")

    def save(self, checkpoint_path: str) -> None:
        """Tune's own snapshots are never read: a sweep resumes from its Parquet files."""

    def tick(self) -> None:
        if time.monotonic() - self._ticked_at < TICK_SECONDS:
            return
        self._ticked_at = time.monotonic()
        with self._guard():
            if self._ledger.out_of_time:
                self._board.close.remote()
            self._snapshot = ray.get(self._board.snapshot.remote(self._at_once()))
            for pack in self._snapshot.checkpoints:
                self._ledger.save_checkpoint(pack)
            self._fleet.adjust(self._snapshot, self._at_once())
            self._ledger.publish(self._snapshot)

    def abandon(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        with suppress(ray.exceptions.RayError):
            for actor in ray.get(self._board.abandon.remote(), timeout=10):
                ray.kill(actor)

    def _hand_over(self) -> dict[str, Any] | None:
        """The next Tune trial's configuration, once the last has ended."""
        if self._has_courier:
            if not self._is_handing_over:
                self._is_handing_over = True
                self._board.relieve.remote(self._batch)
            return None
        self._batch, self._has_courier, self._is_handing_over = self._batch + 1, True, False
        packs, self._ready = self._ready, []
        return {"board": self._board_name, "batch": Batch(self._batch, packs)}

    def _queue(self, packs: list[Pack]) -> None:
        self._ready += packs
        self._outstanding += sum(len(pack.trials) for pack in packs)

    def _at_once(self) -> float:
        proposing = self._asked if self._proposal else 0
        return min(self._schedule.most_at_once, self._outstanding + max(proposing, self._schedule.unproposed))

    def _plan(self) -> None:
        if self._proposal and self._proposal.done():
            trials, self._proposal = self._proposal.result(), None
            self._queue(self._ledger.packs(trials))
        if not self._proposal and self._schedule.unproposed and (count := self._shortfall()):
            self._asked = min(count, self._schedule.unproposed)
            self._proposal = self._thread.submit(self._propose, count)

    def _shortfall(self) -> int:
        """How many trials to propose now. Too few leave workers idle; too many are chosen on old results."""
        if self._schedule.batch:
            return 0 if self._outstanding else self._schedule.rest_of_batch
        training = min(max(1, self._snapshot.capacity), self._schedule.most_at_once)
        finished = sum(count for _, count in self._recent)
        rate = finished / (time.monotonic() - self._recent[0][0] + 1) if self._recent else 0.0
        # Half of what is ahead must last while the next proposal is made and delivered.
        ahead = max(training + 1, 2 * rate * (self._proposal_seconds + TICK_SECONDS))
        ahead = min(ahead, self._schedule.most_at_once) if self._schedule.learns else max(ahead, 256)
        shortfall = training + ahead - self._outstanding
        return math.ceil(shortfall) if shortfall >= ahead / 2 else 0

    def _propose(self, count: int) -> list[Trial]:
        started = time.monotonic()
        trials = self._schedule.propose(count)
        self._proposal_seconds = time.monotonic() - started
        return trials

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # Tune's clean-up waits for the couriers, and they for the board.
            self.error = self.error or error
            self.abandon()
            raise
