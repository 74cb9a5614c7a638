"""Widens default priors that a multilevel posterior shows to be too narrow.

The defaults hold any slope that the rows could give with no groups. Within the levels a slope can
be far steeper, since their effects make up the difference.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from credibly.distributions.positive import Exponential
from credibly.distributions.real import Normal
from credibly.model.group_prior import GroupPrior
from credibly.model.model import Model
from credibly.model.prior import Prior
from credibly.priors.defaults import as_coefficients
from credibly.priors.given import for_terms

# The likelihood's own estimate must be this many of its errors from the prior's centre. Rows that
# separate seldom reach that, so their priors stay as they are.
CLEAR = 3.0
# A default may move an estimate by this share of its sd.
MAX_SHIFT = 0.25


def widened(prior: Prior, asked: Prior, model: Model, moments: dict[str, Any]) -> Prior | None:
    """None if no default of `prior` holds back a parameter. `moments` has their means and sds."""
    schema, asked = model.schema, for_terms(asked, model.schema)
    coef, given = (one.for_columns(schema.names, model.intercept) for one in (prior, asked))
    changes: dict[str, Any] = {}
    for j, (name, own) in enumerate(zip(schema.names, coef, strict=True)):
        if given[j] is None and isinstance(own, Normal) and prior.penalty is None:
            gap, sd = abs(moments[name][0] - own.loc), moments[name][1]
            # The likelihood's share of the precision, which the draws give only roughly.
            share = max(1 - (sd / own.scale) ** 2, 0.1)
            is_far = gap / share > own.scale and gap > CLEAR * sd * np.sqrt(share)
            if is_far and gap / share - gap > MAX_SHIFT * sd:
                coef[j] = Normal(own.loc, 2 * gap / share)
                changes["coef"] = as_coefficients(prior, schema, coef)
    # Under other links, levels that separate would call for ever wider sds by themselves.
    if model.family.is_additive or changes:
        changes |= _widened_sds(prior, asked, model, moments)
    return replace(prior, **changes) if changes else None


def _widened_sds(prior: Any, asked: Prior, model: Model, moments: dict[str, Any]) -> dict[str, Any]:
    sds = {name: dict(own) for name, own in prior.group_sd.items()}
    for one in model.schema.groupings:
        used, given = GroupPrior.of(prior, one), GroupPrior.of(asked, one)
        # Its correlations follow its sds among the variables.
        for effect, variable, own in zip(one.names, used.variables(one), given.sds, strict=False):
            if own is None and not variable.is_centred:
                (mean, sd), usual = moments[variable.name], sds[one.name][effect].mean
                if mean > CLEAR * usual and sd > MAX_SHIFT * usual:
                    sds[one.name][effect] = Exponential(1 / (2 * mean))
    is_same = all(new is prior.group_sd[g][e] for g in sds for e, new in sds[g].items())
    return {} if is_same else {"group_sd": sds}
