"""Simulation-based calibration of the samplers for group effects.

The ranks are of every parameter, of the first level's effects and of the log-likelihood.
`CREDIBLY_CALIBRATION_RUNS` sets how many data sets each case takes.
"""

import os
from dataclasses import replace

import numpy as np
import pytest
from densities import AUXILIARY_PRIORS, frozen, log_likelihood, response
from monte_carlo import uniformity

import credibly as cr

RUNS = int(os.environ.get("CREDIBLY_CALIBRATION_RUNS", "100"))
KEPT, THIN = 30, 8
FALSE_ALARM = 1e-4

ROWS = 36
# The groups are unbalanced, and two levels of g have one row each.
LABELS = {"g": np.repeat(range(6), [1, 1, 3, 6, 10, 15]), "h": np.arange(ROWS) % 4}
LABELS["pair"] = np.repeat(range(20), [1, 1, 1, 2, *[2] * 7, 1, *[2] * 8])
X = np.random.default_rng(0).normal(0.5, 1, ROWS)
# For each group: its number of columns, which are correlated.
TERMS = {
    "(1 | g)": {"g": 1},
    "(x | g)": {"g": 2},
    "(1 | g) + (1 | h)": {"g": 1, "h": 1},
    "(1 | g) + (1 | pair)": {"g": 1, "pair": 1},
}
NORMAL = cr.Prior(
    intercept=cr.Normal(0.5, 0.7),
    coef=cr.Normal(0, 0.5),
    group_sd=cr.Gamma(2, 3),
    group_corr=cr.LKJ(1.5),
)


def simulated(prior, family, terms, rng):
    """The parameters in the order of `names`, and each group's effects, from their prior."""
    scalars = prior.intercept, prior.coef, *AUXILIARY_PRIORS[family].values()
    values, effects = [frozen(one).rvs(random_state=rng) for one in scalars], []
    for name, size in TERMS[terms].items():
        sds, eta = frozen(prior.group_sd).rvs(size, random_state=rng), prior.group_corr.eta
        corr = 2 * rng.beta(eta, eta) - 1
        cov = np.outer(sds, sds) * np.where(np.eye(size), 1, corr)
        effects.append(rng.multivariate_normal(np.zeros(size), cov, LABELS[name].max() + 1)[None])
        values += [*sds, *[corr] * (size - 1)]
    return np.array([values]), effects


def predictors(table, effects, family, terms):
    """In each draw: the rows' linear predictors, and the auxiliaries by name."""
    linear = table[:, :1] + table[:, 1:2] * X
    for (name, size), own in zip(TERMS[terms].items(), effects, strict=True):
        linear += np.sum(own[:, LABELS[name]] * np.vander(X, size, increasing=True), axis=-1)
    return linear, dict(zip(AUXILIARY_PRIORS[family], table.T[2:, :, None], strict=False))


def least_p_value(family, terms, method="auto", prior=NORMAL, believed=None, runs=RUNS):
    rng, ranks = np.random.default_rng(1), []
    options = {"chains": 1, "draws": THIN * KEPT, "check": False, "threads": 1, "method": method}
    options["prior"] = replace(believed or prior, **AUXILIARY_PRIORS[family])
    if max(TERMS[terms].values()) == 1:
        options["prior"] = replace(options["prior"], group_corr=None)
    for seed in range(runs):
        truth, effects = simulated(prior, family, terms, rng)
        linear, others = predictors(truth, effects, family, terms)
        y = response(family, linear, **others).rvs(random_state=rng).ravel()
        data = {"y": y, "x": X, **LABELS}
        post = cr.posterior(f"y ~ x + {terms}", data, family=family, seed=seed, **options)
        table = np.vstack([truth, post.draws[0, ::THIN]])
        each = zip(effects, post.groups.values(), strict=True)
        effects = [np.concatenate([own, group.draws[0, ::THIN]]) for own, group in each]
        linear, others = predictors(table, effects, family, terms)
        fit = log_likelihood(family, y, linear, **others).sum(axis=1)
        table = np.column_stack([table, *(own[:, 0] for own in effects), fit])
        below = np.sum(table[1:] < table[0], axis=0)
        ranks.append((below + rng.random(len(below))) / (KEPT + 1))
    return uniformity(np.array(ranks))


@pytest.mark.parametrize("terms", TERMS)
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_the_default_samplers_are_calibrated(family, terms):
    assert least_p_value(family, terms) > FALSE_ALARM


@pytest.mark.parametrize("family", ["gaussian", "negative_binomial", "student_t"])
def test_nuts_is_calibrated_beside_auxiliaries_and_other_priors(family):
    prior = replace(NORMAL, intercept=cr.Laplace(0.5, 0.5), coef=cr.HalfNormal(0.5))
    assert least_p_value(family, "(x | g)", "nuts", prior) > FALSE_ALARM


@pytest.mark.parametrize(
    "believed",
    [replace(NORMAL, group_sd=cr.Gamma(1, 3)), replace(NORMAL, group_corr=cr.LKJ(0.5))],
    ids=["of the sds", "of the correlation"],
)
def test_a_missing_jacobian_is_caught(believed):
    """To sample log(sd) or atanh(corr) with no Jacobian is to take one from the prior's shape."""
    assert least_p_value("gaussian", "(x | g)", believed=believed, runs=400) < FALSE_ALARM
