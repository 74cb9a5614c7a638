//! Tunes the [`Hamiltonian`] sampler: first at a mode, and then from the chains' draws.

use std::f64::consts::FRAC_PI_2;

use super::Sampled;
use super::approximation::{Approximation, Sites};
use super::hamiltonian::{Chain, Hamiltonian};
use super::mode::{dominant_modes, fit_at_mode};
use super::model::{Model, State};
use super::supervisor::{Kernel, supervise};
use super::transport::Transport;
use crate::density::Whitening;
use crate::error::Result;
use crate::evidence::{Integral, annealed, shrunk_fit};
use crate::mcmc::{CAUTIOUS_ACCEPTANCES, Fault, Options, Run, USUAL_ACCEPTANCE};
use crate::numeric::special::LOG_ROOT_TWO_PI;
use crate::numeric::{dot, norm};
use crate::runtime::{Job, standard_normals, stream};

const MAX_ROUNDS: usize = 12;
/// The draws in each window, of all the chains together. The first third are not used.
const WINDOWS: [usize; 2] = [120, 300];
/// The first is repeated while the variances' mean moves by more than this many sds.
const SETTLED: f64 = 3.0;
const MAX_REPEATS: usize = 8;
/// Steps of each chain that tune only its step size.
const LAST_WINDOW: usize = 30;
/// Metropolis moves join in if some variance has this correlation with its last draw.
const SLOW: f64 = 0.3;
const MOVE_ACCEPTANCE: f64 = 0.4;
/// In multiplications: about a second.
const QUICK: usize = 4_000_000_000;
const MAX_MOVES: usize = 3;

/// A sampler that suits a mode, and that mode's state and about the logarithm of its mass.
struct Start<'a> {
    kernel: Hamiltonian<'a>,
    state: State,
    log_mass: f64,
}

/// Alternates between the mode of the effects and coefficients, and that of the other variables.
/// For a Gaussian model with one group, the second is exactly their marginal mode.
fn near_mode<'a>(model: &'a Model<'a>, variances: &[f64], job: &Job) -> Result<Start<'a>> {
    let (first, mut round) = (model.coefficients.unbounded, 0);
    let mut state = model.state([&vec![0.0; model.rank()], variances].concat());
    let (transport, fit, height) = loop {
        let approximation = Approximation::at_mode(model, &mut state, round > 0, job)?;
        let transport = Transport::new(model, approximation, &state.values, job)?;
        let (mut room, start) = (transport.room(&state), state.variables[first..].to_vec());
        let (mut gradient, mut by_normals) = (state.variables.clone(), vec![0.0; model.size()]);
        state.effects.normals.fill(0.0);
        let with_gradient = |point: &[f64]| {
            state.variables[first..].copy_from_slice(point);
            let value = transport.log_density(
                &mut state,
                &mut room,
                [&mut gradient, &mut by_normals],
                job,
            )?;
            Ok((value, gradient[first..].to_vec()))
        };
        let (fit, height) = fit_at_mode(with_gradient, &start, 0.5, job)?;
        state.variables[first..].copy_from_slice(fit.centre());
        transport.place(&mut state, &mut room);
        model.check_noise(&state.values)?;
        round += 1;
        if norm(fit.locate(&start)) < 1.5 || round == MAX_ROUNDS {
            break (transport, fit, height);
        }
    };
    let moved_by = |j: usize| {
        let mut coordinates = Vec::from_iter((0..model.rank()).map(|i| f64::from(i == j)));
        transport.elimination.place_coefficients(&mut coordinates, first);
        coordinates
    };
    let (columns, still) = (Vec::from_iter((0..first).map(moved_by)), moved_by(usize::MAX));
    let whole = Whitening::new(state.variables.clone(), |i, j| {
        match (i.checked_sub(first), j.checked_sub(first)) {
            (None, None) => columns[j][i] - still[i],
            (Some(i), Some(j)) => fit.cholesky(i, j),
            _ => 0.0,
        }
    });
    Ok(Start {
        log_mass: height + whole.log_volume(),
        kernel: Hamiltonian::new(transport, whole, 0),
        state,
    })
}

/// In multiplications.
fn gradient_cost(model: &Model<'_>) -> usize {
    let entries = model.order.as_ref().map_or(0, |order| order.pattern.entries());
    model.likelihood.cost() + 2 * entries + 30 * model.size() + 1000
}

