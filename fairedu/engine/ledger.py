"""The running account of a sweep: what is stored, what is left of the budget, and how it is going."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from fairedu.conf.schema import SweepSettings
from fairedu.engine.board import Pack, Seat, Snapshot
from fairedu.engine.schedule import Schedule
from fairedu.engine.short_runs import ShortRuns
from fairedu.errors import UserError
from fairedu.metrics.pareto import hypervolume, infer_reference
from fairedu.progress import Progress
from fairedu.store.rows import FinishedPack
from fairedu.store.writer import Writer
from fairedu.workload import Trial, Workload

BEFORE_PEERS = 2
HOPELESS_AFTER = 12
STATUS_EVERY_SECONDS = 2.0


class Ledger:
    def __init__(
        self, writer: Writer, settings: SweepSettings, workload: Workload, progress: Progress, started: float
    ) -> None:
        earlier = writer.earlier
        self.writer, self.workload, self.progress = writer, workload, progress
        self.schedule = Schedule(settings, writer.space, writer.goals, earlier.summary if earlier else None)
        self._short_runs = ShortRuns(settings, writer.goals)
        self._counts: Counter[str] = Counter()
        if earlier:
            self.schedule.observe(self._short_runs.resume(earlier))
            self._counts.update(earlier.summary.drop_duplicates("trial")["status"])
        self.seconds_allowed = 60 * (settings.budget.minutes or math.inf)
        self._started, self._spent_before = started, earlier.seconds_spent if earlier else 0.0
        self._first_error: str | None = None
        # A grid goes in order, so its first trials may all share one bad value.
        self._patience = max(HOPELESS_AFTER, self.schedule.planned / 2 if settings.search == "grid" else 0)
        self._training_seconds: dict[str, float] = {}
        self._seated: dict[str, tuple[Seat, float, float]] = {}
        self._most_workers = 0
        self._published_at = -math.inf
        self.status: dict[str, Any] = {}

        stored = {*earlier.summary["trial"], *earlier.peers["trial"]} if earlier else set()
        self.opening = [Pack(trials, stages=stages) for trials, stages in writer.take_checkpoints(stored)]
        """Packs that go before any proposal: those that an earlier run began."""
        begun = [trial for pack in self.opening for trial in pack.trials]
        self.schedule.adopt(begun)
        peers = (Trial(-1 - index, {}, self.schedule.seeds, name) for index, name in enumerate(workload.peers))
        self._owed = {peer.id: peer for peer in peers if settings.peers and peer.id not in stored}
        self._unsent = [Pack([peer]) for peer in self._owed.values() if peer not in begun]
        if not self.schedule.unproposed:
            self.opening += self.packs([])

    @property
    def finished(self) -> int:
        return self._counts.total()

    @property
    def expects_survivors(self) -> bool:
        return bool(self._short_runs.begun)

    @property
    def elapsed(self) -> float:
        return self._spent_before + time.monotonic() - self._started

    @property
    def out_of_time(self) -> bool:
        # However short the budget, a sweep should have something to show, and its peers to show beside it.
        return self.elapsed >= self.seconds_allowed and self.finished > 0 and not self._owed

    def packs(self, trials: Sequence[Trial]) -> list[Pack]:
        """For new trials. The peers go with the first of them, but do not hold up the first results."""
        packs = [self._pack(self._short_runs.shorten(trial)) for trial in trials]
        peers, self._unsent = self._unsent, []
        return packs[:BEFORE_PEERS] + peers + packs[BEFORE_PEERS:]

    def record(self, pack: FinishedPack) -> list[Pack]:
        """Store what is finished, and return what must be trained further."""
        self._training_seconds[pack.worker] = self._training_seconds.get(pack.worker, 0.0) + pack.seconds
        survivors: list[Trial] = []
        if pack.number in self._short_runs.begun:
            survivors, pack = self._short_runs.judge(pack)
        if pack.trials:
            self._store(self._short_runs.with_figures(pack))
        return list(map(self._pack, survivors))

    def save_checkpoint(self, pack: Pack) -> None:
        # A resumed sweep would take a short run for the real one.
        if pack.trials[0].id not in self._short_runs.begun:
            self.writer.save_checkpoint(pack.trials, pack.stages)

    def _pack(self, trial: Trial) -> Pack:
        return Pack([trial], repr((trial.id in self._short_runs.begun, self.workload.pack_key(trial.config))))

    def _store(self, pack: FinishedPack) -> None:
        rows = self.writer.commit(pack, self.elapsed)
        states = zip(rows["trial"], rows["status"], rows["error"], strict=True)
        failures = {trial: error for trial, state, error in states if state == "failed"}
        for trial, error in failures.items():
            self.progress.say(f"{pack.trials[0].peer or f'trial {trial}'} failed: {error}")
        if pack.number < 0:
            self._owed.pop(pack.number, None)
            return
        self.schedule.observe(self._short_runs.settle(rows))
        self._counts.update(rows.drop_duplicates("trial")["status"])
        self._first_error = self._first_error or next(iter(failures.values()), None)
        if self.finished >= self._patience:
            self.check_hope()

    def check_hope(self) -> None:
        if self._counts["failed"] == self.finished:
            raise UserError(f"all {self.finished} trials failed. The first error: {self._first_error}")

    def publish(self, snapshot: Snapshot, state: str = "running") -> None:
        """Show progress, and store it for `fairedu status`."""
        now = time.monotonic()
        self._most_workers = max(self._most_workers, len(snapshot.seats))
        for seat in snapshot.seats:
            self._seated[seat.name] = (seat, self._seated.get(seat.name, (seat, now, now))[1], now)
        if state == "running" and now - self._published_at < STATUS_EVERY_SECONDS:
            return
        self._published_at = now
        self.status = self._status(snapshot, state)
        self.progress.update(self.status)
        self.writer.write_status(self.status)

    def _status(self, snapshot: Snapshot, state: str) -> dict[str, Any]:
        goals, losses = self.writer.goals, self.writer.contenders.feasible_losses
        present = {seat.name for seat in snapshot.seats}
        workers = [
            {
                "name": name,
                "gpu": seat.gpu,
                "present": name in present,
                "trials": snapshot.training.get(name, []),
                "seconds": last - first,
                "training_seconds": self._training_seconds.get(name, 0.0),
            }
            for name, (seat, first, last) in self._seated.items()
        ]
        worker_seconds = max(1, self._most_workers) * (time.monotonic() - self._started)
        return {
            "state": state,
            "updated": time.time(),
            "elapsed": self.elapsed,
            "seconds_allowed": _finite(self.seconds_allowed),
            "planned": _finite(self.schedule.planned),
            "finished": self.finished,
            "failed": self._counts["failed"],
            "stopped": self._counts["stopped"],
            "waiting": snapshot.waiting,
            "hypervolume": hypervolume(losses, infer_reference(losses, goals.reference_losses)),
            "training_share": sum(self._training_seconds.values()) / worker_seconds,
            "workers": workers,
        }


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
