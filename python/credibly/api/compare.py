"""Ranks models of the same data."""

from collections.abc import Iterable, Mapping
from typing import Any, overload

import numpy as np

from credibly.errors import InputError, UndefinedError
from credibly.numeric import read_only
from credibly.questions.nested import (
    check_restricted,
    has_statistics_of,
    nested_tests,
    side_by_side,
)
from credibly.results.comparison import Comparison, FitComparison
from credibly.results.fit import Fit
from credibly.results.latent import LatentFit, LatentPosterior, LatentResult
from credibly.results.loo import Loo
from credibly.results.posterior import Posterior

KINDS = Posterior, Fit, LatentPosterior, LatentFit


@overload
def compare(models: Mapping[Any, Fit | LatentFit]) -> FitComparison: ...
@overload
def compare(
    models: Mapping[Any, Posterior | LatentPosterior], *, group: str | None = None
) -> Comparison: ...
def compare(models: Mapping[Any, Any], *, group: str | None = None) -> Comparison | FitComparison:
    """Rank posteriors by leave-one-out prediction, and weigh them by their evidence.

    Fits are ranked by BIC, and those of regressions are tested where they are nested.

    Parameters
    ----------
    models : dict
        Two or more results of one kind by name, all of the same rows and the same response.
    group : str, optional
        A group that every model has. Its levels are then left out whole, in place of single rows.

    Returns
    -------
    Comparison or FitComparison
        The models in order, with the best first.

    Raises
    ------
    InputError
        If the models differ in their rows or responses, whose scores cannot be compared.

    Examples
    --------
    >>> import credibly as cr
    >>> table = {"hours": [1, 2, 3, 4, 5, 6], "score": [52, 55, 61, 64, 70, 71]}
    >>> formulas = {"line": "score ~ hours", "level": "score ~ 1"}
    >>> models = {name: cr.posterior(formula, table) for name, formula in formulas.items()}
    >>> cr.compare(models).best
    'line'
    """
    if not isinstance(models, Mapping) or len(set(map(str, models))) < max(len(models), 2):
        raise InputError(
            'compare takes two or more results by name, as in {"a": post_a, "b": post_b}.'
        )
    kind = next((one for one in KINDS if isinstance(next(iter(models.values())), one)), Posterior)
    for name, model in models.items():
        if not isinstance(model, kind):
            raise InputError(
                f"{name!r} is {model!r:.80}, and compare takes only posteriors or only fits, all "
                "of regressions or all of latent-variable models."
            )
    if kind is Posterior:
        _check_targets({name: _target(model, group) for name, model in models.items()})
        return _by_prediction(models, {name: one.loo(group=group) for name, one in models.items()})
    if group is not None:
        raise InputError("Only posteriors of regressions have groups to leave out.")
    if kind is Fit:
        return _of_regressions({str(name): fit for name, fit in models.items()})
    _check_observations(models)
    if kind is LatentFit:
        return _by_bic(models)
    return _by_prediction(models, {name: model.loo() for name, model in models.items()})


def _check_targets(targets: dict[Any, dict[str, Any]]) -> None:
    (first, expected), *others = targets.items()
    for name, found in others:
        for key, cause in DIFFERENCES.items():
            if key in expected and key in found and not np.array_equal(expected[key], found[key]):
                raise InputError(f"{first!r} and {name!r} cannot be compared: {cause}.")
        # Equal responses can hide that other rows were dropped, as when they are sorted.
        own, other = expected["rows"], found["rows"]
        if len(own) == len(other) and np.any(own != other):
            raise InputError(
                f"{first!r} and {name!r} cannot be compared: they use different rows. "
                "Fit them all to the rows that are complete in each."
            )


def _check_observations(models: Mapping[Any, LatentResult]) -> None:
    """A fit may hold no rows, so their moments stand for them. Leave-one-out scores pair them."""
    (first, expected), *others = models.items()
    for name, found in others:
        own, other = expected.model.training, found.model.training
        cause = None
        if expected.model.is_discrete != found.model.is_discrete:
            cause = DIFFERENCES["continuous"]
        elif own.total != other.total:
            cause = DIFFERENCES["count"]
        elif not own.has_moments_of(other):
            cause = "their columns differ. A transformed column is a different one"
        elif isinstance(found, LatentPosterior):
            rows = [np.sort(one.intact_rows("compare").x) for one in (own, other)]
            if not np.array_equal(rows[0], rows[1], equal_nan=True):
                cause = "their rows are in different orders"
        if cause is not None:
            raise InputError(f"{first!r} and {name!r} cannot be compared: {cause}.")


