//! Spreads without the far-out rows, which need not bear on a slope outside least squares.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::spreads::{Design, Spreads, own_spreads};
use super::{FEW_ROWS, rounded_up};
use crate::data::{DesignBlock, Rows};
use crate::error::Result;
use crate::numeric::Runs;
use crate::reduction::{Dataset, Partition, Reduction, reweighted};
use crate::runtime::{BLOCK_ROWS, Job, blocks};
use crate::statistics::Statistics;

/// In a column's usual distances from its median: the root mean square that shows some far-out
/// values, and the distance of those.
const FAR_OUT_SPREAD: f64 = 2.0;
const FAR_OUT: f64 = 8.0;
/// A sample gives the share of the values that differ from the median well enough above this.
const RARE: f64 = 0.45;

/// Of one column's values from their median.
#[derive(Serialize, Deserialize)]
pub struct Distance {
    median: f64,
    /// Nine in ten of the other values keep within it, unless so many are far out that they would
    /// set it.
    usual: f64,
    /// Of those other values among all.
    share: f64,
}

/// Each column's [`Distance`] in the sample.
#[derive(Serialize, Deserialize)]
pub struct Distances;

impl Reduction for Distances {
    const NAME: &'static str = "distances";

    type Output = Vec<Distance>;

    fn sample(&self) -> Option<usize> {
        Some(FEW_ROWS)
    }

    fn of(&self, Partition { rows, .. }: &Partition<'_>, _: &Job) -> Result<Vec<Distance>> {
        let sample = rows.sample(FEW_ROWS);
        let count = sample.len();
        let ranked = |values: &mut [f64], rank: usize| {
            *values.select_nth_unstable_by(rank, f64::total_cmp).1
        };
        let of_column = |column: usize| {
            let mut values: Vec<f64> = sample.iter().map(|&row| rows.x.get(row, column)).collect();
            let median = ranked(&mut values, count / 2);
            values.iter_mut().for_each(|value| *value = (*value - median).abs());
            let others = values.iter().filter(|&&distance| distance != 0.0).count() as f64;
            let [most, half] = [0.1, 0.48].map(|beyond: f64| {
                ranked(&mut values, (count - 1).saturating_sub((beyond * others).ceil() as usize))
            });
            let usual = if half > 0.0 { most.min(FAR_OUT * half) } else { most };
            let usual = if usual > 0.0 { usual } else { f64::INFINITY };
            Distance { median, usual, share: others / count as f64 }
        };
        Ok((0..rows.predictors()).map(of_column).collect())
    }

    fn merge(&self, first: Vec<Distance>, _: Vec<Distance>) -> Vec<Distance> {
        first
    }
}

/// Leaves out each row that is beyond a limit from the median in some column.
#[derive(Clone, Serialize, Deserialize)]
struct Trimming {
    medians: Vec<f64>,
    /// Columns, with their limits.
    limits: Vec<(usize, f64)>,
}

impl Trimming {
    /// Visits the blocks of a span: their predictors less the medians, and their trimmed weights.
    fn visit(
        &self,
        rows: &Rows<'_>,
        span: Range<usize>,
        mut visit: impl FnMut(&mut DesignBlock<'_>, &[f64]),
    ) {
        let mut block = DesignBlock::new(rows.x, &self.medians, span.len().min(BLOCK_ROWS), 0);
        let mut limits = vec![f64::INFINITY; rows.predictors()];
        self.limits.iter().for_each(|&(column, limit)| limits[column] = limit);
        for range in blocks(span) {
            block.read(range.clone());
            let mut weights: Vec<f64> = range.map(|row| rows.weight(row)).collect();
            if !self.limits.is_empty() {
                block.for_each(|row, column, step| {
                    weights[row] = if step.abs() > limits[column] { 0.0 } else { weights[row] };
                });
            }
            visit(&mut block, &weights);
        }
    }
}

/// The statistics of the rows that are not far out.
#[derive(Serialize, Deserialize)]
pub struct Trimmed {
    trimming: Trimming,
    intercept: bool,
}

impl Reduction for Trimmed {
    const NAME: &'static str = "trimmed";

    type Output = Statistics;

    fn of(&self, Partition { rows, .. }: &Partition<'_>, job: &Job) -> Result<Statistics> {
        let mut weights = vec![0.0; rows.count()];
        job.fill(&mut weights, |span, weights| {
            let mut done = 0;
            self.trimming.visit(rows, span, |_, block| {
                weights[done..][..block.len()].copy_from_slice(block);
                done += block.len();
            });
            Ok(())
        })?;
        reweighted(rows, &weights, self.intercept, job)
    }

