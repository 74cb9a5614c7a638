"""Posterior predictive checks: whether the data look like data that the model makes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from credibly.data.options import tail_probability
from credibly.distributions.empirical import moments
from credibly.errors import InputError, counted
from credibly.numeric import Array
from credibly.results.summary import Summary, interval_headings, number, probability

Statistic = Callable[[Array], Any]


def _skewness(y: Array) -> Any:
    mean, sd = moments(y)
    return np.mean(((y - mean) / sd) ** 3) if sd else 0.0


STATISTICS: dict[str, Statistic] = {
    "mean": np.mean,
    "sd": lambda y: float(moments(y)[1]),
    "skewness": _skewness,
    "min": np.min,
    "max": np.max,
    "share of zeros": lambda y: np.mean(y == 0),
}


def read_statistics(given: Any, discrete: bool, binary: bool) -> Mapping[str, Statistic]:
    if given is None:
        usual = ["sd", "max", "share of zeros"] if discrete else ["sd", "skewness", "min", "max"]
        return {name: STATISTICS[name] for name in ["mean", *usual * (not binary)]}
    named = {getattr(given, "__name__", "statistic"): given} if callable(given) else given
    if not (isinstance(named, Mapping) and named and all(map(callable, named.values()))):
        raise InputError(
            "statistics must be a function of the responses, or a dict of them by name."
        )
    return {str(name): function for name, function in named.items()}


def measure(statistics: Mapping[str, Statistic], y: Array) -> list[float]:
    values = [function(y.copy()) for function in statistics.values()]
    for name, value in zip(statistics, values, strict=True):
        if not (isinstance(value, Real | np.bool_) and np.isfinite(float(value))):
            raise InputError(
                f"The statistic {name!r} must give one finite number, not {value!r:.80}."
            )
    return [float(value) for value in values]


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck:
    names: tuple[str, ...]
    observed: Array
    """Each statistic of the real responses."""
    replicated: Array
    """Each statistic of each simulated data set, as data sets by statistics."""

    @property
    def pvalues(self) -> Array:
        """The share of simulations above the data, and half the ties. Near 0 or 1 is a misfit."""
        return np.asarray(
            np.mean(
                (self.replicated > self.observed) + 0.5 * (self.replicated == self.observed), axis=0
            )
        )

    def summary(self, level: float = 0.95) -> Summary:
        tail = tail_probability(level)
        ends = np.quantile(self.replicated, [tail, 0.5, 1 - tail], axis=0).T
        rows = [
            [
                name,
                *(number(value, (high - low) / 4) for value in (seen, middle, low, high)),
                probability(share),
            ]
            for name, seen, (low, middle, high), share in zip(
                self.names, self.observed, ends, self.pvalues, strict=True
            )
        ]
        title = f"Posterior predictive check: {counted(len(self.replicated), 'simulated data set')}"
        headings = ["", "observed", "simulated", *interval_headings(level), "P(above)"]
        return Summary(
            title,
            headings,
            rows,
            ["A probability near 0 or 1 shows a feature that the model misses."],
        )

    def __repr__(self) -> str:
        return str(self.summary())
