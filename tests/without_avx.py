"""Fits every kind of result, for a processor that is emulated and so too slow for all the tests.

`record FILE` writes this processor's answers, and `check FILE` holds one without AVX to them.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from saved_kinds import KINDS, readings

import credibly as cr


def check(results, recorded):
    assert not np._core._multiarray_umath.__cpu_features__["AVX"]
    for kind, result in results.items():
        (names, found), (recorded_names, expected) = readings(result), recorded[kind]
        assert names == recorded_names
        # Chains go their own way after a difference in the last bit.
        if "logpdf" in found:
            allowed = 0.5 if hasattr(result, "draws") else 1e-4
            assert abs(np.mean(found["logpdf"]) - np.mean(expected["logpdf"])) < allowed, kind
        elif getattr(result, "method", None) in ("metropolis", "nuts"):
            gap = np.mean(found["interval"], 1) - np.mean(expected["interval"], 1)
            assert np.all(np.abs(gap) < 3 * np.sqrt(np.diag(expected["cov"])))
        else:
            assert_allclose(found["interval"], expected["interval"], rtol=1e-4)

    X = np.random.default_rng(0).normal(size=(30_000, 9))
    assert_allclose(cr.fit(X, X.sum(axis=1)).coef, 1, rtol=1e-12)
    print(len(results), "kinds of result agree without AVX")


warnings.simplefilter("ignore", cr.CrediblyWarning)
task, path = sys.argv[1], Path(sys.argv[2])
results = {kind: make() for kind, make in KINDS.items()}
if task == "record":
    path.write_text(json.dumps({kind: readings(result) for kind, result in results.items()}))
else:
    check(results, json.loads(path.read_text()))
