"""Simulates data from a prior."""

from typing import Any

import numpy as np

from credibly.data.new_rows import read_predictor_rows
from credibly.data.rows import Rows
from credibly.data.statistics import summarise
from credibly.distributions.base import Parametric, check_draw_count
from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.distributions.proportions import Dirichlet
from credibly.distributions.real import Flat, Symmetric
from credibly.errors import InputError, UndefinedError
from credibly.execution import Execution
from credibly.model.design import Coordinates
from credibly.model.family import Family, family_named
from credibly.model.prior import Prior, default_prior, positive_share
from credibly.numeric import Array, Generator, read_only
from credibly.options import fixed_seed, flag, whole_number
from credibly.prediction.draws import Draws
from credibly.priors.defaults import completed
from credibly.priors.given import check_prior, for_terms
from credibly.results.prior_predictive import PriorPredictive
from credibly.tables.table import is_dask

# Beyond this, squares overflow.
WIDEST = 1e150


def prior_predictive(
    X: Any,
    data: Any = None,
    *,
    family: str = "gaussian",
    link: str | None = None,
    prior: Prior | NormalInverseGamma | None = None,
    intercept: bool = True,
    weights: Any = None,
    offset: Any = None,
    trials: Any = None,
    basis: Any = None,
    draws: int = 1000,
    seed: int | None = None,
) -> PriorPredictive:
    """Simulate responses for the rows of `X` from the prior alone, to see what it expects.

    The arguments are those of `posterior`, and `data` is a formula's frame. A formula may start
    at its "~". The default priors of Gaussian and Student-t models
    scale with the response, so those families need all of `intercept`, `coef` and `sigma`.
    """
    chosen, intercept = family_named(family, link), flag("intercept", intercept)
    chosen.need_precisions(weights)
    if data is not None and not isinstance(X, str):
        raise InputError("A prior needs no response. Pass X alone, or a formula and its frame.")
    if is_dask(X, data, weights, offset, trials):
        raise InputError("prior_predictive needs rows in memory. Compute a sample of them.")
    side = {"weights": weights, "offset": offset} | chosen.support.trial_argument(trials)
    rows, intercept = read_predictor_rows(X, data, basis, intercept, **side)
    names, count, seed = rows.schema.names, whole_number("draws", draws), fixed_seed(seed)
    check_draw_count(count * (len(names) + 3))
    generator, execution = np.random.default_rng(seed), Execution()
    prior, origin = check_prior(prior, chosen), np.zeros(len(names))
    with np.errstate(all="ignore"):
        if isinstance(prior, NormalInverseGamma):
            lines, auxiliaries = _conjugate_draws(
                prior, chosen, intercept, len(names), count, generator
            )
        else:
            prior = _whole_prior(for_terms(prior, rows.schema), rows, chosen, intercept)
            lines, auxiliaries = _separate_draws(prior, chosen, intercept, names, count, generator)
            origin = prior.origin(names)
    if not (
        np.all(np.abs(lines) < WIDEST)
        and all(np.all((one > 1 / WIDEST) & (one < WIDEST)) for one in auxiliaries.values())
    ):
        raise UndefinedError(
            "The prior is so vague that its draws span hundreds of orders of magnitude, beyond "
            "what float64 can simulate from. Give the noise a narrower one."
        )
    unknown = [
        name for name in chosen.auxiliary_names if not isinstance(getattr(prior, name, None), float)
    ]
    named = Coordinates(True, origin).to_user(lines.T)[1 - intercept :]
    return PriorPredictive(
        prior,
        ("intercept",) * intercept + (*names, *unknown),
        read_only(np.vstack([named, *(auxiliaries[name] for name in unknown)]).T),
        Draws(lines, origin, auxiliaries, chosen, execution),
        rows,
        seed,
    )


def _whole_prior(prior: Prior, rows: Rows, family: Family, intercept: bool) -> Prior:
    given = [
        *prior.for_columns(rows.schema.names, intercept),
        prior.sigma,
        prior.intercept or not intercept,
    ]
    if family.is_additive and not all(given):
        raise InputError(
            "The default priors scale with the spread of y, and there is no y yet. Give them "
            "all: prior=Prior(intercept=..., coef=..., sigma=...), or a posterior's .prior."
        )
    data = summarise(rows, intercept, Execution())
    return completed(prior, data, family, intercept, Execution(), has_response=False)


def _drawn(
    prior: Parametric | float | None, count: int, generator: Generator, positive: bool = False
) -> Array:
    if not isinstance(prior, Parametric):
        return np.full(count, prior or 0.0)
    if isinstance(prior, Flat):
        raise UndefinedError(
            "Nothing can be drawn from a flat prior. Give every parameter a proper one, and "
            "also any constant column, whose default is flat."
        )
    if not positive or (share := positive_share(prior)) == 1:
        return np.asarray(prior.draw(generator, (count,)))
    upper = share * (1 - generator.random(count))
    # The mirror image keeps its digits when only a far tail is positive.
    found = (
        2 * prior.loc - prior.quantile(upper)
        if isinstance(prior, Symmetric)
        else prior.quantile(1 - upper)
    )
    return np.asarray(np.abs(found))


def _separate_draws(
    prior: Prior,
    family: Family,
    intercept: bool,
    names: tuple[str, ...],
    count: int,
    generator: Generator,
) -> tuple[Array, dict[str, Array]]:
    lines = np.column_stack(
        [
            _drawn(one, count, generator)
            for one in (prior.intercept, *prior.for_columns(names, intercept))
        ]
    )
    if isinstance(prior.coef, Dirichlet):
        lines[:, 1:] = prior.coef.draw(generator, (count, len(names)))
    if prior.penalty is not None:
        # Each draw is conditioned on noisy observations that the combinations are zero.
        matrix, locs, scales = prior.penalised(names, intercept)
        seen = (lines - locs) @ matrix.T + generator.standard_normal((count, len(matrix)))
        left, sizes, right = np.linalg.svd(matrix * scales, full_matrices=False)
        lines -= (seen @ left * (sizes / (1 + sizes**2))) @ right * scales
    return lines, {
        name: _drawn(getattr(prior, name), count, generator, True)
        for name in family.auxiliary_names
    }


def _conjugate_draws(
    prior: NormalInverseGamma,
    family: Family,
    intercept: bool,
    width: int,
    count: int,
    generator: Generator,
) -> tuple[Array, dict[str, Array]]:
    mean, factor = prior.mean_and_factor(intercept + width)
    auxiliaries = {
        name: _drawn(prior.sigma if name == "sigma" else default_prior(name), count, generator)
        for name in family.auxiliary_names
    }
    moves = (
        np.linalg.solve(factor.T, generator.standard_normal((len(mean), count)))
        * auxiliaries["sigma"]
    )
    return np.pad(mean + moves.T, [(0, 0), (1 - intercept, 0)]), auxiliaries
