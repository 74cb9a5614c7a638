//! The priors that the data set. `docs/reference/priors.md` gives their rules.

mod resistant;
mod spreads;
mod widening;

use faer::Col;
pub use resistant::{Distances, Trimmed, WeightOffMedian};
use serde::{Deserialize, Serialize};
pub use spreads::{BasisTerm, Design, Inverse, own_spreads};
pub use widening::{ByLeverage, widened};

use crate::error::Result;
use crate::reduction::{Dataset, Partition, Reduction};
use crate::regression::PRIOR_WIDTH;
use crate::runtime::Job;
use crate::statistics::Statistics;

/// Medians and ties come from up to this many rows.
const FEW_ROWS: usize = 255;
/// Beyond this inflation, independent priors allow immodest linear predictors.
const MAX_INFLATION: f64 = 3.0;

/// What the linear predictor is measured in.
#[derive(Clone, Copy)]
pub enum Response {
    /// The response's own units, in which it has this spread.
    Additive { spread: f64 },
    /// Those of a link, where this is about the best value for all the rows.
    Linked { level: f64 },
}

pub struct Defaults {
    /// The predictors' values at which the intercept's prior applies.
    pub origin: Vec<f64>,
    /// The centre and the scale of a Normal for the intercept, and then for each coefficient.
    /// A constant column has no spread to scale by. Flat, it is left out until it varies.
    pub normals: Vec<Option<(f64, f64)>>,
    /// Whether some are much wider than their columns alone would make them.
    pub inflated: bool,
}

/// Before any widening. Least squares goes without the `dataset`, and any other fit needs it.
pub fn defaults(
    design: Design<'_>,
    statistics: &Statistics,
    mut inverse: Option<Inverse>,
    dataset: Option<&Dataset<'_>>,
    response: Response,
) -> Result<Defaults> {
    let (columns, is_linked) =
        (statistics.predictors(), matches!(response, Response::Linked { .. }));
    let (level, unit) = match response {
        Response::Additive { spread } => (statistics.means()[columns].hi, spread),
        Response::Linked { level } => (level, 1.0),
    };
    let mut centres = Col::zeros(columns);
    if is_linked && !design.intercept {
        // The coefficients whose linear predictor is nearest to the level in every row.
        let root = &design.inverse(statistics, &mut inverse)?.root;
        let means = Col::from_fn(columns, |j| statistics.mean[j].hi);
        centres = root * (root.transpose() * means) * statistics.totals.weight.hi * level;
    }
    let mut spreads = design.spreads(statistics, inverse)?;
    if let Some(dataset) = dataset {
        spreads = design.resistant(spreads, statistics, dataset, is_linked)?;
    }
    let width = PRIOR_WIDTH * unit;
    let slopes = spreads.values.iter().zip(centres.iter());
    let slopes = slopes.map(|(&spread, &centre)| (spread > 0.0).then(|| (centre, width / spread)));
    Ok(Defaults {
        normals: std::iter::once(design.intercept.then_some((level, width)))
            .chain(slopes)
            .collect(),
        origin: spreads.means,
        inflated: spreads.inflation > MAX_INFLATION,
    })
}

/// The unit of a scale's default prior. Where weights are `precisions`, sigma is the noise at weight
/// one, so it follows their units.
pub fn noise_unit(statistics: &Statistics, intercept: bool, precisions: bool) -> f64 {
    let totals = statistics.totals;
    let weight = if precisions { totals.weight.hi / totals.count as f64 } else { 1.0 };
    own_spreads(statistics, intercept)[statistics.predictors()] * weight.sqrt()
}

/// The share of the sample that has the commonest response, if any two have the same.
#[derive(Serialize, Deserialize)]
pub struct Ties;

impl Reduction for Ties {
    const NAME: &'static str = "ties";

    type Output = f64;

    fn sample(&self) -> Option<usize> {
        Some(FEW_ROWS)
    }

    fn of(&self, Partition { rows, .. }: &Partition<'_>, _: &Job) -> Result<f64> {
        let response = |row: usize| rows.value(row, rows.predictors());
        let mut values: Vec<f64> = rows.sample(FEW_ROWS).into_iter().map(response).collect();
        values.sort_unstable_by(f64::total_cmp);
        let most = values.chunk_by(|a, b| a == b).map(<[f64]>::len).max().unwrap_or(0);
        Ok(if most > 1 { most as f64 / values.len() as f64 } else { 0.0 })
    }

    fn merge(&self, first: f64, _: f64) -> f64 {
        first
    }
}

/// The lower bound that ties put on the default prior of degrees of freedom, if they are many.
///
/// If a share `t` of the responses are equal, sigma collapses at any df below `t / (1 - t)`.
pub fn least_freedom(dataset: &Dataset<'_>, job: &Job) -> Result<Option<f64>> {
    let tied = dataset.reduce(&Ties, job)?;
    Ok((0.2 < tied && tied <= 2.0 / 3.0).then(|| rounded_up(2.0 * tied / (1.0 - tied))))
}

/// To a power of two, which hardly depends on which rows were sampled.
fn rounded_up(value: f64) -> f64 {
    value.log2().ceil().exp2()
}
