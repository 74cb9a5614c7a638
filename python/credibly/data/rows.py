"""The rows of a regression: to fit, or to predict."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple, NoReturn, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from credibly import _core
from credibly.data.schema import Schema
from credibly.errors import InputError
from credibly.execution import reading
from credibly.formula.summaries import Extent
from credibly.numeric import Array, filled, whole_if_near
from credibly.tables.designs import Codes, Columns, Sparse, chunks_of, stacked
from credibly.tables.faults import check_finite, check_weights
from credibly.tables.kinds import NUMBERS, Labels
from credibly.tables.text import label_text

# The offset of a row with no exposure. Its exponential is zero, and unlike -inf it makes no NaN.
NO_EXPOSURE = -1e4
# The core's codes for an exact value, for "at least this" and for "at most this".
CENSORING = {0: 1.0, 1: 2.0, -1: 3.0}
DROP_ADVICE = ', or pass missing="drop" to leave such rows out'


# Plots of a table with frequencies use up to this many of the rows that it stands for.
MAX_REPEATED_ROWS = 1_000_000

Value = TypeVar("Value")


class RowSet(Protocol):
    """Rows that may be in partitions elsewhere, so that they can only be summarised."""

    @property
    def schema(self) -> Schema: ...

    def __len__(self) -> int: ...

    def reduce(
        self, function: "Callable[[Rows], Value]", combine: Callable[[Value, Value], Value] = ...
    ) -> Value:
        """`function` of each part, joined by `combine`. By default they are added."""

    def mapped(self, function: "Callable[[Rows], Rows]") -> "RowSet":
        """With `function` applied to each part. They must be summarised before other use."""

    def sampled(self, most: int) -> "RowSet":
        """Up to `most` rows that count, in one part."""


class GroupRows(NamedTuple):
    """Some rows' part in one group's effects."""

    levels: tuple[str, ...]
    """Those of these rows."""
    codes: Codes
    """Positions among them. A row that has none is alone in a level that no model has seen."""
    intercept: bool
    slopes: Array
    is_new: bool = False
    """Whether the levels count as unseen, whatever their labels."""

    def take(self, chosen: Any) -> "GroupRows":
        return self._replace(codes=self.codes[chosen], slopes=self.slopes[chosen])

    def followed_by(self, more: "GroupRows") -> "GroupRows":
        levels, own, theirs = united(self.levels, more.levels)
        codes = np.append(own, -1)[self.codes], np.append(theirs, -1)[more.codes]
        slopes = np.concatenate([self.slopes, more.slopes])
        return GroupRows(levels, np.concatenate(codes, dtype=np.int32), self.intercept, slopes)


def united(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[Any, ...]:
    """The levels of both, and where those of each are among them."""
    levels = list(dict.fromkeys(first + second))
    if len(levels) > len(first):
        # Only their text is left to show whether they were numbers.
        try:
            levels.sort(key=lambda level: [*map(float, level.split(":"))])
        except ValueError:
            levels.sort()
    places = dict(zip(levels, range(len(levels)), strict=True))
    return tuple(levels), *(np.fromiter(map(places.get, one), np.int32) for one in (first, second))


@dataclass(eq=False)
class Rows:
    """Arrays of equal length. Their values are checked by the pass that first reads them.

    It is never changed, but freezing it would slow a small fit.
    """

    schema: Schema
    x: Array
    y: Array
    weights: Array | None = None
    """The user's, times any `frequencies`."""
    offset: Array | None = None
    trials: Array | None = None
    cluster: Array | None = None
    """The number of each row's group. Several groupings have a column each."""
    dropped: NDArray[np.bool_] | None = None
    """Rows left out for a missing value. They stay in place, with weight zero."""
    given: Array | None = None
    """The predictors that `x` was made from, if it is not those."""
    groups: Labels | None = None
    """What the numbers in `cluster` stand for."""
    frequencies: Array | None = None
    """How many equal rows each stands for."""
    grouped: tuple[GroupRows, ...] | None = None
    """For each of the schema's groupings."""
    censoring: Array | None = None
    """As in `CENSORING`."""

    def __len__(self) -> int:
        return len(self.y)

    @property
    def dropped_count(self) -> int:
        return 0 if self.dropped is None else self.number_of(self.dropped)

    @property
    def total(self) -> int:
        """How many rows count."""
        return len(self.y) if self.weights is None else self.number_of(self.mask)

    def number_of(self, chosen: NDArray[np.bool_]) -> int:
        """How many rows some of these stand for."""
        frequencies = self.frequencies
        return int(np.count_nonzero(chosen) if frequencies is None else frequencies[chosen].sum())

    @property
    def single_weights(self) -> Array | None:
        """The weight of one of the equal rows that each stands for."""
        if self.weights is None or self.frequencies is None:
            return self.weights
        return self.weights / np.maximum(self.frequencies, 1)

    @property
    def has_whole_weights(self) -> bool:
        weights = self.single_weights
        return weights is None or not np.any(whole_if_near(weights) % 1)

    @property
    def mask(self) -> NDArray[np.bool_]:
        """Which rows have a say in the fit."""
        return np.ones(len(self), dtype=bool) if self.weights is None else self.weights != 0

    @property
    def as_given(self) -> Array:
        """The predictors, before any terms were made from them."""
        return self.x if self.given is None else self.given

    @property
    def cluster_labels(self) -> list[bytes]:
        """The same for a cluster in every partition. The core reads them."""
        labels = () if self.groups is None else self.groups.labels
        texts = (label_text(int(one) if isinstance(one, bool) else one) for one in labels)
        return [text.encode(errors="surrogatepass") for text in texts]

    def expanded(self, schema: Schema) -> "Rows":
        """With the columns that `schema` makes from the predictors."""
        if schema.expansion is None:
            return self if schema is self.schema else replace(self, schema=schema)
        given: Any = self.as_given
        if self.given is None and given.shape[1]:
            # The fingerprint sees only `x`, so any column that is not in that must be our own.
            plain, names = schema.expansion.plain_inputs, schema.expansion.inputs
            given = Columns(
                [_kept(chunks_of(given, j), name in plain) for j, name in enumerate(names)]
            )
        return replace(self, schema=schema, x=schema.expand(given, self.mask), given=given)

    def extents(self) -> dict[int, Extent]:
        """By position: of every predictor if terms are made from them, and otherwise of times."""
        if self.schema.expansion is None and self.schema.kinds is None:
            return {}
        kinds = self.schema.input_kinds
        found = _core.extents(self, self.as_given, [len(one.levels) for one in kinds], reading())
        return {
            index: Extent(*found[index])
            for index, kind in enumerate(kinds)
            if self.schema.expansion is not None or kind != NUMBERS
        }

    def with_extents(self) -> "Rows":
        return replace(self, schema=self.schema.with_extents(self.extents()))

    def without_dropped(self, values: Array) -> Array:
        return values if self.dropped is None else values[~self.dropped]

    def sample(self, most: int) -> NDArray[np.intp]:
        """The indices of up to `most` rows that count, spread over them all. One that stands for
        several may come as often."""
        return _core.sample_rows(self, most)

    def resampled(self) -> "Rows":
        """As many rows, each repeated in proportion to its weight, to the nearest row."""
        ends = np.cumsum(filled(self.weights, 1.0, len(self)), dtype=np.float64)
        copies = np.diff(np.rint(ends * (self.total / ends[-1])), prepend=0)
        return replace(self, weights=copies, frequencies=copies)

    def reduce(self, function: "Callable[[Rows], Value]", combine: Any = None) -> Value:
        return function(self)

    def mapped(self, function: "Callable[[Rows], Rows]") -> "Rows":
        return function(self)

    def sampled(self, most: int) -> "Rows":
        return self.only(self.sample(most))

    def repeated(self, most: int) -> "Rows":
        """With each row as often as its frequency, or with a sample of `most` of those."""
        if self.frequencies is None:
            return self
        given = None if self.given is None else self.given[self.sample(most)]
        return replace(self.sampled(most), given=given)

    def arrays(self) -> dict[str, Array]:
        labels = "X", "y", "offset", "trials", "cluster", "censoring"
        return {one: values for one in labels if (values := getattr(self, one.lower())) is not None}

    def as_new(self, chosen: Any) -> "NewRows":
        """Some of the rows, as ones to predict."""
        beside = self.offset, self.single_weights, self.trials, self.censoring
        return NewRows(self.x, *beside, grouped=self.grouped).take(chosen)

    def only(self, chosen: Any) -> "Rows":
        """One of the equal rows that each of the `chosen` stands for."""
        return self.as_new(chosen).with_response(self.schema, self.y[chosen])

    def without(self, row: int) -> "Rows":
        """With one less of the equal rows that `row` stands for."""
        fewer = filled(self.frequencies, 1.0, len(self))
        fewer[row] -= 1
        weights = filled(self.single_weights, 1.0, len(self)) * fewer
        return replace(self, weights=weights, frequencies=fewer)

    def leaving_out(self, chosen: NDArray[np.bool_]) -> "Rows":
        """With weight zero in some rows."""
        return replace(self, weights=np.where(chosen, 0.0, filled(self.weights, 1.0, len(self))))

    def copied(self) -> "Rows":
        """Rows that later changes to the caller's arrays cannot reach."""
        arrays = {name: value for name, value in vars(self).items() if hasattr(value, "nbytes")}
        return replace(self, **{name: value.copy() for name, value in arrays.items()})

    def followed_by(self, *more: "Rows") -> "Rows":
        """New arrays that hold them all. Offsets and trials are in all or in none."""

        def joined(name: str, absent: Any) -> Any:
            parts = [(getattr(rows, name), len(rows)) for rows in (self, *more)]
            if all(values is None for values, _ in parts):
                return None
            return stacked([np.full(n, absent) if one is None else one for one, n in parts])

        schema = replace(self.schema, weighted=any(rows.schema.weighted for rows in (self, *more)))
        names = "x", "y", "weights", "offset", "trials", "given", "frequencies", "censoring"
        arrays = {name: joined(name, 1.0) for name in names}
        groups = zip(*(rows.grouped or () for rows in (self, *more)), strict=True)
        grouped = tuple(reduce(GroupRows.followed_by, parts) for parts in groups) or None
        return Rows(schema, **arrays, dropped=joined("dropped", False), grouped=grouped)

    def check(self) -> None:
        """Raise for the first value that cannot be used."""
        self.refuse_empty_row()
        if self.weights is not None:
            check_weights(self.weights, DROP_ADVICE)
        labels = {"X": self.schema.label}
        if self.schema.response is not None:
            labels["y"] = f"y ({self.schema.response!r})"
        for label, values in self.arrays().items():
            place = labels.get(label, label)
            check_finite(values, place, self.schema.columns, self.mask, DROP_ADVICE)

    def refuse_empty_row(self) -> None:
        """Raise for a row that counts and holds nothing, which is no fault of any one column."""
        rows = np.flatnonzero(np.isnan(self.y) & self.mask)
        if not (len(rows) and self.x.shape[1]) or isinstance(self.x, Sparse):
            return
        if (empty := np.isnan(self.as_given[rows]).all(axis=1)).any():
            raise InputError(
                f"Row {rows[empty.argmax()]} is empty: the response and every predictor are "
                f"missing, as after a blank line in a file. Remove it{DROP_ADVICE}."
            )

    def refuse_empty_column(self) -> None:
        """Raise if one column is why every row was dropped."""
        if self.dropped is None or not self.dropped.all() or isinstance(self.x, Sparse):
            return
        columns = {f"Column {name!r}": self.x[:, j] for j, name in enumerate(self.schema.names)}
        for label, values in (columns | {self.schema.response or "y": self.y}).items():
            if np.isnan(values).all():
                raise InputError(f"{label} is missing in every row, so there are no rows to fit.")

    def explain_failure(self) -> NoReturn:
        """Raise for the value that made the sums over these rows NaN or infinite."""
        self.check()
        raise InputError(
            "The values are too large or too small to compute with in float64. "
            "Change the units of X, y or the weights."
        )


