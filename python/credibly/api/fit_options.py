"""The arguments of `fit` that say what to minimise and how, and which of them go together."""

from dataclasses import dataclass

from credibly.distributions.proportions import Dirichlet
from credibly.distributions.real import Flat
from credibly.errors import InputError
from credibly.model.dependence import Dependence
from credibly.model.descent import GradientDescent
from credibly.model.family import Family
from credibly.model.losses import SQUARES, Loss, quantile_of
from credibly.model.prior import Prior
from credibly.results.fit import Fit


@dataclass(frozen=True)
class FitOptions:
    family: Family
    prior: Prior | None
    loss: Loss | None
    solver: GradientDescent | None
    robust: str | None
    dependence: Dependence = None

    def __post_init__(self) -> None:
        if self.solver is not None and not isinstance(self.solver, GradientDescent):
            raise InputError(f"solver must be a GradientDescent(...) or None, not {self.solver!r}.")
        if self.prior is not None and not isinstance(self.prior, Prior):
            raise InputError(
                f"fit takes a Prior, as in Prior(coef=Normal(0, 1)), not {self.prior!r}. "
                "For the mode under a NormalInverseGamma, use posterior(...).map."
            )
        if self.prior is not None and isinstance(self.prior.coef, Dirichlet):
            raise InputError("For the mode under a Dirichlet prior, use posterior(...).map.")
        if self.prior is not None and self.prior.has_horseshoe:
            raise InputError("A Horseshoe is infinite at zero, so it has no mode. Use posterior().")
        if self.solver is not None and (self.family.class_count or self.family.varying):
            raise InputError(
                "A model with several classes, or with vary, needs the default solver."
            )
        if self.robust in ("HC2", "HC3") and self.family.support.name == "classes":
            raise InputError('A row has no one leverage in a categorical model. Use cov="HC1".')
        if self.prior is not None and self.prior.penalty and self.solver is not None:
            raise InputError("A prior with a penalty needs the default solver.")
        if self.loss is None:
            return
        if not self.family.has_statistics or self.prior is not None:
            raise InputError(
                "A loss takes the place of a likelihood, so it goes with no family or prior."
            )
        if self.solver is not None and quantile_of(self.loss):
            raise InputError(
                'An absolute or quantile loss has no gradient at its minimum. Use loss="huber".'
            )

    @property
    def needs_only_statistics(self) -> bool:
        return self.family.has_statistics and self.loss is None

    @property
    def is_least_squares(self) -> bool:
        return self.needs_only_statistics and self.prior is None

    @property
    def is_penalised(self) -> bool:
        """Whether it is the mode under a proper prior on the coefficients, by Newton's method."""
        prior = self.prior
        if prior is None or prior.coef is None or self.solver is not None:
            return False
        if self.family.support.name == "classes":
            return prior.is_ridge
        if not self.family.is_plain:
            return False
        if self.family.is_additive and not self.family.has_statistics:
            # Heavy tails need searches from several fits by least squares.
            return False
        return prior.restrains and not isinstance(prior.coef, Flat)

    def check_for_partitions(self) -> None:
        if self.solver and not (self.needs_only_statistics and self.solver.batch_size is None):
            raise InputError(
                "With Dask, gradient descent would take a pass over the partitions for each of "
                "its many steps. Use the default solver."
            )
        if isinstance(self.loss, float) and self.loss > SQUARES:
            raise InputError("A loss of a power above 2 does not work with Dask.")

    def remedy(self, result: Fit) -> str:
        """For a fit that did not converge."""
        if result.absorbed:
            return (
                "The rows may barely fix some effects: absorb fewer factors, or merge rare levels."
            )
        if result.model.schema.groupings:
            return self._remedy_for_groups(result)
        if self.solver is None and result.model.statistics.sums.is_wide:
            return (
                "So many columns can nearly fit every row, and the prior hardly restrains them. "
                "Make it narrower, and give any sigma a value, as in "
                "Prior(coef=Normal(0, 0.1), sigma=1.0)."
            )
        if varied := " or ".join(self.family.varied):
            return (
                f"Some level may have too few rows for its own {varied}, so that the mean fits "
                f"them exactly. Merge the rare levels, or give {varied} a simpler formula."
            )
        if self.solver is None:
            return "The data may say too little about some parameter: try a proper prior."
        if self.solver.learning_rate is None:
            return "Raise max_epochs or tol, or use the default solver."
        costs = result.history
        if costs[-1] > costs.min() or len(costs) <= self.solver.max_epochs:
            return "The learning rate is too large: lower it, or leave it unset."
        return "Raise learning_rate or max_epochs, or leave the rate unset."

    def _remedy_for_groups(self, result: Fit) -> str:
        advice = "Simplify the model if you can, as by leaving out a slope or a group."
        if not self.family.has_statistics:
            advice = f"Use cr.posterior, which needs no approximation of the likelihood. {advice}"
        # Under heavy-tailed noise, Laplace's approximation fails sooner than the others.
        if result.search and result.search.status == "inexact" and not self.family.is_additive:
            advice += ' method="laplace" gives lme4\'s approximation, unchecked.'
        return advice
