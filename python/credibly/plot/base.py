"""The base of a regression's plots."""

from typing import TYPE_CHECKING

from credibly.options import position

if TYPE_CHECKING:
    from credibly.results.base import Result


class RegressionPlots:
    def __init__(self, result: "Result") -> None:
        self._result = result

    def _column(self, predictor: str | int) -> int:
        return position(predictor, self._result.model.schema.given.names, "predictor")