def _kept(chunks: list[Array], in_place: bool) -> list[Array]:
    """Codes are our own already."""
    return chunks if in_place or chunks[0].dtype == np.int32 else [np.concatenate(chunks)]


class NewRows(NamedTuple):
    """Rows to predict, with every value checked."""

    x: Array
    offset: Array | None = None
    weights: Array | None = None
    trials: Array | None = None
    censoring: Array | None = None
    classes: Array | None = None
    """The position of the class whose probability is the row's mean."""
    grouped: tuple[GroupRows, ...] | None = None
    """Without these, any group effects are zero."""

    def with_response(self, schema: Schema, y: Array) -> Rows:
        beside = self.weights, self.offset, self.trials
        return Rows(schema, self.x, y, *beside, grouped=self.grouped, censoring=self.censoring)

    def scored(self) -> "NewRows":
        """For the likelihood of their own responses. The core reads any censoring as trials."""
        return self if self.censoring is None else self._replace(trials=self.censoring)

    def of_class(self, position: int) -> "NewRows":
        return self._replace(classes=np.full(len(self.x), float(position)))

    def unexposed(self, linear: Array) -> Array:
        """The linear predictor, with minus infinity where there is no exposure."""
        return (
            linear if self.offset is None else np.where(self.offset == NO_EXPOSURE, -np.inf, linear)
        )

    def take(self, chosen: Any) -> "NewRows":
        beside: Any = (None if one is None else one[chosen] for one in self[1:-1])
        grouped = self.grouped and tuple(one.take(chosen) for one in self.grouped)
        return NewRows._make([self.x[chosen], *beside, grouped])

    def noise(self) -> Array:
        """Each row's multiple of sigma, if the weights are precisions."""
        if self.weights is None:
            return np.ones(len(self.x))
        return np.asarray(1 / np.sqrt(self.weights, dtype=np.float64))
