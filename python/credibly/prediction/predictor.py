"""What a result needs in order to predict rows that have been read. It holds no training rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from credibly import _core
from credibly.data.new_rows import ROW_ADVICE
from credibly.data.rows import NewRows, Rows
from credibly.distributions.base import Distribution, check_draw_count
from credibly.distributions.real import Normal
from credibly.errors import InputError
from credibly.model.design import Aliasing
from credibly.model.model import Model
from credibly.numeric import Array, Generator
from credibly.prediction.draws import Draws
from credibly.prediction.mixtures import Mixture
from credibly.tables.faults import check_finite


@dataclass(frozen=True, eq=False)
class Predictor(ABC):
    model: Model
    coefficients: Array
    """The intercepts and the coefficients, each as two floats to be added."""
    unfixed: Aliasing | None
    """The dependence among the columns that a new row must keep to have a prediction."""
    has_better_means: ClassVar[bool] = False
    """Whether `predicted` integrates what the means of `marginals` only sample."""

    @property
    def averages_draws(self) -> bool:
        """Whether `expected` goes by the draws, and not by `checked_linear`."""
        family = self.model.family
        return family.support.name == "classes" or bool(family.varying and family.has_mean_ratio)

    @abstractmethod
    def marginals(self, rows: NewRows, noise: Array, observed: bool) -> Distribution:
        """`noise` is each row's multiple of sigma, or infinity if nothing is known of the row."""

    @abstractmethod
    def draws(self) -> Draws:
        """The result's own: a posterior's, or a fit's estimate as a single draw."""

    def fresh_draws(self, generator: Generator, count: int) -> Draws:
        """From the distribution of the parameters that `marginals` averages over."""
        return self.draws().resampled(generator, count)

    @property
    def has_intervals(self) -> bool:
        return True

    @property
    def auxiliaries(self) -> Mapping[str, float]:
        """One value for each."""
        return {name: float(np.median(one)) for name, one in self.draws().auxiliaries.items()}

    @property
    def lines(self) -> list[Array]:
        """The coefficients of each of the core's linear predictors."""
        layout = self.model.layout
        return [self.coefficients] if layout.is_simple else layout.blocks(self.coefficients)

    def about(self, linear: Array, sds: Array, **more: Any) -> Mixture:
        """With a Normal linear predictor, and one value of each auxiliary."""
        model, known = self.model, np.array([[*self.auxiliaries.values()]])
        fields: Any = {"trials": None, "weights": None, "execution": model.execution} | more
        return Mixture(model.family, Normal.computed(linear, sds), known, **fields)

    def mean(self, linear: Array, sds: Array | None = None) -> Array:
        """For one trial, at one value of each auxiliary. It may average over Normal errors."""
        family = self.model.family
        if family.is_ordinal:
            linear = np.clip(linear, -1e3, 1e3)
            if sds is None:
                # As if the linear predictor were the one column of a model.
                known = {name: np.array([value]) for name, value in self.auxiliaries.items()}
                draw = Draws(
                    np.array([[0.0, 1.0]]), np.zeros(1), known, family, self.model.execution
                )
                return draw.expected(NewRows(linear[:, None]))
            each = (np.full(len(linear), float(k)) for k in range(family.class_count))
            return np.transpose(
                [_core.mean_response(self.about(linear, sds, classes=k)) for k in each]
            )
        if family.is_additive:
            return linear
        mean = family.mean(linear, self.auxiliaries.values())
        if sds is not None and (wide := (sds > 0) & np.isfinite(linear)).any():
            mean[wide] = _core.mean_response(self.about(linear[wide], sds[wide]))
        return mean

    def further_linear(self, rows: Rows | NewRows) -> Array:
        """Those after the first, as linear predictors by rows."""
        lines, execution = self.lines[1:], self.model.execution
        found = [_core.evaluate_linear(one, rows.x, None, None, execution) for one in lines]
        return np.reshape(found, (len(lines), len(rows.x)))

    def linear(self, rows: Rows | NewRows) -> Array:
        """The linear predictor, unchecked: training rows that do not count may hold NaN."""
        execution = self.model.execution
        return _core.evaluate_linear(self.lines[0], rows.x, rows.offset, None, execution)

    def checked_linear(self, rows: NewRows) -> Array:
        linear, schema = self.linear(rows), self.model.schema
        if (finite := np.isfinite(linear)).all():
            return linear
        check_finite(rows.x, schema.label, schema.columns, advice=ROW_ADVICE)
        return representable(linear, ~finite)

    def shown_linear(self, rows: NewRows) -> Array:
        """An ordinal model's has no intercept. A categorical one has a column for each class."""
        linear, family = rows.unexposed(self.checked_linear(rows)), self.model.family
        if family.is_ordinal:
            return np.asarray(linear - self.coefficients[0].sum())
        if family.class_count:
            return np.column_stack([np.zeros(len(linear)), linear, *self.further_linear(rows)])
        return linear

    def _mean_of(self, rows: Rows | NewRows, linear: Array) -> Array:
        return self.mean(linear)

    def expected(self, rows: NewRows) -> Array:
        """The mean response for one trial."""
        if self.averages_draws:
            return self.draws().expected(rows)
        return self._mean_of(rows, self.checked_linear(rows))

    def predicted(self, rows: NewRows) -> Array:
        mean = self.where_fixed(rows.x, self.expected(rows), self.mean)
        if self.model.family.is_additive:
            return mean
        mean = mean if rows.trials is None else mean * rows.trials
        return representable(mean, np.isinf(mean))

    def where_fixed(self, x: Array, values: Array, of_linear: Callable[[Array], Array]) -> Array:
        """`values`, with NaN in the rows that the data do not fix. `of_linear` makes such values
        from the linear predictor."""
        if self.unfixed is None:
            return values
        return np.where(self.unfixed.broken_by(x), np.nan, values.T).T

    def averaged(self, draws: Draws, rows: NewRows) -> Mixture:
        """For the means of some rows, in draws of this result's parameters."""
        return draws.averaged(rows)

    def _fitted_linear(self, rows: Rows) -> Array:
        return self.linear(rows)

    def fitted(self, rows: Rows) -> Array:
        if self.averages_draws:
            found = self.predicted(rows.as_new(rows.mask))
            mean = np.full((len(rows), *found.shape[1:]), np.nan)
            mean[rows.mask] = found
            return mean
        mean = self._mean_of(rows, self._fitted_linear(rows))
        return mean if rows.trials is None else mean * rows.trials

    def residuals(self, rows: Rows) -> Array:
        if count := self.model.family.class_count:
            return np.asarray((rows.y[:, None] == np.arange(count)) - self.fitted(rows))
        if not self.model.family.is_additive:
            return rows.y - self.fitted(rows)
        execution = self.model.execution
        above = _core.evaluate_linear(self.lines[0], rows.x, rows.offset, rows.y, execution)
        return np.negative(above, out=above)

    def sampled(self, rows: NewRows, count: int, generator: Generator, observed: bool) -> Array:
        """Joint draws from the distributions that `marginals` gives."""
        draws = self.fresh_draws(generator, count)
        return draws.data_sets(rows, generator) if observed else draws.means(rows)

    def simulated(self, rows: NewRows, count: int, generator: Generator) -> Array:
        """Whole data sets, each from one of the result's own draws."""
        check_draw_count(count * max(len(rows.x), 1))
        return self.draws().resampled(generator, count).data_sets(rows, generator)


@dataclass(frozen=True, eq=False)
class DrawPredictor(Predictor):
    own: Draws

    @property
    def averages_draws(self) -> bool:
        """Under the identity link, the mean of the draws' predictions is that of their mean."""
        return not self.model.family.is_additive

    def draws(self) -> Draws:
        return self.own

    def marginals(self, rows: NewRows, noise: Array, observed: bool) -> Distribution:
        return self.own.predictive(rows, noise, observed)


def representable(predictions: Array, faulty: NDArray[np.bool_]) -> Array:
    if faulty.any():
        raise InputError(f"The prediction for row {faulty.argmax()} is too large for float64.")
    return predictions
