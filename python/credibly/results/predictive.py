"""What a result says of the responses in some new rows."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from credibly.data.columns import COPIED_BYTES
from credibly.data.rows import NewRows, Rows
from credibly.data.training import TrainingData
from credibly.distributions.base import Delegating, Distribution
from credibly.distributions.discrete import Discrete
from credibly.numeric import Array, Generator

if TYPE_CHECKING:
    from credibly.results.base import Result


@dataclass(frozen=True, eq=False, repr=False)
class Predictive(Delegating):
    """A distribution for each row. In a sample, the rows share each draw of the parameters."""

    _marginals: Distribution
    _result: "Result"
    _rows: TrainingData
    _unknown: NDArray[np.bool_]
    """The rows that depend on a coefficient that the data do not fix."""
    _observed: bool

    @staticmethod
    def of(result: "Result", new: NewRows, noise: Array, observed: bool) -> "Predictive":
        marginals = result._predictive(new, noise, observed)
        rows = Rows(result._schema, new.x, noise, new.weights, new.offset, new.trials)
        rows = rows.copied() if rows.x.nbytes <= COPIED_BYTES else rows
        kind = CountPredictive if isinstance(marginals, Discrete) else Predictive
        return kind(
            marginals, result, TrainingData.of(rows, result._execution), np.isinf(noise), observed
        )

    @property
    def _inner(self) -> Distribution:
        return self._marginals

    def logpdf(self, x: Any) -> Any:
        return self._marginals.logpdf(x)

    def _mode(self) -> Any:
        return self._marginals._mode()

    def _new_rows(self, purpose: str) -> NewRows:
        return self._rows.get(purpose, "new rows").as_new(slice(None))

    def _mean(self) -> Any:
        if not self._unknown.any():
            return self._marginals._mean()
        means = self._result._predicted(self._new_rows("their mean"))
        return np.where(self._unknown, means, self._marginals._mean())

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        rows, picks = self._new_rows("sample"), np.arange(size[0])
        draws = self._result._parameter_draws(generator, size[0])
        found = (
            draws.data_sets(rows, picks, generator) if self._observed else draws.means(rows, picks)
        )
        if self._unknown.any():
            return np.where(self._unknown, self._marginals.draw(generator, size), found)
        return found

    def __getattr__(self, name: str) -> Any:
        """The parameters of a named distribution, such as a Student-t's `df`."""
        if name.startswith("_") or name not in getattr(self._marginals, "_parameters", dict)():
            raise AttributeError(name)
        return getattr(self._marginals, name)

    def __getstate__(self) -> dict[str, Any]:
        """A prediction is passed on more freely than the training rows should be."""
        return vars(self) | {"_result": replace(self._result, _kept=())}

    def __repr__(self) -> str:
        return repr(self._marginals)


class CountPredictive(Predictive, Discrete):
    pass
