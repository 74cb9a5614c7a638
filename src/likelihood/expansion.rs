//! The loss at many points near one, from each row's power series in the move of its predictor.
//!
//! Up to the squares, the series sum to the value, gradient and Hessian at that point. The rest is
//! so small that float32 holds it, and it needs no exponential. Where a block's rows move too far
//! for their series, their losses are computed in full.

use pulp::Simd;

use super::batch::{GroupPredictors, sum_blocks};
use super::remainder::{POINTS, Remainder, sum_at};
use super::{Likelihood, Order};
use crate::data::{Block, DesignBlock};
use crate::error::Result;
use crate::family::binomial::Binomial;
use crate::family::poisson::Poisson;
use crate::family::{Family, Name};
use crate::link::logit;
use crate::loss::{Column, DEGREE, Expandable, Observed};
use crate::numeric::products::LINES;
use crate::numeric::{Dense, Lanes, arch, difference, dot};
use crate::runtime::{BLOCK_ROWS, Job};

/// The most that the ends of all the rows' series may add up to. No chain could detect it.
const TOLERANCE: f64 = 1e-6;
/// With fewer rows than this for each parameter, most moves are too far.
const MIN_ROWS: usize = 64;
/// The series read every column in full. That pays up to this many times the cost of the entries.
const MAX_FILL: usize = 2;
/// About the end of a row's series, on average over standard Normal moves.
const USUAL_END: f64 = 2e-3;
/// How much larger the terms of a move may be than the move, before float32 is too coarse.
const MAX_CANCELLATION: f64 = 30.0;

type Remainders = fn(&Expansion<'_>, &[f64], &Job) -> Result<Vec<f64>>;

pub struct Expansion<'a> {
    likelihood: &'a Likelihood<'a>,
    remainders: Remainders,
    centre: Vec<f64>,
    value: f64,
    gradient: Vec<f64>,
    hessian: Dense,
    /// The squared distance under the Hessian, up to which most blocks' series will do.
    reach: f64,
}

impl<'a> Expansion<'a> {
    /// `None` if the family has no series, or the rows are few or elsewhere.
    pub fn about(
        centre: Vec<f64>,
        likelihood: &'a Likelihood<'a>,
        job: &Job,
    ) -> Result<Option<Self>> {
        let Some(choice) = likelihood.kind.choice() else { return Ok(None) };
        let remainders: Remainders = match choice.family {
            Name::Binomial if Binomial::new(choice.link(), &[]).is_logit => {
                |this, points, job| this.remainders(&Binomial::new(&logit::LINK, &[]), points, job)
            }
            Name::Poisson => |this, points, job| this.remainders(&Poisson, points, job),
            _ => return Ok(None),
        };
        let (rows, size) = (likelihood.rows.count(), centre.len());
        // Pooled rows count for all that they stand for.
        let unpooled =
            likelihood.statistics.map_or(0, |statistics| statistics.totals.count as usize);
        let is_too_sparse = likelihood.units.predictors() > MAX_FILL * likelihood.rows.x.cost();
        if rows == 0 || rows.max(unpooled) < MIN_ROWS * size || is_too_sparse {
            return Ok(None);
        }
        let there = likelihood.evaluate(&centre, Order::Hessian, job)?;
        let intercept = likelihood.layout().only().intercept();
        let curvature = there.hessian[(intercept, intercept)].hi;
        let power = TOLERANCE / (USUAL_END * (rows as f64 + curvature));
        Ok(Some(Self {
            likelihood,
            remainders,
            centre,
            value: there.value,
            gradient: there.gradient,
            hessian: Dense::from_fn(size, size, |i, j| there.hessian[(i, j)].hi),
            reach: curvature * power.powf(2.0 / (DEGREE + 1) as f64),
        }))
    }

    /// As [`Likelihood::losses`].
    pub fn losses(&self, points: &[f64], job: &Job) -> Result<Vec<f64>> {
        let (mut near, mut far, mut quadratics) = (Vec::new(), Vec::new(), Vec::new());
        for point in points.chunks(self.centre.len()) {
            job.check()?;
            let quadratic = self.quadratic(point);
            if quadratic.is_some() { &mut near } else { &mut far }.extend(point);
            quadratics.push(quadratic);
        }
        let mut near = (self.remainders)(self, &near, job)?.into_iter();
        let mut far = self.likelihood.losses(&far, job)?.into_iter();
        let loss = |quadratic: Option<f64>| match quadratic {
            Some(quadratic) => Some(self.value + (quadratic + near.next()?)),
            None => far.next(),
        };
        Ok(quadratics.into_iter().filter_map(loss).collect())
    }

