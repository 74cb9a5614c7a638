"""The results of one model for each segment of a table."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from credibly import _core, types
from credibly.data.factors import listed_factors
from credibly.data.new_rows import read_new_rows
from credibly.data.segments import (
    Indices,
    columns_read,
    narrowed,
    ranked,
    read_keys,
    refuse_dask,
    taken,
    with_factors,
)
from credibly.errors import (
    CrediblyError,
    InputError,
    UndefinedError,
    abridged,
    counted,
    listed,
    warn,
)
from credibly.model.prior import FrozenMapping
from credibly.numeric import Array
from credibly.options import tail_probability
from credibly.prediction.predictor import representable
from credibly.results.base import Result
from credibly.results.fit import Fit
from credibly.results.summary import ShownAsSummary, Summary
from credibly.results.table import Table, unused_heading
from credibly.tables.groups import read_groups
from credibly.tables.table import Frame, as_frame
from credibly.tables.text import label_text, positions_by_text

if TYPE_CHECKING:
    from credibly.api.segments import Fitter

Each = TypeVar("Each", bound=Result)


class Batch(NamedTuple):
    """Segments with the same columns, as the core answered them. Each array has a row for each."""

    first: Any
    """The first one's result."""
    warnings: list[str]
    segments: Indices
    counts: NDArray[Any]
    coefficients: Array
    summaries: Array
    """For each parameter: its estimate, error, 95% interval and p-value."""


