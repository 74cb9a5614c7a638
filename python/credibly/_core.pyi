from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from credibly.data.rows import NewRows, Rows, RowSet
from credibly.data.statistics import Summarised
from credibly.execution import Execution
from credibly.formula.basis import StatefulTransform
from credibly.model.descent import GradientDescent
from credibly.model.design import Aliasing
from credibly.model.family import Family
from credibly.model.losses import Loss
from credibly.model.sandwich import Estimate, Whitening
from credibly.model.specification import Specification
from credibly.numeric import Array
from credibly.prediction.mixtures import Mixture
from credibly.prediction.predictor import Predictor
from credibly.sampling.density import Callbacks
from credibly.sampling.options import SamplerOptions

__all__ = [
    "MAX_CLASSES",
    "MAX_EFFECT_VALUES",
    "MAX_FACTOR_ENTRIES",
    "MAX_INVERTED_LEVELS",
    "MAX_R_HAT",
    "MAX_SIDE",
    "MIN_ESS",
    "MIN_UNIQUENESS",
    "NARROW",
    "PRIOR_WIDTH",
    "SAMPLED_ROWS",
    "ColumnSummary",
    "Evidence",
    "Exact",
    "Factors",
    "GroupSums",
    "Maxima",
    "MixedErrors",
    "Model",
    "NotFinite",
    "Refused",
    "Run",
    "Solution",
    "States",
    "Statistics",
    "__version__",
    "absorbed_fit",
    "absorbed_variances",
    "accumulate",
    "accumulate_wide",
    "apply_link",
    "are_plainly_distinct",
    "ask_distribution",
    "ask_draws",
    "ask_mean",
    "ask_mixtures",
    "ask_response",
    "broken_rows",
    "cell_signs",
    "check_sparse",
    "coding_size",
    "coding_slopes",
    "coefficients_through",
    "compress",
    "compress_rows",
    "count_levels",
    "default_normals",
    "densest",
    "density_integral",
    "describe",
    "diagnose",
    "elementary",
    "evaluate_density",
    "evaluate_linear",
    "exact_segments",
    "extents",
    "families",
    "family",
    "faulty_rows",
    "fill_dense",
    "fill_term",
    "fingerprint",
    "fit_segments",
    "group_bases",
    "group_effects",
    "in_powers",
    "influence",
    "judge_weights",
    "least_freedom",
    "leave_one_out",
    "level_likelihoods",
    "level_positions",
    "leverage",
    "linear_mixed_fit",
    "linear_mixed_profile",
    "lkj_draws",
    "log_densities",
    "log_determinant",
    "mean_and_sd",
    "mean_ratio",
    "mean_response",
    "merge_reduced",
    "mixed_evidence",
    "mixed_fit",
    "mixed_posterior",
    "mixed_profile",
    "mixed_simulate",
    "moments",
    "number_integers",
    "number_objects",
    "number_texts",
    "orthogonal_polynomials",
    "population_draws",
    "predict_segments",
    "quantile_knots",
    "recode",
    "reduce_rows",
    "response_spread",
    "row_norms",
    "row_signs",
    "sample_density",
    "sample_rows",
    "sandwich",
    "separated_cells",
    "shortest_intervals",
    "smoothed_leave_out",
    "solve_columns",
    "sort_by_segment",
    "summarise_observations",
    "tabulate",
    "take_rows",
    "thread_count",
    "thresholds",
    "totals",
    "unfixed",
    "whitening",
]
__version__: str
NARROW: int
MAX_SIDE: int
MAX_CLASSES: int
MAX_FACTOR_ENTRIES: int
MAX_EFFECT_VALUES: int
MAX_INVERTED_LEVELS: int
PRIOR_WIDTH: float
MIN_ESS: float
MAX_R_HAT: float
SAMPLED_ROWS: int

class NotFinite(ArithmeticError): ...
class Refused(ArithmeticError): ...

_Rows = RowSet | None

