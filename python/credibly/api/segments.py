"""Fits a model to each segment: the regular ones together in the core, and the rest one by one."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from credibly import _core
from credibly.data.read import ReadOptions
from credibly.data.rows import Rows
from credibly.data.schema import Schema
from credibly.data.segments import Indices, Split, split
from credibly.data.statistics import Summarised, summarise
from credibly.errors import CrediblyError, counted, silenced, warn
from credibly.execution import Execution, ReadingWith, confined
from credibly.formula.codings import Dummies, Powers
from credibly.model.family import Family
from credibly.model.model import Model
from credibly.results.segments import Batch, Segments

# In the order that the schemas of segments list them.
BESIDE_ROWS = "weights", "frequencies", "offset", "exposure", "trials", "censored"
DEFAULT_TAIL = (1 - 0.95) / 2
# Fewer segments than this are no quicker together.
MIN_BATCH = 3
# Segments that cannot be read together are tried again in this many parts.
PARTS = 8
# A larger segment has all the threads to itself, and can be interrupted.
MAX_THREADED_ROWS = 5000


@dataclass(frozen=True)
class Fitter:
    """A verb with its options, to be applied to segments."""

    split: Split
    verb: Callable[..., Any]
    family: Family
    how: ReadOptions
    solve: Callable[..., Any] | None
    """From the model, its rows, the bounds and a tail's probability: the core's answers."""

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        by: Any,
        side: dict[str, Any],
        verb: Callable[..., Any],
        family: Family,
        how: ReadOptions,
        solve: Callable[..., Any] | None,
    ) -> "Fitter":
        """The `verb` has those of its options that are not in `how`."""
        side = dict.fromkeys(BESIDE_ROWS) | side
        with ReadingWith(how.execution):
            parts = split(X, y, by, side, how.basis, how.missing, how.vary)
        verb = partial(verb, intercept=how.intercept, basis=copy(how.basis), vary=how.vary)
        threads, progress = how.execution.threads, how.execution.progress
        verb = partial(verb, missing=how.missing, threads=threads, progress=progress)
        return cls(parts, verb, family, how, solve)

    def alone(self, segment: int) -> tuple[Any, list[str]]:
        """The ordinary call's result or error, and its warnings."""
        arguments, _ = self.split.of(np.array([segment]))
        with silenced() as warnings:
            try:
                return self.verb(**arguments), warnings
            except CrediblyError as error:
                return error.with_traceback(None), []

    def together(self, segments: Indices, tail: float = DEFAULT_TAIL) -> Any:
        """The core's answers for each. They are None if it cannot take the model, and False if the
        rows cannot be read as one table."""
        side, bounds = self.split.of(segments)
        try:
            with silenced():
                model, data = Model.read(side.pop("X"), None, side, self.family, self.how, _unread)
        except CrediblyError:
            return False
        if self.solve is None or _is_learnt(model.schema):
            return None
        answers = self.solve(model, data.rows, bounds, tail, self.how.execution)
        return answers and [one.reshape(len(segments), -1, *one.shape[1:]) for one in answers]


def _unread(rows: Rows, intercept: bool, execution: Execution) -> Summarised:
    """The statistics of no rows: each segment will have its own, and find its own faults."""
    x, y = np.empty((0, rows.schema.width)), np.empty(0)
    return summarise(Rows(rows.schema, x, y), intercept, execution)._replace(rows=rows)


def _is_learnt(schema: Schema) -> bool:
    """Whether its columns depend on the rows by more than which levels those have."""
    factors = [] if schema.expansion is None else schema.expansion.factors
    values = [one.value for one in factors] + [one.value for one in schema.derived.values()]
    is_fixed = all(isinstance(one.coding, Dummies | Powers | None) for one in factors)
    return not is_fixed or any(one.moments for one in values)


