"""Fits with a fixed effect for each level of some factors."""

from typing import Any

from credibly.api.fit_options import FitOptions
from credibly.execution import Execution
from credibly.results.fit import Fit


def absorbed_fit(
    options: FitOptions,
    X: Any,
    y: Any,
    absorb: Any,
    intercept: bool,
    check: bool,
    execution: Execution,
    arguments: dict[str, Any],
) -> Fit:
    raise NotImplementedError
