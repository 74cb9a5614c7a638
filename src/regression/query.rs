//! All that a regression asks of its rows. Partitions answer where they are, and their answers are
//! joined, so that rows in memory are just the case of one partition.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::{Specification, default_priors, heavy_tails};
use crate::data::{Block, Linear, Matrix, OwnedRows, Rows};
use crate::error::Result;
use crate::family::{
    Choice, Family, Fitted, Given, Kind, Start, WIDTH, WithFamily, censoring, component,
};
use crate::likelihood::{Likelihood, Partitioned, Pass, Standardisation};
use crate::numeric::{Double, Runs, log_sum_exp, quantile};
use crate::reduction::{Ask, Dataset, Partition, Reduction, reduce_remote};
use crate::runtime::{Job, blocks_of};

/// Starting values come from up to this many rows.
pub const SAMPLED_ROWS: usize = 2001;
/// A typical row, from up to this many.
const FEW_ROWS: usize = 31;

#[derive(Serialize, Deserialize)]
pub enum Query {
    Pass {
        kind: Kind,
        units: Standardisation,
        pass: Pass,
        points: Vec<f64>,
    },
    /// The weighted sums of the responses, of the trials and of their offsets, and the logarithm of
    /// the sum of the exposures.
    Totals {
        has_trials: bool,
    },
    /// The weight of each of so many classes.
    Classes(usize),
    /// The weights of the rows that are at least their response, and at most.
    Censored,
    /// The weight of the rows with a response above zero, and of those with one short of its trials.
    Outcomes,
    /// The weight of the rows in which each of these columns is not zero.
    NonZero(Vec<usize>),
    /// So many of the largest weights.
    LargestWeights(usize),
    /// The sum of the log density's constants, and the log-likelihood if every row had its own best
    /// mean.
    Constants {
        choice: Choice,
        auxiliaries: Vec<f64>,
    },
    OfSample(SampleQuery),
}

/// What a sample of the rows can answer.
#[derive(Serialize, Deserialize)]
pub enum SampleQuery {
    /// For each predictor: its lower quartile, median and upper quartile, each one of its values.
    Quartiles,
    Totals {
        has_trials: bool,
    },
    /// The response's centre, its usual distance from there, and the largest offset.
    ResponseScales {
        intercept: bool,
    },
    /// How far a fit lies above each row.
    Excess(Linear),
    /// The family's [`Start`]s about a fit, end to end.
    AuxiliaryStarts(Choice, Linear),
    /// Rough fits through some of the rows, end to end.
    RoughFits(heavy_tails::Subsets),
    /// One if the priors at these positions leave every parameter to the likelihood.
    PriorsGiveWay(Specification, Vec<usize>),
}

/// Asks partitions that are elsewhere.
pub struct Remote<'a> {
    pub ask: Ask<'a>,
    /// How many rows they hold, whether those count or not.
    pub length: usize,
}

#[allow(clippy::large_enum_variant, reason = "a call has just one")]
pub enum Source<'a> {
    /// A Gaussian model needs only its statistics.
    Absent,
    Memory {
        rows: Rows<'a>,
        sample: OnceLock<OwnedRows>,
    },
    Partitions(Remote<'a>),
}

impl Partitioned for Remote<'_> {
    fn pass(&self, likelihood: &Likelihood<'_>, pass: Pass, points: &[f64]) -> Result<Vec<Double>> {
        let (kind, units) = (likelihood.kind, likelihood.units.clone());
        reduce_remote(self.ask, &Query::Pass { kind, units, pass, points: points.to_vec() })
    }
}

impl<'a> Source<'a> {
    pub fn of(rows: Rows<'a>) -> Self {
        Self::Memory { rows, sample: OnceLock::new() }
    }

    /// For other reductions than queries.
    pub fn dataset(&self) -> Option<Dataset<'a>> {
        match self {
            Self::Absent => None,
            Self::Memory { rows, .. } => Some(Dataset::Memory(Partition::of(*rows))),
            Self::Partitions(remote) => Some(Dataset::Partitions(remote.ask)),
        }
    }

    pub fn length(&self) -> usize {
        match self {
            Self::Absent => 0,
            Self::Memory { rows, .. } => rows.count(),
            Self::Partitions(remote) => remote.length,
        }
    }

    pub fn likelihood<'b>(
        &'b self,
        kind: Kind,
        units: &'b Standardisation,
    ) -> Option<Likelihood<'b>> {
        let (rows, partitioned) = match self {
            Self::Absent => return None,
            Self::Memory { rows, .. } => (*rows, None),
            Self::Partitions(remote) => {
                let [x, y] = [units.predictors(), 1].map(Matrix::without_rows);
                (Rows::new(x, y), Some(remote as &dyn Partitioned))
            }
        };
        Some(Likelihood { kind, rows, units, statistics: None, partitioned })
    }

    pub fn ask(&self, query: &Query, job: &Job) -> Result<Vec<Double>> {
        match (self, query) {
            (Self::Absent, _) => unreachable!("only a Gaussian model goes without rows"),
            (Self::Partitions(remote), _) => reduce_remote(remote.ask, query),
            (Self::Memory { rows, .. }, Query::OfSample(SampleQuery::Quartiles)) => {
                query.answer(rows, job)
            }
            (Self::Memory { rows, sample }, Query::OfSample(_)) => query
                .answer(&sample.get_or_init(|| rows.take(&rows.sample(SAMPLED_ROWS))).view(), job),
            (Self::Memory { rows, .. }, _) => query.answer(rows, job),
        }
    }
}

