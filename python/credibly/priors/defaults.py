"""The priors that the data set. `docs/posterior.md` gives their rules."""

from dataclasses import replace
from functools import partial
from math import ceil, hypot, log2
from typing import Any

import numpy as np

from credibly import _core
from credibly.conjugate.evidence import most_probable
from credibly.conjugate.model import repeats_among_few
from credibly.data.rows import Rows
from credibly.data.schema import Schema
from credibly.data.statistics import SufficientStatistics, Summarised, regress
from credibly.distributions.base import Parametric
from credibly.distributions.positive import Exponential, Gamma, LogUniform
from credibly.distributions.proportions import Dirichlet
from credibly.distributions.real import Flat, Normal
from credibly.errors import InputError
from credibly.execution import Execution
from credibly.model.family import Auxiliary, Family
from credibly.model.model import Model
from credibly.model.prior import Prior, default_prior
from credibly.model.specification import Regression
from credibly.numeric import Array
from credibly.priors.given import for_terms
from credibly.priors.spreads import SAMPLED_ROWS, Spreads, own_spreads
from credibly.priors.widening import widened

# Beyond this inflation, independent priors allow immodest linear predictors.
MAX_INFLATION = 3.0
WIDTH = _core.PRIOR_WIDTH
# An update keeps a default while all the rows would give one within this factor of its scale.
MAX_DRIFT = 1.5


def resolved(
    given: Prior | str, data: Summarised, family: Family, intercept: bool, execution: Execution
) -> Prior:
    """A prior that leaves nothing unset, from the user's own or from "evidence"."""
    if isinstance(given, str):
        default = completed(Prior(), data, family, intercept, execution)
        return most_probable(data, default, intercept, execution)
    return completed(for_terms(given, data.statistics.schema), data, family, intercept, execution)


def completed(
    prior: Prior,
    data: Summarised,
    family: Family,
    intercept: bool,
    execution: Execution,
    has_response: bool = True,
) -> Prior:
    """`prior` with a distribution for each parameter that it leaves unset."""
    statistics, schema = data.statistics, data.statistics.schema
    given = prior.for_columns(statistics.names, intercept)
    prior.for_auxiliaries(family.auxiliary_names)
    default_intercept, linked = intercept and prior.intercept is None, not family.is_additive
    needs_lines = default_intercept or not all(given)
    model = Model.of(data, family, intercept, execution)
    level, unit = float(statistics.means[-1]), 1.0
    if not linked and (needs_lines or prior.sigma is None):
        unit = _response_spread(statistics, intercept)
    auxiliaries: dict[str, Any] = {
        one.name: getattr(prior, one.name) or _auxiliary(one, model, data, unit)
        for one in family.auxiliaries
    }
    if not needs_lines:
        return replace(prior, coef=_coefficients(prior, schema, given), **auxiliaries)

    if family.has_statistics:
        means, spreads, inflation = Spreads.of(data, intercept, execution)
    else:
        means, spreads, inflation = Spreads.resistant(data, intercept, linked, execution)
    centres = np.zeros(len(given))
    if linked:
        regression = Regression(model, Prior())
        with regression.on(data.rows) as source:
            level = regression.core.overall_level(*source, has_response)
        if not intercept:
            centres = level * _nearest_to_constant(data, execution)
    # A constant column has no spread to scale by. Flat, it is left out until it varies.
    lines: list[Any] = [prior.intercept or (Normal(level, WIDTH * unit) if intercept else None)] + [
        one or (Normal(centre, WIDTH * unit / spread) if spread else Flat())
        for one, centre, spread in zip(given, centres.tolist(), spreads.tolist(), strict=True)
    ]
    at = _by_name(schema, means.tolist()) if default_intercept else prior.intercept_at

    def whole(penalty: Any = None) -> Prior:
        coef = _coefficients(prior, schema, lines[1:])
        return Prior(
            intercept=lines[0],
            intercept_at=at,
            coef=coef,
            penalty=prior.penalty if penalty is None else penalty,
            **auxiliaries,
        )

    unset = np.array([default_intercept, *(one is None for one in given)])
    defaults = np.flatnonzero(unset & np.append(True, spreads > 0))
    if linked and has_response and defaults.size and not isinstance(prior.coef, Dirichlet):
        inflated = not (any(given) or prior.intercept) and bool(np.any(inflation > MAX_INFLATION))
        factors, penalty = widened(model, data, whole(), defaults.tolist(), inflated)
        for j, factor in zip(defaults.tolist(), factors.tolist(), strict=True):
            lines[j] = Normal(lines[j].loc, lines[j].scale * factor)
        return whole(penalty)
    return whole()