def _by_bic(fits: Mapping[Any, LatentFit]) -> FitComparison:
    ranked = sorted(fits, key=lambda name: fits[name].bic)
    log_likelihood, n_params, aic, bic = (
        read_only(np.array([getattr(fits[name], score) for name in ranked]))
        for score in ("log_likelihood", "n_params", "aic", "bic")
    )
    under_priors = tuple(str(name) for name in ranked if fits[name].prior is not None)
    names, rows = tuple(map(str, ranked)), fits[ranked[0]].n_rows
    return FitComparison(names, log_likelihood, n_params, aic, bic, rows, under_priors)


def _of_regressions(fits: dict[str, Fit]) -> FitComparison:
    largest = max(fits.values(), key=lambda fit: len(fit.names))
    count = largest.n_rows
    if not all(has_statistics_of(largest, fit) for fit in fits.values()):
        unchecked = _set_aside(fits)
        _check_targets({name: _target(fit, None, unchecked) for name, fit in fits.items()})
        check_restricted(fits)
        limits = getattr(largest.predictor, "limits", None)
        count = largest.model.repeating_rows("compare").total + (limits.count if limits else 0)
    scores = {name: (fit.log_likelihood, fit.n_params) for name, fit in fits.items()}
    names = tuple(sorted(fits, key=lambda k: np.log(count) * scores[k][1] - 2 * scores[k][0]))
    log_likelihood, n_params = map(read_only, np.transpose([scores[name] for name in names]))
    aic, bic = (read_only(cost * n_params - 2 * log_likelihood) for cost in (2, np.log(count)))
    tables = nested_tests(fits), side_by_side(fits)
    return FitComparison(names, log_likelihood, n_params, aic, bic, count, (), *tables)


def _set_aside(fits: dict[str, Fit]) -> list[Any]:
    """For each fit that has any, the rows that it fits perfectly by an infinite estimate."""
    each = ((fit, getattr(fit.predictor, "limits", None)) for fit in fits.values())
    return [limits.at(fit.model.rows("compare").x) != 0 for fit, limits in each if limits]


def _by_prediction(models: Mapping[Any, Any], loos: dict[Any, Loo]) -> Comparison:
    ranked = sorted(models, key=lambda name: -loos[name].elpd)
    evidence, reason = np.full((2, len(ranked)), np.nan), None
    for place, name in enumerate(ranked):
        try:
            evidence[0, place] = models[name].comparable_log_evidence
            evidence[1, place] = models[name].log_evidence_error
        except UndefinedError as error:
            reason = reason or (
                str(error) if isinstance(models[name], LatentPosterior) else f"In {name!r}: {error}"
            )
    values, errors = read_only(evidence)
    names, scores = tuple(map(str, ranked)), tuple(loos[name] for name in ranked)
    tables = side_by_side({str(name): one for name, one in models.items()})
    return Comparison(names, scores, values, errors, reason, tables)


DIFFERENCES = {
    "count": 'they were fitted to different numbers of rows. missing="drop" can cause that, and so '
    "can frequencies or whole-number weights. Fit them all to the rows that are complete in each",
    "y": "their responses differ, in value or in order. A transformed response is a different one",
    "continuous": "one gives densities of real numbers, and the other probabilities of counts",
    "trials": "their successes are out of different trials",
    "censoring": "their responses are censored differently",
    "frequencies": "their rows are repeated differently, by frequencies or whole-number weights",
    "weights": "their likelihoods weight the rows differently",
    "levels": "their rows are in different levels of that group",
}


def _target(
    posterior: Posterior | Fit, group: str | None, unchecked: Iterable[Any] = ()
) -> dict[str, Any]:
    """What a model's scores are scores of, but for some `unchecked` rows."""
    rows = posterior.model.repeating_rows("compare")
    for some in unchecked:
        rows = rows.leaving_out(some) if len(some) == len(rows) else rows
    mask, family = rows.mask, posterior.model.family
    target = {
        "count": rows.total,
        "y": rows.y[mask],
        # In an amount that may be zero, a zero has a probability and the rest have densities.
        "continuous": np.count_nonzero(rows.y[mask] if family.support.has_zeros else mask)
        * (not family.support.is_discrete),
        "rows": mask,
    }
    ones, weights = np.broadcast_to(1.0, int(mask.sum())), rows.single_weights
    target["censoring"] = ones if rows.censoring is None else rows.censoring[mask]
    target["frequencies"] = ones if rows.frequencies is None else rows.frequencies[mask]
    # Gaussian weights are part of the model, as precisions.
    target["weights"] = ones if weights is None or family.has_precisions else weights[mask]
    if family.support.has_trials:
        target["trials"] = ones if rows.trials is None else rows.trials[mask]
    for grouping, own in zip(rows.schema.groupings, rows.grouped or (), strict=True):
        if grouping.name == group:
            target["levels"] = np.array(own.levels)[own.codes[mask]]
    return target
