//! The random walk's warm-up: windows that grow until one holds enough to trust its covariance.
//!
//! Within a window only the strides adapt. After the last, nothing does.

use faer::Mat;

use super::chain::Chain;
use super::walk::{Moves, Proposal, Walk};
use crate::density::{LogDensity, Whitening};
use crate::diagnostics::{Diagnosis, diagnose};
use crate::error::Result;
use crate::numeric::difference;
use crate::runtime::Job;

/// The best stride for a Gaussian, times the root of its dimension, and the effective draws that
/// each step then gives, times the dimension (Gelman, Roberts and Gilks, 1996).
const BEST_STRIDE: f64 = 2.38;
const BEST_EFFICIENCY: f64 = 0.3;
const WINDOW_GROWTH: f64 = 1.5;
const LAST_WINDOW: usize = 100;
/// Below this R-hat, the chains are taken to be in one region.
const AGREEMENT: f64 = 1.1;
/// Steps between draws, in correlation times.
const SPACING: f64 = 0.4;

pub struct WarmedUp<'a> {
    pub walk: Walk<'a>,
    /// Whether the chains came to agree.
    pub settled: bool,
}

/// Learns Gaussian steps, beginning with those that suit `shape`.
pub fn learn_steps<'a>(
    density: &'a dyn LogDensity,
    shape: &Whitening,
    chains: &mut [Chain],
    job: &Job,
) -> Result<WarmedUp<'a>> {
    let size = density.dimension();
    let best_stride = BEST_STRIDE / (size as f64).sqrt();
    chains.iter_mut().for_each(|chain| chain.stride = best_stride);
    let moves = Moves::Gaussian(shape.clone());
    let mut warmed = WarmedUp { walk: Walk { density, moves, thin: 1 }, settled: false };
    for steps in windows(size) {
        let draws = warmed.explore(chains, steps, job)?;
        let Moves::Gaussian(shape) = &mut warmed.walk.moves else { unreachable!("made above") };
        // Too few steps say less than the strides do, which keep the covariance from collapsing.
        let worth = (chains.len() * steps) as f64 * BEST_EFFICIENCY / size as f64;
        let strides = chains.iter().map(|chain| (chain.stride / best_stride).ln()).sum::<f64>();
        let implied = (2.0 * strides / chains.len() as f64).exp();
        let (mean, within) = moments(shape, &draws, chains.len(), job)?;
        let trust = worth / (worth + size as f64);
        let covariance = Mat::from_fn(size, size, |i, j| {
            trust * within[(i, j)] + (1.0 - trust) * implied * f64::from(i == j)
        });
        *shape = shape.refitted(&mean, Some(covariance.as_ref()));
        chains.iter_mut().for_each(|chain| chain.stride = best_stride);
        if warmed.settled {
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
) -> Result<Walk<'a>> {
    let walk = Walk { density, moves: Moves::Custom(proposal), thin: 1 };
    let mut warmed = WarmedUp { walk, settled: false };
    for steps in windows(density.dimension()) {
        warmed.explore(chains, steps, job)?;
        if warmed.settled {
            break;
        }
    }
    Ok(warmed.walk)
}

fn windows(size: usize) -> impl Iterator<Item = usize> {
    let longer = |steps: &usize| Some((*steps as f64 * WINDOW_GROWTH) as usize);
    std::iter::successors(Some(30 + 10 * size), longer)
        .take_while(move |&steps| steps <= 3000 + 750 * size)
}

impl WarmedUp<'_> {
    /// Runs one window, and gives its draws.
    fn explore(&mut self, chains: &mut [Chain], steps: usize, job: &Job) -> Result<Vec<f64>> {
        let size = self.walk.density.dimension();
        job.begin("warming up", chains.len() * steps);
        let thin = steps.div_ceil(300 + size);
        job.in_groups(chains, |group| tune(&self.walk, group, steps, thin, job))?;
        let draws: Vec<f64> = chains.iter().flat_map(|chain| chain.kept.iter().copied()).collect();
        let found = diagnose(&draws, chains.len(), size, job)?;
        let ess = found.iter().map(|one| one.ess_bulk).fold(f64::INFINITY, f64::min);
        let spacing = (SPACING * (chains.len() * steps) as f64 / ess).ceil() as usize;
        self.walk.thin = spacing.clamp(1, 30 + 4 * size);
        self.settled =
            Diagnosis::worst(&found).0 < AGREEMENT && ess >= (12 * size).clamp(100, 400) as f64;
        Ok(draws)
    }
}

/// Moves each stride towards the best acceptance rate, in steps that shrink (Robbins and Monro).
fn tune(walk: &Walk<'_>, chains: &mut [Chain], steps: usize, thin: usize, job: &Job) -> Result<()> {
    let best_acceptance = 0.234 + 0.206 / walk.density.dimension() as f64;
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

/// The whitened draws' mean, and their covariance within chains. Leaving out the spread between
/// chains keeps steps local, so that chains in separate modes go on disagreeing.
fn moments(
    shape: &Whitening,
    draws: &[f64],
    chains: usize,
    job: &Job,
) -> Result<(Vec<f64>, Mat<f64>)> {
    let size = shape.centre().len();
    let count = draws.len() / size;
    let (mut mean, mut centred) = (vec![0.0; size], Vec::with_capacity(draws.len()));
    for chain in draws.chunks(draws.len() / chains) {
        let locate = |point| job.check().map(|()| shape.locate(point));
        let points = chain.chunks(size).map(locate).collect::<Result<Vec<_>>>()?;
        let own: Vec<f64> = (0..size)
            .map(|j| points.iter().map(|z| z[j]).sum::<f64>() / points.len() as f64)
            .collect();
        mean.iter_mut().zip(&own).for_each(|(mean, own)| *mean += own / chains as f64);
        centred.extend(points.iter().flat_map(|z| difference(z, &own)));
    }
    let centred = Mat::from_fn(size, count, |i, j| centred[j * size + i] / (count as f64).sqrt());
    Ok((mean, job.abandonable(count * size * size, move || &centred * centred.transpose())?))
}
