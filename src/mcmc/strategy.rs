//! Which sampler runs first, and which takes over when one fails.

use super::chain::{Chain, Sampler};
use super::independence::{BATCH, Independence};
use super::initial_scales::initial_scales;
use super::leaps::Leaps;
use super::nuts::{Nuts, TRIAL_DRAWS};
use super::pilot::{FEW_VARIABLES, Pilot};
use super::recentre::recentred;
use super::supervisor::{Fault, Options, Run, Supervisor};
use super::walk::{Moves, Proposal};
use super::warm_up::{Mixing, WarmedUp, burn_in, learn_steps};
use crate::density::{LogDensity, Transform, Transformed, Whitening};
use crate::error::{Error, Result};
use crate::runtime::{Job, Random, standard_normals, stream};

/// How many times its first length a run may take: with another sampler to follow, and without.
const SHORT_BUDGET: usize = 4;
const FULL_BUDGET: usize = 16;
pub const CAUTIOUS_ACCEPTANCES: [f64; 2] = [0.95, 0.99];
/// Beyond this many variables, a random walk is too slow to take over from NUTS.
const MAX_WALKED_VARIABLES: usize = 30;
/// With leaps, it is beyond this many.
const MAX_LEAPING_VARIABLES: usize = 100;
const LEAPING_RUNS: usize = 2;
/// Chains start this many of the fit's standard deviations apart.
const DISPERSION: f64 = 2.0;
const MAX_START_TRIALS: usize = 60;
/// In interquartile ranges, the distance from the median to the 99.5% quantile is 1.9 for a Normal,
/// 3.3 for a Laplace, 3.8 for Student's t with 3 degrees of freedom, and 32 for a Cauchy.
const HEAVY_REACH: f64 = 3.5;
/// 32 MB of proposals.
const MAX_VALUES_IN_A_CALL: usize = 1 << 22;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    Auto,
    /// Either form of Metropolis-Hastings.
    Metropolis,
    Independence,
    /// Independent proposals, for a density whose every call is costly however few its points.
    InFewCalls,
    RandomWalk,
    Nuts,
}

/// Samples a density that has a gradient, given a Gaussian fit at each mode, the largest first.
///
/// Unless proposals from that fit are excellent, `transported` has the first turn at each sampler.
/// It gives a run only if that is final.
pub fn sample_near(
    density: &dyn LogDensity,
    fits: &[Whitening],
    transported: &dyn Fn(Choice) -> Result<Option<Run>>,
    choice: Choice,
    options: Options,
    job: &Job,
) -> Result<Run> {
    let centres: Vec<_> = fits.iter().map(|fit| fit.centre().to_vec()).collect();
    let (mut supervisor, mut random) = begin(density, &centres, options, job)?;
    if fits.len() > 1 {
        supervisor.mark();
    }
    disperse(&mut supervisor, fits, job)?;
    let fit = &fits[0];
    let forced = matches!(choice, Choice::Independence | Choice::InFewCalls);
    let transported = |choice| if fits.len() == 1 { transported(choice) } else { Ok(None) };
    if forced || (fits.len() == 1 && matches!(choice, Choice::Auto | Choice::Metropolis)) {
        let mut run_pilot = || Pilot::run(density, fit, &mut random, job);
        let pilot = (density.dimension() <= FEW_VARIABLES).then(&mut run_pilot).transpose()?;
        let is_excellent = pilot.as_ref().is_some_and(Pilot::is_excellent);
        if !is_excellent && let Some(run) = transported(choice)? {
            return Ok(run);
        }
        let run = independence(&mut supervisor, pilot.map_or_else(run_pilot, Ok)?, choice, job)?;
        let has_failed = !run.as_ref().is_some_and(is_final);
        if is_excellent
            && has_failed
            && let Some(run) = transported(choice)?
        {
            return Ok(run);
        }
        if let Some(run) = run.filter(|_| forced || !has_failed) {
            return Ok(run);
        }
    }
    if matches!(choice, Choice::Auto | Choice::Nuts)
        && let Some(run) = transported(Choice::Nuts)?
    {
        return Ok(run);
    }
    match choice {
        Choice::Auto => {
            let run = nuts(&mut supervisor, fit, SHORT_BUDGET, job)?;
            leap_after(run, &mut supervisor, fits, job)
        }
        Choice::Nuts => nuts(&mut supervisor, fit, FULL_BUDGET, job),
        _ => random_walk(&mut supervisor, fit, job),
    }
}

