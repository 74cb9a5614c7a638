//! One chain's state, and what every sampler does with it.

use crate::error::Result;
use crate::runtime::{Job, Random};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Independence,
    RandomWalk,
    /// Metropolis-Hastings with the user's proposal.
    Custom,
    Nuts,
    Gibbs,
    /// Independent draws, which need no chain.
    Exact,
}

pub trait Sampler: Sync {
    fn method(&self) -> Method;

    /// How many steps apart draws should be, to be worth about half an independent one.
    fn thin(&self) -> usize;

    /// Keeps `draws` more in each chain, `thin` steps apart. Each chain uses only its own stream.
    fn advance(&self, chains: &mut [Chain], draws: usize, thin: usize, job: &Job) -> Result<()>;
}

/// Counts since the warm-up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub steps: usize,
    /// For NUTS, the sum of the trajectories' mean acceptance probabilities.
    pub accepted: f64,
    pub evaluations: usize,
}

impl Tally {
    pub fn plus(self, other: Self) -> Self {
        Self {
            steps: self.steps + other.steps,
            accepted: self.accepted + other.accepted,
            evaluations: self.evaluations + other.evaluations,
        }
    }
}

pub struct Chain {
    pub index: usize,
    pub random: Random,
    pub point: Vec<f64>,
    pub log_density: f64,
    /// The random walk's multiple of its proposal.
    pub stride: f64,
    /// The draws, end to end.
    pub draws: Vec<f64>,
    /// For each trajectory that diverged, the position among the draws of the next one kept.
    pub diverged: Vec<usize>,
    /// Of independent proposals: the logarithms of their importance weights.
    pub log_weights: Vec<f64>,
    pub tally: Tally,
    /// Where it was before those draws, end to end, if that is wanted.
    pub warm_up: Option<Vec<f64>>,
}

impl Chain {
    pub fn new(index: usize, random: Random, point: Vec<f64>, log_density: f64) -> Self {
        let (draws, diverged, log_weights, tally, warm_up) = Default::default();
        let stride = 1.0;
        Self {
            index,
            random,
            point,
            log_density,
            stride,
            draws,
            diverged,
            log_weights,
            tally,
            warm_up,
        }
    }

    /// Adds where it is to its warm-up.
    pub fn note(&mut self) {
        self.warm_up.iter_mut().for_each(|kept| kept.extend(&self.point));
    }

    /// Begins its counts again. Any draws so far become part of its warm-up.
    pub fn clear(&mut self) {
        self.warm_up.iter_mut().for_each(|kept| kept.extend(&self.draws));
        (self.draws, self.diverged, self.log_weights, self.tally) = Default::default();
    }

    /// Whether the log density has risen from `earlier` by more than it would vary at rest.
    pub fn has_climbed_from(&self, earlier: f64) -> bool {
        self.log_density > earlier + 10.0 + 4.0 * (self.point.len() as f64).sqrt()
    }

    pub fn keep(&mut self) {
        self.draws.extend(&self.point);
    }

    /// The Metropolis-Hastings step. `log_correction` is for the proposal's asymmetry, and
    /// `uniform` decides. It gives the probability of a move, and whether there was one.
    pub fn consider(
        &mut self,
        point: &[f64],
        log_density: f64,
        log_correction: f64,
        uniform: f64,
    ) -> (f64, bool) {
        let log_ratio = log_density - self.log_density + log_correction;
        let probability = if log_ratio.is_nan() { 0.0 } else { log_ratio.min(0.0).exp() };
        let moves = uniform < probability;
        if moves {
            self.point.copy_from_slice(point);
            self.log_density = log_density;
        }
        let step = Tally { steps: 1, accepted: moves.into(), evaluations: 1 };
        self.tally = self.tally.plus(step);
        (probability, moves)
    }
}