fn doubles(values: impl IntoIterator<Item = f64>) -> Vec<Double> {
    values.into_iter().map(Double::from).collect()
}

impl Query {
    /// Of one partition or, for [`Self::OfSample`], of the sample.
    fn answer(&self, rows: &Rows<'_>, job: &Job) -> Result<Vec<Double>> {
        let weight_where = |test: &dyn Fn(usize) -> bool| -> f64 {
            rows.counted().filter(|&row| test(row)).map(|row| rows.weight(row)).sum()
        };
        Ok(match self {
            Self::Pass { kind, units, pass, points } => {
                let source = Source::of(*rows);
                source
                    .likelihood(*kind, units)
                    .expect("there are rows")
                    .share(*pass, points, job)?
            }
            Self::Totals { has_trials } => doubles(totals(rows, *has_trials)),
            Self::Classes(count) => {
                let mut totals = vec![0.0; *count];
                rows.counted()
                    .for_each(|row| totals[rows.y.get(row, 0) as usize] += rows.weight(row));
                doubles(totals)
            }
            Self::Censored => doubles(
                [1.0, -1.0]
                    .map(|sign| weight_where(&|row| censoring::side(rows.trials_of(row)) == sign)),
            ),
            Self::Outcomes => doubles([
                weight_where(&|row| rows.y.get(row, 0) > 0.0),
                weight_where(&|row| rows.y.get(row, 0) != rows.trials_of(row)),
            ]),
            Self::NonZero(columns) => {
                let zeros = vec![0.0; rows.predictors()];
                let (mut block, mut totals) = (Block::new(rows, &zeros, 0), zeros.clone());
                for range in blocks_of(0..rows.count(), rows.x.block_rows()) {
                    job.check()?;
                    block.read(rows, range);
                    block.design.for_each(|_, _, value| *value = f64::from(*value != 0.0));
                    block.design.add_inner_products(&mut totals, block.side.weights(), Runs::NONE);
                }
                doubles(columns.iter().map(|&j| totals[j]))
            }
            Self::LargestWeights(count) => {
                largest(doubles(rows.counted().map(|row| rows.single_weight(row))), *count)
            }
            Self::Constants { choice, auxiliaries } => {
                doubles(constants(*choice, auxiliaries, rows, job)?)
            }
            Self::OfSample(query) => query.answer(rows, job)?,
        })
    }
}

impl Reduction for Query {
    const NAME: &'static str = "query";

    type Output = Vec<Double>;

    fn sample(&self) -> Option<usize> {
        matches!(self, Self::OfSample(_)).then_some(SAMPLED_ROWS)
    }

    fn of(&self, partition: &Partition<'_>, job: &Job) -> Result<Vec<Double>> {
        self.answer(&partition.rows, job)
    }

    fn merge(&self, first: Vec<Double>, second: Vec<Double>) -> Vec<Double> {
        let (left, right) = (&first[..], &second[..]);
        match self {
            Self::Pass { pass, .. } => pass.join(left, right),
            Self::LargestWeights(count) => largest([left, right].concat(), *count),
            Self::Totals { .. } => {
                let mut sums = Pass::Losses.join(left, right);
                sums[3] = log_sum_exp([left[3].hi, right[3].hi].into_iter()).into();
                sums
            }
            _ => Pass::Losses.join(left, right),
        }
    }
}

