from typing import Any, Self, final

from credibly.execution import Execution
from credibly.inputs.rows import Rows
from credibly.numeric import Array
from credibly.optimize.descent import Schedule
from credibly.optimize.problem import Problem

__all__ = [
    "NotFinite",
    "Outcome",
    "Solution",
    "Statistics",
    "__version__",
    "accumulate",
    "cost",
    "descend",
    "elementary",
    "evaluate_linear",
    "fingerprint",
    "newton",
    "row_derivatives",
    "singular_values",
]
__version__: str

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
    def reordered(self, columns: list[int]) -> Statistics: ...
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

def cost(
    problem: Problem, rows: Rows | None, points: Array, execution: Execution
) -> list[float]: ...
def descend(
    problem: Problem,
    rows: Rows | None,
    start: list[float],
    schedule: Schedule,
    execution: Execution,
) -> Outcome: ...
def newton(
    problem: Problem, rows: Rows | None, start: list[float], tolerance: float, execution: Execution
) -> Outcome: ...
def row_derivatives(
    problem: Problem, rows: Rows | None, values: list[float], execution: Execution
) -> Array: ...
def elementary(values: list[float]) -> list[list[float]]: ...
def accumulate(
    rows: Rows, intercept: bool, execution: Execution
) -> tuple[Statistics, Solution, int, tuple[bool, int]]: ...
def evaluate_linear(
    line: Array, x: Array, offset: Array | None, response: Array | None, execution: Execution
) -> Array: ...
def singular_values(matrix: Array) -> tuple[Array, Array, Array]: ...
def fingerprint(rows: Rows, execution: Execution) -> int: ...
