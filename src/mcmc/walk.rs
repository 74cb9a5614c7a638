//! Metropolis-Hastings with proposals that start from the chain's state.

use std::ops::Range;

use rand::RngExt;

use super::chain::{Chain, Method, Sampler};
use super::leaps::Leaps;
use crate::density::{LogDensity, Whitening};
use crate::error::Result;
use crate::numeric::dot;
use crate::runtime::{Job, standard_normals};

/// Steps of nearly one length waste none on tiny moves (Yang and Rodríguez, 2013). Nor do they
/// make the rare leaps between modes that would hide how poorly a chain mixes.
const LENGTHS: Range<f64> = 0.6..1.3;
const LEAP_SHARE: f64 = 0.4;

pub trait Proposal: Sync {
    /// A new point, and the logarithm of the density of the way back over that of the way there.
    fn propose(&self, chain: usize, point: &[f64]) -> Result<(Vec<f64>, f64)>;
}

pub enum Moves<'a> {
    /// Steps with about this covariance, times the square of each chain's stride.
    Shaped(Whitening),
    Custom(&'a dyn Proposal),
}

pub struct Walk<'a> {
    pub density: &'a dyn LogDensity,
    pub moves: Moves<'a>,
    /// They take the place of some steps.
    pub leaps: Option<Leaps>,
    pub thin: usize,
}

impl Walk<'_> {
    /// One step of each chain, scored together. It gives their probabilities of moving.
    pub fn step(&self, chains: &mut [Chain], job: &Job) -> Result<Vec<f64>> {
        job.check()?;
        let (size, mut points, mut corrections) =
            (self.density.dimension(), Vec::new(), Vec::new());
        for chain in chains.iter_mut() {
            let (point, log_correction) = match (&self.moves, &self.leaps) {
                (_, Some(leaps)) if chain.random.random_bool(LEAP_SHARE) => {
                    leaps.propose(&chain.point, &mut chain.random)
                }
                (Moves::Shaped(shape), _) => {
                    let mut z = standard_normals(size, 1.0, &mut chain.random);
                    let length = chain.stride * chain.random.random_range(LENGTHS);
                    let factor = length * (size as f64 / dot(&z, &z)).sqrt();
                    z.iter_mut().for_each(|entry| *entry *= factor);
                    (shape.step_from(&chain.point, &z), 0.0)
                }
                (Moves::Custom(proposal), _) => proposal.propose(chain.index, &chain.point)?,
            };
            points.extend(point);
            corrections.push(log_correction);
        }
        let scored = points.chunks(size).zip(self.density.at_each(&points, job)?).zip(corrections);
        let consider = |(chain, ((point, log_density), correction)): (&mut Chain, _)| {
            let uniform = chain.random.random();
            chain.consider(point, log_density, correction, uniform).0
        };
        Ok(chains.iter_mut().zip(scored).map(consider).collect())
    }
}

impl Sampler for Walk<'_> {
    fn method(&self) -> Method {
        match self.moves {
            Moves::Shaped(_) => Method::RandomWalk,
            Moves::Custom(_) => Method::Custom,
        }
    }

    fn thin(&self) -> usize {
        self.thin
    }

    fn advance(&self, chains: &mut [Chain], draws: usize, thin: usize, job: &Job) -> Result<()> {
        for _ in 0..draws {
            for _ in 0..thin {
                self.step(chains, job)?;
            }
            chains.iter_mut().for_each(Chain::keep);
            job.advance(chains.len());
        }
        Ok(())
    }
}
