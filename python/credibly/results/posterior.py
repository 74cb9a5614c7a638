"""The result of Bayesian regression."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from credibly.distributions.prior import NormalInverseGamma, Prior
from credibly.distributions.proportions import Dirichlet
from credibly.execution import Execution
from credibly.families.base import Family
from credibly.gaussian.statistics import SufficientStatistics, Summarised, given_alone, summarise
from credibly.inputs.kept import KeptRows
from credibly.inputs.rows import read_rows
from credibly.plot.plots import PosteriorPlots
from credibly.results.base import Result
from credibly.results.beliefs import Beliefs
from credibly.results.summary import Summary, interval_headings
from credibly.sampling.plan import Plan


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Result, Beliefs):
    """The distribution of a regression's parameters. Make one with `credibly.posterior`."""

    prior: Prior | NormalInverseGamma
    """The prior, with its defaults filled in. It can be given to another fit."""
    _plan: Plan
    _noun: ClassVar[str] = "Posterior"

    @classmethod
    @abstractmethod
    def _of(
        cls,
        data: Summarised,
        kept: tuple[KeptRows, ...],
        family: Family,
        prior: Prior | NormalInverseGamma,
        intercept: bool,
        plan: Plan,
        execution: Execution,
    ) -> "Posterior":
        """`prior` leaves nothing unset. Unless the family is Gaussian, `kept` is one batch."""

    @property
    @abstractmethod
    def log_evidence(self) -> float:
        """The logarithm of the marginal likelihood of all rows so far."""

    @cached_property
    def _present(self) -> list[int]:
        return [j for j in range(len(self.names)) if j - self._has_intercept not in self.aliased]

    def update(
        self,
        X: Any,
        y: Any = None,
        *,
        weights: Any = None,
        offset: Any = None,
        trials: Any = None,
        missing: str = "raise",
    ) -> "Posterior":
        """The posterior after more rows. It equals one fit on all the rows under `prior`.

        A Gaussian model also takes `SufficientStatistics`, and never reads its earlier rows again.
        Any other is sampled afresh, on a copy of all the rows.
        """
        family, intercept, execution = self._family, self._has_intercept, self._execution
        side = {"weights": weights, "offset": offset} | family.trial_argument(trials)
        if isinstance(X, SufficientStatistics):
            more = given_alone(X, family.name, y=y, **side)
        else:
            rows = read_rows(X, y, missing, self._schema, self._schema.classes is not None, **side)
            rows = family.prepared_like(rows, self._schema)
            more = summarise(rows, intercept, execution)
        if family.name == "gaussian":
            data = given_alone(self._statistics + more.statistics, family.name)
            kept = self._kept + more.kept if self._kept and more.kept else ()
        else:
            data = summarise(self._kept[0].get("update").followed_by(rows), intercept, execution)
            kept = data.kept
        return self._of(data, kept, family, self.prior, intercept, self._plan, execution)

    @property
    def plot(self) -> PosteriorPlots:
        """The plots of this posterior, such as `plot.fit()` and `plot.trace()`."""
        return PosteriorPlots(self)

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
        for name in self._family.auxiliaries:
            if isinstance(given := getattr(prior, name), float):
                notes.append(f"{name} is known to be {given:.6g}")
            else:
                shown.append(repr(given))
        cells = [[*row, text] for row, text in zip(cells, shown, strict=True)]
        return self._table(title, [*headings, "prior"], cells, [*first, *notes, *last])
