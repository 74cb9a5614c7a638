//! Annealed importance sampling (Neal, 2001), for a whitened density of any number of variables.
//!
//! Each run carries a standard Normal draw to the density, through their geometric means.

use rand::{RngExt, SeedableRng};

use super::{Integral, MAX_ERROR};
use crate::error::{Refusal, Result};
use crate::mcmc::{Gradient, Particle, Position};
use crate::numeric::special::LOG_ROOT_TWO_PI;
use crate::numeric::{dot, mean_and_sd};
use crate::runtime::{Job, Random, standard_normals};

const FIRST_RUNS: usize = 64;
/// Stages double until the log weights vary less than this. They are then far from heavy-tailed.
const WANTED_SD: f64 = 0.7;
const STAGES: [usize; 6] = [8, 32, 128, 256, 512, 1024];
const WANTED_ERROR: f64 = 0.01;
/// Stages in all, beyond which no runs are added.
const BUDGET: usize = 1 << 15;
const MAX_LEAPFROGS: usize = 16;

/// `density` makes a function for one thread, and `step` suits that.
pub fn annealed<G: Gradient>(
    density: impl Fn() -> G + Sync,
    size: usize,
    step: f64,
    seed: u64,
    job: &Job,
) -> Result<Integral> {
    let runs = |runs: usize, stages: usize, first: usize| {
        let mut log_weights = vec![0.0; runs];
        job.begin("annealing", runs);
        job.each(&mut log_weights, |index, own| {
            let mut random =
                Random::seed_from_u64(seed.wrapping_add(((stages << 32) + first + index) as u64));
            *own = log_weight(density(), size, (stages, step), &mut random)?;
            job.advance(1);
            Ok(())
        })?;
        Result::Ok(log_weights)
    };
    let (mut stages, mut spread) = (0, f64::NAN);
    for count in STAGES {
        // The variance falls about as the stages grow.
        if spread.powi(2) * stages as f64 > 4.0 * WANTED_SD.powi(2) * count as f64
            && count < STAGES[5]
            && spread < 30.0
        {
            continue;
        }
        (stages, spread) = (count, mean_and_sd(&runs(FIRST_RUNS / 2, count, 0)?)[1]);
        if spread < WANTED_SD {
            break;
        }
    }
    // The runs that chose the stages are left out, since they were chosen for agreeing.
    let wanted = (spread / WANTED_ERROR).powi(2).min((BUDGET / stages) as f64) as usize;
    let found = Integral::by_importance(&runs(wanted.max(FIRST_RUNS), stages, FIRST_RUNS)?);
    if found.error < MAX_ERROR { Ok(found) } else { Err(Refusal::TooFewDraws.into()) }
}

fn log_weight(
    mut density: impl Gradient,
    size: usize,
    (stages, step): (usize, f64),
    random: &mut Random,
) -> Result<f64> {
    // Its log density and gradient are those of the density over the standard Normal's.
    let mut ratio = |point: &[f64], gradient: &mut [f64]| {
        let value = density(point, gradient)?;
        gradient.iter_mut().zip(point).for_each(|(slope, own)| *slope += own);
        Ok(value + 0.5 * dot(point, point))
    };
    let (mut here, mut particle) =
        (Position::at(standard_normals(size, 1.0, random), &mut ratio)?, Particle::zeros(size));
    let (mut total, mut before) = (size as f64 * LOG_ROOT_TWO_PI, 0.0);
    let (mut tempered, mut there) = (here.clone(), here.clone());
    for stage in 1..=stages {
        // Early stages are close together, since the Normal's draws may lie on a steep wall.
        let power = (stage as f64 / stages as f64).powi(2);
        total += (power - std::mem::replace(&mut before, power)) * here.log_density;
        if stage == stages || total == f64::NEG_INFINITY {
            break;
        }
        let temper = |own: &Position, gradient: &mut [f64]| {
            (0..size).for_each(|j| gradient[j] = power * own.gradient[j] - own.point[j]);
            power * own.log_density - 0.5 * dot(&own.point, &own.point)
        };
        tempered.point.copy_from_slice(&here.point);
        tempered.log_density = temper(&here, &mut tempered.gradient);
        let (start, mut energy) = (particle.launch(&tempered, random), f64::INFINITY);
        let mut density = |point: &[f64], gradient: &mut [f64]| {
            there.point.copy_from_slice(point);
            there.log_density = ratio(point, &mut there.gradient)?;
            Ok(temper(&there, gradient))
        };
        let length = step * random.random_range(0.6..1.0);
        for _ in 0..((1.2 / step).ceil() as usize).min(MAX_LEAPFROGS) {
            energy = particle.leapfrog(length, &mut density)?;
        }
        if random.random::<f64>().ln() < start - energy {
            here.copy_from(&there);
        }
    }
    Ok(total)
}