/// Samples a density that a [transport](crate::density::Transport) has brought near to `fit`.
/// It uses NUTS if that is the `choice`, and otherwise independent proposals.
/// `None` if that fails, and the density is better sampled as it was.
pub fn sample_transported(
    density: &dyn LogDensity,
    mut fit: Whitening,
    choice: Choice,
    options: Options,
    job: &Job,
) -> Result<Option<Run>> {
    let (mut supervisor, mut random) = begin(density, &[fit.centre().to_vec()], options, job)?;
    let in_few_calls = choice == Choice::InFewCalls;
    if !in_few_calls {
        fit = recentred(density, fit, &mut random, job)?;
    }
    disperse(&mut supervisor, std::slice::from_ref(&fit), job)?;
    let run = if choice == Choice::Nuts {
        Some(nuts(&mut supervisor, &fit, SHORT_BUDGET, job)?)
    } else {
        let pilot = if in_few_calls { Pilot::run } else { Pilot::after_recentring };
        independence(&mut supervisor, pilot(density, &fit, &mut random, job)?, choice, job)?
    };
    Ok(run.filter(is_final))
}

/// Samples a density of which nothing is known but some points where it is not zero.
///
/// Chains pass their checks long before they have been far enough out in a heavy tail, so the
/// variables whose draws show one are drawn in, and sampled again.
pub fn sample_from(
    density: &dyn LogDensity,
    starts: &[Vec<f64>],
    has_gradient: bool,
    options: Options,
    job: &Job,
) -> Result<Run> {
    let first = explore(density, starts, has_gradient, options, job)?;
    let transforms = stretches(&first.points, density.dimension());
    if transforms.iter().all(|&one| one == Transform::Identity)
        || matches!(first.fault, Some(Fault::AtEdge | Fault::MissedMode))
    {
        return Ok(first);
    }
    let stretched = Transformed { inner: density, transforms };
    let starts: Vec<_> = starts.iter().map(|start| stretched.invert(start)).collect();
    let mut run = explore(&stretched, &starts, has_gradient, options, job)?;
    run.points = run.points.chunks(density.dimension()).flat_map(|z| stretched.apply(z)).collect();
    Ok(run)
}

/// For each variable of some draws: a transform that draws in its tails, if they are heavy.
fn stretches(points: &[f64], size: usize) -> Vec<Transform> {
    let stretch = |variable: usize| {
        let mut values: Vec<f64> = points[variable..].iter().step_by(size).copied().collect();
        values.sort_unstable_by(f64::total_cmp);
        let quantile = |share: f64| values[(share * (values.len() - 1) as f64) as usize];
        let (centre, scale) = (quantile(0.5), quantile(0.75) - quantile(0.25));
        let reach = (quantile(0.995) - centre).max(centre - quantile(0.005));
        if scale > 0.0 && reach > HEAVY_REACH * scale {
            Transform::Stretched { centre, scale }
        } else {
            Transform::Identity
        }
    };
    (0..size).map(stretch).collect()
}

fn explore(
    density: &dyn LogDensity,
    starts: &[Vec<f64>],
    has_gradient: bool,
    options: Options,
    job: &Job,
) -> Result<Run> {
    let (mut supervisor, mut random) = begin(density, starts, options, job)?;
    supervisor.mark();
    let scales = initial_scales(density, &mut supervisor.chains, job)?;
    supervisor.mark();
    let around = |chain: &Chain, factor: f64| {
        Whitening::diagonal(
            chain.point.clone(),
            &scales.iter().map(|s| s * factor).collect::<Vec<_>>(),
        )
    };
    let rough = around(&supervisor.chains[0], 1.0);
    let local: Vec<_> = supervisor.chains.iter().map(|chain| around(chain, 0.5)).collect();
    disperse(&mut supervisor, &local, job)?;
    if has_gradient {
        let run = nuts(&mut supervisor, &rough, FULL_BUDGET, job)?;
        if run.fault != Some(Fault::Unmixed) || density.dimension() > MAX_WALKED_VARIABLES {
            return Ok(run);
        }
        let walked = random_walk(&mut supervisor, &rough, job)?;
        return Ok(if walked.fault.is_none() { walked } else { run });
    }
    let warmed = learn_steps(density, &rough, &mut supervisor.chains, job)?;
    if let (Moves::Shaped(fit), Mixing::Settled) = (&warmed.walk.moves, warmed.mixing) {
        let pilot = Pilot::run(density, fit, &mut random, job)?;
        if let Some(run) = independence(&mut supervisor, pilot, Choice::Auto, job)?.filter(is_final)
        {
            return Ok(run);
        }
    }
    walk(&mut supervisor, &warmed, job)
}

