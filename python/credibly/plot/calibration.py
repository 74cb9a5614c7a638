"""Predicted probabilities against how often the event happened."""

from typing import Any

import numpy as np

from credibly.data.rows import MAX_REPEATED_ROWS, Rows
from credibly.errors import InputError, UndefinedError
from credibly.numeric import Array, filled, special
from credibly.options import fraction, whole_number
from credibly.plot.base import RegressionPlots
from credibly.plot.canvas import GUIDE_COLOUR, Axes, axes, label, legend
from credibly.plot.residuals import equal_bins
from credibly.plot.response import response_label
from credibly.tables.text import label_text

# Averaging a probability over 4,000 draws for this many rows takes about half a second.
MAX_AVERAGED_ROWS = 50_000


class CalibrationPlots(RegressionPlots):
    def calibration(
        self,
        X: Any = None,
        y: Any = None,
        *,
        bins: int = 10,
        level: float = 0.95,
        ax: "Axes | None" = None,
        **side: Any,
    ) -> Axes:
        """How often the event happened, against its predicted probability, in up to `bins` groups.

        Each of several classes is set against the rest. By default it uses the training rows.
        Other rows are a fairer test: give them as to `Posterior.update`, with any `weights`,
        `offset`, `trials` or `missing`.
        """
        result, model = self._result, self._result.model
        if not model.family.support.has_labels(None):
            raise UndefinedError(
                "Only a model of classes or of successes has probabilities to calibrate."
            )
        if X is None and (side or y is not None):
            raise InputError("y and the arguments beside it go with X.")
        rows = model.rows("The plot") if X is None else model.further_rows(X, y, **side)
        if not isinstance(rows, Rows):
            raise InputError("The plot needs rows in memory. Compute a sample of them.")
        bins, level = whole_number("bins", bins, least=2), fraction("level", level)
        rows = result.model.family.repeating(rows).repeated(MAX_REPEATED_ROWS)
        rows.check()
        chosen = rows.sample(MAX_AVERAGED_ROWS if result.predictor.averages_draws else len(rows))
        if not (count := int(rows.mask.sum())):
            raise InputError("There are no rows to plot.")
        new, successes = rows.as_new(chosen), rows.y[chosen]
        trials, weights = (filled(one, 1.0, len(chosen)) for one in (new.trials, new.weights))
        predicted, ax = result.predictor.expected(new), axes(ax)
        text = f"{len(chosen):,} of " if len(chosen) < count else ""
        text += (
            f"{count:,} {'training' if X is None else 'new'} rows,\nwith {100 * level:g}% intervals"
        )
        series = [(text, predicted, successes)]
        if model.family.class_count:
            each = enumerate(map(label_text, result.classes))
            series = [(name, predicted[:, k], successes == k) for k, name in each]
        binned = {k: _binned(own, seen, trials, weights, bins, level) for k, own, seen in series}
        top = min(1.15 * max(np.max(parts) for parts in binned.values()), 1.0)
        ax.plot([0, top], [0, top], color=GUIDE_COLOUR, lw=1, zorder=1, label="perfect calibration")
        for k, (name, (expected, shares, low, high)) in enumerate(binned.items()):
            ax.vlines(expected, low, high, color=f"C{k}", linewidth=1.2)
            ax.plot(expected, shares, "o", color=f"C{k}", markersize=5, label=name)
        has_classes = model.family.class_count
        label(
            ax,
            f"predicted {'probability' if has_classes else response_label(result)}",
            "observed share",
        )
        legend(ax, title=text if has_classes else None)
        return ax


def _binned(
    predicted: Array, successes: Array, trials: Array, weights: Array, bins: int, level: float
) -> tuple[Array, ...]:
    """For each bin: the predicted share, the observed one, and the two ends of its interval."""
    places = equal_bins(predicted, bins)
    total = np.bincount(places, weights * trials)
    expected = np.bincount(places, weights * trials * predicted) / total
    shares = np.bincount(places, weights * successes) / total
    # Wilson's interval, for the number of unweighted trials that would be as precise.
    effective = total**2 / np.bincount(places, weights**2 * trials)
    slack = special().ndtri((1 + level) / 2) ** 2 / effective
    middle = (shares + slack / 2) / (1 + slack)
    reach = np.sqrt(slack * shares * (1 - shares) + slack**2 / 4) / (1 + slack)
    return expected, shares, middle - reach, middle + reach
