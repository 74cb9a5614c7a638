from typing import Any, Self, final

from credibly.execution import Execution
from credibly.inputs.rows import Rows
from credibly.numeric import Array

__all__ = [
    "NotFinite",
    "Solution",
    "Statistics",
    "__version__",
    "accumulate",
    "evaluate_linear",
    "fingerprint",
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
    def reordered(self, columns: list[int]) -> Statistics: ...
    def merge(self, other: Statistics) -> Statistics: ...
    def solve(self, columns: list[int], intercept: bool, execution: Execution) -> Solution: ...

def accumulate(
    rows: Rows, intercept: bool, execution: Execution
) -> tuple[Statistics, Solution, int, tuple[bool, int]]: ...
def evaluate_linear(
    line: Array, x: Array, offset: Array | None, response: Array | None, execution: Execution
) -> Array: ...
def singular_values(matrix: Array) -> tuple[Array, Array, Array]: ...
def fingerprint(rows: Rows, execution: Execution) -> int: ...
