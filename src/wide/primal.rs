//! Minimises the quadratic model by columns.
//!
//! A smooth model takes conjugate gradients alone. With kinks or bounds, few columns are in play,
//! so only a working set of them is read. Coordinate descent finds which are free, and conjugate
//! gradients then move those together.

use super::gradients::ConjugateGradients;
use super::quadratic::{Accuracy, Level, Proposal, Quadratic};
use super::subset::{Subset, add_multiple, inner_product};
use crate::error::Result;
use crate::numeric::difference;
use crate::optimize::Limits;
use crate::runtime::Job;

/// Where the columns depend on each other, only the priors curve the model. So a derivative is
/// judged against no more than this multiple of its own prior's precision.
const MAX_INFORMATION: f64 = 1e6;
/// The fewest held columns that a new working set takes in.
const MIN_CANDIDATES: usize = 32;
/// Sweeps that gain less than this in the squared distance to go are slow.
const SLOW_SWEEP: f64 = 0.3;

/// What the model says of one coefficient.
#[derive(Clone, Copy)]
struct Coordinate<'a> {
    at: f64,
    /// Of the smooth part, where the step begins.
    derivative: f64,
    curvature: f64,
    prior_curvature: f64,
    /// The column's mean under the rows' curvatures, and that less the origin.
    mean: f64,
    gap: f64,
    /// Times the square of a derivative, it gives that of a distance from the minimum.
    weight: f64,
    limits: &'a Limits,
}

impl Coordinate<'_> {
    /// The rate at which the model falls in the better direction. It is negative if it rises in both.
    fn descent(&self, value: f64, derivative: f64) -> f64 {
        let rate = |upwards: bool, sign: f64| {
            self.limits
                .piece(value, upwards)
                .map_or(f64::NEG_INFINITY, |piece| -sign * (derivative + piece.derivative))
        };
        rate(true, 1.0).max(rate(false, -1.0))
    }

    fn square_to_go(&self, value: f64, derivative: f64) -> f64 {
        self.descent(value, derivative).max(0.0).powi(2) * self.weight
    }
}

fn coordinates<'a>(model: &Quadratic<'a>, job: &Job) -> Result<Vec<Coordinate<'a>>> {
    let Level { total_slope, total_curvature, slope, curvature, .. } = model.level;
    let moments = model.design.moments(&model.rows.slopes, &model.rows.curvatures, job)?;
    let coordinate = |(j, [product, total, square]): (usize, [f64; 3])| {
        let (limits, [pull, prior_curvature]) = (&model.limits[j], model.priors[j]);
        let mean = total / total_curvature;
        let gap = mean + model.gaps[j];
        let own = (square - total * mean).max(0.0) + curvature * gap * gap + prior_curvature;
        let own = if own > 0.0 { own } else { 1e-12 * total_curvature };
        let precision = prior_curvature
            + limits.sharpness.powi(2)
            + f64::from(prior_curvature == 0.0) * pull * pull;
        Coordinate {
            at: model.point[j],
            derivative: product - total_slope * mean + slope * gap + pull,
            curvature: own,
            prior_curvature,
            mean,
            gap,
            weight: if limits.is_fixed() {
                0.0
            } else if precision > 0.0 {
                own.min(MAX_INFORMATION * precision).recip()
            } else {
                own.recip()
            },
            limits,
        }
    };
    Ok(moments.into_iter().enumerate().map(coordinate).collect())
}

/// Turns some columns' plain products with their own combination by a step into the Hessian's.
fn completion(each: &[Coordinate], level: Level) -> impl Fn(Vec<f64>, &[f64]) -> Vec<f64> + use<> {
    let all = |field: fn(&Coordinate) -> f64| -> Vec<f64> { each.iter().map(field).collect() };
    let (means, gaps, priors) =
        (all(|one| one.mean), all(|one| one.gap), all(|one| one.prior_curvature));
    move |mut products, step| {
        add_multiple(
            &mut products,
            &means,
            -level.total_curvature * inner_product(&means, step),
            None,
        );
        add_multiple(&mut products, &gaps, level.curvature * inner_product(&gaps, step), None);
        add_multiple(&mut products, step, 1.0, Some(&priors));
        products
    }
}

/// The columns that are in play, which outlast a step.
#[derive(Default)]
pub struct Primal {
    columns: Vec<usize>,
    subset: Option<Subset>,
}

