"""Scales a horseshoe to the data, and draws from it."""

from dataclasses import replace
from typing import Any

import numpy as np

from credibly import _core
from credibly.distributions.real import Flat
from credibly.model.horseshoe import Horseshoe
from credibly.model.model import Model
from credibly.numeric import Array, Generator


def scaled(priors: list[Any], model: Model, spread: float | None) -> list[Any]:
    """The columns' `priors`, with a scale and a slab in each horseshoe. `spread` is that of an
    additive response."""
    statistics, found = model.statistics, list(priors)
    sds = statistics.sds if model.intercept else np.hypot(statistics.sds, statistics.means)
    count = sum(isinstance(one, Horseshoe) for one in priors)
    # A row says about as much of a probability's log-odds as of a mean under noise of 2.
    noise = spread or (2.0 if model.family.mean_range == (0, 1) else 1.0)
    for j, one in enumerate(priors):
        if not isinstance(one, Horseshoe) or (one.scale and one.slab):
            continue
        if not sds[j]:
            found[j] = Flat()
            continue
        nonzero, is_mean = one.nonzero or max(count / 10, 1), j < model.schema.mean_width
        odds, unit = nonzero / max(count - nonzero, 1), (is_mean and spread) or 1.0
        scale = one.scale or odds * (noise if is_mean else 1) / statistics.n_rows**0.5 / sds[j]
        slab = one.slab or _core.PRIOR_WIDTH * unit / sds[j]
        found[j] = replace(one, nonzero=None, scale=scale, slab=slab)
    return found


def horseshoe_draws(priors: list[Horseshoe], count: int, generator: Generator) -> Array:
    """As draws by coefficients."""
    scales, slabs = np.transpose([[*one.parameters.values()] for one in priors])
    shared, own = (generator.standard_cauchy((count, size)) for size in (1, len(priors)))
    of_slab = generator.gamma(2, 1 / 2, (count, 1)) / slabs**2
    precisions = (scales * shared * own) ** -2 + of_slab
    return np.asarray(generator.standard_normal(own.shape) / np.sqrt(precisions))
