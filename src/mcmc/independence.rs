//! Metropolis-Hastings with independent proposals (Tierney, 1994).
//!
//! Proposals do not depend on the chain's state, so a whole batch is scored in one call, and the
//! accept steps run afterwards.

use rand::RngExt;

use super::chain::{Chain, Method, Sampler};
use super::heavy_tailed::HeavyTailed;
use crate::density::LogDensity;
use crate::error::Result;
use crate::runtime::Job;

/// Of one chain at once: enough to make a pass over the rows cheap beside its arithmetic.
pub const BATCH: usize = 512;
/// Draws' worth of steps that a chain takes from its start before any are kept.
const WARM_UP_DRAWS: usize = 20;
/// Of one chain: more would not show the tail any better.
const MAX_WEIGHTS: usize = 1 << 15;

pub struct Independence<'a> {
    pub density: &'a dyn LogDensity,
    pub proposal: HeavyTailed,
    pub thin: usize,
    /// The steps of each chain that are scored at once. It changes no draw.
    pub batch: usize,
}

impl Independence<'_> {
    pub fn warm_up(&self, chains: &mut [Chain], job: &Job) -> Result<()> {
        job.begin("warming up", chains.len() * WARM_UP_DRAWS);
        job.in_groups(chains, |group| self.advance(group, WARM_UP_DRAWS, self.thin, job))
    }
}

impl Sampler for Independence<'_> {
    fn method(&self) -> Method {
        Method::Independence
    }

    fn thin(&self) -> usize {
        self.thin
    }

    fn advance(&self, chains: &mut [Chain], draws: usize, thin: usize, job: &Job) -> Result<()> {
        let (HeavyTailed { fit, radial }, size) = (&self.proposal, self.density.dimension());
        let mut log_proposals: Vec<f64> =
            chains.iter().map(|chain| radial.log_density(&fit.locate(&chain.point))).collect();
        for first in (0..draws * thin).step_by(self.batch) {
            let steps = first..(first + self.batch).min(draws * thin);
            let (mut points, mut chances) = (Vec::new(), Vec::new());
            for chain in chains.iter_mut() {
                for _ in steps.clone() {
                    job.check()?;
                    let z = radial.draw(&mut chain.random);
                    points.extend(fit.place(&z));
                    chances.push((radial.log_density(&z), chain.random.random()));
                }
            }
            let log_densities = self.density.in_bulk(&points, job)?;
            let mut scored = points.chunks(size).zip(log_densities).zip(chances);
            for (chain, here) in chains.iter_mut().zip(&mut log_proposals) {
                for (step, ((point, log_density), (there, uniform))) in
                    steps.clone().zip(&mut scored)
                {
                    if chain.consider(point, log_density, *here - there, uniform).1 {
                        *here = there;
                    }
                    if chain.log_weights.len() < MAX_WEIGHTS {
                        chain.log_weights.push(log_density - there);
                    }
                    if (step + 1) % thin == 0 {
                        chain.keep();
                    }
                }
            }
            job.advance(chains.len() * (steps.end / thin - steps.start / thin));
        }
        Ok(())
    }
}
