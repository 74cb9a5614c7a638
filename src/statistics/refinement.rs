//! Refinement in proportion: estimates what float64 has lost, and reads the rows again only if it must.
//!
//! Products with relative error `e` move each coefficient by up to `e * amplification * size`
//! of its standard errors for unit noise, and the residual sum by `e * size^2`. Here `size` is
//! the norm of the terms that cancel in the residuals: the columns times the step from the anchor.

use super::pass::first_pass;
use super::solve::{Equations, FEW_COLUMNS, is_small};
use super::{Solution, Statistics};
use crate::data::{Fingerprint, Rows};
use crate::error::Result;
use crate::numeric::cholesky::{Factor, PLAIN_AMPLIFICATION};
use crate::numeric::norm;
use crate::runtime::Job;

/// Enough to take any accepted problem to the precision of its residuals.
const MAX_REFINEMENTS: usize = 3;

struct Precision {
    /// Of a product of columns, relative to their norms.
    error: f64,
    /// For each coefficient, relative to its size or standard error, and for the residual sum.
    target: f64,
}

const PLAIN: Precision = Precision { error: 1e-15, target: 2e-10 };
const DOUBLE: Precision = Precision { error: 1e-30, target: 1e-14 };

/// What the rows needed beyond one float64 pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refinement {
    pub double_products: bool,
    pub refinements: usize,
}

pub struct Accumulated {
    pub statistics: Statistics,
    pub solution: Solution,
    pub fingerprint: Fingerprint,
    pub refinement: Refinement,
}

/// The statistics of `rows`, accurate enough for their fit on all columns, and that fit.
pub fn accumulate(rows: &Rows<'_>, intercept: bool, job: &Job) -> Result<Accumulated> {
    let first = first_pass(rows, job)?;
    let (mut statistics, mut norms) = (first.statistics, first.summed_norms);
    let columns = &(0..rows.predictors()).collect::<Vec<_>>();

    let plain = if is_small(rows.count(), columns.len()) {
        None
    } else {
        Equations { statistics: &statistics, columns, intercept }.plain_factor(job)?
    };
    // A column can also vanish by cancellation, when weights put its shift far from its mean.
    let plain = plain.filter(|factor| {
        let varying = |column: &usize| norms[*column] > 0.0;
        factor.amplification(&norms) <= PLAIN_AMPLIFICATION
            && columns
                .iter()
                .filter(|column| varying(column))
                .all(|column| factor.kept.binary_search(column).is_ok())
    });
    let mut refinement = Refinement { double_products: plain.is_none(), refinements: 0 };
    let (factor, precision) = match plain {
        Some(factor) => (factor, PLAIN),
        None => {
            statistics.recompute(rows, job)?;
            norms = statistics.gram.norms();
            (Equations { statistics: &statistics, columns, intercept }.double_factor(job)?, DOUBLE)
        }
    };
    loop {
        let equations = Equations { statistics: &statistics, columns, intercept };
        let solution = equations.solve(&factor, job)?;
        let anchored = solution
            .coefficients
            .coef
            .iter()
            .zip(&statistics.anchor)
            .all(|(coef, &anchor)| coef.hi == anchor);
        if is_accurate(&equations, &factor, &solution, &norms, &precision)
            || (anchored && refinement.refinements > 0)
            || refinement.refinements == MAX_REFINEMENTS
        {
            // The statistics alone, as in a saved file, should give the same bits.
            let solution = match columns.len() <= FEW_COLUMNS && !refinement.double_products {
                true => statistics.solve(columns, intercept, job)?,
                false => solution,
            };
            return Ok(Accumulated {
                statistics,
                solution,
                fingerprint: first.fingerprint,
                refinement,
            });
        }
        statistics.reanchor(rows, &solution.coefficients.coef, job)?;
        refinement.refinements += 1;
        // The residuals' own products are now in double-double.
        norms[columns.len()] = 0.0;
    }
}

fn is_accurate(
    equations: &Equations<'_>,
    factor: &Factor,
    solution: &Solution,
    norms: &[f64],
    precision: &Precision,
) -> bool {
    let statistics = equations.statistics;
    let (scale, last) = (&statistics.scale, statistics.predictors());
    let weights = statistics.residual_weights(&solution.coefficients.coef);
    let size =
        norm((0..=last).map(|j| weights[j].hi * (scale[last] / scale[j]) * norms[j])) / scale[last];

    // Each coefficient's size, as the noise at which that would be its standard error.
    let estimates =
        std::iter::once(&solution.coefficients.constant).chain(&solution.coefficients.coef);
    let sizes =
        estimates.zip(&solution.unit_errors).map(|(estimate, error)| estimate.hi.abs() / error);
    let least_size = sizes.fold(f64::INFINITY, f64::min);
    let parameters = factor.kept.len() + usize::from(equations.intercept);
    let freedom = statistics.totals.count.saturating_sub(parameters as u64);
    let sigma = solution.residual_norm / (freedom.max(1) as f64).sqrt();

    let coef_error = precision.error * factor.amplification(norms).max(1.0) * size;
    let residual_resolution = (precision.error / precision.target).sqrt() * size;
    coef_error <= precision.target * sigma.max(least_size)
        && (freedom == 0 || residual_resolution <= solution.residual_norm)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Matrix;
    use crate::numeric::irregular;

    /// Fits `y = 3 + 2 a - b + noise`, where `b` is `a` but for a part of size `gap`.
    ///
    /// All values are short binary fractions, and the noise is orthogonal to the columns because
    /// it flips between twin rows. So the coefficients and the residual norm are known exactly.
    fn fit(count: usize, gap: f64, noise: f64) -> Accumulated {
        let coarse = |index: usize| (irregular(index) * 64.0).round();
        let (mut x, mut y) = (Vec::new(), Vec::new());
        for row in 0..count {
            let a = coarse(row / 2);
            let b = a + gap * coarse(row / 2 + count);
            x.extend([a, b]);
            y.push(3.0 + 2.0 * a - b + if row % 2 == 0 { noise } else { -noise });
        }
        let rows = Rows::new(Matrix::from_rows(&x, 2), Matrix::from_rows(&y, 1));
        let found = accumulate(&rows, true, &Job::sequential()).unwrap();
        let Solution { coefficients, residual_norm, .. } = &found.solution;
        let errors = [
            coefficients.constant.hi - 3.0,
            coefficients.coef[0].hi - 2.0,
            coefficients.coef[1].hi + 1.0,
        ];
        assert!(norm(errors) < 1e-10, "{errors:?}");
        assert!((residual_norm / (noise * (count as f64).sqrt()) - 1.0).abs() < 1e-10);
        found
    }

    #[test]
    fn ordinary_rows_are_read_once() {
        assert_eq!(
            fit(100_000, 1.0, 16.0).refinement,
            Refinement { double_products: false, refinements: 0 }
        );
    }

    #[test]
    fn a_nearly_perfect_fit_is_refined() {
        assert_eq!(
            fit(100_000, 1.0, 2f64.powi(-30)).refinement,
            Refinement { double_products: false, refinements: 1 }
        );
    }

    #[test]
    fn small_or_ill_conditioned_problems_get_double_products() {
        assert!(fit(100, 1.0, 1.0).refinement.double_products);
        assert!(fit(100_000, 2f64.powi(-30), 1.0).refinement.double_products);
    }
}