/// A few draws of each chain, after a short warm-up from its start.
pub fn explore_briefly(
    density: &dyn LogDensity,
    fit: &Whitening,
    starts: &[Vec<f64>],
    options: Options,
    job: &Job,
) -> Result<Vec<Vec<f64>>> {
    let (mut supervisor, _) = begin(density, starts, options, job)?;
    Nuts::uncorrelated(density, fit, true).mean_length(&mut supervisor.chains, TRIAL_DRAWS, job)?;
    Ok(supervisor.chains.into_iter().map(|chain| chain.draws).collect())
}

/// By NUTS, for so many variables that their correlations could not be learnt.
pub fn sample_uncorrelated(
    density: &dyn LogDensity,
    fit: &Whitening,
    starts: &[Vec<f64>],
    options: Options,
    job: &Job,
) -> Result<Run> {
    let (mut supervisor, _) = begin(density, starts, options, job)?;
    with_caution(&mut supervisor, Nuts::uncorrelated(density, fit, false), FULL_BUDGET, job)
}

/// Samples with the user's proposal, which alone knows what points are possible.
pub fn sample_with(
    density: &dyn LogDensity,
    starts: &[Vec<f64>],
    proposal: &dyn Proposal,
    options: Options,
    job: &Job,
) -> Result<Run> {
    let (mut supervisor, _) = begin(density, starts, options, job)?;
    supervisor.mark();
    let warmed = burn_in(density, proposal, &mut supervisor.chains, job)?;
    walk(&mut supervisor, &warmed, job)
}

/// Samples with a model's own sampler, once each chain has had its `warm_up`.
pub fn sample_by(
    density: &dyn LogDensity,
    start: &[f64],
    warm_up: &(dyn Fn(&mut Chain) -> Result<()> + Sync),
    sampler: &dyn Sampler,
    options: Options,
    job: &Job,
) -> Result<Run> {
    let (mut supervisor, _) = begin(density, &[start.to_vec()], options, job)?;
    job.each(&mut supervisor.chains, |_, chain| warm_up(chain))?;
    supervisor.attempt(sampler, 64, job)
}

/// Chains that take the starts in turn, and a stream for what they share.
fn begin<'a>(
    density: &'a dyn LogDensity,
    starts: &[Vec<f64>],
    options: Options,
    job: &Job,
) -> Result<(Supervisor<'a>, Random)> {
    let log_densities = density.at_each(&starts.concat(), job)?;
    if log_densities.iter().any(|value| !value.is_finite()) {
        return Err(Error::NotFinite);
    }
    let chain = |(index, (start, log_density)): (usize, (&Vec<f64>, f64))| {
        let chain = Chain::new(index, stream(options.seed, 1 + index), start.clone(), log_density);
        Chain { warm_up: options.keeps_warm_up.then(|| start.clone()), ..chain }
    };
    let chains =
        (0..options.chains).zip(starts.iter().zip(log_densities).cycle()).map(chain).collect();
    Ok((Supervisor::new(density, chains, options), stream(options.seed, 0)))
}

/// Moves each chain to a draw that is wider than its fit, though not wildly less likely.
fn disperse(supervisor: &mut Supervisor<'_>, fits: &[Whitening], job: &Job) -> Result<()> {
    let size = supervisor.density.dimension();
    let allowance = 100.0 + 10.0 * DISPERSION.powi(2) * size as f64;
    let mut waiting: Vec<_> = supervisor.chains.iter_mut().zip(fits.iter().cycle()).collect();
    for trial in 0..MAX_START_TRIALS {
        if waiting.is_empty() {
            break;
        }
        let scale = DISPERSION * 0.7f64.powi(trial as i32);
        let points: Vec<f64> = waiting
            .iter_mut()
            .flat_map(|(chain, fit)| fit.place(&standard_normals(size, scale, &mut chain.random)))
            .collect();
        let mut scored = points.chunks(size).zip(supervisor.density.at_each(&points, job)?);
        waiting.retain_mut(|(chain, _)| {
            let (point, log_density) = scored.next().expect("each chain has a point");
            let likely = log_density > chain.log_density - allowance;
            if likely {
                (chain.point, chain.log_density) = (point.to_vec(), log_density);
            }
            !likely
        });
    }
    Ok(())
}

