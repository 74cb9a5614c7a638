//! Mixtures, hidden Markov models and factor analysis, by EM, variational Bayes and Gibbs sampling.
//!
//! All three methods alternate the same two halves. A pass over the rows sums the statistics that
//! the complete data would have, and conjugate formulas turn those into new parameters.

mod anderson;
mod blocks;
mod chains;
mod climb;
mod conjugate;
pub mod factors;
mod prediction;
mod search;
pub mod states;
mod summary;

pub use blocks::{Blocks, Observations};
pub use chains::{approximate_draws, sample};
pub use climb::Climb;
pub use conjugate::{InverseWishart, Simplex};
pub use prediction::{Predictions, Wanted, predict};
pub use search::{Found, SearchOptions, search};
pub use summary::ColumnSummary;

use crate::error::Result;
use crate::runtime::{Job, Random};

/// All of a model's parameters, end to end.
pub type Point = Vec<f64>;

/// What a step does with each conditional distribution.
pub enum Step<'a> {
    /// EM: it takes the mode.
    Mode,
    /// Variational Bayes: it keeps the whole, and the point holds its parameters.
    Variational,
    /// Gibbs sampling.
    Draw(&'a mut Random),
}

impl Step<'_> {
    fn random(&mut self) -> Option<&mut Random> {
        match self {
            Self::Draw(random) => Some(random),
            _ => None,
        }
    }
}

pub trait LatentModel: Sync {
    /// How many rows there are, with their frequencies.
    fn rows(&self) -> f64;

    /// About how many multiplications a step takes.
    fn cost(&self) -> usize;

    /// How many random starts a search makes by default.
    fn usual_starts(&self) -> usize;

    /// The objective at `point`, and the next point. The objective is the log-likelihood plus any
    /// log prior, or the evidence lower bound, and means nothing in a draw. `None` if either point
    /// is degenerate.
    fn step(&self, point: &[f64], step: Step<'_>, job: &Job) -> Result<Option<(f64, Point)>>;

    /// A random point to climb from. Starts of different `index` are of different kinds.
    fn start(&self, index: usize, random: &mut Random) -> Point;

    /// A random point that shares most of a maximum, and may climb to another.
    fn neighbour(&self, point: &[f64], index: usize, random: &mut Random) -> Point;

    /// A maximum of a sample, without the certainties that other rows may contradict.
    fn loosened(&self, point: &[f64]) -> Point {
        point.to_vec()
    }

    /// Whether the point owes its likelihood to a chance alignment of a few rows.
    fn is_spurious(&self, _point: &[f64]) -> bool {
        false
    }

    /// The point in coordinates that have no units, and of which any values make a point.
    fn coordinates(&self, point: &[f64]) -> Vec<f64>;

    /// The inverse of that.
    fn at(&self, coordinates: &[f64]) -> Point;

    /// One draw from the variational approximation that a point stands for.
    fn draw_near(&self, point: &[f64], random: &mut Random) -> Point;

    /// What users see of some points, end to end. Each is first brought as near to `pivot` as the
    /// model's symmetries allow.
    fn report(&self, points: &[Point], pivot: &[f64], job: &Job) -> Result<Vec<f64>>;
}
