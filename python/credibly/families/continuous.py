"""Families whose response is any real number."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from credibly.data.rows import Rows
from credibly.distributions.base import Parametric
from credibly.distributions.real import Normal, StudentT
from credibly.families.base import Family


class Gaussian(Family):
    name, title = "gaussian", "Linear regression"
    auxiliaries = ("sigma",)

    def repeating(self, rows: Rows) -> Rows:
        """Its weights are precisions."""
        return rows

    def observation(self, mean: Any, auxiliaries: Mapping[str, Any], trials: Any) -> Parametric:
        return Normal.computed(mean, auxiliaries["sigma"])


class Student(Family):
    name, title = "student_t", "Student-t regression"
    auxiliaries = ("sigma", "df")

    def observation(self, mean: Any, auxiliaries: Mapping[str, Any], trials: Any) -> Parametric:
        if np.all(np.isinf(auxiliaries["df"])):
            return Normal.computed(mean, auxiliaries["sigma"])
        return StudentT.computed(auxiliaries["df"], mean, auxiliaries["sigma"])
