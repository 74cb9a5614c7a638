"""How each training row sits against the model, at its point estimates or posterior means."""

from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from credibly import _core
from credibly.data.rows import MAX_REPEATED_ROWS, Rows
from credibly.errors import UndefinedError
from credibly.model.family import Family
from credibly.model.model import Model
from credibly.numeric import Array
from credibly.prediction.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Influence:
    """Its arrays cover the rows that count, whose positions are `index`."""

    predictor: Predictor
    rows: Rows

    @classmethod
    def of(cls, model: Model, predictor: Predictor) -> "Influence":
        return cls(predictor, model.rows("The plot").repeated(MAX_REPEATED_ROWS))

    @property
    def family(self) -> Family:
        return self.predictor.model.family

    @cached_property
    def index(self) -> Any:
        return np.flatnonzero(self.rows.mask)

    def measure(self, name: str, uniforms: Array | None = None) -> Array:
        """The "fitted" means of one trial, the "residuals" at weight one, or the "pearson" ones."""
        own = self.predictor
        held: Any = SimpleNamespace(
            model=own.model, lines=own.lines, auxiliaries=[*own.auxiliaries.values()]
        )
        try:
            return _core.influence(name, held, self.rows, uniforms)
        except _core.Refused:
            raise UndefinedError("The fit is exact, so its residuals have no scale.") from None
        except _core.NotFinite:
            self.rows.explain_failure()

    @property
    def scores(self) -> Array:
        """Quantile residuals (Dunn and Smyth, 1996): standard Normal, if the model is right."""
        return self.measure("quantile_residuals", np.random.default_rng(0).random(len(self.index)))

    @property
    def leverage(self) -> Array:
        """The hat values of the rows under their Fisher information. A prior plays no part."""
        self.predictor.model.check_width()
        return self.measure("leverage")
