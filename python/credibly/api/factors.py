"""Factor analysis."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from credibly import _core
from credibly.errors import ConvergenceError, InputError, counted
from credibly.execution import Execution
from credibly.latent.drawing import drawn, read_options
from credibly.latent.factors import FIELDS, FactorModel, degrees_of_freedom
from credibly.latent.observations import Reader
from credibly.latent.search import MAX_STEPS, Outcome, Search, read_prior
from credibly.latent.states import StateModel
from credibly.latent.training import Training, read_training
from credibly.model.prior import Prior
from credibly.numeric import LOG_ROOT_TWO_PI, Array
from credibly.options import choice, flag, whole_number
from credibly.results.factors import FactorFit, FactorPosterior
from credibly.types import Column, TableLike


@dataclass(frozen=True)
class FactorAnalysis:
    """Columns that are correlated only through a few hidden Gaussian factors.

    Parameters
    ----------
    factors : int
        How many. They are ordered by their sums of squared loadings.
    rotation : {None, "varimax", "promax"}
        Varimax makes each column load on few factors, and promax also lets the factors correlate.
        With none, the loadings are those of R's `factanal`.

    Examples
    --------
    >>> import credibly as cr
    >>> marks = [[5, 4, 6], [7, 8, 6], [3, 4, 3], [9, 8, 7], [6, 5, 7], [4, 5, 3]]
    >>> fit = cr.FactorAnalysis(1).fit(marks, prior="default")
    >>> fit.loadings.shape, fit.scores(marks).shape
    ((3, 1), (6, 1))
    """

    factors: int
    rotation: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "factors", whole_number("factors", self.factors))
        if self.rotation is not None:
            choice("rotation", self.rotation, ("varimax", "promax"))

    def fit(
        self,
        X: TableLike | Iterator[TableLike],
        *,
        frequencies: Column | None = None,
        missing: str = "raise",
        prior: Prior | str | None = None,
        starts: int | None = None,
        max_steps: int = MAX_STEPS,
        check: bool = True,
        seed: int | None = 0,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> FactorFit:
        """The highest maximum of the likelihood that EM finds from many starts.

        No uniqueness goes below 0.005. The summary and `at_bound` name any that is there.

        Parameters
        ----------
        X : array, data frame or iterator of either
            The observed columns: in memory, on Dask or in chunks. They are read once, unless
            missing values are to be integrated out.
        prior : Prior or "default", optional
            Gives the posterior mode, with no bound. What is unset gets its default.
        starts : int, optional
            How many random starts. By default, from 10 to 72, with more for fewer columns.
        frequencies, missing, max_steps, check, seed, threads, progress : optional
            As in `GaussianMixture.fit`.

        Returns
        -------
        FactorFit
        """
        search = Search.read(starts, max_steps, seed)
        execution = Execution(threads, progress).timed()
        flat, saturated = self._read(X, frequencies, missing, prior, execution)
        has_prior = isinstance(prior, str) or flat.prior != Prior()
        model = flat.with_defaults() if has_prior else flat
        found = _searched(model, search, execution)
        log_likelihood = found.objectives[0]
        if has_prior:
            # One step without the prior scores the point that it starts from.
            once = Search(0, 1, 0, given=found.points[:1])
            log_likelihood = _searched(replace(flat, prior=Prior()), once, execution).objectives[0]
        parts = np.array(found.report)[None, None], Outcome.of(found), log_likelihood, saturated
        return FactorFit(model, *parts, _execution=execution).checked(flag("check", check))

    def posterior(
        self,
        X: TableLike | Iterator[TableLike],
        *,
        frequencies: Column | None = None,
        missing: str = "raise",
        prior: Prior | str | None = None,
        method: str = "auto",
        chains: int = 4,
        draws: int = 1000,
        starts: int | None = None,
        max_steps: int = MAX_STEPS,
        check: bool = True,
        seed: int | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> FactorPosterior:
        """The posterior, with each draw's loadings turned to face the mode's.

        Parameters
        ----------
        X, frequencies, missing, starts
            As in `fit`.
        prior : Prior, optional
            On `loadings` and `uniquenesses`, of the columns over their sds in the table. What is
            unset gets a weak default.
        method, chains, draws, max_steps, check, seed, threads, progress : optional
            As in `GaussianMixture.posterior`.

        Returns
        -------
        FactorPosterior
        """
        options, search = read_options(method, chains, draws, seed, check, starts, max_steps)
        execution = Execution(threads, progress).timed()
        model = self._read(X, frequencies, missing, prior, execution)[0].with_defaults()
        found = _searched(model, search, execution)
        parts = drawn(model, model.data(), found, Outcome.of(found), options, execution)
        return FactorPosterior(*parts, _execution=execution).checked(options.check, "factors")

    def _check_count(self, columns: int) -> None:
        most = max(k for k in range(columns) if degrees_of_freedom(columns, k) >= 0)
        if self.factors > most:
            advice = f"The most is {most}." if most else "One factor needs three."
            factors = counted(self.factors, "factor")
            raise InputError(f"{counted(columns, 'column')} cannot identify {factors}. {advice}")

    def _read(
        self, X: Any, frequencies: Any, missing: str, prior: Any, execution: Execution
    ) -> tuple[FactorModel, float]:
        """With the log-likelihood of a free covariance matrix."""
        prior = read_prior(prior, FIELDS, "a factor analysis")
        reader = Reader("numbers", False, missing, execution)
        training, totals, _ = read_training(reader, X, True, frequencies)
        self._check_count(len(training.sds))
        if totals.has_gaps and training.rows is None:
            raise InputError(
                "Integrating missing values out takes many passes, so the rows must be in memory. "
                'missing="drop" takes one.'
            )
        products: Any = totals.summary.products()
        covariance, saturated = products / training.total, np.nan
        if totals.has_gaps:
            covariance, saturated = _saturated(training, covariance, execution)
        sds = np.sqrt(np.diag(covariance))
        correlations = covariance / np.outer(sds, sds)
        model = FactorModel(self.factors, self.rotation, training, correlations, prior)
        if not totals.has_gaps:
            constant = np.sum(np.log(sds) + LOG_ROOT_TWO_PI + 0.5)
            saturated = -training.total * (constant + _core.log_determinant(correlations) / 2)
        return model, float(saturated)


def _saturated(training: Training, rough: Array, execution: Execution) -> tuple[Array, float]:
    """The covariance of incomplete rows by maximum likelihood, if it has a maximum, and that."""
    model = StateModel("full", 1, False, training, Prior())
    found = model.core.search(training.rows, None, Search(1, 1000, 0), execution)
    if not found.converged:
        return rough, np.nan
    return model.matrices(np.array(found.report))[0], found.objectives[0]


def _searched(model: FactorModel, search: Search, execution: Execution) -> _core.Maxima:
    found = model.core.search(model.data(), search, execution)
    if not found.points:
        raise ConvergenceError("Every start ran into a singular matrix. Use a narrower prior.")
    return found
