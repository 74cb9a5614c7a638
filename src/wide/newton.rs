//! Newton's method in the intercept and the coefficients, with a line search.

use super::classes;
use super::design::Design;
use super::dual::{Dual, MAX_ROWS};
use super::loss::Derivatives;
use super::primal::Primal;
use super::quadratic::{Accuracy, Level, Proposal, Quadratic};
use super::subset::{add_multiple, inner_product};
use crate::data::Rows;
use crate::error::Result;
use crate::family::Kind;
use crate::layout::Layout;
use crate::likelihood::Standardisation;
use crate::model::{Parameter, Shape};
use crate::numeric::difference;
use crate::optimize::{
    ARMIJO, Limits, MAX_IDLE_STEPS, MAX_TRIALS, Outcome, ROUNDING_ALLOWANCE, Status, backtrack,
    kink_change, kinks,
};
use crate::runtime::Job;

pub const MAX_STEPS: usize = 300;
/// Up to this many dense rows, their products with each other cost only a few passes.
const FEW_ROWS: usize = 1000;
/// The sweeps or products that one step may take by columns, if it could go by rows.
const FIRST_BUDGET: usize = 300;
/// The products that one step may take by rows, if those are too many for their matrix.
const DUAL_BUDGET: usize = 2000;
/// Those that a whole search may take: at least so many, and so many multiplications' worth.
const MIN_BUDGET: usize = 5000;
const BUDGET_WORK: usize = 1 << 36;

/// A model of one linear predictor and at most one auxiliary, under independent priors. The
/// intercept's has no kink or bound, unless it is fixed. Or else it is a [categorical](classes) one.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub kind: Kind,
    pub rows: Rows<'a>,
    /// How many rows a Gaussian likelihood counts.
    pub count: f64,
    /// Only columns that are mostly not zero should be shifted.
    pub units: &'a Standardisation,
    pub origin: &'a [f64],
    pub parameters: &'a [Parameter],
}

impl Problem<'_> {
    /// The columns' shifts less the origin, standardised.
    pub(super) fn gaps(&self) -> Vec<f64> {
        let Standardisation { shift, scale, .. } = self.units;
        (0..shift.len()).map(|j| (shift[j] - self.origin[j]) * scale[j]).collect()
    }
}

/// As [`crate::optimize::newton`], with no curvature in the outcome.
pub fn minimise(problem: Problem<'_>, start: &[f64], tolerance: f64, job: &Job) -> Result<Outcome> {
    if problem.kind.linear_predictors() > 1 {
        return classes::minimise(problem, start, tolerance, job);
    }
    job.begin("Newton steps", 0);
    let Problem { rows, units, parameters, .. } = problem;
    let (layout, design) =
        (Layout::of(problem.kind, units.predictors()), &Design::new(rows, units, job)?);
    let gaps = problem.gaps();
    let limits: Vec<Limits> = parameters.iter().map(Parameter::limits).collect();
    let (linear, coef) = (layout.only(), &start[layout.only().coefficients()]);
    let mut predictors = design.times(coef, job)?;
    let level = start[linear.intercept()] + inner_product(&gaps, coef);
    predictors.iter_mut().for_each(|value| *value += level);
    let is_smooth = limits[linear.coefficients()].iter().all(Limits::is_smooth_or_fixed);
    let by_rows = is_smooth && design.rows() <= FEW_ROWS.min(design.columns());
    // Each product comes with work on several vectors.
    let pass = rows.count() * (rows.x.cost() + 16) + 16 * parameters.len();
    let mut search = Search {
        problem,
        layout,
        design,
        gaps,
        limits,
        job,
        here: Place { point: start.to_vec(), predictors, ..Place::default() },
        primal: Primal::default(),
        dual: by_rows.then(Dual::default),
        budget: MIN_BUDGET.max(BUDGET_WORK / pass),
        pass,
        has_left_rows: false,
        history: Vec::new(),
        distance: f64::INFINITY,
    };
    search.reevaluate()?;
    let status = match layout.auxiliaries().find(|&j| !search.limits[j].is_fixed()) {
        Some(position) => search.profile(position, tolerance)?,
        None => search.run(tolerance)?,
    };
    let Search { mut history, here, distance, .. } = search;
    // What is reported of the estimate comes from the last cost.
    *history.last_mut().expect("there is a start") = here.value;
    let step = vec![0.0; start.len()];
    Ok(Outcome {
        status,
        point: here.point,
        history,
        path: Vec::new(),
        step,
        distance,
        curvature: None,
    })
}

#[derive(Default)]
pub(super) struct Place {
    pub point: Vec<f64>,
    predictors: Vec<f64>,
    pub rows: Derivatives,
    /// Two derivatives of each smooth penalty, with a curvature that is never negative.
    pub priors: Vec<[f64; 2]>,
    smooth_value: f64,
    value: f64,
}

