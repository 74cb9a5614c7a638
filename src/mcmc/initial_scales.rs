//! Takes chains from the user's starts to where the density's mass is, and finds each variable's
//! scale on the way. It moves one variable at a time, and none of its steps are draws.
//!
//! Steps begin small and double while they change little or climb. So the search needs no units,
//! and does not blunder into other modes or into values that the user never meant.

use rand::RngExt;

use super::chain::Chain;
use crate::density::LogDensity;
use crate::error::Result;
use crate::runtime::Job;

const FIRST_STEP: f64 = 1e-3;
const STEP_FROM_ZERO: f64 = 1e-14;
/// Along a flat density, steps would grow until they overflowed.
const LONGEST: f64 = 1e145;
const SWEEPS_IN_A_ROUND: usize = 24;
const SWEEPS_BETWEEN_LEAPS: usize = 4;
const MAX_ROUNDS: usize = 20;
/// Changes of the log density that show a step to be far too short, too short, and too long.
const IMPERCEPTIBLE: f64 = 1e-4;
const SLIGHT: f64 = 0.2;
const STEEP: f64 = 3.0;
/// Steps that change by less than this factor over a round have found their scale.
const SETTLED: f64 = 16.0;
/// So many rises in a row show a slope that is much longer than the steps.
const LONG_SLOPE: usize = 3;

#[derive(Clone, Copy)]
struct Step {
    /// Its sign is the direction, which stays until a step is refused. That makes a climb quick.
    length: f64,
    rises: usize,
}

impl Step {
    fn from(value: f64) -> Self {
        Self {
            length: if value == 0.0 { STEP_FROM_ZERO } else { FIRST_STEP * value.abs() },
            rises: 0,
        }
    }

    fn log_size(&self) -> f64 {
        self.length.abs().ln()
    }

    fn adapt(&mut self, change: f64, moved: bool) {
        self.rises = if change > 0.0 { self.rises + 1 } else { 0 };
        let factor = match change {
            _ if self.length.abs() > LONGEST => 0.5,
            _ if change.abs() < IMPERCEPTIBLE => 16.0,
            _ if change.abs() < SLIGHT || change > STEEP || self.rises >= LONG_SLOPE => 2.0,
            _ if change < -STEEP => 0.5,
            _ => 1.0,
        };
        self.length *= if moved { factor } else { -factor };
    }
}

/// Moves the chains, and gives the typical step of each variable.
pub fn initial_scales(
    density: &dyn LogDensity,
    chains: &mut [Chain],
    job: &Job,
) -> Result<Vec<f64>> {
    let first_steps = |point: &[f64]| point.iter().copied().map(Step::from).collect::<Vec<_>>();
    let mut searches: Vec<_> =
        chains.iter_mut().map(|chain| (first_steps(&chain.point), chain)).collect();
    job.begin("finding scales", 0);
    for _ in 0..MAX_ROUNDS {
        let before: Vec<_> =
            searches.iter().map(|(steps, chain)| (steps.clone(), chain.log_density)).collect();
        job.in_groups(&mut searches, |group| {
            let mut trails: Vec<_> =
                group.iter().map(|(_, chain)| (chain.point.clone(), chain.log_density)).collect();
            for _ in 0..SWEEPS_IN_A_ROUND / SWEEPS_BETWEEN_LEAPS {
                (0..SWEEPS_BETWEEN_LEAPS).try_for_each(|_| sweep(density, group, job))?;
                for ((_, chain), trail) in group.iter_mut().zip(&mut trails) {
                    let (from, log_density) =
                        std::mem::replace(trail, (chain.point.clone(), chain.log_density));
                    if chain.has_climbed_from(log_density) {
                        leap(density, chain, &from, job)?;
                    }
                }
            }
            Ok(())
        })?;
        job.advance(1);
        let settled =
            searches.iter().zip(before).all(|((steps, chain), (earlier, log_density))| {
                let alike =
                    |(a, b): (&Step, Step)| (a.log_size() - b.log_size()).abs() <= SETTLED.ln();
                steps.iter().zip(earlier).all(alike) && !chain.has_climbed_from(log_density)
            });
        if settled {
            break;
        }
    }
    let typical = |j: usize| {
        let total: f64 = searches.iter().map(|(steps, _)| steps[j].log_size()).sum();
        (total / searches.len() as f64).exp()
    };
    Ok((0..density.dimension()).map(typical).collect())
}

/// Goes on in the direction of a climb, in moves that double (Hooke and Jeeves, 1961). Single
/// variables would only creep along a ridge.
fn leap(density: &dyn LogDensity, chain: &mut Chain, from: &[f64], job: &Job) -> Result<()> {
    loop {
        let point: Vec<f64> =
            chain.point.iter().zip(from).map(|(here, from)| here + (here - from)).collect();
        let log_density = density.at_each(&point, job)?[0];
        if log_density <= chain.log_density + STEEP {
            return Ok(());
        }
        (chain.point, chain.log_density) = (point, log_density);
    }
}

fn sweep(
    density: &dyn LogDensity,
    searches: &mut [(Vec<Step>, &mut Chain)],
    job: &Job,
) -> Result<()> {
    let size = density.dimension();
    for j in 0..size {
        job.check()?;
        let mut points = Vec::new();
        for (steps, chain) in searches.iter_mut() {
            points.extend(&chain.point);
            let place = points.len() - size + j;
            points[place] += steps[j].length * chain.random.random_range(0.5..1.0);
        }
        let scored = points.chunks(size).zip(density.at_each(&points, job)?);
        for ((steps, chain), (point, log_density)) in searches.iter_mut().zip(scored) {
            let (change, uniform) = (log_density - chain.log_density, chain.random.random());
            steps[j].adapt(change, chain.consider(point, log_density, 0.0, uniform).1);
        }
    }
    searches.iter_mut().for_each(|(_, chain)| chain.note());
    Ok(())
}
