"""The rows of a regression: to fit, or to predict."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from credibly.errors import InputError
from credibly.inputs.expansion import Expansion
from credibly.inputs.faults import check_counts, check_finite, check_weights, missing_rows
from credibly.inputs.groups import read_groups, read_labels
from credibly.inputs.options import choice
from credibly.inputs.schema import Schema, read_predictors
from credibly.inputs.table import Table, check_aligned, named_columns, read_table, read_vector
from credibly.numeric import Array

DROP_ADVICE = ', or pass missing="drop" to leave such rows out'
# Copying this much takes microseconds, and frees the result from the caller's arrays.
COPIED_BYTES = 1 << 20


@dataclass(frozen=True, eq=False)
class Rows:
    """Arrays of equal length. Their values are checked by the pass that first reads them."""

    schema: Schema
    x: Array
    y: Array
    weights: Array | None = None
    offset: Array | None = None
    trials: Array | None = None
    cluster: Array | None = None
    dropped: NDArray[np.bool_] | None = None
    """Rows left out for a missing value. They stay in place, with weight zero."""
    given: Array | None = None
    """A copy of the predictors that a basis made `x` from."""

    def __len__(self) -> int:
        return len(self.y)

    @property
    def dropped_count(self) -> int:
        return 0 if self.dropped is None else int(self.dropped.sum())

    @property
    def counts(self) -> NDArray[np.bool_]:
        """Which rows have a say in the fit."""
        return np.ones(len(self), dtype=bool) if self.weights is None else self.weights != 0

    def without_dropped(self, values: Array) -> Array:
        return values if self.dropped is None else values[~self.dropped]

    def sample(self, most: int) -> NDArray[np.intp]:
        """The indices of up to `most` rows that count, spread over them all."""
        counted = None if self.weights is None else np.flatnonzero(self.weights)
        total = len(self) if counted is None else len(counted)
        # Multiples of the golden ratio fall in step with no period of the rows.
        picks = (
            np.arange(total)
            if total <= most
            else (np.arange(most) * 0.6180339887 % 1 * total).astype(np.intp)
        )
        return picks if counted is None else counted[picks]

    def net_response(self, indices: NDArray[np.intp]) -> Array:
        """The response less any offset, in some rows."""
        response = self.y[indices].astype(np.float64)
        return response if self.offset is None else response - self.offset[indices]

    def arrays(self) -> dict[str, Array]:
        named = {
            "X": self.x,
            "y": self.y,
            "offset": self.offset,
            "trials": self.trials,
            "cluster": self.cluster,
        }
        return {label: values for label, values in named.items() if values is not None}

    def expanded(self, basis: Any) -> "Rows":
        """With the columns of `basis`, which may be learnt already."""
        schema, counts = self.schema, self.counts
        if self.weights is not None:
            check_weights(self.weights, DROP_ADVICE)
        check_finite(self.x, "X", schema.columns, counts, DROP_ADVICE)
        if not isinstance(basis, Expansion):
            if not counts.any():
                raise InputError("There are no rows to learn the basis from.")
            basis = Expansion.learn(basis, self.x, counts, schema.names, schema.columns is not None)
        return replace(
            self, schema=schema.expanded(basis), x=basis(self.x, counts), given=self.x.copy()
        )

    def as_new(self, chosen: Any) -> "NewRows":
        """Some of the rows, as ones to predict."""
        return NewRows(self.x, self.offset, self.weights, self.trials).take(chosen)

    def only(self, row: int) -> "Rows":
        x, offset, weights, trials = self.as_new(slice(row, row + 1))
        return Rows(self.schema, x, self.y[row : row + 1], weights, offset, trials)

    def without(self, row: int) -> "Rows":
        weights = np.ones(len(self)) if self.weights is None else self.weights.copy()
        weights[row] = 0
        return replace(self, weights=weights)

    def copied(self) -> "Rows":
        """Rows that later changes to the caller's arrays cannot reach."""
        arrays = {
            name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **{name: value.copy() for name, value in arrays.items()})  # type: ignore[arg-type]

    def followed_by(self, *more: "Rows") -> "Rows":
        """New arrays that hold them all. Only weights and dropped rows may be in just some."""

        def joined(name: str, absent: Any) -> Any:
            parts = [(getattr(rows, name), len(rows)) for rows in (self, *more)]
            if all(values is None for values, _ in parts):
                return None
            return np.concatenate(
                [np.full(n, absent) if values is None else values for values, n in parts]
            )

        schema = replace(self.schema, weighted=any(rows.schema.weighted for rows in (self, *more)))
        arrays = {
            name: joined(name, 1.0) for name in ("x", "y", "weights", "offset", "trials", "given")
        }
        return Rows(schema, **arrays, dropped=joined("dropped", False))

    def explain_failure(self) -> NoReturn:
        """Raise for the value that made the sums over these rows NaN or infinite."""
        if self.weights is not None:
            check_weights(self.weights, DROP_ADVICE)
        for label, values in self.arrays().items():
            check_finite(values, label, self.schema.columns, self.counts, DROP_ADVICE)
        raise InputError(
            "The values are too large or too small to compute with in float64. "
            "Change the units of X, y or the weights."
        )


