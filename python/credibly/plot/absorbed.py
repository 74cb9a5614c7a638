"""The plots of a fit with absorbed factors. Those that predict from the coefficients refuse."""

from typing import TYPE_CHECKING

from credibly.data.rows import MAX_REPEATED_ROWS
from credibly.errors import UndefinedError
from credibly.plot.canvas import Axes
from credibly.plot.plots import FitPlots
from credibly.prediction.influence import Influence

if TYPE_CHECKING:
    from credibly.results.absorbed import AbsorbedFit


class AbsorbedPlots(FitPlots):
    _result: "AbsorbedFit"

    @property
    def _influence(self) -> Influence:
        rows, set_aside = self._result._training("The plot")
        rows = rows.leaving_out(set_aside).repeated(MAX_REPEATED_ROWS)
        return Influence(self._result._predictor(), rows)

    def leverage(self, *, ax: "Axes | None" = None) -> Axes:
        """A fit with absorbed factors has no such plot."""
        raise UndefinedError(
            "There is no plot of leverage beside absorb=. Least squares has the numbers, as "
            "leverage and cooks_distance."
        )
