"""What a result knows of its training rows, and how it reads more like them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from credibly.data.read import read_further
from credibly.data.reading import with_columns_of
from credibly.data.rows import Rows, RowSet
from credibly.data.schema import Schema
from credibly.data.statistics import SufficientStatistics
from credibly.data.training import TrainingData
from credibly.errors import InputError, UndefinedError
from credibly.execution import Execution
from credibly.families.base import Family
from credibly.formula.expansion import MAX_EXPANDED_VALUES
from credibly.model.design import Aliasing


@dataclass(frozen=True, eq=False, repr=False)
class Trained:
    _statistics: SufficientStatistics
    _family: Family
    _has_intercept: bool
    _aliasing: Aliasing | None
    _kept: tuple[TrainingData, ...]
    """The training rows, in batches. Empty if any came as statistics, or were not saved."""
    _execution: Execution

    @property
    def _schema(self) -> Schema:
        return self._statistics.schema

    @property
    def aliased(self) -> tuple[int, ...]:
        """The indices of the columns that were left out because they depend on others."""
        return () if self._aliasing is None else self._aliasing.columns

    @property
    def n_rows(self) -> int:
        """How many rows count: neither dropped nor of weight zero. Frequencies multiply them."""
        return self._statistics.n_rows

    @property
    def n_dropped(self) -> int:
        """How many rows `missing="drop"` left out."""
        return self._statistics.n_dropped

    @property
    def family(self) -> str:
        """Its name, as it was given to `fit` or `posterior`."""
        return self._family.name

    @property
    def formula(self) -> str | None:
        """The formula, if the model was made from one."""
        return self._schema.formula

    @property
    def response(self) -> str | None:
        """The name of what is modelled and predicted, such as "log(price)"."""
        return self._schema.response

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        """The levels that the model has seen, by categorical column."""
        pairs = zip(self._schema.given.names, self._schema.input_kinds, strict=True)
        return {name: kind.levels for name, kind in pairs if kind.levels}

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels of failure and of success. Probabilities are those of the second."""
        if self._schema.classes is None:
            raise UndefinedError("Only a binomial model without trials has classes.")
        return self._schema.classes

    @property
    def _kept_in_memory(self) -> tuple[TrainingData, ...]:
        return self._kept if all(kept.in_memory for kept in self._kept) else ()

    def _whole(self, purpose: str) -> RowSet:
        """The one batch of rows that a family other than the Gaussian keeps, wherever it is."""
        if not self._kept:
            self._need_rows(purpose)
        return self._kept[0].whole(purpose)

    def _need_rows(self, purpose: str) -> None:
        if self._kept and not self._kept_in_memory:
            raise UndefinedError(
                f"{purpose} needs the rows in memory, and those of a Dask collection are never "
                "gathered. predict() and predictive() work by partition."
            )
        if not self._kept:
            raise UndefinedError(
                f"{purpose} needs the training rows, and this result does not hold them: it came "
                "from statistics, from scikit-learn, or from a file saved without rows=True."
            )

    def _all_rows(self, purpose: str) -> Rows:
        self._need_rows(purpose)
        first, *rest = self._batches(purpose)
        return first.followed_by(*rest) if rest else first

    def _batches(self, purpose: str) -> Iterator[Rows]:
        """The rows in memory, with the columns of any levels that came after them."""
        return (with_columns_of(kept.get(purpose), self._schema) for kept in self._kept_in_memory)

    def _repeating_rows(self, purpose: str) -> Rows:
        return self._family.repeating(self._all_rows(purpose))

    def _checked_rows(self, purpose: str) -> Rows:
        """With responses distributed as the likelihood's weights have them."""
        rows = self._repeating_rows(purpose)
        return (
            rows if self._family.name == "gaussian" or rows.has_whole_weights else rows.resampled()
        )

    def _every_row(self, purpose: str, rows: Rows | None = None) -> tuple[Rows, NDArray[np.intp]]:
        """The rows, and the index of each that counts, as often as it is repeated."""
        rows = self._repeating_rows(purpose) if rows is None else rows
        if rows.total * (self._schema.width + 1) > max(MAX_EXPANDED_VALUES, rows.x.nbytes):
            raise InputError(
                f"{purpose} needs each of the {rows.total:,} rows that the table stands for, and "
                "they are too many."
            )
        return rows, rows.sample(rows.total)

    def _further_rows(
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
        side = {"weights": weights, "frequencies": frequencies, "offset": offset}
        side |= self._family.support.trial_argument(trials)
        intercept = self._has_intercept if adds_levels else None
        return read_further(self._schema, self._family.support, X, y, missing, side, intercept)
