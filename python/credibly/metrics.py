"""Scores of predictions. Each takes the observed values, then the predicted ones."""

import operator
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from credibly import _core
from credibly.errors import InputError, UndefinedError
from credibly.execution import reading
from credibly.numeric import Array, chunks, norm
from credibly.tables.faults import check_finite, check_weights
from credibly.tables.groups import read_labels
from credibly.tables.table import Table, check_aligned, is_dask, read_matrix, read_vector
from credibly.types import Collection

__all__ = ["accuracy", "correlation", "log_loss", "mae", "mse", "r_squared", "rmse", "rss"]

Vector = ArrayLike | Collection
ARGUMENTS = "observed", "predicted", "weights"
Given = tuple[Any, Any, Any]


class Values(NamedTuple):
    observed: Array
    predicted: Array
    weights: Array | None


def _reduce(function: Callable[[Given], Any], given: Given, combine: Any = operator.add) -> Any:
    """`function` of the arguments or, if they are Dask's, of each partition of them."""
    if not is_dask(*given):
        return function(given)
    from credibly.interop.dask.graph import Split, matched, tree

    split = Split.of(matched(dict(zip(ARGUMENTS, given, strict=True))))
    each = split.map(lambda part: function((part["observed"], part["predicted"], part["weights"])))
    return tree(each, combine).compute()


def _read(given: Given) -> Values:
    """The three as float64, without the rows of weight zero."""
    if isinstance(given, Values):
        return given
    labels = ("observed", "predicted") if given[2] is None else ARGUMENTS
    tables = {label: read_vector(one, label) for label, one in zip(labels, given, strict=False)}
    check_aligned(tables)
    observed, predicted, *more = (np.asarray(one.values, np.float64) for one in tables.values())
    weights = more[0] if more else None
    if weights is not None:
        check_weights(weights)
    counts = None if weights is None else weights > 0
    check_finite(observed, "observed", mask=counts)
    check_finite(predicted, "predicted", mask=counts)
    if weights is None:
        return Values(observed, predicted, None)
    return Values(observed[counts], predicted[counts], weights[counts])


def _for_several_passes(*given: Any) -> Given:
    return given if is_dask(*given) else _read(given)


def _sums(
    term: Callable[[Array, Array], Any], given: Given, read: Callable[[Given], Values] = _read
) -> tuple[Any, float]:
    """The weighted sum of `term(observed, predicted)`, and that of the weights."""

    def sums(part: Given) -> Array:
        observed, predicted, weights = read(part)
        total = weight = 0.0
        for some in chunks(len(observed), 4):
            terms = term(observed[some], predicted[some])
            total += np.sum(terms if weights is None else weights[some] * terms)
            weight += some.stop - some.start if weights is None else weights[some].sum()
        return np.array([total, weight])

    total, weight = _reduce(sums, given)
    if not weight:
        raise InputError("There are no rows to score.")
    return float(total), float(weight)


def _mean(
    term: Callable[[Array, Array], Any], given: Given, read: Callable[[Given], Values] = _read
) -> float:
    return float(operator.truediv(*_sums(term, given, read)))


def _norm(term: Callable[[Array, Array], Array], given: Given) -> float:
    """The root of the weighted sum of squares, which need not themselves fit in float64."""

    def of_part(part: Given) -> Array:
        observed, predicted, weights = _read(part)
        norms = []
        for some in chunks(len(observed), 4):
            terms = term(observed[some], predicted[some])
            norms.append(norm(terms if weights is None else np.sqrt(weights[some]) * terms))
        return norm(np.array(norms))

    return float(_reduce(of_part, given, np.hypot))


def _deviations(given: Given, side: int, score: str) -> Callable[[Array, Array], Array]:
    """Of the observed values, or on `side` 1 the predicted ones, from their weighted mean."""
    # Taking one of the values away first keeps equal ones exactly equal to their mean.
    first = _reduce(lambda part: np.max(_read(part)[:2][side][:1], initial=-np.inf), given, max)
    mean = _mean(lambda *both: both[side] - first, given)
    if not mean:
        label = ARGUMENTS[side]
        raise UndefinedError(f"{score} is undefined, because the {label} values are all equal.")
    return lambda *both: both[side] - first - mean


def mae(observed: Vector, predicted: Vector, *, weights: Vector | None = None) -> float:
    """The mean absolute error.

    Parameters
    ----------
    observed, predicted : array_like
        A value for each row. Series and Dask collections also serve.
    weights : array_like, optional
        Not negative. Rows of weight zero are left out.

    Returns
    -------
    float

    Examples
    --------
    >>> import credibly as cr
    >>> round(cr.metrics.mae([1, 2, 3, 4], [1, 2, 4, 6]), 3)
    0.75
    """
    return _mean(lambda a, b: np.abs(a - b), (observed, predicted, weights))


