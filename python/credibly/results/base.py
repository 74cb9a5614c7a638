"""What a fit and a posterior share."""

from __future__ import annotations

from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from credibly.data.rows import CENSORING
from credibly.errors import CrediblyError, UndefinedError, counted
from credibly.formula.basis import Recurrence
from credibly.io.archive import save
from credibly.numeric import EPSILON, Array, read_only
from credibly.options import flag
from credibly.questions.asking import Questions
from credibly.questions.dispersion import overdispersion
from credibly.results.notes import describe
from credibly.results.predictions import Predictions
from credibly.results.summary import Columns, ShownAsSummary, Summary
from credibly.results.table import Table

POWER_TOLERANCE = 1e-6
# Only a wide model has more parameters than the first, and its summary shows the second.
MAX_SUMMARY_ROWS, BRIEF_SUMMARY_ROWS = 5100, 30
OVERDISPERSED_COUNTS = 'family="negative_binomial"'


@dataclass(frozen=True, eq=False, repr=False)
class Result(Predictions, Questions, ShownAsSummary):
    _noun: ClassVar[str]
    _remedy: ClassVar[str] = ""
    """For overdispersion, beside another model."""

    @property
    def _estimates(self) -> Array:
        """The constant and the coefficients, as they are reported."""
        return self.predictor.coefficients[:, 0]

    def without_rows(self) -> Self:
        """The same result with no reference to its training rows, as a file holds it by default.

        Returns
        -------
        Fit or Posterior
        """
        return replace(self, model=self.model.without_rows())

    @property
    def aliased(self) -> tuple[int, ...]:
        """The indices of the columns that were left out because they depend on others."""
        return self.model.aliased

    @property
    def n_rows(self) -> int:
        """How many rows count: neither dropped nor of weight zero. Frequencies multiply them."""
        return self.model.statistics.n_rows

    @property
    def n_dropped(self) -> int:
        """How many rows `missing="drop"` left out."""
        return self.model.statistics.n_dropped

    @property
    def family(self) -> str:
        """Its name, as it was given to `fit` or `posterior`."""
        return self.model.family.name

    @property
    def link(self) -> str:
        """The name of the function that takes the mean response to the linear predictor."""
        return self.model.family.link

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

    if TYPE_CHECKING:
        # A posterior inherits it from `JointPosterior`, which a real method here would hide.
        def interval(self, level: float = 0.95) -> Array: ...

    @abstractmethod
    def summary(self, level: float = 0.95) -> Summary:
        """A table of the parameters, to print or to display in a notebook.

        Parameters
        ----------
        level : float
            The probability inside each interval.

        Returns
        -------
        Summary
            Text, which a notebook shows as a table.
        """

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters' names, in the order of every array of them."""
        return self.model.names

    @property
    def intercept(self) -> Any:
        """The intercept, or 0.0 if the model has none. Of a posterior, its mean. A categorical
        model has an array, with one for each class after the first."""
        if self.model.family.is_ordinal:
            raise UndefinedError("An ordinal model has thresholds in place of an intercept.")
        return self._by_class[..., 0] if self._by_class.ndim > 1 else float(self._estimates[0])

    @property
    def _by_class(self) -> Array:
        has_several = self.model.family.support.name == "classes"
        return (
            self._estimates.reshape(-1, 1 + self._schema.width) if has_several else self._estimates
        )

    @property
    def thresholds(self) -> Array:
        """An ordinal model's, on the linear predictor's scale. Of a posterior, their means."""
        if not self.model.family.is_ordinal:
            raise UndefinedError("Only an ordinal model has thresholds.")
        return self.estimates[len(self.model.layout.shown) : len(self.model.names)]

    @property
    @abstractmethod
    def estimates(self) -> Array:
        """A value for each of `names`: a fit's `params`, or a posterior's `mean`."""

    @cached_property
    def coef(self) -> Array:
        """One coefficient for each predictor. Of a posterior, their means. A categorical model has
        a row of them for each class after the first."""
        return read_only(self._by_class[..., 1 : 1 + self._schema.mean_width].copy())

    @property
    def polynomial(self) -> np.polynomial.Polynomial:
        """The linear predictor in powers of the one predictor, under a `Polynomial` basis."""
        factors = [] if self._schema.expansion is None else self._schema.expansion.factors
        curve = factors[0].coding if len(factors) == 1 and factors[0].value.tree.column else None
        if not (isinstance(curve, Recurrence) and self.model.layout.is_simple):
            raise UndefinedError("Only a model of one predictor under Polynomial(degree) has this.")
        powers = np.polynomial.Polynomial(curve.in_powers @ self.coef) + float(self.intercept)
        largest = np.polynomial.Polynomial(np.abs(powers.coef))(abs(curve.middle) + curve.half)
        if not EPSILON * largest <= POWER_TOLERANCE * np.abs(self._estimates).sum():
            raise UndefinedError(
                "So far from zero, powers of the predictor cancel beyond float64's digits. Use "
                "predict(), or centre the predictor."
            )
        return powers

    def save(self, path: str | PathLike[str], *, rows: bool = False) -> None:
        """Write the result to one file, for `credibly.load`.

        An earlier file stays whole until the new one is complete.

        Parameters
        ----------
        path : str or path
            The file. One that exists is replaced.
        rows : bool
            Whether to store the training rows. Residuals, `loo` and the like need them.
        """
        if flag("rows", rows):
            self.model.need_rows("save(rows=True)")
        whole = replace(self, model=replace(self.model, overdispersion=self._overdispersion))
        save(whole if rows else whole.without_rows(), self.summary(), path)

    def _mark_aliased(self, values: Array) -> Array:
        """Put NaN along the first axis for the parameters with no error, and freeze the array."""
        values[self._without_errors] = np.nan
        return read_only(values)

    @property
    def _without_errors(self) -> list[int]:
        return self.model.layout.positions(self.aliased)

    def _table(self, title: str, columns: Columns, notes: list[str]) -> Summary:
        """A summary with a row for each parameter, and marks on those left out."""
        schema, family, names = self._schema, self.model.family, list(self.names)
        for position in self.model.layout.positions(self.aliased):
            names[position] += " (aliased)"
        if self.aliased:
            notes = [*notes, "Aliased columns depend on others, and are left out."]
        if schema.response is not None:
            title += f" of {schema.response}"
        title += f": {counted(self.n_rows, 'row')}"
        if schema.weighted:
            title += ", weighted"
        if schema.has_censoring:
            title += ", with censoring"
        if schema.has_offset:
            title += (
                ", with exposures"
                if "exposure" in dict(schema.side_columns)
                else ", with an offset"
            )
        if self.n_dropped:
            title += f" ({self.n_dropped:,} dropped for missing values)"
        if self._overdispersion is not None:
            other = "a group effect for each row" if schema.has_trials else OVERDISPERSED_COUNTS
            notes = [
                *notes,
                f"Overdispersed: Pearson's statistic is {self._overdispersion:.1f} times its "
                f"degrees of freedom, so the intervals are too narrow. Use {other}{self._remedy}.",
            ]
        columns = {"": names, **columns}
        if len(self.model.names) > MAX_SUMMARY_ROWS:
            shown = self._largest_coefficients()
            columns = {heading: [cells[j] for j in shown] for heading, cells in columns.items()}
            note = f"These are the {len(shown)} largest of {len(names):,}, by their columns' sds."
            notes = [f"{note} table() has them all.", *notes]
        return Summary(title, columns, notes + describe(schema, family))

    def _largest_coefficients(self) -> list[int]:
        """Their positions among `names`, in order."""
        layout, sds = self.model.layout, self.model.statistics.sds[:-1]
        places = np.array(layout.positions(range(len(sds))))
        sizes = np.abs(self.estimates[places]) * np.tile(sds, layout.copies)
        return sorted(places[np.argsort(-sizes)[:BRIEF_SUMMARY_ROWS]].tolist())

    @property
    def _trusts_likelihood(self) -> bool:
        """Whether its intervals rest on the family's variance."""
        return True

    @cached_property
    def _overdispersion(self) -> float | None:
        """A single trial cannot show any. A summary waits for no cluster."""
        model, freedom = self.model, self.n_rows - self.model.rank
        has_counts = self.family == "poisson" or self._schema.has_trials
        if has_counts and self._trusts_likelihood and model.has_rows_in_memory and freedom > 0:
            with suppress(CrediblyError):
                return overdispersion(self.predictor, model.rows("summary"), freedom)
        return model.overdispersion

    @cached_property
    def fitted(self) -> Array:
        """The mean response, for each row that was not dropped."""
        rows = self.model.rows("fitted")
        return read_only(rows.without_dropped(self.predictor.fitted(rows)))

    @cached_property
    def residuals(self) -> Array:
        """The response less the fitted value, for each row that was not dropped."""
        rows = self.model.rows("residuals")
        return read_only(rows.without_dropped(self.predictor.residuals(rows)))

    def by_row(self) -> Table:
        """The fitted value and the residual of every training row, to set beside the frame.

        Returns
        -------
        Table
            It has the rows that `missing="drop"` left out too, as NaN. A censored row has no
            residual. Several classes have a pair of columns each.
            `to_pandas()` has the index of a pandas frame that was fitted.
        """
        rows = self.model.rows("by_row")
        dropped, columns = rows.dropped, dict[str, Array]()
        suffixes = [f" {one}" for one in self.classes] if self.model.family.class_count else [""]
        for heading, values in ("fitted", self.fitted), ("residual", self.residuals):
            every = np.full((len(values if dropped is None else dropped), len(suffixes)), np.nan)
            every[slice(None) if dropped is None else ~dropped] = values.reshape(len(values), -1)
            columns |= {
                heading + suffix: own for suffix, own in zip(suffixes, every.T, strict=True)
            }
        if rows.censoring is not None:
            # A censored row's response is only a bound.
            columns["residual"][rows.censoring != CENSORING[0]] = np.nan
        return Table(columns, index=self.model.row_labels)

    def __repr__(self) -> str:
        size = f"{counted(self.n_rows, 'row')}, {counted(len(self.names), 'parameter')}"
        return f"<{self._noun} of {size}; see .summary()>"
