from . import metrics as metrics
from ._core import __version__ as __version__
from .api.compare import compare as compare
from .api.factors import FactorAnalysis as FactorAnalysis
from .api.fit import fit as fit
from .api.load import load as load
from .api.posterior import posterior as posterior
from .api.prior_predictive import prior_predictive as prior_predictive
from .api.sample import sample as sample
from .api.states import GaussianMixture as GaussianMixture, HiddenMarkov as HiddenMarkov
from .api.statistics import SufficientStatistics as SufficientStatistics
from .distributions.base import Distribution as Distribution
from .distributions.bounded import TruncatedNormal as TruncatedNormal, Uniform as Uniform
from .distributions.discrete import Binomial as Binomial, Poisson as Poisson
from .distributions.normal_inverse_gamma import NormalInverseGamma as NormalInverseGamma
from .distributions.positive import (
    Exponential as Exponential,
    Gamma as Gamma,
    HalfCauchy as HalfCauchy,
    HalfNormal as HalfNormal,
    HalfStudentT as HalfStudentT,
    InverseGamma as InverseGamma,
    LogNormal as LogNormal,
    LogUniform as LogUniform,
)
from .distributions.proportions import Beta as Beta, Dirichlet as Dirichlet
from .distributions.real import (
    Cauchy as Cauchy,
    Flat as Flat,
    Laplace as Laplace,
    Normal as Normal,
    StudentT as StudentT,
)
from .errors import (
    ConvergenceError as ConvergenceError,
    CrediblyError as CrediblyError,
    CrediblyWarning as CrediblyWarning,
    FileError as FileError,
    InputError as InputError,
    MissingExtraError as MissingExtraError,
    OutOfMemoryError as OutOfMemoryError,
    SeparationError as SeparationError,
    UndefinedError as UndefinedError,
)
from .formula.basis import (
    GaussianBasis as GaussianBasis,
    Polynomial as Polynomial,
    Spline as Spline,
)
from .model.dependence import NeweyWest as NeweyWest
from .model.descent import GradientDescent as GradientDescent
from .model.group_prior import LKJ as LKJ
from .model.horseshoe import Horseshoe as Horseshoe
from .model.latent_prior import InverseWishart as InverseWishart
from .model.losses import Quantile as Quantile
from .model.prior import Prior as Prior
from .questions.estimates import Estimates as Estimates
from .questions.hypotheses import Test as Test
from .results.checks import PredictiveCheck as PredictiveCheck
from .results.comparison import Comparison as Comparison, FitComparison as FitComparison
from .results.diagnostics import Diagnostics as Diagnostics
from .results.fit import Fit as Fit
from .results.groups import GroupEffects as GroupEffects
from .results.loo import Loo as Loo
from .results.posterior import Posterior as Posterior
from .results.prior_predictive import PriorPredictive as PriorPredictive
from .results.samples import Samples as Samples
from .results.segments import Segments as Segments
from .results.table import Table as Table