def in_segments(fitter: Fitter, is_slow: bool, check: bool) -> Segments[Any]:
    """A verb `is_slow` if its time goes on work in the core, which other threads can overlap."""
    keys, execution = fitter.split.keys, fitter.how.execution.timed()
    batches = list(_batches(fitter, np.arange(len(keys)))) if fitter.solve else []
    is_left = np.ones(len(keys), dtype=bool)
    warned: dict[int, list[str]] = {}
    for batch in batches:
        is_left[batch.segments] = False
        warned |= dict.fromkeys(batch.segments.tolist() if batch.warnings else (), batch.warnings)
    results: dict[int, Any] = {}
    failures: dict[int, Any] = {}
    with closing(execution.progress_bar()) as bar:
        left = np.flatnonzero(is_left)
        for segment, (outcome, warnings) in _each(fitter, left, is_slow):
            (failures if isinstance(outcome, CrediblyError) else results)[segment] = outcome
            warned |= {segment: warnings} if warnings else {}
            bar.report("segments", len(results) + len(failures), len(left))
    if len(failures) == len(keys):
        error = failures[0]
        error.args = (f"Every segment failed. The first is {keys[0]!r:.80}: {_located(error)}",)
        raise error
    found: Segments[Any] = Segments(fitter, batches, results, failures, warned, check)
    notes = [
        f"{len(some):,} of {counted(len(keys), 'segment')} {what}. See .{name}. "
        f"The first is {keys[min(some)]!r:.80}: {_located(text)}"
        for some, what, name in [(failures, "failed", "failures"), (warned, "warned", "warnings")]
        if some
        for text in [" ".join(some[min(some)]) if some is warned else some[min(some)]]
    ]
    if notes:
        warn(" ".join(notes))
    return found


def _located(message: object) -> str:
    names_a_row = re.search(r"\b[Rr]ow \d", str(message))
    return f"{message} Rows are counted within that segment." if names_a_row else str(message)


def _batches(fitter: Fitter, segments: Indices) -> Iterator[Batch]:
    """The regular ones among `segments`, in sets that have the same columns."""
    if len(segments) < MIN_BATCH:
        return
    try:
        answers = fitter.together(segments)
    except CrediblyError:
        # A prior may name a level that only these lack.
        if len(segments) < len(fitter.split.keys):
            return
        raise
    if answers is False and len(segments) > PARTS**2:
        # A bad row, perhaps. Its own segment will say so.
        for part in np.array_split(segments, PARTS):
            yield from _batches(fitter, part)
    if not answers:
        return
    counts, patterns, coefficients, summaries = answers
    counts, patterns, regular = counts[:, 0], patterns[:, 0], counts[:, 0] > 0
    if regular.any():
        # What the ordinary call says of the options and the terms, it would say of them all.
        first, warnings = fitter.alone(segments[regular][0])
        if not isinstance(first, CrediblyError):
            parts: Any = segments, counts, coefficients, summaries
            yield Batch(first, warnings, *(one if regular.all() else one[regular] for one in parts))
    # Segments that lack the same levels are regular in columns of their own.
    for pattern in np.unique(patterns[~regular]):
        if len(alike := segments[~regular & (patterns == pattern)]) < len(segments):
            yield from _batches(fitter, alike)


def _each(fitter: Fitter, segments: Indices, is_slow: bool) -> Iterator[Any]:
    """Each segment with what `Fitter.alone` gives."""

    def threaded(segment: int) -> Any:
        with confined():
            return segment, fitter.alone(segment)

    is_small = np.diff(fitter.split.bounds)[segments] <= MAX_THREADED_ROWS
    threads = _core.thread_count(fitter.how.execution) if is_slow and len(segments) else 1
    if 1 < threads <= is_small.sum() / 2:
        pool = ThreadPoolExecutor(threads)
        try:
            yield from pool.map(threaded, segments[is_small].tolist())
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        segments = segments[~is_small]
    for segment in segments.tolist():
        yield segment, fitter.alone(segment)
