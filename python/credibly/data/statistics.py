"""What a Gaussian regression needs to know about its rows, and the rows that a result keeps."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, Self, cast

import numpy as np

from credibly import _core
from credibly.data.group_statistics import GroupStatistics, merged
from credibly.data.rows import Rows, RowSet
from credibly.data.schema import Schema
from credibly.errors import ExactFitError, InputError, counted
from credibly.execution import Execution
from credibly.numeric import EPSILON, Array, filled, read_only, reserve
from credibly.tables.designs import is_sparse

if TYPE_CHECKING:
    from credibly.interop.dask.partitions import Partitions

# Of columns by columns, at the peak of the hungriest solver.
HELD_MATRICES = 32
# Of a value for each column, in a model that has no such matrix.
HELD_VECTORS = 80
# With fewer columns than this, their whole matrix costs little however few the rows are.
MIN_WIDE = 32
# A matrix with up to this many columns takes only milliseconds to factor.
CHEAP_SIDE = 464
# Of a square root of that matrix: the values that are not worth saving, and the most there may be.
SMALL_ROOT = 1 << 21
MAX_ROOT = 1 << 28
COLUMN_LIMIT = f"the limit is {_core.MAX_SIDE:,} columns"
PROPER_PRIOR = "a proper prior such as Prior(coef=Normal(0, 1))"
LEARNT_PARTS = ("expansion", "kinds", "derived_response", "derived_offset", "groupings")


@dataclass(frozen=True, eq=False, repr=False)
class SufficientStatistics:
    """The count, means and centred cross-products of some rows. Users get the subclass in `api`."""

    sums: _core.Statistics
    schema: Schema
    n_dropped: int = 0
    """How many rows were left out for missing values."""
    groups: GroupStatistics | None = None
    """Of any group effects."""

    @property
    def n_rows(self) -> int:
        """How many rows have a weight above zero. One of some frequency counts as that many."""
        return self.sums.count

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the predictors."""
        return self.schema.names

    @property
    def mean_weight(self) -> float:
        return self.sums.weight / self.n_rows

    @cached_property
    def means(self) -> Array:
        """The weighted means of the predictors, then of the response less any offset."""
        return read_only(self.sums.means[:, 0].copy())

    @cached_property
    def sds(self) -> Array:
        """The weighted standard deviations, in the order of `means`. They divide by n - 1."""
        if self.n_rows < 2:
            return read_only(np.zeros(self.schema.width + 1))
        divisor = self.sums.weight * (self.n_rows - 1) / self.n_rows
        return read_only(self.sums.norms / np.sqrt(divisor))

    @property
    def is_constant(self) -> list[bool]:
        """For each predictor and then the response, whether it varies by rounding at most."""
        return list((self.sds <= 2 * EPSILON * np.abs(self.means)).tolist())

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, SufficientStatistics):
            return NotImplemented
        first, second = self.schema, other.schema
        # With no rows, a chunk may have had no way to know its columns.
        if not (self.n_rows and other.n_rows):
            some = self if self.n_rows else other
            return replace(some, n_dropped=self.n_dropped + other.n_dropped)
        if any(getattr(first, name) != getattr(second, name) for name in LEARNT_PARTS):
            raise InputError(
                "The statistics differ in their levels, terms, groups, basis or types of column, "
                "so they cannot merge. Make the later ones with from_data(..., like=first)."
            )
        if first.width != second.width:
            raise InputError(
                f"Statistics of {counted(first.width, 'predictor')} cannot merge "
                f"with those of {second.width}."
            )
        if first.has_offset != second.has_offset:
            raise InputError("Statistics with an offset cannot merge with those without one.")
        sums, groups = other.sums, other.groups
        if first.columns and second.columns and first.columns != second.columns:
            if lone := set(first.columns) - set(second.columns):
                raise InputError(f"Only one of the statistics has a column {min(lone)!r}.")
            sums = sums.reordered([second.columns.index(name) for name in first.columns])
            groups = groups and groups.with_columns(second, first)
        weighted = first.weighted or second.weighted
        schema = replace(first, columns=first.columns or second.columns, weighted=weighted)
        if not (self.sums.is_sufficient and sums.is_sufficient):
            raise InputError(
                "The fit of so wide a model keeps no cross-products, so it cannot take more rows. "
                "Fit all the rows afresh."
            )
        if first.width > _core.MAX_SIDE:
            _reserve_root(self.n_rows + other.n_rows, first.width)
        elif self.n_rows + other.n_rows >= first.width:
            _reserve_matrices(first.width)
        sums, groups = self.sums.merge(sums, Execution()), merged(self.groups, groups)
        return type(self)(sums, schema, self.n_dropped + other.n_dropped, groups)

    def with_columns_of(self, schema: Schema) -> "SufficientStatistics":
        """With zeros in the columns of the levels that a model has gained since these rows."""
        own = self.schema
        if (own.expansion, own.kinds) == (schema.expansion, schema.kinds):
            return self
        places = {name: column for column, name in enumerate(own.names)}
        sums = self.sums.reordered([places.get(name) for name in schema.names])
        groups = self.groups and self.groups.with_columns(own, schema)
        schema = replace(schema, weighted=own.weighted)
        return replace(self, sums=sums, schema=schema, groups=groups)

    def __radd__(self, other: int) -> Self:
        """Lets `sum` start from zero."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        size = f"{counted(self.n_rows, 'row')}, {counted(self.schema.width, 'predictor')}"
        return f"<SufficientStatistics of {size}>"


class TrainingData:
    """The caller's own arrays, handed out only while they are as they were."""

    in_memory = True

    def __init__(self, rows: Rows | None, fingerprint: int, execution: Execution) -> None:
        self._rows, self._fingerprint, self._execution = rows, fingerprint, execution

    @classmethod
    def of(cls, rows: Rows, execution: Execution) -> "TrainingData":
        return cls(rows, _core.fingerprint(rows, execution), execution)

    def _intact(self) -> Rows | None:
        rows = self._rows
        if rows is None or _core.fingerprint(rows, self._execution) != self._fingerprint:
            return None
        return rows

    def get(self, purpose: str, noun: str = "training arrays") -> Rows:
        rows = self._intact()
        if rows is None:
            raise InputError(
                f"The {noun} have changed since they were read, and {purpose} needs them. "
                "Ask for it before changing them, or pass a copy."
            )
        return rows

    def whole(self, purpose: str) -> RowSet:
        """The rows, wherever they are."""
        return self.get(purpose)

    # A fingerprint depends on the memory layout, which pickling may change.
    def __getstate__(self) -> tuple[Rows | None, Execution]:
        return self._intact(), self._execution

    def __setstate__(self, state: tuple[Rows | None, Execution]) -> None:
        self._rows, self._execution = state
        self._fingerprint = 0 if self._rows is None else _core.fingerprint(self._rows, state[1])


