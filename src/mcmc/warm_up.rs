//! The random walk's warm-up: windows that grow until one holds enough to trust its covariance.
//!
//! Within a window only the strides adapt. After the last, nothing does.

use faer::Mat;

use super::chain::Chain;
use super::moments::moments;
use super::walk::{Moves, Proposal, Walk};
use crate::density::{LogDensity, Whitening};
use crate::diagnostics::{Diagnosis, diagnose};
use crate::error::Result;
use crate::runtime::Job;

/// The best stride for a Gaussian, times the root of its dimension, and the effective draws that
/// each step then gives, times the dimension (Gelman, Roberts and Gilks, 1996).
const BEST_STRIDE: f64 = 2.38;
const BEST_EFFICIENCY: f64 = 0.3;
const WINDOW_GROWTH: f64 = 1.5;
const LAST_WINDOW: usize = 100;
/// Below this R-hat, the chains are taken to be in one region.
const AGREEMENT: f64 = 1.1;
/// Above this one they are not, if each has this many effective draws of its own.
const DISAGREEMENT: f64 = 1.4;
const RESTING_ESS: f64 = 15.0;
/// Steps between draws, in correlation times.
const SPACING: f64 = 0.4;

pub struct WarmedUp<'a> {
    pub walk: Walk<'a>,
    pub mixing: Mixing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mixing {
    /// The chains came to agree.
    Settled,
    Slow,
    /// Each chain came to rest on its own, and they have not agreed since: there are several modes.
    Apart,
}

/// Learns the covariance of the steps, beginning with those that suit `shape`.
pub fn learn_steps<'a>(
    density: &'a dyn LogDensity,
    shape: &Whitening,
    chains: &mut [Chain],
    job: &Job,
) -> Result<WarmedUp<'a>> {
    let size = density.dimension();
    let best_stride = BEST_STRIDE / (size as f64).sqrt();
    chains.iter_mut().for_each(|chain| chain.stride = best_stride);
    let moves = Moves::Shaped(shape.clone());
    let mut warmed =
        WarmedUp { walk: Walk { density, moves, leaps: None, thin: 1 }, mixing: Mixing::Slow };
    for steps in windows(size) {
        warmed.explore(chains, steps, job)?;
        let Moves::Shaped(shape) = &mut warmed.walk.moves else { unreachable!("made above") };
        // Too few steps say less than the strides do, which keep the covariance from collapsing.
        let worth = (chains.len() * steps) as f64 * BEST_EFFICIENCY / size as f64;
        let strides = chains.iter().map(|chain| (chain.stride / best_stride).ln()).sum::<f64>();
        let implied = (2.0 * strides / chains.len() as f64).exp();
        let (mean, within) = moments(shape, chains, job)?;
        let trust = worth / (worth + size as f64);
        let covariance = Mat::from_fn(size, size, |i, j| {
            trust * within[(i, j)] + (1.0 - trust) * implied * f64::from(i == j)
        });
        *shape = shape.refitted(&mean, Some(covariance.as_ref()));
        chains.iter_mut().for_each(|chain| chain.stride = best_stride);
        if warmed.mixing == Mixing::Settled {
            break;
        }
    }
    job.in_groups(chains, |group| tune(&warmed.walk, group, LAST_WINDOW, LAST_WINDOW, job))?;
    Ok(warmed)
}

/// Runs the user's proposal until the chains agree, which shows how far apart draws should be.
pub fn burn_in<'a>(
    density: &'a dyn LogDensity,
    proposal: &'a dyn Proposal,
    chains: &mut [Chain],
    job: &Job,
) -> Result<WarmedUp<'a>> {
    let walk = Walk { density, moves: Moves::Custom(proposal), leaps: None, thin: 1 };
    let mut warmed = WarmedUp { walk, mixing: Mixing::Slow };
    for steps in windows(density.dimension()) {
        warmed.explore(chains, steps, job)?;
        if warmed.mixing == Mixing::Settled {
            break;
        }
    }
    Ok(warmed)
}

fn windows(size: usize) -> impl Iterator<Item = usize> {
    let longer = |steps: &usize| Some((*steps as f64 * WINDOW_GROWTH) as usize);
    std::iter::successors(Some(30 + 10 * size), longer)
        .take_while(move |&steps| steps <= 3000 + 750 * size)
}

impl WarmedUp<'_> {
    /// Runs one window, whose draws the chains keep.
    fn explore(&mut self, chains: &mut [Chain], steps: usize, job: &Job) -> Result<()> {
        let size = self.walk.density.dimension();
        job.begin("warming up", chains.len() * steps);
        let thin = steps.div_ceil(300 + size);
        job.in_groups(chains, |group| tune(&self.walk, group, steps, thin, job))?;
        let draws: Vec<f64> = chains.iter().flat_map(|chain| chain.draws.iter().copied()).collect();
        let found = diagnose(&draws, chains.len(), size, job)?;
        let ess = found.iter().map(|one| one.ess_bulk).fold(f64::INFINITY, f64::min);
        let r_hat = Diagnosis::worst(&found).0;
        let rests = |chain: &Chain| -> Result<bool> {
            Ok(diagnose(&chain.draws, 1, size, job)?.iter().all(|one| one.ess_bulk >= RESTING_ESS))
        };
        if r_hat < AGREEMENT && ess >= (12 * size).clamp(100, 400) as f64 {
            self.mixing = Mixing::Settled;
        } else if r_hat > DISAGREEMENT
            && chains.iter().try_fold(true, |all, chain| Result::Ok(all && rests(chain)?))?
        {
            self.mixing = Mixing::Apart;
        }
        let time = match self.mixing {
            Mixing::Apart => size as f64 / BEST_EFFICIENCY,
            _ => (chains.len() * steps) as f64 / ess,
        };
        self.walk.thin = ((SPACING * time).ceil() as usize).clamp(1, 30 + 4 * size);
        Ok(())
    }
}

/// Moves each stride towards the best acceptance rate, in steps that shrink (Robbins and Monro).
fn tune(walk: &Walk<'_>, chains: &mut [Chain], steps: usize, thin: usize, job: &Job) -> Result<()> {
    let best_acceptance = 0.234 + 0.1 / walk.density.dimension() as f64;
    chains.iter_mut().for_each(Chain::clear);
    for step in 1..=steps {
        let probabilities = walk.step(chains, job)?;
        for (chain, probability) in chains.iter_mut().zip(probabilities) {
            chain.stride *= ((probability - best_acceptance) / (step as f64 + 4.0).sqrt()).exp();
            if step % thin == 0 {
                chain.keep();
            }
        }
        job.advance(chains.len());
    }
    Ok(())
}
