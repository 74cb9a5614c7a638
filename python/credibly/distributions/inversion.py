"""Quantiles of distributions that have only a distribution function."""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np

from credibly.numeric import Array

LARGEST = 1e300
TOLERANCE = 1e-11


def invert(
    cdf: Callable[[Array], Array], probability: Array, centre: Any, width: Any, whole: bool
) -> Array:
    """The least value whose `cdf` reaches `probability`, by widening a guess, then narrowing it.

    `cdf` gets NaN for the entries that are settled, and may skip them.
    """

    def excess_at(x: Array, wanted: Any) -> Array:
        return np.asarray(cdf(np.where(wanted, x, np.nan)) - probability)

    reach = np.maximum(width, 1.0) if whole else width
    rounded = np.floor if whole else np.asarray
    centre = np.broadcast_to(np.clip(centre, -LARGEST, LARGEST), probability.shape)
    ends = []
    for sign in -1, 1:
        step = np.array(np.broadcast_to(np.minimum(reach, LARGEST), probability.shape))
        short, excess = np.ones(probability.shape, dtype=bool), np.zeros(probability.shape)
        while short.any():
            end = rounded(centre + sign * step)
            excess = np.where(short, excess_at(end, short), excess)
            short &= ((excess >= 0) == (sign < 0)) & (step < LARGEST)
            step = np.minimum(step * np.where(short, np.fmax(4, np.sqrt(step / reach)), 1), LARGEST)
        ends.append((rounded(centre + sign * step), excess))
    (low, under), (high, over) = ends
    close = TOLERANCE * np.minimum(probability, 1 - probability)
    was_reached = np.zeros(probability.shape, dtype=bool)
    for turn in count():
        # Far apart, the ends close in on their order of magnitude first.
        far = (low >= -1) & (high > 1e3 * np.maximum(low, 1)) & whole
        middle = rounded(
            np.where(far, np.sqrt(np.maximum(low, 1)) * np.sqrt(high), (low + high) / 2)
        )
        unsettled = (middle > low) & (middle < high) & (whole | (high - low > TOLERANCE * reach))
        if not unsettled.any():
            break
        if not whole and turn % 6 < 5:
            secant = low + (high - low) * (under / (under - over))
            middle = np.where((secant > low) & (secant < high), secant, middle)
        excess = excess_at(middle, unsettled)
        found = unsettled & (np.abs(excess) <= close) & (not whole)
        reached, missed = unsettled & (excess >= 0), unsettled & ~(excess >= 0)
        low, high = np.where(missed | found, middle, low), np.where(reached | found, middle, high)
        # Anderson and Björck's rule: an end that stays counts for less, so that it moves soon.
        gain = np.clip(1 - excess / np.where(reached, over, under), 0.25, 1)
        gain = np.where((reached == was_reached) | (turn == 0), gain, 1)
        under, over = np.where(missed, excess, under * gain), np.where(reached, excess, over * gain)
        was_reached = reached
    return np.where(high >= LARGEST, np.inf, high)
