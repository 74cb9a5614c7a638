"""The priors of a mixture or a hidden Markov model: as the core reads them, and by default."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from credibly.distributions.positive import Gamma, InverseGamma
from credibly.distributions.proportions import Dirichlet
from credibly.distributions.real import Normal
from credibly.errors import InputError
from credibly.latent.observations import Observations
from credibly.latent.search import broadcast
from credibly.latent.training import Training
from credibly.model.latent_prior import InverseWishart
from credibly.model.prior import Prior
from credibly.numeric import Array

MEAN_PRIORS = {"poisson": Gamma, "categorical": Dirichlet}
# A Normal's interquartile range, in sds.
QUARTILES = 1.349

Flat = list[float]


@dataclass(frozen=True)
class StateShape:
    kind: str
    """A structure of Gaussian covariances, or another family."""
    states: int
    width: int
    is_markov: bool

    @property
    def is_gaussian(self) -> bool:
        return self.kind not in MEAN_PRIORS

    @property
    def is_dense(self) -> bool:
        return self.kind in ("full", "tied")

    @property
    def first(self) -> str:
        """The name of the states' own probabilities."""
        return "initial" if self.is_markov else "weights"

    @property
    def fields(self) -> list[str]:
        chain, spread = ["transitions"] * self.is_markov, ["covariances"] * self.is_gaussian
        return [self.first, *chain, "means", *spread]

    @property
    def matrices(self) -> tuple[int, ...]:
        """The shape of the free covariances. Its last two axes are a matrix."""
        states, width = self.states, self.width
        leading = {"full": (states,), "tied": (), "diagonal": (states, width)}
        size = width if self.is_dense else 1
        return (*leading.get(self.kind, (states,)), size, size)


@dataclass(frozen=True)
class StatePrior:
    """What is unset is flat."""

    weights: tuple[bool, Flat]
    transitions: tuple[bool, Flat]
    classes: tuple[bool, Flat]
    means: tuple[Flat, Flat]
    covariances: tuple[Flat, Flat]
    is_exchangeable: bool

    @classmethod
    def of(cls, prior: Prior, shape: StateShape) -> "StatePrior":
        states, size, means = shape.states, (shape.states, shape.width), prior.means
        if not isinstance(means, MEAN_PRIORS.get(shape.kind, Normal) | None):
            wanted = MEAN_PRIORS.get(shape.kind, Normal).__name__
            raise InputError(f"This family's prior on means must be a {wanted}, not {means!r:.80}.")
        weights = _simplexes(getattr(prior, shape.first), (states,), shape.first)
        chain = _simplexes(prior.transitions, (states * shape.is_markov, states), "transitions")
        classes = _simplexes(means if isinstance(means, Dirichlet) else None, size, "means")
        pair: Any = float(shape.kind == "poisson"), 0.0
        if isinstance(means, Normal):
            pair = means.loc, means.scale**-2.0
        elif isinstance(means, Gamma):
            pair = means.shape, means.rate
        pair = [_by_state(one, size, "means") for one in pair]
        dfs, scales = _covariances(prior.covariances, shape)
        own = [weights[1], classes[1], *pair, *([] if shape.kind == "tied" else [dfs, scales])]
        stays = np.eye(len(chain[1]), states, dtype=np.bool_)
        own += [chain[1][stays], chain[1][~stays]]
        return cls(
            weights=(weights[0], weights[1].tolist()),
            transitions=(chain[0], chain[1].ravel().tolist()),
            classes=(False, classes[1].ravel().tolist()),
            means=(pair[0].ravel().tolist(), pair[1].ravel().tolist()),
            covariances=(dfs.ravel().tolist(), scales.ravel().tolist()),
            is_exchangeable=all((one == one[:1]).all() for one in own),
        )


def _by_state(values: Any, size: tuple[int, ...], name: str) -> Array:
    """A vector goes by column or, if there is only one, by state."""
    is_by_state = size[1] == 1 and np.ndim(values) == 1
    return broadcast(np.reshape(values, (-1, 1)) if is_by_state else values, size, name)


def _simplexes(given: Any, size: tuple[int, ...], name: str) -> tuple[bool, Array]:
    if given is None or isinstance(given, Dirichlet):
        return False, broadcast(1.0 if given is None else given.alpha, size, name)
    values = broadcast(given, size, name)
    if np.any(values < 0) or not np.allclose(values.sum(axis=-1), 1):
        raise InputError(f"Known {name} must be probabilities that sum to one, not {given!r:.200}.")
    return True, values / values.sum(axis=-1, keepdims=True)


