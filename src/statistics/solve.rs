//! The normal equations.

use std::borrow::Cow;

use faer::{Col, Mat};

use super::Statistics;
use crate::data::Linear;
use crate::error::Result;
use crate::numeric::cholesky::Factor;
use crate::numeric::{Double, Triangle, norm, transposed};
use crate::runtime::Job;

/// A column this close to the span of earlier ones, relative to its spread, depends on them.
/// Double-double products still give nine digits at this distance.
pub(super) const DEPENDENCE: f64 = 1e-11;
/// So does a column whose distance could be the rounding of its own values.
pub(super) const ROUNDING: f64 = 2.0 * f64::EPSILON;
/// Up to this many columns, the double-double factor costs only microseconds.
pub(super) const FEW_COLUMNS: usize = 8;
/// Up to this many rows times columns squared, double-double takes well under a millisecond.
const SMALL_PROBLEM: usize = 1 << 20;
/// Each step gains at least nine digits.
const SOLVER_STEPS: usize = 3;

/// The least-squares fit on some of the columns, in the user's units.
///
/// Matrices follow the order in which the columns were asked for. With an intercept they
/// describe the centred columns.
pub struct Solution {
    /// Has a coefficient for every predictor: zero for those not asked for or left out.
    pub coefficients: Linear,
    /// Positions of the independent columns.
    pub kept: Vec<usize>,
    /// `R`, with `R' R = X' W X` and a row for each kept column.
    pub factor: Mat<f64>,
    /// Times its transpose, the inverse of `X' W X` on the kept columns, with zeros elsewhere.
    pub root: Mat<f64>,
    /// The standard errors if the noise were one: the constant's, then each column's.
    /// NaN marks a parameter that is not in the fit.
    pub unit_errors: Vec<f64>,
    /// One row for each column left out: a combination of the columns that vanishes.
    pub dependencies: Mat<f64>,
    /// `R coef`, the part of the response that the columns explain.
    pub effects: Vec<f64>,
    pub residual_norm: f64,
    /// The residual norm that rounding the response, as it was computed, could cause by itself.
    pub rounding_norm: f64,
}

impl Solution {
    pub fn is_finite(&self) -> bool {
        self.coefficients
            .coef
            .iter()
            .chain([&self.coefficients.constant])
            .all(|value| value.hi.is_finite())
            && !self.unit_errors.iter().any(|error| error.is_infinite())
            && self.residual_norm.is_finite()
    }
}

pub(super) fn is_small(rows: usize, columns: usize) -> bool {
    rows.saturating_mul((columns + 2).pow(2)) <= SMALL_PROBLEM
}

impl Statistics {
    /// Regresses the response on `columns`.
    pub fn solve(&self, columns: &[usize], intercept: bool, job: &Job) -> Result<Solution> {
        let equations = Equations { statistics: self, columns, intercept };
        let is_cheap =
            columns.len() <= FEW_COLUMNS || is_small(self.totals.count as usize, self.predictors());
        let plain = if is_cheap { None } else { equations.plain_factor(job)? };
        let factor = plain.map_or_else(|| equations.double_factor(job), Ok)?;
        equations.solve(&factor, job)
    }

    pub fn solve_all(&self, intercept: bool, job: &Job) -> Result<Solution> {
        self.solve(&(0..self.predictors()).collect::<Vec<_>>(), intercept, job)
    }
}

pub(super) struct Equations<'a> {
    pub statistics: &'a Statistics,
    pub columns: &'a [usize],
    pub intercept: bool,
}