/// Whether another sampler could not do better.
fn is_final(run: &Run) -> bool {
    matches!(run.fault, None | Some(Fault::TooShort | Fault::AtEdge))
}

/// `None` if the pilot advises against it.
fn independence(
    supervisor: &mut Supervisor<'_>,
    pilot: Pilot,
    choice: Choice,
    job: &Job,
) -> Result<Option<Run>> {
    let size = supervisor.chains.len() * supervisor.density.dimension();
    let (budget, batch) = match (choice, pilot.is_good()) {
        (Choice::Independence, _) => (FULL_BUDGET, BATCH),
        (Choice::InFewCalls, good) => {
            (if good { SHORT_BUDGET } else { 1 }, BATCH.max(MAX_VALUES_IN_A_CALL / size))
        }
        (_, true) => (SHORT_BUDGET, BATCH),
        (_, false) => return Ok(None),
    };
    let Pilot { proposal, thin, misses_tails, .. } = pilot;
    let sampler = Independence { density: supervisor.density, proposal, thin, batch };
    sampler.warm_up(&mut supervisor.chains, job)?;
    let mut run = supervisor.attempt(&sampler, budget, job)?;
    run.fault = run.fault.or(misses_tails.then_some(Fault::MissedTails));
    Ok(Some(run))
}

fn random_walk(supervisor: &mut Supervisor<'_>, fit: &Whitening, job: &Job) -> Result<Run> {
    let warmed = learn_steps(supervisor.density, fit, &mut supervisor.chains, job)?;
    walk(supervisor, &warmed, job)
}

/// Chains in separate modes get no extension. A few chance jumps would not show the modes' shares.
fn walk(supervisor: &mut Supervisor<'_>, warmed: &WarmedUp<'_>, job: &Job) -> Result<Run> {
    let budget = if warmed.mixing == Mixing::Apart { 1 } else { FULL_BUDGET };
    supervisor.attempt(&warmed.walk, budget, job)
}

/// After divergences, NUTS takes shorter steps. If they persist, no other sampler takes over: it
/// would miss the same narrow places, and give no sign.
fn nuts(supervisor: &mut Supervisor<'_>, fit: &Whitening, budget: usize, job: &Job) -> Result<Run> {
    let sampler = Nuts::whitened(supervisor.density, fit, &mut supervisor.chains, job)?;
    with_caution(supervisor, sampler, budget, job)
}

fn with_caution(
    supervisor: &mut Supervisor<'_>,
    mut sampler: Nuts<'_>,
    budget: usize,
    job: &Job,
) -> Result<Run> {
    let mut run = supervisor.attempt(&sampler, budget, job)?;
    for target in CAUTIOUS_ACCEPTANCES {
        if run.fault == Some(Fault::Divergent) {
            sampler.target_acceptance = target;
            run = supervisor.attempt(&sampler, budget, job)?;
        }
    }
    Ok(run)
}

/// If NUTS mixed poorly, a random walk with leaps between the places that it saw. Each run teaches
/// the next. Should they fail too, NUTS has the last word, at its full length.
fn leap_after(
    mut run: Run,
    supervisor: &mut Supervisor<'_>,
    fits: &[Whitening],
    job: &Job,
) -> Result<Run> {
    if !matches!(run.fault, Some(Fault::Unmixed | Fault::MissedMode)) {
        return Ok(run);
    }
    let fit = &fits[0];
    if fit.centre().len() <= MAX_LEAPING_VARIABLES {
        let mut walk = learn_steps(supervisor.density, fit, &mut supervisor.chains, job)?.walk;
        for _ in 0..LEAPING_RUNS {
            walk.leaps = Leaps::after(&run, fits);
            run = supervisor.attempt(&walk, FULL_BUDGET, job)?;
            if run.fault.is_none() {
                return Ok(run);
            }
        }
    }
    nuts(supervisor, fit, FULL_BUDGET, job)
}