impl Primal {
    /// Each sweep or product takes one from the `budget`.
    pub fn minimise(
        &mut self,
        model: &Quadratic<'_>,
        accuracy: Accuracy,
        budget: &mut usize,
        job: &Job,
    ) -> Result<Proposal> {
        let all = coordinates(model, job)?;
        let to_go =
            all.iter().map(|one| one.square_to_go(one.at, one.derivative)).sum::<f64>().sqrt();
        let mut target = accuracy.least.max(accuracy.share * to_go);
        let mut point = model.point.to_vec();
        if to_go <= accuracy.least {
            return Ok(Proposal { point, moves: vec![0.0; model.design.rows()], is_minimum: true });
        }
        if model.is_smooth() {
            let (complete, weights) = (completion(&all, model.level), &model.rows.curvatures);
            let times =
                |step: &[f64]| Ok(complete(model.design.products_times(weights, step, job)?, step));
            let descents = all.iter().map(|one| -one.derivative).collect();
            let (step, is_minimum) = newton_step(all, descents, target, times, budget, job)?;
            add_multiple(&mut point, &step, 1.0, None);
            return Ok(Proposal { point, moves: model.design.times(&step, job)?, is_minimum });
        }

        let outside = self.choose(model, &all, job)?;
        // A set that may still change is not worth its last digits.
        target =
            target.max(0.3 * outside).max(if accuracy.share == 0.0 { 1e-3 * to_go } else { 0.0 });
        let subset = self.subset.as_ref().expect("it has been chosen");
        let each: Vec<Coordinate> = self.columns.iter().map(|&j| all[j]).collect();
        let values = each.iter().map(|one| one.at).collect();
        let mut descent = Descent {
            model,
            subset,
            each,
            values,
            moves: vec![0.0; subset.rows()],
            totals: [0.0; 2],
        };
        let is_solved = descent.run(target, budget, job)?;
        self.columns.iter().zip(&descent.values).for_each(|(&j, &value)| point[j] = value);
        let moves =
            subset.combine(self.columns.iter().map(|&j| point[j] - model.point[j]).enumerate());
        Ok(Proposal { point, moves, is_minimum: is_solved && outside <= accuracy.least })
    }

    /// Takes the free columns, and the held ones that are nearest to being freed. It gives the
    /// distance to go of those that are left outside.
    fn choose(&mut self, model: &Quadratic<'_>, all: &[Coordinate], job: &Job) -> Result<f64> {
        let outside = |columns: &[usize]| {
            let mut inside = vec![false; all.len()];
            columns.iter().for_each(|&j| inside[j] = true);
            let others = all.iter().zip(inside).filter(|(_, inside)| !inside);
            others.map(|(one, _)| one.square_to_go(one.at, one.derivative)).sum::<f64>().sqrt()
        };
        if self.subset.is_some() && outside(&self.columns) == 0.0 {
            return Ok(0.0);
        }
        let (mut columns, mut held) = (Vec::new(), Vec::new());
        for (j, one) in all.iter().enumerate().filter(|(_, one)| !one.limits.is_fixed()) {
            match one.limits.holds(one.at) {
                true => held.push((one.descent(one.at, one.derivative) / one.curvature.sqrt(), j)),
                false => columns.push(j),
            }
        }
        let count = columns.len().max(MIN_CANDIDATES).max(model.design.rows().min(all.len()) / 16);
        if count < held.len() {
            held.select_nth_unstable_by(count, |a, b| b.0.total_cmp(&a.0));
        }
        columns.extend(held.iter().take(count).map(|&(_, j)| j));
        columns.sort_unstable();
        self.subset = None;
        (self.subset, self.columns) = (Some(model.design.subset(&columns, job)?), columns);
        Ok(outside(&self.columns))
    }
}

fn newton_step(
    each: Vec<Coordinate>,
    descents: Vec<f64>,
    target: f64,
    times: impl FnMut(&[f64]) -> Result<Vec<f64>>,
    budget: &mut usize,
    job: &Job,
) -> Result<(Vec<f64>, bool)> {
    let inverse =
        |one: &Coordinate| if one.limits.is_fixed() { 0.0 } else { one.curvature.recip() };
    let (inverses, weights): (Vec<f64>, Vec<f64>) =
        each.iter().map(|one| (inverse(one), one.weight)).unzip();
    // There may be millions, and the iteration needs none.
    drop(each);
    ConjugateGradients { inverses: &inverses, weights: &weights, target }
        .solve(times, descents, budget, job)
}

/// The model on the working set.
struct Descent<'a> {
    model: &'a Quadratic<'a>,
    subset: &'a Subset,
    each: Vec<Coordinate<'a>>,
    values: Vec<f64>,
    /// The rows' moves so far, times their curvatures.
    moves: Vec<f64>,
    /// The moves of the mean, and of that less the origin, times their curvatures.
    totals: [f64; 2],
}

