"""What the fits and the posteriors of all latent-variable models share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import log
from os import PathLike
from typing import Any, NoReturn, Self

import numpy as np

from credibly.errors import ConvergenceError, InputError, UndefinedError, counted, warn
from credibly.execution import Execution, ReadingWith
from credibly.io.archive import save
from credibly.latent.observations import Observations
from credibly.latent.search import Outcome
from credibly.latent.variables import flat_names, free_entries
from credibly.model.prior import Prior
from credibly.numeric import Array, read_only
from credibly.options import choice, flag
from credibly.results.chains import Chains, FromChains
from credibly.results.diagnostics import HARMLESS_SHARE, MAX_PARETO_K, Diagnostics
from credibly.results.loo import Loo, by_shortcut
from credibly.results.summary import ShownAsSummary, Summary, number
from credibly.results.table import Table
from credibly.tables.table import is_dask
from credibly.types import Column, TableLike

# Predictions average over this many of the draws.
PREDICTIVE_DRAWS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class LatentResult(ShownAsSummary, ABC):
    """A fit is the case of one draw."""

    model: Any
    _reports: Array
    """All the parameters, by chain and draw."""
    _outcome: Outcome
    _execution: Execution = field(default_factory=Execution, kw_only=True)

    @abstractmethod
    def summary(self) -> Summary: ...

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the observed columns."""
        return tuple(self.model.training.columns.names)

    @property
    def n_rows(self) -> int:
        """How many rows count. Frequencies multiply them."""
        return int(self.model.training.total)

    @property
    def n_dropped(self) -> int:
        """How many rows were left out for missing values."""
        return int(self.model.training.dropped)

    @property
    def prior(self) -> Prior | None:
        """With its defaults filled in. None for maximum likelihood."""
        return None if self.model.prior == Prior() else self.model.prior

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The parameters' names, in the order of every flat array of them."""
        return flat_names(self.model.variables)

    @cached_property
    def _table(self) -> Array:
        return np.ascontiguousarray(self._reports.reshape(-1, self._reports.shape[-1]))

    @cached_property
    def _some(self) -> Array:
        return self._table[:: -(-len(self._table) // PREDICTIVE_DRAWS)].copy()

    @cached_property
    def _centre(self) -> Array:
        # Less the first, the draws keep their digits beside a large mean.
        return read_only(self._table[0] + (self._table - self._table[0]).mean(axis=0))

    def _mean_of(self, name: str) -> Array:
        return read_only(self.model.variables[name].of(self._centre))

    def read(self, X: Any, missing: str | None, sequences: Any = None) -> Observations:
        """New rows may lack values if the training rows might. None is the training rows."""
        training = self.model.training
        if X is None:
            if sequences is not None:
                raise InputError("sequences labels the rows of X, and there is no X.")
            return training.intact_rows("A call without X")  # type: ignore[no-any-return]
        if is_dask(X):
            raise InputError(
                "X must be in memory. Use X.map_partitions, X.map_blocks or X.compute()."
            )
        if missing is None:
            missing = "integrate" if training.missing == "integrate" else "raise"
        reader = self.model.reader(
            choice("missing", missing, ("raise", "integrate")), self._execution
        )
        with ReadingWith(self._execution):
            rows: Observations = reader.read(X, sequences=sequences)[0]
        if not len(rows.x):
            raise InputError("X has no rows.")
        return rows

    def _predicted(self, name: str, rows: Observations, draws: Array | None = None) -> Array:
        draws = self._some if draws is None else draws
        rows = replace(rows, frequencies=None)
        return np.asarray(self.model.core.predict(draws, rows, name, self._execution))

    def logpdf(
        self,
        X: TableLike | None = None,
        *,
        sequences: Column | None = None,
        missing: str | None = None,
    ) -> Array:
        """The log density of each row, averaged over any draws.

        In a hidden Markov model it is given the earlier rows, so a fit's values sum to the
        log-likelihood.

        Parameters
        ----------
        X : array or data frame, optional
            By default, the training rows.
        sequences : array or column name, optional
            For a hidden Markov model, the label of each row's sequence. A column that the fit
            named is found again.
        missing : {"raise", "integrate"}, optional
            By default, missing values are integrated out if the fit asked for that.

        Returns
        -------
        ndarray
        """
        return self._predicted("logpdf", self.read(X, missing, sequences))[:, 0]

    def without_rows(self) -> Self:
        """The same result with no reference to its training rows, as a file holds it by default."""
        return replace(
            self, model=replace(self.model, training=replace(self.model.training, rows=None))
        )

    def save(self, path: str | PathLike[str], *, rows: bool = False) -> None:
        """Write the result to one file, atomically, for `credibly.load`.

        Parameters
        ----------
        path : str or path
            The file. One that exists is replaced.
        rows : bool
            Whether to store the training rows, which `loo` needs.
        """
        if flag("rows", rows):
            self.model.training.intact_rows("save(rows=True)")
        save(self if rows else self.without_rows(), self.summary(), path)

    def _title(self) -> str:
        dropped = f" ({self.n_dropped:,} dropped)" if self.n_dropped else ""
        return f"{self.model.title}: {counted(self.n_rows, 'row')}{dropped}"

    def __repr__(self) -> str:
        return f"<{self._title()}; see .summary()>"


@dataclass(frozen=True, eq=False, repr=False)
class LatentFit(LatentResult):
    log_likelihood: float
    """Without any prior."""

    @property
    def params(self) -> Array:
        """The estimates, in the order of `names`."""
        return read_only(self._centre[free_entries(self.model.variables)])

    @property
    def n_params(self) -> int:
        """How many parameters are free, as `aic` and `bic` count them."""
        return int(self.model.n_params)

    @property
    def aic(self) -> float:
        return 2 * self.n_params - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return log(self.n_rows) * self.n_params - 2 * self.log_likelihood

    @property
    def history(self) -> Array:
        """The log-likelihood, plus any log prior, along the winning start's climb on all rows."""
        return read_only(self._outcome.history)

    @property
    def steps(self) -> int:
        """How many EM steps that climb took, with those whose extrapolation was not kept."""
        return self._outcome.steps

    @property
    def converged(self) -> bool:
        return self._outcome.converged

    @property
    def starts(self) -> int:
        """How many starts were tried."""
        return self._outcome.starts

    @property
    def starts_agreed(self) -> int:
        """How many reached this maximum. Those that lagged were stopped, so it may be more."""
        return self._outcome.agreed

    def table(self) -> Table:
        """The estimates by name."""
        return Table({"parameter": self.names, "estimate": self.params})

    def marginal(self, parameter: str | int) -> NoReturn:
        """Only a posterior has the distribution of a parameter."""
        raise UndefinedError("EM gives no standard errors. Use posterior().marginal().")

    def checked(self, check: bool) -> Self:
        if check and not self.converged:
            raise ConvergenceError(
                f"EM did not converge: {self._outcome.failure}. Raise max_steps, or fit a smaller "
                "model. The estimates are on the error's .result, which check=False returns.",
                self,
            )
        return self

    def _notes(self) -> list[str]:
        scores = f"log-likelihood {self.log_likelihood:.2f}; AIC {self.aic:.2f}; BIC {self.bic:.2f}"
        how = "maximum likelihood" if self.prior is None else "the mode under a prior"
        return [*self._outcome.notes(), f"{how}, by EM; {scores}"]


@dataclass(frozen=True, eq=False, repr=False)
class LatentPosterior(LatentResult, FromChains):
    _diagnostics: Diagnostics
    _mode: Array
    """The report of the highest mode, or of the approximation's centre."""

    @cached_property
    def _chains(self) -> Chains:  # type: ignore[override]
        variables = self.model.variables.values()
        draws = self._reports[..., free_entries(self.model.variables)]
        bounds = tuple(one.bounds for one in variables for _ in range(one.mask.sum()))
        light = np.full(len(bounds), np.inf)
        return Chains(draws, self._diagnostics, bounds, light, np.zeros(len(bounds)))

    @property
    def diagnostics(self) -> Diagnostics:
        """R-hat, effective sample sizes and Monte Carlo errors of the aligned draws."""
        return self._diagnostics

    @property
    def method(self) -> str:
        """What made it: "gibbs" or "variational"."""
        return self._diagnostics.sampler

    @property
    def map(self) -> Array:
        """The highest mode that was found, in the order of `names`."""
        if self.method == "variational":
            raise UndefinedError(
                "Variational Bayes does not find the mode. Use fit(prior=post.prior)."
            )
        return read_only(self._mode[free_entries(self.model.variables)])

    @property
    def history(self) -> Array:
        """The evidence lower bound after each step of variational Bayes."""
        if self.method != "variational":
            raise UndefinedError('Only method="variational" has a lower bound on the evidence.')
        return read_only(self._outcome.history)

    @property
    def elbo(self) -> float:
        """The evidence lower bound at its maximum."""
        return float(self.history[-1])

    @property
    def comparable_log_evidence(self) -> float:
        raise UndefinedError("Latent-variable models are compared by prediction alone.")

    def draws_of(self, name: str) -> Array:
        """The draws of one array of parameters, by chain and draw.

        Parameters
        ----------
        name : str
            Such as "means" or "loadings".

        Returns
        -------
        ndarray
        """
        variable = self.model.variables[choice("name", name, self.model.variables)]
        return read_only(variable.of(self._reports))

    def _by_name(self) -> Any:
        found = super()._by_name()
        found.update({name: one.of(self._table) for name, one in self.model.variables.items()})
        return found

    def table(self, level: float = 0.95) -> Table:
        """Each parameter's mean, sd, interval and diagnostics.

        Parameters
        ----------
        level : float
            The probability inside each interval.

        Returns
        -------
        Table
        """
        checks = {k: getattr(self._diagnostics, k) for k in ("ess_bulk", "ess_tail", "r_hat")}
        return Table({**super().table(level), **checks})

    def loo(self) -> Loo:
        """Leave-one-out cross-validation, by Pareto-smoothed importance sampling.

        A hidden Markov model's rows are each predicted from the earlier ones.
        """
        if (found := self._loo).unreliable:
            warn(
                f"The score of this {self.model.title} is not reliable: leaving out "
                f"{counted(len(found.unreliable), 'row')} would change the posterior too much. "
                "loo().unreliable has the positions."
            )
        return found

    @cached_property
    def _loo(self) -> Loo:
        rows = self.model.training.intact_rows("loo")
        without, within, shapes, largest = self._predicted("loo", rows, self._table).T
        is_doubtful = (shapes > MAX_PARETO_K) & (largest > HARMLESS_SHARE * len(self._table))
        table = np.column_stack([without, within, shapes, is_doubtful])
        return by_shortcut(table, rows.weights.copy())

    def pointwise(self, rows: Observations) -> Array:
        """The log density of each row at each draw, by chain and draw."""
        return self._predicted("pointwise", rows, self._table).T.reshape(*self.draws.shape[:2], -1)

    def to_arviz(self, *, pointwise: bool | None = None) -> Any:
        """The draws for ArviZ: an `InferenceData` before its version 1, and a `DataTree` since.

        Parameters
        ----------
        pointwise : bool, optional
            Whether to add the rows and their log-likelihoods. By default they are added if they
            are at hand, and not too large.

        Returns
        -------
        InferenceData or DataTree
        """
        from credibly.interop.arviz import from_latent

        return from_latent(self, pointwise)

    def checked(self, check: bool, smaller: str) -> Self:
        if check and not self._outcome.converged and self.method == "variational":
            raise ConvergenceError(
                f"Variational Bayes did not converge: {self._outcome.failure}. Raise max_steps. "
                "The draws are on the error's .result, which check=False returns.",
                self,
            )
        if check:
            advice = f"The data may support several arrangements of the {smaller}. Ask for fewer."
            self.require_convergence(advice, advice)
        return self

    def _notes(self) -> list[str]:
        if self.method != "variational":
            return self._chain_notes()
        made = f"{counted(len(self._table), 'draw')} by variational Bayes"
        caution = "Its intervals are too narrow where the hidden values are uncertain."
        return [*self._outcome.notes(), f"{made}; lower bound {number(self.elbo, 0.1)}", caution]
