"""Estimators for scikit-learn's pipelines, cross-validation and searches.

Each calls one of credibly's verbs, whose arguments it takes. `result_` holds what that returns,
without the training rows.
"""

from credibly.errors import import_extra

import_extra("sklearn", "sklearn")

from credibly.sklearn.classifiers import BayesianClassifier, Classifier  # noqa: E402
from credibly.sklearn.latent import FactorAnalysis, GaussianMixture  # noqa: E402
from credibly.sklearn.regressors import BayesianRegressor, Regressor  # noqa: E402

__all__ = [
    "BayesianClassifier",
    "BayesianRegressor",
    "Classifier",
    "FactorAnalysis",
    "GaussianMixture",
    "Regressor",
]