@final
class Model:
    def __new__(cls, specification: Specification, statistics: Statistics) -> Self: ...
    def fit(
        self,
        rows: _Rows,
        execution: Execution,
        loss: Loss | None,
        schedule: GradientDescent | None,
        tentative: bool,
    ) -> dict[str, Any] | None: ...
    def costs(
        self,
        rows: _Rows,
        execution: Execution,
        loss: Loss | None,
        points: Array,
        auxiliaries: list[float],
    ) -> list[float]: ...
    def null_intercept(self, rows: _Rows, execution: Execution, has_response: bool) -> float: ...
    def widen_defaults(
        self, rows: _Rows, execution: Execution, defaults: list[int], inflated: bool
    ) -> tuple[list[float], Array | None]: ...
    def prepare(self, rows: _Rows, execution: Execution) -> list[Array]: ...
    def sample(
        self, rows: _Rows, execution: Execution, method: str, options: SamplerOptions
    ) -> tuple[Run, Array]: ...
    def approximate(
        self, rows: _Rows, execution: Execution, variational: bool, options: SamplerOptions
    ) -> dict[str, Any]: ...
    def mode(self, rows: _Rows, execution: Execution) -> list[float]: ...
    def log_constant(self, rows: _Rows, execution: Execution) -> tuple[list[float], float]: ...
    def integral(
        self,
        rows: _Rows,
        execution: Execution,
        draws: Array,
        origin: Array,
        options: SamplerOptions,
    ) -> tuple[float, float]: ...

def families() -> list[tuple[str, str]]: ...
def family(
    name: str, link: str, classes: int, varied: tuple[str, ...], censored: bool
) -> dict[str, Any]: ...
def thresholds(gaps: Array) -> list[float]: ...
def mean_ratio(family: Family, auxiliaries: list[float]) -> float: ...
def apply_link(family: Family, function: str, values: Array) -> None: ...
def sample_rows(rows: Rows, most: int) -> NDArray[np.intp]: ...
def density_integral(
    callbacks: Callbacks, draws: Array, bounds: list[tuple[float, float]], execution: Execution
) -> tuple[float, float]: ...
def ask_response(mixture: Mixture, question: str, arguments: Array) -> Array: ...
def ask_mean(mixture: Mixture, question: str, arguments: Array) -> Array: ...
def ask_distribution(
    kinds: str,
    parameters: list[float | Array],
    question: str,
    argument: float | Array,
    execution: Execution,
) -> float | Array: ...
def shortest_intervals(
    describe: Callable[[Array], Array], count: int, level: float, is_discrete: bool
) -> Array: ...
def ask_draws(
    draws: Array, bounds: tuple[float, float], question: str, arguments: Array
) -> Array: ...
def log_densities(mixture: Mixture, values: Array, log_factors: Array | None) -> Array: ...
def moments(mixture: Mixture) -> Array: ...
def densest(mixture: Mixture, level: float) -> Array: ...
def leave_one_out(
    mixture: Mixture, y: Array, log_weights: list[float], efficiency: float
) -> Array: ...
def mean_response(mixture: Mixture) -> Array: ...
def tabulate(mixture: Mixture, seed: int | None, y: Array | None) -> Array: ...
def totals(mixture: Mixture, weightings: Array, of_slopes: bool) -> Array: ...
def describe(data_sets: Array, execution: Execution) -> Array: ...

@final
class Solution:
    coefficients: Array
    finite: bool
    kept: list[int]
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
    def residual_norm(self, coefficients: Array) -> float: ...
    def reordered(self, columns: list[int | None]) -> Statistics: ...
    def recounted(self, count: int, log_weight: float) -> Statistics: ...
    def merge(self, other: Statistics, execution: Execution | None = None) -> Statistics: ...
    @property
    def is_wide(self) -> bool: ...
    @property
    def is_sufficient(self) -> bool: ...
    def span(self, intercept: bool, execution: Execution) -> tuple[int, bool]: ...
    def solve(self, columns: list[int], intercept: bool, execution: Execution) -> Solution: ...
    def aliasing(
        self, fit: Solution, columns: list[int], intercept: bool, origin: Array | None
    ) -> tuple[tuple[int, ...], Array, Array, Array] | None: ...

@final
class Run:
    sampler: str
    draws: Array
    warm_up: list[list[float]]
    diagnoses: Array
    thin: int
    steps: int
    accepted: float
    diverged: list[int]
    pareto_k: float
    fault: str | None

def judge_weights(log_weights: Array) -> tuple[float, float]: ...
def sample_density(
    callbacks: Callbacks,
    starts: list[list[float]],
    bounds: list[tuple[float, float]],
    options: SamplerOptions,
    keeps_warm_up: bool,
    execution: Execution,
) -> Run: ...
def evaluate_density(
    callbacks: Callbacks, point: list[float], with_gradient: bool
) -> tuple[float, list[float]]: ...
def diagnose(draws: Array, execution: Execution) -> Array: ...
def elementary(values: list[float]) -> list[list[float]]: ...
def accumulate(
    rows: Rows, intercept: bool, execution: Execution
) -> tuple[Statistics, Solution, int, tuple[bool, int]]: ...
def evaluate_linear(
    coefficients: Array,
    x: Array,
    offset: Array | None,
    response: Array | None,
    execution: Execution,
) -> Array: ...
def row_norms(root: Array, origin: Array, x: Array, execution: Execution) -> Array: ...
def coefficients_through(level: tuple[float, float], origin: Array, coef: Array) -> Array: ...
def fingerprint(rows: Rows, execution: Execution) -> int: ...

