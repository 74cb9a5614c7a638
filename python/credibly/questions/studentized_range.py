"""The distribution behind Tukey's adjustment, for thousands of values at once.

SciPy integrates adaptively for each value, which takes 20 ms. The trapezoid rule on fixed nodes is
right to about six digits, because the integrands are smooth and vanish at both ends.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from credibly.numeric import Array, special

STEP, MAX_RANGE = 0.1, 50.0
NODES = np.linspace(0, 1, 400)
# Beyond this, the estimate of the standard error is as good as known.
MAX_FREEDOM = 1e8


@lru_cache(maxsize=4)
def _log_tail_of_range(count: int) -> Any:
    """As a function of the range of `count` standard Normal values."""
    from scipy.interpolate import CubicSpline

    ranges, largest = np.arange(0, MAX_RANGE + STEP, STEP), np.arange(-8, MAX_RANGE / 2 + 8, STEP)
    below = special().ndtr(largest)
    with np.errstate(divide="ignore"):
        log_within = np.log1p(-np.minimum(special().ndtr(largest - ranges[:, None]) / below, 1))
    density = count * np.exp(-(largest**2) / 2) / (2 * np.pi) ** 0.5 * below ** (count - 1)
    return CubicSpline(ranges, np.log(-np.expm1((count - 1) * log_within) @ density * STEP))


def tail(size: Array, count: int, df: Array) -> Array:
    """The chance that the largest t statistic among all pairs of `count` means is above `size`."""
    ranges, df = np.minimum(size, 1e150)[:, None] * 2**0.5, np.minimum(df, MAX_FREEDOM)[:, None]
    # Over the logarithm of the estimated sd. A large range is likeliest where that is small.
    reach = 8 / (2 * df) ** 0.5
    low = -np.log1p(ranges**2 / (2 * df)) / 2 - reach - 20 / df
    width = np.minimum(reach, 2.5) - low
    logs = low + width * NODES
    constant = np.log(2) + df / 2 * (np.log(df / 2) - 1) - special().gammaln(df / 2)
    terms = constant + df * (logs - np.expm1(2 * logs) / 2)
    terms += _log_tail_of_range(count)(np.minimum(ranges * np.exp(logs), MAX_RANGE))
    return np.asarray(np.minimum(np.exp(terms).sum(axis=1) * width[:, 0] * NODES[1], 1))


def critical(chance: float, count: int, df: Array) -> Array:
    """The inverse of `tail`. It lies between one pair's critical value and Bonferroni's."""
    low, high = (-special().stdtrit(df, chance / tests) for tests in (2, count * (count - 1)))
    for _ in range(32):
        middle = np.sqrt(low * high)
        is_above = tail(middle, count, df) > chance
        low, high = np.where(is_above, middle, low), np.where(is_above, high, middle)
    return np.asarray(high)
