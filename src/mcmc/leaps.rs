//! Long moves of a random walk, between the modes that a regression's posterior may have.
//!
//! Under heavy-tailed noise, each row of high leverage can give a few coefficients a mode of their
//! own. A leap is one of these moves:
//!
//! - the gap between two earlier draws, or between two known modes;
//! - that gap in one slow variable, with the others following their regression on it, which leaves
//!   out the noise of many variables;
//! - a draw from the Gaussian fit at one of the known modes.
//!
//! A gap is as likely as its negative, so only the last needs a Hastings correction.

use rand::RngExt;
use rand::distr::weighted::WeightedIndex;

use super::heavy_tailed::Radial;
use super::supervisor::Run;
use crate::density::Whitening;
use crate::numeric::dot;
use crate::numeric::log_sum_exp;
use crate::runtime::Random;

const HEAVY_SHARE: f64 = 0.3;

pub struct Leaps {
    /// The earlier draws, end to end.
    points: Vec<f64>,
    /// For each variable, the slopes of them all on it.
    directions: Vec<Vec<f64>>,
    /// Picks a variable, by how slowly it mixed.
    slowness: WeightedIndex<f64>,
    fits: Vec<Whitening>,
    radial: Radial,
}

impl Leaps {
    /// `None` if some variable never moved.
    pub fn after(run: &Run, fits: &[Whitening]) -> Option<Self> {
        let size = run.diagnoses.len();
        let centred: Vec<Vec<f64>> = (0..size)
            .map(|j| {
                let values = run.points[j..].iter().step_by(size);
                let mean = values.clone().sum::<f64>() / values.len() as f64;
                values.map(|value| value - mean).collect()
            })
            .collect();
        let slopes_on = |own: &Vec<f64>| {
            let square = dot(own, own);
            centred.iter().map(|other| dot(own, other) / square).collect::<Vec<_>>()
        };
        let directions: Vec<_> = centred.iter().map(slopes_on).collect();
        let times = run.diagnoses.iter().map(|one| one.ess_bulk.min(one.ess_tail).max(1.0).recip());
        let slowness = WeightedIndex::new(times).ok()?;
        let usable = directions.iter().flatten().all(|slope| slope.is_finite());
        usable.then(|| Self {
            points: run.points.clone(),
            directions,
            slowness,
            fits: fits.to_vec(),
            radial: Radial::new(size, HEAVY_SHARE),
        })
    }

    /// A new point, and the logarithm of the Hastings correction.
    pub fn propose(&self, point: &[f64], random: &mut Random) -> (Vec<f64>, f64) {
        let size = point.len();
        let mut earlier =
            || &self.points[random.random_range(0..self.points.len() / size) * size..];
        let (mut to, mut from) = (earlier(), earlier());
        let [first, second] = [(); 2].map(|()| random.random_range(0..self.fits.len()));
        if first != second && random.random() {
            (to, from) = (self.fits[first].centre(), self.fits[second].centre());
        }
        match random.random_range(0..3) {
            0 => ((0..size).map(|j| point[j] + (to[j] - from[j])).collect(), 0.0),
            1 => {
                let slow = random.sample(&self.slowness);
                let (gap, slopes) = (to[slow] - from[slow], &self.directions[slow]);
                ((0..size).map(|j| point[j] + gap * slopes[j]).collect(), 0.0)
            }
            _ => {
                let new = self.fits[first].place(&self.radial.draw(random));
                let correction = self.log_mixture(point) - self.log_mixture(&new);
                (new, correction)
            }
        }
    }

    /// The density of a draw from the fits, up to a constant.
    fn log_mixture(&self, point: &[f64]) -> f64 {
        let log_density =
            |fit: &Whitening| self.radial.log_density(&fit.locate(point)) - fit.log_volume();
        let terms: Vec<f64> = self.fits.iter().map(log_density).collect();
        log_sum_exp(terms.iter().copied())
    }
}