def _covariances(given: Any, shape: StateShape) -> tuple[Array, Array]:
    """The df and scale of an inverse Wishart for each free matrix. A known one has infinite df."""
    if not shape.is_gaussian:
        return np.empty(0), np.empty(0)
    *leading, size, _ = shape.matrices
    df: Any = np.inf
    scale = given
    if given is None:
        df, scale = -1.0 - size, 0.0
    elif isinstance(given, InverseWishart):
        df, scale = given.df, given.scale
    elif isinstance(given, InverseGamma):
        df, scale = 2 * given.shape, 2 * given.scale
        if size > 1:
            raise InputError(
                "A covariance matrix needs an InverseWishart prior, not an InverseGamma."
            )
    df, scale = np.asarray(df), np.asarray(scale)
    if size == 1 and scale.ndim < 3:
        # These are variances, by state and column.
        cells = (
            shape.states if shape.kind != "tied" else 1,
            shape.width if shape.kind == "diagonal" else 1,
        )
        df, scale = (_by_state(one, cells, "covariances").reshape(leading) for one in (df, scale))
        scale = scale[..., None, None]
    elif scale.ndim < 2:
        scale = np.diag(broadcast(scale, (size,), "covariances"))
    scale = broadcast(scale, shape.matrices, "covariances")
    if given is not None:
        _check_matrices(df, scale)
    return broadcast(df, tuple(leading), "covariances"), scale


def _check_matrices(df: Array, scale: Array) -> None:
    if np.any(df <= scale.shape[-1] - 1):
        raise InputError(f"The prior on covariances needs df above {scale.shape[-1] - 1}.")
    try:
        np.linalg.cholesky(scale)
    except np.linalg.LinAlgError:
        raise InputError("The prior on covariances must be positive definite.") from None
    if not np.allclose(scale, scale.swapaxes(-1, -2), 1e-8, 0):
        raise InputError("The prior on covariances must be symmetric.")


def with_defaults(
    prior: Prior, shape: StateShape, training: Training, fitted: Array | None
) -> Prior:
    """`fitted` has the free covariances of the best maxima, unless the prior has its own."""
    states, (*_, lowest, highest) = shape.states, training.moments
    found: dict[str, Any] = {}
    if states > 1:
        found = dict.fromkeys(shape.fields[: 1 + shape.is_markov], Dirichlet(np.ones(states)))
    if shape.kind == "categorical":
        found["means"] = Dirichlet(np.ones(shape.width))
    elif shape.kind == "poisson":
        found["means"] = Gamma(1, 1 / highest)
    else:
        found["means"] = Normal((lowest + highest) / 2, (highest - lowest) / 2)
    if fitted is not None:
        # Their harmonic mean is near the tightest, which a larger scale would swamp.
        units = np.sqrt(np.diagonal(fitted, axis1=-2, axis2=-1).min(axis=0))[..., None]
        units = units * units.swapaxes(-1, -2)
        scale = np.linalg.inv(np.linalg.inv(fitted / units).mean(axis=0)) * units
        found["covariances"] = InverseGamma(2, scale[..., 0, 0])
        if shape.is_dense:
            # It has that mean, and is worth the fewest rows that determine a matrix.
            rows = shape.width + 1
            found["covariances"] = InverseWishart(2 * rows, rows * (scale + scale.T) / 2)
    return replace(
        prior, **{name: one for name, one in found.items() if getattr(prior, name) is None}
    )


def rough_covariances(shape: StateShape, training: Training, sample: Observations) -> Array:
    """For data that have no maximum: each state's share of a spread that outliers do not widen."""
    x, spreads = np.asarray(sample.x), training.sds
    for j in range(shape.width):
        if (seen := ~np.isnan(x[:, j])).any():
            options: Any = {"weights": sample.weights[seen], "method": "inverted_cdf"}
            low, high = np.quantile(x[seen, j], [0.25, 0.75], **options)
            spreads[j] = (high - low) / QUARTILES if high > low else spreads[j]
    variances = spreads**2 / shape.states ** (2 / shape.width)
    if shape.is_dense:
        return np.diag(variances)[None]
    if shape.kind == "diagonal":
        return np.reshape(variances, (1, -1, 1, 1))
    return np.full((1, 1, 1), variances.mean())
