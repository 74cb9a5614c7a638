//! The restart loop. Many starts climb a little, and fewer and fewer of the best climb on.

use rand::{RngExt, SeedableRng};

use super::{Climb, LatentModel, Point};
use crate::error::Result;
use crate::runtime::{Job, Random, stream};

/// The steps that a start has made by the end of each stage, and the share of starts that take part.
const STAGES: [(usize, f64); 4] = [(8, 1.0), (30, 0.4), (120, 0.15), (1500, 0.04)];
/// Rounds of starts near the best maximum go on while they improve on it, up to this many.
const MAX_ROUNDS: usize = 20;
/// Unless this share of its starts agree, a search of so many cheap ones is repeated from scratch,
/// until two reach the same maximum and none a higher one.
const PLAIN_SHARE: f64 = 0.4;
const CHEAP_STARTS: usize = 50;
const MAX_REPEATS: usize = 6;
/// Maxima whose objectives differ by less are taken to be the same.
const SAME: f64 = 0.01;
/// Of a sample's maxima, those that are tried on all the rows: how many, how far below the best,
/// and for how many steps.
const FINALISTS: usize = 3;
const FINAL_MARGIN: f64 = 25.0;
const FINAL_STEPS: usize = 8;

pub struct SearchOptions {
    /// `None` chooses by their cost.
    pub starts: Option<usize>,
    /// Points to start from, beside the random ones.
    pub given: Vec<Point>,
    pub max_steps: usize,
    pub is_variational: bool,
    pub seed: u64,
}

pub struct Found {
    /// The distinct maxima, highest first. Only that one is found to full accuracy.
    pub maxima: Vec<Climb>,
    pub converged: bool,
    pub starts: usize,
    /// How many starts reached the highest maximum, and how many ran into degenerate points.
    pub agreed: usize,
    pub collapsed: usize,
}

/// What may be left to gain while maxima are compared, and at the end. The latter is a distance of
/// 1e-4 standard errors, or more where a sum over very many rows could not show that.
fn tolerances(model: &dyn LatentModel) -> [f64; 2] {
    [1e-5 + 1e-8 * model.rows(), 1e-9 + 1e-11 * model.rows()]
}

/// The best maxima of `model`. Any `sample` of its rows takes its place at first.
pub fn search(
    model: &dyn LatentModel,
    sample: Option<&dyn LatentModel>,
    options: SearchOptions,
    job: &Job,
) -> Result<Found> {
    let small = sample.unwrap_or(model);
    let count = options.starts.unwrap_or(small.usual_starts());
    let (mut random, mut given) = (stream(options.seed, 0), options.given.clone());
    let (mut climbs, mut starts) = (Vec::<Climb>::new(), 0);
    let may_repeat = options.starts.is_none() && count >= CHEAP_STARTS;
    for repeat in 0..if may_repeat { MAX_REPEATS } else { 1 } {
        let mut race = Race { options: &options, climbs: Vec::new(), starts: 0, job };
        race.explore(small, (std::mem::take(&mut given), count), &mut random)?;
        let height = |climbs: &[Climb]| climbs.first().map_or(f64::MIN, |best| best.objective);
        let found = height(&race.climbs);
        let agreed = race.climbs.iter().filter(|one| one.objective > found - SAME).count();
        let is_settled = match repeat {
            0 => agreed as f64 >= PLAIN_SHARE * race.starts as f64,
            _ => (found - height(&climbs)).abs() < SAME,
        };
        starts += race.starts;
        climbs.extend(race.climbs);
        climbs.sort_by(|a, b| b.objective.total_cmp(&a.objective));
        if is_settled {
            break;
        }
    }
    let collapsed = starts - climbs.len();
    let mut maxima = distinct(climbs);
    if sample.is_some() {
        maxima = on_all_rows(model, maxima, &options, job)?;
    }
    job.begin("finishing", 0);
    let goal = (options.max_steps, tolerances(model)[1]);
    while let Some((best, _)) = maxima.first_mut() {
        if best.advance(model, goal, |steps| job.advance(steps), job)? {
            break;
        }
        maxima.remove(0);
    }
    let (converged, agreed) =
        maxima.first().map_or((false, 0), |(best, agreed)| (best.shortfall <= goal.1, *agreed));
    // A climb that was cut short is no maximum, though a sample's maxima had only a few steps here.
    let has_arrived = |one: &Climb| sample.is_some() || one.shortfall <= tolerances(model)[0];
    let each = maxima.into_iter().map(|(climb, _)| climb).enumerate();
    let maxima = each.filter(|(k, one)| *k == 0 || has_arrived(one)).map(|(_, one)| one).collect();
    Ok(Found { maxima, converged, starts, agreed, collapsed })
}

