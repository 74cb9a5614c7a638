//! The mathematics of each family: one row's loss, and its first two derivatives.
//!
//! A likelihood's loss is its negative logarithm, less terms that hold no parameter. Derivatives
//! are by the linear predictor and by the logarithms of the auxiliary parameters.

mod absolute;
mod binomial;
mod gaussian;
mod huber;
mod negative_binomial;
mod poisson;
mod power;
mod student_t;

pub use binomial::Binomial;
pub use poisson::{LARGE_COUNT, Poisson};

use pulp::Simd;

use crate::numeric::Lanes;
use crate::runtime::BLOCK_ROWS;

pub const MAX_AUXILIARIES: usize = 2;
/// Vectors of rows that go through a family's formulas together.
pub const HELD: usize = 4;
type Held<S> = Lanes<S, HELD>;
/// The last power in a [`Series`].
pub const DEGREE: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Gaussian,
    Binomial,
    Poisson,
    NegativeBinomial,
    StudentT,
    Absolute {
        smoothing: f64,
    },
    /// `level` is the mean of half the clipped squares at which the scale comes to rest.
    Huber {
        threshold: f64,
        level: f64,
    },
    Power {
        power: f64,
        smoothing: f64,
    },
}

/// Code that is compiled once for each family.
pub trait WithFamily {
    type Output;

    fn with<F: Family>(self, family: &F) -> Self::Output;
}

/// As [`WithFamily`], for code that needs the family at many values of its auxiliaries.
pub trait WithFamilies {
    type Output;

    /// `family_at` takes the auxiliaries' logarithms.
    fn with<F: Family>(self, family_at: impl Fn(&[f64]) -> F) -> Self::Output;
}

impl Kind {
    pub fn auxiliaries(self) -> usize {
        match self {
            Self::Binomial | Self::Poisson | Self::Absolute { .. } | Self::Power { .. } => 0,
            Self::Gaussian | Self::NegativeBinomial | Self::Huber { .. } => 1,
            Self::StudentT => 2,
        }
    }

    /// Runs `task` on the family whose auxiliaries have these logarithms.
    pub fn at<T: WithFamily>(self, logs: &[f64], task: T) -> T::Output {
        struct At<'a, T>(&'a [f64], T);

        impl<T: WithFamily> WithFamilies for At<'_, T> {
            type Output = T::Output;

