from . import metrics as metrics
from ._core import __version__ as __version__
from .distributions.base import Distribution as Distribution
from .distributions.positive import (
    Exponential as Exponential,
    Gamma as Gamma,
    HalfCauchy as HalfCauchy,
    HalfNormal as HalfNormal,
    HalfStudentT as HalfStudentT,
    InverseGamma as InverseGamma,
)
from .distributions.prior import NormalInverseGamma as NormalInverseGamma, Prior as Prior
from .distributions.proportions import Beta as Beta, Dirichlet as Dirichlet
from .distributions.real import (
    Cauchy as Cauchy,
    Flat as Flat,
    Laplace as Laplace,
    Normal as Normal,
    StudentT as StudentT,
    Uniform as Uniform,
)
from .errors import (
    ConvergenceError as ConvergenceError,
    CrediblyError as CrediblyError,
    CrediblyWarning as CrediblyWarning,
    InputError as InputError,
    MissingExtraError as MissingExtraError,
    SeparationError as SeparationError,
    UndefinedError as UndefinedError,
)
from .gaussian.statistics import SufficientStatistics as SufficientStatistics
from .inference.fit import fit as fit
from .inference.posterior import posterior as posterior
from .inference.sample import sample as sample
from .optimize.descent import GradientDescent as GradientDescent
from .results.diagnostics import Diagnostics as Diagnostics
from .results.fit import Fit as Fit
from .results.posterior import Posterior as Posterior
from .results.samples import Samples as Samples
