"""The default priors of group effects. `docs/reference/groups.md` gives their rules."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from credibly import _core
from credibly.distributions.positive import Exponential
from credibly.model.group_prior import LKJ, GroupPrior
from credibly.model.mixed import answered
from credibly.model.model import Model
from credibly.model.prior import Prior


def with_group_defaults(prior: Prior, model: Model, unit: Callable[[], float]) -> Prior:
    """`unit` gives the prior mean of an effect's sd, in the linear predictor's units."""
    groupings, given = model.schema.groupings, prior.for_groups(model.schema)
    if all(all(one.sds) for one in given):
        return _holding(prior, model, given)
    # Beside a prior of the user's own, the columns stay as they are.
    terms = [
        [(j,) for j in range(len(own.sds))] if any(own.sds) else one.blocks
        for one, own in zip(groupings, given, strict=True)
    ]
    statistics, width = model.statistics, unit()
    assert statistics.groups is not None
    with answered(model):
        bases = _core.group_bases(statistics.groups.sums, terms, statistics.sums.weight)
    for index, (own, (basis, scales)) in enumerate(zip(given, bases, strict=True)):
        pairs = zip(own.sds, scales.tolist(), strict=True)
        sds = [sd or Exponential(1 / (width * scale)) for sd, scale in pairs]
        given[index] = GroupPrior(own.basis if any(own.sds) else basis, sds, own.eta)
    return _holding(prior, model, given)


def _holding(prior: Prior, model: Model, each: list[GroupPrior]) -> Prior:
    found: Any = {"group_sd": {}, "group_corr": {}, "group_basis": {}}
    for one, (basis, sds, eta) in zip(model.schema.groupings, each, strict=True):
        found["group_sd"][one.name] = dict(zip(one.names, sds, strict=True))
        if len(one.blocks) < len(sds):
            found["group_corr"][one.name] = LKJ(eta)
        if np.count_nonzero(basis) > len(sds):
            found["group_basis"][one.name] = basis
    return replace(prior, **{field: part or None for field, part in found.items()})


def groups_after_update(old: Prior, new: Prior, model: Model, serves: Callable[..., bool]) -> Prior:
    """`new`, but with the `old` prior of each group whose scales and centre have moved little."""
    kept = []
    for before, after in zip(*(one.for_groups(model.schema) for one in (old, new)), strict=True):
        is_near = all(map(serves, before.sds, after.sds))
        if is_near:
            scales = np.array([one.mean for one in after.sds])
            is_near = bool(
                np.all(np.abs(before.basis - after.basis) * scales <= scales[:, None] / 2)
            )
        kept.append(before if is_near else after)
    return _holding(new, model, kept) if kept else new