_Subject = tuple[Array, Array | None, Array] | Sequence[int]

@final
class Exact:
    size: int
    log_evidence: float
    is_mixture: bool
    origin: Array
    coefficients: Array
    sds: Array
    variance: tuple[float, float] | None
    sigma_range: tuple[tuple[float, float], float]
    ascent: tuple[Array, bool, Any]
    def __new__(
        cls, diagonal: bytes, sigma: Any, mean_field: bool, execution: Execution
    ) -> Self: ...
    def __getnewargs__(self) -> tuple[Any, ...]: ...
    @staticmethod
    def of(
        statistics: Statistics,
        fit: Solution | None,
        prior: Any,
        sigma: Any,
        mean_field: bool,
        execution: Execution,
    ) -> Exact: ...
    def mode(self) -> Array: ...
    def covariance(self, sds: Array) -> Array: ...
    def sigma_mode(self) -> float: ...
    def draw(self, generator: np.random.Generator, count: int) -> tuple[Array, Array]: ...
    def named(self, draws: Array, sigmas: Array) -> Array: ...
    def log_weights(self, generator: np.random.Generator, count: int) -> Array: ...
    def closed_form(self, subject: _Subject) -> tuple[float, Array, Array] | None: ...
    def moment(self, subject: _Subject | None, sd: bool) -> Array: ...
    def ask(self, subject: _Subject | None, query: str, values: Array) -> Array: ...
    def intervals(self, subject: _Subject, level: float, densest: bool) -> Array: ...
    def leave_out(self, rows: NewRows, y: Array) -> Array: ...

@final
class Evidence:
    def __new__(cls, state: bytes, execution: Execution) -> Self: ...
    def __getnewargs__(self) -> tuple[Any, ...]: ...
    @staticmethod
    def of(data: Summarised, intercept: bool, execution: Execution) -> Evidence: ...
    def maximum(self, intercept_scale: float) -> tuple[float, float, bool, bool]: ...
    def log_occam_factor(self, scale: float, sigma: float) -> float: ...
    def leave_out(self, rows: NewRows, y: Array) -> Array: ...

def reduce_rows(name: str, encoded: bytes, execution: Execution, rows: Rows) -> bytes: ...
def merge_reduced(name: str, encoded: bytes, first: bytes, second: bytes) -> bytes: ...
def whitening(sums: Statistics, root: Array, intercept: bool) -> tuple[Array, Array]: ...
def leverage(whitening: Whitening, rows: Rows) -> Array: ...
def sandwich(
    whitening: Whitening,
    rows: RowSet,
    sums: Statistics,
    estimate: Estimate,
    kind: tuple[str, int],
    classical: float,
) -> tuple[Array, int | None, list[int]]: ...
def influence(name: str, predictor: Predictor, rows: Rows, uniforms: Array | None) -> Array: ...
def response_spread(sums: Statistics, intercept: bool, precisions: bool) -> float: ...
def least_freedom(rows: RowSet, execution: Execution) -> float | None: ...
def default_normals(
    sums: Statistics,
    solution: Solution | None,
    rows: RowSet | None,
    intercept: bool,
    bases: list[tuple[int, int, bool]],
    level: float | None,
    execution: Execution,
) -> tuple[list[float], list[float], list[float], bool]: ...
def cell_signs(
    rows: RowSet, sizes: list[int], choice: Family, execution: Execution
) -> list[list[float]]: ...
def separated_cells(
    rows: RowSet, sizes: list[int], choice: Family, execution: Execution, intercept: bool
) -> list[tuple[int, list[int], list[float]]]: ...
def row_signs(directions: Array, x: Array, execution: Execution) -> Array: ...
def unfixed(rest: Aliasing, earlier: tuple[int, ...], intercept: bool) -> list[bool]: ...
def coding_size(coding: StatefulTransform | None) -> int: ...
def mean_and_sd(x: Array, weights: Array | None) -> tuple[float, float]: ...
def coding_slopes(coding: StatefulTransform | None, x: Array) -> Array: ...
def fill_term(
    block: Array, factors: list[tuple[StatefulTransform | None, Array]]
) -> NDArray[np.bool_]: ...
def orthogonal_polynomials(
    x: Array, weights: Array | None, degree: int
) -> tuple[float, float, list[float], list[float]] | None: ...
def in_powers(recurrence: StatefulTransform) -> Array: ...
def quantile_knots(x: Array, weights: Array | None, intervals: int, most: int) -> list[float]: ...
def compress(x: Array, weights: Array | None, size: int | None) -> tuple[Array, Array]: ...
def broken_rows(
    combinations: Array, centre: Array, spread: Array, x: Array, execution: Execution
) -> NDArray[np.bool_]: ...

