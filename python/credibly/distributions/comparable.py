"""A/B comparisons of two independent distributions."""

from abc import abstractmethod

from credibly.distributions.base import Distribution, Parametric, number_or_array
from credibly.distributions.contrast import Difference, Lift
from credibly.distributions.observed import common_shape
from credibly.errors import InputError
from credibly.numeric import Array
from credibly.options import flag
from credibly.types import Numbers


class Comparable:
    """A distribution of one number, which can be compared with an independent one."""

    joint_alpha: Array | None = None
    """If this is a Dirichlet's marginal, that Dirichlet's `alpha`."""

    @property
    @abstractmethod
    def marginals(self) -> Parametric:
        """The distribution of the number that is compared."""

    def probability_above(self, other: "Comparable") -> Numbers:
        """The probability that this exceeds `other`.

        Parameters
        ----------
        other : Distribution
            An independent conjugate distribution of one number.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> import credibly as cr
        >>> round(cr.Beta(150, 2252).probability_above(cr.Beta(121, 2281)), 3)
        0.965
        """
        found: Numbers = number_or_array(
            Difference(*self._paired_with(other)).probability_positive()
        )
        return found

    def lift(self, other: "Comparable", *, relative: bool = True) -> Distribution:
        """The distribution of `self / other - 1` or, if not `relative`, of `self - other`.

        Parameters
        ----------
        other : Distribution
            An independent conjugate distribution of one number.
        relative : bool
            True needs Beta or Gamma distributions.

        Returns
        -------
        Distribution

        Examples
        --------
        >>> import credibly as cr
        >>> cr.Beta(150, 2252).lift(cr.Beta(121, 2281)).interval(0.9).round(3)
        array([0.021, 0.51 ])
        """
        return (Lift if flag("relative", relative) else Difference)(*self._paired_with(other))

    def expected_loss(self, other: "Comparable") -> Numbers:
        """The mean of `max(other - self, 0)`: what choosing this one is expected to give up.

        Parameters
        ----------
        other : Distribution
            An independent conjugate distribution of one number.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> import credibly as cr
        >>> round(cr.Beta(121, 2281).expected_loss(cr.Beta(150, 2252)), 4)
        0.0122
        """
        own, others = self._paired_with(other)
        found: Numbers = number_or_array(Difference(others, own).expected_excess())
        return found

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
