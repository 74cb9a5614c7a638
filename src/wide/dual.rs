//! Minimises the quadratic model by rows, at a cost that does not depend on its conditioning.
//!
//! Given the residuals of its least-squares problem, each coefficient has a best value of its own.
//! Newton's method finds the residuals that those values reproduce, with a matrix of rows by rows.
//! Under Normal priors, one step does. A prior with no curvature borrows some from a term that ties
//! the coefficient to where it is, and that loosens from step to step: the proximal point method.

use faer::linalg::solvers::Solve;
use faer::{ColMut, Mat, Side};

use super::gradients::ConjugateGradients;
use super::quadratic::{Accuracy, Proposal, Quadratic};
use super::subset::{add_multiple, inner_product};
use crate::error::{Error, Result};
use crate::numeric::difference;
use crate::runtime::Job;

/// Beyond this many rows, conjugate gradients take the place of that matrix.
pub const MAX_ROWS: usize = 3000;
const MAX_STEPS: usize = 60;
/// Once so many models have gone unsolved, this form gives up its budget.
const MAX_FAILURES: usize = 8;
/// How far its prior's pull alone would move a standardised coefficient: at first, and at most.
const FIRST_REACH: f64 = 0.1;
const MAX_REACH: f64 = 1e4;

/// What outlasts a step.
pub struct Dual {
    reach: f64,
    failures: usize,
    /// The residuals of the last minimum, times the roots of its curvatures.
    slopes: Option<Vec<f64>>,
    kernel: Option<Kernel>,
}

/// The rows' products with each other, under the columns' `factors`.
struct Kernel {
    factors: Vec<f64>,
    lower: Mat<f64>,
    /// A further row, for the gaps.
    edge: Vec<f64>,
}

impl Kernel {
    fn of(model: &Quadratic<'_>, factors: &[f64], job: &Job) -> Result<Self> {
        let mut scaled = vec![0.0; factors.len()];
        add_multiple(&mut scaled, model.gaps, 1.0, Some(factors));
        let mut edge = model.design.times(&scaled, job)?;
        edge.push(inner_product(&scaled, model.gaps));
        Ok(Self { factors: factors.to_vec(), lower: model.design.kernel(factors, job)?, edge })
    }

    /// The lower triangle, once [`Squares::weigh`] has been applied from both sides.
    fn weighed(&self, Squares { model, roots, .. }: &Squares<'_>) -> Mat<f64> {
        let (last, weights) = (roots.len(), &model.rows.curvatures);
        let mut means = vec![0.0; last];
        for j in 0..last {
            let below = &self.lower.col_as_slice(j)[j..];
            means[j] += inner_product(below, &weights[j..]);
            add_multiple(&mut means[j + 1..], &below[1..], weights[j], None);
        }
        means.iter_mut().for_each(|mean| *mean /= model.level.total_curvature);
        let (centre, edge_mean) = (model.mean_of(&means), model.mean_of(&self.edge[..last]));
        let (mut matrix, root) = (Mat::zeros(last + 1, last + 1), model.level.curvature.sqrt());
        for j in 0..last {
            let (column, lower) = (matrix.col_as_slice_mut(j), self.lower.col_as_slice(j));
            let own = means[j] - centre;
            (j..last).for_each(|i| column[i] = roots[i] * (lower[i] - means[i] - own) * roots[j]);
            column[last] = root * (self.edge[j] - edge_mean + own) * roots[j];
        }
        matrix[(last, last)] = root * (self.edge[last] + 2.0 * edge_mean + centre) * root;
        matrix
    }
}

impl Default for Dual {
    fn default() -> Self {
        Self { reach: FIRST_REACH, failures: 0, slopes: None, kernel: None }
    }
}

/// The model as a least-squares problem. Its vectors have one more entry than the rows.
struct Squares<'a> {
    model: &'a Quadratic<'a>,
    /// Of the curvatures.
    roots: Vec<f64>,
    /// The residuals of a step of zero.
    start: Vec<f64>,
    /// Of each coefficient's curvature, apart from the rows'.
    inverses: Vec<f64>,
}

