"""What a person sees while a sweep runs: a bar on a terminal, and plain lines in a log."""

import math
import sys
import time
from collections import deque
from types import TracebackType
from typing import Any, Self

import rich.progress
from rich.console import Console

LINE_EVERY_SECONDS = 10


def console() -> Console:
    """Prints text as it is: names in the user's data are not markup."""
    on_terminal = sys.stdout.isatty()
    medium: dict[str, Any] = {
        "force_terminal": on_terminal,
        "force_jupyter": False,
        "width": None if on_terminal else 200,
    }
    return Console(markup=False, emoji=False, highlight=False, soft_wrap=True, **medium)


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


def counts(status: dict[str, Any]) -> str:
    total = f"{status['finished']}/{status['planned']}" if status["planned"] else str(status["finished"])
    ends = [
        f"{status[key]} {word}" for key, word in {"failed": "failed", "stopped": "stopped early"}.items() if status[key]
    ]
    return f"{total} trial{'s' * (total != '1')}" + (f" ({', '.join(ends)})" if ends else "")


class Progress:
    def __init__(self, *, synthetic: bool) -> None:
        self._console = console()
        self._note = " (synthetic data)" if synthetic else ""
        text = rich.progress.TextColumn("{task.description}", markup=False)
        columns = (rich.progress.SpinnerColumn(), rich.progress.BarColumn(16), text)
        self._is_live = self._console.is_terminal
        self._bar = rich.progress.Progress(
            *columns, console=self._console, transient=True, refresh_per_second=4, disable=not self._is_live
        )
        self._task = self._bar.add_task("starting", total=1)
        self._history: deque[tuple[float, int]] = deque(maxlen=200)
        self._printed_at = -math.inf

    def __enter__(self) -> Self:
        if self._is_live:
            self._bar.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._is_live:
            self._bar.stop()

    def say(self, line: str) -> None:
        self._console.print(line)

    def update(self, status: dict[str, Any]) -> None:
        left, workers = self._seconds_left(status), sum(worker["present"] for worker in status["workers"])
        parts = [counts(status)]
        if status["finished"] > status["failed"]:
            parts.append(f"hypervolume {status['hypervolume']:.4g}{self._note}")
        if workers or status["waiting"]:
            parts.append(f"{workers} worker{'s' * (workers != 1)}" if workers else "waiting for workers")
        if math.isfinite(left):
            parts.append(f"{clock(left)} left")
        line = ", ".join(parts)
        self._bar.update(self._task, description=line, completed=status["elapsed"] / (status["elapsed"] + left + 1))
        is_due = time.monotonic() - self._printed_at >= LINE_EVERY_SECONDS
        if is_due and not self._is_live and status["state"] == "running":
            self._printed_at = time.monotonic()
            self.say(f"[{clock(status['elapsed'])}] {line}")

    def _seconds_left(self, status: dict[str, Any]) -> float:
        now, finished = status["elapsed"], status["finished"]
        if status["workers"]:
            self._history.append((now, finished))
        left = (status["seconds_allowed"] or math.inf) - now
        then, finished_then = self._history[0] if self._history else (now, finished)
        if status["planned"] and finished > finished_then:
            left = min(left, (status["planned"] - finished) * (now - then) / (finished - finished_then))
        return max(0.0, left)