def read_rows(
    x: Any, y: Any, missing: str, known: Schema | None = None, labelled: bool = False, **side: Any
) -> Rows:
    """Rows to fit.

    `side` holds `weights`, `offset`, `trials` and `cluster`, and `known` is an earlier schema.
    If `labelled`, the response may be labels. It is then their positions in the schema's `classes`.
    """
    choice("missing", missing, ("raise", "drop"))
    if isinstance(x, str):
        raise InputError("X is text. Pass the predictors as an array or a data frame, and then y.")
    if y is None:
        raise InputError("The response is missing. Pass X and y, or one SufficientStatistics.")
    if known is None:
        predictors, given = read_predictors(x, named_columns(x, "X"), side)
    else:
        predictors, given = known.given.read(x, side)
    response, labels = read_labels(y, "y") if labelled else (read_vector(y, "y"), None)
    tables = {"X": predictors, "y": response} | _read_side(given, len(predictors.values))
    check_aligned(tables)
    schema = Schema(
        width=predictors.values.shape[1],
        columns=predictors.names if known is None else known.given.columns,
        response=response.names[0] if response.names else None,
        weighted="weights" in given,
        has_offset="offset" in given,
        has_trials="trials" in given,
        classes=labels,
        side_columns=tuple([item for item in side.items() if isinstance(item[1], str)]),
    )
    arrays = {label.lower(): table.values for label, table in tables.items()}
    if predictors.values.nbytes + response.values.nbytes <= COPIED_BYTES:
        arrays = {label: values.copy() for label, values in arrays.items()}
    else:
        # Views of our own keep their shapes if the caller reshapes the originals.
        arrays = {label: values.view() for label, values in arrays.items()}
    rows = Rows(schema, **arrays, dropped=None)
    if missing == "drop":
        rows = _drop_missing(rows)
    elif rows.cluster is not None:
        check_finite(rows.cluster, "cluster", None, rows.counts, DROP_ADVICE)
    return rows if known is None or known.expansion is None else rows.expanded(known.expansion)


def _read_side(given: dict[str, Any], length: int) -> dict[str, Table]:
    tables = {}
    for label, value in given.items():
        if label == "cluster":
            tables[label] = read_groups(value, label)
        elif np.isscalar(value):
            tables[label] = Table(np.broadcast_to(read_table(value, label).values, length))
        else:
            tables[label] = read_vector(value, label)
    return tables


def _drop_missing(rows: Rows) -> Rows:
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    dropped = np.isnan(weights)
    for values in rows.arrays().values():
        dropped |= missing_rows(values)
    if not dropped.any():
        return rows
    check_weights(np.where(np.isnan(weights), 0.0, weights))
    return replace(rows, weights=np.where(dropped, 0.0, weights), dropped=dropped)


class NewRows(NamedTuple):
    """Rows to predict, with every value checked."""

    x: Array
    offset: Array | None = None
    weights: Array | None = None
    trials: Array | None = None

    def take(self, chosen: Any) -> "NewRows":
        return NewRows(self.x[chosen], *(None if one is None else one[chosen] for one in self[1:]))

    def noise(self, by_weight: bool) -> Array:
        """Each row's multiple of sigma. The weights count only if they are precisions."""
        if self.weights is None or not by_weight:
            return np.ones(len(self.x))
        return np.asarray(1 / np.sqrt(self.weights, dtype=np.float64))


def read_predictor_rows(x: Any, **side: Any) -> Rows:
    """Rows that have no response yet, as copies with every value checked."""
    predictors, given = read_predictors(x, named_columns(x, "X"), side)
    schema = Schema(predictors.values.shape[1], predictors.names, has_offset="offset" in given)
    new = _checked(schema, predictors, given)
    if not len(new.x):
        raise InputError("X has no rows.")
    return Rows(schema, new.x, np.zeros(len(new.x)), new.weights, new.offset, new.trials).copied()


def read_new_rows(schema: Schema, x: Any, **side: Any) -> NewRows:
    rows = _checked(schema.given, *schema.given.read(x, side))
    return rows if schema.expansion is None else rows._replace(x=schema.expansion(rows.x))


def _checked(schema: Schema, predictors: Table, given: dict[str, Any]) -> NewRows:
    tables = {"X": predictors} | _read_side(given, len(predictors.values))
    check_aligned(tables)
    for label, table in tables.items():
        check_finite(table.values, label, schema.columns, advice=", or leave the row out")
    rows = NewRows(**{label.lower(): table.values for label, table in tables.items()})
    if rows.weights is not None and (rows.weights <= 0).any():
        row = int(np.argmax(rows.weights <= 0))
        raise InputError(f"The weight of new row {row} is a precision, so it must be positive.")
    if rows.trials is not None:
        check_counts(rows.trials, "trials")
    return rows
