"""A/B comparisons of two independent distributions."""

from abc import abstractmethod
from typing import Any

from credibly.data.options import flag
from credibly.distributions.base import Distribution, Parametric, number_or_array
from credibly.distributions.contrast import Difference, Lift
from credibly.distributions.observed import common_shape
from credibly.errors import InputError
from credibly.numeric import Array


class Comparable:
    """A distribution of one number, which can be compared with an independent one."""

    joint_alpha: Array | None = None
    """If this is a Dirichlet's marginal, that Dirichlet's `alpha`."""

    @property
    @abstractmethod
    def marginals(self) -> Parametric:
        """The distribution of the number that is compared."""

    def probability_above(self, other: "Comparable") -> Any:
        """The probability that this exceeds `other`."""
        return number_or_array(Difference(*self._paired_with(other)).probability_positive())

    def lift(self, other: "Comparable", *, relative: bool = True) -> Distribution:
        """The distribution of `self / other - 1` or, if not `relative`, of `self - other`."""
        return (Lift if flag("relative", relative) else Difference)(*self._paired_with(other))

    def expected_loss(self, other: "Comparable") -> Any:
        """The mean of `max(other - self, 0)`: what choosing this one is expected to give up."""
        own, others = self._paired_with(other)
        return number_or_array(Difference(others, own).expected_excess())

    def _paired_with(self, other: object) -> tuple[Parametric, Parametric]:
        if not isinstance(other, Comparable):
            raise InputError(
                f"Compare with another conjugate distribution of one number, not {other!r:.80}."
            )
        if self.joint_alpha is not None and self.joint_alpha is other.joint_alpha:
            raise InputError(
                "Categories of one Dirichlet are not independent. "
                "Use its own probability_above(first, second)."
            )
        own, others = self.marginals, other.marginals
        common_shape(first=own, second=others)
        return own, others
