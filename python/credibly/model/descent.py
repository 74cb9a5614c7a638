"""Gradient descent: its settings, and what they mean in the core's terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Literal

import numpy as np

from credibly.data.rows import Rows, RowSet
from credibly.distributions.base import read_parameter
from credibly.errors import InputError
from credibly.model.model import Model
from credibly.options import fixed_seed, flag, positive_number, whole_number

FULL_BATCH_TOLERANCE = 1e-8
MINI_BATCH_TOLERANCE = 1e-2
MAX_EPOCHS = 10**7
MAX_PATH_VALUES = 1 << 27


@dataclass(frozen=True)
class GradientDescent:
    """Settings for `fit(solver=...)`. The defaults need no tuning.

    Parameters
    ----------
    batch_size : int, optional
        The rows in each step, shuffled every epoch. By default, all of them.
    learning_rate : float, optional
        Each step subtracts this times the gradient of the mean cost, with the predictors and a
        continuous response standardised. For least squares on uncorrelated columns, 1 lands on
        the answer and above 2 diverges. By default, steps come from the cost's curvature.
    momentum : float, optional
        Nesterov's, from 0 up to 1. By default it adapts or, beside a learning rate, is 0.
    max_epochs : int
        The most passes over the rows.
    tol : float, "auto" or None
        Stop when the gradient puts the minimum within this many standard errors. "auto" is 1e-8
        on all rows and 0.01 in batches. None runs all `max_epochs`.
    seed : int, optional
        Makes the shuffling repeatable.
    reduce_variance : bool
        Correct each batch's gradient by its error at the start of the epoch, so that batches
        converge. False gives plain stochastic descent, which only hovers near the minimum.
    start : sequence of float, optional
        The first `params`. By default the coefficients are zero.
    keep_path : bool
        Record `params` after each epoch, as `Fit.path`.
    standardize : bool
        False applies `learning_rate` to the columns as they are, from a start of zero unless one
        is given. Each step is then that of the textbooks: `params -= learning_rate * gradient`.

    Examples
    --------
    >>> import credibly as cr
    >>> solver = cr.GradientDescent(keep_path=True)
    >>> fit = cr.fit([0, 1, 2, 3], [1, 3, 4, 8], solver=solver)
    >>> fit.params.round(2), fit.converged
    (array([0.7, 2.2]), True)
    """

    batch_size: int | None = None
    learning_rate: float | None = None
    momentum: float | None = None
    max_epochs: int = 20_000
    tol: float | Literal["auto"] | None = "auto"
    seed: int | None = None
    reduce_variance: bool = True
    start: Sequence[float] | None = None
    keep_path: bool = False
    standardize: bool = True

    def __post_init__(self) -> None:
        if self.batch_size is not None:
            whole_number("batch_size", self.batch_size)
        if self.learning_rate is not None:
            positive_number("learning_rate", self.learning_rate)
        if self.momentum is not None and not (
            isinstance(self.momentum, Real) and 0 <= self.momentum < 1
        ):
            raise InputError(f"momentum must be at least 0 and below 1, not {self.momentum!r}.")
        whole_number("max_epochs", self.max_epochs, most=MAX_EPOCHS)
        if self.tol not in (None, "auto"):
            positive_number("tol", self.tol)
        if self.seed is not None:
            fixed_seed(self.seed)
        flag("reduce_variance", self.reduce_variance)
        flag("keep_path", self.keep_path)
        if not flag("standardize", self.standardize) and self.learning_rate is None:
            raise InputError("standardize=False says what a learning_rate applies to. Give one.")
        if self.start is not None:
            start = np.ravel(read_parameter(self.start, "start", positive=False))
            object.__setattr__(self, "start", tuple(start.tolist()))


def scheduled(solver: GradientDescent, model: Model, rows: RowSet | None) -> GradientDescent:
    """The settings for one model, with nothing left for the core to choose but the steps."""
    batch_size, size = solver.batch_size, model.intercept + model.schema.width
    if batch_size is not None:
        if not isinstance(rows, Rows):
            raise InputError("Batches need the rows, so batch_size cannot go with statistics.")
        if batch_size >= len(rows):
            batch_size = None
        elif rows.frequencies is not None and not solver.reduce_variance:
            raise InputError("With frequencies, batches need reduce_variance=True.")
    if solver.keep_path and solver.max_epochs * (size + 1) > MAX_PATH_VALUES:
        raise InputError(f"The path could exceed {MAX_PATH_VALUES:,} numbers. Lower max_epochs.")
    start, tolerance = solver.start, solver.tol
    if start is None and not solver.standardize:
        start = (0.0,) * size
    if start is not None and len(start) != size:
        raise InputError(f"start needs a value for each of {size} params.")
    if start is not None and not model.intercept:
        start = (0.0, *start)
    if isinstance(tolerance, str):
        tolerance = FULL_BATCH_TOLERANCE if batch_size is None else MINI_BATCH_TOLERANCE
    seed = fixed_seed(solver.seed)
    return replace(solver, batch_size=batch_size, tol=tolerance, seed=seed, start=start)
