"""The core's vector exp and log against mpmath, with and without vector instructions."""

import os
import pickle
import subprocess
import sys

import mpmath
import numpy as np
import pytest

RUN = """
import pickle, sys
from credibly._core import elementary
pickle.dump(elementary(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
"""


def arguments():
    rng = np.random.default_rng(0)
    signs = rng.choice([-1, 1], 2000)
    parts = [
        rng.uniform(-1, 3, 4000),
        rng.uniform(-760, 720, 2000),
        rng.uniform(-746, -707, 500),
        signs * 2 ** rng.uniform(-1074, 1023.9, 2000),
        1 + signs * 2 ** rng.uniform(-53, -1, 2000),
        -1 + 2 ** rng.uniform(-53, -1, 500),
        # Where the reduction to a small range changes its mind.
        np.log(2) * (np.arange(-1075, 1025, 3) + 0.5),
        np.sqrt(2) * (1 + np.arange(-50, 50) * 1e-16) * 2.0 ** rng.integers(-3, 3, 100),
        [
            0,
            -0.0,
            1,
            -1,
            5e-324,
            709.782712893384,
            709.7827128933841,
            sys.float_info.max,
            np.inf,
            -np.inf,
            np.nan,
        ],
    ]
    return np.concatenate(parts).tolist()


def worst_errors(instructions):
    """Of exp, log and log1p, in units in the last place."""
    values = arguments()
    environment = os.environ | {"CREDIBLY_SIMD": instructions}
    output = subprocess.check_output(
        [sys.executable, "-c", RUN], input=pickle.dumps(values), env=environment
    )
    worst = []
    for name, results in zip(
        ["exp", "log", "log1p"], np.transpose(pickle.loads(output)), strict=True
    ):
        with np.errstate(all="ignore"):
            rounded = getattr(np, name)(values)
        ordinary = np.isfinite(rounded) & (np.abs(values) < (1e3 if name == "exp" else np.inf))
        np.testing.assert_array_equal(results[~ordinary], rounded[~ordinary])
        with mpmath.workprec(120):
            errors = [
                abs(getattr(mpmath, name)(values[i]) - results[i])
                / float(np.spacing(abs(rounded[i])))
                for i in np.flatnonzero(ordinary)
            ]
        worst.append(float(max(errors)))
    return worst


@pytest.mark.parametrize("instructions", ["best", "scalar"])
def test_within_two_units_in_the_last_place(instructions):
    assert max(worst_errors(instructions)) < 2