/// As many as cost about half of a usual trajectory.
fn moves(model: &Model<'_>) -> usize {
    let (order, gradient) =
        (model.order.as_ref().expect("there is a transport"), gradient_cost(model));
    let (elimination, budget) = (order.cost(model.rank() + 1), 5 * gradient);
    let affordable = budget.saturating_sub(elimination) / (elimination + gradient);
    if model.variances.dimension == 0 { 0 } else { affordable.min(MAX_MOVES) }
}

/// Runs each chain, with steps towards the wanted acceptance rates (Robbins and Monro). `observe`
/// sees the later states.
fn tune<T: Send>(
    kernel: &Hamiltonian<'_>,
    chains: &mut [(&mut Chain, T)],
    (steps, acceptance): (usize, f64),
    job: &Job,
    observe: impl Fn(&State, &mut T) -> Result<()> + Sync,
) -> Result<()> {
    job.begin("warming up", chains.len() * steps);
    job.each(chains, |_, (chain, seen)| {
        let mut sum = 0.0;
        for step in 0..steps {
            let (rate, (tally, _)) =
                ((1.0 + step as f64 / 3.0).powf(-0.6), kernel.step(chain, job)?);
            chain.step_size *=
                (0.2 * rate * (tally.accepted - acceptance) / (1.0 - acceptance)).max(-1.0).exp();
            if kernel.moves > 0 {
                chain.angle = (chain.angle * (rate * (chain.acceptance - MOVE_ACCEPTANCE)).exp())
                    .clamp(0.01, FRAC_PI_2);
            }
            if step >= steps / 3 {
                sum += chain.step_size.ln();
                observe(&chain.state, seen)?;
            }
            job.advance(1);
        }
        chain.step_size = (sum / (steps - steps / 3) as f64).exp();
        Ok(())
    })?;
    let mean = |of: fn(&Chain) -> f64| {
        (chains.iter().map(|own| of(own.0).ln()).sum::<f64>() / chains.len() as f64).exp()
    };
    let (step_size, angle) = (mean(|chain| chain.step_size), mean(|chain| chain.angle));
    chains.iter_mut().for_each(|(chain, _)| (chain.step_size, chain.angle) = (step_size, angle));
    Ok(())
}

fn tune_steps(
    kernel: &Hamiltonian<'_>,
    chains: &mut [Chain],
    steps: usize,
    acceptance: f64,
    job: &Job,
) -> Result<()> {
    let mut chains = Vec::from_iter(chains.iter_mut().map(|chain| (chain, ())));
    tune(kernel, &mut chains, (steps, acceptance), job, |_, ()| Ok(()))
}

/// The sampler that suits about so many more draws.
fn refitted<'a>(
    kernel: &Hamiltonian<'a>,
    chains: &mut [Chain],
    (draws, acceptance): (usize, f64),
    job: &Job,
) -> Result<Hamiltonian<'a>> {
    let (model, steps) = (kernel.transport.model, draws.div_ceil(chains.len().min(4)));
    let mut seen =
        Vec::from_iter(chains.iter_mut().map(|chain| (chain, (Sites::new(model), Vec::new()))));
    tune(kernel, &mut seen, (steps, acceptance), job, |state, (sites, points)| {
        points.extend_from_slice(&state.variables);
        sites.add(model, state.point(), job)
    })?;
    let sites = seen.iter().fold(Sites::new(model), |all, (_, (own, _))| all.merge(own));
    let points = Vec::from_iter(seen.iter().flat_map(|(_, (_, points))| points).copied());
    let fit = (!points.is_empty())
        .then(|| shrunk_fit(&points, &kernel.fit))
        .flatten()
        .unwrap_or(kernel.fit.clone());
    let size = fit.centre().len();
    let is_slow = |j: usize| {
        let chains = seen.iter().map(|(_, (_, points))| points[j..].iter().step_by(size));
        let steps = Vec::from_iter(
            chains.flat_map(|own| own.clone().zip(own.skip(1)).map(|(from, to)| to - from)),
        );
        1.0 - 0.5 * dot(&steps, &steps) / steps.len() as f64 / fit.sd(j).powi(2) > SLOW
    };
    let is_slow = draws >= WINDOWS[1] && (model.rank()..size).any(is_slow);
    let typical =
        State { effects: chains[0].state.effects.clone(), ..model.state(fit.centre().to_vec()) };
    let transport = Transport::new(
        model,
        Approximation::new(model, &sites, &typical, job)?,
        &typical.values,
        job,
    )?;
    chains.iter_mut().for_each(|chain| chain.position = None);
    Ok(Hamiltonian::new(transport, fit, if is_slow { moves(model) } else { kernel.moves }))
}