def rss(observed: Vector, predicted: Vector, *, weights: Vector | None = None) -> float:
    """The residual sum of squares.

    Parameters
    ----------
    observed, predicted : array_like
        A value for each row. Series and Dask collections also serve.
    weights : array_like, optional
        Not negative. Rows of weight zero are left out.

    Returns
    -------
    float

    Examples
    --------
    >>> import credibly as cr
    >>> round(cr.metrics.rss([1, 2, 3, 4], [1, 2, 4, 6]), 3)
    5.0
    """
    return float(_sums(lambda a, b: (a - b) ** 2, (observed, predicted, weights))[0])


def mse(observed: Vector, predicted: Vector, *, weights: Vector | None = None) -> float:
    """The mean squared error.

    Parameters
    ----------
    observed, predicted : array_like
        A value for each row. Series and Dask collections also serve.
    weights : array_like, optional
        Not negative. Rows of weight zero are left out.

    Returns
    -------
    float

    Examples
    --------
    >>> import credibly as cr
    >>> round(cr.metrics.mse([1, 2, 3, 4], [1, 2, 4, 6]), 3)
    1.25
    """
    return _mean(lambda a, b: (a - b) ** 2, (observed, predicted, weights))


def rmse(observed: Vector, predicted: Vector, *, weights: Vector | None = None) -> float:
    """The root of the mean squared error.

    Parameters
    ----------
    observed, predicted : array_like
        A value for each row. Series and Dask collections also serve.
    weights : array_like, optional
        Not negative. Rows of weight zero are left out.

    Returns
    -------
    float

    Examples
    --------
    >>> import credibly as cr
    >>> round(cr.metrics.rmse([1, 2, 3, 4], [1, 2, 4, 6]), 3)
    1.118
    """
    given = _for_several_passes(observed, predicted, weights)
    return float(_norm(np.subtract, given) / _sums(lambda a, b: 0.0, given)[1] ** 0.5)


def r_squared(observed: Vector, predicted: Vector, *, weights: Vector | None = None) -> float:
    """One less the residual sum of squares over the sum of squares about the observed mean.

    Parameters
    ----------
    observed, predicted : array_like
        A value for each row. Series and Dask collections also serve.
    weights : array_like, optional
        Not negative. Rows of weight zero are left out.

    Returns
    -------
    float

    Examples
    --------
    >>> import credibly as cr
    >>> round(cr.metrics.r_squared([1, 2, 3, 4], [1, 2, 3, 5]), 3)
    0.8
    """
    given = _for_several_passes(observed, predicted, weights)
    total = _norm(_deviations(given, 0, "R²"), given)
    return 1 - (_norm(np.subtract, given) / total) ** 2


def correlation(observed: Vector, predicted: Vector, *, weights: Vector | None = None) -> float:
    """Pearson's correlation.

    Parameters
    ----------
    observed, predicted : array_like
        A value for each row. Series and Dask collections also serve.
    weights : array_like, optional
        Not negative. Rows of weight zero are left out.

    Returns
    -------
    float

    Examples
    --------
    >>> import credibly as cr
    >>> round(cr.metrics.correlation([1, 2, 3, 4], [1, 2, 4, 6]), 3)
    0.99
    """
    given = _for_several_passes(observed, predicted, weights)
    first, second = (_deviations(given, side, "The correlation") for side in (0, 1))
    sizes = _norm(first, given), _norm(second, given)
    total, _ = _sums(lambda *both: (first(*both) / sizes[0]) * (second(*both) / sizes[1]), given)
    return float(np.clip(total, -1, 1))


def _labels(value: Any, label: str) -> tuple[Table, list[Any]]:
    """Each row's position among the distinct labels, which follow in the order of a model's."""
    table, labels = read_labels(value, label)
    if labels is not None:
        return table, list(labels)
    distinct = np.unique(table.values)
    distinct = distinct[np.isfinite(distinct)].astype(np.float64)
    codes = _core.level_positions(distinct, np.asarray(table.values, np.float64), reading())
    positions = np.where(codes < 0, np.nan, codes)
    return Table(positions, table.names, table.row_labels), distinct.tolist()


def _recoded(table: Table, codes: list[float]) -> Table:
    """With `codes` in place of the positions. Missing values stay missing."""
    positions = np.fmax(table.values, -1).astype(np.intp)
    return Table(np.take([*codes, np.nan], positions), table.names, table.row_labels)


