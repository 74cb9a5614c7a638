"""The priors that the data set. `docs/reference/priors.md` gives their rules."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import repeat
from math import fabs, hypot, log
from operator import methodcaller
from typing import Any, cast

import numpy as np

from credibly import _core
from credibly.conjugate.evidence import most_probable
from credibly.conjugate.noise import repeats_among_few
from credibly.data.rows import CENSORING, Rows
from credibly.data.schema import Schema
from credibly.data.statistics import CHEAP_SIDE, Summarised, summarise
from credibly.distributions.base import Parametric
from credibly.distributions.positive import Exponential, Gamma, LogUniform
from credibly.distributions.proportions import Dirichlet
from credibly.distributions.real import Flat, Normal, Symmetric
from credibly.errors import InputError, silenced
from credibly.model.family import Auxiliary, family_named
from credibly.model.mixed import with_group_sums
from credibly.model.model import Model
from credibly.model.prior import MAX_LISTED, Prior, default_prior
from credibly.model.refusals import explained
from credibly.model.specification import Regression
from credibly.numeric import EPSILON, Array, chunks, filled
from credibly.priors.given import for_terms
from credibly.priors.groups import groups_after_update, with_group_defaults
from credibly.priors.horseshoe import scaled
from credibly.tables.designs import Sparse

# An update keeps a default while all the rows would give one within this factor of its scale.
MAX_DRIFT = 1.5
# A mode needs shrinking with more columns than this, and fewer rows than that for each.
FEW_COLUMNS, AMPLE_ROWS = 4, 50


def resolved(given: Prior | str, model: Model, data: Summarised) -> Prior:
    """A prior that leaves nothing unset, from the user's own or from "evidence"."""
    if isinstance(given, str):
        return most_probable(model, data, completed(Prior(), model, data))
    return completed(for_terms(given, model.schema), model, data)


def default_for_mode(model: Model, data: Summarised) -> Prior:
    """The auxiliaries' defaults suit a sampler, and some are unbounded at zero, so it has none."""
    statistics, family = model.statistics, model.family
    width, size = model.schema.width, model.layout.copies * model.schema.width
    is_wide = size > CHEAP_SIDE or statistics.n_rows <= size
    # A formula's terms were chosen, so only an array's columns are shrunk for having few rows.
    is_long_array = model.schema.expansion is None and width > FEW_COLUMNS
    would_overfit = is_wide or (is_long_array and statistics.n_rows < AMPLE_ROWS * size)
    if would_overfit and not family.varying:
        # The columns share the variance that a few would have.
        sds = statistics.sds if model.intercept else np.hypot(statistics.sds, statistics.means)
        unit = _core.PRIOR_WIDTH * (_response_spread(model) if family.is_additive else 1.0)
        parts = _parts_of_variance(model, data)
        scales = unit * np.sqrt(parts * FEW_COLUMNS / max(parts.sum(), FEW_COLUMNS))
        return Prior(coef=Normal(np.zeros(width), scales / np.where(sds > 0, sds, 1.0)[:-1]))
    unset: Any = {one.field: None for one in model.family.auxiliaries}
    return replace(completed(Prior(), model, data), **unset)


def _parts_of_variance(model: Model, data: Summarised) -> Array:
    """One for each column, but less for one that is mostly zero, such as a rare word. Its small sd
    would otherwise let it fit its few rows. A Gaussian fit must need only the statistics."""
    if data.rows is None or model.family.has_statistics:
        return np.ones(model.schema.width)
    shares = data.rows.reduce(_weights_of_nonzeros) / model.statistics.sums.weight
    shares = np.clip(shares, EPSILON, 0.5)
    return np.asarray(2 * np.sqrt(shares * (1 - shares)))