def _response_spread(statistics: SufficientStatistics, intercept: bool) -> float:
    if spread := float(own_spreads(statistics, intercept)[-1]):
        return spread
    cause = "there is only one row" if statistics.n_rows == 1 else "y is constant"
    raise InputError(
        f"The default priors scale with the spread of y, but {cause}. "
        "Give them all: prior=Prior(intercept=..., coef=..., sigma=...)."
    )


def _auxiliary(declared: Auxiliary, model: Model, data: Summarised, unit: float) -> Parametric:
    prior: Parametric = default_prior(declared.name)
    if declared.is_freedom and isinstance(prior, LogUniform):
        return _above_ties(prior, data)
    if not declared.is_scale:
        return prior
    # Under precisions, sigma is the noise at weight one, so its scale follows the weights' units.
    noise = (
        prior.mean
        * unit
        * (data.statistics.mean_weight**0.5 if model.family.has_precisions else 1.0)
    )
    if repeats := repeats_among_few(data, model.intercept, model.execution):
        # Each repeat passes for proof of no noise, by a factor of 1 / sigma. This undoes that.
        return Gamma(1.0 + repeats, 1 / noise)
    return Exponential(1 / noise)


def _above_ties(prior: LogUniform, data: Summarised) -> LogUniform:
    """If a share `t` of the responses are equal, sigma collapses at any df below `t / (1 - t)`."""
    if data.rows is None:
        return prior
    tied = data.rows.sampled(SAMPLED_ROWS, predictors=False).reduce(_commonest_share)
    if not 0.2 < tied <= 2 / 3:
        return prior
    # A power of two hardly depends on which rows were sampled.
    return replace(prior, low=2.0 ** ceil(log2(2 * tied / (1 - tied))))


def _commonest_share(rows: Rows) -> float:
    most = np.unique(rows.net_response, return_counts=True)[1].max()
    return float(most / len(rows)) if most > 1 else 0.0


def _nearest_to_constant(data: Summarised, execution: Execution) -> Array:
    """The coefficients whose linear predictor is nearest to one in every row."""
    statistics, root = data.statistics, regress(data, False, execution).root
    return np.asarray(root @ (statistics.means[:-1] @ root) * statistics.sums.weight)


def _coefficients(prior: Prior, schema: Schema, priors: list[Any]) -> Any:
    return prior.coef if isinstance(prior.coef, Dirichlet) else _by_name(schema, priors)


def _by_name(schema: Schema, values: list[Any]) -> Any:
    return values if schema.columns is None else dict(zip(schema.columns, values, strict=True))


def after_update(
    old: Prior, old_names: tuple[str, ...], new: Prior, data: Summarised, family: Family
) -> Prior:
    """`new`, which all the rows give, but for the priors in `old` that still serve as well."""
    if old.penalty or new.penalty:
        return new
    intercept, schema = new.intercept is not None, data.statistics.schema
    # A Gaussian default's pull on its parameter falls as the root of the number of rows.
    slack = 0.8 * data.statistics.n_rows**0.25 if family.has_statistics else 0.0
    serves = partial(_still_serves, max(MAX_DRIFT, slack))
    before = dict(zip(old_names, old.for_columns(old_names, intercept), strict=True))
    # Without names of their own, the columns are the same ones in the same order.
    earlier = [before.get(name) for name in schema.names]
    fresh = new.for_columns(schema.names, intercept)
    coef = [a if serves(a, b) else b for a, b in zip(earlier, fresh, strict=True)]
    sigma = old.sigma if serves(old.sigma, new.sigma) else new.sigma
    kept = replace(new, coef=_coefficients(new, schema, coef), sigma=sigma)
    if not intercept or old_names != schema.names:
        return kept
    # The intercept's prior describes a point, which must not have moved far among the slopes.
    moves = old.origin(old_names) - new.origin(old_names)
    drift = hypot(
        *(move * getattr(one, "scale", 0.0) for move, one in zip(moves, coef, strict=True))
    )
    if serves(old.intercept, new.intercept, drift):
        return replace(kept, intercept=old.intercept, intercept_at=old.intercept_at)
    return kept


def _still_serves(factor: float, old: Any, new: Any, drift: float = 0.0) -> bool:
    if isinstance(old, Normal) and isinstance(new, Normal):
        near = max(float(np.abs(old.loc - new.loc)) * WIDTH, drift) <= new.scale
        return bool(near and 1 / factor <= old.scale / new.scale <= factor)
    if isinstance(old, Exponential) and isinstance(new, Exponential):
        return bool(1 / factor <= old.rate / new.rate <= factor)
    return False
