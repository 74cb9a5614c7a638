"""Scores of predictions. Each takes the observed values, then the predicted ones."""

from typing import Any

import numpy as np

from credibly.errors import InputError, UndefinedError
from credibly.inputs.faults import check_finite, check_weights
from credibly.inputs.table import check_aligned, read_vector
from credibly.numeric import Array, norm

__all__ = ["correlation", "mae", "mse", "r_squared", "rmse", "rss"]


def _read(observed: Any, predicted: Any, weights: Any) -> tuple[Array, Array, Array]:
    """The three as float64, without the rows of weight zero."""
    given = {"observed": observed, "predicted": predicted}
    if weights is not None:
        given["weights"] = weights
    tables = {label: read_vector(value, label) for label, value in given.items()}
    check_aligned(tables)
    arrays = {label: table.values.astype(np.float64) for label, table in tables.items()}
    weights = arrays.pop("weights", np.ones(len(arrays["observed"])))
    check_weights(weights)
    counts = weights > 0
    if not counts.any():
        raise InputError("There are no rows to score.")
    for label, values in arrays.items():
        check_finite(values, label, counts=counts)
    return arrays["observed"][counts], arrays["predicted"][counts], weights[counts]


def _deviations(values: Array, weights: Array, label: str, score: str) -> Array:
    """Weighted deviations from the weighted mean."""
    shifted = values - values[0]
    if not shifted.any():
        raise UndefinedError(f"{score} is undefined, because the {label} values are all equal.")
    return np.asarray(np.sqrt(weights) * (shifted - np.average(shifted, weights=weights)))


def mae(observed: Any, predicted: Any, *, weights: Any = None) -> float:
    """The mean absolute error."""
    observed, predicted, weights = _read(observed, predicted, weights)
    return float(np.average(np.abs(observed - predicted), weights=weights))


def rss(observed: Any, predicted: Any, *, weights: Any = None) -> float:
    """The residual sum of squares."""
    observed, predicted, weights = _read(observed, predicted, weights)
    return float(np.sum(weights * (observed - predicted) ** 2))


def mse(observed: Any, predicted: Any, *, weights: Any = None) -> float:
    """The mean squared error."""
    observed, predicted, weights = _read(observed, predicted, weights)
    return float(np.average((observed - predicted) ** 2, weights=weights))


def rmse(observed: Any, predicted: Any, *, weights: Any = None) -> float:
    """The root of the mean squared error."""
    observed, predicted, weights = _read(observed, predicted, weights)
    return float(norm(np.sqrt(weights / weights.sum()) * (observed - predicted)))


def r_squared(observed: Any, predicted: Any, *, weights: Any = None) -> float:
    """One less the residual sum of squares over the sum of squares about the observed mean."""
    observed, predicted, weights = _read(observed, predicted, weights)
    total = norm(_deviations(observed, weights, "observed", "R²"))
    return float(1 - (norm(np.sqrt(weights) * (observed - predicted)) / total) ** 2)


def correlation(observed: Any, predicted: Any, *, weights: Any = None) -> float:
    """Pearson's correlation."""
    observed, predicted, weights = _read(observed, predicted, weights)
    first = _deviations(observed, weights, "observed", "The correlation")
    second = _deviations(predicted, weights, "predicted", "The correlation")
    return float(np.clip((first / norm(first)) @ (second / norm(second)), -1, 1))
