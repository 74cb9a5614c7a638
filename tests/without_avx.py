"""Fits every kind of result, for a processor that is emulated and so too slow for all the tests."""

import json
import warnings

import numpy as np
from numpy.testing import assert_allclose
from saved_kinds import FOLDER, KINDS, readings

import credibly as cr
from credibly.storage.archive import VERSION

assert not np._core._multiarray_umath.__cpu_features__["AVX"]
warnings.simplefilter("ignore", cr.CrediblyWarning)
saved = json.loads((FOLDER / f"format-{VERSION}" / "expected.json").read_text())
for kind, make in KINDS.items():
    result = make()
    (names, found), (saved_names, expected) = readings(result), saved[kind]
    assert names == saved_names
    # Chains go their own way after a difference in the last bit.
    if getattr(result, "method", None) in ("metropolis", "nuts"):
        spread = np.sqrt(np.diag(expected["cov"]))
        assert np.all(
            np.abs(np.mean(found["interval"], 1) - np.mean(expected["interval"], 1)) < 3 * spread
        )
    else:
        assert_allclose(found["interval"], expected["interval"], rtol=1e-4)

X = np.random.default_rng(0).normal(size=(30_000, 9))
assert_allclose(cr.fit(X, X.sum(axis=1)).coef, 1, rtol=1e-12)
print(len(KINDS), "kinds of result agree without AVX")
