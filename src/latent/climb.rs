//! EM or variational steps towards one maximum, with the extrapolation of Varadhan and Roland's
//! SQUAREM. An extrapolation is kept only if it gains, so the objective never falls.

use super::{LatentModel, Point, Step};
use crate::error::Result;
use crate::numeric::norm;
use crate::runtime::Job;

/// The limit on an extrapolation grows and shrinks by this factor.
const GROWTH: f64 = 4.0;
/// A gain below this share of the objective, or of the number of rows, is rounding error.
const ROUNDING: f64 = 2e-15;

#[derive(Clone)]
pub struct Climb {
    pub point: Point,
    pub objective: f64,
    /// The objective at each point that was kept.
    pub history: Vec<f64>,
    /// How many passes over the rows it has made.
    pub steps: usize,
    /// An estimate of what is left to gain.
    pub shortfall: f64,
    /// One plain step on from `point`.
    next: Point,
    reach: f64,
    is_variational: bool,
}

impl Climb {
    /// `None` if the start is degenerate.
    pub fn new(
        model: &dyn LatentModel,
        start: Point,
        is_variational: bool,
        job: &Job,
    ) -> Result<Option<Self>> {
        let mut climb = Self {
            point: Vec::new(),
            objective: f64::NEG_INFINITY,
            history: Vec::new(),
            steps: 0,
            shortfall: f64::INFINITY,
            next: start,
            reach: GROWTH,
            is_variational,
        };
        Ok(climb.take_step(model, job)?.then_some(climb))
    }

    fn evaluate(
        &mut self,
        model: &dyn LatentModel,
        point: &[f64],
        job: &Job,
    ) -> Result<Option<(f64, Point)>> {
        job.check()?;
        self.steps += 1;
        let step = if self.is_variational { Step::Variational } else { Step::Mode };
        Ok(model.step(point, step, job)?.filter(|(objective, _)| objective.is_finite()))
    }

    fn keep(&mut self, point: Point, (objective, next): (f64, Point)) {
        (self.point, self.objective, self.next) = (point, objective, next);
        self.history.push(objective);
    }

    fn take_step(&mut self, model: &dyn LatentModel, job: &Job) -> Result<bool> {
        let point = std::mem::take(&mut self.next);
        let found = self.evaluate(model, &point, job)?;
        Ok(found.map(|found| self.keep(point, found)).is_some())
    }

    /// Climbs until no more than `tolerance` is left, or it has made `limit` steps in all. False if
    /// it runs into a degenerate point. It calls `tick` with the steps that it makes.
    pub fn advance(
        &mut self,
        model: &dyn LatentModel,
        (limit, tolerance): (usize, f64),
        tick: impl Fn(usize),
        job: &Job,
    ) -> Result<bool> {
        while self.shortfall > tolerance && self.steps < limit {
            let (origin, before, steps) =
                (model.coordinates(&self.point), self.objective, self.steps);
            if !self.take_step(model, job)? {
                return Ok(false);
            }
            let gain = self.objective - before;
            if gain.abs() <= ROUNDING * before.abs().max(model.rows()) {
                self.shortfall = 0.0;
            } else {
                let slowness = self.extrapolate(model, &origin, limit, job)?;
                self.shortfall = (self.objective - before).max(gain * slowness);
            }
            tick(self.steps - steps);
        }
        Ok(!model.is_spurious(&self.next))
    }

    /// Follows the curve through `origin`, the point and the next one. It returns about how many
    /// plain steps would shrink the distance left by a factor of e.
    fn extrapolate(
        &mut self,
        model: &dyn LatentModel,
        origin: &[f64],
        limit: usize,
        job: &Job,
    ) -> Result<f64> {
        let (middle, last) = (model.coordinates(&self.point), model.coordinates(&self.next));
        let velocity = |j: usize| middle[j] - origin[j];
        let bend = |j: usize| (last[j] - middle[j]) - velocity(j);
        let every = || 0..origin.len();
        let (speed, curvature) = (norm(every().map(velocity)), norm(every().map(bend)));
        let slowness = (speed / curvature.max(f64::MIN_POSITIVE)).clamp(1.0, 1e8);
        let length = slowness.min(self.reach);
        if length < 1.5 || self.steps >= limit {
            return Ok(slowness);
        }
        let far = |j: usize| origin[j] + length * (2.0 * velocity(j) + length * bend(j));
        let mut trial = model.at(&Vec::from_iter(every().map(far)));
        // A long jump upsets the quick directions, which one plain step then mends.
        for _ in 0..(limit - self.steps).min(2) {
            let Some((objective, next)) = self.evaluate(model, &trial, job)? else { break };
            if objective >= self.objective {
                self.keep(trial, (objective, next));
                self.reach = self.reach.max(GROWTH * length);
                return Ok(slowness);
            }
            trial = next;
        }
        self.reach = (length / GROWTH).max(2.0);
        Ok(slowness)
    }
}
