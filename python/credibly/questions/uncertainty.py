"""Carries a result's uncertainty through any function of its parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.data.rows import NewRows
from credibly.model.sandwich import Sandwich
from credibly.numeric import Array
from credibly.prediction.draws import Draws
from credibly.prediction.estimate import EstimatePredictor
from credibly.questions.estimates import Estimates

# Of a central difference, in standard errors. The function may be a difference itself.
STEP = 1e-3


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """A posterior's draws, or else a fit's estimate and a step to either side along each axis."""

    draws: Draws
    freedom: Callable[[Array], Any] | None
    """As `Estimates` takes it."""
    sandwich: Sandwich | None = None

    @classmethod
    def of(cls, result: Any) -> "Uncertainty":
        predictor = result.predictor
        if not isinstance(predictor, EstimatePredictor):
            return cls(predictor.draws(), None)
        return cls(predictor.stencil(STEP), result.freedom_of, result.sandwich)

    def means(self, rows: NewRows) -> Array:
        """As classes by draws by rows. Any other response has one class."""
        if not (count := self.draws.family.class_count):
            return self.draws.means(rows)[None]
        return np.array([self.draws.means(rows.of_class(k)) for k in range(count)])

    def estimates(
        self, title: str, labels: list[dict[str, str]], values: Any, **more: Any
    ) -> Estimates:
        """`labels` and `values` have a row for each quantity, and `values` a column a draw."""
        values = np.array(values, dtype=np.float64)
        values[np.isinf(values).any(axis=1)] = np.nan
        if self.freedom is not None:
            above, below = np.split(values[:, 1:], 2, axis=1)
            root = (above - below) / (2 * STEP)
            root = root if self.sandwich is None else self.sandwich.marked(root)
            values = np.column_stack([values[:, 0], root])
        columns = {key: [row[key] for row in labels] for key in labels[0]}
        return Estimates(title, columns, values, self.freedom, **more)
