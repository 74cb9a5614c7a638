"""How much of the response's variance a posterior explains."""

import numpy as np

from credibly.errors import UndefinedError
from credibly.model.model import Model
from credibly.numeric import chunks, filled
from credibly.prediction.draws import Draws


def bayesian_r_squared(model: Model, draws: Draws) -> float:
    if model.family.class_count or model.family.censored:
        raise UndefinedError("R² needs a response that is an exact number.")
    rows = model.rows("r_squared")
    chosen, weights = np.flatnonzero(rows.mask), filled(rows.weights, 1.0, len(rows))
    total = weights[chosen].sum()
    # Sums about these centres do not cancel.
    centres = np.array([np.average(rows.y[chosen], weights=weights[chosen]), 0.0])[:, None, None]
    sums, squares = np.zeros((2, 2, len(draws)))
    for part in chunks(len(chosen), len(draws)):
        some = chosen[part]
        fitted, own = draws.means(rows.as_new(some)), weights[some] / total
        both = np.array([fitted, rows.y[some] - fitted]) - centres
        sums, squares = sums + both @ own, squares + both**2 @ own
    explained, left = squares - sums**2
    return float(np.mean(explained / (explained + left)))
