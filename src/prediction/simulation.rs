//! Tables of draws by rows: simulated data sets, mean responses and log-likelihoods.

use std::array::from_fn;

use rand::SeedableRng;

use super::{LinearPredictor, Predictive, WIDTH};
use crate::error::Result;
use crate::family::{Given, Weights, padded};
use crate::numeric::mean_and_sd;
use crate::runtime::{Job, Random, blocks_of};

/// The rows are read once for up to this many draws.
const MAX_GROUP: usize = 32;

/// What a table holds.
#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Mean,
    /// Each draw has a random stream of its own, so the threads change nothing.
    Response {
        seed: u64,
    },
    LogLikelihood {
        y: &'a [f64],
    },
}

impl Predictive<'_> {
    /// Fills `table`, which is draws by rows.
    pub fn tabulate(&self, cell: Cell<'_>, table: &mut [f64], job: &Job) -> Result<()> {
        let LinearPredictor::Draws(draws) = &self.linear else {
            unreachable!("a table is of draws")
        };
        let rows = self.rows();
        let trials: Vec<f64> = (0..rows).map(|row| self.trials(row)).collect();
        let (noise, power): (Vec<f64>, Vec<f64>) =
            (0..rows).map(|row| self.weighting(row).into()).unzip();
        let constants: Vec<f64> = match cell {
            Cell::LogLikelihood { y } => (0..rows)
                .map(|row| self.component(0).constant(y[row], trials[row]) - noise[row].ln())
                .collect(),
            _ => Vec::new(),
        };
        let has_precisions = self.choice.weights() == Weights::Precision;
        let group = (draws.count() / 8).clamp(1, MAX_GROUP);
        let mut parts: Vec<&mut [f64]> = table.chunks_mut((group * rows).max(1)).collect();
        job.begin("simulating", draws.count());
        job.each(&mut parts, |index, part| {
            let own = index * group..index * group + part.len() / rows;
            let seed = if let Cell::Response { seed } = cell { seed } else { 0 };
            let mut streams: Vec<Random> = own
                .clone()
                .map(|draw| Random::seed_from_u64(seed.wrapping_add(draw as u64)))
                .collect();
            draws.for_each_block(
                own.clone(),
                0..rows,
                job,
                |draw, block, predictors, mut others| {
                    let (family, random) = (self.component(draw), &mut streams[draw - own.start]);
                    for some in blocks_of(0..block.len(), WIDTH) {
                        let range = block.start + some.start..block.start + some.end;
                        let [trials, noise] =
                            [&trials, &noise].map(|all| padded(&all[range.clone()]));
                        let linear = padded(&predictors[some.clone()]);
                        // Noise that a precision scales is found about zero.
                        let (shift, predictor) = if has_precisions {
                            (&linear, &[0.0; WIDTH])
                        } else {
                            (&[0.0; WIDTH], &linear)
                        };
                        let others = others.of(some);
                        let given = Given { others, trials: &trials, ..Given::at(predictor) };
                        let found: [f64; WIDTH] = match cell {
                            Cell::Mean => {
                                let y =
                                    &from_fn(|k| self.class((range.start + k).min(range.end - 1)));
                                let means = family.means(Given { y, predictor: &linear, ..given });
                                from_fn(|k| trials[k] * means[k])
                            }
                            Cell::Response { .. } => {
                                let values = family.draw(given, range.len(), random);
                                from_fn(|k| shift[k] + noise[k] * values[k])
                            }
                            Cell::LogLikelihood { y } => {
                                let [y, constants, power] =
                                    [y, &constants, &power].map(|all| padded(&all[range.clone()]));
                                let y = &from_fn(|k| (y[k] - shift[k]) / noise[k]);
                                let loss = family.loss(Given { y, ..given });
                                from_fn(|k| power[k] * (constants[k] - loss[k]))
                            }
                        };
                        part[(draw - own.start) * rows..][range.clone()]
                            .copy_from_slice(&found[..range.len()]);
                    }
                },
            )?;
            job.advance(own.len());
            Ok(())
        })
    }
}

/// The mean, standard deviation, skewness, least and greatest value, and share of zeros.
pub fn describe(values: &[f64]) -> [f64; 6] {
    let (count, [mean, sd]) = (values.len() as f64, mean_and_sd(values));
    let inverse = if sd > 0.0 { sd.recip() } else { 0.0 };
    let (mut cubes, mut least, mut greatest, mut zeros) = (0.0, values[0], values[0], 0);
    for &value in values {
        cubes += ((value - mean) * inverse).powi(3);
        least = if value < least { value } else { least };
        greatest = if value > greatest { value } else { greatest };
        zeros += usize::from(value == 0.0);
    }
    [mean, sd, cubes / count, least, greatest, zeros as f64 / count]
}
