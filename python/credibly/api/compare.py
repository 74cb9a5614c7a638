"""Ranks models of the same data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from credibly.errors import InputError, UndefinedError
from credibly.numeric import read_only
from credibly.results.comparison import Comparison
from credibly.results.posterior import Posterior


def compare(models: Mapping[str, Posterior], *, group: str | None = None) -> Comparison:
    """Rank posteriors by leave-one-out prediction, and weigh them by their evidence.

    Parameters
    ----------
    models : dict
        Two or more posteriors by name, all of the same rows and the same response.
    group : str, optional
        A group that every model has. Its levels are then left out whole, in place of single rows.

    Returns
    -------
    Comparison
        The models in order, with the best predictor first.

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
            'compare takes two or more posteriors by name, as in {"a": post_a, "b": post_b}.'
        )
    for name, model in models.items():
        if not isinstance(model, Posterior):
            raise InputError(f"{name!r} is {model!r:.80}, and compare takes only posteriors.")
    (first, expected), *others = ((name, _target(model, group)) for name, model in models.items())
    for name, found in others:
        for key, cause in DIFFERENCES.items():
            if key in expected and key in found and not np.array_equal(expected[key], found[key]):
                raise InputError(f"{first!r} and {name!r} cannot be compared: {cause}.")
        # Equal responses can hide that other rows were dropped, as when they are sorted.
        own, other = expected["rows"], found["rows"]
        if len(own) == len(other) and np.any(own != other):
            raise InputError(f"{first!r} and {name!r} cannot be compared: they use different rows.")
    loos = {name: model.loo(group=group) for name, model in models.items()}
    ranked = sorted(models, key=lambda name: -loos[name].elpd)
    evidence, reason = np.full((2, len(ranked)), np.nan), None
    for place, name in enumerate(ranked):
        try:
            evidence[0, place] = models[name].comparable_log_evidence
            evidence[1, place] = models[name].log_evidence_error
        except UndefinedError as error:
            reason = reason or f"In {name!r}: {error}"
    values, errors = read_only(evidence)
    names, scores = tuple(map(str, ranked)), tuple(loos[name] for name in ranked)
    return Comparison(names, scores, values, errors, reason)


DIFFERENCES = {
    "count": 'they were fitted to different numbers of rows. missing="drop" can cause that, and so '
    "can frequencies or whole-number weights",
    "y": "their responses differ, in value or in order. A transformed response is a different one",
    "continuous": "one gives densities of real numbers, and the other probabilities of counts",
    "trials": "their successes are out of different trials",
    "frequencies": "their rows are repeated differently, by frequencies or whole-number weights",
    "weights": "their likelihoods weight the rows differently",
    "levels": "their rows are in different levels of that group",
}


def _target(posterior: Posterior, group: str | None) -> dict[str, Any]:
    """What a model's scores are scores of."""
    rows = posterior.model.repeating_rows("compare")
    mask, family = rows.mask, posterior.model.family
    target = {
        "count": rows.total,
        "y": rows.y[mask],
        "continuous": not family.support.is_discrete,
        "rows": mask,
    }
    ones, weights = np.ones(np.count_nonzero(mask)), rows.single_weights
    target["frequencies"] = ones if rows.frequencies is None else rows.frequencies[mask]
    # Gaussian weights are part of the model, as precisions.
    target["weights"] = ones if weights is None or family.has_precisions else weights[mask]
    if family.support.has_trials:
        target["trials"] = ones if rows.trials is None else rows.trials[mask]
    for grouping, own in zip(rows.schema.groupings, rows.grouped or (), strict=True):
        if grouping.name == group:
            target["levels"] = np.array(own.levels)[own.codes[mask]]
    return target
