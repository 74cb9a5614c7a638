//! Whether chains have converged, and how much their draws are worth.
//!
//! R-hat and the effective sizes follow Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021),
//! "Rank-normalization, folding, and localization".

mod autocorrelation;
mod batch_means;
mod pareto;
mod ranks;
mod weights;

pub use batch_means::{BatchMeans, Summary};
pub use weights::{Weights, leave_one_out};

use autocorrelation::Halves;
use ranks::{Ranking, Scores};

use crate::error::Result;
use crate::runtime::Job;

/// Each half of a chain needs a variance.
const MIN_DRAWS: usize = 4;
const TAIL: f64 = 0.05;

/// Of one variable. A frozen chain gives an infinite R-hat, and effective sizes of zero.
#[derive(Clone, Copy, Debug)]
pub struct Diagnosis {
    pub r_hat: f64,
    pub ess_bulk: f64,
    pub ess_tail: f64,
    pub mcse_mean: f64,
    pub mcse_sd: f64,
}

impl Diagnosis {
    const FAILED: Self = Self {
        r_hat: f64::INFINITY,
        ess_bulk: 0.0,
        ess_tail: 0.0,
        mcse_mean: f64::INFINITY,
        mcse_sd: f64::INFINITY,
    };

    /// The largest R-hat, and the least effective size of either kind.
    pub fn worst(all: &[Self]) -> (f64, f64) {
        all.iter().fold((0.0, f64::INFINITY), |(r_hat, ess), one| {
            (one.r_hat.max(r_hat), one.ess_bulk.min(one.ess_tail).min(ess))
        })
    }
}

/// Diagnoses each variable of `draws`, which are ordered by chain, draw and variable.
pub fn diagnose(
    draws: &[f64],
    chains: usize,
    variables: usize,
    job: &Job,
) -> Result<Vec<Diagnosis>> {
    let length = draws.len() / (chains * variables);
    let mut found: Vec<_> = (0..variables).map(|j| (j, Diagnosis::FAILED)).collect();
    if length >= MIN_DRAWS {
        let halves = Halves::new(chains, length);
        let scores = Scores::new(halves.total());
        job.in_groups(&mut found, |group| {
            for (j, diagnosis) in group {
                job.check()?;
                let values: Vec<f64> = draws[*j..].iter().step_by(variables).copied().collect();
                let frozen = |chain: &[f64]| chain.iter().all(|&value| value == chain[0]);
                if values.iter().all(|v| v.is_finite()) && !values.chunks(length).any(frozen) {
                    *diagnosis = diagnose_one(values, &halves, &scores);
                }
            }
            Ok(())
        })?;
    }
    Ok(found.into_iter().map(|(_, diagnosis)| diagnosis).collect())
}

fn diagnose_one(mut values: Vec<f64>, halves: &Halves, scores: &Scores) -> Diagnosis {
    let split = halves.split(&values);
    let ranking = Ranking::of(&split);
    let bulk = ranking.scores(scores);
    // Of a variable with two values, the folded ones can all be equal, and `max` skips that NaN.
    let r_hat = halves.r_hat(&bulk).max(halves.r_hat(&ranking.folded().scores(scores)));
    let below = |probability: f64| {
        let bound = crate::numeric::quantile(&mut values, probability);
        halves.effective_size(&split.iter().map(|&v| f64::from(v <= bound)).collect::<Vec<_>>())
    };
    let [low, high] = [TAIL, 1.0 - TAIL].map(below);

    // In units of the largest deviation, fourth powers stay in range.
    let count = values.len() as f64;
    let mean = split[0] + values.iter().map(|value| (value - split[0]) / count).sum::<f64>();
    let unit = values.iter().fold(0.0, |most: f64, value| most.max((value - mean).abs()));
    let scaled =
        |values: &[f64]| -> Vec<f64> { values.iter().map(|v| (v - mean) / unit).collect() };
    let squared = |values: Vec<f64>| -> Vec<f64> { values.into_iter().map(|v| v * v).collect() };
    let squares = squared(scaled(&values));
    let variance = squares.iter().sum::<f64>() / count;
    let of_squares = squares.iter().map(|square| (square - variance).powi(2)).sum::<f64>() / count;
    let [for_mean, for_square] =
        [scaled(&split), squared(scaled(&split))].map(|values| halves.effective_size(&values));
    Diagnosis {
        r_hat: if r_hat.is_nan() { f64::INFINITY } else { r_hat },
        ess_bulk: halves.effective_size(&bulk),
        ess_tail: low.min(high),
        mcse_mean: unit * (variance * count / (count - 1.0) / for_mean).sqrt(),
        mcse_sd: unit * (of_squares / for_square / variance / 4.0).sqrt(),
    }
}
