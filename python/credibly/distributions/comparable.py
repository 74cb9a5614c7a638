"""A/B comparisons of two independent beliefs."""

from abc import abstractmethod
from typing import Any

import numpy as np

from credibly.data.options import flag
from credibly.distributions.base import Distribution, Parametric, number_or_array
from credibly.distributions.contrast import Difference, Lift, exceeds, expected_excess
from credibly.distributions.observed import common_shape
from credibly.errors import InputError


class Comparable:
    """A belief about one number. The `other` that it is compared with must be independent of it."""

    _whole_of: Any = None
    """For a Dirichlet's marginal, that Dirichlet's parameters."""

    @property
    @abstractmethod
    def _marginal(self) -> Parametric: ...

    def probability_above(self, other: "Comparable") -> Any:
        """The probability that this exceeds `other`."""
        return number_or_array(exceeds(*self._against(other)))

    def lift(self, other: "Comparable", *, relative: bool = True) -> Distribution:
        """The distribution of `self / other - 1` or, if not `relative`, of `self - other`."""
        return (Lift if flag("relative", relative) else Difference)(*self._against(other))

    def expected_loss(self, other: "Comparable") -> Any:
        """The mean of `max(other - self, 0)`: what choosing this one is expected to give up."""
        own, others = self._against(other)
        heavy = np.minimum(own.tail_power, others.tail_power) <= 2
        return number_or_array(np.where(heavy, np.inf, expected_excess(others, own)))

    def _against(self, other: object) -> tuple[Parametric, Parametric]:
        if not isinstance(other, Comparable):
            raise InputError(
                f"Compare with another conjugate distribution of one number, not {other!r:.80}."
            )
        if self._whole_of is not None and self._whole_of is other._whole_of:
            raise InputError(
                "Categories of one Dirichlet are not independent. "
                "Use its own probability_above(first, second)."
            )
        own, others = self._marginal, other._marginal
        common_shape(
            first=np.empty(own.batch_shape, bool), second=np.empty(others.batch_shape, bool)
        )
        return own, others
