//! Widens the default priors of a model with a link, under a penalty if they need one.

use faer::Mat;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::reduction::{Partition, Reduction, reweighted};
use crate::regression::{Estimate, PRIOR_WIDTH, Regression};
use crate::robust::Whitening;
use crate::runtime::Job;
use crate::statistics::Statistics;

/// Under vague priors, a linear predictor with this sd has no bound from the likelihood.
const UNBOUNDED: f64 = 5.0;

/// The factors for the Normal priors at the positions `defaults`, and any penalty on the
/// coefficients and, if there is one, the intercept.
///
/// `inflated` says that they are all the priors, and that some are much wider than their columns
/// alone would make them.
pub fn widened(
    regression: Regression<'_>,
    defaults: &[usize],
    inflated: bool,
) -> Result<(Vec<f64>, Option<Mat<f64>>)> {
    let plain = regression.widen_defaults(defaults, None)?;
    let penalty = match &plain.vague {
        Some(vague) if inflated => restraint(regression, vague)?,
        _ => None,
    };
    let Some(penalty) = penalty else { return Ok((plain.factors, None)) };
    let absent =
        Mat::<f64>::zeros(penalty.nrows(), usize::from(!regression.specification.intercept));
    let padded = faer::concat![[absent, penalty]];
    let mut factors = regression.widen_defaults(defaults, Some(padded))?.factors;
    let own = factors.split_off(defaults.len());
    let penalty = Mat::from_fn(own.len(), penalty.ncols(), |i, j| penalty[(i, j)] / own[i]);
    Ok((factors, Some(penalty)))
}

/// The statistics of the rows, each weighted by its leverage.
#[derive(Serialize, Deserialize)]
pub struct ByLeverage(Whitening);

impl Reduction for ByLeverage {
    const NAME: &'static str = "by leverage";

    type Output = Statistics;

    fn of(&self, Partition { rows, .. }: &Partition<'_>, job: &Job) -> Result<Statistics> {
        let leverage = self.0.leverage(rows, |row| rows.weight(row), job)?;
        reweighted(rows, &leverage, self.0.intercept, job)
    }

    fn merge(&self, first: Statistics, second: Statistics) -> Statistics {
        first.merge(&second)
    }
}

/// A penalty that keeps the linear predictor modest wherever the likelihood leaves it free.
///
/// A level that is crossed with a calendar year needs priors that allow thousands, since its two
/// coefficients cancel. If its rows are separated, independent priors would let them not cancel.
/// The linear predictor is measured with each row weighted by its leverage, so that a level counts
/// once however many rows it has.
fn restraint(regression: Regression<'_>, vague: &Estimate) -> Result<Option<Mat<f64>>> {
    let Regression { specification, statistics, job, .. } = regression;
    let Some(vague_root) = &vague.covariance_factor else { return Ok(None) };
    let (intercept, first) = (specification.intercept, usize::from(specification.intercept));
    let dataset = regression.source.dataset().expect("a model with a link has rows");
    let weighted = dataset.reduce(&ByLeverage(Whitening::of(statistics, intercept, job)?), job)?;
    let (fit, columns) =
        (weighted.solve_all(intercept, job)?, Vec::from_iter(0..weighted.predictors()));
    let factor = weighted.design_factor(&fit, &columns, intercept, &vague.model.origin);
    let factor = factor.get(.., 1 - first..);
    let spread = factor * vague_root.subrows(1 - first, factor.ncols());
    let svd = spread.thin_svd().map_err(|_| Error::NotFinite)?;
    let least = UNBOUNDED * (factor.nrows() as f64).sqrt();
    let free = svd.S().column_vector().iter().filter(|&&sd| sd > least).count();
    let mut penalty = svd.U().subcols(0, free).transpose() * factor / PRIOR_WIDTH;
    for (column, prior) in penalty.col_iter_mut().zip(&specification.priors[1 - first..]) {
        if prior.is_known() {
            column.iter_mut().for_each(|entry| *entry = 0.0);
        }
    }
    Ok((free > 0).then_some(penalty))
}
