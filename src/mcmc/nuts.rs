//! The No-U-Turn sampler of nuts-rs, on the whitened density.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use nuts_rs::{
    Chain as _, CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, HasDims, LogpError, Settings,
};

use super::chain::{Chain, Method, Sampler, Tally};
use super::moments::moments;
use crate::density::{LogDensity, Whitening};
use crate::error::{Error, Result};
use crate::runtime::Job;

const WARM_UP: u64 = 150;
pub const USUAL_ACCEPTANCE: f64 = 0.8;
/// Trajectories have up to two to this power of steps.
const DEPTH: u64 = 10;
const TRIAL_DEPTH: u64 = 6;
const TRIAL_WARM_UP: u64 = 80;
pub const TRIAL_DRAWS: usize = 20;
const MAX_CLIMBS: usize = 10;
const MAX_REFITS: usize = 5;

/// The library learns a scale for each whitened variable, and the step size.
pub struct Nuts<'a> {
    density: &'a dyn LogDensity,
    whitening: Whitening,
    warm_up: u64,
    depth: u64,
    /// The higher it is, the shorter the steps.
    pub target_acceptance: f64,
}

impl<'a> Nuts<'a> {
    /// Long trajectories show correlations that `fit` has missed. While trial runs have them, it is
    /// refitted to their draws. The library's own low-rank fit takes minutes on 300 variables.
    pub fn whitened(
        density: &'a dyn LogDensity,
        fit: &Whitening,
        chains: &mut [Chain],
        job: &Job,
    ) -> Result<Self> {
        let size = density.dimension();
        let mut trial = Self::uncorrelated(density, fit, true);
        let mut length = trial.mean_length(chains, TRIAL_DRAWS, job)?;
        // Below about three times the length on a standard Normal, a refit costs more than it saves.
        let cut_off = 0.9 * f64::from(1 << TRIAL_DEPTH);
        let usual = cut_off.min(12.0 * (size as f64).powf(0.25));
        for _ in 0..MAX_REFITS {
            if length < usual {
                break;
            }
            // Draws on the way to the mass would describe the way.
            for _ in 0..MAX_CLIMBS {
                let before: Vec<f64> = chains.iter().map(|chain| chain.log_density).collect();
                length = trial.mean_length(chains, TRIAL_DRAWS, job)?;
                if !chains.iter().zip(before).any(|(chain, before)| chain.has_climbed_from(before))
                {
                    break;
                }
            }
            trial.mean_length(chains, (300 + 8 * size).div_ceil(chains.len()), job)?;
            let (mean, covariance) = moments(&trial.whitening, chains, job)?;
            let whitening = trial.whitening.refitted(&mean, Some(covariance.as_ref()));
            let refitted = Self { whitening, ..trial };
            let shorter = refitted.mean_length(chains, TRIAL_DRAWS, job)?;
            // Trajectories that are cut off show no progress, although there may be some.
            if shorter > 0.8 * length && length < cut_off {
                break;
            }
            (trial, length) = (refitted, shorter);
        }
        Ok(Self { warm_up: WARM_UP, depth: DEPTH, ..trial })
    }

    /// It learns no correlations beyond those of `fit`. A `trial` is short and rough.
    pub fn uncorrelated(density: &'a dyn LogDensity, fit: &Whitening, trial: bool) -> Self {
        let (warm_up, depth) = if trial { (TRIAL_WARM_UP, TRIAL_DEPTH) } else { (WARM_UP, DEPTH) };
        Self {
            density,
            whitening: fit.clone(),
            warm_up,
            depth,
            target_acceptance: USUAL_ACCEPTANCE,
        }
    }

    /// Leaves `draws` in each chain, and gives the steps that each took.
    pub fn mean_length(&self, chains: &mut [Chain], draws: usize, job: &Job) -> Result<f64> {
        chains.iter_mut().for_each(Chain::clear);
        job.begin("warming up", chains.len() * draws);
        job.in_groups(chains, |group| self.advance(group, draws, 1, job))?;
        let steps: usize = chains.iter().map(|chain| chain.tally.evaluations).sum();
        Ok(steps as f64 / (chains.len() * draws) as f64)
    }
}

