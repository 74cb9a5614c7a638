//! The distribution of the mean response, where it is known only by its draws.

use std::array::from_fn;

use super::{Predictive, WIDTH};
use crate::error::Result;
use crate::numeric::special::normal_log_density;
use crate::numeric::{exp_in_place, mean_and_sd, quantile};
use crate::runtime::Job;

/// A Normal's interquartile range, in standard deviations.
const NORMAL_QUARTILES: f64 = 1.349;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    Cdf,
    /// By linear interpolation.
    Quantile,
    /// An end of the shortest interval: the lower for minus its level, and the upper for its level.
    Densest,
    /// A Gaussian kernel estimate.
    LogDensity,
}

impl Question {
    /// The answer for each of `arguments`, about `draws` that lie within `bounds`.
    pub fn answers(self, draws: &mut [f64], bounds: [f64; 2], arguments: &[f64]) -> Vec<f64> {
        if matches!(self, Self::Densest | Self::LogDensity) {
            draws.sort_unstable_by(f64::total_cmp);
        }
        let answer = |&x: &f64| match self {
            Self::Cdf => {
                draws.iter().filter(|&&draw| draw <= x).count() as f64 / draws.len() as f64
            }
            Self::Quantile => quantile(draws, x),
            Self::Densest => shortest(draws, x.abs())[usize::from(x > 0.0)],
            Self::LogDensity => log_density(draws, bounds, x),
        };
        arguments.iter().map(answer).collect()
    }
}

impl Predictive<'_> {
    /// `arguments` and the result are questions by rows.
    pub fn of_means(&self, question: Question, arguments: &[f64], job: &Job) -> Result<Vec<f64>> {
        self.for_each_value(arguments, job, |mixture, asked| {
            let means = mixture.means();
            let by_lane: [Vec<f64>; WIDTH] = from_fn(|lane| {
                let trials = mixture.trials[lane];
                let mut draws: Vec<f64> = means.iter().map(|means| trials * means[lane]).collect();
                let arguments: Vec<f64> = asked.iter().map(|values| values[lane]).collect();
                let support = mixture.support();
                let ends = if support.has_classes() { [0.0, 1.0] } else { support.ends(trials) };
                question.answers(&mut draws, ends, &arguments)
            });
            Ok((0..asked.len()).map(|k| from_fn(|lane| by_lane[lane][k])).collect())
        })
    }
}

fn shortest(sorted: &[f64], level: f64) -> [f64; 2] {
    let steps = (level * (sorted.len() - 1) as f64).ceil() as usize;
    let length = |[low, high]: &[f64; 2]| (high - low).min(f64::INFINITY);
    let intervals = sorted.iter().zip(&sorted[steps..]).map(|(&low, &high)| [low, high]);
    intervals.min_by(|a, b| length(a).total_cmp(&length(b))).expect("there are draws")
}

fn log_density(sorted: &[f64], [low, high]: [f64; 2], x: f64) -> f64 {
    let mut draws: Vec<f64> = sorted.iter().map(|draw| draw.min(1e300)).collect();
    let (count, [_, sd]) = (draws.len() as f64, mean_and_sd(&draws));
    let quartiles = (quantile(&mut draws, 0.75) - quantile(&mut draws, 0.25)) / NORMAL_QUARTILES;
    // Silverman's rule.
    let width = 0.9 * if quartiles > 0.0 { sd.min(quartiles) } else { sd } * count.powf(-0.2);
    if !(low <= x && x <= high && x.is_finite()) || width == 0.0 {
        return if x == sorted[0] && x.is_finite() { f64::INFINITY } else { f64::NEG_INFINITY };
    }
    // Mirror images keep the mass within the bounds.
    let images = [x, 2.0 * low - x, 2.0 * high - x].into_iter().filter(|image| image.is_finite());
    let log_kernels =
        |image: f64| draws.iter().map(move |draw| normal_log_density((image - draw) / width));
    let mut terms: Vec<f64> = images.flat_map(log_kernels).collect();
    let largest = terms.iter().copied().fold(f64::MIN, f64::max);
    terms.iter_mut().for_each(|term| *term -= largest);
    exp_in_place(&mut terms);
    largest + (terms.iter().sum::<f64>() / (width * count)).ln()
}
