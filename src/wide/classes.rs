//! The mode of a categorical model under Normal priors, by Newton's method and conjugate gradients.
//!
//! The search gives the first class a linear predictor too, and measures the others from it at the
//! end. The [exchangeable](crate::model::Joint::Exchangeable) priors are then independent, with
//! twice the precision, and the equations are far better conditioned.

use super::design::Design;
use super::gradients::ConjugateGradients;
use super::newton::{MAX_STEPS, Problem};
use super::subset::{add_multiple, inner_product};
use crate::error::Result;
use crate::family::{Component, Given, WIDTH, component, padded};
use crate::numeric::difference;
use crate::optimize::{ARMIJO, MAX_TRIALS, Outcome, Status};
use crate::runtime::{Job, blocks_of};

/// The products with the Hessian that a whole search may take.
const BUDGET: usize = 5000;
/// The preconditioner has only this share of the rows' curvature, as in Hsia, Chiang and Lin (2018).
/// Most directions among many columns have the prior's curvature alone.
const ROWS_SHARE: f64 = 0.01;

/// Vectors of parameters, and of values in the rows, hold one class after another.
struct Classes<'a> {
    problem: Problem<'a>,
    design: Design<'a>,
    family: Box<dyn Component>,
    /// The columns' shifts, less the origin of the intercept.
    gaps: Vec<f64>,
    centres: Vec<f64>,
    precisions: Vec<f64>,
    job: &'a Job,
}

struct Place {
    point: Vec<f64>,
    predictors: Vec<f64>,
    probabilities: Vec<f64>,
    value: f64,
}

/// As [`super::minimise`]. A column has one prior in all the classes, which is Normal, flat or a
/// known zero.
pub fn minimise(problem: Problem<'_>, start: &[f64], tolerance: f64, job: &Job) -> Result<Outcome> {
    job.begin("Newton steps", 0);
    let (classes, length) = (Classes::new(problem, job)?, 1 + problem.units.predictors());
    let point = classes.with_first_class(start);
    let mut here = classes.evaluate(classes.times(&point)?, point);
    let (mut history, mut status) = (vec![here.value], Status::OutOfSteps);
    let (mut budget, mut first, mut distance) = (BUDGET, 0.0, f64::INFINITY);
    for _ in 0..MAX_STEPS {
        let (descent, [inverses, weights]) = (classes.descent(&here)?, classes.diagonals(&here)?);
        let squares = descent.iter().zip(&weights).map(|(slope, weight)| slope * slope * weight);
        let to_go = squares.sum::<f64>().sqrt();
        first = to_go.max(first);
        // Early steps are not worth their last digits.
        let target = tolerance.max((to_go / first).sqrt().min(0.3) * to_go);
        let solver = ConjugateGradients { inverses: &inverses, weights: &weights, target };
        let times = |step: &[f64]| classes.hessian_times(&here, step);
        let (step, is_solved) = solver.solve(times, descent.clone(), &mut budget, job)?;
        let promised = inner_product(&descent, &step);
        distance = promised.max(0.0).sqrt();
        let Some(there) = classes.advance(&here, &step, promised)? else {
            status = Status::Stalled;
            break;
        };
        here = there;
        history.push(here.value);
        job.advance(1);
        // A step leaves about the square of its length.
        if is_solved && target == tolerance && promised <= tolerance {
            status = Status::Converged;
        }
        if status == Status::Converged || budget == 0 {
            break;
        }
    }
    let (base, others) = here.point.split_at(length);
    let point = Vec::from_iter(others.chunks(length).flat_map(|own| difference(own, base)));
    let (path, step) = (Vec::new(), vec![0.0; point.len()]);
    Ok(Outcome { status, point, history, path, step, distance, curvature: None })
}

impl<'a> Classes<'a> {
    fn new(problem: Problem<'a>, job: &'a Job) -> Result<Self> {
        let choice = problem.kind.choice().expect("it is a family");
        let own = &problem.parameters[..1 + problem.units.predictors()];
        let (centres, precisions): (Vec<f64>, Vec<f64>) =
            own.iter().map(|one| (one.as_normal()[0], 2.0 * one.as_normal()[1])).unzip();
        Ok(Self {
            problem,
            design: Design::new(problem.rows, problem.units, job)?,
            family: component(choice, &[]),
            gaps: problem.gaps(),
            centres: [vec![0.0; own.len()], centres.repeat(choice.classes - 1)].concat(),
            precisions: precisions.repeat(choice.classes),
            job,
        })
    }

    fn length(&self) -> usize {
        1 + self.gaps.len()
    }

    fn count(&self) -> usize {
        self.centres.len() / self.length()
    }

    /// The first class's parameters are those that suit the priors best. No step changes that,
    /// since all the classes share a preconditioner.
    fn with_first_class(&self, others: &[f64]) -> Vec<f64> {
        let (length, share) = (self.length(), -1.0 / self.count() as f64);
        let mut base = vec![0.0; length];
        for own in difference(others, &self.centres[length..]).chunks(length) {
            add_multiple(&mut base, own, share, None);
        }
        let mut point = base.repeat(self.count());
        add_multiple(&mut point[length..], others, 1.0, None);
        point
    }

    /// The linear predictors.
    fn times(&self, point: &[f64]) -> Result<Vec<f64>> {
        let mut found = Vec::with_capacity(self.count() * self.design.rows());
        for own in point.chunks(self.length()) {
            let level = own[0] + inner_product(&self.gaps, &own[1..]);
            found.extend(self.design.times(&own[1..], self.job)?.iter().map(|one| one + level));
        }
        Ok(found)
    }