class Summarised(NamedTuple):
    statistics: SufficientStatistics
    solution: _core.Solution | None
    """The least-squares fit on all columns, if it came with the statistics."""
    training: tuple[TrainingData, ...]
    """The rows themselves, unless only their statistics were given."""
    rows: RowSet | None = None
    """The same, for work that follows at once and so need not check them again."""


def summarise(
    rows: RowSet,
    intercept: bool,
    execution: Execution,
    *,
    is_gaussian: bool = True,
    is_penalised: bool = False,
) -> Summarised:
    """Read the rows, as many times as their conditioning calls for.

    The statistics are the smallest that will do. A fit that `is_penalised` wants only the mode
    under a prior on its coefficients, and can find that from the rows themselves.
    """
    if not isinstance(rows, Rows):
        _reserve_matrices(rows.schema.width)
        return cast("Partitions", rows).summarised(intercept, execution)
    form, solution = _form(rows, is_gaussian, is_penalised), None
    try:
        if form == "whole":
            _reserve_matrices(rows.schema.width, len(rows))
            sums, solution, fingerprint, _ = _core.accumulate(rows, intercept, execution)
        else:
            if form == "root":
                _reserve_root(rows.total, rows.schema.width)
            size = _coefficients(rows.schema)
            reserve(HELD_VECTORS * size, "A model of {:,} coefficients", size)
            sums, fingerprint = _core.accumulate_wide(rows, form == "root", execution)
    except _core.NotFinite:
        sums = None
    if sums is None:
        rows.explain_failure()
    if rows.frequencies is not None:
        mask = rows.mask
        logs = np.log(filled(rows.single_weights, 1.0, len(rows))[mask])
        sums = sums.recounted(rows.total, float(rows.frequencies[mask] @ logs))
    has_groups = rows.grouped and is_gaussian and sums.count
    groups = GroupStatistics.of(rows, execution) if has_groups else None
    statistics = SufficientStatistics(sums, rows.schema, rows.dropped_count, groups)
    return Summarised(statistics, solution, (TrainingData(rows, fingerprint, execution),), rows)