impl Sampler for Nuts<'_> {
    fn method(&self) -> Method {
        Method::Nuts
    }

    fn thin(&self) -> usize {
        1
    }

    /// Each call has a warm-up of its own, because the library's chains cannot change threads.
    fn advance(&self, chains: &mut [Chain], draws: usize, thin: usize, job: &Job) -> Result<()> {
        for chain in chains {
            let wanted = chain.draws.len() + draws * chain.point.len();
            self.run(chain, draws, thin, job)?;
            // The library gives up where the gradient vanishes. The chain then stands still.
            while chain.draws.len() < wanted {
                chain.keep();
            }
            chain.log_density = self.density.at_each(&chain.point, job)?[0];
        }
        Ok(())
    }
}

impl Nuts<'_> {
    fn run(&self, chain: &mut Chain, draws: usize, thin: usize, job: &Job) -> Result<()> {
        let mut settings =
            DiagNutsSettings { num_tune: self.warm_up, maxdepth: self.depth, ..Default::default() };
        settings.adapt_options.step_size_settings.target_accept = self.target_acceptance;
        let last = RefCell::new(Ok(0.0));
        let warming_up = Cell::new(true);
        let math = CpuMath::new(Whitened { nuts: self, job, last: &last, warming_up: &warming_up });
        let mut sampler = settings
            .new_chain(chain.index as u64, math, &mut chain.random)
            .expect("the settings are valid");
        let mut works = sampler.set_position(&self.whitening.locate(&chain.point)).is_ok();
        for _ in 0..self.warm_up {
            let found = works.then(|| sampler.draw().ok()).flatten();
            works = found.is_some();
            // A run that is extended tunes its steps again, after its first draws.
            if let (Some((z, _)), Some(kept), []) = (found, &mut chain.warm_up, &chain.draws[..]) {
                kept.extend(self.whitening.place(&z));
            }
        }
        warming_up.set(self.depth == TRIAL_DEPTH);
        for step in (1..=draws * thin).take_while(|_| works) {
            let Ok((z, _, stats, progress)) = sampler.expanded_draw() else { break };
            // A trajectory that meets zero density is only cut short, and that biases nothing.
            if progress.diverging && last.borrow().clone()? > f64::NEG_INFINITY {
                chain.diverged.push(chain.draws.len() / chain.point.len());
            }
            chain.tally = chain.tally.plus(Tally {
                steps: 1,
                accepted: stats.adapt.step_size.mean_tree_accept,
                evaluations: progress.num_steps as usize,
            });
            if step % thin == 0 {
                chain.point = self.whitening.place(&z);
                chain.keep();
                job.advance(1);
            }
        }
        last.borrow().clone().map(drop)
    }
}

struct Whitened<'a> {
    nuts: &'a Nuts<'a>,
    job: &'a Job,
    /// The last evaluation. The library would hide an error inside its own.
    last: &'a RefCell<Result<f64>>,
    /// Untuned steps fly to where any arithmetic overflows, so NaN there is no fault of the density.
    warming_up: &'a Cell<bool>,
}

impl LogpError for Error {
    fn is_recoverable(&self) -> bool {
        false
    }
}

impl HasDims for Whitened<'_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        HashMap::from([("unconstrained_parameter".into(), self.dim() as u64)])
    }
}

impl CpuLogpFunc for Whitened<'_> {
    type LogpError = Error;
    type FlowParameters = ();
    type ExpandedVector = Vec<f64>;

    fn dim(&self) -> usize {
        self.nuts.density.dimension()
    }

    fn logp(&mut self, z: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let Nuts { density, whitening, .. } = self.nuts;
        self.last.borrow().clone()?;
        let found =
            self.job.check().and_then(|()| density.with_gradient(&whitening.place(z), self.job));
        if self.warming_up.get() && found == Err(Error::NotANumber) {
            return Ok(f64::NEG_INFINITY);
        }
        let _ = self.last.replace(found.map(|(value, derivatives)| {
            gradient.copy_from_slice(&whitening.pull_back(derivatives));
            value
        }));
        self.last.borrow().clone()
    }

    fn expand_vector<R: rand::Rng + ?Sized>(
        &mut self,
        _: &mut R,
        _: &[f64],
    ) -> std::result::Result<Vec<f64>, CpuMathError> {
        Ok(Vec::new())
    }
}
