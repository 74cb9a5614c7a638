//! Losses of any number of linear predictors. The likelihood pass knows only these.

use std::ops::Deref;

use pulp::Simd;

use super::{Loss, Observed, Row};
use crate::numeric::{Lanes, packed_index};
use crate::runtime::BLOCK_ROWS;

/// A value for each row of a block.
#[derive(Clone)]
#[repr(align(64))]
pub struct Column(pub [f64; BLOCK_ROWS]);

impl Deref for Column {
    type Target = [f64];

    #[inline(always)]
    fn deref(&self) -> &[f64] {
        &self.0
    }
}

/// As [`Row`], with all its linear predictors.
#[derive(Clone, Copy)]
pub struct MultiRow<'a, S: Simd, const N: usize> {
    pub y: Lanes<S, N>,
    pub weight: Lanes<S, N>,
    pub trials: Lanes<S, N>,
    first: Lanes<S, N>,
    predictors: &'a [Column],
    group: usize,
    simd: S,
}

impl<'a, S: Simd, const N: usize> MultiRow<'a, S, N> {
    /// `row` is that `group` of a block, and gives the first of the `predictors` with its offset.
    #[inline(always)]
    pub fn new(simd: S, row: Row<S, N>, predictors: &'a [Column], group: usize) -> Self {
        let Row { y, predictor: first, weight, trials } = row;
        Self { y, weight, trials, first, predictors, group, simd }
    }

    /// The first of some values, as these rows' own.
    #[inline(always)]
    pub fn load(&self, values: &[f64]) -> Lanes<S, N> {
        Lanes::load_group(self.simd, values, 0)
    }

    /// Only the first has an offset.
    #[inline(always)]
    pub fn predictor(&self, index: usize) -> Lanes<S, N> {
        if index == 0 {
            self.first
        } else {
            Lanes::load_group(self.simd, &self.predictors[index], self.group)
        }
    }
}

/// Takes a row's weighted derivatives. The variables are numbered from zero: the linear
/// predictors, and then the auxiliaries.
pub trait Derivatives<S: Simd, const N: usize> {
    /// The highest that is wanted. Giving more does no harm.
    fn order(&self) -> usize;

    fn gradient(&mut self, variable: usize, value: Lanes<S, N>);

    /// For each pair once, in either order. One that is never given is zero.
    fn hessian(&mut self, first: usize, second: usize, value: Lanes<S, N>);
}

/// For when only the loss is wanted. The derivatives' formulas are then not compiled.
impl<S: Simd, const N: usize> Derivatives<S, N> for () {
    #[inline(always)]
    fn order(&self) -> usize {
        0
    }

    #[inline(always)]
    fn gradient(&mut self, _: usize, _: Lanes<S, N>) {}

    #[inline(always)]
    fn hessian(&mut self, _: usize, _: usize, _: Lanes<S, N>) {}
}

/// How many linear predictors it has may depend on the data, so its
/// [`Kind`](crate::family::Kind) says that.
pub trait MultiLoss: Send + Sync + Sized + 'static {
    /// Whether the curvature by each linear predictor alone is never negative.
    fn is_convex(&self) -> bool {
        false
    }

    /// The weighted loss. It and its derivatives may be anything in rows of weight zero.
    fn differentiate<S: Simd, const N: usize, D: Derivatives<S, N>>(
        &self,
        row: MultiRow<'_, S, N>,
        derivatives: &mut D,
    ) -> Lanes<S, N>;

    /// As [`Loss::total_loss`].
    #[inline(always)]
    fn block_loss<S: Simd>(&self, simd: S, observed: &Observed, predictors: &[Column]) -> f64 {
        observed.sum_losses(simd, self, predictors)
    }
}

/// All the counts are constants here, so the loops unroll.
impl<L: Loss> MultiLoss for L {
    fn is_convex(&self) -> bool {
        L::CONVEX
    }

    #[inline(always)]
    fn differentiate<S: Simd, const N: usize, D: Derivatives<S, N>>(
        &self,
        row: MultiRow<'_, S, N>,
        derivatives: &mut D,
    ) -> Lanes<S, N> {
        let MultiRow { y, weight, trials, first: predictor, .. } = row;
        let terms = self.terms(Row { y, predictor, weight, trials });
        derivatives.gradient(0, terms.gradient);
        for k in 0..L::AUXILIARIES {
            derivatives.gradient(1 + k, terms.auxiliary_gradient[k]);
        }
        derivatives.hessian(0, 0, terms.curvature);
        for k in 0..L::AUXILIARIES {
            derivatives.hessian(1 + k, 0, terms.cross[k]);
            for l in 0..k + 1 {
                derivatives.hessian(1 + k, 1 + l, terms.auxiliary_curvature[packed_index(k, l)]);
            }
        }
        terms.loss
    }

    #[inline(always)]
    fn block_loss<S: Simd>(&self, simd: S, observed: &Observed, predictors: &[Column]) -> f64 {
        self.total_loss(simd, observed, &predictors[0])
    }
}