def accuracy(observed: Vector, predicted: Vector, *, weights: Vector | None = None) -> float:
    """The share of rows whose predicted label is the observed one.

    Parameters
    ----------
    observed, predicted : array_like
        A value for each row. Series and Dask collections also serve.
    weights : array_like, optional
        Not negative. Rows of weight zero are left out.

    Returns
    -------
    float

    Examples
    --------
    >>> import credibly as cr
    >>> cr.metrics.accuracy(["a", "b", "b", "a"], ["a", "b", "a", "a"])
    0.75
    """
    return _mean(np.equal, (observed, predicted, weights), _read_labels)


def _read_labels(given: Given) -> Values:
    """With equal labels as equal numbers."""
    observed, predicted, weights = given
    first, first_labels = _labels(observed, "observed")
    second, second_labels = _labels(predicted, "predicted")
    for label in first_labels + second_labels:
        if isinstance(label, float) and not label.is_integer():
            raise InputError(
                f"Accuracy compares labels, and {label!r} is none. Use predict_class()."
            )
    if len({isinstance(label, str) for label in first_labels + second_labels}) > 1:
        raise InputError("One of observed and predicted holds text, and the other does not.")
    positions = {label: float(code) for code, label in enumerate(first_labels)}
    second = _recoded(second, [positions.get(label, -1.0) for label in second_labels])
    return _read((first, second, weights))


def log_loss(
    observed: Vector,
    predicted: Vector,
    *,
    weights: Vector | None = None,
    classes: Iterable[Hashable] | None = None,
) -> float:
    """The mean negative log probability of the observed labels.

    `predicted` is the probability of the second of two `classes`, or has a column for each class.
    By default those are 0 and 1, or the observed labels in the order that a model would give them.

    Parameters
    ----------
    observed, predicted : array_like
        A value for each row. Series and Dask collections also serve.
    weights : array_like, optional
        Not negative. Rows of weight zero are left out.
    classes : sequence, optional
        The labels, in order.

    Returns
    -------
    float

    Examples
    --------
    >>> import credibly as cr
    >>> round(cr.metrics.log_loss([0, 1, 1], [0.2, 0.7, 0.9]), 3)
    0.228
    """
    labels = _reduce(lambda part: _labels(part[0], "observed")[1], (observed, None, None), _union)
    classes = list(classes) if classes is not None else [0, 1] if set(labels) <= {0, 1} else labels
    given: Any = predicted
    columns = np.shape(given)[-1] if np.ndim(given) == 2 else 1
    if len(classes) != max(columns, 2) or not set(labels) <= set(classes):
        raise InputError(
            f"These predictions are of {columns if columns > 2 else 'two'} classes, and the labels "
            f"are {labels!r:.100}. If one is absent, pass classes=fit.classes."
        )
    read = partial(_read_classes if columns == 1 else _read_columns, classes)
    return _mean(_surprise, (observed, predicted, weights), read)


def _union(first: list[Any], second: list[Any]) -> list[Any]:
    """Partitions that declare an order each give both classes in it. Other labels are sorted."""
    longer, both = max(first, second, key=len), {*first, *second}
    return longer if len(longer) == len(both) else sorted(both)


def _read_classes(classes: list[Any], given: Given) -> Values:
    table, labels = _labels(given[0], "observed")
    return _read((_recoded(table, [classes.index(one) for one in labels]), *given[1:]))


def _read_columns(classes: list[Any], given: Given) -> Values:
    """As an event that happened in every row, with the probability of the row's own class."""
    table = read_matrix(given[1], "predicted")
    rows = Table(np.arange(len(table.values), dtype=float), None, table.row_labels)
    positions, places, weights = _read_classes(classes, (given[0], rows, given[2]))
    found = np.asarray(table.values, np.float64)[places.astype(np.intp)]
    if not (np.all(found >= 0) and np.allclose(found.sum(axis=1), 1, atol=1e-3)):
        raise InputError("Each row of predicted must hold probabilities that sum to one.")
    own = np.take_along_axis(found, positions.astype(np.intp)[:, None], axis=1)[:, 0]
    return Values(np.ones(len(own)), np.minimum(own, 1), weights)


def _surprise(observed: Array, predicted: Array) -> Array:
    if np.any((predicted < 0) | (predicted > 1)):
        raise InputError("The predicted values must be probabilities, between 0 and 1.")
    with np.errstate(divide="ignore"):
        return -np.where(observed, np.log(predicted), np.log1p(-predicted))