impl SampleQuery {
    fn answer(&self, rows: &Rows<'_>, job: &Job) -> Result<Vec<Double>> {
        let (count, response) = (rows.count(), rows.predictors());
        let excess = |coefficients: &Linear, y: Option<Matrix<'_>>| -> Result<Vec<f64>> {
            let mut values = vec![0.0; count];
            coefficients.evaluate(&rows.x, rows.offset, y, &mut values, job).map(|()| values)
        };
        Ok(match self {
            Self::Quartiles => {
                let few = rows.sample(FEW_ROWS);
                doubles((0..rows.predictors()).flat_map(|column| {
                    let mut values: Vec<f64> =
                        few.iter().map(|&row| rows.x.get(row, column)).collect();
                    values.sort_unstable_by(f64::total_cmp);
                    [1, 2, 3].map(|quarter| values[quarter * few.len() / 4])
                }))
            }
            Self::Totals { has_trials } => doubles(totals(rows, *has_trials)),
            Self::ResponseScales { intercept } => {
                let mut values: Vec<f64> =
                    (0..count).map(|row| rows.value(row, response)).collect();
                let centre = if *intercept { quantile(&mut values, 0.5) } else { 0.0 };
                values.iter_mut().for_each(|value| *value = (*value - centre).abs());
                let (median, total) = (quantile(&mut values, 0.5), values.iter().sum::<f64>());
                let offset = (0..count).map(|row| rows.offset_of(row).abs()).fold(0.0, f64::max);
                doubles([centre, if median > 0.0 { median } else { total / count as f64 }, offset])
            }
            Self::Excess(coefficients) => doubles(excess(coefficients, Some(rows.y))?),
            Self::AuxiliaryStarts(choice, coefficients) => {
                struct Starts(Vec<Fitted>);

                impl WithFamily for Starts {
                    type Output = Vec<Start>;

                    fn with<F: Family>(self) -> Vec<Start> {
                        F::start(&self.0)
                    }
                }

                let fitted = |(row, predictor): (usize, f64)| Fitted {
                    y: rows.y.get(row, 0),
                    mean: choice.link().mean(predictor.min(300.0)),
                };
                let fitted =
                    excess(coefficients, None)?.into_iter().enumerate().map(fitted).collect();
                let starts = choice.family.with(Starts(fitted));
                doubles(starts.iter().flat_map(|start| [start.value, start.low, start.high]))
            }
            Self::RoughFits(subsets) => subsets.fits(rows, job)?,
            Self::PriorsGiveWay(specification, defaults) => {
                doubles([default_priors::give_way(specification, defaults, rows, job)?.into()])
            }
        })
    }
}

fn largest(mut values: Vec<Double>, count: usize) -> Vec<Double> {
    if count < values.len() {
        values.select_nth_unstable_by(count, |a, b| b.hi.total_cmp(&a.hi));
        values.truncate(count);
    }
    values
}

fn totals(rows: &Rows<'_>, has_trials: bool) -> [f64; 4] {
    let rows = Rows { trials: rows.trials.filter(|_| has_trials), ..*rows };
    let top = rows.counted().map(|row| rows.offset_of(row)).fold(f64::MIN, f64::max);
    let [mut responses, mut trials, mut offsets, mut exposure] = [0.0; 4];
    for row in rows.counted() {
        let (weight, offset) = (rows.weight(row), rows.offset_of(row));
        responses += weight * rows.y.get(row, 0);
        trials += weight * rows.trials_of(row);
        offsets += weight * rows.trials_of(row) * offset;
        exposure += weight * (offset - top).exp();
    }
    [responses, trials, offsets, top + exposure.ln()]
}

fn constants(choice: Choice, auxiliaries: &[f64], rows: &Rows<'_>, job: &Job) -> Result<[f64; 2]> {
    let family = component(choice, auxiliaries);
    let of_span = |span| {
        let [mut constant, mut loss] = [0.0; 2];
        for range in blocks_of(span, WIDTH) {
            let row = |lane: usize| (range.start + lane).min(range.end - 1);
            let y = &std::array::from_fn(|lane| rows.y.get(row(lane), 0));
            let trials = &std::array::from_fn(|lane| rows.trials_of(row(lane)));
            // A response on an end of its range is fitted in the limit.
            let best = |lane: usize| match (choice.link().forward)(
                y[lane] / if choice.censored { 1.0 } else { trials[lane] },
            ) {
                predictor if predictor.is_infinite() => 1e300f64.copysign(predictor),
                predictor => predictor,
            };
            // With auxiliaries that vary, rows of their own means say nothing of those.
            let losses = match choice.varied {
                0 => family.loss(Given { y, trials, ..Given::at(&std::array::from_fn(best)) }),
                _ => [f64::NAN; WIDTH],
            };
            for (lane, row) in range.clone().enumerate().filter(|&(_, row)| rows.weight(row) != 0.0)
            {
                constant += rows.weight(row) * family.constant(y[lane], trials[lane]);
                if !choice.censored || censoring::side(trials[lane]) == 0.0 {
                    loss += rows.weight(row) * losses[lane];
                }
            }
        }
        Ok([constant, constant - loss])
    };
    job.reduce(rows.count(), of_span, |[a, b], [c, d]| [a + c, b + d])
}
