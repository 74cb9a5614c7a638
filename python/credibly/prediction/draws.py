"""Draws of a regression's parameters, and the responses that they imply."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from credibly import _core
from credibly.data.rows import NewRows
from credibly.distributions.base import Distribution, check_draw_count
from credibly.distributions.discrete import Binomial
from credibly.execution import Execution
from credibly.model.family import Family
from credibly.numeric import Array, Generator
from credibly.prediction.mixtures import Mixture, mixed, partly_unknown


def copied(rows: NewRows) -> NewRows:
    """The caller's arrays may change before a distribution is used."""
    arrays = [None if one is None else one.copy() for one in rows[:-1]]
    grouped = rows.grouped and tuple(one.take(np.arange(len(rows.x))) for one in rows.grouped)
    return NewRows._make([*arrays, grouped])


def mean_response(mixture: Mixture) -> Array:
    """Over draws. With several classes, it is the probabilities as rows by classes."""
    found, count = _core.mean_response(mixture), mixture.family.class_count
    return found.reshape(-1, count) if count else found


def totals(mixture: Mixture, weightings: Array, of_slopes: bool) -> Array:
    """Weighted sums of the rows' means for one trial, or else of their slopes by the linear
    predictor. There is a row of `weightings` for each sum. They come by weighting, class and draw.
    """
    found = _core.totals(mixture, np.ascontiguousarray(weightings), of_slopes)
    return found.reshape(len(mixture.linear.draws), -1, len(weightings)).T


class LinearDraws(NamedTuple):
    """The linear predictor of some rows in each draw."""

    draws: "Draws"
    x: Array
    offset: Array | None
    effects: list[Any] | None = None
    """Groups' rows, each with the draws of its levels' effects."""
    unseen: list[Any] | None = None
    """Groups' rows, each with the draws of its factor, for a mean over its unseen levels."""

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return (len(self.x),)


@dataclass(frozen=True, eq=False)
class Draws:
    coefficients: Array
    """For each draw and linear predictor in turn: its value at `origin`, and its coefficients."""
    origin: Array
    auxiliaries: Mapping[str, Array]
    family: Family
    execution: Execution

    def __post_init__(self) -> None:
        for name in "coefficients", "origin":
            object.__setattr__(self, name, np.ascontiguousarray(getattr(self, name)))

    def __len__(self) -> int:
        return len(self.coefficients)

    def take(self, picks: Any) -> Self:
        auxiliaries = {name: values[picks] for name, values in self.auxiliaries.items()}
        return replace(self, coefficients=self.coefficients[picks], auxiliaries=auxiliaries)

    def resampled(self, generator: Generator, count: int) -> Self:
        return self.take(generator.integers(len(self), size=count))

    def at(self, rows: NewRows, jointly: bool = False) -> Mixture:
        """`jointly` asks that the rows also be right together, within each draw."""
        table = np.transpose([*self.auxiliaries.values()]) if self.auxiliaries else np.empty((1, 0))
        linear = LinearDraws(self, rows.x, rows.offset)
        beside = rows.trials, rows.weights, self.execution
        return Mixture(self.family, linear, table, *beside, classes=rows.classes)

    def expected(self, rows: NewRows) -> Array:
        """The mean response for one trial, averaged over the draws."""
        return mean_response(self.averaged(rows))

    def predictive(self, rows: NewRows, noise: Array, observed: bool) -> Distribution:
        """`noise` is each row's multiple of sigma, or infinity if nothing is known of the row."""
        unknown, is_single = np.isinf(noise), rows.trials is None or np.all(rows.trials <= 1)
        if observed and self.family.support.has_trials and is_single:
            # A mixture of single trials is a single trial.
            count = 1.0 if rows.trials is None else rows.trials
            return partly_unknown(Binomial.computed(count, self.expected(rows)), unknown)
        weights = None
        if observed and self.family.has_precisions:
            weights = np.where(unknown, 1.0, noise) ** -2
        return mixed(self.at(copied(rows._replace(weights=weights))), observed, unknown)

    def means(self, rows: NewRows) -> Array:
        """The mean responses, as draws by rows."""
        return self._table(rows, None, None)

    def averaged(self, rows: NewRows) -> Mixture:
        """For means, which are over the population of any level that is unseen."""
        return self.at(rows)

    def log_likelihoods(self, rows: NewRows, y: Array) -> Array:
        """Of the responses `y` with the rows' weights, as draws by rows."""
        return self._table(rows.scored(), None, np.array(y, dtype=np.float64, ndmin=2))

    def log_densities(self, rows: NewRows, y: Array, log_factors: Array | None = None) -> Array:
        """The log of the mean of those, each times any factor, and then its Monte Carlo error."""
        table = np.array(y, dtype=np.float64, ndmin=2)
        return np.transpose(_core.log_densities(self.at(rows.scored()), table, log_factors)[0])

    def data_sets(self, rows: NewRows, generator: Generator) -> Array:
        """A whole data set from each draw, as draws by rows."""
        return self._table(rows, int(generator.integers(2**63)), None)

    def _table(self, rows: NewRows, seed: int | None, y: Array | None) -> Array:
        if not len(self):
            return np.empty((0, len(rows.x)))
        check_draw_count(len(self) * len(rows.x))
        return _core.tabulate(self.at(rows, True), seed, y)
