"""The maps between a mean and its linear predictor."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from credibly.numeric import Array


class Link(NamedTuple):
    name: str
    forward: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    log_slope: Callable[[Array], Array]
    """The logarithm of the derivative of `inverse`."""
    low: float
    high: float


def _logit(probability: Array) -> Array:
    return np.log(probability) - np.log1p(-probability)


def _logistic(linear: Array) -> Array:
    odds = np.exp(-np.abs(linear))
    return np.asarray(np.where(linear < 0, odds, 1.0) / (1 + odds))


def _logistic_log_slope(linear: Array) -> Array:
    return np.asarray(-np.abs(linear) - 2 * np.log1p(np.exp(-np.abs(linear))))


IDENTITY = Link("identity", np.asarray, np.asarray, np.zeros_like, -np.inf, np.inf)
LOG = Link("log", np.log, np.exp, np.asarray, 0.0, np.inf)
LOGIT = Link("logit", _logit, _logistic, _logistic_log_slope, 0.0, 1.0)