            fn with<F: Family>(self, family_at: impl Fn(&[f64]) -> F) -> T::Output {
                self.1.with(&family_at(self.0))
            }
        }

        self.with(At(logs, task))
    }

    pub fn with<T: WithFamilies>(self, task: T) -> T::Output {
        match self {
            Self::Gaussian => task.with(|logs| gaussian::Gaussian::new(logs[0])),
            Self::Binomial => task.with(|_| Binomial),
            Self::Poisson => task.with(|_| Poisson),
            Self::NegativeBinomial => {
                task.with(|logs| negative_binomial::NegativeBinomial::new(logs[0]))
            }
            Self::StudentT => task.with(|logs| student_t::StudentT::new(logs[0], logs[1])),
            Self::Absolute { smoothing } => task.with(|_| absolute::Absolute { smoothing }),
            Self::Huber { threshold, level } => {
                task.with(|logs| huber::Huber { threshold, level, scale: logs[0].exp() })
            }
            Self::Power { power, smoothing } => task.with(|_| power::Power { power, smoothing }),
        }
    }

    /// For the families in which estimates can be infinite: the sign of the direction in which a
    /// row's loss falls for ever, or zero if it rises in both.
    pub fn escape(self) -> Option<fn(f64, f64) -> f64> {
        match self {
            Self::Binomial => Some(|y, trials| f64::from(y == trials) - f64::from(y == 0.0)),
            Self::Poisson | Self::NegativeBinomial => Some(|y, _| -f64::from(y == 0.0)),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Row<S: Simd, const N: usize = 1> {
    pub y: Lanes<S, N>,
    pub predictor: Lanes<S, N>,
    pub weight: Lanes<S, N>,
    pub trials: Lanes<S, N>,
}

/// What a block of rows holds beside its predictors. Rows that do not count hold zeros, and an
/// offset of [`Self::ABSENT`].
#[repr(C, align(64))]
pub struct Observed {
    pub y: [f64; BLOCK_ROWS],
    pub offset: [f64; BLOCK_ROWS],
    pub weight: [f64; BLOCK_ROWS],
    pub trials: [f64; BLOCK_ROWS],
    /// A whole number of vectors.
    pub length: usize,
    /// Whether each row that counts has weight one, and one trial.
    pub single: bool,
}

impl Observed {
    /// A linear predictor at which a failure is certain.
    pub const ABSENT: f64 = -1e300;

    pub fn absent(length: usize) -> Self {
        let zeros = [0.0; BLOCK_ROWS];
        Self {
            y: zeros,
            offset: [Self::ABSENT; BLOCK_ROWS],
            weight: zeros,
            trials: zeros,
            length,
            single: true,
        }
    }

    /// The `index`-th group of rows.
    #[inline(always)]
    pub fn row<S: Simd, const N: usize>(
        &self,
        simd: S,
        predictor: &[f64],
        index: usize,
    ) -> Row<S, N> {
        Row {
            y: Lanes::load_group(simd, &self.y, index),
            predictor: Lanes::load_group(simd, predictor, index),
            weight: Lanes::load_group(simd, &self.weight, index),
            trials: Lanes::load_group(simd, &self.trials, index),
        }
    }

    #[inline(always)]
    fn sum_losses<S: Simd>(
        &self,
        simd: S,
        family: &(impl Family + ?Sized),
        predictor: &[f64],
    ) -> f64 {
        let mut sum = Lanes::splat(simd, 0.0);
        for index in 0..self.length.min(BLOCK_ROWS).div_ceil(Held::<S>::WIDTH) {
            let row = self.row::<S, HELD>(simd, predictor, index);
            sum = sum + family.terms(row).loss.unless_zero(row.weight).folded();
        }
        sum.sum()
    }
}

#[derive(Clone, Copy)]
pub struct Terms<S: Simd, const N: usize = 1> {
    pub loss: Lanes<S, N>,
    pub slope: Lanes<S, N>,
    pub curvature: Lanes<S, N>,
    pub auxiliary_slope: [Lanes<S, N>; MAX_AUXILIARIES],
    /// By the linear predictor and an auxiliary.
    pub cross: [Lanes<S, N>; MAX_AUXILIARIES],
    /// The lower triangle, by rows.
    pub auxiliary_curvature: [Lanes<S, N>; 3],
}

impl<S: Simd, const N: usize> Terms<S, N> {
    /// Terms that depend on no auxiliary.
    #[inline(always)]
    fn new(loss: Lanes<S, N>, slope: Lanes<S, N>, curvature: Lanes<S, N>) -> Self {
        let zero = loss.constant(0.0);
        Self {
            loss,
            slope,
            curvature,
            auxiliary_slope: [zero; 2],
            cross: [zero; 2],
            auxiliary_curvature: [zero; 3],
        }
    }

    #[inline(always)]
    fn with_auxiliary(
        mut self,
        slope: Lanes<S, N>,
        cross: Lanes<S, N>,
        curvature: Lanes<S, N>,
    ) -> Self {
        (self.auxiliary_slope[0], self.cross[0], self.auxiliary_curvature[0]) =
            (slope, cross, curvature);
        self
    }

    #[inline(always)]
    fn weighted(self, weight: Lanes<S, N>) -> Self {
        let Self {
            loss,
            slope,
            curvature,
            auxiliary_slope: [a, b],
            cross: [c, d],
            auxiliary_curvature: [e, f, g],
        } = self;
        Self {
            loss: loss * weight,
            slope: slope * weight,
            curvature: curvature * weight,
            auxiliary_slope: [a * weight, b * weight],
            cross: [c * weight, d * weight],
            auxiliary_curvature: [e * weight, f * weight, g * weight],
        }
    }
}

pub trait Family: Sync {
    const AUXILIARIES: usize;
    /// Whether the curvature by the linear predictor is never negative.
    const CONVEX: bool = true;

    /// The weighted terms. They may be anything in rows of weight zero.
    fn terms<S: Simd, const N: usize>(&self, row: Row<S, N>) -> Terms<S, N>;

    /// The loss of a block, whose linear predictor includes its offset, in all [`BLOCK_ROWS`].
    #[inline(always)]
    fn total_loss<S: Simd>(&self, simd: S, observed: &Observed, predictor: &[f64]) -> f64 {
        observed.sum_losses(simd, self, predictor)
    }
}

/// A row's weighted loss as a power series in a move `d` of its linear predictor.
pub struct Series<S: Simd> {
    /// The coefficients of `d^3` to `d^DEGREE`.
    pub terms: [Held<S>; DEGREE - 2],
    /// This times `d^(DEGREE + 1)` bounds the rest of the series, wherever it is below 1e-6.
    pub envelope: Held<S>,
}

/// A family with no auxiliaries, whose loss is smooth enough for a short [`Series`].
pub trait Expandable: Family {
    /// The terms are zero in rows that do not count.
    fn series<S: Simd>(&self, row: Row<S, HELD>) -> Series<S>;
}

#[cfg(test)]
mod tests {
    use pulp::Scalar;

    use super::*;

    /// The loss, gradient and Hessian of one row by the predictor and both auxiliaries.
    struct Derivatives {
        y: f64,
        predictor: f64,
    }

    impl WithFamily for Derivatives {
        type Output = (f64, [f64; 3], [[f64; 3]; 3]);

        fn with<F: Family>(self, family: &F) -> Self::Output {
            let [y, predictor, weight, trials] =
                [self.y, self.predictor, 1.7, 40.0].map(|v| Lanes::splat(Scalar, v));
            let terms = family.terms(Row { y, predictor, weight, trials });
            let ([a, b], [c, d]) =
                (terms.auxiliary_slope.map(Lanes::sum), terms.cross.map(Lanes::sum));
            let [e, f, g] = terms.auxiliary_curvature.map(Lanes::sum);
            (
                terms.loss.sum(),
                [terms.slope.sum(), a, b],
                [[terms.curvature.sum(), c, d], [c, e, f], [d, f, g]],
            )
        }
    }

    #[test]
    fn derivatives_match_finite_differences() {
        const STEP: f64 = 1e-5;
        let kinds = [
            Kind::Gaussian,
            Kind::Binomial,
            Kind::Poisson,
            Kind::NegativeBinomial,
            Kind::StudentT,
            Kind::Huber { threshold: 1.345, level: 0.35 },
            Kind::Absolute { smoothing: 0.5 },
            Kind::Power { power: 1.5, smoothing: 0.1 },
            Kind::Power { power: 3.0, smoothing: 0.0 },
        ];
        let points = [[0.3, 0.2, 1.1], [-4.0, -2.5, -0.7], [2.9, 1.5, 6.0], [6.0, -7.0, 3.0]];
        for (kind, point) in kinds.into_iter().flat_map(|kind| points.map(|point| (kind, point))) {
            for y in [0.0, 1.0, 3.0, 40.0] {
                let at =
                    |point: [f64; 3]| kind.at(&point[1..], Derivatives { y, predictor: point[0] });
                let (loss, gradient, hessian) = at(point);
                for i in 0..=kind.auxiliaries() {
                    let moved = |step: f64| {
                        at(std::array::from_fn(|j| point[j] + step * f64::from(i == j)))
                    };
                    let (above, below) = (moved(STEP), moved(-STEP));
                    let check = |exact: f64, above: f64, below: f64| {
                        let error = exact - (above - below) / (2.0 * STEP);
                        let allowed = 1e-7 * exact.abs() + 1e-9 * (1.0 + loss.abs() + above.abs());
                        assert!(
                            error.abs() < allowed,
                            "{kind:?} at {point:?}, y = {y}, variable {i}"
                        );
                    };
                    check(gradient[i], above.0, below.0);
                    (0..=kind.auxiliaries())
                        .for_each(|j| check(hessian[i][j], above.1[j], below.1[j]));
                }
            }
        }
    }
}