_Answers: TypeAlias = tuple[NDArray[np.uint64], NDArray[np.uint64], Array, Array]

def sort_by_segment(
    codes: NDArray[np.int32], places: NDArray[np.intp], count: int
) -> tuple[NDArray[np.intp] | None, NDArray[np.intp]]: ...
def fit_segments(
    specification: Any,
    is_least_squares: bool,
    robust: tuple[str | None, Array | None],
    rows: Any,
    bounds: NDArray[np.intp],
    tail: float,
    execution: Any,
) -> _Answers: ...
def exact_segments(
    specification: Any, rows: Any, bounds: NDArray[np.intp], tail: float, execution: Any
) -> _Answers: ...
def predict_segments(
    coefficients: Array, segments: NDArray[np.intp], x: Any, offset: Array | None, execution: Any
) -> Array: ...
def thread_count(execution: Any) -> int: ...
def extents(
    rows: Rows, given: Any, levels: list[int], execution: Execution
) -> list[tuple[float, float, Any, float]]: ...
def level_positions(levels: Any, x: Any, execution: Execution) -> NDArray[np.int32]: ...
def recode(codes: Any, table: Any, execution: Execution) -> NDArray[np.int32]: ...
def count_levels(
    codes: Any, size: int, mask: Any, frequencies: Array | None
) -> tuple[Array, NDArray[np.uintp]]: ...
def number_integers(
    values: NDArray[np.int64], execution: Execution
) -> tuple[NDArray[np.int32], NDArray[np.int64]]: ...
def number_texts(
    buffer: NDArray[np.uint8], bounds: NDArray[np.int64], absent: Any, execution: Execution
) -> tuple[NDArray[np.int32], NDArray[np.intp]]: ...
def check_sparse(x: Any) -> bool: ...
def fill_dense(x: Any, rows: NDArray[np.intp] | None, output: Array) -> None: ...
def compress_rows(
    x: Any, rows: NDArray[np.intp]
) -> tuple[Array, NDArray[np.int32], NDArray[np.int64]]: ...
def faulty_rows(x: Any, infinities: bool, execution: Execution) -> NDArray[np.bool_]: ...
def absorbed_fit(problem: Any, kind: str | None, clusterings: list[Any]) -> dict[str, Any]: ...
def absorbed_variances(problem: Any, x: Any, levels: Any) -> Array: ...
def are_plainly_distinct(labels: list[Any], others: frozenset[str]) -> bool: ...
def accumulate_wide(
    rows: Rows, sufficient: bool, execution: Execution
) -> tuple[Statistics, int]: ...
def solve_columns(
    rows: Rows, columns: list[int], intercept: bool, execution: Execution
) -> Solution: ...
def number_objects(
    objects: NDArray[Any], execution: Execution
) -> tuple[NDArray[np.int32], NDArray[np.intp]]: ...
def take_rows(
    values: Array, order: NDArray[np.intp] | None, output: Array, execution: Any
) -> None: ...

_GroupRows: TypeAlias = Sequence[tuple[NDArray[np.int32], int, bool, Array]]

@final
class GroupSums:
    def __new__(cls, shift: Array, groups: Any, pairs: Any) -> Self: ...
    @staticmethod
    def of(rows: Rows, groups: _GroupRows, execution: Execution) -> GroupSums: ...
    def merged(self, other: GroupSums, own: Any, theirs: Any, levels: list[int]) -> GroupSums: ...
    def with_columns(self, positions: list[int], width: int) -> GroupSums: ...
    def arrays(self) -> tuple[Array, list[tuple[bool, Array, Array]], list[Any]]: ...
    def __getnewargs__(self) -> tuple[Any, ...]: ...

