"""What a prior expects of the data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from credibly.data.rows import NewRows, Rows
from credibly.distributions.base import Delegating, Distribution
from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.errors import counted
from credibly.model.prior import Prior
from credibly.numeric import Array, Generator, read_only
from credibly.plot.simulations import PriorPlots
from credibly.prediction.classes import ClassResponse, class_values
from credibly.prediction.draws import Draws


@dataclass(frozen=True, eq=False, repr=False)
class PriorPredictive(Delegating):
    """The distribution of each row's response before any is seen, mixed over draws from the prior.

    Make one with `credibly.prior_predictive`.

    Examples
    --------
    >>> import credibly as cr
    >>> prior = cr.Prior(intercept=cr.Normal(0, 1), coef=cr.Normal(0, 1))
    >>> expected = cr.prior_predictive([0, 1], family="binomial", prior=prior, seed=0)
    >>> expected.mean.round(1)
    array([0.5, 0.5])
    """

    prior: Prior | NormalInverseGamma
    """With its defaults filled in."""
    names: tuple[str, ...]
    parameters: Array
    """The draws from the prior, as draws by `names`."""
    _draws: Draws
    _rows: Rows
    _seed: int

    @cached_property
    def draws(self) -> Array:
        """A whole data set from each draw of the parameters, as draws by rows."""
        generator = np.random.default_rng([self._seed, 1])
        return read_only(self._as_shown(self._draws.data_sets(self._new_rows, generator)))

    def _as_shown(self, responses: Array) -> Array:
        classes = self._rows.schema.classes
        return responses if classes is None else class_values(classes)[responses.astype(np.intp)]

    @property
    def plot(self) -> PriorPlots:
        """`plot.curves()` and `plot.responses()`."""
        return PriorPlots(self._draws, self._rows)

    def logpmf(self, x: ArrayLike) -> Any:
        """For counts, the logarithm of their probability."""
        return self.logpdf(x)

    @cached_property
    def _new_rows(self) -> NewRows:
        return self._rows.as_new(slice(None))

    @cached_property
    def _inner(self) -> Distribution:
        if (classes := self._rows.schema.classes) is not None:
            return ClassResponse(self._draws.expected(self._new_rows), classes, self._data_sets)
        return self._draws.predictive(self._new_rows, self._new_rows.noise(), True)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return (len(self._rows),)

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        return self._as_shown(self._data_sets(size[0], generator))

    def _data_sets(self, count: int, generator: Generator) -> Array:
        return self._draws.resampled(generator, count).data_sets(self._new_rows, generator)

    def __repr__(self) -> str:
        size = f"{counted(len(self._rows), 'row')}, {counted(len(self.parameters), 'draw')}"
        return f"<PriorPredictive of {size}>"
