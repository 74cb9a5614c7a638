"""Quantiles of distributions that have only a distribution function."""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np

from credibly.numeric import Array, special

LARGEST = 1e300
TOLERANCE = 1e-11


def invert(
    cdf: Callable[[Array], Array], probability: Array, centre: Any, width: Any, whole: bool
) -> Array:
    """The least value whose `cdf` reaches `probability`, by widening a guess, then narrowing it.

    With `whole`, the values are counts.
    """
    # On the probit scale most distribution functions are nearly straight, which suits a secant.
    scaled: Callable[[Array], Array] = np.asarray if whole else _probit
    rounded = np.floor if whole else np.asarray
    target = scaled(probability)

    def excess_at(x: Array, active: Any) -> Array:
        # Entries that are done are evaluated at minus infinity, where a cdf costs least.
        return scaled(cdf(np.where(active, x, -np.inf))) - target

    width = np.maximum(width, 1.0) if whole else width
    centre, ends = np.clip(centre, -LARGEST, LARGEST), []
    for sign in -1, 1:
        active, excess = np.ones(probability.shape, dtype=bool), np.zeros(probability.shape)
        step = np.minimum(width, LARGEST) + excess
        while True:
            end = rounded(centre + sign * step)
            excess = np.where(active, excess_at(end, active), excess)
            active &= ((excess >= 0) == (sign < 0)) & (step < LARGEST)
            if not active.any():
                break
            wider = np.minimum(step * np.fmax(4, np.sqrt(step / width)), LARGEST)
            step = np.where(active, wider, step)
        ends.append((end, excess))
    (low, under), (high, over) = ends
    close, was_reached = TOLERANCE / (1 + np.abs(target)), np.zeros(probability.shape, dtype=bool)
    for turn in count():
        middle = _middle_count(low, high) if whole else (low + high) / 2
        active = (middle > low) & (middle < high) & (whole | (high - low > TOLERANCE * width))
        if not active.any():
            break
        if not whole and turn % 6 < 5:
            secant = low + (high - low) * (under / (under - over))
            middle = np.where((secant > low) & (secant < high), secant, middle)
        excess = excess_at(middle, active)
        reached, missed = active & (excess >= 0), active & ~(excess >= 0)
        low, high = np.where(missed, middle, low), np.where(reached, middle, high)
        if whole:
            continue
        found = active & (np.abs(excess) <= close)
        low, high = np.where(found, middle, low), np.where(found, middle, high)
        # Anderson and Björck's rule: an end that stays counts for less, so that it moves soon.
        gain = (1 - excess / np.where(reached, over, under)).clip(0.25, 1)
        gain = np.where((reached == was_reached) | (turn == 0), gain, 1)
        under, over = np.where(missed, excess, under * gain), np.where(reached, excess, over * gain)
        was_reached = reached
    return np.where(high >= LARGEST, np.inf, high)


def _probit(probability: Array) -> Any:
    """Finite at 0 and 1 too, and there beyond its value at any other float64."""
    return np.maximum(np.minimum(special().ndtri(np.minimum(probability, 1)), 9), -40)


def _middle_count(low: Array, high: Array) -> Any:
    """Far apart, the ends close in on their order of magnitude first."""
    base = np.maximum(low, 1)
    far = (low >= -1) & (high > 1e3 * base)
    return np.floor(np.where(far, np.sqrt(base) * np.sqrt(high), (low + high) / 2))