    fn merge(&self, first: Statistics, second: Statistics) -> Statistics {
        first.merge(&second)
    }
}

/// For each of some columns, the weight of those rows in which it is not at its median.
#[derive(Serialize, Deserialize)]
pub struct WeightOffMedian {
    trimming: Trimming,
    columns: Vec<usize>,
}

impl Reduction for WeightOffMedian {
    const NAME: &'static str = "weight off median";

    type Output = Vec<f64>;

    fn of(&self, Partition { rows, .. }: &Partition<'_>, job: &Job) -> Result<Vec<f64>> {
        let of_span = |span| {
            let mut totals = vec![0.0; rows.predictors()];
            self.trimming.visit(rows, span, |steps, weights| {
                let mut padded = [0.0; BLOCK_ROWS];
                padded[..weights.len()].copy_from_slice(weights);
                steps.for_each(|_, _, step| *step = f64::from(*step != 0.0));
                steps.add_inner_products(&mut totals, &padded, Runs::NONE);
            });
            Ok(self.columns.iter().map(|&column| totals[column]).collect())
        };
        job.reduce(rows.count(), of_span, |a, b| self.merge(a, b))
    }

    fn merge(&self, first: Vec<f64>, second: Vec<f64>) -> Vec<f64> {
        first.iter().zip(second).map(|(a, b)| a + b).collect()
    }
}

impl Design<'_> {
    /// From the `spreads` of all the rows.
    ///
    /// `of_levels` gives a column that is nearly always at one value, such as the indicator of a
    /// rare level, about the spread of its steps from there.
    pub(super) fn resistant(
        &self,
        mut spreads: Spreads,
        statistics: &Statistics,
        dataset: &Dataset<'_>,
        of_levels: bool,
    ) -> Result<Spreads> {
        let mut distances = dataset.reduce(&Distances, self.job)?;
        let medians = distances.iter().map(|distance| distance.median).collect();
        let mut trimming = Trimming { medians, limits: Vec::new() };
        let mut steps = self.steps(statistics, dataset, &trimming, &mut distances)?;
        let mut own = own_spreads(statistics, self.intercept);
        for (j, Distance { usual, .. }) in distances.iter().enumerate() {
            let is_basis = || self.bases.iter().any(|term| term.columns.contains(&j));
            if steps[j] > FAR_OUT_SPREAD * usual && !is_basis() {
                trimming.limits.push((j, FAR_OUT * rounded_up(*usual)));
            }
        }
        if !trimming.limits.is_empty() {
            let trimmed = Trimmed { trimming, intercept: self.intercept };
            let near = dataset.reduce(&trimmed, self.job)?;
            if 2 * near.totals.count > statistics.totals.count {
                let before = std::mem::replace(&mut spreads, self.spreads(&near, None)?);
                for (value, before) in spreads.values.iter_mut().zip(before.values) {
                    *value = if *value > 0.0 { *value } else { before };
                }
                if of_levels {
                    steps = self.steps(&near, dataset, &trimmed.trimming, &mut distances)?;
                    own = own_spreads(&near, self.intercept);
                }
            }
        }
        if of_levels {
            for j in (0..steps.len()).filter(|&j| own[j] > 0.0) {
                spreads.values[j] *=
                    (steps[j] * (1.0 - 2.0 * distances[j].share) / own[j]).max(1.0);
            }
        }
        Ok(spreads)
    }

    /// The root mean square distance of the values that differ from the median. It replaces each
    /// small share in `distances` by that among the rows of the `statistics`.
    fn steps(
        &self,
        statistics: &Statistics,
        dataset: &Dataset<'_>,
        trimming: &Trimming,
        distances: &mut [Distance],
    ) -> Result<Vec<f64>> {
        let (norms, weight) = (statistics.norms(), statistics.totals.weight.hi);
        let columns = (0..distances.len()).filter(|&j| distances[j].share < RARE).collect();
        let rare = WeightOffMedian { trimming: trimming.clone(), columns };
        if !rare.columns.is_empty() {
            for (&j, total) in rare.columns.iter().zip(dataset.reduce(&rare, self.job)?) {
                distances[j].share = total / weight;
            }
        }
        let step = |(j, &Distance { median, share, .. }): (usize, &Distance)| {
            let about_median = (norms[j] / weight.sqrt()).hypot(statistics.mean[j].hi - median);
            if share > 0.0 { about_median / share.sqrt() } else { 0.0 }
        };
        Ok(distances.iter().enumerate().map(step).collect())
    }
}
