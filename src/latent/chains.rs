//! Gibbs chains, which run on until their draws pass the usual checks, and variational draws.

use super::{LatentModel, Point, Step};
use crate::diagnostics::{Diagnosis, diagnose};
use crate::error::Result;
use crate::mcmc::{Fault, HOPELESS_R_HAT, MIN_ESS, Method, Options, Run, Tally, USUAL_DRAWS};
use crate::runtime::{Job, Random, stream};

/// Chains begin at modes, and so have only to spread out.
const WARM_UP: usize = 100;
/// No run is extended beyond the first, nor beyond both of the others.
const MAX_THIN: usize = 1024;
const MAX_COST: f64 = 4e11;
const AFFORDABLE_THIN: usize = 16;
/// Chains that are still far apart when thinned this much are not going to meet.
const PATIENT_THIN: usize = 64;

struct Chain {
    random: Random,
    point: Point,
    draws: Vec<Point>,
}

impl Chain {
    fn advance(&mut self, model: &dyn LatentModel, steps: usize, job: &Job) -> Result<()> {
        for _ in 0..steps {
            job.check()?;
            // Only rounding makes a draw degenerate, and the chain then stays for a step.
            if let Some((_, next)) = model.step(&self.point, Step::Draw(&mut self.random), job)? {
                self.point = next;
            }
        }
        Ok(())
    }
}

/// The chains begin at the `modes` in turn, so they pass only if they move among those. The run's
/// draws are whole reports, of which the `checked` entries are diagnosed.
pub fn sample(
    model: &dyn LatentModel,
    modes: &[Point],
    checked: &[usize],
    options: Options,
    job: &Job,
) -> Result<Run> {
    let begin = |index: usize| Chain {
        random: stream(options.seed, 1 + index),
        point: modes[index % modes.len()].clone(),
        draws: Vec::new(),
    };
    let mut chains = Vec::from_iter((0..options.chains).map(begin));
    job.begin("warming up", 0);
    job.each(&mut chains, |_, chain| chain.advance(model, WARM_UP, job))?;
    let (mut length, mut thin) = (options.draws, 1);
    loop {
        let stage = if thin == 1 { "sampling" } else { "not yet mixed, so sampling for longer" };
        job.begin(stage, options.chains * (length - chains[0].draws.len()));
        job.each(&mut chains, |_, chain| {
            while chain.draws.len() < length {
                chain.advance(model, thin, job)?;
                chain.draws.push(chain.point.clone());
                job.advance(1);
            }
            Ok(())
        })?;
        let points = Vec::from_iter(chains.iter_mut().flat_map(|chain| chain.draws.drain(..)));
        let mut run = judged(model, &points, &modes[0], checked, options.chains, job)?;
        let (r_hat, ess) = Diagnosis::worst(&run.diagnoses);
        (run.thin, run.fault) = (thin, Fault::of_chains((r_hat, ess), points.len(), 0));
        let is_short = options.may_lengthen && length < USUAL_DRAWS;
        let factor = match ess {
            _ if is_short => 1,
            ess if ess > MIN_ESS || 4 * thin > MAX_THIN => 2,
            _ => 4,
        };
        let cost = (thin * factor * points.len()) as f64 * model.cost() as f64;
        let is_hopeless = thin >= PATIENT_THIN && r_hat > HOPELESS_R_HAT;
        let is_spent =
            thin * factor > MAX_THIN || (thin * factor > AFFORDABLE_THIN && cost > MAX_COST);
        let may_go_on =
            is_short || (run.fault == Some(Fault::Unmixed) && !is_hopeless && !is_spent);
        if run.fault.is_none() || !may_go_on {
            return Ok(run);
        }
        // The earlier draws stay, thinned, so that chains that disagreed have to mix to pass.
        for (chain, draws) in chains.iter_mut().zip(points.chunks(length)) {
            chain.draws.extend(draws.iter().skip(factor - 1).step_by(factor).cloned());
        }
        (length, thin) = (if is_short { USUAL_DRAWS } else { length }, thin * factor);
    }
}

/// Independent draws from the variational approximation at `point`, in the form of [`sample`]'s.
pub fn approximate_draws(
    model: &dyn LatentModel,
    point: &[f64],
    checked: &[usize],
    options: Options,
    job: &Job,
) -> Result<Run> {
    let mut chains = vec![Vec::new(); options.chains];
    job.each(&mut chains, |index, draws| {
        let mut random = stream(options.seed, 1 + index);
        for _ in 0..options.draws {
            job.check()?;
            draws.push(model.draw_near(point, &mut random));
        }
        Ok(())
    })?;
    let points = Vec::from_iter(chains.into_iter().flatten());
    Ok(Run {
        method: Method::Exact,
        ..judged(model, &points, point, checked, options.chains, job)?
    })
}

fn judged(
    model: &dyn LatentModel,
    points: &[Point],
    pivot: &[f64],
    checked: &[usize],
    chains: usize,
    job: &Job,
) -> Result<Run> {
    job.begin("diagnostics", 0);
    let draws = model.report(points, pivot, job)?;
    let reports = draws.chunks(draws.len() / points.len());
    let table = Vec::from_iter(reports.flat_map(|draw| checked.iter().map(|&j| draw[j])));
    Ok(Run {
        warm_up: Vec::new(),
        method: Method::Gibbs,
        points: Vec::new(),
        diagnoses: diagnose(&table, chains, checked.len(), job)?,
        draws,
        thin: 1,
        tally: Tally { steps: points.len(), accepted: points.len() as f64, evaluations: 0 },
        diverged: Vec::new(),
        pareto_k: f64::NAN,
        fault: None,
    })
}
