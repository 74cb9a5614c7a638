"""Simulation-based calibration (Talts and others, 2018), for every family and sampler.

Parameters drawn from the prior rank uniformly among draws from their posterior. The log-likelihood
is ranked too, which catches a sampler that ignores the data (Modrák and others, 2023).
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
ROWS, KEPT = 25, 40
FALSE_ALARM = 1e-4


def sampler(method):
    def draw(X, y, family, prior, seed):
        options = {"method": method, "chains": 1, "draws": 10 * KEPT, "check": False, "threads": 1}
        return cr.posterior(X, y, family=family, prior=prior, seed=seed, **options).draws[0, ::10]

    return draw


def measurements(rng):
    X = rng.normal(size=(ROWS, 2)) @ [[1, 0.6], [0, 0.8]]
    return X, cr.Normal(0.5, 0.7), [cr.Laplace(0, 0.4), cr.HalfNormal(0.5)]


def rare_levels(rng):
    """The baseline is rare too. Under these priors, the small levels often separate."""
    levels = np.repeat(range(5), [2, 1, 3, 4, 50])
    X = np.column_stack([rng.normal(size=len(levels)), levels[:, None] == range(1, 5)])
    return X, cr.Normal(0, 2), [cr.Normal(0, 0.5), *[cr.Normal(-2, 9)] * 3, cr.Normal(0, 2)]


def least_p_value(family, draw, design=measurements):
    rng, auxiliaries = np.random.default_rng(0), AUXILIARY_PRIORS[family]
    X, intercept, coef = design(rng)
    prior = cr.Prior(intercept=intercept, coef=coef, **auxiliaries)
    marginals = [frozen(one) for one in (prior.intercept, *prior.coef, *auxiliaries.values())]
    ranks, end = [], 1 + len(coef)

    def parts(table):
        return table[:, :1] + table[:, 1:end] @ X.T, dict(
            zip(auxiliaries, table.T[end:, :, None], strict=True)
        )

    for seed in range(RUNS):
        truth = np.array([[one.rvs(random_state=rng) for one in marginals]])
        linear, others = parts(truth)
        y = response(family, linear, **others).rvs(random_state=rng).ravel()
        table = np.vstack([truth, draw(X, y, family, prior, seed)])
        linear, others = parts(table)
        table = np.column_stack([table, log_likelihood(family, y, linear, **others).sum(axis=1)])
        ranks.append(
            (np.sum(table[1:] < table[0], axis=0) + rng.random(table.shape[1])) / (KEPT + 1)
        )
    return uniformity(np.array(ranks))


@pytest.mark.parametrize("method", ["auto", "independence", "random_walk", "nuts"])
@pytest.mark.parametrize("family", AUXILIARY_PRIORS)
def test_the_samplers_are_calibrated(family, method):
    assert least_p_value(family, sampler(method)) > FALSE_ALARM


@pytest.mark.parametrize("method", ["auto", "nuts"])
@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial"])
def test_the_samplers_are_calibrated_on_rare_levels(family, method):
    assert least_p_value(family, sampler(method), rare_levels) > FALSE_ALARM


def test_proposals_that_ignore_the_skew_are_caught():
    assert least_p_value("binomial", sampler("laplace"), rare_levels) < FALSE_ALARM


def counts_rows_thrice(X, y, family, prior, seed):
    return sampler("auto")(np.tile(X, (3, 1)), np.tile(y, 3), family, prior, seed)


def ignores_most_rows(X, y, family, prior, seed):
    return sampler("auto")(X[:5], y[:5], family, prior, seed)


def misreads_a_prior(X, y, family, prior, seed):
    return sampler("auto")(X, y, family, replace(prior, intercept=cr.Normal(-0.5, 0.7)), seed)


@pytest.mark.parametrize("wrong", [counts_rows_thrice, ignores_most_rows, misreads_a_prior])
def test_a_wrong_sampler_is_caught(wrong):
    assert least_p_value("binomial", wrong) < FALSE_ALARM
