"""Draws of a regression's parameters from their prior."""

from typing import Any

import numpy as np

from credibly import _core
from credibly.distributions.base import Parametric, check_draw_count
from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.distributions.proportions import Dirichlet
from credibly.distributions.real import Flat, Normal, Symmetric
from credibly.errors import UndefinedError
from credibly.model.horseshoe import Horseshoe
from credibly.model.model import Model
from credibly.model.prior import AnyPrior, positive_share
from credibly.model.specification import each_prior
from credibly.numeric import Array, Generator, norm
from credibly.prediction.draws import Draws
from credibly.prediction.group_draws import GroupDraws
from credibly.priors.horseshoe import horseshoe_draws

# Beyond this, squares overflow.
WIDEST = 1e150
TOO_VAGUE = (
    "The prior is so vague that its draws span hundreds of orders of magnitude, beyond what "
    "float64 can simulate from. Give {} a narrower one."
)


@np.errstate(all="ignore")
def prior_draws(model: Model, prior: AnyPrior, count: int, seed: int) -> Draws:
    """`prior` leaves nothing unset."""
    generator, names = np.random.default_rng(seed), model.schema.names
    priors = each_prior(model, prior)
    layout = model.layout
    linear, others = priors[: len(layout.places)], priors[len(layout.places) :]
    by_name = dict(zip(model.family.auxiliary_names, others, strict=True))
    if isinstance(prior, NormalInverseGamma):
        mean, factor = prior.mean_and_factor(len(model.names))
        by_name["sigma"], origin = prior.sigma, np.zeros(len(names))
        auxiliaries = {name: _drawn(one, count, generator, True) for name, one in by_name.items()}
        moves = np.linalg.solve(factor.T, generator.standard_normal((len(mean), count)))
        table = np.pad(mean + (moves * auxiliaries["sigma"]).T, [(0, 0), (1 - model.intercept, 0)])
    else:
        table = np.column_stack([_drawn(one, count, generator) for one in linear])
        if shrunk := [j for j, one in enumerate(linear) if isinstance(one, Horseshoe)]:
            own: Any = [linear[j] for j in shrunk]
            table[:, shrunk] = horseshoe_draws(own, count, generator)
        for j, one in enumerate(linear[: 1 + len(names)] if layout.copies > 1 else ()):
            if isinstance(one, Normal):
                # The first class has a draw too, and the others are measured from it.
                each = table[:, j :: 1 + len(names)]
                each[:] = one.loc + (each - one.draw(generator, (count, 1))) / 2**0.5
        if isinstance(prior.coef, Dirichlet):
            table[:, 1:] = prior.coef.draw(generator, (count, len(names)))
        if prior.penalty is not None:
            # Each draw is conditioned on noisy observations that the combinations are zero.
            matrix, locs, scales = prior.penalised(names, model.intercept)
            seen = (table - locs) @ matrix.T + generator.standard_normal((count, len(matrix)))
            left, sizes, right = np.linalg.svd(matrix * scales, full_matrices=False)
            table -= (seen @ left * (sizes / (1 + sizes**2))) @ right * scales
        auxiliaries = {name: _drawn(one, count, generator, True) for name, one in by_name.items()}
        if prior.thresholds is not None:
            ranked = np.sort(prior.thresholds.draw(generator, (count, 1 + len(others))))
            table[:, 0] = -ranked.mean(axis=1)
            auxiliaries = dict(zip(by_name, np.diff(ranked).T, strict=True))
        origin = prior.origin(names)
    others_fit = all(np.all((one > 1 / WIDEST) & (one < WIDEST)) for one in auxiliaries.values())
    if not (others_fit and np.all(np.abs(table) < WIDEST)):
        raise UndefinedError(TOO_VAGUE.format("the noise"))
    return Draws(layout.spread(table.T).T, origin, auxiliaries, model.family, model.execution)


@np.errstate(all="ignore")
def with_group_draws(
    draws: Draws, model: Model, prior: Any, seed: int
) -> tuple[GroupDraws, dict[str, Array]]:
    """Every level is unseen to them. The sds and correlations that are not known come by name."""
    generator, count, factors, named = np.random.default_rng([seed, 3]), len(draws), [], {}
    for one, own in zip(model.schema.groupings, prior.for_groups(model.schema), strict=True):
        check_draw_count(count * len(own.sds) ** 2)
        roots = np.zeros((count, len(own.sds), len(own.sds)))
        for block in one.blocks:
            part, state = slice(block[0], block[-1] + 1), int(generator.integers(2**63))
            roots[:, part, part] = _core.lkj_draws(len(block), own.eta, count, state)
        sds = np.column_stack([_drawn(sd, count, generator, True) for sd in own.sds])
        if not np.all(sds < WIDEST):
            raise UndefinedError(TOO_VAGUE.format(f"the sds of {one.name!r}"))
        factors.append(factor := own.basis @ (sds[..., None] * roots))
        unit = factor / (sds := norm(factor))[..., None]
        for name, given, *_, (i, j) in own.variables(one):
            if not isinstance(given, float):
                named[name] = sds[:, i] if i == j else np.vecdot(unit[:, i], unit[:, j])
    return GroupDraws.of(draws, model, (), tuple(factors), seed), named


def _drawn(
    prior: Parametric | float | None, count: int, generator: Generator, positive: bool = False
) -> Array:
    if not isinstance(prior, Parametric):
        return np.full(count, prior if isinstance(prior, float) else 0.0)
    if isinstance(prior, Flat):
        raise UndefinedError(
            "Nothing can be drawn from a flat prior. Give every parameter a proper one, and "
            "also any constant column, whose default is flat."
        )
    if not positive or (share := positive_share(prior)) == 1:
        return np.asarray(prior.draw(generator, (count,)))
    upper = share * (1 - generator.random(count))
    if isinstance(prior, Symmetric):
        # The mirror image keeps its digits when only a far tail is positive.
        return np.asarray(np.abs(2 * prior.loc - prior.quantile(upper)))
    return np.asarray(np.abs(prior.quantile(1 - upper)))