impl Squares<'_> {
    /// Takes the rows' moves, and that which the gaps make, to the changes in the residuals.
    fn weigh(&self, values: &mut [f64]) {
        let (last, moves) = values.split_last_mut().expect("there is a last");
        let mean = self.model.mean_of(moves);
        moves.iter_mut().zip(&self.roots).for_each(|(moved, root)| *moved = root * (*moved - mean));
        *last = self.model.level.curvature.sqrt() * (*last + mean);
    }

    fn changes(&self, moves: &[f64], step: &[f64]) -> Vec<f64> {
        let mut changes = [moves, &[inner_product(self.model.gaps, step)]].concat();
        self.weigh(&mut changes);
        changes
    }

    /// The derivatives that these `residuals` give the coefficients.
    fn pulls(&self, residuals: &[f64], job: &Job) -> Result<Vec<f64>> {
        let (model, (last, residuals)) =
            (self.model, residuals.split_last().expect("there is a last"));
        let last = last * model.level.curvature.sqrt();
        let shared = (last - inner_product(&self.roots, residuals)) / model.level.total_curvature;
        let slopes: Vec<f64> = residuals
            .iter()
            .zip(&self.roots)
            .map(|(own, root)| root * (own + root * shared))
            .collect();
        let mut pulls = model.design.transposed_times(&slopes, job)?;
        add_multiple(&mut pulls, model.gaps, last, None);
        Ok(pulls)
    }

    fn best(&self, j: usize, pull: f64) -> f64 {
        let (model, inverse) = (self.model, self.inverses[j]);
        model.limits[j].nearest(model.point[j] - (model.priors[j][0] + pull) * inverse, inverse)
    }

    /// How far to go along `direction`, which adds `change` to the pulls. The dual function's
    /// derivative there is a rising one of straight pieces.
    fn search(
        &self,
        residuals: &[f64],
        direction: &[f64],
        pulls: &[f64],
        change: &[f64],
        job: &Job,
    ) -> Result<f64> {
        let own = [
            inner_product(&difference(residuals, &self.start), direction),
            inner_product(direction, direction),
        ];
        let derivatives = |length: f64| {
            let (mut first, mut second) = (own[0] + length * own[1], own[1]);
            for (j, &change) in change.iter().enumerate() {
                let best = self.best(j, pulls[j] + length * change);
                first -= change * (best - self.model.point[j]);
                second += if self.model.limits[j].holds(best) {
                    0.0
                } else {
                    change * change * self.inverses[j]
                };
            }
            (first, second)
        };
        let (steepest, mut length, mut ends) = (-derivatives(0.0).0, 1.0, [0.0, 1.0]);
        for _ in 0..MAX_STEPS {
            job.check()?;
            let (first, second) = derivatives(length);
            if first.abs() <= 0.1 * steepest || (first < 0.0 && length == 1.0) || steepest <= 0.0 {
                break;
            }
            ends[usize::from(first > 0.0)] = length;
            let newton = length - first / second;
            length = if ends[0] < newton && newton < ends[1] {
                newton
            } else {
                0.5 * (ends[0] + ends[1])
            };
        }
        Ok(length)
    }
}

impl Dual {
    /// For a model that is far from the last.
    pub fn tighten(&mut self) {
        self.reach = self.reach.min(10.0 * FIRST_REACH);
    }

    /// Each coefficient's own curvature, and whether any is still being loosened.
    fn inverses(&self, model: &Quadratic<'_>) -> (Vec<f64>, bool) {
        let rows = model.level.total_curvature;
        let pull = |j: usize| model.priors[j][0].abs() + model.limits[j].sharpness;
        let weakest = (0..model.point.len())
            .map(|j| model.priors[j][1] + pull(j))
            .filter(|&size| size > 0.0)
            .fold(rows, f64::min);
        let mut is_tied = false;
        let inverse = |j: usize| match model.priors[j][1] {
            _ if model.limits[j].is_fixed() => 0.0,
            0.0 => {
                is_tied = true;
                (self.reach / pull(j).max(1e-3 * weakest))
                    .min(1e13 / (rows + model.level.curvature * model.gaps[j].powi(2)))
            }
            curvature => curvature.recip(),
        };
        ((0..model.point.len()).map(inverse).collect(), is_tied)
    }

