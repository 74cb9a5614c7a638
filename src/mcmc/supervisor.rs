//! Runs a sampler, judges its draws, and extends the run within a budget if they fall short.

use super::chain::{Chain, Method, Sampler, Tally};
use super::missed_modes::MissedModeCheck;
use super::pilot::MAX_SHAPE;
use crate::density::LogDensity;
use crate::diagnostics::{Diagnosis, Weights, diagnose};
use crate::error::Result;
use crate::runtime::Job;

pub const MAX_R_HAT: f64 = 1.01;
pub const MIN_ESS: f64 = 400.0;
/// Of the draws kept, so that thinning a run does not excuse its divergences.
const MAX_DIVERGENT_SHARE: f64 = 1e-3;
const MAX_EDGE_SHARE: f64 = 2.5e-3;

/// Chains that are still this far apart after an extension are not going to meet.
pub const HOPELESS_R_HAT: f64 = 1.3;
/// No extension takes a run beyond this many evaluations for each draw of the usual length.
const EVALUATIONS_FOR_EACH_DRAW: usize = 500;
/// Shorter chains may fail for their length alone, however far apart their draws are.
pub const USUAL_DRAWS: usize = 1000;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub chains: usize,
    pub draws: usize,
    pub seed: u64,
    /// Whether chains shorter than usual may keep more draws than were asked for.
    pub may_lengthen: bool,
    /// Whether the density is known to have walls that sharpen far out. NUTS's trajectories end on
    /// them as divergences, which then show no funnel.
    pub has_walls: bool,
    pub keeps_warm_up: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// R-hat or an effective size falls short.
    Unmixed,
    /// The same, with too few draws for any sampler to pass.
    TooShort,
    Divergent,
    MissedTails,
    /// Draws reach the end of float64's range or precision.
    AtEdge,
    /// The draws leave out a mode where some chain has been.
    MissedMode,
}

impl Fault {
    /// From the worst R-hat and effective size of so many draws, and their divergences.
    pub fn of_chains((r_hat, ess): (f64, f64), count: usize, divergences: usize) -> Option<Self> {
        let is_unmixed = r_hat > MAX_R_HAT || ess < MIN_ESS;
        if is_unmixed && (count as f64) < 2.0 * MIN_ESS {
            Some(Self::TooShort)
        } else if divergences as f64 > MAX_DIVERGENT_SHARE * count as f64 {
            Some(Self::Divergent)
        } else {
            is_unmixed.then_some(Self::Unmixed)
        }
    }
}

pub struct Run {
    pub method: Method,
    /// By chain, draw and variable, as the density takes them.
    pub points: Vec<f64>,
    /// The same, as the density reports them.
    pub draws: Vec<f64>,
    /// For each chain, what it kept of its warm-up, as the density reports it.
    pub warm_up: Vec<Vec<f64>>,
    pub thin: usize,
    pub diagnoses: Vec<Diagnosis>,
    pub tally: Tally,
    /// For each divergence, the position of its draw among those of all the chains.
    pub diverged: Vec<usize>,
    /// The tail shape of the importance weights. NaN unless the proposals were independent.
    pub pareto_k: f64,
    pub fault: Option<Fault>,
}

pub struct Supervisor<'a> {
    pub density: &'a dyn LogDensity,
    pub chains: Vec<Chain>,
    options: Options,
    mode_check: MissedModeCheck,
}

impl<'a> Supervisor<'a> {
    pub fn new(density: &'a dyn LogDensity, chains: Vec<Chain>, options: Options) -> Self {
        Self { density, chains, options, mode_check: MissedModeCheck::default() }
    }

    /// Notes where the chains are. The draws must cover any of these places that is a mode.
    pub fn mark(&mut self) {
        self.mode_check.mark(&self.chains);
    }