@dataclass(frozen=True, eq=False, repr=False)
class Segments(ShownAsSummary, Mapping[Any, Each]):
    """A read-only mapping from each segment's label to its result. Make one with `by=`.

    The labels are in order, and are tuples if `by` was a list. It leaves out those that failed.

    Examples
    --------
    >>> import credibly as cr
    >>> sales = {
    ...     "shop": ["north"] * 4 + ["south"] * 4,
    ...     "price": [1, 2, 3, 4, 1, 2, 3, 4],
    ...     "units": [9, 7, 6, 3, 20, 16, 11, 8],
    ... }
    >>> shops = cr.fit("units ~ price", sales, by="shop")
    >>> shops["south"].params.round(1)
    array([24. , -4.1])
    >>> shops.table()["estimate"].round(1)
    array([11. , -1.9, 24. , -4.1])
    >>> shops.predict({"shop": ["south", "north"], "price": [5, 5]}).round(1)
    array([3.5, 1.5])
    """

    _fitter: Fitter
    _batches: list[Batch]
    _results: dict[int, Any]
    """Of the segments that are in no batch, by position."""
    _failures: dict[int, CrediblyError]
    _warnings: dict[int, list[str]]
    _checked: bool
    _made: dict[int, Any] = field(default_factory=dict)

    __eq__, __hash__ = object.__eq__, object.__hash__

    @property
    def _keys(self) -> list[Any]:
        return self._fitter.split.keys

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {key: k for k, key in enumerate(self._keys) if k not in self._failures}

    @property
    def _first(self) -> Any:
        return self._batches[0].first if self._batches else next(iter(self._results.values()))

    def __getitem__(self, key: Any) -> Each:
        if key in self.failures:
            raise KeyError(f"The segment {key!r} failed: {self.failures[key]}")
        if key not in self:
            raise KeyError(f"There is no segment {key!r}. They are {abridged(list(self))}.")
        if (result := self._results.get(position := self._positions[key])) is None:
            result = self._made.get(position) or self._fitter.alone(position)[0]
            if isinstance(result, CrediblyError):
                raise result
            result = self._made.setdefault(position, result)
        return result  # type: ignore[no-any-return]

    def __contains__(self, key: object) -> bool:
        return key in self._positions

    def __iter__(self) -> Iterator[Any]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._keys) - len(self._failures)

    @cached_property
    def failures(self) -> Mapping[Any, CrediblyError]:
        """The error of each segment that has no result."""
        return FrozenMapping({self._keys[k]: self._failures[k] for k in sorted(self._failures)})

    @cached_property
    def warnings(self) -> Mapping[Any, tuple[str, ...]]:
        """The messages of each segment whose own call would have warned."""
        return FrozenMapping({self._keys[k]: (*self._warnings[k],) for k in sorted(self._warnings)})

    @cached_property
    def classes(self) -> tuple[Any, ...]:
        """Those of any segment's response. They label the columns of `predict`."""
        results = [*(one.first for one in self._batches), *self._results.values()]
        each = sorted((one.classes for one in results), key=len, reverse=True)
        return tuple(dict.fromkeys(label for own in each for label in own))

    def table(self, level: float = 0.95) -> Table:
        """A row for each parameter of each segment.

        Parameters
        ----------
        level : float
            The probability of the intervals.

        Returns
        -------
        Table
            The labels, `parameter`, then `estimate` and `stderr` for fits or `mean` and `sd` for
            posteriors, then `lower`, `upper`, a fit's `pvalue`, and `n_rows`. Under `check=False`
            it ends with `converged`. What a segment does not have is NaN.
        """
        tail, parts = tail_probability(level), list[tuple[Any, ...]]()
        for first, _, segments, counts, _, summaries in self._batches:
            summaries = summaries if level == 0.95 else self._fitter.together(segments, tail)[3]
            names, size = np.array(first.names, dtype=object), len(first.names)
            each = segments.repeat(size), counts.astype(np.int64).repeat(size)
            parts.append((*each, np.tile(names, len(segments)), summaries.reshape(-1, 5)))
        for segment, one in self._results.items():
            each = np.full(len(one.names), segment), np.full(len(one.names), one.n_rows)
            parts.append((*each, np.array(one.names, dtype=object), _summaries(one, level)))
        joined = list(map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0]
        order = np.argsort(joined[0], kind="stable") if parts[1:] else slice(None)
        segments, counts, names, summaries = (one[order] for one in joined)
        headings = ["mean", "sd", "lower", "upper"]
        if isinstance(self._first, Fit):
            headings = ["estimate", "stderr", "lower", "upper", "pvalue"]
        columns = {"parameter": names, **dict(zip(headings, summaries.T, strict=False))}
        columns["n_rows"] = counts
        if not self._checked:
            failed = [k for k, one in self._results.items() if not _converged(one)]
            columns["converged"] = ~np.isin(segments, failed)
        split, labels = self._fitter.split, dict[str, Any]()
        parts = list(zip(*split.keys, strict=True)) if split.has_tuples else [(*split.keys,)]
        for name, part in zip(split.names, parts, strict=True):
            labels[unused_heading(name, labels | columns)] = _vector(part)[segments]
        return Table(labels | columns)

    def summary(self, level: float = 0.95) -> Summary:
        """The first and last rows of `table`, with a count of the segments that failed."""
        title = f"{self._first._noun}s of {counted(len(self), 'segment')}"
        _, cells, notes, text = self.table(level).summary().parts
        for some, name in (self.failures, "failures"), (self.warnings, "warnings"):
            shown = listed([f"{key!r:.60}" for key in some], most=5)
            notes = [*notes, f"{len(some):,} in .{name}: {shown}"] if some else notes
        return Summary(title, cells, notes, text)

    def predict(
        self,
        X: types.TableLike,
        *,
        by: types.By | None = None,
        offset: types.Column | None = None,
        exposure: types.Column | None = None,
        trials: types.Column | None = None,
        absorb: types.By | None = None,
        groups: types.Groups = True,
    ) -> Array:
        """The mean response for each row of `X`, by its own segment's model.

        It is NaN, with one warning, for a row whose segment has no model, or whose model has not
        seen one of its levels.

        Parameters
        ----------
        X : array or data frame
            The predictors, and the columns that `by` named.
        by : array of labels, column name or a list of them, optional
            Each row's segment. It is needed if the labels first came as arrays.
        offset, exposure, trials : array or column name, optional
            As in `Fit.predict`.
        absorb : array of labels or a list of them, optional
            The levels of any absorbed factors that are not columns of `X`.
        groups : bool, or labels
            As in `Fit.predict`.

        Returns
        -------
        ndarray
        """
        split = self._fitter.split
        side = dict[str, Any](offset=offset, exposure=exposure, trials=trials)
        refuse_dask(X, by, offset, exposure, trials)
        if (by := split.by if by is None else by) is None:
            raise InputError("The labels came as an array, so new rows need theirs. Pass by=.")
        frame = as_frame(X, self._first.model.schema.label)
        rows: Any = frame or X
        columns = listed_factors(by, frame)
        absorbed = list(getattr(self._first, "absorbed", ()))
        if absorb is not None:
            if not absorbed:
                raise InputError("absorb= is for fits that absorbed factors.")
            side, absorbed = with_factors(side | {"absorb": absorb}, frame)
        if groups is not True:
            if not getattr(self._first, "groups", ()):
                raise InputError("groups= is for fits with group effects.")
            side, absorbed = with_factors(side | {"groups": groups}, frame)
        if len(columns) != len(split.names):
            raise InputError(f"by needs {counted(len(split.names), 'column')}, as it first had.")
        codes, keys, _, _ = read_keys(columns, split.has_tuples, frame, {"X": rows} | side)
        if frame:
            named = [one for one in (offset, exposure, trials, *absorbed) if isinstance(one, str)]
            rows = narrowed(frame, columns_read(self._first.model.schema) + named)
        found = np.array([self._position(key) for key in keys], dtype=np.intp)
        # Each batch predicts its rows at once, and any other segment its own.
        models: list[Any] = [*self._batches, *self._results.values()]
        owners, places = np.full((2, len(self._keys) + 1), -1)
        for k, segments in enumerate(one.segments for one in self._batches):
            owners[segments], places[segments] = k, np.arange(len(segments))
        owners[list(self._results)] = range(len(self._batches), len(models))
        order, bounds = _core.sort_by_segment(codes, owners[found], len(models))
        classes = self.classes if self._first.model.family.class_count else ()
        predictions = np.full((len(codes), len(classes)) if classes else len(codes), np.nan)
        lost = np.ones(len(codes), dtype=bool)
        arguments = {"X": rows, "places": places[found][codes] if keys else codes} | side
        order = np.arange(len(codes)) if order is None else order
        for k in np.flatnonzero(np.diff(bounds)).tolist():
            rows, values = _with_known_levels(
                models[k], arguments, order[bounds[k] : bounds[k + 1]]
            )
            if classes and len(values):
                values = values @ [[one == label for label in classes] for one in models[k].classes]
            predictions[rows], lost[rows] = values if len(values) else np.nan, False
        if lost.any():
            if (code := codes[row := int(lost.argmax())]) < 0:
                cause = "has no label"
            else:
                cause = "failed" if keys[code] in self.failures else "was not among the segments"
                cause = cause if found[code] < 0 else "has not seen a level in that row"
                cause = f"is of {keys[code]!r:.80}, which {cause}"
            warn(f"The predictions are NaN in {counted(lost.sum(), 'row')}. Row {row} {cause}.")
        return predictions

    def _position(self, key: Any) -> int:
        """Libraries read one label as different types, which have the same text."""
        return self._positions[key] if key in self else self._by_text.get(_text(key), -1)

    @cached_property
    def _by_text(self) -> dict[Any, int]:
        return {_text(key): -1 if k in self._failures else k for k, key in enumerate(self._keys)}

    def save(self, path: str | PathLike[str]) -> NoReturn:
        """Refuses, since a file holds one result. Save a segment's own, or pickle them all."""
        raise UndefinedError(
            "The results of by= cannot be saved in one file. Save each segment's own, as in "
            "results[label].save(path), or pickle them all."
        )