impl Equations<'_> {
    /// The float64 factor, if the columns are well enough conditioned for one.
    pub fn plain_factor(&self, job: &Job) -> Result<Option<Factor>> {
        let (gram, tolerance) = self.gram_and_tolerance();
        Factor::plain(&gram, &tolerance, job)
    }

    pub fn double_factor(&self, job: &Job) -> Result<Factor> {
        let (gram, tolerance) = self.gram_and_tolerance();
        Factor::double(&gram, &tolerance, job)
    }

    /// The scaled norm of each column's mean.
    fn levels(&self) -> Vec<Double> {
        self.columns
            .iter()
            .map(|&j| self.statistics.level_norm(self.statistics.mean[j], j))
            .collect()
    }

    fn gram_and_tolerance(&self) -> (Cow<'_, Triangle<Double>>, Vec<f64>) {
        let (levels, mut gram) = (self.levels(), self.statistics.gram.part(self.columns));
        if !self.intercept {
            gram.to_mut().add_outer(&levels, &levels, 0);
        }
        let tolerance = |j: usize| {
            (DEPENDENCE * gram[(j, j)].hi.max(0.0).sqrt()).hypot(ROUNDING * levels[j].hi)
        };
        let tolerance = (0..gram.size()).map(tolerance).collect();
        (gram, tolerance)
    }

    /// The scaled products of `y - X coef` with the columns asked for, and with itself.
    fn products(
        &self,
        coef: &[Double],
        levels: &[Double],
        job: &Job,
    ) -> Result<(Vec<Double>, Double)> {
        job.check()?;
        let statistics = self.statistics;
        let last = statistics.predictors();
        let centred = statistics.residual_products(coef);
        let mean = if self.intercept { Double::ZERO } else { statistics.residual_mean(coef) };
        let level = statistics.level_norm(mean, last);
        let products = self.columns.iter().zip(levels).map(|(&j, &own)| centred[j] + own * level);
        Ok((products.collect(), centred[last] + level * level))
    }

    /// Steps from the anchor, with gradients in double-double whatever the factor's precision.
    pub fn solve(&self, factor: &Factor, job: &Job) -> Result<Solution> {
        let statistics = self.statistics;
        let last = statistics.predictors();
        let (scale, levels) = (&statistics.scale, self.levels());
        let mut coef = vec![Double::ZERO; last];
        for &position in &factor.kept {
            coef[self.columns[position]] = statistics.anchor[self.columns[position]].into();
        }
        for _ in 0..SOLVER_STEPS {
            let (products, _) = self.products(&coef, &levels, job)?;
            let gradient: Vec<Double> =
                factor.kept.iter().map(|&position| products[position]).collect();
            for (&position, step) in factor.kept.iter().zip(factor.solve(&gradient)) {
                let column = self.columns[position];
                coef[column] += step * (scale[column] / scale[last]);
            }
        }
        let (size, rank) = (self.columns.len(), factor.kept.len());
        let interpolates = statistics.totals.count as usize <= rank + usize::from(self.intercept);
        let residual_square =
            if interpolates { 0.0 } else { self.products(&coef, &levels, job)?.1.hi.max(0.0) };
        let constant = if self.intercept { statistics.residual_mean(&coef) } else { Double::ZERO };

        let scaled_coef = |position: usize| {
            coef[self.columns[position]] * (scale[last] / scale[self.columns[position]])
        };
        let terms = (0..size).map(|position| {
            let column = self.columns[position];
            scaled_coef(position).hi * statistics.gram[(column, column)].hi.abs().sqrt()
        });
        let level = statistics.level_norm(statistics.means()[last], last).hi;
        let rounding_norm = ROUNDING * norm(terms.chain([level]));
        let (explained, _) = self.products(&vec![Double::ZERO; last], &levels, job)?;
        let explained: Vec<Double> =
            factor.kept.iter().map(|&position| explained[position]).collect();

        let unit = |position: usize| scale[self.columns[position]];
        // Built transposed, so that each of its rows is adjacent in memory.
        let mut root = Mat::zeros(rank, size);
        for (k, &position) in factor.kept.iter().enumerate() {
            job.check()?;
            let (to, from) = (root.col_as_slice_mut(position), factor.inverse.col_as_slice(k));
            to[k..].iter_mut().zip(&from[k..]).for_each(|(to, from)| *to = from * unit(position));
        }
        let means = Col::from_fn(size, |position| statistics.mean[self.columns[position]].hi);
        let constant_error =
            (&root * means).norm_l2().hypot(statistics.totals.weight.hi.sqrt().recip());
        let mut unit_errors = vec![f64::NAN; size + 1];
        if self.intercept {
            unit_errors[0] = constant_error;
        }
        for &position in &factor.kept {
            unit_errors[position + 1] = root.col(position).norm_l2();
        }
        let mut upper = transposed(&factor.lower);
        for j in (0..size).filter(|&j| unit(j) != 1.0) {
            upper.col_as_slice_mut(j).iter_mut().for_each(|entry| *entry /= unit(j));
        }
        job.check()?;
        Ok(Solution {
            kept: factor.kept.clone(),
            factor: upper,
            unit_errors,
            root: transposed(&root),
            dependencies: Mat::from_fn(size - rank, size, |i, j| {
                factor.dependencies[i][j] * unit(j)
            }),
            effects: factor
                .solve_lower(&explained)
                .iter()
                .map(|effect| effect.hi / scale[last])
                .collect(),
            residual_norm: residual_square.sqrt() / scale[last],
            rounding_norm: rounding_norm / scale[last],
            coefficients: Linear { constant, coef },
        })
    }
}
