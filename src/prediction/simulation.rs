//! Tables of draws by rows: simulated data sets, mean responses and log-likelihoods.

use rand::SeedableRng;

use super::component::Given;
use super::{LinearPredictor, Predictive, WIDTH};
use crate::error::Result;
use crate::numeric::mean_and_sd;
use crate::runtime::{Job, Random};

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
        let (rows, family) =
            (self.rows(), |draw: usize| &self.components[draw.min(self.components.len() - 1)]);
        let trials: Vec<f64> = (0..rows).map(|row| self.trials(row)).collect();
        let (noise, power): (Vec<f64>, Vec<f64>) =
            (0..rows).map(|row| self.weighting(row).into()).unzip();
        let constants: Vec<f64> = match cell {
            Cell::LogLikelihood { y } => (0..rows)
                .map(|row| family(0).constant(y[row], trials[row]) - noise[row].ln())
                .collect(),
            _ => Vec::new(),
        };
        let is_identity = self.choice.link().is_identity();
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
            draws.for_each_block(own.clone(), 0..rows, job, |draw, range, predictors| {
                let output = &mut part[(draw - own.start) * rows..][range.clone()];
                let (trials, noise) = (&trials[range.clone()], &noise[range.clone()]);
                let random = &mut streams[draw - own.start];
                match cell {
                    Cell::Mean => {
                        (self.choice.link().inverse)(predictors);
                        let ratio = family(draw).mean_ratio();
                        (0..output.len())
                            .for_each(|k| output[k] = ratio * trials[k] * predictors[k]);
                    }
                    Cell::Response { .. } if is_identity => {
                        output.fill(0.0);
                        family(draw).draw(output, trials, random);
                        (0..output.len())
                            .for_each(|k| output[k] = predictors[k] + noise[k] * output[k]);
                    }
                    Cell::Response { .. } => {
                        (self.choice.link().inverse)(predictors);
                        family(draw).draw(predictors, trials, random);
                        output.copy_from_slice(predictors);
                    }
                    Cell::LogLikelihood { y } => {
                        output.copy_from_slice(&y[range.clone()]);
                        if is_identity {
                            (0..output.len())
                                .for_each(|k| output[k] = (output[k] - predictors[k]) / noise[k]);
                            predictors.fill(0.0);
                        }
                        for (k, output) in output.chunks_mut(WIDTH).enumerate() {
                            let [y, predictor, trials] =
                                [&*output, &predictors[k * WIDTH..], &trials[k * WIDTH..]]
                                    .map(padded);
                            let loss = family(draw).loss(Given {
                                y: &y,
                                predictor: &predictor,
                                trials: &trials,
                            });
                            output.copy_from_slice(&loss[..output.len()]);
                        }
                        let terms = constants[range.clone()].iter().zip(&power[range]);
                        for (value, (constant, power)) in output.iter_mut().zip(terms) {
                            *value = power * (constant - *value);
                        }
                    }
                }
            })?;
            job.advance(own.len());
            Ok(())
        })
    }
}

fn padded(values: &[f64]) -> [f64; WIDTH] {
    match values.first_chunk() {
        Some(whole) => *whole,
        None => std::array::from_fn(|lane| values[lane.min(values.len() - 1)]),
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
