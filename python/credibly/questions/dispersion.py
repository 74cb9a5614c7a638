"""Whether counts vary more than a Poisson or binomial model allows."""

import numpy as np

from credibly.data.rows import Rows
from credibly.numeric import filled
from credibly.prediction.predictor import Predictor

# Both must be passed: Pearson's statistic over its degrees of freedom, and a test's z statistic.
MIN_DISPERSION, MIN_SCORE = 1.5, 4.0


@np.errstate(all="ignore")
def overdispersion(predictor: Predictor, rows: Rows, freedom: int) -> float | None:
    """Pearson's statistic over its degrees of freedom, if that is clearly above one."""
    chance = predictor.where_fixed(rows.x, predictor.mean(predictor.linear(rows)), predictor.mean)
    mean = chance * filled(rows.trials, 1.0, len(rows))
    variance = mean if rows.trials is None else mean * (1 - chance)
    counts = rows.mask & (variance > 0)
    squares, variance = (rows.y - mean)[counts] ** 2, variance[counts]
    weights = filled(rows.weights, 1.0, len(rows))[counts]
    copies = filled(rows.frequencies, 1.0, len(rows))[counts]
    pearson = float(copies @ (squares / variance)) / freedom
    # One event at a tiny mean makes that large, so the test gives such rows less weight.
    scale = weights / (variance + 1)
    spread = np.sqrt(scale**2 / copies @ (2 * variance**2 + variance))
    is_clear = scale @ (squares * rows.total / freedom - variance) > MIN_SCORE * spread
    return pearson if is_clear and pearson > MIN_DISPERSION else None
