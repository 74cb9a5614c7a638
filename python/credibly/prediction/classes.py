"""What a result says of new rows whose response has several classes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from credibly.distributions.base import Distribution, Queried
from credibly.distributions.discrete import Discrete
from credibly.errors import InputError, UndefinedError
from credibly.numeric import Array, Generator
from credibly.options import fraction
from credibly.tables.text import label_text
from credibly.types import Numbers

UNFIXED = "Row {} depends on a coefficient that the data do not fix."


def class_values(classes: tuple[Any, ...]) -> Array:
    """The numbers that stand for them in a distribution: themselves, or else their positions."""
    are_numbers = all(isinstance(one, Real) for one in classes)
    return np.array(classes if are_numbers else range(len(classes)), dtype=np.float64)


def class_labels(classes: tuple[Any, ...], positions: Any) -> NDArray[Any]:
    return np.asarray(np.array(classes)[np.asarray(positions, dtype=np.intp)])


def likeliest(classes: tuple[Any, ...], probabilities: Array, threshold: float) -> NDArray[Any]:
    """From rows by classes, or from each row's probability of the second of two."""
    if (unknown := np.isnan(probabilities)).any():
        raise UndefinedError(UNFIXED.format(np.argwhere(unknown)[0, 0]))
    if probabilities.ndim > 1:
        if threshold != 0.5:
            raise InputError("threshold is for a binomial model. Compare predict(X) with it.")
        return class_labels(classes, probabilities.argmax(axis=1))
    return np.array(classes).take((probabilities > fraction("threshold", threshold)).view(np.uint8))


@dataclass(frozen=True, eq=False, repr=False)
class ClassResponse(Discrete):
    """The class of each row. Classes that are not numbers count as their positions."""

    probabilities: Array
    """As rows by classes."""
    classes: tuple[Any, ...]
    _sampled: Callable[[int, Generator], Array]
    """Joint draws of the positions."""

    def __repr__(self) -> str:
        return f"<distribution of a new class, batch_shape={self.batch_shape}>"

    @cached_property
    def _values(self) -> Array:
        return class_values(self.classes)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return (len(self.probabilities),)

    @property
    def support(self) -> tuple[Any, Any]:
        return self._values.min(), self._values.max()

    def logpdf(self, x: ArrayLike) -> Numbers:
        """The logarithm of the probability of each class, which may be given by its label."""
        if (labels := np.asarray(x)).dtype.kind not in "fiub":
            values = dict(zip(map(label_text, self.classes), self._values, strict=True))
            x = np.vectorize(lambda one: values.get(label_text(one), -np.inf), [float])(labels)
        return super().logpdf(x)

    def _of(self, is_inside: Any) -> Any:
        return np.sum(self.probabilities * is_inside, axis=-1)

    def _mean(self) -> Any:
        return self.probabilities @ self._values

    def _sd(self) -> Any:
        return np.sqrt(self._of((self._values - self._mean()[:, None]) ** 2))

    def _mode(self) -> Any:
        return self._values[self.probabilities.argmax(axis=1)]

    def _logpdf(self, x: Array) -> Any:
        return np.log(self._of(self._values == x[..., None]))

    def _cdf(self, x: Array) -> Any:
        return np.minimum(self._of(self._values <= x[..., None]), 1)

    def _quantile(self, probability: Array) -> Any:
        order = np.argsort(self._values)
        below = self.probabilities[:, order].cumsum(axis=1)[:, :-1]
        return self._values[order][np.sum(below < probability[..., None], axis=-1)]

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        found = self._values[self._sampled(size[0], generator).astype(np.intp)]
        return np.where(np.isnan(self.probabilities[:, 0]), np.nan, found)


@dataclass(frozen=True, eq=False, repr=False)
class ByClass(Queried):
    """The distributions of the probabilities, as rows by classes."""

    _each: tuple[Distribution, ...]
    _means: Array

    def __repr__(self) -> str:
        return f"<distribution of each class's probability, batch_shape={self.batch_shape}>"

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return self._means.shape

    @property
    def support(self) -> tuple[Any, Any]:
        return 0.0, 1.0

    def _mean(self) -> Any:
        return self._means

    def _ask(self, question: str, argument: Numbers = 0.0) -> Any:
        if question == "sd":
            return np.stack([one.sd for one in self._each], axis=-1)
        if question == "hdi":
            return np.stack([one.hdi(float(argument)) for one in self._each], axis=-2)
        pairs = zip(
            self._each, np.moveaxis(argument + np.zeros(self.batch_shape), -1, 0), strict=True
        )
        return np.stack([getattr(one, question)(own) for one, own in pairs], axis=-1)

    def draw(self, generator: Generator, size: tuple[int, ...]) -> Any:
        """The classes share each draw of the parameters, so that their probabilities sum to one."""
        seed = generator.integers(2**63)
        return np.stack(
            [one.draw(np.random.default_rng(seed), size[:-1]) for one in self._each], -1
        )
