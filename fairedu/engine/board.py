"""The queue between Tune and the Train workers. It runs as one Ray actor, and cuts packs to fit whoever asks."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from fairedu.store.rows import FinishedPack, pack_number
from fairedu.workload import Outcome, Stages, Trial

MOST_LOSSES = 4


@dataclass
class Pack:
    trials: list[Trial]
    key: str | None = None
    """Waiting packs with the same key may be joined. One that has been started has none."""
    stages: Stages = field(default_factory=dict)
    losses: int = 0


@dataclass(frozen=True)
class Batch:
    """What one Tune trial carries."""

    number: int
    packs: list[Pack] = field(repr=False)


@dataclass(frozen=True)
class Seat:
    """A worker, as it describes itself."""

    run: str
    rank: int
    run_size: int
    width: int
    device: str
    gpu: str | None = None
    group: Any = None
    """Its placement group."""

    @property
    def name(self) -> str:
        return f"{self.run}.{self.rank}"


@dataclass(frozen=True)
class Snapshot:
    seats: list[Seat] = field(default_factory=list)
    training: dict[str, list[int]] = field(default_factory=dict)
    """Trials by the name of their worker."""
    waiting: int = 0
    capacity: int = 0
    """Trials that the workers can train at once."""
    checkpoints: list[Pack] = field(default_factory=list)
    """Those that are new since the last snapshot."""


class Board:
    def __init__(self, idle_seconds: float) -> None:
        self._idle_seconds = idle_seconds
        self._at_once = math.inf
        self._closed = False
        self._changed = asyncio.Event()
        self._waiting: deque[Pack] = deque()
        self._seats: dict[str, Seat] = {}
        self._actors: dict[str, Any] = {}
        self._held: dict[str, Pack] = {}
        self._unsaved: dict[int, Pack] = {}
        self._active_at: dict[str, float] = {}
        self._dismissed: set[str] = set()
        self._posted = self._relieved = -1
        self._finished: list[FinishedPack] = []

    # For the couriers. Tune repeats a call if its courier dies, so both are safe to repeat.

    async def post(self, batch: Batch) -> None:
        if batch.number > self._posted:
            self._posted = batch.number
            self._waiting.extend([] if self._closed else batch.packs)
            self._announce()

    async def wait(self, batch: int) -> bool:
        """Return when there is something to collect, or with True when this batch's courier is no longer needed."""
        while (self._waiting or self._held) and batch > self._relieved:
            if self._finished:
                return False
            await self._changed.wait()
        return True

    # For the workers.

    async def take(self, seat: Seat, actor: Any = None) -> Pack | None:
        """Wait for a pack. `None` tells the worker to leave."""
        if seat.run not in self._dismissed:
            self._seats[seat.name] = seat
            self._actors.setdefault(seat.name, actor)
            self._active_at[seat.run] = time.monotonic()
        while not (self._closed or seat.run in self._dismissed):
            if self._waiting:
                pack = self._held[seat.name] = self._cut(seat.width)
                return pack
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), self._idle_seconds / 4)
            if not self._waiting and self._is_idle(seat.run):
                await self.dismiss(seat.run)
        self._seats.pop(seat.name, None)
        return None

    async def save(self, worker: str, stages: Stages) -> None:
        if pack := self._held.get(worker):
            pack.stages = stages
            self._unsaved[pack_number(pack.trials)] = pack

    async def finish(self, worker: str, outcomes: list[Outcome], seconds: float) -> None:
        # A worker that was given up for lost may still answer. Its pack is another's by now.
        if pack := self._held.pop(worker, None):
            self._complete(FinishedPack(pack.trials, outcomes, worker, seconds))

    # For the driver.

    async def collect(self) -> list[FinishedPack]:
        finished, self._finished = self._finished, []
        return finished

    async def relieve(self, batch: int) -> None:
        """Let a batch's courier go. The next will report what is left of it."""
        self._relieved = batch
        self._announce()

    async def snapshot(self, at_once: float) -> Snapshot:
        """`at_once` is how many trials the workers should share between them."""
        self._at_once = at_once
        checkpoints, self._unsaved = list(self._unsaved.values()), {}
        training = {worker: [trial.id for trial in pack.trials] for worker, pack in self._held.items()}
        waiting = sum(len(pack.trials) for pack in self._waiting)
        return Snapshot(list(self._seats.values()), training, waiting, self._capacity(), checkpoints)

    async def dismiss(self, run: str) -> None:
        """Let a run's workers finish what they hold, and leave."""
        self._dismissed.add(run)
        self._announce()

    async def release(self, run: str, dead_ranks: Collection[int], reason: str) -> None:
        """Take back the packs of a run that has ended. Workers that only went down with a neighbour are not blamed."""
        for seat in [seat for seat in self._seats.values() if seat.run == run]:
            del self._seats[seat.name]
            if pack := self._held.pop(seat.name, None):
                self._retry(replace(pack, losses=pack.losses + (seat.rank in dead_ranks or not dead_ranks)), reason)
        await self.dismiss(run)

    async def close(self) -> None:
        """Hand out nothing more. Packs in training may still finish."""
        self._closed = True
        self._waiting.clear()
        self._announce()

    async def abandon(self) -> list[Any]:
        """Give up everything, and return the actors of the workers that are still training."""
        busy = [self._actors[worker] for worker in self._held]
        self._held.clear()
        await self.close()
        return busy

    def _capacity(self) -> int:
        # Counts the workers of a run that have yet to report, lest the first to arrive take everything.
        return sum({seat.run: seat.width * seat.run_size for seat in self._seats.values()}.values())

    def _is_idle(self, run: str) -> bool:
        busy = any(self._seats[worker].run == run for worker in self._held)
        return not busy and time.monotonic() - self._active_at[run] >= self._idle_seconds

    def _cut(self, width: int) -> Pack:
        first = self._waiting.popleft()
        room = math.ceil(min(width, self._at_once * width / self._capacity())) - 1
        if first.key is None or room < 1:
            return replace(first, key=None)
        trials, others = list(first.trials), deque[Pack]()
        for pack in self._waiting:
            if pack.key == first.key and len(trials) <= room:
                trials += pack.trials
            else:
                others.append(pack)
        self._waiting = others
        return Pack(trials)

    def _retry(self, pack: Pack, reason: str) -> None:
        half = len(pack.trials) // 2
        if self._closed:
            return
        if half and pack.losses >= MOST_LOSSES // 2:
            self._unsaved.pop(pack_number(pack.trials), None)
            self._waiting.extendleft(Pack(part, losses=1) for part in (pack.trials[half:], pack.trials[:half]))
        elif pack.losses >= MOST_LOSSES:
            self._complete(FinishedPack(pack.trials, [Outcome(error=f"its worker died {pack.losses} times: {reason}")]))
        else:
            self._waiting.appendleft(pack)

    def _complete(self, pack: FinishedPack) -> None:
        self._unsaved.pop(pack.number, None)
        self._finished.append(pack)
        self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
