"""What a result says of the responses in some new rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from credibly.data.rows import NewRows
from credibly.data.statistics import TrainingData
from credibly.distributions.base import Delegating, Distribution
from credibly.distributions.discrete import Discrete
from credibly.numeric import Array, Generator
from credibly.prediction.classes import ByClass, ClassResponse
from credibly.prediction.draws import copied
from credibly.prediction.predictor import Predictor
from credibly.tables.arrays import COPIED_BYTES


@dataclass(frozen=True, eq=False, repr=False)
class Predictive(Delegating):
    """A distribution for each row. In a sample, the rows share each draw of the parameters."""

    _marginals: Distribution
    _predictor: Predictor
    _rows: TrainingData
    _unknown: NDArray[np.bool_]
    """The rows that depend on a coefficient that the data do not fix."""
    _observed: bool
    _class: int | None = None
    """The one whose probability it describes."""

    @staticmethod
    def of(
        marginals: Distribution, predictor: Predictor, new: NewRows, noise: Array, observed: bool
    ) -> "Predictive":
        rows = new.with_response(predictor.model.schema, noise)
        rows = rows.copied() if rows.x.nbytes <= COPIED_BYTES else rows
        kind = CountPredictive if isinstance(marginals, Discrete) else Predictive
        kept = TrainingData.of(rows, predictor.model.execution)
        return kind(marginals, predictor, kept, np.isinf(noise), observed)

    @property
    def _inner(self) -> Distribution:
        return self._marginals

    def logpdf(self, x: Any) -> Any:
        return self._marginals.logpdf(x)

    def interval(self, level: float = 0.95) -> Array:
        return self._marginals.interval(level)

    def _mode(self) -> Any:
        return self._marginals.map

    def _new_rows(self, purpose: str) -> NewRows:
        rows = self._rows.get(purpose, "new rows").as_new(slice(None))
        return rows if self._class is None else rows.of_class(self._class)

    def _mean(self) -> Any:
        if self._predictor.has_better_means:
            return self._predictor.predicted(self._new_rows("their mean"))
        if not self._unknown.any():
            return self._marginals.mean
        means = self._predictor.predicted(self._new_rows("their mean"))
        return np.where(self._unknown, means, self._marginals.mean)

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        found = self._predictor.sampled(
            self._new_rows("sample"), size[0], generator, self._observed
        )
        found[:, self._unknown] = np.nan
        return found

    def __getattr__(self, name: str) -> Any:
        """The parameters of a named distribution, such as a Student-t's `df`."""
        if name.startswith("_") or name not in getattr(self._marginals, "parameters", {}):
            raise AttributeError(name)
        return getattr(self._marginals, name)

    def __repr__(self) -> str:
        return repr(self._marginals)


class CountPredictive(Predictive, Discrete):
    pass


def of_classes(predictor: Predictor, rows: NewRows, noise: Array, observed: bool) -> Distribution:
    """Of a new row's class if that is `observed`, and otherwise of the classes' probabilities."""
    classes, means = predictor.model.schema.classes or (), predictor.predicted(rows)
    if observed:
        return ClassResponse(means, classes, partial(predictor.simulated, copied(rows)))
    each = [predictor.marginals(rows.of_class(k), noise, False) for k in range(len(classes))]
    first = Predictive.of(each[0], predictor, rows, noise, False)
    return ByClass(
        tuple(replace(first, _marginals=one, _class=k) for k, one in enumerate(each)), means
    )
