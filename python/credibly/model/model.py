"""A regression and what it knows of its training rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from credibly.conjugate.model import flat_aliasing
from credibly.data.read import read_further
from credibly.data.rows import Rows, RowSet
from credibly.data.schema import Schema
from credibly.data.statistics import SufficientStatistics, Summarised, TrainingData
from credibly.data.updating import with_columns_of
from credibly.errors import InputError, UndefinedError
from credibly.execution import Execution
from credibly.formula.expansion import MAX_EXPANDED_VALUES
from credibly.model.design import Aliasing
from credibly.model.family import Family
from credibly.model.prior import Prior


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    family: Family
    intercept: bool
    statistics: SufficientStatistics
    aliasing: Aliasing | None = None
    training: tuple[TrainingData, ...] = ()
    """The rows, in batches. Empty if any came as statistics, or were not saved."""
    execution: Execution = field(default_factory=Execution)

    @classmethod
    def of(cls, data: Summarised, family: Family, intercept: bool, execution: Execution) -> "Model":
        return cls(family, intercept, data.statistics, None, data.kept, execution)

    def under(self, prior: Prior, data: Summarised) -> "Model":
        """It leaves out the columns with flat priors that depend on others, with a warning."""
        aliasing = flat_aliasing(data, prior, self.intercept, self.execution)
        if aliasing is not None:
            aliasing.announce(self.schema.names)
        return replace(self, aliasing=aliasing)

    def without_rows(self) -> "Model":
        return replace(self, training=())

    @property
    def schema(self) -> Schema:
        return self.statistics.schema

    @property
    def names(self) -> tuple[str, ...]:
        """Of the intercept, if there is one, and the coefficients."""
        return ("intercept", *self.schema.names) if self.intercept else self.schema.names

    @property
    def aliased(self) -> tuple[int, ...]:
        return () if self.aliasing is None else self.aliasing.columns

    @property
    def rank(self) -> int:
        """How many of the intercept and the coefficients are estimated."""
        return self.intercept + self.schema.width - len(self.aliased)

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

    def further_rows(
        self,
        X: Any,
        y: Any,
        *,
        weights: Any = None,
        frequencies: Any = None,
        offset: Any = None,
        trials: Any = None,
        missing: str = "raise",
        adds_levels: bool = False,
    ) -> RowSet:
        """Rows with a response, read as the training rows were."""
        support, intercept = self.family.support, self.intercept if adds_levels else None
        side = {"weights": weights, "frequencies": frequencies, "offset": offset}
        side |= support.trial_argument(trials)
        return read_further(self.schema, support, X, y, missing, side, intercept)
