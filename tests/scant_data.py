"""Simulated data that say little of some parameter, so that a default prior could mislead.

Each case gives the arguments of `posterior`, that parameter's position, and its true value.
"""

import numpy as np
from scipy.special import expit

import credibly as cr


def rare_level(rng):
    rare = np.arange(200) < 3
    effect = rng.normal(0, 1.5)
    return {"X": rare, "y": rng.random(200) < expit(effect * rare), "family": "binomial"}, 1, effect


def small_dispersion(rng):
    y = rng.negative_binomial(100, 100 / 10_100, 30)
    return {"X": rng.normal(size=30), "y": y, "family": "negative_binomial"}, 2, 0.01


def tiny_rate(rng):
    exposure = rng.uniform(1e7, 1e8, 20)
    y = rng.poisson(1e-8 * exposure)
    options = {"X": rng.normal(size=20), "y": y, "offset": np.log(exposure), "family": "poisson"}
    return options, 0, np.log(1e-8)


def tiny_probability(rng):
    y = rng.binomial(10**7, 1e-7, 12)
    return (
        {"X": rng.normal(size=12), "y": y, "trials": 10**7, "family": "binomial"},
        0,
        np.log(1e-7),
    )


def heavy_tails(rng):
    return {"X": rng.normal(size=30), "y": rng.standard_t(2, 30), "family": "student_t"}, 3, 2


CASES = rare_level, small_dispersion, tiny_rate, tiny_probability, heavy_tails


def times_covered(case, count, rng):
    """In how many of `count` data sets the default 95% interval holds the true value."""
    covered = 0
    for seed in range(count):
        options, index, truth = case(rng)
        low, high = cr.posterior(**options, seed=seed).interval()[index]
        covered += low < truth < high
    return int(covered)
