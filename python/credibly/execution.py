"""How long work runs: its threads and its progress bar."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from credibly.numeric import chunks
from credibly.options import flag, whole_number

MAX_THREADS = 1024
QUIET_SECONDS = 1.5

_CONFINED = ContextVar("confined", default=False)


@contextmanager
def confined() -> Iterator[None]:
    """Keep all work on this thread, with no progress bar, because a scheduler owns the cores."""
    token = _CONFINED.set(True)
    try:
        yield
    finally:
        _CONFINED.reset(token)


@dataclass(frozen=True)
class Execution:
    """The `threads` and `progress` arguments, as the core reads them."""

    threads: int | None = None
    progress: bool | None = None
    started: float | None = None
    """When the user's call began, if it makes many calls into the core."""

    def __post_init__(self) -> None:
        if self.threads is not None:
            whole_number("threads", self.threads, most=MAX_THREADS)
        if self.progress is not None:
            flag("progress", self.progress)

    @property
    def is_confined(self) -> bool:
        return _CONFINED.get()

    def timed(self) -> "Execution":
        return Execution(self.threads, self.progress, time.monotonic())

    def chunks(self, stage: str, rows: int, width: int) -> Iterator[slice]:
        """`numeric.chunks`, with a progress bar if the loop over them lasts."""
        with closing(self.progress_bar()) as bar:
            for part in chunks(rows, width):
                if part.start:
                    bar.report(stage, part.start, rows)
                yield part

    def progress_bar(self) -> "ProgressBar":
        wanted = False if self.is_confined else self.progress
        return ProgressBar(wanted, self.started or time.monotonic())


# For calls that have no `threads` argument, and so must not take the cores.
ONE_THREAD = Execution(threads=1, progress=False)

_READING = ContextVar("reading", default=ONE_THREAD)


def reading() -> Execution:
    """For the passes that convert and check columns, which lie far below the user's call."""
    return _READING.get()


class ReadingWith:
    """A context in which those passes take the threads of a user's call."""

    def __init__(self, execution: Execution) -> None:
        self._execution = execution

    def __enter__(self) -> None:
        self._token = _READING.set(self._execution)

    def __exit__(self, *_: object) -> None:
        _READING.reset(self._token)


class ProgressBar:
    """Draws the reports of one call into the core."""

    def __init__(self, wanted: bool | None, started: float) -> None:
        self._wanted = wanted
        self._due = started + (0 if wanted else QUIET_SECONDS)
        self._bar: Any = None
        self._stage = ""

    def report(self, stage: str, done: int, total: int) -> None:
        if self._wanted is False or time.monotonic() < self._due:
            return
        if self._bar is None or stage != self._stage or done < self._bar.n:
            from tqdm import tqdm

            self.close()
            # tqdm's None hides the bar away from a terminal, and a notebook is not one.
            hidden = False if self._wanted or "ipykernel" in sys.modules else None
            self._stage = stage
            self._bar = tqdm(
                desc=stage,
                total=total or None,
                initial=done,
                disable=hidden,
                leave=False,
                unit="",
                unit_scale=total > 10**4,
            )
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
