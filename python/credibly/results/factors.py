"""The fits and posteriors of factor analyses."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from credibly import _core
from credibly.distributions.base import Distribution, check_draw_count
from credibly.distributions.finite_mixture import FiniteMixture
from credibly.errors import UndefinedError, listed
from credibly.io.records import record
from credibly.latent.factors import FactorModel, degrees_of_freedom
from credibly.numeric import Array, read_only, special
from credibly.options import fixed_seed, whole_number
from credibly.results.latent import LatentFit, LatentPosterior, LatentResult
from credibly.results.summary import Columns, Summary, formatted, probability
from credibly.types import TableLike

if TYPE_CHECKING:
    from credibly.plot.latent import FactorPlots


class FactorTest(NamedTuple):
    """A likelihood-ratio test that the factors are enough, with Bartlett's correction."""

    statistic: float
    df: int
    pvalue: float


@dataclass(frozen=True, eq=False, repr=False)
class FactorResult(LatentResult):
    model: FactorModel

    @property
    def loadings(self) -> Array:
        """Of the standardised columns, by column and factor."""
        return self._mean_of("loadings")

    @property
    def uniquenesses(self) -> Array:
        """The share of each column's variance that the factors leave."""
        return self._mean_of("uniquenesses")

    @property
    def factor_correlations(self) -> Array:
        """The identity matrix, unless the rotation is promax."""
        return self._mean_of("factor_correlations")

    @property
    def means(self) -> Array:
        """Of the columns as they were given, as are the sds."""
        return self._mean_of("means")

    @property
    def sds(self) -> Array:
        return self._mean_of("sds")

    @property
    def variance_explained(self) -> Array:
        """Each factor's share of the standardised columns' variance."""
        structure = self.loadings @ self.factor_correlations
        return read_only(np.mean(structure * self.loadings, axis=0))

    @property
    def eigenvalues(self) -> Array:
        """Of the columns' correlation matrix, largest first."""
        return read_only(np.array(np.linalg.eigvalsh(self.model.correlations)[::-1], np.float64))

    def scores(self, X: TableLike | None = None, *, missing: str | None = None) -> Array:
        """The mean of each row's factors, given its values: Thomson's regression scores.

        Parameters
        ----------
        X, missing : optional
            As in `logpdf`.

        Returns
        -------
        ndarray
            Rows by factors.
        """
        return self._predicted("table", self.read(X, missing))

    def predictive(self) -> Distribution:
        """The distribution of each column in a new row. Its samples are whole rows."""
        means, sds = (self.model.variables[name].of(self._some) for name in ("means", "sds"))
        weights = np.full((1, len(means)), 1 / len(means))
        return FiniteMixture(weights, means, sds, means.shape[1:], self._simulated, self._execution)

    def simulate(self, n: int, *, seed: int | None = None) -> Array:
        """New rows. From a posterior, each has its own draw of the parameters.

        Parameters
        ----------
        n : int
            How many.
        seed : int, optional
            Makes them repeatable.

        Returns
        -------
        ndarray
            Rows by columns.
        """
        return self._simulated(whole_number("n", n, least=0), seed)

    def _simulated(self, count: int, seed: Any) -> Array:
        check_draw_count(count * len(self.columns))
        return self.model.core.simulate(self._some, count, fixed_seed(seed), self._execution)

    @property
    def plot(self) -> "FactorPlots":
        """The plots, such as `plot.loadings()`, which `plot()` also draws."""
        from credibly.plot.latent import FactorPlots

        return FactorPlots(self)

    def _loading_columns(self) -> Columns:
        table = np.vstack([self.loadings, self.variance_explained]).round(3) + 0.0
        cells = {f"factor {f}": formatted(one, ".3f") for f, one in enumerate(table.T)}
        left = formatted(np.append(self.uniquenesses, self.uniquenesses.mean()), ".3f")
        return {"": [*self.columns, "share of variance"], **cells, "uniqueness": left}

    def _correlation_table(self) -> Summary | None:
        if self.model.rotation != "promax" or self.model.factors == 1:
            return None
        names = [f"factor {f}" for f in range(self.model.factors)]
        cells = {
            name: formatted(one, ".3f")
            for name, one in zip(names, self.factor_correlations, strict=True)
        }
        return Summary("Correlations of the factors", {"": names, **cells}, [])


@record("factor_fit", "model reports outcome log_likelihood saturated")
@dataclass(frozen=True, eq=False, repr=False)
class FactorFit(LatentFit, FactorResult):
    """What `FactorAnalysis.fit` returns."""

    model: FactorModel
    _saturated: float
    """The log-likelihood of a free covariance matrix, or NaN if it has no maximum."""

    @property
    def at_bound(self) -> tuple[str, ...]:
        """The columns whose uniqueness is at its least, 0.005: Heywood cases."""
        is_bound = (self.uniquenesses <= 1.01 * _core.MIN_UNIQUENESS) & (self.prior is None)
        return tuple(self.columns[j] for j in np.flatnonzero(is_bound))

    @property
    def test(self) -> FactorTest:
        """Whether there are enough factors. A small p-value says that there are not."""
        width, factors = self.model.width, self.model.factors
        df, rows = degrees_of_freedom(width, factors), self.n_rows
        count = rows - 1 - (2 * width + 5) / 6 - 2 * factors / 3
        if self.prior is not None:
            raise UndefinedError("The test is of maximum likelihood, and this fit has a prior.")
        if df <= 0 or count <= 0 or np.isnan(self._saturated):
            cause = "the correlations are singular" if df > 0 else "no degrees of freedom are left"
            raise UndefinedError(f"There is no test of the number of factors: {cause}.")
        statistic = max(2 * (self._saturated - self.log_likelihood) * count / rows, 0.0)
        return FactorTest(statistic, df, float(special().chdtrc(df, statistic)))

    def summary(self) -> Summary:
        """A table of the loadings and uniquenesses."""
        notes = self._notes()
        try:
            statistic, df, pvalue = self.test
            notes.append(
                f"test that the factors are enough: chi-squared {statistic:.2f} on {df:,} df, "
                f"p {probability(pvalue)}"
            )
        except UndefinedError as error:
            notes += [str(error)] * (self.prior is None)
        if self.at_bound:
            notes.append(
                f"At the least uniqueness, {_core.MIN_UNIQUENESS}: {listed(self.at_bound)}"
            )
        return Summary(
            self._title(), self._loading_columns(), notes, more=self._correlation_table()
        )


@record("factor_posterior", "model reports outcome diagnostics mode")
@dataclass(frozen=True, eq=False, repr=False)
class FactorPosterior(LatentPosterior, FactorResult):
    """What `FactorAnalysis.posterior` returns. Its arrays of parameters are posterior means."""

    model: FactorModel

    def summary(self) -> Summary:
        """The mean loadings and uniquenesses, with their sds. `table()` has intervals."""
        columns, notes = self._loading_columns(), self._notes()
        spreads = [self.draws_of(name).std(axis=(0, 1)) for name in ("loadings", "uniquenesses")]
        for heading, sds in zip(list(columns)[1:], np.column_stack(spreads).T, strict=True):
            *cells, share = columns[heading]
            columns[heading] = [*map("{} ({:.3f})".format, cells, sds), share + " " * 8]
        if self.method != "variational":
            checks = self.diagnostics
            least = min(checks.ess_bulk.min(), checks.ess_tail.min())
            notes.append(
                f"The largest R-hat is {checks.r_hat.max():.3f}, and the least ESS is {least:.0f}."
            )
        return Summary(self._title(), columns, notes, more=self._correlation_table())