pub(super) struct Search<'a> {
    problem: Problem<'a>,
    layout: Layout,
    design: &'a Design<'a>,
    gaps: Vec<f64>,
    pub limits: Vec<Limits>,
    job: &'a Job,
    pub here: Place,
    primal: Primal,
    /// Once the steps go by rows.
    pub dual: Option<Dual>,
    /// Whether that was tried, and proved slower.
    has_left_rows: bool,
    /// The sweeps and products that are left.
    budget: usize,
    /// About how many multiplications each takes.
    pass: usize,
    /// Each value that was lower than all before it.
    history: Vec<f64>,
    distance: f64,
}

/// A proposal with the intercept's part in it.
struct Step {
    point: Vec<f64>,
    change: Vec<f64>,
    moves: Vec<f64>,
    /// The smooth part's derivative along the step, and that plus the change in the kinks.
    derivative: f64,
    promised: f64,
    distance: f64,
    is_minimum: bool,
}

impl Search<'_> {
    fn evaluate(&self, point: Vec<f64>, predictors: Vec<f64>) -> Result<Place> {
        let rows =
            self.problem.derivatives(&predictors, &point[self.layout.auxiliaries()], self.job)?;
        let (mut priors, mut penalties) = (vec![[0.0; 2]; point.len()], 0.0);
        for (j, parameter) in
            self.problem.parameters.iter().enumerate().filter(|(j, _)| !self.limits[*j].is_fixed())
        {
            let [penalty, pull, curvature] = parameter.smooth_penalty(point[j]);
            let curvature = match parameter.prior.shape {
                // In its tails, a tenth of the curvature of the parabola that lies above it.
                Shape::Student { loc, .. }
                    if curvature < 0.1 * pull / (point[j] - loc / parameter.unit) =>
                {
                    0.1 * pull / (point[j] - loc / parameter.unit)
                }
                _ => curvature.abs(),
            };
            (priors[j], penalties) = ([pull, curvature], penalties + penalty);
        }
        let smooth_value = rows.value + penalties;
        let value = smooth_value + kinks(&self.limits, &point);
        Ok(Place { point, predictors, rows, priors, smooth_value, value })
    }

    fn arrive(&mut self, place: Place) {
        if self.history.last().is_none_or(|&last| place.value < last) {
            self.history.push(place.value);
            self.job.advance(1);
        }
        self.here = place;
    }

    /// After a change of the auxiliary.
    pub fn reevaluate(&mut self) -> Result<()> {
        let Place { point, predictors, .. } = std::mem::take(&mut self.here);
        self.evaluate(point, predictors).map(|place| self.arrive(place))
    }

    /// Steps until one is shorter than `tolerance`, with any auxiliary held.
    pub fn run(&mut self, tolerance: f64) -> Result<Status> {
        let is_normal = |one: &Parameter| {
            matches!(one.prior.shape, Shape::Flat | Shape::Normal { .. } | Shape::Laplace { .. })
        };
        let is_quadratic = self.problem.kind.is_gaussian()
            && self.problem.parameters[self.layout.linear()].iter().all(is_normal);
        let (mut first, mut last, mut idle) = (f64::NAN, f64::NAN, 0);
        for _ in 0..MAX_STEPS {
            // The distance between neighbouring floating-point values of the point.
            let own = &self.here.point[self.layout.linear()];
            let floor = 8.0
                * f64::EPSILON
                * (self.here.rows.curvatures.iter().sum::<f64>() * inner_product(own, own)).sqrt();
            let tolerance = tolerance.max(floor);
            let share = if is_quadratic { 0.0 } else { (last / first).sqrt().min(0.1) };
            let step = self.propose(Accuracy { least: 0.1 * tolerance, share })?;
            self.distance = step.distance;
            idle = if step.is_minimum && step.distance > 0.9 * last { idle + 1 } else { 0 };
            (first, last) = (first.max(step.distance), step.distance);
            let has_moved = self.advance(&step)?;
            let allowance =
                if idle >= MAX_IDLE_STEPS || !has_moved { ROUNDING_ALLOWANCE } else { 1.0 };
            if step.is_minimum && step.distance <= allowance * tolerance {
                return Ok(Status::Converged);
            }
            if self.budget == 0 {
                break;
            }
            if !step.distance.is_finite() || (!has_moved && step.is_minimum) {
                return Ok(Status::Stalled);
            }
        }
        Ok(Status::OutOfSteps)
    }

    fn propose(&mut self, accuracy: Accuracy) -> Result<Step> {
        let (here, linear, design) = (&self.here, self.layout.only(), self.design);
        let (intercept, coef) = (linear.intercept(), linear.coefficients());
        let level = Level::new(
            &here.rows,
            (!self.limits[intercept].is_fixed()).then_some(here.priors[intercept]),
        );
        let model = &Quadratic {
            design,
            gaps: &self.gaps,
            rows: &here.rows,
            point: &here.point[coef.clone()],
            limits: &self.limits[coef.clone()],
            priors: &here.priors[coef.clone()],
            level,
        };
        let Proposal { point: proposed, mut moves, is_minimum } = match &mut self.dual {
            Some(dual) => {
                let allowed = self.budget.min(DUAL_BUDGET);
                let mut budget = allowed;
                let proposal = dual.minimise(model, accuracy, &mut budget, self.job)?;
                self.budget -= allowed - budget;
                if budget == 0 && self.budget > 0 {
                    // Rows that depend on each other make this form the slower of the two.
                    (self.dual, self.has_left_rows) = (None, true);
                    return self.propose(accuracy);
                }
                proposal
            }
            None => {
                // By columns, the cost grows with the conditioning. Past some point, rows are cheaper.
                let suits_rows = design.rows() <= MAX_ROWS
                    || (model.is_smooth() && design.rows() < design.columns());
                let suits_rows = suits_rows && !self.has_left_rows;
                let mut budget = match suits_rows {
                    true if model.is_smooth() && !design.is_sparse() => design.rows() / 50,
                    true if model.is_smooth() => FIRST_BUDGET,
                    // Kinks take dozens of factors of the rows' matrix, each worth many sweeps.
                    true => FIRST_BUDGET + design.rows() + design.rows().pow(3) / self.pass,
                    false => self.budget,
                };
                let allowed = budget;
                let proposal = self.primal.minimise(model, accuracy, &mut budget, self.job)?;
                self.budget = self.budget.saturating_sub(allowed - budget);
                if budget == 0 && suits_rows {
                    (self.primal, self.dual) = (Primal::default(), Some(Dual::default()));
                }
                proposal
            }
        };

        let mut point = here.point.clone();
        point[coef.clone()].copy_from_slice(&proposed);
        let mut change = difference(&point, &here.point);
        let by_gaps = inner_product(&self.gaps, &change[coef]);
        change[intercept] = level.step(model.mean_of(&moves) + by_gaps);
        point[intercept] += change[intercept];
        moves.iter_mut().for_each(|moved| *moved += change[intercept] + by_gaps);
        let derivative = derivative_along(here, &change, &moves);
        let promised = derivative + kink_change(&self.limits, &here.point, &point);
        let by_rows =
            moves.iter().zip(&here.rows.curvatures).map(|(moved, weight)| weight * moved * moved);
        let by_priors =
            change.iter().zip(&here.priors).map(|(change, prior)| prior[1] * change * change);
        // The kinks have no curvature, so the first does not see a move that leaves the rows alone.
        let square = by_rows.sum::<f64>() + by_priors.sum::<f64>();
        let distance = if -promised > square { -promised } else { square }.sqrt();
        Ok(Step { point, change, moves, derivative, promised, distance, is_minimum })
    }

    /// Moves along the step as far as the function keeps its promise. False if it never does.
    fn advance(&mut self, step: &Step) -> Result<bool> {
        let Step { change, moves, derivative, promised, .. } = step;
        let (noise, mut fraction) =
            (1e-11 * (self.here.smooth_value.abs() + self.here.rows.value.abs()), 1.0);
        for _ in 0..if *promised < 0.0 { MAX_TRIALS } else { 0 } {
            let (mut point, mut predictors) = (step.point.clone(), self.here.predictors.clone());
            if fraction < 1.0 {
                point.clone_from(&self.here.point);
                add_multiple(&mut point, change, fraction, None);
            }
            if point == self.here.point {
                break;
            }
            add_multiple(&mut predictors, moves, fraction, None);
            let there = self.evaluate(point, predictors)?;
            let mut gain = self.here.smooth_value - there.smooth_value;
            if gain.abs() <= noise {
                // The values differ by little more than their rounding. The derivatives still tell.
                gain = -0.5 * fraction * (derivative + derivative_along(&there, change, moves));
            }
            gain -= kink_change(&self.limits, &self.here.point, &there.point);
            if gain.is_finite() && gain >= -ARMIJO * fraction * promised {
                self.arrive(there);
                return Ok(true);
            }
            fraction = backtrack(fraction, *promised, -gain);
        }
        Ok(false)
    }
}

fn derivative_along(place: &Place, change: &[f64], moves: &[f64]) -> f64 {
    let by_priors = place.priors.iter().zip(change).filter(|(_, change)| **change != 0.0);
    inner_product(&place.rows.slopes, moves)
        + by_priors.map(|(prior, change)| prior[0] * change).sum::<f64>()
}