def _form(rows: Rows, is_gaussian: bool, is_penalised: bool) -> Literal["whole", "root", "columns"]:
    """Of the cross-products: all of them, a square root, or only each column's own."""
    width = rows.schema.width
    if (side := _coefficients(rows.schema) if is_penalised else width) < MIN_WIDE:
        return "whole"
    count, is_dense = rows.total, not is_sparse(rows.x)
    has_root = is_gaussian and count < width
    if is_penalised and count:
        # With a root, more rows can be added later.
        if has_root and (count * width <= SMALL_ROOT or (is_dense and width <= _core.MAX_SIDE)):
            return "root"
        # Factoring the whole matrix may cost more than the many passes that replace it.
        is_costly = not is_dense and side > CHEAP_SIDE and side**3 > 10_000 * count
        if count < side or side > _core.MAX_SIDE or is_costly:
            return "columns"
    return "root" if has_root else "whole"


def _coefficients(schema: Schema) -> int:
    """How many a penalised model has: a set for each class after the first."""
    return schema.width * max(len(schema.classes or ()) - 1, 1)


def are_alike(found: _core.Statistics, sums: _core.Statistics) -> bool:
    """Up to the rounding that another order of the rows would give."""
    coefficients = np.zeros((len(sums.norms), 2))
    coefficients[1:, 0] = sums.norms[-1] / np.where(sums.norms[:-1] > 0, sums.norms[:-1], np.inf)
    coefficients[0, 0] = sums.means[-1, 0] - sums.means[:-1, 0] @ coefficients[1:, 0]
    first, second = (
        np.r_[one.count, one.weight, one.norms, one.residual_norm(coefficients)]
        for one in (found, sums)
    )
    moves = np.abs((found.means - sums.means).sum(axis=1)) * sums.weight**0.5
    have_moved = np.any(~(moves <= 1e-13 * sums.norms))
    return not have_moved and np.allclose(first, second, rtol=1e-13, atol=0)


def _reserve_root(count: int, width: int) -> None:
    if count > _core.MAX_SIDE or count * width > MAX_ROOT:
        raise InputError(
            f"The model has {count:,} rows and {width:,} columns. For its cross-products "
            f"{COLUMN_LIMIT}, or else {_core.MAX_SIDE:,} rows and {MAX_ROOT:,} values. "
            f"fit() needs none under {PROPER_PRIOR}."
        )
    # An exact posterior holds it several times over while it is solved.
    reserve(6 * count * width, "A model of {:,} rows and {:,} columns", count, width)


def too_wide(count: int | None, width: int) -> InputError:
    rows = "" if count is None else f"{counted(count, 'row')} and "
    return InputError(
        f"The model has {rows}{width:,} columns, and for this work {COLUMN_LIMIT}. fit() takes "
        f"more under {PROPER_PRIOR}, with rows in memory, the default solver and most families, "
        'but not with ordinal or vary. Several classes need Normal priors. "Wide models" in the '
        "manual has the rest."
    )


def _reserve_matrices(width: int, count: int | None = None) -> None:
    if width > _core.MAX_SIDE:
        raise too_wide(count, width)
    reserve(HELD_MATRICES * width * width, "A model of {:,} columns", width)


def given_alone(statistics: SufficientStatistics, **arguments: object) -> Summarised:
    """Statistics that stand in for the rows, so that nothing about rows may come with them."""
    for name, value in arguments.items():
        if value is not None:
            raise InputError(f"{name} needs the rows, so it cannot go with SufficientStatistics.")
    if not statistics.sums.is_wide:
        _reserve_matrices(statistics.schema.width)
    return Summarised(statistics, None, ())


def check_row_count(rows: int, parameters: int, dropped: int = 0) -> None:
    if rows == 0:
        raise InputError("There are no rows to fit, once those dropped or of weight zero are out.")
    if parameters > _core.MAX_SIDE + 1:
        raise InputError(
            f"The model has {parameters:,} parameters with flat priors, and {COLUMN_LIMIT}. "
            f"Give the coefficients {PROPER_PRIOR}. If X is transposed, pass X.T."
        )
    if rows < parameters:
        cause = f', after missing="drop" dropped {dropped:,}' if dropped else ""
        raise ExactFitError(
            f"Too few rows: {counted(rows, 'row')} for {counted(parameters, 'parameter')}{cause}. "
            "Add rows, drop columns, or give the coefficients a proper prior such as "
            "Prior(coef=Normal(0, 1))."
        )
