"""A regression and what it knows of its training rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from credibly import _core
from credibly.data.read import Parsed, ReadOptions, Summariser, read_data, read_further
from credibly.data.rows import Rows, RowSet
from credibly.data.schema import Schema
from credibly.data.statistics import (
    HELD_MATRICES,
    SufficientStatistics,
    Summarised,
    TrainingData,
    check_row_count,
    summarise,
    too_wide,
)
from credibly.data.updating import with_columns_of
from credibly.distributions.real import Flat
from credibly.errors import InputError, UndefinedError
from credibly.execution import Execution
from credibly.formula.expansion import MAX_EXPANDED_VALUES
from credibly.model.design import Aliasing
from credibly.model.family import Family
from credibly.model.layout import Layout
from credibly.model.prior import Prior
from credibly.numeric import Array, reserve
from credibly.tables.table import pandas_index

OVERFLOW = "The coefficients are too large or too small for float64. Change the units of X or y."


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    family: Family
    intercept: bool
    statistics: SufficientStatistics
    aliasing: Aliasing | None = None
    training: tuple[TrainingData, ...] = ()
    """The rows, in batches. Empty if any came as statistics, or were not saved."""
    execution: Execution = field(default_factory=Execution)
    row_labels: Any = field(default=None, kw_only=True)
    """The index of the pandas frame that the rows came from."""
    overdispersion: float | None = field(default=None, kw_only=True)
    """As a file holds it for the summary, since it needs the rows."""

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        side: dict[str, Any],
        family: Family,
        how: ReadOptions,
        summariser: Summariser | None = None,
    ) -> tuple["Model", Summarised]:
        """The model of some training data, with those."""
        own = partial(summarise, is_gaussian=family.has_statistics, is_penalised=how.is_penalised)
        data, intercept = read_data(X, y, side, family.support, how, summariser or own)
        schema = data.statistics.schema
        given = (X.draft.x, X.draft.y) if isinstance(X, Parsed) else (X, y)
        fields = intercept, data.statistics, None, data.training, how.execution
        model = cls(family.with_classes(schema.classes), *fields, row_labels=pandas_index(*given))
        if (family.class_count or schema.varied) and not data.statistics.sums.is_wide:
            _reserve_coefficients(model.layout.size)
        return model, data

    def with_data(self, data: Summarised) -> "Model":
        """The same model of other rows."""
        return Model(
            self.family, self.intercept, data.statistics, None, data.training, self.execution
        )

    def summarise(self, rows: RowSet) -> Summarised:
        return summarise(
            rows, self.intercept, self.execution, is_gaussian=self.family.has_statistics
        )

    def regress(
        self, data: Summarised | None = None, columns: list[int] | None = None
    ) -> _core.Solution:
        """The least-squares fit on `columns`, by default all. Its `data` may hold that already."""
        solution, every = None if data is None else data.solution, list(range(self.schema.width))
        columns = every if columns is None else columns
        if solution is None or columns != every:
            solution = self._solve(data, columns)
        if not solution.finite:
            raise InputError(OVERFLOW)
        return solution

    def _solve(self, data: Summarised | None, columns: list[int]) -> _core.Solution:
        sums = self.statistics.sums
        try:
            if data is not None and isinstance(data.rows, Rows) and not sums.is_sufficient:
                return _core.solve_columns(data.rows, columns, self.intercept, self.execution)
            return sums.solve(columns, self.intercept, self.execution)
        except _core.Refused:
            raise too_wide(sums.count, self.schema.width) from None

    def dependence(
        self, data: Summarised | None, columns: Iterable[int], origin: Array | None = None
    ) -> Aliasing | None:
        """Which of `columns` depend on the others. One may stand in for an intercept that has a
        proper prior at `origin`."""
        if not (columns := list(columns)):
            return None
        fit = self.regress(data, columns)
        fields = self.statistics.sums.aliasing(fit, columns, self.intercept, origin)
        return None if fields is None else Aliasing(*fields)

    def dependences(
        self, data: Summarised | None, columns: Sequence[int], origin: Array | None = None
    ) -> Aliasing | None:
        """The same, within each linear predictor."""
        if not self.schema.varied:
            return self.dependence(data, columns, origin)
        found = None
        for name, _, own in self.layout.parts:
            model = self if name is None else replace(self, intercept=True)
            more = model.dependence(
                data, [j for j in columns if j in own], None if name else origin
            )
            found = found.beside(more, own) if found and more else found or more
        return found

    def under(self, prior: Prior | None, data: Summarised) -> "Model":
        """It leaves out the columns with flat priors that depend on others, with a warning."""
        flat, origin = self._flat_columns(prior), None
        if flat and self.intercept and prior is not None and not isinstance(prior.intercept, Flat):
            origin = prior.origin_in(self.schema)
        if (aliasing := self.dependences(data, flat, origin)) is None:
            return self
        aliasing.announce(self.schema.names)
        return replace(self, aliasing=aliasing)

    def _flat_columns(self, prior: Prior | None) -> Sequence[int]:
        if prior is None:
            return range(self.schema.width)
        priors = prior.briefly(self.schema, self.intercept)
        flat = [column for column, one in enumerate(priors) if type(one) is Flat]
        return range(self.schema.width) if flat and len(priors) == 1 else flat

    def check_rows_for(self, prior: Prior) -> None:
        """There must be a row for each flat parameter. Constant columns will be left out anyway."""
        count, flat = self.statistics.n_rows, self._flat_columns(prior)
        constant = self.statistics.is_constant if flat else []
        needed = sum(count == 1 or not constant[column] for column in flat)
        needed += isinstance(prior.intercept, Flat)
        check_row_count(count, needed, self.statistics.n_dropped)

    def check_width(self) -> None:
        """For work that takes a matrix of columns by columns."""
        if self.schema.width > _core.MAX_SIDE:
            raise too_wide(self.statistics.n_rows, self.schema.width)

    def without_rows(self) -> "Model":
        return replace(self, training=(), row_labels=None)

    @property
    def schema(self) -> Schema:
        return self.statistics.schema

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.family, self.schema, self.intercept)

    @property
    def names(self) -> tuple[str, ...]:
        """Of the intercepts, the coefficients and any thresholds."""
        return self.layout.names

    @property
    def aliased(self) -> tuple[int, ...]:
        return () if self.aliasing is None else self.aliasing.columns

    @property
    def rank(self) -> int:
        """How many of those are estimated."""
        own = self.intercept + self.schema.width - len(self.aliased)
        if self.family.is_ordinal:
            return own + len(self.layout.threshold_names[1:])
        return self.layout.copies * own if self.family.class_count else own

    @property
    def has_rows_in_memory(self) -> bool:
        return bool(self.training) and all(batch.in_memory for batch in self.training)

    def need_rows(self, purpose: str) -> None:
        if not self.training:
            raise UndefinedError(
                f"{purpose} needs the training rows, and this result does not hold them: it came "
                "from statistics, from scikit-learn, or from a file saved without rows=True."
            )
        if not self.has_rows_in_memory:
            raise UndefinedError(
                f"{purpose} needs the rows in memory, and those of a Dask collection are never "
                "gathered. predict() and predictive() work by partition."
            )

    def need_exact_rows(self, purpose: str) -> None:
        if self.family.censored:
            raise UndefinedError(
                f"{purpose} compares the responses with simulated ones, and the model does not say "
                "when those would be censored. plot.survival() allows for that."
            )

    def likelihood_rows(self, purpose: str) -> RowSet | None:
        """The one batch that the likelihood needs, wherever it is. None if statistics will do."""
        if self.family.has_statistics:
            return None
        if not self.training:
            self.need_rows(purpose)
        return self.training[0].whole(purpose)

    def rows(self, purpose: str) -> Rows:
        self.need_rows(purpose)
        first, *rest = self.batches(purpose)
        return first.followed_by(*rest) if rest else first

    def batches(self, purpose: str) -> Iterator[Rows]:
        """Any rows in memory, with the columns of any levels that came after them."""
        for batch in self.training if self.has_rows_in_memory else ():
            yield with_columns_of(batch.get(purpose), self.schema)

    def repeating_rows(self, purpose: str) -> Rows:
        return self.family.repeating(self.rows(purpose))

    def representative_rows(self, purpose: str) -> Rows:
        """With responses distributed as the likelihood's weights have them."""
        rows = self.repeating_rows(purpose)
        return rows if self.family.has_precisions or rows.has_whole_weights else rows.resampled()

    def every_row(self, purpose: str, rows: Rows | None = None) -> tuple[Rows, NDArray[np.intp]]:
        """The rows, and the index of each that counts, as often as it is repeated."""
        rows = self.repeating_rows(purpose) if rows is None else rows
        if rows.total * (self.schema.width + 1) > max(MAX_EXPANDED_VALUES, rows.x.nbytes):
            raise InputError(
                f"{purpose} needs each of the {rows.total:,} rows that the table stands for, and "
                "they are too many."
            )
        return rows, rows.sample(rows.total)

    def further_rows(self, X: Any, y: Any, adds_levels: bool = False, **arguments: Any) -> RowSet:
        """Rows with a response, read as the training rows were. `arguments` are as in `update`."""
        support, intercept = self.family.support, self.intercept if adds_levels else None
        missing, trials = arguments.pop("missing", "raise"), arguments.pop("trials", None)
        side = dict.fromkeys(("weights", "frequencies", "offset", "exposure", "groups", "censored"))
        self.family.need_log_link(arguments.get("exposure"))
        if unknown := arguments.keys() - side:
            raise TypeError(f"There is no argument {min(unknown)!r}.")
        side |= arguments | support.trial_argument(trials)
        return read_further(self.schema, support, X, y, missing, side, intercept)


def _reserve_coefficients(size: int) -> None:
    """Of several linear predictors."""
    if size > _core.MAX_SIDE:
        raise InputError(
            f"The model's linear predictors have {size:,} coefficients in all, and the limit "
            f"is {_core.MAX_SIDE:,}. Use fewer columns or classes. fit() takes more of a "
            "categorical model only under Normal priors, as in Prior(coef=Normal(0, 1))."
        )
    reserve(HELD_MATRICES * size**2, "A model of {:,} coefficients", size)