/// Each start has its own random stream, so that threads change nothing.
fn made(
    count: usize,
    random: &mut Random,
    make: impl Fn(usize, &mut Random) -> Point + Sync,
    job: &Job,
) -> Result<Vec<Point>> {
    let (seed, mut points) = (random.random::<u64>(), vec![Point::new(); count]);
    job.each(&mut points, |index, point| {
        *point = make(index, &mut Random::seed_from_u64(seed.wrapping_add(index as u64)));
        Ok(())
    })?;
    Ok(points)
}

struct Race<'a> {
    options: &'a SearchOptions,
    /// All that are not degenerate, highest first.
    climbs: Vec<Climb>,
    starts: usize,
    job: &'a Job,
}

impl Race<'_> {
    /// From some given points and so many random ones, and then in rounds near the best maxima.
    fn explore(
        &mut self,
        model: &dyn LatentModel,
        (mut starts, count): (Vec<Point>, usize),
        random: &mut Random,
    ) -> Result<()> {
        let job = self.job;
        job.begin("starting", count + starts.len());
        starts.extend(made(count, random, |index, random| model.start(index, random), job)?);
        self.run(model, starts)?;
        for _ in 0..MAX_ROUNDS {
            let Some(best) = self.climbs.first().filter(|_| count >= 4) else { break };
            let height = best.objective;
            let near = |index, random: &mut _| model.neighbour(&best.point, index, random);
            job.begin("restarting near the best", count / 3);
            let starts = made(count / 3, random, near, job)?;
            self.run(model, starts)?;
            if self.climbs[0].objective < height + SAME {
                break;
            }
        }
        Ok(())
    }

    fn run(&mut self, model: &dyn LatentModel, starts: Vec<Point>) -> Result<()> {
        let (job, count, tolerance) = (self.job, starts.len(), tolerances(model)[0]);
        let mut climbs: Vec<Option<Climb>> = vec![None; count];
        job.each(&mut climbs, |index, climb| {
            *climb = Climb::new(model, starts[index].clone(), self.options.is_variational, job)?;
            Ok(())
        })?;
        for (stage, (steps, share)) in STAGES.into_iter().enumerate() {
            let goal = (steps.min(self.options.max_steps), tolerance);
            // Those that have arrived take no place from the rest.
            let is_running = |one: &Climb| one.shortfall > tolerance;
            let running = climbs.iter_mut().filter(|one| one.as_ref().is_some_and(is_running));
            let mut chosen = Vec::from_iter(running.take((share * count as f64).ceil() as usize));
            job.each(&mut chosen, |_, place| {
                if let Some(climb) = place
                    && !climb.advance(model, goal, |_| (), job)?
                {
                    **place = None;
                }
                job.advance(usize::from(stage == 0));
                Ok(())
            })?;
            climbs.retain(Option::is_some);
            let height = |one: &Option<Climb>| one.as_ref().map_or(0.0, |one| one.objective);
            climbs.sort_by(|a, b| height(b).total_cmp(&height(a)));
        }
        self.starts += count;
        self.climbs.extend(climbs.into_iter().flatten());
        self.climbs.sort_by(|a, b| b.objective.total_cmp(&a.objective));
        Ok(())
    }
}

/// The first of each run of equally high climbs, with the length of the run.
fn distinct(climbs: Vec<Climb>) -> Vec<(Climb, usize)> {
    let mut found: Vec<(Climb, usize)> = Vec::new();
    for climb in climbs {
        match found.last_mut() {
            Some((last, count)) if last.objective - climb.objective < SAME => *count += 1,
            _ => found.push((climb, 1)),
        }
    }
    found
}

fn on_all_rows(
    model: &dyn LatentModel,
    maxima: Vec<(Climb, usize)>,
    options: &SearchOptions,
    job: &Job,
) -> Result<Vec<(Climb, usize)>> {
    job.begin("trying all rows", 0);
    let lowest = maxima.first().map_or(0.0, |(best, _)| best.objective - FINAL_MARGIN);
    let goal = (FINAL_STEPS.min(options.max_steps), tolerances(model)[0]);
    let mut found = Vec::new();
    for (tried, (small, agreed)) in maxima.into_iter().take(3 * FINALISTS).enumerate() {
        if !found.is_empty() && (tried >= FINALISTS || small.objective < lowest) {
            break;
        }
        let start = model.loosened(&small.point);
        if let Some(mut climb) = Climb::new(model, start, options.is_variational, job)?
            && climb.advance(model, goal, |steps| job.advance(steps), job)?
        {
            found.push((climb, agreed));
        }
    }
    found.sort_by(|(a, _), (b, _)| b.objective.total_cmp(&a.objective));
    Ok(found)
}
