"""The plots that each kind of result offers."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from credibly.data.rows import MAX_REPEATED_ROWS, Rows
from credibly.errors import InputError, UndefinedError
from credibly.numeric import Array
from credibly.options import fixed_seed, fraction, whole_number
from credibly.plot.calibration import draw_calibration
from credibly.plot.descent import draw_history, draw_path
from credibly.plot.draws import draw_densities, draw_pairs, draw_ranks, draw_trace
from credibly.plot.intervals import USUAL_LINES, draw_coefficients, draw_forest
from credibly.plot.residuals import draw_leverage, draw_quantiles, draw_residuals
from credibly.plot.response import draw_effect, draw_response
from credibly.plot.simulations import draw_data_sets, draw_prior_curves
from credibly.prediction.draws import Draws
from credibly.prediction.influence import Influence

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from credibly.results.base import Result
    from credibly.results.fit import Fit
    from credibly.results.joint import JointPosterior
    from credibly.results.posterior import Posterior

USUAL_PANELS, USUAL_PAIRS = 12, 6
MAX_SIMULATED_ROWS = 20_000
# Averaging a probability over 4,000 draws for this many rows takes about half a second.
MAX_AVERAGED_ROWS = 50_000


def _position(chosen: str | int, names: tuple[str, ...], noun: str) -> int:
    """Where a name or an index is among `names`."""
    if not names:
        raise InputError(f"The model has no {noun} to plot.")
    if not isinstance(chosen, str):
        return whole_number(noun, chosen, least=0, most=len(names) - 1)
    if chosen not in names:
        raise InputError(f"There is no {noun} {chosen!r}. They are {names!r:.300}.")
    if names.count(chosen) > 1:
        raise InputError(f"More than one {noun} is named {chosen!r}. Give its position.")
    return names.index(chosen)


def _several(chosen: Any) -> Any:
    return [chosen] if isinstance(chosen, str) or not np.iterable(chosen) else chosen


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

        Other predictors are held at their means or commonest levels. For a continuous response,
        the points are moved along the fit to match, and any offset is subtracted.

        Parameters
        ----------
        predictor : str or int
            The column on the horizontal axis, by name or position.
        level : float
            The probability of each band.
        span : (float, float), optional
            Where to draw the line. By default, a little beyond the data.
        """
        return draw_response(
            self._result, self._column(predictor), fraction("level", level), span, ax
        )

    @property
    def _influence(self) -> Influence:
        return Influence.of(self._result.model, self._result.predictor)

    def _column(self, predictor: str | int) -> int:
        return _position(predictor, self._result.model.schema.given.names, "predictor")

    def effect(
        self,
        predictor: str | int = 0,
        *,
        by: str | int | None = None,
        at: dict[str, Any] | None = None,
        level: float = 0.95,
        span: tuple[Any, Any] | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """The mean response as one predictor varies, with its bands. It is `fit` without the data.

        Parameters
        ----------
        by : str or int, optional
            A categorical predictor, each of whose levels gets a curve.
        at : dict, optional
            Where to hold other predictors, instead of at their means or commonest levels.
        """
        column, group = self._column(predictor), None if by is None else self._column(by)
        return draw_effect(self._result, column, group, at, fraction("level", level), span, ax)

    def coefficients(
        self, names: Any = None, *, level: float = 0.95, ax: "Axes | None" = None
    ) -> "Axes":
        """The coefficients with their intervals. `names` picks some, by column or by term.

        By default the intercept is left out. Of more than 60, the 60 that stand out most are shown.
        """
        chosen = None if names is None else [j for one in _several(names) for j in self._term(one)]
        return draw_coefficients(self._result, chosen, fraction("level", level), ax)

    def _term(self, name: str | int) -> list[int]:
        """The columns of a term, or else the one column of this name or position."""
        schema = self._result.model.schema
        sources = () if schema.expansion is None else schema.expansion.sources
        whole = [j for j, term in enumerate(sources) if term.name == name]
        return whole or [_position(name, schema.names, "coefficient")]

    def residuals(self, predictor: str | int | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """The residuals against the fitted values or one predictor, with their means in bins.

        A trend shows a missing term, and a funnel unequal noise. Those of counts and classes are
        quantile residuals, which are standard Normal if the model is right.
        """
        column = None if predictor is None else self._column(predictor)
        return draw_residuals(self._influence, column, ax)

    def qq(self, *, level: float = 0.95, ax: "Axes | None" = None) -> "Axes":
        """Sorted residuals against Normal quantiles. In any family, a right model gives a line."""
        return draw_quantiles(self._influence, fraction("level", level), ax)

    def leverage(self, *, ax: "Axes | None" = None) -> "Axes":
        """Studentised residuals against leverage. The three most influential rows are named."""
        return draw_leverage(self._influence, ax)

    def predictive_check(
        self, *, draws: int = 50, seed: int | None = 0, ax: "Axes | None" = None
    ) -> "Axes":
        """The histogram of the response, among those of `draws` simulated data sets.

        A posterior simulates each from a draw of its own, and a fit all from its estimate.
        """
        result = self._result
        rows, generator = (
            result.model.representative_rows("The plot"),
            np.random.default_rng(fixed_seed(seed)),
        )
        chosen = rows.sample(MAX_SIMULATED_ROWS)
        simulated = result.predictor.simulated(
            rows.as_new(chosen), whole_number("draws", draws), generator
        )
        name, discrete = (
            result.model.schema.response or "y",
            result.model.family.support.is_discrete,
        )
        return draw_data_sets(simulated, rows.y[chosen], discrete, name, ax)

    def calibration(
        self,
        X: Any = None,
        y: Any = None,
        *,
        bins: int = 10,
        level: float = 0.95,
        ax: "Axes | None" = None,
        **side: Any,
    ) -> "Axes":
        """How often the event happened, against its predicted probability, in up to `bins` groups.

        By default it uses the training rows. Other rows are a fairer test: give them as to
        `Posterior.update`, with any `weights`, `offset`, `trials` or `missing`.
        """
        result = self._result
        if not result.model.family.support.has_trials:
            raise UndefinedError("Only a binomial model has probabilities to calibrate.")
        if X is None and (side or y is not None):
            raise InputError("y and the arguments beside it go with X.")
        rows = (
            result.model.rows("The plot") if X is None else result.model.further_rows(X, y, **side)
        )
        if not isinstance(rows, Rows):
            raise InputError("The plot needs rows in memory. Compute a sample of them.")
        origin = "training" if X is None else "new"
        most = MAX_AVERAGED_ROWS if isinstance(self, DrawPlots) else None
        bins, level = whole_number("bins", bins, least=2), fraction("level", level)
        rows = result.model.family.repeating(rows).repeated(MAX_REPEATED_ROWS)
        return draw_calibration(result, rows, origin, most, bins, level, ax)


class FitPlots(Plots):
    """The plots of a point estimate. `label` names its line in a legend."""

    _result: "Fit"

    def __init__(self, result: "Fit", costs: Callable[[Array], Array]) -> None:
        self._result, self._costs = result, costs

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
        first = _position(max(len(names) - 2, 0) if x is None else x, names, "parameter")
        second = _position(len(names) - 1 if y is None else y, names, "parameter")
        return draw_path(
            self._result, (first, second), ax, label, self._costs if contours else None
        )


class DrawPlots:
    """The plots of a joint distribution.

    `parameters` is a name, a position or a list of them. By default it is all of them, or as many
    of the first as fit. A plot of several panels takes and returns an array of axes.
    """

    def __init__(self, result: "JointPosterior") -> None:
        self._joint = result

    def _chosen(self, parameters: Any, most: int) -> list[int]:
        result = self._joint
        if parameters is None:
            return result.present[:most]
        if chosen := [result.position(one) for one in _several(parameters)]:
            return chosen
        raise InputError("There are no parameters to plot.")

    def trace(self, parameters: Any = None, *, ax: Any = None) -> Any:
        """Each chain's draws in order. Chains that have mixed overlap, with no trend."""
        return draw_trace(self._joint, self._chosen(parameters, USUAL_PANELS), ax)

    def rank(self, parameters: Any = None, *, ax: Any = None) -> Any:
        """How each chain's draws rank among all. Chains that have mixed stay near the grey band."""
        return draw_ranks(self._joint, self._chosen(parameters, USUAL_PANELS), ax)

    def density(self, parameters: Any = None, *, level: float = 0.95, ax: Any = None) -> Any:
        """Each parameter's density, with its equal-tailed interval shaded."""
        return draw_densities(self._joint, self._chosen(parameters, USUAL_PANELS), level, ax)

    def pair(self, parameters: Any = None, *, ax: Any = None) -> Any:
        """The draws of each pair of parameters, with their densities on the diagonal."""
        return draw_pairs(self._joint, self._chosen(parameters, USUAL_PAIRS), ax)

    def forest(
        self, parameters: Any = None, *, level: float = 0.95, ax: "Axes | None" = None
    ) -> "Axes":
        """Medians and equal-tailed intervals, on one scale."""
        return draw_forest(self._joint, self._chosen(parameters, USUAL_LINES), level, ax)


class PosteriorPlots(Plots, DrawPlots):
    """The plots of a regression's posterior."""

    _result: "Posterior"

    def __init__(self, result: "Posterior") -> None:
        self._result = self._joint = result


class PriorPlots:
    """What a prior expects. Each plot shows its first `draws`."""

    def __init__(self, draws: Draws, rows: Rows) -> None:
        self._draws, self._rows = draws, rows

    def _first(self, count: int) -> Draws:
        return self._draws.take(slice(whole_number("draws", count)))

    def curves(
        self, predictor: str | int = 0, *, draws: int = 50, ax: "Axes | None" = None
    ) -> "Axes":
        """The mean response against one predictor, with the others at their means."""
        column = _position(predictor, self._rows.schema.given.names, "predictor")
        return draw_prior_curves(self._first(draws), self._rows, column, ax)

    def responses(self, *, draws: int = 50, ax: "Axes | None" = None) -> "Axes":
        """The histogram of each simulated data set."""
        rows = self._rows.as_new(self._rows.sample(MAX_SIMULATED_ROWS))
        simulated = self._first(draws).data_sets(rows, np.random.default_rng(0))
        return draw_data_sets(simulated, None, self._draws.family.support.is_discrete, "y", ax)