    /// The linear and square terms, if the point suits the series.
    fn quadratic(&self, point: &[f64]) -> Option<f64> {
        let step = difference(point, &self.centre);
        let square = dot(&step, &self.hessian.times(&step));
        let apart: f64 =
            step.iter().enumerate().map(|(j, step)| step * step * self.hessian.column(j)[j]).sum();
        (square <= self.reach && apart <= MAX_CANCELLATION.powi(2) * square)
            .then(|| dot(&step, &self.gradient) + 0.5 * square)
    }

    /// What each point's loss has beyond the squares.
    fn remainders<F: Expandable>(&self, family: &F, points: &[f64], job: &Job) -> Result<Vec<f64>> {
        let (likelihood, size) = (self.likelihood, self.centre.len());
        let [centre, scaled] =
            [&self.centre, points].map(|points| likelihood.scaled(points.to_vec()));
        let mut steps: Vec<f32> =
            points.iter().zip(self.centre.iter().cycle()).map(|(a, b)| (a - b) as f32).collect();
        steps.resize(steps.len().next_multiple_of(POINTS * size), 0.0);
        let moves = Moves {
            family,
            scale: &likelihood.units.scale,
            centre: &centre,
            points: &scaled,
            steps: &steps,
            row_tolerance: TOLERANCE / likelihood.rows.count() as f64,
            job,
        };
        sum_blocks(DesignBlock::whole, likelihood, points.len() / size, job, || {
            let (moves, mut remainder) = (&moves, Remainder::new(likelihood.layout().columns()));
            let mut predictors = GroupPredictors::new(likelihood.layout());
            move |sums: &mut [f64], block: &Block, observed: &Observed| {
                add_remainders(sums, moves, &mut remainder, &mut predictors, block, observed)
            }
        })
    }
}

struct Moves<'a, F> {
    family: &'a F,
    scale: &'a [f64],
    /// The centre and the points, [scaled](Likelihood::scaled).
    centre: &'a [f64],
    points: &'a [f64],
    /// From the centre to each point, in whole groups.
    steps: &'a [f32],
    row_tolerance: f64,
    job: &'a Job,
}

#[pulp::with_simd(add_remainders = arch())]
#[inline(always)]
fn add_remainders_with<S: Simd, F: Expandable>(
    simd: S,
    sums: &mut [f64],
    moves: &Moves<'_, F>,
    remainder: &mut Remainder,
    predictors: &mut GroupPredictors,
    block: &Block<'_>,
    observed: &Observed,
) -> Result<()> {
    let (family, panel, size) = (moves.family, &block.design.panel, moves.centre.len());
    predictors.find(simd, moves.centre, block, observed);
    let centre = &predictors.of(0)[0].clone();
    remainder.read(simd, family, panel, moves.scale, observed, centre);

    let (tolerance, mut strays) = (moves.row_tolerance * panel.rows() as f64, Vec::new());
    for (group, steps) in moves.steps.chunks(POINTS * size).enumerate() {
        moves.job.check()?;
        for (point, [sum, end]) in (group * POINTS..sums.len()).zip(sum_at(remainder, steps)) {
            if end <= tolerance && sum.is_finite() {
                sums[point] += sum;
            } else {
                strays.push(point);
            }
        }
    }
    if strays.is_empty() {
        return Ok(());
    }

    let quadratic = Squares::at(simd, family, observed, centre);
    for strays in strays.chunks(LINES) {
        moves.job.check()?;
        let points: Vec<f64> = strays
            .iter()
            .flat_map(|point| &moves.points[point * size..][..size])
            .copied()
            .collect();
        predictors.find(simd, &points, block, observed);
        for (k, &point) in strays.iter().enumerate() {
            let moved = &predictors.of(k)[0];
            sums[point] += family.total_loss(simd, observed, moved) - quadratic.value(simd, moved);
        }
    }
    Ok(())
}

/// One block's series up to the squares.
struct Squares<'a> {
    centre: &'a [f64],
    loss: f64,
    gradients: [f64; BLOCK_ROWS],
    half_curvatures: [f64; BLOCK_ROWS],
}

impl<'a> Squares<'a> {
    #[inline(always)]
    fn at<S: Simd>(
        simd: S,
        family: &impl Expandable,
        observed: &Observed,
        centre: &'a Column,
    ) -> Self {
        let [mut gradients, mut half_curvatures] = [[0.0; BLOCK_ROWS]; 2];
        for index in 0..observed.length / S::F64_LANES {
            let row = observed.row::<S, 1>(simd, centre, index);
            let terms = family.terms(row);
            terms.gradient.unless_zero(row.weight).store(&mut gradients, index);
            (terms.curvature * 0.5).unless_zero(row.weight).store(&mut half_curvatures, index);
        }
        let loss = family.total_loss(simd, observed, centre);
        Self { centre: &centre[..observed.length], loss, gradients, half_curvatures }
    }

