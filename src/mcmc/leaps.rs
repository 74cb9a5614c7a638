//! Long moves of a random walk, learnt from the draws of a run that mixed poorly.
//!
//! Under heavy-tailed noise, each row of high leverage can give a few coefficients a mode of their
//! own. A leap moves one slow variable by the gap between two of its earlier draws, and the others
//! along their regression on it. The gap is as likely as its negative, so leaps are symmetric.

use rand::RngExt;
use rand::distr::weighted::WeightedIndex;

use super::supervisor::Run;
use crate::numeric::dot;
use crate::runtime::Random;

pub struct Leaps {
    /// The earlier draws, end to end.
    points: Vec<f64>,
    /// For each variable, the slopes of them all on it.
    directions: Vec<Vec<f64>>,
    /// Picks a variable, by how slowly it mixed.
    slowness: WeightedIndex<f64>,
}

impl Leaps {
    /// `None` if some variable never moved.
    pub fn after(run: &Run) -> Option<Self> {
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
        usable.then(|| Self { points: run.points.clone(), directions, slowness })
    }

    pub fn propose(&self, point: &[f64], random: &mut Random) -> Vec<f64> {
        let (size, variable) = (point.len(), random.sample(&self.slowness));
        let mut earlier =
            || self.points[random.random_range(0..self.points.len() / size) * size + variable];
        let gap = earlier() - earlier();
        point.iter().zip(&self.directions[variable]).map(|(at, slope)| at + gap * slope).collect()
    }
}