    pub fn minimise(
        &mut self,
        model: &Quadratic<'_>,
        accuracy: Accuracy,
        budget: &mut usize,
        job: &Job,
    ) -> Result<Proposal> {
        let (level, (inverses, is_tied)) = (model.level, self.inverses(model));
        let roots: Vec<f64> =
            model.rows.curvatures.iter().map(|curvature| curvature.sqrt()).collect();
        let over = |slope: f64, root: f64| if root > 0.0 { slope / root } else { 0.0 };
        let mean = level.total_slope / level.total_curvature;
        let start = model
            .rows
            .slopes
            .iter()
            .zip(&roots)
            .map(|(&slope, &root)| over(slope, root) - root * mean);
        let start = start.chain([over(level.slope, level.curvature.sqrt())]).collect();
        let squares = Squares { model, roots, start, inverses };

        let (mut residuals, mut pulls) =
            (vec![0.0; squares.start.len()], vec![0.0; model.point.len()]);
        let is_smooth = model.is_smooth();
        // The slopes must balance the kinks, so they change little even if sigma changes much.
        let roots = || squares.roots.iter().copied().chain([level.curvature.sqrt()]);
        let mut direction = (!is_smooth).then(|| match &self.slopes {
            Some(slopes) => slopes.iter().zip(roots()).map(|(&a, b)| over(a, b)).collect(),
            None => squares.start.clone(),
        });
        let (mut before, mut last_factors) = (f64::INFINITY, Vec::new());
        for count in 0.. {
            if let Some(direction) = direction {
                let change = squares.pulls(&direction, job)?;
                let length = if is_smooth {
                    1.0
                } else {
                    squares.search(&residuals, &direction, &pulls, &change, job)?
                };
                add_multiple(&mut residuals, &direction, length, None);
                add_multiple(&mut pulls, &change, length, None);
            }
            let point: Vec<f64> =
                pulls.iter().enumerate().map(|(j, &pull)| squares.best(j, pull)).collect();
            let step = difference(&point, model.point);
            let moves = model.design.times(&step, job)?;
            let mut misses = squares.changes(&moves, &step);
            let own = step.iter().zip(&squares.inverses).filter(|(step, _)| **step != 0.0);
            let length = (inner_product(&misses, &misses)
                + own.map(|(step, inverse)| step * step / inverse).sum::<f64>())
            .sqrt();
            add_multiple(&mut misses, &difference(&squares.start, &residuals), 1.0, None);
            let miss = inner_product(&misses, &misses).sqrt();
            let factor =
                |j: usize| if model.limits[j].holds(point[j]) { 0.0 } else { squares.inverses[j] };
            let factors: Vec<f64> = (0..point.len()).map(factor).collect();

            let target = accuracy.least.max(if is_smooth { accuracy.share } else { 1e-3 } * length);
            let is_rounding = miss > 0.9 * before && factors == last_factors;
            if miss <= target
                || is_rounding
                || count == MAX_STEPS
                || *budget == 0
                || !miss.is_finite()
            {
                let is_minimum = miss <= 100.0 * target && !(is_tied && self.reach < MAX_REACH);
                if miss <= 100.0 * target {
                    self.slopes = Some(residuals.iter().zip(roots()).map(|(a, b)| a * b).collect());
                } else {
                    self.failures += 1;
                }
                if self.failures == MAX_FAILURES {
                    *budget = 0;
                }
                self.reach =
                    (self.reach * if miss <= 100.0 * target { 10.0 } else { 0.1 }).min(MAX_REACH);
                return Ok(Proposal { point, moves, is_minimum });
            }
            direction = Some(match model.design.rows() <= MAX_ROWS {
                true => self.solve(&squares, &factors, misses, job)?,
                false => iterate(
                    &squares,
                    &factors,
                    misses,
                    (0.5 * target).max(1e-3 * miss * f64::from(!is_smooth)),
                    budget,
                    job,
                )?,
            });
            (before, last_factors) = (miss, factors);
        }
        unreachable!("the steps are counted")
    }

    fn solve(
        &mut self,
        squares: &Squares<'_>,
        factors: &[f64],
        mut misses: Vec<f64>,
        job: &Job,
    ) -> Result<Vec<f64>> {
        let last = misses.len() - 1;
        self.kernel.take_if(|kernel| kernel.factors != factors);
        let kernel = match &self.kernel {
            Some(kernel) => kernel,
            None => self.kernel.insert(Kernel::of(squares.model, factors, job)?),
        };
        // Rounding can make the matrix indefinite where it should be one. Later steps undo the slack.
        for slack in [1e-15, 1e-13, 1e-10, 1e-6] {
            let mut matrix = kernel.weighed(squares);
            (0..=last).for_each(|j| matrix[(j, j)] += 1.0 + slack * matrix[(j, j)].abs());
            if let Ok(factor) = job.abandonable(last.pow(3) / 3, move || matrix.llt(Side::Lower))? {
                factor.solve_in_place(ColMut::from_slice_mut(&mut misses).as_mat_mut());
                return Ok(misses);
            }
        }
        Err(Error::NotFinite)
    }
}

fn iterate(
    squares: &Squares<'_>,
    factors: &[f64],
    misses: Vec<f64>,
    target: f64,
    budget: &mut usize,
    job: &Job,
) -> Result<Vec<f64>> {
    let model = squares.model;
    let times = |residuals: &[f64]| {
        let mut step = squares.pulls(residuals, job)?;
        step.iter_mut().zip(factors).for_each(|(step, factor)| *step *= factor);
        let mut changes = squares.changes(&model.design.times(&step, job)?, &step);
        add_multiple(&mut changes, residuals, 1.0, None);
        Ok(changes)
    };
    let mut alone = vec![0.0; misses.len()];
    alone[misses.len() - 1] = 1.0;
    let own = model.design.row_squares(factors, job)?.into_iter().zip(&model.rows.curvatures);
    let diagonal =
        own.map(|(square, curvature)| 1.0 + square * curvature).chain(times(&alone)?.pop());
    let (inverses, weights): (Vec<f64>, Vec<f64>) =
        diagonal.map(|entry| (entry.recip(), 1.0)).unzip();
    let solver = ConjugateGradients { inverses: &inverses, weights: &weights, target };
    Ok(solver.solve(times, misses, budget, job)?.0)
}