@final
class MixedErrors:
    def __new__(
        cls, design: Any, sums: GroupSums, estimate: Any, restricted: bool | None
    ) -> Self: ...
    def freedom(self, contrasts: Array, execution: Execution) -> Array: ...
    def variances(
        self, x: Array, groups: _GroupRows, noise: Array | None, execution: Execution
    ) -> tuple[Array, Array]: ...
    def draws(
        self, x: Array, groups: _GroupRows, count: int, seed: int, execution: Execution
    ) -> Array: ...

def linear_mixed_fit(problem: Any) -> dict[str, Any]: ...
def mixed_fit(problem: Any, coef: Array, auxiliaries: list[float]) -> dict[str, Any]: ...
def linear_mixed_profile(problem: Any, estimate: Any, group: int, level: float) -> Array: ...
def mixed_profile(
    problem: Any, estimate: Any, coef: Array, method: str, nodes: int, group: int, level: float
) -> Array: ...
def group_effects(
    groups: _GroupRows, effects: list[Array], factors: list[Array], execution: Execution
) -> tuple[Array, Array | None]: ...
def mixed_simulate(
    family: Family,
    auxiliaries: list[float],
    linear: Array,
    groups: _GroupRows,
    factors: list[Array],
    trials: Array | None,
    noise: Array | None,
    classes: Array | None,
    count: int,
    seed: int,
    observed: bool,
    execution: Execution,
) -> Array: ...
def mixed_posterior(problem: Any, method: str, options: SamplerOptions) -> dict[str, Any]: ...
def mixed_evidence(problem: Any, options: SamplerOptions) -> tuple[float, float, list[float]]: ...
def group_bases(sums: GroupSums, terms: Any, weight: float) -> list[tuple[Array, Array]]: ...
def population_draws(factors: Array, levels: int, seed: int, execution: Execution) -> Array: ...
def lkj_draws(size: int, eta: float, count: int, seed: int) -> Array: ...
def level_likelihoods(mixture: Mixture, y: Array, integrated: list[Any], seed: int) -> Array: ...
def smoothed_leave_out(table: Array, efficiency: float, execution: Execution) -> Array: ...

MIN_UNIQUENESS: float

@final
class ColumnSummary:
    def __new__(cls, encoded: bytes) -> Self: ...
    def __getnewargs__(self) -> tuple[bytes]: ...
    def __add__(self, other: ColumnSummary, /) -> ColumnSummary: ...
    def __radd__(self, other: ColumnSummary, /) -> ColumnSummary: ...
    def columns(self) -> list[Array]: ...
    def products(self) -> Array | None: ...

@final
class Maxima:
    points: list[list[float]]
    objectives: list[float]
    report: list[float]
    history: list[float]
    steps: int
    converged: bool
    starts: int
    agreed: int
    collapsed: int

@final
class States:
    def __new__(
        cls, kind: str, states: int, is_markov: bool, centres: Any, sds: Any, prior: Any
    ) -> Self: ...
    def cost(self, rows: int) -> int: ...
    def search(self, rows: Any, sample: Any, search: Any, execution: Execution) -> Maxima: ...
    def search_partitions(self, ask: Callable[..., Any], rows: float, search: Any) -> Maxima: ...
    def sums(self, rows: Any, point: Any, is_variational: bool, execution: Execution) -> Array: ...
    def sample(self, rows: Any, request: Any, execution: Execution) -> Run: ...
    def predict(self, draws: Array, rows: Any, name: str, execution: Execution) -> Array: ...
    def last_states(self, draws: Array, rows: Any, execution: Execution) -> Array: ...
    def viterbi(self, report: Array, rows: Any, execution: Execution) -> NDArray[np.int64]: ...
    def simulate(
        self,
        draws: Array,
        starts: Array | None,
        count: int,
        length: int,
        seed: int,
        execution: Execution,
    ) -> Array: ...

@final
class Factors:
    def __new__(cls, columns: int, factors: int, rotation: str | None) -> Self: ...
    def search(self, data: Any, search: Any, execution: Execution) -> Maxima: ...
    def sample(self, data: Any, request: Any, execution: Execution) -> Run: ...
    def predict(self, draws: Array, rows: Any, name: str, execution: Execution) -> Array: ...
    def simulate(self, draws: Array, count: int, seed: int, execution: Execution) -> Array: ...

def summarise_observations(
    observations: Any, wants_products: bool, execution: Execution
) -> ColumnSummary: ...
def log_determinant(matrix: Array) -> float: ...
def ask_mixtures(
    weights: Array,
    means: Array,
    sds: Array | None,
    question: str,
    arguments: Array,
    execution: Execution,
) -> Array: ...
