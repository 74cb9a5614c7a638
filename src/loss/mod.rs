//! What a pass over the rows sums: one row's loss, with its first two derivatives.
//!
//! Derivatives are by the linear predictor and by the auxiliary parameters' unconstrained
//! variables. The losses in this module are no likelihoods. Those that are belong to
//! [`crate::family`].

mod absolute;
mod huber;
mod multi;
mod power;

pub use absolute::Absolute;
pub use huber::Huber;
pub use multi::{Column, Derivatives, MultiLoss, MultiRow};
pub use power::Power;
use pulp::Simd;

use crate::numeric::Lanes;
use crate::runtime::BLOCK_ROWS;

/// The most that any [`Loss`] has. Raising it costs the other families nothing.
pub const MAX_AUXILIARIES: usize = 2;
/// The entries in a triangle of so many rows.
pub const AUXILIARY_PAIRS: usize = MAX_AUXILIARIES * (MAX_AUXILIARIES + 1) / 2;
/// Vectors of rows that go through a loss's formulas together.
pub const HELD: usize = 4;
pub type Held<S> = Lanes<S, HELD>;
/// The last power in a [`Series`].
pub const DEGREE: usize = 9;

#[derive(Clone, Copy)]
pub struct Row<S: Simd, const N: usize = 1> {
    pub y: Lanes<S, N>,
    pub predictor: Lanes<S, N>,
    pub weight: Lanes<S, N>,
    /// A continuous response has its [censoring](crate::family::censoring) here.
    pub trials: Lanes<S, N>,
}

/// What a block of rows holds beside its predictors. Rows that do not count hold zeros, and an
/// offset of [`Self::ABSENT`].
#[repr(C, align(64))]
pub struct Observed {
    pub y: [f64; BLOCK_ROWS],
    /// Only of a response that must be positive.
    pub log_y: [f64; BLOCK_ROWS],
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
            log_y: zeros,
            offset: [Self::ABSENT; BLOCK_ROWS],
            weight: zeros,
            trials: zeros,
            length,
            single: true,
        }
    }

    #[inline(always)]
    pub fn groups<S: Simd>(&self) -> std::ops::Range<usize> {
        0..self.length.min(BLOCK_ROWS).div_ceil(Held::<S>::WIDTH)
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
    pub fn sum_losses<S: Simd>(
        &self,
        simd: S,
        loss: &impl MultiLoss,
        predictors: &[Column],
    ) -> f64 {
        let mut sum = Lanes::splat(simd, 0.0);
        for index in self.groups::<S>() {
            let row = self.row::<S, HELD>(simd, &predictors[0], index);
            let losses = loss.differentiate(MultiRow::new(simd, row, predictors, index), &mut ());
            sum = sum + losses.unless_zero(row.weight).folded();
        }
        sum.sum()
    }
}

#[derive(Clone, Copy)]
pub struct Terms<S: Simd, const N: usize = 1> {
    pub loss: Lanes<S, N>,
    pub gradient: Lanes<S, N>,
    pub curvature: Lanes<S, N>,
    pub auxiliary_gradient: [Lanes<S, N>; MAX_AUXILIARIES],
    /// By the linear predictor and an auxiliary.
    pub cross: [Lanes<S, N>; MAX_AUXILIARIES],
    /// The lower triangle, by rows.
    pub auxiliary_curvature: [Lanes<S, N>; AUXILIARY_PAIRS],
}

impl<S: Simd, const N: usize> Terms<S, N> {
    /// Terms that depend on no auxiliary.
    #[inline(always)]
    pub fn new(loss: Lanes<S, N>, gradient: Lanes<S, N>, curvature: Lanes<S, N>) -> Self {
        let zero = loss.constant(0.0);
        Self {
            loss,
            gradient,
            curvature,
            auxiliary_gradient: [zero; MAX_AUXILIARIES],
            cross: [zero; MAX_AUXILIARIES],
            auxiliary_curvature: [zero; AUXILIARY_PAIRS],
        }
    }

