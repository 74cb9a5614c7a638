"""The constants that the core's log densities leave out."""

import numpy as np

from credibly import _core
from credibly.conjugate.quadrature import Quadrature
from credibly.data.rows import RowSet
from credibly.distributions.base import Parametric
from credibly.distributions.normal_inverse_gamma import log_normaliser
from credibly.distributions.positive import Gamma
from credibly.distributions.proportions import Dirichlet
from credibly.families.base import Family
from credibly.model.prior import positive_share
from credibly.numeric import LOG_ROOT_TWO_PI
from credibly.sampling.regression import Setting


def log_constant(setting: Setting, family: Family, rows: RowSet | None) -> float:
    """The log of likelihood times prior, less the core's log density. Flat priors are one."""
    problem, task = setting.problem, setting.task
    prior, values, width = task.prior, setting.starts[0], problem.width
    total = (0.0 if rows is None else family.constant(rows)) - problem.cost_offset
    total += sum(np.log(problem.parameters[j].unit) for j in setting.free)

    # At any one point, the priors' own densities show what the core's penalties lack.
    penalised, plain = (
        _core.cost(one, rows, values[None], task.execution)[0]
        for one in (problem, problem.without_priors())
    )
    total += penalised - plain
    priors = [prior.intercept, *prior.for_columns(task.statistics.names, task.intercept)]
    priors = [None] * len(priors) if problem.conjugate is not None else priors
    for j, one in enumerate([*priors, *prior.for_auxiliaries(family.auxiliaries)]):
        if isinstance(one, Parametric) and j in setting.free:
            total += one.logpdf(values[j]) - (np.log(positive_share(one)) if j > width else 0.0)

    if problem.penalty is not None:
        matrix, locs, scales = prior.penalised(task.statistics.names, task.intercept)
        total -= 0.5 * np.sum((matrix @ (values[: 1 + width] - locs)) ** 2)
        total += 0.5 * np.log1p(np.linalg.svdvals(matrix * scales) ** 2).sum()
    if problem.conjugate is not None:
        _, factor, shape, scale = problem.conjugate
        size = len(factor)
        total += np.log(np.diag(factor[:, -size:])).sum() - size * LOG_ROOT_TWO_PI
        total += np.log(2) - log_normaliser(shape, scale)
        total -= (size + 2 * shape + 1) * np.log(problem.parameters[1 + width].unit)
    if isinstance(prior.coef, Dirichlet):
        whole = Gamma(prior.coef.alpha.sum(), prior.coef.alpha.sum())
        held = Quadrature.of(
            lambda sum_: whole._logpdf(sum_) - 0.5 * ((sum_ - 1) / _core.SUM_SCALE) ** 2,
            1 + _core.SUM_SCALE * np.linspace(-10, 10, 5),
        )
        total -= held.log_integral
    return float(total)
