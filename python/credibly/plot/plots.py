"""The plots of a regression."""

from typing import TYPE_CHECKING

from credibly.errors import InputError
from credibly.inputs.options import whole_number
from credibly.plot.descent import draw_history, draw_path
from credibly.plot.response import draw_response

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from credibly.results.base import Result
    from credibly.results.fit import Fit


def position(chosen: str | int, names: tuple[str, ...], noun: str) -> int:
    """Where a name or an index is among `names`."""
    if not names:
        raise InputError(f"The model has no {noun} to plot.")
    if not isinstance(chosen, str):
        return whole_number(noun, chosen, least=0, most=len(names) - 1)
    if chosen not in names:
        raise InputError(f"There is no {noun} {chosen!r}. They are {names!r:.300}.")
    return names.index(chosen)


class Plots:
    """Each plot draws on `ax`, or on a new figure, and returns the axes."""

    def __init__(self, result: "Result") -> None:
        self._result = result

    def fit(
        self,
        predictor: str | int = 0,
        *,
        level: float = 0.95,
        span: tuple[float, float] | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """The data, the fitted line, and bands for the mean and for a new observation.

        Other predictors are held at their means. For a continuous response, the points are moved
        along the fit to match, and any offset is subtracted.

        Parameters
        ----------
        predictor : str or int
            The column on the horizontal axis, by name or position.
        level : float
            The probability of each band.
        span : (float, float), optional
            Where to draw the line. By default, a little beyond the data.
        """
        column = position(predictor, self._result._schema.names, "predictor")
        return draw_response(self._result, column, level, span, ax)


class FitPlots(Plots):
    """The plots of a point estimate. `label` names its line in a legend."""

    _result: "Fit"

    def history(self, *, label: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """The cost after each epoch or step."""
        return draw_history(self._result, ax, label)

    def path(
        self,
        x: str | int | None = None,
        y: str | int | None = None,
        *,
        contours: bool = True,
        label: str | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """The path of gradient descent through two parameters, on the contours of the cost.

        By default they are the last two. For the contours, the other coefficients keep their
        final values. It needs `GradientDescent(keep_path=True)`.
        """
        names = self._result.names
        first = position(max(len(names) - 2, 0) if x is None else x, names, "parameter")
        second = position(len(names) - 1 if y is None else y, names, "parameter")
        return draw_path(self._result, (first, second), ax, label, contours)