    /// With the derivatives by the first auxiliary.
    #[inline(always)]
    pub fn with_auxiliary(
        mut self,
        gradient: Lanes<S, N>,
        cross: Lanes<S, N>,
        curvature: Lanes<S, N>,
    ) -> Self {
        (self.auxiliary_gradient[0], self.cross[0], self.auxiliary_curvature[0]) =
            (gradient, cross, curvature);
        self
    }

    /// Puts one row's terms, times its weight, in a lane.
    pub fn set_lane(&mut self, lane: usize, own: Terms<pulp::Scalar>, weight: f64) {
        let set = |to: &mut [Lanes<S, N>], from: &[Lanes<pulp::Scalar>]| {
            to.iter_mut()
                .zip(from)
                .for_each(|(to, from)| to.values_mut()[lane] = weight * from.sum());
        };
        let mut first = [self.loss, self.gradient, self.curvature];
        set(&mut first, &[own.loss, own.gradient, own.curvature]);
        [self.loss, self.gradient, self.curvature] = first;
        set(&mut self.auxiliary_gradient, &own.auxiliary_gradient);
        set(&mut self.cross, &own.cross);
        set(&mut self.auxiliary_curvature, &own.auxiliary_curvature);
    }

    #[inline(always)]
    pub fn weighted(mut self, weight: Lanes<S, N>) -> Self {
        self.loss = self.loss * weight;
        self.gradient = self.gradient * weight;
        self.curvature = self.curvature * weight;
        for k in 0..MAX_AUXILIARIES {
            self.auxiliary_gradient[k] = self.auxiliary_gradient[k] * weight;
            self.cross[k] = self.cross[k] * weight;
        }
        for k in 0..AUXILIARY_PAIRS {
            self.auxiliary_curvature[k] = self.auxiliary_curvature[k] * weight;
        }
        self
    }
}

/// A loss of one linear predictor. Each is also a [`MultiLoss`].
pub trait Loss: Send + Sync + Sized + 'static {
    const AUXILIARIES: usize;
    /// Whether the curvature by the linear predictor is never negative.
    const CONVEX: bool = true;

    /// The weighted terms. They may be anything in rows of weight zero.
    fn terms<S: Simd, const N: usize>(&self, row: Row<S, N>) -> Terms<S, N>;

    /// The same, where the response's logarithm has been found once for many points.
    #[inline(always)]
    fn terms_given<S: Simd, const N: usize>(&self, row: Row<S, N>, _: Lanes<S, N>) -> Terms<S, N> {
        self.terms(row)
    }

    /// The loss of a block, whose linear predictor includes its offset, in all [`BLOCK_ROWS`].
    #[inline(always)]
    fn total_loss<S: Simd>(&self, simd: S, observed: &Observed, predictor: &Column) -> f64 {
        let mut sum = Lanes::splat(simd, 0.0);
        for index in observed.groups::<S>() {
            let row = observed.row::<S, HELD>(simd, predictor, index);
            let terms = self.terms_given(row, Lanes::load_group(simd, &observed.log_y, index));
            sum = sum + terms.loss.unless_zero(row.weight).folded();
        }
        sum.sum()
    }
}

/// A row's weighted loss as a power series in a move `d` of its linear predictor.
pub struct Series<S: Simd> {
    /// The coefficients of `d^3` to `d^DEGREE`.
    pub terms: [Held<S>; DEGREE - 2],
    /// This times `d^(DEGREE + 1)` bounds the rest of the series, wherever it is below 1e-6.
    pub envelope: Held<S>,
}

/// A loss with no auxiliaries, which is smooth enough for a short [`Series`].
pub trait Expandable: Loss {
    /// The terms are zero in rows that do not count.
    fn series<S: Simd>(&self, row: Row<S, HELD>) -> Series<S>;
}
