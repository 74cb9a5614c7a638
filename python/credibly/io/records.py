"""The kinds of record in a saved file, and the class that each is read into.

This table is the format. Nothing outside it can be made from a file, and a change to it, or to
what a field means, needs a new version with a migration in `archive.py`. The one exception is a
new field whose default keeps what earlier files meant: it is written only where it differs.
"""

from credibly.data.kinds import Kind
from credibly.data.rows import Rows
from credibly.data.schema import Schema
from credibly.data.statistics import SufficientStatistics
from credibly.distributions import bounded, positive, proportions, real
from credibly.distributions.normal_inverse_gamma import NormalInverseGamma
from credibly.execution import Execution
from credibly.formula.basis import Knots, RadialBasis, Recurrence
from credibly.formula.codings import BSplines, Dummies, Powers
from credibly.formula.derived import Derived
from credibly.formula.expansion import Expansion, Factor, Term
from credibly.formula.expression import Expression
from credibly.model.design import Aliasing
from credibly.model.prior import Prior
from credibly.model.sandwich import Sandwich
from credibly.optimize.limits import Limits
from credibly.optimize.losses import Loss
from credibly.optimize.problem import Estimate, Parameter, Problem, Task
from credibly.results.approximate import GaussianApproximation
from credibly.results.chains import Chains
from credibly.results.diagnostics import Diagnostics
from credibly.results.exact import ExactPosterior
from credibly.results.least_squares import LeastSquares, LeastSquaresFit
from credibly.results.mean_field import MeanFieldPosterior
from credibly.results.optimized import OptimizedFit
from credibly.results.sampled import Drawn, SampledPosterior
from credibly.results.samples import Samples
from credibly.sampling.importance import Gaussian, Integral
from credibly.sampling.layout import Layout
from credibly.sampling.plan import SamplerOptions
from credibly.sampling.regression import Hints, Setting
from credibly.sampling.tails import Tails

_RESULT = "_statistics _family _has_intercept _aliasing _kept"
_FIT = f"{_RESULT} _estimate _no_errors _sandwich"
_EXACT = f"{_RESULT} prior _plan _asked"
_SAMPLED = f"{_RESULT} prior _plan _asked _chains _setting _drawn"

# In a file, the fields' names have no leading underscore.
RESULTS: dict[str, tuple[type, str]] = {
    "least_squares_fit": (LeastSquaresFit, f"{_FIT} _solution"),
    "optimized_fit": (
        OptimizedFit,
        f"{_FIT} _loss _penalised auxiliaries _estimated_auxiliaries _log_likelihood _saturated "
        "_limits _quasi _sample_size",
    ),
    "exact_posterior": (ExactPosterior, _EXACT),
    "mean_field_posterior": (MeanFieldPosterior, _EXACT),
    "sampled_posterior": (SampledPosterior, _SAMPLED),
    "gaussian_approximation": (GaussianApproximation, _SAMPLED),
    "samples": (Samples, "_chains _layout _first_value"),
    "statistics": (SufficientStatistics, "sums schema n_dropped"),
}
RECORDS: dict[str, tuple[type, str]] = RESULTS | {
    # How rows are read.
    "schema": (
        Schema,
        "width columns response weighted has_offset has_trials classes side_columns expansion "
        "kinds formula derived_response derived_offset",
    ),
    "kind": (Kind, "name levels"),
    "expansion": (Expansion, "inputs named terms names typical ranges"),
    "term": (Term, "name factors size from_basis"),
    "factor": (Factor, "value coding"),
    "expression": (Expression, "text moments"),
    "derived": (Derived, "value kinds"),
    "dummies": (Dummies, "values levels baseline"),
    "powers": (Powers, "degree"),
    "b_splines": (BSplines, "knots degree"),
    "orthogonal_polynomials": (Recurrence, "middle half centres sizes divisor"),
    "bumps": (RadialBasis, "centres width"),
    "natural_spline": (Knots, "knots"),
    "rows": (Rows, "schema x y weights offset trials cluster dropped given frequencies"),
    # Priors.
    "prior": (Prior, "intercept coef sigma df dispersion intercept_at penalty"),
    "normal_inverse_gamma": (NormalInverseGamma, "mean precision shape scale"),
    "flat": (real.Flat, ""),
    "normal": (real.Normal, "loc scale"),
    "student_t": (real.StudentT, "df loc scale"),
    "cauchy": (real.Cauchy, "loc scale"),
    "laplace": (real.Laplace, "loc scale"),
    "uniform": (bounded.Uniform, "low high"),
    "truncated_normal": (bounded.TruncatedNormal, "loc scale low high"),
    "half_normal": (positive.HalfNormal, "scale"),
    "half_student_t": (positive.HalfStudentT, "df scale"),
    "half_cauchy": (positive.HalfCauchy, "scale"),
    "exponential": (positive.Exponential, "rate"),
    "gamma": (positive.Gamma, "shape rate"),
    "inverse_gamma": (positive.InverseGamma, "shape scale"),
    "log_uniform": (positive.LogUniform, "low high"),
    "root_inverse_gamma": (positive.RootInverseGamma, "shape scale"),
    "beta": (proportions.Beta, "a b"),
    "dirichlet": (proportions.Dirichlet, "alpha"),
    # Point estimates.
    "aliasing": (Aliasing, "columns combinations centre spread"),
    "least_squares": (LeastSquares, "line root unit_errors effects residual_norm least_norm"),
    "sandwich": (Sandwich, "whitened_root kind clusters unknown"),
    "limits": (Limits, "directions levels count aliasing"),
    "loss": (Loss, "power"),
    "estimate": (Estimate, "problem values status history distance root step path by_descent"),
    "problem": (
        Problem,
        "kind sums shift origin centre parameters cost_scale cost_offset error_length simplex "
        "conjugate penalty",
    ),
    "parameter": (Parameter, "shape numbers low high unit"),
    # Exact posteriors.
    "plan": (SamplerOptions, "method chains draws seed check"),
    # Draws.
    "chains": (Chains, "draws diagnostics bounds tail_powers tail_signs"),
    "diagnostics": (
        Diagnostics,
        "names r_hat ess_bulk ess_tail mcse_mean mcse_sd sampler acceptance divergences thin "
        "pareto_k _fault _steps _diverged",
    ),
    "layout": (Layout, "names shapes"),
    "drawn": (
        Drawn,
        "draws levels points fit modes diagnostics log_weights integral history linear",
    ),
    "gaussian": (Gaussian, "centre root"),
    "integral": (Integral, "log_value error"),
    "setting": (Setting, "task problem limited starts tails hints family"),
    "task": (Task, "statistics intercept prior aliasing"),
    "tails": (Tails, "powers signs heavy"),
    "hints": (Hints, "starts least_sigma heavy has_walls open_ended"),
}

# The fields that a file may lack, and what they then are.
OPTIONAL: dict[str, object] = {
    "_asked": None,
    "_diverged": (),
    "_limits": None,
    "_quasi": False,
    "_sample_size": None,
    "frequencies": None,
    "open_ended": (),
    "penalty": None,
    "unknown": (),
}
# The fields that are not saved, and what they are after loading.
UNSAVED: dict[str, object] = {
    "_execution": Execution(),
    "execution": Execution(),
    "_density": None,
    "rows": None,
    "least_squares": None,
    "found": None,
    "groups": None,
}