    #[inline(always)]
    fn value<S: Simd>(&self, simd: S, predictor: &[f64]) -> f64 {
        let mut sum = Lanes::splat(simd, 0.0);
        for index in 0..self.centre.len() / S::F64_LANES {
            let step = Lanes::load(simd, predictor, index) - Lanes::load(simd, self.centre, index);
            let gradient = Lanes::load(simd, &self.gradients, index);
            sum = sum
                + step * step.mul_add(Lanes::load(simd, &self.half_curvatures, index), gradient);
        }
        self.loss + sum.sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{Matrix, Rows};
    use crate::family::Kind;
    use crate::likelihood::Standardisation;
    use crate::numeric::irregular;

    const ROWS: usize = 3001;

    /// One row's loss from its response and its linear predictor.
    type Loss = fn(f64, f64) -> f64;

    /// Compares plain sums of `loss` at moves of every size, and counts the points that are near.
    fn check(kind: Kind, loss: Loss, x: fn(usize, usize) -> f64, weighted: bool) -> usize {
        let column = |value: &dyn Fn(usize) -> f64| (0..ROWS).map(value).collect::<Vec<_>>();
        let table: Vec<f64> = (0..3 * ROWS).map(|k| x(k / 3, k % 3)).collect();
        let y = column(&|row| f64::from(irregular(row + 7) > 0.2));
        let weights = column(&|row| if weighted { (row % 4) as f64 } else { 1.0 });
        let offset = column(&|row| 3.0 * irregular(row + 11));
        let rows = Rows {
            weights: Some(Matrix::from_rows(&weights, 1)),
            offset: Some(Matrix::from_rows(&offset, 1)),
            ..Rows::new(Matrix::from_rows(&table, 3), Matrix::from_rows(&y, 1))
        };
        let job = &Job::sequential();
        let units = &Standardisation {
            shift: vec![0.25; 3],
            scale: vec![2.0; 3],
            centre: 0.0,
            response_scale: 1.0,
        };
        let likelihood = Likelihood { kind, rows, units, statistics: None, partitioned: None };
        let centre = [-0.3, 0.2, -0.1, 0.05];
        let expansion = Expansion::about(centre.to_vec(), &likelihood, job).unwrap().unwrap();

        let size = |point: usize| 1e-3 * 1.28f64.powi(point as i32);
        let mut points: Vec<f64> =
            (0..4 * 30).map(|k| centre[k % 4] + size(k / 4) * irregular(k)).collect();
        // Along the difference of the first two columns.
        points.extend([centre[0], centre[1] + 500.1, centre[2] - 500.1, centre[3]]);
        let found = expansion.losses(&points, job).unwrap();
        assert_eq!(found.len(), 31);
        for (point, found) in points.chunks(4).zip(found) {
            let products = |row| (0..3).map(move |j| 2.0 * (x(row, j) - 0.25) * point[j + 1]);
            let predictor = |row| point[0] + offset[row] + products(row).sum::<f64>();
            let terms = (0..ROWS).filter(|&row| weights[row] > 0.0);
            let expected: f64 = terms.map(|row| weights[row] * loss(y[row], predictor(row))).sum();
            // Float32 rounds the remainder, which is a small part of the rise from the centre.
            let rise = (expected - expansion.value).abs();
            let allowed = TOLERANCE + 1e-8 * rise;
            assert!((found - expected).abs() < allowed || found == expected, "{found}, {expected}");
            assert_eq!(expansion.losses(point, job).unwrap(), [found]);
        }
        points.chunks(4).filter_map(|point| expansion.quadratic(point)).count()
    }

    #[test]
    fn losses_match_plain_sums_near_and_far() {
        let families: [(Kind, Loss); 2] = [
            (Kind::Family(Name::Binomial.usual()), |y, z| {
                z.max(0.0) + (-z.abs()).exp().ln_1p() - y * z
            }),
            (Kind::Family(Name::Poisson.usual()), |y, z| z.exp() - y * z),
        ];
        let designs: [fn(usize, usize) -> f64; 3] = [
            |row, j| irregular(3 * row + j),
            // A few rows move far, and the rest do not.
            |row, j| irregular(3 * row + j) * if row % 700 == 5 { 15.0 } else { 1.0 },
            |row, j| irregular(row + j / 2) + 1e-4 * irregular(3 * row + j),
        ];
        for ((kind, loss), x) in families.into_iter().flat_map(|one| designs.map(|x| (one, x))) {
            for weighted in [false, true] {
                assert!((8..28).contains(&check(kind, loss, x, weighted)));
            }
        }
    }
}