    fn transposed_times(&self, values: &[f64]) -> Result<Vec<f64>> {
        let mut found = Vec::with_capacity(self.centres.len());
        for own in values.chunks(self.design.rows()) {
            let (total, mut sums) =
                (own.iter().sum::<f64>(), self.design.transposed_times(own, self.job)?);
            add_multiple(&mut sums, &self.gaps, total, None);
            found.push(total);
            found.extend(sums);
        }
        Ok(found)
    }

    fn evaluate(&self, predictors: Vec<f64>, point: Vec<f64>) -> Place {
        let (rows, count) = (&self.problem.rows, self.design.rows());
        let (mut probabilities, mut value) = (vec![0.0; predictors.len()], 0.0);
        let mut odds = vec![[0.0; WIDTH]; self.count()];
        let mut shares = odds.clone();
        for block in blocks_of(0..count, WIDTH) {
            let base = padded(&predictors[block.clone()]);
            for (odds, own) in odds.iter_mut().zip(predictors.chunks(count)) {
                let own = padded(&own[block.clone()]);
                *odds = std::array::from_fn(|lane| own[lane] - base[lane]);
            }
            let y = std::array::from_fn(|lane| rows.y.get((block.start + lane).min(count - 1), 0));
            let given = Given { y: &y, others: &odds[2..], ..Given::at(&odds[1]) };
            let losses = self.family.loss(given);
            self.family.all_means(given, &mut shares);
            // A row that does not count may hold anything, and keeps probabilities of zero.
            for (lane, row) in block.enumerate().filter(|&(_, row)| rows.weight(row) != 0.0) {
                value += rows.weight(row) * losses[lane];
                for (own, shares) in probabilities.chunks_mut(count).zip(&shares) {
                    own[row] = shares[lane];
                }
            }
        }
        let each = point.iter().zip(&self.centres).zip(&self.precisions);
        value += 0.5 * each.map(|((at, centre), own)| own * (at - centre).powi(2)).sum::<f64>();
        Place { point, predictors, probabilities, value }
    }

    /// Minus the gradient.
    fn descent(&self, place: &Place) -> Result<Vec<f64>> {
        let (rows, count) = (&self.problem.rows, self.design.rows());
        let mut residuals = vec![0.0; place.probabilities.len()];
        for (class, own) in residuals.chunks_mut(count).enumerate() {
            for row in rows.counted() {
                let is_seen = f64::from(rows.y.get(row, 0) == class as f64);
                own[row] = rows.weight(row) * (is_seen - place.probabilities[class * count + row]);
            }
        }
        let (mut found, away) =
            (self.transposed_times(&residuals)?, difference(&place.point, &self.centres));
        add_multiple(&mut found, &away, -1.0, Some(&self.precisions));
        Ok(found)
    }

    /// The inverses of the preconditioner, and of the Hessian's diagonal averaged over the classes.
    fn diagonals(&self, place: &Place) -> Result<[Vec<f64>; 2]> {
        let (rows, count) = (&self.problem.rows, self.design.rows());
        let variance = |row: usize| {
            let own = place.probabilities[row..].iter().step_by(count);
            let total: f64 = own.map(|share| share * (1.0 - share)).sum();
            rows.weight(row) * total / (self.count() - 1) as f64
        };
        let variances = Vec::from_iter((0..count).map(variance));
        let (total, moments) =
            (variances.iter().sum::<f64>(), self.design.moments(&variances, &variances, self.job)?);
        let of_columns = moments.iter().zip(&self.gaps);
        let of_columns =
            of_columns.map(|([_, sum, square], gap)| square + gap * (2.0 * sum + gap * total));
        let curvatures = Vec::from_iter(std::iter::once(total).chain(of_columns));
        Ok([ROWS_SHARE, 1.0].map(|share| {
            let inverse = |j: usize| match self.problem.parameters[j].prior.is_known() {
                true => 0.0,
                false => (share * curvatures[j] + self.precisions[j]).recip(),
            };
            Vec::from_iter((0..self.length()).map(inverse)).repeat(self.count())
        }))
    }

    fn hessian_times(&self, place: &Place, step: &[f64]) -> Result<Vec<f64>> {
        let (mut moves, count) = (self.times(step)?, self.design.rows());
        let mut means = vec![0.0; count];
        for (own, shares) in moves.chunks(count).zip(place.probabilities.chunks(count)) {
            add_multiple(&mut means, own, 1.0, Some(shares));
        }
        for (own, shares) in moves.chunks_mut(count).zip(place.probabilities.chunks(count)) {
            for (row, moved) in own.iter_mut().enumerate() {
                *moved = self.problem.rows.weight(row) * shares[row] * (*moved - means[row]);
            }
        }
        let mut found = self.transposed_times(&moves)?;
        add_multiple(&mut found, step, 1.0, Some(&self.precisions));
        Ok(found)
    }

    /// Halves the step until the function keeps enough of its promise, or is within rounding of that.
    fn advance(&self, here: &Place, step: &[f64], promised: f64) -> Result<Option<Place>> {
        let (moves, mut fraction) = (self.times(step)?, 1.0);
        for _ in 0..MAX_TRIALS {
            self.job.check()?;
            let (mut point, mut predictors) = (here.point.clone(), here.predictors.clone());
            add_multiple(&mut point, step, fraction, None);
            add_multiple(&mut predictors, &moves, fraction, None);
            let there = self.evaluate(predictors, point);
            if here.value - there.value >= ARMIJO * fraction * promised - 1e-11 * here.value {
                return Ok(Some(there));
            }
            fraction /= 2.0;
        }
        Ok(None)
    }
}