def _weights_of_nonzeros(rows: Rows) -> Array:
    """In each column."""
    weights, found = filled(rows.weights, 1.0, len(rows)), np.zeros(rows.schema.width)
    # Each part's sums cost as much as all the columns, so the parts are eight times the usual size.
    values_in_a_row = rows.x.nbytes // max(8 * len(rows), 1)
    for some in chunks(len(rows), values_in_a_row // 8):
        part = Sparse.of_rows(rows.x, np.arange(some.start, some.stop))
        each = np.repeat(weights[some], np.diff(part.indptr)) * (part.data != 0)
        found += np.bincount(part.indices, each, len(found))
    return found


def completed(prior: Prior, model: Model, data: Summarised, has_response: bool = True) -> Prior:
    """`prior` with a distribution for each parameter that it leaves unset."""
    found = _completed(prior, model, data, has_response)
    if not model.schema.groupings:
        return found

    def unit() -> float:
        if not model.family.is_additive:
            return _core.PRIOR_WIDTH
        return _response_spread(model) * _stretch(model, data)

    return with_group_defaults(found, with_group_sums(model, data), unit)


def _completed(prior: Prior, model: Model, data: Summarised, has_response: bool) -> Prior:
    family, intercept, schema = model.family, model.intercept, model.schema
    each = zip(family.auxiliaries, prior.for_auxiliaries(family), strict=True)
    if prior.has_horseshoe:
        is_known = family.is_additive and has_response
        spread = _response_spread(model) * _stretch(model, data) if is_known else None
        coef = scaled(prior.for_columns(schema.names, intercept), model, spread)
        named = {name: one for name, one in zip(schema.names, coef, strict=True) if one}
        prior = replace(prior, coef=named)
    if schema.varied:
        return _by_parts(prior, model, data, has_response)
    given, has_thresholds = prior.briefly(schema, intercept), prior.thresholds is not None
    auxiliaries: Any = {
        one.field: own or _auxiliary(one, model, data) for one, own in each if not has_thresholds
    }
    default_intercept = intercept and prior.intercept is None and not has_thresholds
    if all(given) and not default_intercept:
        return replace(prior, coef=as_coefficients(prior, schema, given), **auxiliaries)

    origin, locs, scales, inflated = _normals(model, data, has_response)
    if family.is_additive and family.censored:
        scales = np.multiply(scales, _stretch(model, data)).tolist()
    # An object for each of very many columns would cost more than their posterior.
    is_long = family.is_additive and schema.width > MAX_LISTED
    if is_long and given == [None] and all(scales[1:]):
        given = [Normal(np.array(locs[1:]), np.array(scales[1:]))]
    elif not (is_long and all(given)):
        given = prior.for_columns(schema.names, intercept)
    priors: list[Any] = [prior.intercept, *given]
    defaults = {j: (locs[j], scales[j]) for j, own in enumerate(priors) if scales[j] and not own}
    if has_thresholds:
        defaults.pop(0, None)
    at = _by_name(schema, origin) if default_intercept else prior.intercept_at

    def widened_by(factors: Iterable[float], penalty: Any = None) -> Prior:
        for (j, (loc, scale)), factor in zip(defaults.items(), factors, strict=False):
            priors[j] = Normal(loc, scale * factor)
        coef = as_coefficients(prior, schema, [one or Flat() for one in priors[1:]])
        penalty = prior.penalty if penalty is None else penalty
        return replace(
            prior, intercept=priors[0], intercept_at=at, coef=coef, penalty=penalty, **auxiliaries
        )

    found = widened_by(repeat(1.0))
    # A censored response's spread does not bound its slopes.
    is_bounded = family.is_additive and not family.censored
    has_no_mode = isinstance(prior.coef, Dirichlet) or prior.has_horseshoe
    if is_bounded or has_no_mode or not (has_response and defaults):
        return found
    # A penalty is in the units of log-odds, which an additive response does not have.
    inflated &= not (any(given) or prior.intercept or has_thresholds or family.is_additive)
    return widened_by(*_widening(model, data, found, list(defaults), inflated))


def _by_parts(prior: Prior, model: Model, data: Summarised, has_response: bool) -> Prior:
    """The mean has the defaults that it would have if nothing varied."""
    family, schema, (mean, *parts) = model.family, model.schema, model.layout.parts
    coef: list[Any] = prior.for_columns(schema.names, model.intercept)
    origin, defaults = prior.origin(schema.names), list[int]()

    def alone(columns: range, intercept: bool) -> tuple[Model, Summarised]:
        own, rows = schema.with_only(columns), cast(Any, data.rows)
        rows = replace(rows.mapped(methodcaller("expanded", own)), schema=own)
        constant = family_named(family.name, family.link, censored=family.censored)
        found = summarise(rows, intercept, model.execution, is_gaussian=constant.has_statistics)
        return Model(constant, intercept, found.statistics, None, (), model.execution), found

    names = schema.names[: schema.mean_width]
    given = {name: one for name, one in zip(names, coef, strict=False) if one}
    at = tuple(origin[mean.columns]) if prior.intercept else None
    constant, own = alone(mean.columns, model.intercept)
    # With no response, only priors that are given can be in its units.
    fixed: Any = {one.name: 1.0 for one in family.varying if one.is_scale and not has_response}
    found = _completed(
        replace(prior, coef=given, intercept_at=at, **fixed), constant, own, has_response
    )
    coef[: len(names)] = found.for_columns(names, model.intercept)
    origin[mean.columns] = found.origin(names)
    for declared, (_, intercept, columns) in zip(family.varying, parts, strict=True):
        sums = (own := alone(columns, True)[1]).statistics.sums
        # Each is about the middle of its range, or of its prior when it does not vary.
        is_bounded = declared.range[1] < np.inf
        level = 0.0 if is_bounded else log(_median(getattr(found, declared.name)))
        how = True, list[Any](), level, model.execution
        centres, locs, scales, _ = _core.default_normals(sums, own.solution, own.rows, *how)
        if coef[intercept - 1] is None:
            origin[columns] = centres
        for j, loc, scale in zip([intercept - 1, *columns], locs, scales, strict=True):
            defaults += [j] if scale and not coef[j] else []
            coef[j] = coef[j] or (Normal(loc, scale) if scale else Flat())
    varied: Any = dict.fromkeys(family.varied)
    at = _by_name(schema, origin.tolist())
    found = replace(found, coef=_by_name(schema, coef), intercept_at=at, penalty=None, **varied)
    if not (has_response and defaults) or prior.has_horseshoe:
        return found
    factors, _ = _widening(model, data, found, [1 + j for j in defaults], False)
    for j, factor in zip(defaults, factors, strict=True):
        coef[j] = Normal(coef[j].loc, coef[j].scale * factor)
    return replace(found, coef=_by_name(schema, coef))


def _median(prior: Any) -> float:
    return prior if isinstance(prior, float) else float(prior.quantile(0.5))


def _normals(
    model: Model, data: Summarised, has_response: bool
) -> tuple[list[float], list[float], list[float], bool]:
    """The intercept's origin, the defaults' locs and scales, and whether they are inflated."""
    family, intercept, centre = model.family, model.intercept, None
    if family.is_additive:
        _response_spread(model)
    else:
        regression = Regression(model, Prior())
        with regression.on(data.rows) as source:
            centre = regression.core.null_intercept(*source, has_response)
    bases = [] if model.schema.expansion is None else model.schema.expansion.bases
    sums, rows = data.statistics.sums, None if family.has_statistics else data.rows
    try:
        return _core.default_normals(
            sums, data.solution, rows, intercept, bases, centre, model.execution
        )
    except _core.Refused as refusal:
        raise explained(refusal, model, None) from None


def _widening(
    model: Model, data: Summarised, prior: Prior, defaults: list[int], inflated: bool
) -> tuple[list[float], Array | None]:
    """The factors by which the priors at `defaults` give way to the data, and any penalty."""
    declared = [one for one in model.family.auxiliaries if not one.is_scale]
    unknown = [one for one in declared if isinstance(getattr(prior, one.field), Parametric)]
    prior = replace(prior, **{one.field: default_prior(one) for one in unknown})
    with silenced():
        model = model.under(prior, data)
    regression = Regression(model, prior)
    with regression.on(data.rows) as source:
        # The classes share their priors, so each gives way as far as any class needs.
        copies, length = model.layout.copies, 1 + model.schema.width
        places = [model.layout.places[k * length + j] for k in range(copies) for j in defaults]
        factors, penalty = regression.core.widen_defaults(*source, places, inflated and copies == 1)
    return np.reshape(factors, (copies, -1)).max(axis=0).tolist(), penalty


def scaled_fields(model: Model) -> str:
    """Those whose defaults scale with the response, as a message lists them."""
    return "intercept=..., coef=..., sigma=..." + (
        ", group_sd=..." if model.schema.groupings else ""
    )


def _response_spread(model: Model, precisions: bool = False) -> float:
    if spread := _core.response_spread(model.statistics.sums, model.intercept, precisions):
        return spread
    cause = "there is only one row" if model.statistics.n_rows == 1 else "y is constant"
    raise InputError(
        f"The default priors scale with the spread of y, but {cause}. "
        f"Give them all: prior=Prior({scaled_fields(model)})."
    )


def _stretch(model: Model, data: Summarised) -> float:
    """Censoring hides much of the spread, so that is divided by the share of exact rows."""
    if not model.family.censored or data.rows is None:
        return 1.0
    return model.statistics.n_rows / max(data.rows.reduce(_exact_rows), 1)


def _exact_rows(rows: Rows) -> int:
    return rows.number_of(rows.mask & (rows.censoring == CENSORING[0]))


def _auxiliary(declared: Auxiliary, model: Model, data: Summarised) -> Parametric:
    prior: Parametric = default_prior(declared)
    if declared.is_freedom and isinstance(prior, LogUniform) and data.rows is not None:
        return replace(prior, low=_core.least_freedom(data.rows, model.execution) or prior.low)
    if not declared.is_scale:
        return prior
    spread = _response_spread(model, model.family.has_precisions) * _stretch(model, data)
    noise = prior.mean * spread
    if not model.family.censored and (repeats := repeats_among_few(model, data)):
        # Each repeat passes for proof of no noise, by a factor of 1 / sigma. This undoes that.
        return Gamma(1.0 + repeats, 1 / noise)
    return Exponential(1 / noise)


def as_coefficients(prior: Prior, schema: Schema, priors: list[Any]) -> Any:
    """From a prior for each column, or from one that is `briefly` on them all."""
    if isinstance(prior.coef, Dirichlet):
        return prior.coef
    if len(priors) == 1 < schema.width:
        (one,) = priors
        if schema.columns is None and schema.width > MAX_LISTED and isinstance(one, Symmetric):
            return one.computed(
                *(np.broadcast_to(v, schema.width) for v in one.parameters.values())
            )
        priors = Prior(coef=one).for_columns(schema.names, True)
    return _by_name(schema, priors)


def _by_name(schema: Schema, values: list[Any]) -> Any:
    return values if schema.columns is None else dict(zip(schema.columns, values, strict=True))


def after_update(old: Prior, old_names: tuple[str, ...], new: Prior, model: Model) -> Prior:
    """`new`, which all the rows give, but for the priors in `old` that still serve as well."""
    if old.penalty or new.penalty:
        return new
    intercept, schema = model.intercept, model.schema
    # A Gaussian default's pull on its parameter falls as the root of the number of rows.
    slack = 0.8 * model.statistics.n_rows**0.25 if model.family.has_statistics else 0.0
    serves = partial(_still_serves, max(MAX_DRIFT, slack))
    before = dict(zip(old_names, old.for_columns(old_names, intercept), strict=True))
    # Without names of their own, the columns are the same ones in the same order.
    earlier = [before.get(name) for name in schema.names]
    fresh = new.for_columns(schema.names, intercept)
    coef = [a if serves(a, b) else b for a, b in zip(earlier, fresh, strict=True)]
    sigma = old.sigma if serves(old.sigma, new.sigma) else new.sigma
    kept = replace(new, coef=as_coefficients(new, schema, coef), sigma=sigma)
    kept = groups_after_update(old, kept, model, partial(_still_serves, MAX_DRIFT))
    if not intercept or old_names != schema.names:
        return kept
    # The intercept's prior describes a point, which must not have moved far among the slopes.
    moves = old.origin(old_names) - new.origin(old_names)
    drift = hypot(*(moves * [getattr(one, "scale", 0.0) for one in coef]))
    if serves(old.intercept, new.intercept, drift):
        return replace(kept, intercept=old.intercept, intercept_at=old.intercept_at)
    return kept


def _still_serves(factor: float, old: Any, new: Any, drift: float = 0.0) -> bool:
    if isinstance(old, Normal) and isinstance(new, Normal):
        near = max(fabs(old.loc - new.loc) * _core.PRIOR_WIDTH, drift) <= new.scale
        return bool(near and 1 / factor <= old.scale / new.scale <= factor)
    if isinstance(old, Exponential) and isinstance(new, Exponential):
        return bool(1 / factor <= old.rate / new.rate <= factor)
    return False
