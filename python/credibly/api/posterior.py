"""Whole posteriors."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, Unpack, overload

from credibly import _core
from credibly.api.options import SharedOptions
from credibly.api.segments import Fitter, in_segments
from credibly.conjugate.exact import has_exact
from credibly.data.read import ReadOptions, given_data, has_groups
from credibly.data.statistics import SufficientStatistics
from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.distributions.real import Student
from credibly.errors import InputError
from credibly.execution import Execution
from credibly.formula.basis import Basis
from credibly.model.family import family_named
from credibly.model.mixed import check_family, check_levels, refuse_partitions, with_group_sums
from credibly.model.model import Model
from credibly.model.prior import AnyPrior, Prior
from credibly.model.specification import Specification, each_prior
from credibly.options import choice, flag
from credibly.priors.defaults import resolved
from credibly.priors.given import asks_for_evidence, check_prior, for_terms, refuse_beside_groups
from credibly.results.approximate import GaussianApproximation
from credibly.results.exact import ExactPosterior
from credibly.results.mean_field import MeanFieldPosterior
from credibly.results.multilevel import MultilevelPosterior
from credibly.results.posterior import Posterior
from credibly.results.sampled import SampledPosterior
from credibly.results.segments import Segments
from credibly.sampling.options import SamplerOptions
from credibly.tables.table import is_dask
from credibly.types import By, Column, TableLike

CHAINS = "metropolis", "independence", "random_walk", "nuts"
METHODS = "auto", "exact", *CHAINS, "laplace", "variational"
# `update` needs the rows again. Up to this size they are copied, so the caller's may change.
OWNED_BYTES = 1 << 24


class _Options(SharedOptions, total=False):
    prior: Prior | NormalInverseGamma | str | None
    draws: int
    chains: int
    seed: int | None


@overload
def posterior(
    X: TableLike | str | SufficientStatistics,
    y: TableLike | None = None,
    *,
    by: None = None,
    **options: Unpack[_Options],
) -> Posterior: ...
@overload
def posterior(
    X: TableLike | str, y: TableLike | None = None, *, by: By, **options: Unpack[_Options]
) -> Segments[Posterior]: ...
def posterior(
    X: TableLike | str | SufficientStatistics,
    y: TableLike | None = None,
    *,
    data: TableLike | None = None,
    family: str = "gaussian",
    link: str | None = None,
    prior: Prior | NormalInverseGamma | str | None = None,
    intercept: bool = True,
    weights: Column | None = None,
    frequencies: Column | None = None,
    offset: Column | None = None,
    exposure: Column | None = None,
    trials: Column | None = None,
    censored: Column | None = None,
    vary: Mapping[str, str] | None = None,
    basis: Basis | Mapping[str, Basis] | None = None,
    groups: By | None = None,
    by: By | None = None,
    method: str = "auto",
    draws: int = 1000,
    chains: int = 4,
    seed: int | None = None,
    missing: str = "raise",
    check: bool = True,
    threads: int | None = None,
    progress: bool | None = None,
) -> Posterior | Segments[Posterior]:
    """Compute the posterior distribution of a regression.

    Parameters
    ----------
    X, y, data, family, link
        As in `fit`.
    prior : Prior, NormalInverseGamma or "evidence", optional
        "evidence" picks a Gaussian model's noise and its coefficients' scale from the data.
        What is unset gets a default that gives way where the data settle a parameter, and keeps
        it modest where they do not. The summary prints them, and `prior` holds them.
    intercept, weights, frequencies, offset, exposure, trials, censored, vary, basis, groups, by
        As in `fit`.
    method : str
        "auto" is "exact" where it can be, and otherwise picks "metropolis" or "nuts". "metropolis"
        picks between "independence" and "random_walk". "laplace" and "variational" approximate.
        Group effects take only the Markov chains, and "auto" may pick Gibbs sampling for them.
    draws : int
        In each chain. Under "auto", chains that are too short to pass their check get more, up to
        1,000.
    chains : int
        How many independent chains to run.
    seed : int, optional
        Makes the draws repeatable, at any number of threads. Under `by`, every segment uses it.
    missing : {"raise", "drop"}
        What to do with rows that hold a NaN.
    check : bool
        False returns draws that failed their diagnostics, marked in the summary.
    threads, progress
        As in `fit`.

    Returns
    -------
    Posterior
        Its moments, intervals, draws, predictions and checks. With `by`, a `Segments` of them.

    Raises
    ------
    InputError
        If the data are unusable or the posterior is improper. The message says why.
    SeparationError
        If columns with flat priors predict some rows perfectly.
    ConvergenceError
        If the chains or the approximation fail their diagnostics. Its `result` holds the draws.

    Examples
    --------
    >>> import credibly as cr
    >>> table = {"hours": [1, 2, 3, 4, 5, 6], "score": [52, 55, 61, 64, 70, 71]}
    >>> post = cr.posterior("score ~ hours", table, seed=0)
    >>> post.names
    ('intercept', 'hours', 'sigma')
    >>> post.mean.round(1)
    array([47.9,  4.1,  1.9])
    >>> round(post.probability("hours", above=3), 2)
    0.98
    """
    chosen, vary = family_named(family, link).extended(vary, censored)
    options = SamplerOptions.read(choice("method", method, METHODS), chains, draws, seed, check)
    intercept, execution = flag("intercept", intercept), Execution(threads, progress)
    given = "evidence" if asks_for_evidence(prior, chosen) else check_prior(prior, chosen)
    y = given_data(X, y, data)
    if isinstance(X, SufficientStatistics):
        chosen.need_statistics()
    chosen.need_log_link(exposure)
    side: dict[str, Any] = {"weights": weights, "frequencies": frequencies, "offset": offset}
    side |= {"exposure": exposure, "censored": censored, "groups": groups, "trials": trials}
    how = ReadOptions(missing, execution, intercept, basis, vary, keeps_empty=True)
    reads_partitions = not chosen.has_statistics and is_dask(X, y, *side.values())
    has_horseshoe = isinstance(given, Prior) and given.has_horseshoe
    if has_horseshoe and method not in ("auto", "nuts"):
        raise InputError('A Horseshoe needs method="auto" or "nuts".')
    if is_multilevel := groups is not None or has_groups(X):
        refuse_beside_groups(given)
        check_family(chosen)
        if method not in ("auto", *CHAINS):
            raise InputError(f'method="{method}" does not go with group effects. Use "auto".')
        if reads_partitions:
            raise refuse_partitions(chosen)
    if by is not None:
        verb = partial(posterior, family=family, link=link, prior=prior, method=method)
        verb = partial(verb, draws=draws, chains=chains, seed=seed, check=check)
        may_be_exact = chosen.has_statistics and method in ("auto", "exact") and not is_multilevel
        is_plain = may_be_exact and not (isinstance(given, str) or basis or has_horseshoe)
        solve = partial(_exact_together, given) if is_plain else None
        fitter = Fitter.of(X, y, by, side, verb, chosen, how, solve)
        return in_segments(fitter, not may_be_exact, check)
    if reads_partitions:
        options.check_for_partitions()
    if not chosen.has_statistics:
        how = how._replace(wants_sample=True, owned_bytes=OWNED_BYTES)
    model, summarised = Model.read(X, y, side, chosen, how)
    if is_multilevel:
        model = with_group_sums(model, summarised)
        check_levels(model, getattr(model.statistics.groups, "levels", ()))
    if isinstance(given, NormalInverseGamma):
        return _kind(method, given, model).of(model, summarised, given, options, None)
    if isinstance(given, Prior):
        model.check_rows_for(for_terms(given, model.schema))
    whole = resolved(given, model, summarised)
    return _kind(method, whole, model).of(model, summarised, whole, options, given)


def _kind(method: str, prior: AnyPrior, model: Model) -> type[Posterior]:
    if model.schema.groupings:
        return MultilevelPosterior
    exact = model.family.has_statistics and has_exact(prior, model)
    if exact and method in ("auto", "exact"):
        return ExactPosterior
    if method == "exact":
        raise InputError(
            "There is no exact posterior for this model. One needs the Gaussian family, and Normal "
            "or Flat priors on the coefficients and the intercept, which may also be StudentT or "
            'Cauchy. Use method="auto".'
        )
    has_heavy_tails = isinstance(prior, Prior) and isinstance(prior.intercept, Student)
    if method == "variational" and exact and not has_heavy_tails:
        return MeanFieldPosterior
    return GaussianApproximation if method in ("laplace", "variational") else SampledPosterior


def _exact_together(prior: Any, model: Model, rows: Any, *segments: Any) -> Any:
    if isinstance(prior, Prior):
        prior = for_terms(prior, model.schema)
    specification = Specification(model, prior)
    specification.priors = each_prior(model, prior)
    return _core.exact_segments(specification, rows, *segments)
