//! EM or variational steps towards one maximum. Plain steps alternate with extrapolations, which are
//! kept only if they gain, so the objective never falls.

use super::anderson::Anderson;
use super::{LatentModel, Point, Step};
use crate::error::Result;
use crate::numeric::norm;
use crate::runtime::Job;

/// The reach of an extrapolation grows and shrinks by this factor, up to the second.
const GROWTH: f64 = 3.5;
const MAX_REACH: f64 = 1e7;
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
    anderson: Anderson,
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
            anderson: Anderson::default(),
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

    fn keep(&mut self, model: &dyn LatentModel, point: Point, (objective, next): (f64, Point)) {
        self.anderson.remember(model.coordinates(&point), &model.coordinates(&next));
        (self.point, self.objective, self.next) = (point, objective, next);
        self.history.push(objective);
    }

    fn take_step(&mut self, model: &dyn LatentModel, job: &Job) -> Result<bool> {
        let point = std::mem::take(&mut self.next);
        let found = self.evaluate(model, &point, job)?;
        Ok(found.map(|found| self.keep(model, point, found)).is_some())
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
            let (before, steps) = (self.objective, self.steps);
            if !self.take_step(model, job)? {
                return Ok(false);
            }
            let gain = self.objective - before;
            if gain.abs() <= ROUNDING * before.abs().max(model.rows()) {
                self.shortfall = 0.0;
            } else {
                let left = if gain < tolerance { gain * self.slowness() } else { gain };
                if self.steps < limit {
                    self.extrapolate(model, job)?;
                }
                self.shortfall = left.max(self.objective - before);
            }
            tick(self.steps - steps);
        }
        Ok(!model.is_spurious(&self.next))
    }

    /// About how many plain steps would shrink the distance left by a factor of e.
    fn slowness(&self) -> f64 {
        let length = |step: &[f64]| norm(step.iter().copied());
        (length(&self.anderson.jump(MAX_REACH)) / length(&self.anderson.latest()[1])).max(1.0)
    }

    fn extrapolate(&mut self, model: &dyn LatentModel, job: &Job) -> Result<()> {
        let mut far = self.anderson.jump(self.reach);
        far.iter_mut().zip(&self.anderson.latest()[0]).for_each(|(value, here)| *value += here);
        let trial = model.at(&far);
        match self.evaluate(model, &trial, job)?.filter(|found| found.0 >= self.objective) {
            Some(found) => {
                self.keep(model, trial, found);
                self.reach = (self.reach * GROWTH).min(MAX_REACH);
            }
            None => self.reach = (self.reach / GROWTH).max(2.0),
        }
        Ok(())
    }
}