fn warmed_up<'a>(
    model: &'a Model<'a>,
    options: Options,
    job: &Job,
) -> Result<(Hamiltonian<'a>, Vec<Chain>)> {
    job.begin("finding the mode", 0);
    let (mut found, auxiliaries) =
        (Vec::<Result<Start<'a>>>::new(), model.variances.groups[0].variables.start);
    for mut start in model.variances.starts(&model.auxiliaries, 0.7) {
        // Another mode may show only beside auxiliaries that suit the data.
        if let Some(Ok(first)) = found.first() {
            start[..auxiliaries]
                .copy_from_slice(&first.state.variables[model.rank()..][..auxiliaries]);
        }
        found.push(near_mode(model, &start, job));
    }
    let mut modes = dominant_modes(found.into_iter(), |own| (&own.kernel.fit, own.log_mass))?;
    let mut chains = Vec::new();
    for (index, Start { kernel, state, .. }) in
        modes.iter().cycle().take(options.chains).enumerate()
    {
        // Chains start apart, but not where the density is wildly lower than its fit.
        let (mut random, mut state) = (stream(options.seed, 1 + index), state.clone());
        let (mut room, size) = (kernel.transport.room(&state), kernel.dimension());
        let mut at = |point: &[f64]| {
            kernel.log_density(point, &mut point.to_vec(), (&mut state, &mut room), job)
        };
        let (least, mut point) = (
            at(&vec![0.0; size])? - 2.0 * size as f64 - 20.0,
            standard_normals(size, 1.0, &mut random),
        );
        while at(&point)? < least {
            point.iter_mut().for_each(|value| *value *= 0.7);
        }
        chains.push(kernel.chain(state, random));
    }
    let mut kernel = modes.swap_remove(0).kernel;
    for _ in 0..MAX_REPEATS {
        let before = kernel.fit.centre().to_vec();
        kernel = refitted(&kernel, &mut chains, (WINDOWS[0], USUAL_ACCEPTANCE), job)?;
        let moved = |j: usize| (kernel.fit.centre()[j] - before[j]).abs() / kernel.fit.sd(j);
        if (model.rank()..before.len()).all(|j| moved(j) < SETTLED) {
            break;
        }
    }
    kernel = refitted(&kernel, &mut chains, (WINDOWS[1], USUAL_ACCEPTANCE), job)?;
    tune_steps(&kernel, &mut chains, LAST_WINDOW, USUAL_ACCEPTANCE, job)?;
    Ok((kernel, chains))
}

/// After divergences it tunes again, for longer, and takes shorter steps. A run that was quick is
/// repeated after even one.
pub fn sample(model: &Model<'_>, options: Options, job: &Job) -> Result<Sampled> {
    super::record::stride(model, options.chains, options.draws)?;
    let (mut kernel, mut chains) = warmed_up(model, options, job)?;
    let mut cautious = CAUTIOUS_ACCEPTANCES.into_iter();
    loop {
        let found = supervise(&kernel, &mut chains, options, job)?;
        let Run { fault, diverged, tally, .. } = &found.run;
        let is_quick = tally.evaluations * gradient_cost(model) < QUICK;
        let may_mend = match fault {
            Some(Fault::Divergent) => true,
            Some(Fault::Unmixed) => {
                kernel.moves < moves(model) || (is_quick && !diverged.is_empty())
            }
            _ => is_quick && !diverged.is_empty(),
        };
        let Some(acceptance) = cautious.next().filter(|_| may_mend) else { return Ok(found) };
        drop(found);
        kernel.moves = moves(model);
        kernel = refitted(&kernel, &mut chains, (2 * WINDOWS[1], acceptance), job)?;
        tune_steps(&kernel, &mut chains, 3 * LAST_WINDOW, acceptance, job)?;
    }
}

/// Of the joint density, with the effects' Normal constant.
pub fn integral(model: &Model<'_>, options: Options, job: &Job) -> Result<Integral> {
    let (kernel, chains) = warmed_up(model, options, job)?;
    let density = || {
        let (kernel, mut state) = (&kernel, chains[0].state.clone());
        let mut room = kernel.transport.room(&state);
        move |point: &[f64], gradient: &mut [f64]| {
            kernel.log_density(point, gradient, (&mut state, &mut room), job)
        }
    };
    let found = annealed(density, kernel.dimension(), chains[0].step_size, options.seed, job)?;
    Ok(Integral {
        log_value: found.log_value + kernel.fit.log_volume()
            - model.size() as f64 * LOG_ROOT_TWO_PI,
        ..found
    })
}