    /// Samples from where the chains are, for up to `budget` times the sampler's first length.
    pub fn attempt(&mut self, sampler: &dyn Sampler, budget: usize, job: &Job) -> Result<Run> {
        self.chains.iter_mut().for_each(Chain::clear);
        let (size, count) = (self.density.dimension(), self.chains.len());
        let (mut draws, mut thin) = (self.options.draws, sampler.thin());
        loop {
            let more = draws - self.chains[0].draws.len() / size;
            job.begin("sampling", count * more);
            job.in_groups(&mut self.chains, |group| sampler.advance(group, more, thin, job))?;
            let run = self.judge(sampler.method(), thin, job)?;
            let ((r_hat, ess), total) = (Diagnosis::worst(&run.diagnoses), (count * draws) as f64);
            let short = run.fault == Some(Fault::TooShort);
            if !short && run.fault != Some(Fault::Unmixed) {
                return Ok(run);
            }
            if self.options.may_lengthen && draws < USUAL_DRAWS && (short || ess > total / 2.0) {
                draws = (2 * draws).max(USUAL_DRAWS.div_ceil(count)).min(USUAL_DRAWS);
                continue;
            }
            let growth = thin / sampler.thin();
            let factor = if ess > MIN_ESS || 4 * growth > budget { 2 } else { 4 };
            if short
                || growth * factor > budget
                || (growth > 1 && r_hat > HOPELESS_R_HAT)
                || run.tally.evaluations * factor
                    > EVALUATIONS_FOR_EACH_DRAW * count * draws.max(USUAL_DRAWS)
            {
                return Ok(run);
            }
            // The earlier draws stay, thinned, so that chains that disagreed have to mix to pass.
            thin *= factor;
            for chain in &mut self.chains {
                let kept = chain.draws.chunks(size).skip(factor - 1).step_by(factor);
                chain.draws = kept.flatten().copied().collect();
                chain.diverged.iter_mut().for_each(|draw| *draw /= factor);
            }
        }
    }

    fn judge(&self, method: Method, thin: usize, job: &Job) -> Result<Run> {
        let (size, chains) = (self.density.dimension(), &self.chains);
        let points = chains.iter().map(|chain| &chain.draws[..]).collect::<Vec<_>>().concat();
        let reported = self.density.reported();
        let mut draws = vec![0.0; points.len() / size * reported];
        job.in_groups(
            &mut Vec::from_iter(draws.chunks_mut(reported).zip(points.chunks(size))),
            |group| {
                for (draw, point) in group {
                    job.check()?;
                    draw.copy_from_slice(&self.density.report(point));
                }
                Ok(())
            },
        )?;
        job.begin("diagnostics", 0);
        let diagnoses = diagnose(&draws, chains.len(), reported, job)?;
        let tally = chains.iter().fold(Tally::default(), |sum, chain| sum.plus(chain.tally));
        let length = chains[0].draws.len() / size;
        let diverged: Vec<usize> = (chains.iter())
            .flat_map(|chain| chain.diverged.iter().map(|draw| chain.index * length + draw))
            .collect();
        let log_weights =
            chains.iter().map(|chain| &chain.log_weights[..]).collect::<Vec<_>>().concat();
        let weights = Weights::from_logs(&log_weights);
        let count = points.len() / size;
        let at_edge = points.chunks(size).filter(|point| self.density.is_at_edge(point)).count();
        let divergences = if self.options.has_walls { 0 } else { diverged.len() };
        let fault = match Fault::of_chains(Diagnosis::worst(&diagnoses), count, divergences) {
            Some(Fault::TooShort) => Some(Fault::TooShort),
            _ if at_edge as f64 > MAX_EDGE_SHARE * count as f64 => Some(Fault::AtEdge),
            Some(Fault::Divergent) => Some(Fault::Divergent),
            _ if weights.are_heavy(MAX_SHAPE) => Some(Fault::MissedTails),
            None => self
                .mode_check
                .finds_missed_mode(self.density, chains, job)?
                .then_some(Fault::MissedMode),
            unmixed => unmixed,
        };
        let report =
            |kept: &Vec<f64>| kept.chunks(size).flat_map(|z| self.density.report(z)).collect();
        Ok(Run {
            method,
            points,
            draws,
            warm_up: chains.iter().flat_map(|chain| &chain.warm_up).map(report).collect(),
            thin,
            diagnoses,
            tally,
            diverged,
            pareto_k: weights.shape(),
            fault,
        })
    }
}
