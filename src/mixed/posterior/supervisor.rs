//! Runs chains that move everything, and spaces their draws further apart if they fall short.

use super::Sampled;
use super::model::Model;
use super::record::{Record, Recorder};
use crate::error::Result;
use crate::mcmc::{Fault, HOPELESS_R_HAT, MIN_ESS, Method, Options, Run, Tally, USUAL_DRAWS};
use crate::runtime::Job;

const MAX_THIN: usize = 16;
/// No longer run may take more than this many evaluations for each draw.
const MAX_EVALUATIONS: usize = 1500;

pub trait Kernel: Sync {
    type Chain: Send;
    const METHOD: Method;

    fn model(&self) -> &Model<'_>;

    /// It also says whether the step diverged.
    fn step(&self, chain: &mut Self::Chain, job: &Job) -> Result<(Tally, bool)>;

    fn record(&self, chain: &Self::Chain, recorder: &mut Recorder<'_>);
}

fn attempt<K: Kernel>(
    kernel: &K,
    chains: &mut [K::Chain],
    (draws, thin): (usize, usize),
    job: &Job,
) -> Result<Sampled> {
    let mut chains =
        Vec::from_iter(chains.iter_mut().map(|chain| (chain, Tally::default(), Vec::new())));
    job.begin("sampling", chains.len() * draws);
    let (record, parameters) = Record::of(
        kernel.model(),
        (&mut chains, draws),
        job,
        |(chain, tally, diverged), recorder| {
            for draw in 0..draws {
                for _ in 0..thin {
                    let (step, has_diverged) = kernel.step(chain, job)?;
                    *tally = tally.plus(step);
                    diverged.extend(has_diverged.then_some(draw));
                }
                kernel.record(chain, recorder);
                job.advance(1);
            }
            Ok(())
        },
    )?;
    let (diagnoses, mut tally, mut diverged) =
        (record.diagnose(&parameters, &[], job)?, Tally::default(), Vec::new());
    for (index, (_, own, places)) in chains.into_iter().enumerate() {
        tally = tally.plus(own);
        diverged.extend(places.iter().map(|draw| index * draws + draw));
    }
    let fault = Fault::of_chains(record.worst(&diagnoses), record.intercepts.len(), diverged.len());
    let run = Run {
        warm_up: Vec::new(),
        method: K::METHOD,
        points: Vec::new(),
        draws: parameters,
        thin,
        diagnoses,
        tally,
        diverged,
        pareto_k: f64::NAN,
        fault,
    };
    Ok(Sampled { run, record, is_marginal: false })
}

/// Each run goes on from where the last ended, so chains that disagreed have to mix to pass.
pub fn supervise<K: Kernel>(
    kernel: &K,
    chains: &mut [K::Chain],
    options: Options,
    job: &Job,
) -> Result<Sampled> {
    let (mut draws, mut thin) = (options.draws, 1);
    loop {
        let found = attempt(kernel, chains, (draws, thin), job)?;
        let ((r_hat, ess), Run { fault, tally, .. }) =
            (found.record.worst(&found.run.diagnoses), &found.run);
        let is_short =
            matches!(fault, Some(Fault::TooShort | Fault::Unmixed)) && draws < USUAL_DRAWS;
        if is_short && options.may_lengthen {
            draws = (2 * draws).max(USUAL_DRAWS.div_ceil(chains.len())).min(USUAL_DRAWS);
            continue;
        }
        let factor = if ess > MIN_ESS || 4 * thin > MAX_THIN { 2 } else { 4 };
        let is_costly =
            tally.evaluations * factor > MAX_EVALUATIONS * chains.len() * draws.max(USUAL_DRAWS);
        if *fault != Some(Fault::Unmixed)
            || thin * factor > MAX_THIN
            || is_costly
            || (thin > 1 && r_hat > HOPELESS_R_HAT)
        {
            return Ok(found);
        }
        thin *= factor;
    }
}
