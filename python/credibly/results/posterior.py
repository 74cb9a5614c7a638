"""The result of Bayesian regression."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from credibly._core import Evidence
from credibly.data.groups import as_unseen
from credibly.data.read import concatenate
from credibly.data.statistics import SufficientStatistics, Summarised, given_alone
from credibly.data.updating import check_within_bases, with_columns_of
from credibly.distributions.real import Flat
from credibly.errors import UndefinedError
from credibly.model.design import Aliasing
from credibly.model.model import Model
from credibly.model.prior import AnyPrior, Asked, Prior
from credibly.model.specification import each_prior
from credibly.numeric import Array, read_only
from credibly.options import fixed_seed, flag, whole_number
from credibly.priors.defaults import after_update, resolved
from credibly.results.base import Result
from credibly.results.checks import PredictiveCheck, Statistic, Statistics
from credibly.results.joint import JointPosterior
from credibly.results.loo import CrossValidated
from credibly.results.notes import describe_prior
from credibly.results.ratios import with_ratios
from credibly.results.summary import (
    Columns,
    Summary,
)
from credibly.results.table import Table
from credibly.sampling.options import SamplerOptions
from credibly.types import By, Column, TableLike

if TYPE_CHECKING:
    from credibly.plot.plots import PosteriorPlots


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Result, JointPosterior, CrossValidated):
    """The distribution of a regression's parameters. Make one with `credibly.posterior`.

    Examples
    --------
    >>> import credibly as cr
    >>> table = {"hours": [1, 2, 3, 4, 5, 6], "score": [52, 55, 61, 64, 70, 71]}
    >>> post = cr.posterior("score ~ hours", table, seed=0)
    >>> post.method
    'exact'
    >>> post.interval(0.9).round(1)
    array([[44.9, 50.9],
           [ 3.3,  4.8],
           [ 0.9,  3.7]])
    >>> post.draws.shape
    (4, 1000, 3)
    """

    prior: AnyPrior
    """The prior, with its defaults filled in. It can be given to another fit."""
    _options: SamplerOptions
    _asked: Asked = field(default=None, kw_only=True)
    _noun: ClassVar[str] = "Posterior"

    @classmethod
    @abstractmethod
    def of(
        cls, model: Model, data: Summarised, prior: AnyPrior, options: SamplerOptions, asked: Asked
    ) -> Self:
        """`prior` leaves nothing unset. Unless the family is Gaussian, the rows are one batch."""

    @property
    @abstractmethod
    def _evidence(self) -> tuple[float, float]:
        """Its logarithm and the error of that, with any flat prior as a density of one."""

    @property
    def estimates(self) -> Array:
        return self.mean

    @property
    def log_evidence(self) -> float:
        """The logarithm of the marginal likelihood of all rows so far."""
        return self._proper_evidence[0]

    @property
    def log_evidence_error(self) -> float:
        """Its Monte Carlo standard error, which is zero where it is exact."""
        return self._proper_evidence[1]

    @property
    def _improper(self) -> list[str]:
        """The parameters that have a flat prior."""
        if not any(isinstance(one, Flat) for one in each_prior(self.model, self.prior, True)):
            return []
        names = (*self.model.layout.inner_names, *self.model.family.auxiliary_names)
        pairs = zip(names, each_prior(self.model, self.prior), strict=True)
        return [name for name, prior in pairs if isinstance(prior, Flat)]

    @property
    def _proper_evidence(self) -> tuple[float, float]:
        if improper := self._improper:
            raise UndefinedError(
                f"There is no evidence under an improper prior, and {improper[0]!r} has a flat "
                "one. Give every parameter a proper prior."
            )
        return self._evidence

    @cached_property
    def _tuning(self) -> Evidence | None:
        if self._asked != "evidence":
            return None
        data = given_alone(self.model.statistics)
        return Evidence.of(data, self.model.intercept, self.model.execution)

    @property
    def comparable_log_evidence(self) -> float:
        """The evidence, less what tuning the prior to these very rows has added to it."""
        if self._tuning is None:
            return self.log_evidence
        prior: Any = self.prior
        return self.log_evidence + self._tuning.log_occam_factor(prior.coef.scale, prior.sigma)

    @cached_property
    def _unfixed(self) -> Aliasing | None:
        """A default prior has no opinion of a combination of levels that the rows lack: what it
        implies there depends on which levels are the baselines."""
        statistics, intercept = self.model.statistics, self.model.intercept
        expansion = self._schema.expansion
        by_default = isinstance(self._asked, Prior) and self._asked.coef is None
        if not by_default or expansion is None or len(expansion.categorical) < 2:
            return self.model.aliasing
        if intercept + np.count_nonzero(statistics.sds[:-1]) > self.n_rows:
            return self.model.aliasing
        return self.model.dependences(None, range(self._schema.width))

    @property
    def sigma(self) -> float:
        """The posterior mean of the noise's scale, or its value if that is known."""
        if "sigma" not in self.model.family.auxiliary_names:
            raise UndefinedError("This model has no one sigma.")
        if isinstance(known := getattr(self.prior, "sigma", None), float):
            return known
        return float(self.mean[self.names.index("sigma", len(self.model.names))])

    @property
    def r_squared(self) -> float:
        """The Bayesian R² of Gelman and others (2019), as its mean over the draws: the variance of
        the fitted values, over that plus the variance of the residuals."""
        from credibly.questions.explained import bayesian_r_squared

        return bayesian_r_squared(self.model, self.predictor.draws())

    @property
    def elbo(self) -> Array:
        """The evidence lower bound after each step of `method="variational"`."""
        raise UndefinedError('Only method="variational" has an evidence lower bound.')

    def table(self, level: float = 0.95, *, ratios: bool = False) -> Table:
        """A row for each parameter.

        Parameters
        ----------
        level : float
            The probability inside each interval.
        ratios : bool
            Under the logit or the log link, adds `ratio`, `ratio_lower` and `ratio_upper`: the
            medians and the intervals of the odds ratios or the rate ratios.

        Returns
        -------
        Table
            `parameter`, `mean`, `sd`, `lower` and `upper`.
        """
        medians = self.median[: len(self.model.names)] if ratios else None
        return with_ratios(super().table(level), self.model.family, ratios, medians)

    def predictive_check(
        self,
        statistics: Statistic | Mapping[str, Statistic] | None = None,
        *,
        draws: int = 1000,
        groups: bool = True,
        seed: int | None = None,
    ) -> PredictiveCheck:
        """Compare statistics of the response with those of simulated data sets.

        Parameters
        ----------
        statistics : function or dict of functions, optional
            Each takes the responses, and gives one number. The defaults suit the family.
        draws : int
            How many data sets.
        groups : bool
            False gives every level of any groups fresh effects, which also tests their population.
        seed : int, optional
            Makes the simulation repeatable.

        Returns
        -------
        PredictiveCheck
        """
        purpose, execution = "predictive_check", self.model.execution
        self.model.need_exact_rows(purpose)
        rows, every = self.model.every_row(purpose, self.model.representative_rows(purpose))
        generator, new = np.random.default_rng(fixed_seed(seed)), rows.as_new(every)
        new = new if flag("groups", groups) else new._replace(grouped=as_unseen(new.grouped))
        chosen, draws = Statistics.read(statistics, self.model), whole_number("draws", draws)
        observed = chosen.of(rows.y[every][None].astype(np.float64), execution)[0]
        replicated = [
            chosen.of(self.predictor.simulated(new, part.stop - part.start, generator), execution)
            for part in execution.chunks("simulating", draws, len(every) // 8)
        ]
        return PredictiveCheck(chosen.names, read_only(observed), read_only(np.vstack(replicated)))

    @cached_property
    def present(self) -> list[int]:
        absent = set(self.model.layout.positions(self.aliased))
        return [j for j in range(len(self.names)) if j not in absent]

    def update(
        self,
        X: TableLike | SufficientStatistics,
        y: TableLike | None = None,
        *,
        weights: Column | None = None,
        frequencies: Column | None = None,
        offset: Column | None = None,
        exposure: Column | None = None,
        trials: Column | None = None,
        censored: Column | None = None,
        groups: By | None = None,
        missing: str = "raise",
    ) -> Posterior:
        """The posterior after more rows. It equals one fit on all the rows under its own `prior`.

        A default prior stays as it was unless all the rows call for a very different one. A level
        that is new gets a coefficient, under the prior given for its term or else a default.
        A group's new levels get effects.
        A Gaussian model never reads its earlier rows again. Any other is sampled afresh, on a copy
        of all the rows.

        Parameters
        ----------
        X, y : array, data frame or SufficientStatistics
            A formula's model takes one frame, which holds the response too. Only a Gaussian model
            takes statistics.
        weights, frequencies, offset, exposure, trials, censored, groups, missing
            As in `credibly.fit`.

        Returns
        -------
        Posterior
            A new one. This one stays as it is.

        Examples
        --------
        >>> import credibly as cr
        >>> table = {"hours": [1, 2, 3, 4, 5, 6], "score": [52, 55, 61, 64, 70, 71]}
        >>> post = cr.posterior("score ~ hours", table, seed=0)
        >>> post.update({"hours": [7, 8], "score": [77, 80]}).n_rows
        8
        """
        model, earlier = self.model, self.model.statistics
        side: Any = {
            "weights": weights,
            "frequencies": frequencies,
            "offset": offset,
            "exposure": exposure,
            "trials": trials,
        }
        side |= {"groups": groups, "censored": censored}
        if isinstance(X, SufficientStatistics):
            model.family.need_statistics()
            more = given_alone(X, y=y, **side)
        else:
            rows = model.further_rows(X, y, True, missing=missing, **side)
            more, earlier = model.summarise(rows), earlier.with_columns_of(rows.schema)
            check_within_bases(rows, self.n_rows)
        if (old := model.likelihood_rows("update")) is None:
            batches = model.training + more.training if model.training and more.training else ()
            data = given_alone(earlier + more.statistics)._replace(training=batches)
        else:
            old = old.mapped(partial(with_columns_of, schema=rows.schema))
            data = model.summarise(concatenate(old, rows))
        model = model.with_data(data)
        return self.of(model, data, self._prior_after(model, data), self._options, self._asked)

    def _prior_after(self, model: Model, data: Summarised) -> AnyPrior:
        prior, names = self.prior, self._schema.names
        if not isinstance(prior, Prior) or not (self._asked or names != model.schema.names):
            return prior
        new = resolved(self._asked or prior, model, data)
        return new if self._asked == "evidence" else after_update(prior, names, new, model)

    @property
    def plot(self) -> PosteriorPlots:
        """The plots of this posterior, such as `plot.fit()` and `plot.trace()`."""
        from credibly.plot.plots import PosteriorPlots

        return PosteriorPlots(self)

    def to_arviz(self, *, pointwise: bool | None = None) -> Any:
        """The draws for ArviZ.

        The variables are `intercept`, `coef` along the dimension `term`, and any auxiliaries.
        A group `g` adds its sds and correlations, and `g_effects` along `g_level` and `g_effect`.

        Parameters
        ----------
        pointwise : bool, optional
            Whether to add each row's response, log-likelihood and predictions, for ArviZ's `loo`
            and predictive plots. By default it does so up to 50 million draws times rows.

        Returns
        -------
        InferenceData or DataTree
            The first before version 1 of ArviZ, and the second since.
        """
        from credibly.interop.arviz import from_posterior

        return from_posterior(self, pointwise, self._options.seed)

    def _tabulate(
        self, title: str, level: float, more: Columns, first: list[str], last: list[str]
    ) -> Summary:
        """The summary with its priors. Their notes go between `first` and `last`."""
        priors, notes = describe_prior(self.prior, self.model)
        return self._table(title, self._moment_columns(level) | more | priors, first + notes + last)
