//! How much each column varies, which sets the scale of its coefficient's default prior.

use std::ops::Range;

use faer::{ColRef, Mat};

use crate::error::{Refusal, Result};
use crate::numeric::norm;
use crate::runtime::Job;
use crate::statistics::Statistics;

/// The spread of a basis function that the rows hardly reach, as a share of its term's largest.
const MIN_BASIS_SPREAD: f64 = 0.25;

/// The columns of one curve.
pub struct BasisTerm {
    pub columns: Range<usize>,
    pub is_radial: bool,
}

#[derive(Clone, Copy)]
pub struct Design<'a> {
    pub intercept: bool,
    pub bases: &'a [BasisTerm],
    pub job: &'a Job,
}

/// These parts of the [`crate::statistics::Solution`] on all the columns.
pub struct Inverse {
    pub root: Mat<f64>,
    pub dependencies: Mat<f64>,
}

pub(super) struct Spreads {
    pub means: Vec<f64>,
    /// Zero for a column that is constant.
    pub values: Vec<f64>,
    /// The most by which the other columns have shrunk one.
    pub inflation: f64,
}

/// Of each column and then the response: the standard deviation or, with no intercept, the root
/// mean square. It is zero for one that varies by rounding at most.
pub fn own_spreads(statistics: &Statistics, intercept: bool) -> Vec<f64> {
    let spread = |(sd, mean): (f64, f64)| {
        let sd = if sd <= 2.0 * f64::EPSILON * mean.abs() { 0.0 } else { sd };
        if intercept { sd } else { sd.hypot(mean) }
    };
    statistics.sds().into_iter().zip(statistics.means().iter().map(|m| m.hi)).map(spread).collect()
}

impl Design<'_> {
    /// Solves for it, unless it is `known`.
    pub(super) fn inverse<'a>(
        &self,
        statistics: &Statistics,
        known: &'a mut Option<Inverse>,
    ) -> Result<&'a mut Inverse> {
        if let Some(known) = known {
            return Ok(known);
        }
        let solution = statistics.solve_all(self.intercept, self.job)?;
        if !solution.is_finite() {
            return Err(Refusal::Overflow.into());
        }
        Ok(known.insert(Inverse { root: solution.root, dependencies: solution.dependencies }))
    }

    /// Each column's spread given the others: about its mean or, with no intercept, zero.
    pub(super) fn spreads(
        &self,
        statistics: &Statistics,
        inverse: Option<Inverse>,
    ) -> Result<Spreads> {
        let columns = statistics.predictors();
        let own = &own_spreads(statistics, self.intercept)[..columns];
        let inflation = self.inflation(statistics, own, inverse)?;
        let mut values: Vec<f64> = own.iter().zip(&inflation).map(|(own, by)| own / by).collect();
        for term in self.bases {
            let largest = own[term.columns.clone()].iter().copied().fold(0.0, f64::max);
            let floor = MIN_BASIS_SPREAD * largest;
            let unreached = if term.is_radial { floor } else { 0.0 };
            term.columns.clone().filter(|&j| own[j] <= unreached).for_each(|j| values[j] = floor);
        }
        let means = statistics.mean[..columns].iter().map(|mean| mean.hi).collect();
        Ok(Spreads { means, values, inflation: inflation.into_iter().fold(0.0, f64::max) })
    }

    /// The root of each column's variance inflation factor, less what chance alone would give.
    fn inflation(
        &self,
        statistics: &Statistics,
        own: &[f64],
        mut inverse: Option<Inverse>,
    ) -> Result<Vec<f64>> {
        let varying = own.iter().filter(|&&own| own != 0.0).count() as f64;
        let spare = statistics.totals.count as f64 - f64::from(self.intercept);
        if varying > spare {
            // Every column then depends on the others. They share the scale that one would have.
            return Ok(vec![varying.max(1.0).sqrt().recip(); own.len()]);
        }
        let Inverse { root, dependencies } = self.inverse(statistics, &mut inverse)?;
        let (mut norms, root_weight) = (statistics.norms(), statistics.totals.weight.hi.sqrt());
        if !self.intercept {
            for (norm, mean) in norms.iter_mut().zip(&statistics.mean) {
                *norm = norm.hypot(mean.hi * root_weight);
            }
        }
        // Transposed, so that each column's part is adjacent in memory.
        let mut root = Mat::from_fn(root.ncols(), own.len(), |k, j| root[(j, k)] * norms[j]);
        if dependencies.nrows() > 0 {
            // The pseudo-inverse treats dependent columns alike, whichever of them came last.
            let unit = |j: usize| if own[j] > 0.0 { own[j] } else { 1.0 };
            let null = Mat::from_fn(own.len(), dependencies.nrows(), |j, k| {
                dependencies[(k, j)] * unit(j)
            });
            let null = null.qr().compute_thin_Q();
            root -= &root * &null * null.transpose();
        }
        let by_chance = (spare.max(1.0) / (spare - root.nrows() as f64 + 1.0).max(1.0)).sqrt();
        let inflation = |column: ColRef<'_, f64>| {
            let largest = column.norm_max().max(f64::MIN_POSITIVE);
            (largest * norm(column.iter().map(|value| value / largest)) / by_chance).max(1.0)
        };
        Ok(root.col_iter().map(inflation).collect())
    }
}