def _text(key: Any) -> Any:
    return tuple(map(label_text, key)) if isinstance(key, tuple) else label_text(key)


def _vector(labels: tuple[Any, ...]) -> NDArray[Any]:
    is_native = {*map(type, labels)} in ({int}, {float}, {bool}, {np.datetime64})
    return np.array(labels) if is_native else np.fromiter(labels, object)


def _converged(result: Any) -> bool:
    if isinstance(result, Fit):
        return result.converged
    return bool(result.method == "exact" or result.diagnostics.converged)


def _summaries(result: Any, level: float) -> Array:
    found, own = np.full((5, len(result.names)), np.nan), list(result.table(level).values())[1:]
    found[: len(own)] = own
    return found.T


def _with_known_levels(model: Any, arguments: dict[str, Any], rows: Indices) -> tuple[Any, Any]:
    """Those of the `rows` whose levels the model has seen, and their predictions."""
    X, is_whole = arguments["X"], len(rows) == len(arguments["places"])
    try:
        if is_whole:
            return slice(None), _predicted(model, **arguments)
        return rows, _predicted(model, **taken(arguments, rows))
    except InputError as error:
        levels, known = getattr(model, "first", model).levels, np.ones(len(rows), dtype=bool)
        for name in levels.keys() & (X.names if isinstance(X, Frame) else ()):
            codes, labels, _ = ranked(read_groups(taken(X.column(name), rows), name))
            seen = positions_by_text(levels[name])
            known &= np.array([*(label_text(one) in seen for one in labels), True])[codes]
        if not known.all():
            return _with_known_levels(model, arguments, rows[known]) if known.any() else ([], [])
        # The message counts only the rows that this model was given.
        places = dict(enumerate(rows.tolist()))
        text = re.sub(r"(?<=[Rr]ow )\d+", lambda k: f"{places.get(int(k[0]), k[0])}", f"{error}")
        raise type(error)(text) from None


def _predicted(model: Any, X: Any, places: Indices, trials: Any, **more: Any) -> Any:
    if not isinstance(model, Batch):
        return model.predict(X, trials=trials, **more)
    shared = model.first.model
    side = {} if trials is None else shared.family.support.trial_argument(trials)
    shared.family.need_log_link(more["exposure"])
    rows = read_new_rows(shared.schema, X, **more, **side)
    coefficients = model.coefficients.reshape(-1, 2)
    linear = _core.predict_segments(coefficients, places, rows.x, rows.offset, shared.execution)
    mean = shared.family.mean(linear, ()) * (1.0 if rows.trials is None else rows.trials)
    return representable(mean, ~(np.isfinite(linear) & np.isfinite(mean)))
