"""The result of Bayesian regression."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from credibly.conjugate.evidence import Evidence
from credibly.data.options import fixed_seed, flag, whole_number
from credibly.data.reading import check_within_bases, with_columns_of
from credibly.data.rows import Rows, RowSet
from credibly.data.statistics import (
    SufficientStatistics,
    Summarised,
    given_alone,
    regress,
    summarise,
)
from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.distributions.proportions import Dirichlet
from credibly.errors import InputError, UndefinedError, counted, warn
from credibly.execution import Execution
from credibly.families.base import Family
from credibly.families.links import IDENTITY
from credibly.model.design import Aliasing
from credibly.model.prior import Prior
from credibly.numeric import Array, Generator, read_only
from credibly.priors.defaults import after_update, resolved
from credibly.results.base import UNFIXED, Result
from credibly.results.checks import PredictiveCheck, measure, read_statistics
from credibly.results.joint import JointPosterior
from credibly.results.loo import Loo, with_refits, without_refits
from credibly.results.summary import Summary, interval_headings
from credibly.sampling.ensemble import Draws
from credibly.sampling.importance import Integral
from credibly.sampling.plan import SamplerOptions

if TYPE_CHECKING:
    from credibly.plot.plots import PosteriorPlots


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Result, JointPosterior):
    """The distribution of a regression's parameters. Make one with `credibly.posterior`."""

    prior: Prior | NormalInverseGamma
    """The prior, with its defaults filled in. It can be given to another fit."""
    _plan: SamplerOptions
    _asked: Prior | str | None = field(default=None, kw_only=True)
    """The prior as it was given, with its gaps, or "evidence". None holds `prior` fixed."""
    _noun: ClassVar[str] = "Posterior"

    @classmethod
    @abstractmethod
    def _of(
        cls,
        data: Summarised,
        family: Family,
        prior: Prior | NormalInverseGamma,
        intercept: bool,
        plan: SamplerOptions,
        execution: Execution,
        asked: Prior | str | None = None,
    ) -> "Posterior":
        """`prior` leaves nothing unset. Unless the family is Gaussian, the rows are one batch."""

    @property
    @abstractmethod
    def _improper(self) -> tuple[str, ...]:
        """The parameters that have a flat prior."""

    @property
    @abstractmethod
    def _evidence(self) -> Integral: ...

    @abstractmethod
    def _leave_out(self, rows: Rows) -> Array:
        """For each row that counts: its log density without it and with it, any Pareto shape, and
        whether it needs a refit."""

    @abstractmethod
    def _refitted(self, data: Summarised) -> "Posterior":
        """The same model of other rows."""

    @property
    def log_evidence(self) -> float:
        """The logarithm of the marginal likelihood of all rows so far."""
        return self._proper_evidence.log_value

    @property
    def log_evidence_error(self) -> float:
        """Its Monte Carlo standard error, which is zero where it is exact."""
        return self._proper_evidence.error

    @property
    def _proper_evidence(self) -> Integral:
        for name in self._improper:
            raise UndefinedError(
                f"There is no evidence under an improper prior, and {name!r} has a flat one. "
                "Give every parameter a proper prior."
            )
        return self._evidence

    @cached_property
    def _tuning(self) -> Evidence | None:
        """Under `prior="evidence"`, what the prior was tuned to maximise."""
        if self._asked != "evidence":
            return None
        data = given_alone(self._statistics)
        return Evidence.of(data, self._has_intercept, self._execution)

    @property
    def _fair_log_evidence(self) -> float:
        """The evidence, less what tuning the prior to these very rows has added to it."""
        if self._tuning is None:
            return self.log_evidence
        prior: Any = self.prior
        return self.log_evidence + self._tuning.log_occam_factor(prior.coef.scale, prior.sigma)

    @cached_property
    def _unfixed(self) -> Aliasing | None:
        """A default prior has no opinion of a combination of levels that the rows lack: what it
        implies there depends on which levels are the baselines."""
        statistics, intercept, expansion = (
            self._statistics,
            self._has_intercept,
            self._schema.expansion,
        )
        by_default = isinstance(self._asked, Prior) and self._asked.coef is None
        if not by_default or expansion is None or len(expansion.categorical) < 2:
            return self._aliasing
        if intercept + np.count_nonzero(statistics.sds[:-1]) > self.n_rows:
            return self._aliasing
        solution = regress(Summarised(statistics, None, ()), intercept, self._execution)
        return Aliasing.of(statistics, solution, list(range(self._schema.width)), intercept)

    def _parameter_draws(self, generator: Generator, count: int) -> Draws:
        return self._ensemble.take(generator.integers(len(self._ensemble.lines), size=count))

    @property
    def elbo(self) -> Array:
        """The evidence lower bound after each step of `method="variational"`."""
        raise UndefinedError('Only method="variational" has an evidence lower bound.')

    @property
    def _noise_estimates(self) -> Mapping[str, float]:
        return {name: float(np.median(one)) for name, one in self._ensemble.auxiliaries.items()}

    def loo(self, *, refit: bool = True) -> Loo:
        """Leave-one-out cross-validation: in closed form for an exact posterior, and otherwise by
        Pareto-smoothed importance sampling. Rows for which that is unreliable are left out in
        earnest, at the cost of one fit each, unless `refit` is False."""
        if not flag("refit", refit):
            rough = self._rough_loo
            if rough.unreliable:
                warn(
                    f"{counted(len(rough.unreliable), 'row')} needed a refit for a reliable score."
                )
            return rough
        return self._full_loo

    @cached_property
    def _rough_loo(self) -> Loo:
        return without_refits(self)

    @cached_property
    def _full_loo(self) -> Loo:
        return with_refits(self, self._rough_loo)

    def _score_by(self, others: "Posterior", row: Rows) -> float:
        """The log density of one row under the posterior of all the others."""
        return float(others._leave_out(row)[0, 1])

    def simulate(
        self,
        X: Any = None,
        *,
        draws: int = 200,
        offset: Any = None,
        weights: Any = None,
        trials: Any = None,
        seed: int | None = None,
    ) -> Array:
        """Whole data sets, as draws by rows, each from one draw of the parameters.

        By default they are of the training rows that count, each as often as it is repeated. The
        rest is as in `predictive`.
        """
        if X is None:
            if not (offset is None and weights is None and trials is None):
                raise InputError(
                    "offset, weights and trials go with X. The training rows have their own."
                )
            trained, chosen = self._every_row("simulate")
            rows = trained.as_new(chosen)
        else:
            rows, noise = self._new_rows(X, True, offset, weights, trials)
            if np.isinf(noise).any():
                raise UndefinedError(UNFIXED.format(np.isinf(noise).argmax()))
        return self._simulated(
            rows, whole_number("draws", draws), np.random.default_rng(fixed_seed(seed))
        )

    def predictive_check(
        self, statistics: Any = None, *, draws: int = 1000, seed: int | None = None
    ) -> PredictiveCheck:
        """Compare statistics of the response with those of `draws` simulated data sets.

        `statistics` is a function from the responses to one number, or a dict of them by name.
        """
        rows, every = self._every_row("predictive_check", self._checked_rows("predictive_check"))
        generator = np.random.default_rng(fixed_seed(seed))
        chosen = read_statistics(
            statistics, self._family.link != IDENTITY, self._schema.classes is not None
        )
        new = rows.as_new(every)
        observed = measure(chosen, rows.y[every].astype(np.float64))
        replicated = [
            measure(chosen, y)
            for part in self._execution.chunks(
                "simulating", whole_number("draws", draws), len(new.x) // 8
            )
            for y in self._simulated(new, part.stop - part.start, generator)
        ]
        return PredictiveCheck(
            tuple(chosen), read_only(np.array(observed)), read_only(np.array(replicated))
        )

    @cached_property
    def _present(self) -> list[int]:
        return [j for j in range(len(self.names)) if j - self._has_intercept not in self.aliased]

    def update(
        self,
        X: Any,
        y: Any = None,
        *,
        weights: Any = None,
        frequencies: Any = None,
        offset: Any = None,
        trials: Any = None,
        missing: str = "raise",
    ) -> "Posterior":
        """The posterior after more rows. It equals one fit on all the rows under its own `prior`.

        A default prior stays as it was unless all the rows call for a very different one. A level
        that is new gets a coefficient, under the prior given for its term or else a default.

        A formula's model takes one frame, which holds the response too.
        A Gaussian model also takes `SufficientStatistics`, and never reads its earlier rows again.
        Any other is sampled afresh, on a copy of all the rows.
        """
        family, intercept, execution = self._family, self._has_intercept, self._execution
        side = {"weights": weights, "frequencies": frequencies, "offset": offset, "trials": trials}
        if isinstance(X, SufficientStatistics):
            family.need_statistics()
            more = given_alone(X, y=y, **side)
        else:
            rows = self._further_rows(X, y, missing=missing, adds_levels=True, **side)
            more = summarise(rows, intercept, execution)
            check_within_bases(rows, self.n_rows)
        if family.name == "gaussian":
            earlier = self._statistics
            if not isinstance(X, SufficientStatistics):
                earlier = earlier.with_columns_of(rows.schema)
            data = given_alone(earlier + more.statistics)
            data = data._replace(kept=self._kept + more.kept if self._kept and more.kept else ())
        else:
            old = self._whole("update").mapped(partial(with_columns_of, schema=rows.schema))
            data = summarise(_joined(old, rows), intercept, execution)
        prior = self._prior_after(data)
        return self._of(data, family, prior, intercept, self._plan, execution, self._asked)

    def _prior_after(self, data: Summarised) -> Prior | NormalInverseGamma:
        prior, names = self.prior, self._schema.names
        if not isinstance(prior, Prior) or not (self._asked or names != data.statistics.names):
            return prior
        new = resolved(
            self._asked or prior, data, self._family, self._has_intercept, self._execution
        )
        return (
            new
            if self._asked == "evidence"
            else after_update(prior, names, new, data, self._family)
        )

    @property
    def plot(self) -> "PosteriorPlots":
        """The plots of this posterior, such as `plot.fit()` and `plot.trace()`."""
        from credibly.plot.plots import PosteriorPlots

        return PosteriorPlots(self)

    def to_arviz(self, *, pointwise: bool | None = None) -> Any:
        """The draws for ArviZ: an `InferenceData` before its version 1, and a `DataTree` since.

        The variables are `intercept`, `coef` along the dimension `term`, and any auxiliaries.
        `pointwise` adds each row's response, log-likelihood and predictions under its name, for
        ArviZ's `loo` and predictive plots. By default it does so up to 50 million draws times rows.
        """
        from credibly.interop.arviz import from_posterior

        return from_posterior(self, pointwise)

    def _tabulate(
        self, title: str, level: float, headings: list[str], first: list[str], last: list[str]
    ) -> Summary:
        """The summary with its priors. Their notes go between `first` and `last`."""
        cells, prior = self._cells(level), self.prior
        headings = ["mean", "sd", *interval_headings(level), *headings]
        if isinstance(prior, NormalInverseGamma):
            return self._table(title, headings, cells, [*first, f"prior {prior!r}", *last])
        names, notes = self._schema.names, []
        shown = [repr(one) for one in prior.for_columns(names, self._has_intercept)]
        if isinstance(prior.coef, Dirichlet):
            shown = ["Dirichlet"] * len(names)
            notes.append(f"The coefficients sum to one, under {prior.coef!r}.")
        if self._has_intercept:
            shown.insert(0, repr(prior.intercept) + " *" * bool(prior.intercept_at))
        if prior.intercept_at:
            point = ", ".join(f"{value:.6g}" for value in prior.origin(names)[:8])
            what = {"log": "log mean", "logit": "log-odds"}.get(
                self._family.link.name, "mean response"
            )
            notes.append(
                f"* This prior is on the {what} at X = [{point}{', ...' * (len(names) > 8)}]."
            )
        if prior.penalty is not None:
            notes.append(
                f"The prior's penalty also restrains {counted(len(prior.penalty), 'combination')} "
                "of these parameters."
            )
        for name in self._family.auxiliaries:
            if isinstance(given := getattr(prior, name), float):
                notes.append(f"{name} is known to be {given:.6g}")
            else:
                shown.append(repr(given))
        cells = [[*row, text] for row, text in zip(cells, shown, strict=True)]
        return self._table(title, [*headings, "prior"], cells, [*first, *notes, *last])


def _joined(first: RowSet, second: RowSet) -> RowSet:
    if isinstance(first, Rows) and isinstance(second, Rows):
        return first.followed_by(second)
    from credibly.interop.dask.partitions import Partitions

    return Partitions.joined(first, second)
