from typing import Any, Self, final

import numpy as np
from numpy.typing import NDArray

from credibly.conjugate.exact import Linear
from credibly.conjugate.integrated import SigmaPrior
from credibly.conjugate.spectrum import Spectrum
from credibly.data.rows import Rows, RowSet
from credibly.execution import Execution
from credibly.numeric import Array
from credibly.optimize.descent import Schedule
from credibly.optimize.problem import Problem
from credibly.sampling.density import Callbacks
from credibly.sampling.plan import SamplerOptions
from credibly.sampling.regression import Hints

__all__ = [
    "LARGE_COUNT",
    "MAX_R_HAT",
    "MIN_ESS",
    "SUM_SCALE",
    "Evidence",
    "GaussianFit",
    "MixedPosterior",
    "NotFinite",
    "Outcome",
    "Run",
    "Solution",
    "Statistics",
    "__version__",
    "accumulate",
    "approximate_model",
    "broken_rows",
    "cost",
    "descend",
    "diagnose",
    "elementary",
    "evaluate_density",
    "evaluate_linear",
    "fingerprint",
    "join_shares",
    "judge_weights",
    "leave_one_out",
    "mean_response",
    "newton",
    "row_derivatives",
    "row_norms",
    "sample_density",
    "sample_model",
    "score_points",
    "share",
    "singular_values",
    "sum_scores",
]
__version__: str
LARGE_COUNT: float
MIN_ESS: float
MAX_R_HAT: float
SUM_SCALE: float

class NotFinite(ArithmeticError): ...

@final
class Solution:
    line: Array
    finite: bool
    kept: list[int]
    factor: Array
    root: Array
    dependencies: Array
    unit_errors: Array
    effects: Array
    residual_norm: float
    rounding_norm: float

@final
class Statistics:
    count: int
    weight: float
    log_weight: float
    means: Array
    norms: Array
    def __new__(
        cls,
        totals: tuple[int, float, float, float],
        anchor: list[float],
        scale: list[float],
        mean: Array,
        gram: Array,
    ) -> Self: ...
    def __getnewargs__(self) -> tuple[Any, ...]: ...
    def residual_norm(self, line: Array) -> float: ...
    def reordered(self, columns: list[int | None]) -> Statistics: ...
    def recounted(self, count: int, log_weight: float) -> Statistics: ...
    def merge(self, other: Statistics) -> Statistics: ...
    def solve(self, columns: list[int], intercept: bool, execution: Execution) -> Solution: ...

@final
class Outcome:
    status: str
    values: Array
    history: Array
    path: Array
    step: Array
    distance: float
    root: Array | None

@final
class Run:
    sampler: str
    draws: Array
    diagnoses: Array
    thin: int
    steps: int
    accepted: float
    diverged: list[int]
    pareto_k: float
    fault: str | None

@final
class GaussianFit:
    centre: Array
    root: Array
    modes: list[list[float]]
    linear: bool

def approximate_model(
    problem: Problem,
    rows: RowSet | None,
    hints: Hints,
    pairs: int | None,
    seed: int,
    execution: Execution,
) -> tuple[GaussianFit, list[float], bool]: ...
def score_points(
    problem: Problem, rows: RowSet | None, hints: Hints, points: Array, execution: Execution
) -> tuple[Array, Array, Array]: ...
def judge_weights(log_weights: Array) -> tuple[float, float]: ...
def leave_one_out(
    problem: Problem,
    rows: Rows,
    values: Array,
    log_weights: list[float],
    efficiency: float,
    execution: Execution,
) -> Array: ...
def sample_model(
    problem: Problem,
    rows: RowSet | None,
    hints: Hints,
    method: str,
    plan: SamplerOptions,
    execution: Execution,
) -> tuple[Run, GaussianFit, Array, Array]: ...
def sample_density(
    callbacks: Callbacks,
    starts: list[list[float]],
    bounds: list[tuple[float, float]],
    plan: SamplerOptions,
    execution: Execution,
) -> Run: ...
def evaluate_density(
    callbacks: Callbacks, point: list[float], with_gradient: bool
) -> tuple[float, list[float]]: ...
def diagnose(draws: Array, execution: Execution) -> Array: ...
def mean_response(
    lines: Array,
    origin: list[float],
    link: str,
    x: Array,
    offset: Array | None,
    execution: Execution,
) -> Array: ...
def cost(
    problem: Problem, rows: RowSet | None, points: Array, execution: Execution
) -> list[float]: ...
def descend(
    problem: Problem,
    rows: Rows | None,
    start: list[float],
    schedule: Schedule,
    execution: Execution,
) -> Outcome: ...
def newton(
    problem: Problem,
    rows: RowSet | None,
    start: list[float],
    tolerance: float,
    execution: Execution,
) -> Outcome: ...
def row_derivatives(
    problem: Problem, rows: Rows, values: list[float], execution: Execution
) -> Array: ...
def share(
    problem: Problem, rows: Rows, name: str, points: Array, execution: Execution
) -> Array: ...
def join_shares(name: str, left: Array, right: Array) -> Array: ...
def elementary(values: list[float]) -> list[list[float]]: ...
def accumulate(
    rows: Rows, intercept: bool, execution: Execution
) -> tuple[Statistics, Solution, int, tuple[bool, int]]: ...
def evaluate_linear(
    line: Array, x: Array, offset: Array | None, response: Array | None, execution: Execution
) -> Array: ...
def row_norms(lines: Array, origin: list[float], x: Array, execution: Execution) -> Array: ...
def singular_values(matrix: Array) -> tuple[Array, Array, Array]: ...
def fingerprint(rows: Rows, execution: Execution) -> int: ...

@final
class MixedPosterior:
    fault: str | None
    log_evidence: float
    def __new__(
        cls,
        spectrum: Spectrum,
        sigma: SigmaPrior | float,
        student: tuple[float, float] | None,
        mean_field: tuple[bool, float] | None,
    ) -> Self: ...
    def __getnewargs__(self) -> tuple[Any, ...]: ...
    def evidence_terms(self, sigma: float) -> tuple[float, float]: ...
    def moments(self) -> tuple[Array, Array, Array, Array]: ...
    def mode(self) -> tuple[Array, float]: ...
    def draw(self, uniforms: Array, normals: Array, execution: Execution) -> Array: ...
    def predict(self, query: str, linear: Linear, values: Array, level: float = 0.0) -> None: ...
    def sigma_moments(self) -> tuple[float, float, float]: ...
    def sigma_mode(self) -> float: ...
    def describe_sigma(self, query: str, values: Array, execution: Execution) -> None: ...
    def ascent(self) -> tuple[list[float], bool]: ...
    def log_weights(self, w: Array, sigmas: list[float]) -> Array: ...

@final
class Evidence:
    def __new__(cls, strength: Array, signal: Array, rest: float, count: float) -> Self: ...
    def __getnewargs__(self) -> tuple[Any, ...]: ...
    def maximum(
        self, rows: float, intercept_variance: float
    ) -> tuple[float, float, bool, bool]: ...
    def log_occam_factor(self, ratio: float, sigma: float) -> float: ...
    def leave_out(self, terms: Array, linear: Linear, responses: Array) -> None: ...

def sum_scores(
    x: Array,
    origin: Array,
    multiples: Array,
    auxiliary: Array,
    root: Array,
    clusters: tuple[NDArray[np.uintp], int] | None,
    execution: Execution,
) -> Array: ...
def broken_rows(
    combinations: Array, centre: Array, spread: Array, x: Array, execution: Execution
) -> NDArray[np.bool_]: ...
