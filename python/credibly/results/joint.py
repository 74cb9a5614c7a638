"""What a regression's posterior shares with the draws of any density."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from credibly.distributions.base import Distribution, read_parameter
from credibly.errors import ConvergenceError, InputError, UndefinedError, abridged
from credibly.numeric import Array
from credibly.options import fraction, whole_number
from credibly.results.diagnostics import Diagnostics
from credibly.results.summary import (
    Columns,
    interval_columns,
    numbers,
)
from credibly.results.table import Table
from credibly.types import Numbers


class _Unambiguous(dict[str, Array]):
    """Draws by name. `refuse` explains a name that is absent or shared."""

    def __init__(self, refuse: Callable[[str], Any], draws: dict[str, Array]) -> None:
        super().__init__(draws)
        self._refuse = refuse

    def __missing__(self, name: str) -> Any:
        self._refuse(str(name))


class JointPosterior(ABC):
    """A joint distribution of named parameters."""

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def method(self) -> str:
        """What made it: "exact", "metropolis", "nuts", "gibbs", "laplace" or "variational"."""

    @property
    @abstractmethod
    def mean(self) -> Array:
        """The means. One that diverges is infinite."""

    @property
    @abstractmethod
    def sd(self) -> Array:
        """The standard deviations. NaN for a column that was left out."""

    @property
    @abstractmethod
    def cov(self) -> Array:
        """The covariance matrix."""

    @property
    @abstractmethod
    def map(self) -> Array:
        """The joint mode of the parameters as they are named, with no change of variables."""

    @property
    @abstractmethod
    def draws(self) -> Array:
        """Of shape (chain, draw, parameter)."""

    @property
    @abstractmethod
    def diagnostics(self) -> Diagnostics:
        """R-hat, effective sample sizes and Monte Carlo errors of the draws, and what made them."""

    @abstractmethod
    def _marginal(self, index: int) -> Distribution: ...

    @property
    def present(self) -> list[int]:
        """The positions of the parameters that were not left out."""
        return list(range(len(self.names)))

    def _each(self, function: Callable[[Distribution], Any], shape: tuple[int, ...]) -> Array:
        found = np.full((len(self.names), *shape), np.nan)
        for index in self.present:
            found[index] = function(self._marginal(index))
        return found

    def position(self, parameter: str | int) -> int:
        """Where a parameter that was not left out is in `names`."""
        if isinstance(parameter, str):
            if self.names.count(parameter) != 1:
                raise InputError(f"{parameter!r} must name exactly one of {abridged(self.names)}.")
            parameter = self.names.index(parameter)
        index = whole_number("parameter", parameter, least=0, most=len(self.names) - 1)
        if index not in self.present:
            raise UndefinedError(f"{self.names[index]!r} was left out, so it has no posterior.")
        return index

    def _by_name(self) -> Any:
        table = self.draws.reshape(-1, len(self.names))
        counts = Counter(self.names)
        pairs = zip(self.names, table.T, strict=True)
        return _Unambiguous(self.position, {name: one for name, one in pairs if counts[name] == 1})

    def marginal(self, parameter: str | int) -> Distribution:
        """The distribution of one parameter.

        Parameters
        ----------
        parameter : str or int
            Its name, or its position in `names`.

        Returns
        -------
        Distribution

        Examples
        --------
        >>> import credibly as cr
        >>> table = {"hours": [1, 2, 3, 4, 5, 6], "score": [52, 55, 61, 64, 70, 71]}
        >>> post = cr.posterior("score ~ hours", table, seed=0)
        >>> post.marginal("hours").interval(0.5).round(1)
        array([3.8, 4.3])
        """
        return self._marginal(self.position(parameter))

    @property
    def median(self) -> Array:
        """The medians, which exist however heavy the tails are."""
        return self._each(lambda one: one.quantile(0.5), ())

    def interval(self, level: float = 0.95) -> Array:
        """Equal-tailed credible intervals.

        Parameters
        ----------
        level : float
            The probability inside each interval.

        Returns
        -------
        ndarray
            The lower and upper end for each parameter, of shape (k, 2).
        """
        return self._each(lambda one: one.interval(level), (2,))

    def hdi(self, level: float = 0.95) -> Array:
        """Highest-density intervals: the shortest that hold `level`.

        Parameters
        ----------
        level : float
            The probability inside each interval.

        Returns
        -------
        ndarray
            The lower and upper end for each parameter, of shape (k, 2).
        """
        fraction("level", level)
        return self._each(lambda one: one.hdi(level), (2,))

    def probability(
        self,
        event: str | int | Callable[[Any], Any],
        *,
        above: float | None = None,
        below: float | None = None,
    ) -> float:
        """The probability that a parameter is `above` one value, `below` one, or between both.

        Parameters
        ----------
        event : str, int or function
            The parameter. It may instead be a function from a dict of each parameter's draws to
            whether the event holds in each, as in `lambda p: p["a"] > p["b"]`.
        above, below : float, optional
            A parameter needs at least one, and a function takes neither.

        Returns
        -------
        float

        Examples
        --------
        >>> import credibly as cr
        >>> table = {"hours": [1, 2, 3, 4, 5, 6], "score": [52, 55, 61, 64, 70, 71]}
        >>> post = cr.posterior("score ~ hours", table, seed=0)
        >>> round(post.probability("hours", above=3, below=5), 2)
        0.95
        """
        if callable(event) != (above is None and below is None):
            raise InputError(
                'Give a parameter and a limit, as in probability("x0", above=0), or one function.'
            )
        if callable(event):
            holds = np.asarray(event(self._by_name()))
            if holds.dtype != bool or holds.shape != (self.draws[..., 0].size,):
                raise InputError("The function must return one True or False for each draw.")
            return float(holds.mean())
        marginal = self.marginal(event)
        low = 0.0 if above is None else marginal.cdf(read_parameter(above, "above", False))
        high: Numbers = 1.0
        if below is not None:
            high = marginal.cdf(np.nextafter(read_parameter(below, "below", False), -np.inf))
        return float(max(high - low, 0.0))

    def table(self, level: float = 0.95) -> Table:
        """A row for each parameter.

        Parameters
        ----------
        level : float
            The probability inside each interval.

        Returns
        -------
        Table
            `parameter`, `mean`, `sd`, `lower` and `upper`.
        """
        low, high = self.interval(level).T
        columns = {"mean": self.mean, "sd": self.sd, "lower": low, "upper": high}
        return Table({"parameter": np.array(self.names, object)} | columns)

    def _moment_columns(self, level: float) -> Columns:
        ends = interval_columns(level, self.interval(level), self.sd)
        return {"mean": numbers(self.mean, self.sd), "sd": numbers(self.sd), **ends}

    def _need_convergence(self, quantity: str) -> None:
        if not self.diagnostics.converged:
            raise UndefinedError(
                f"There is no {quantity} from draws that failed their check: "
                f"{self.diagnostics.failure}."
            )

    def require_convergence(self, remedy: str, only: str | None = None) -> None:
        """Raise `ConvergenceError` unless the diagnostics pass. `remedy` is for a hard
        distribution, and `only` stands in for any remedy that calls for another sampler."""
        diagnostics = self.diagnostics
        if not diagnostics.converged:
            subject = "The chains did not converge"
            if diagnostics.is_approximate:
                subject = "The approximation is poor"
            raise ConvergenceError(
                f"{subject}: {diagnostics.failure}. {diagnostics.remedy(remedy, only)} "
                "The draws are on the error's .result, which check=False returns.",
                self,
            )
