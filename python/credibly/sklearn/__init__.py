"""Estimators for scikit-learn's pipelines, cross-validation and searches.

Each calls one of credibly's verbs, whose arguments it takes. `result_` holds what that returns,
without the training rows.
"""

from credibly.errors import import_extra

import_extra("sklearn", "sklearn")

from credibly.sklearn.latent import FactorAnalysis, GaussianMixture  # noqa: E402
from credibly.sklearn.regression import (  # noqa: E402
    BayesianClassifier,
    BayesianRegressor,
    Classifier,
    Regressor,
)

__all__ = [
    "BayesianClassifier",
    "BayesianRegressor",
    "Classifier",
    "FactorAnalysis",
    "GaussianMixture",
    "Regressor",
]
