"""Random designs beside lme4: never a lower likelihood, and no false failure. It needs R."""

import json
import shutil
import subprocess
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import credibly as cr

DESIGNS = 500
TERMS = [
    "(1 | g)",
    "(x | g)",
    "(x || g)",
    "(x + z | g)",
    "(1 | g/h)",
    "(1 | g) + (1 | h)",
    "(x | g) + (1 | h)",
    "(x | g) + (z | h)",
    "(x | g) + (1 | g:h)",
    "(0 + z | g) + (1 | h)",
]
# At its default tolerance for the modes, glmer's criterion can be wrong in the third decimal.
SCRIPT = """
suppressMessages(library(lme4))
fit <- function(one) {
  formula <- as.formula(one$formula)
  table <- as.data.frame(lapply(one$table, unlist))
  model <- switch(one$family,
    gaussian = lmer(formula, table, REML = one$method == "reml"),
    glmer(formula, table, one$family, control = glmerControl(tolPwrss = 1e-11)))
  warnings <- model@optinfo$conv$lme4$messages
  c(logLik(model), any(grepl("converge|unidentifiable|Hessian", warnings)))
}
found <- lapply(jsonlite::parse_json(file("stdin")), function(one) {
  tryCatch(suppressMessages(suppressWarnings(fit(one))), error = function(error) c(NA, 1))
})
cat(jsonlite::toJSON(found, digits = NA, na = "null"))
"""


class Design(NamedTuple):
    formula: str
    table: pd.DataFrame
    family: str
    method: str

    def fit(self, method=None):
        return cr.fit(self.formula, self.table, family=self.family, method=method or self.method)


def labels(rng, levels, rows):
    """Each level has a row. In most designs a few of them have most of the others."""
    shares = rng.dirichlet(np.full(levels, rng.choice([0.3, 1, 50])))
    return rng.permutation(np.r_[np.arange(levels), rng.choice(levels, rows - levels, p=shares)])


def effects(rng, labels, columns, sds):
    """Each row's. A third of the sds are zero or tiny, and a correlation may be perfect."""
    size = columns.shape[1]
    root = rng.normal(size=(size, rng.choice([1, size, 10])))
    root *= rng.choice(sds, (size, 1)) / np.linalg.norm(root, axis=1, keepdims=True)
    of_levels = rng.normal(size=(labels.max() + 1, root.shape[1])) @ root.T
    return (of_levels[labels] * columns).sum(axis=1)


def design(seed):
    rng, terms = np.random.default_rng(seed), TERMS[seed % len(TERMS)]
    family = rng.choice(["gaussian", "binomial", "poisson"], p=[0.8, 0.1, 0.1])
    levels = rng.choice([4, 6, 10, 20, 50])
    rows = max(levels * rng.choice([4, 6, 12, 25]), 40 if family == "gaussian" else 100)
    g, h = labels(rng, levels, rows), labels(rng, rng.choice([3, 5, 12]), rows)
    x, z = rng.integers(-5, 6, rows), rng.normal(size=rows)
    sds = [0, 0.05, 0.2, 0.5, 1, 5] if family == "gaussian" else [0, 0.05, 0.2, 0.4, 0.7, 1]
    columns = np.column_stack([np.ones(rows), x / 3, z])
    linear = 0.3 + 0.1 * x - 0.3 * z + effects(rng, g, columns[:, : 1 + seed % 3], sds)
    if "h" in terms:
        linear += effects(rng, h + 12 * g * ("/" in terms or ":" in terms), columns[:, :1], sds)
    y = {
        "gaussian": lambda: rng.normal(linear) * rng.choice([1e-3, 1, 1e4]) + rng.choice([0, 500]),
        "binomial": lambda: rng.binomial(1, expit(linear)),
        "poisson": lambda: rng.poisson(np.exp(linear)),
    }[family]()
    x, z = x + rng.choice([0, 5, 2010]), z * rng.choice([1e-3, 1, 1, 1e4])
    table = pd.DataFrame({"y": y, "x": x, "z": z, "g": g, "h": h})
    table[["g", "h"]] = "L" + table[["g", "h"]].astype(str)
    method = rng.choice(["reml", "ml"]) if family == "gaussian" else "laplace"
    return Design(f"y ~ x + z + {terms}", table, str(family), str(method))


def lme4(designs):
    """For each, the log-likelihood, which is NaN after an error, and whether lme4 complained."""
    given = [one._asdict() | {"table": one.table.to_dict("list")} for one in designs]
    options = {"input": json.dumps(given), "capture_output": True, "text": True, "check": True}
    return np.array(json.loads(subprocess.run(["Rscript", "-e", SCRIPT], **options).stdout), float)


def has_lme4():
    command = ["Rscript", "-e", "library(lme4); library(jsonlite)"]
    return shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode


def test_random_designs(benchmark, tabulate):
    if not has_lme4():
        pytest.skip("It needs R, with lme4 and jsonlite.")
    designs = [design(seed) for seed in range(DESIGNS)]
    fits = benchmark.pedantic(lambda: [one.fit() for one in designs])
    theirs, complaints = lme4(designs).T
    gains = np.array([fit.log_likelihood for fit in fits]) - theirs
    counts = {
        "Singular": sum(fit.is_singular for fit in fits),
        "lme4 fails or warns": complaints.sum(),
        "Ours is higher by 0.01": np.sum(gains > 0.01),
        "Ours is lower by 1e-5": np.sum(gains < -1e-5),
    }
    tabulate(("Designs", *counts), *(f"{count:.0f}" for count in (DESIGNS, *counts.values())))
    assert np.flatnonzero(gains < -1e-5).tolist() == []
    for one in designs:
        if one.family != "gaussian":
            assert np.all(one.fit("auto").stderr > 0)
