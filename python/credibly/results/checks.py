"""Posterior predictive checks: whether the data look like data that the model makes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np

from credibly import _core
from credibly.errors import InputError, counted
from credibly.execution import Execution
from credibly.model.model import Model
from credibly.numeric import Array
from credibly.options import tail_probability
from credibly.prediction.classes import class_labels
from credibly.results.summary import (
    Columns,
    ShownAsSummary,
    Summary,
    interval_columns,
    numbers,
    probability,
)

Statistic = Callable[[Array], Any]


# What the core's `describe` gives.
DESCRIBED = ("mean", "sd", "skewness", "min", "max", "share of zeros")


def _share(position: int, y: Array) -> float:
    return float(np.mean(y == position))


def _of_labels(function: Statistic, model: Model, y: Array) -> Any:
    return function(class_labels(model.schema.classes or (), y))


@dataclass(frozen=True)
class Statistics:
    """The user's own functions or, with none, some of those that the core computes."""

    names: tuple[str, ...]
    functions: tuple[Statistic, ...] = ()

    @classmethod
    def read(cls, given: Any, model: Model) -> "Statistics":
        if given is None:
            return cls._default(model)
        named = {getattr(given, "__name__", "statistic"): given} if callable(given) else given
        if not (isinstance(named, Mapping) and named and all(map(callable, named.values()))):
            raise InputError(
                "statistics must be a function of the responses, or a dict of them by name."
            )
        functions = tuple(named.values())
        if model.family.class_count:
            functions = tuple(partial(_of_labels, one, model) for one in functions)
        return cls(tuple(map(str, named)), functions)

    @classmethod
    def _default(cls, model: Model) -> "Statistics":
        if model.family.class_count:
            each = enumerate(model.schema.classes or ())
            shares = {f"share of {label}": partial(_share, k) for k, label in each}
            return cls(tuple(shares), tuple(shares.values()))
        has_zeros = model.family.support.has_zeros
        others = ("max", "share of zeros") if has_zeros else ("skewness", "min", "max")
        return cls(("mean",) if model.schema.classes else ("mean", "sd", *others))

    def of(self, data_sets: Array, execution: Execution) -> Array:
        """As data sets by statistics."""
        if self.functions:
            table = [[function(y.copy()) for function in self.functions] for y in data_sets]
        else:
            columns = [DESCRIBED.index(name) for name in self.names]
            table = _core.describe(data_sets, execution)[:, columns].tolist()
        for values in table:
            for name, value in zip(self.names, values, strict=True):
                if not (isinstance(value, float | Real | np.bool_) and isfinite(value)):
                    raise InputError(
                        f"The statistic {name!r} must give one finite number, not {value!r:.80}."
                    )
        return np.array(table, dtype=np.float64)


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(ShownAsSummary):
    """Statistics of the data beside those of simulated data sets.

    Make one with `Posterior.predictive_check`.

    Examples
    --------
    >>> import credibly as cr
    >>> table = {"hours": [1, 2, 3, 4, 5, 6], "score": [52, 55, 61, 64, 70, 71]}
    >>> post = cr.posterior("score ~ hours", table, seed=0)
    >>> check = post.predictive_check({"range": lambda y: y.max() - y.min()}, seed=0)
    >>> check.observed
    array([19.])
    >>> check.replicated.shape
    (1000, 1)
    """

    names: tuple[str, ...]
    observed: Array
    """Each statistic of the real responses."""
    replicated: Array
    """Each statistic of each simulated data set, as data sets by statistics."""

    @property
    def pvalues(self) -> Array:
        """The share of simulations above the data, and half the ties. Near 0 or 1 is a misfit."""
        above, ties = self.replicated > self.observed, self.replicated == self.observed
        return np.asarray(np.mean(above + 0.5 * ties, axis=0))

    def summary(self, level: float = 0.95) -> Summary:
        """A table of the statistics.

        Parameters
        ----------
        level : float
            The probability inside each interval.

        Returns
        -------
        Summary
            Text, which a notebook shows as a table.
        """
        tail = tail_probability(level)
        ends = np.quantile(self.replicated, [tail, 1 - tail], axis=0).T
        sds = np.ptp(ends, axis=1) / 4
        columns: Columns = {"": self.names, "observed": numbers(self.observed, sds)}
        columns["simulated"] = numbers(np.median(self.replicated, axis=0), sds)
        columns |= interval_columns(level, ends, sds)
        columns["P(above)"] = list(map(probability, self.pvalues))
        title = f"Posterior predictive check: {counted(len(self.replicated), 'simulated data set')}"
        note = "A probability near 0 or 1 shows a feature that the model misses."
        return Summary(title, columns, [note])