impl Descent<'_> {
    fn derivative(&self, k: usize) -> f64 {
        let one = &self.each[k];
        let centring = one.gap * self.totals[1] - one.mean * self.totals[0];
        one.derivative
            + self.subset.dot(k, &self.moves)
            + centring
            + one.prior_curvature * (self.values[k] - one.at)
    }

    fn set(&mut self, k: usize, value: f64) {
        let (step, level) =
            (value - std::mem::replace(&mut self.values[k], value), &self.model.level);
        if step != 0.0 {
            self.subset.add(k, step, Some(&self.model.rows.curvatures), &mut self.moves);
            self.totals[0] += step * self.each[k].mean * level.total_curvature;
            self.totals[1] += step * self.each[k].gap * level.curvature;
        }
    }

    fn run(&mut self, target: f64, budget: &mut usize, job: &Job) -> Result<bool> {
        let (mut before, mut slow) = (f64::INFINITY, 0);
        while *budget > 0 {
            job.check()?;
            *budget -= 1;
            let (mut square, mut switches, mut free) = (0.0, 0, 0);
            for k in 0..self.each.len() {
                let (one, value, derivative) = (&self.each[k], self.values[k], self.derivative(k));
                let reach = one.curvature.recip();
                let next = one.limits.nearest(value - derivative * reach, reach);
                square += one.square_to_go(value, derivative);
                switches += usize::from(one.limits.holds(value) != one.limits.holds(next));
                free += usize::from(!one.limits.holds(next));
                self.set(k, next);
            }
            if square <= target * target {
                return Ok(true);
            }
            slow = if square > SLOW_SWEEP * before { slow + 1 } else { 0 };
            before = square;
            if slow >= 2 && 50 * switches <= free {
                self.move_free(target.max(0.01 * square.sqrt()) / 2.0, budget, job)?;
                (before, slow) = (f64::INFINITY, 0);
            }
        }
        Ok(false)
    }

    /// Takes a Newton step in the free coefficients, each of which stops at the end of its piece.
    fn move_free(&mut self, target: f64, budget: &mut usize, job: &Job) -> Result<()> {
        let free: Vec<usize> =
            (0..self.each.len()).filter(|&k| !self.each[k].limits.holds(self.values[k])).collect();
        let each: Vec<Coordinate> = free.iter().map(|&k| self.each[k]).collect();
        let values: Vec<f64> = free.iter().map(|&k| self.values[k]).collect();
        let piece =
            |(one, &value): (&Coordinate, &f64)| one.limits.piece(value, true).expect("it is free");
        let pieces: Vec<_> = each.iter().zip(&values).map(piece).collect();
        let descents: Vec<f64> = free
            .iter()
            .zip(&pieces)
            .map(|(&k, piece)| -self.derivative(k) - piece.derivative)
            .collect();
        let complete = completion(&each, self.model.level);
        let times = |step: &[f64]| {
            let mut moves = self.subset.combine(free.iter().copied().zip(step.iter().copied()));
            moves
                .iter_mut()
                .zip(&self.model.rows.curvatures)
                .for_each(|(moved, weight)| *moved *= weight);
            Ok(complete(free.iter().map(|&k| self.subset.dot(k, &moves)).collect(), step))
        };
        let allowed = (*budget).min(10 + free.len().min(100));
        let mut left = allowed;
        let (step, _) = newton_step(each, descents.clone(), target, times, &mut left, job)?;
        *budget -= allowed - left;

        let room = |k: usize| {
            (if step[k] > 0.0 { pieces[k].high } else { pieces[k].low } - values[k]) / step[k]
        };
        let unblocked = (0..free.len()).filter(|&k| step[k] != 0.0).map(room).fold(1.0, f64::min);
        let mut fraction: f64 = 1.0;
        let next = loop {
            let moved =
                |k: usize| (values[k] + fraction * step[k]).clamp(pieces[k].low, pieces[k].high);
            let next: Vec<f64> = (0..free.len()).map(moved).collect();
            let change = difference(&next, &values);
            if fraction <= unblocked
                || inner_product(&change, &times(&change)?)
                    < 1.9 * inner_product(&change, &descents)
            {
                break next;
            }
            fraction = if fraction > 0.01 { (fraction / 3.0).max(unblocked) } else { unblocked };
        };
        free.iter().zip(next).for_each(|(&k, value)| self.set(k, value));
        Ok(())
    }
}
