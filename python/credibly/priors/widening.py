"""Has the core widen the default priors of a model with a link, until they give way to the data."""

from dataclasses import replace

import numpy as np

from credibly import _core
from credibly.data.rows import Rows
from credibly.data.statistics import Summarised, regress, summarise
from credibly.errors import silenced
from credibly.model.design import Coordinates
from credibly.model.model import Model
from credibly.model.prior import Prior, default_prior
from credibly.model.sandwich import Whitening
from credibly.model.specification import Regression
from credibly.numeric import Array

# Under vague priors, a linear predictor with this sd has no bound from the likelihood.
UNBOUNDED = 5.0


def widened(
    model: Model, data: Summarised, prior: Prior, defaults: list[int], inflated: bool
) -> tuple[Array, Array | None]:
    """The factors for the Normal priors at `defaults`, where 0 is the intercept, and any penalty.

    `inflated` says that they are all the priors, and that some are much wider than their columns
    alone would make them.
    """
    unknown = [
        one for one in model.family.auxiliary_names if not isinstance(getattr(prior, one), float)
    ]
    prior = replace(prior, **{name: default_prior(name) for name in unknown})
    with silenced():
        model = model.under(prior, data)
    regression = Regression(model, prior)
    with regression.on(data.rows) as given:
        factors, vague = regression.core.widen_defaults(*given, defaults, None)
        if vague is None or not inflated or (penalty := _restraint(model, data, *vague)) is None:
            return factors, None
        padded = np.pad(penalty, [(0, 0), (1 - model.intercept, 0)])
        factors, _ = regression.core.widen_defaults(*given, defaults, padded)
    own, of_penalty = np.split(factors, [len(defaults)])
    return own, penalty / of_penalty[:, None]


def _restraint(model: Model, data: Summarised, origin: Array, vague_root: Array) -> Array | None:
    """A penalty that keeps the linear predictor modest wherever the likelihood leaves it free.

    A level that is crossed with a calendar year needs priors that allow thousands, since its two
    coefficients cancel. If its rows are separated, independent priors would let them not cancel.
    The linear predictor is measured with each row weighted by its leverage, so that a level counts
    once however many rows it has.
    """
    intercept, execution = model.intercept, model.execution
    root = regress(data, intercept, execution).root
    whitening = Whitening.of(data.statistics.sums, root, intercept, execution)

    def by_leverage(rows: Rows) -> Rows:
        return Rows(rows.schema, rows.x, rows.y, whitening.leverage(rows, rows.weights))

    assert data.rows is not None
    weighted = summarise(data.rows.mapped(by_leverage), intercept, execution)
    factor = Coordinates(intercept, origin).gram_factor(weighted, execution)
    directions, sds, _ = np.linalg.svd(factor @ vague_root[1 - intercept : 1 + len(origin)], False)
    free = sds > UNBOUNDED * len(factor) ** 0.5
    if not free.any():
        return None
    penalty = directions[:, free].T @ factor / _core.PRIOR_WIDTH
    penalty[:, [intercept + column for column in model.aliased]] = 0
    return np.asarray(penalty)
