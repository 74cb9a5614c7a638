//! A mixture or a hidden Markov model with its rows, as the three methods see it.

use std::sync::OnceLock;

use rand::RngExt;

use super::relabel::relabelled;
use super::starts::{Starts, distance};
use super::{Kind, Parts, Pass, Specification};
use crate::error::Result;
use crate::latent::conjugate::normalise;
use crate::latent::{Blocks, LatentModel, Point, Step};
use crate::numeric::{Square, dot};
use crate::runtime::{Job, Random};

/// A component is spurious if it has fewer than this many rows for each dimension and one more, and
/// in some direction has less than this share of the components' pooled variance.
const FEW_ROWS: f64 = 5.0;
const THIN: f64 = 1e-3;
/// Among another's rows chance offers more to pick from, so there the share rises as the rows fall.
const MAX_THIN: f64 = 0.5;
/// On few rows, a swap of states costs as much as a step, so only this share of steps try one.
const SWAP_CHANCE: f64 = 0.2;
/// The usual number of starts is this over the cost of a step, within the limits below.
const BUDGET: usize = 400_000_000;
const MIN_STARTS: usize = 24;
const MAX_STARTS: usize = 100;
/// About how many multiplications an exponential is worth, and a step's fixed work for each state.
const EXP_COST: usize = 30;
const STATE_COST: usize = 20_000;
/// In complete rows, which go through the vector kernels.
const GAP_COST: usize = 100;

/// Gives the sums over partitions at a point, which may be a variational one.
pub type Ask<'a> = &'a (dyn Fn(&[f64], bool) -> Result<Vec<f64>> + Sync);

#[allow(clippy::large_enum_variant, reason = "a model has only one")]
pub enum Rows<'a> {
    Memory(Blocks<'a>),
    /// With their number. They can be climbed on, but neither started from nor sampled.
    Partitions(Ask<'a>, f64),
}

pub struct StateModel<'a> {
    specification: &'a Specification,
    rows: Rows<'a>,
    total: f64,
    /// Of each column, as its unit.
    sds: &'a [f64],
    /// The part of the log-likelihood that no parameter changes.
    log_constant: f64,
    /// Whether the prior is the same for every order of the states.
    is_exchangeable: bool,
    starts: OnceLock<Starts>,
}

impl<'a> StateModel<'a> {
    pub fn new(
        specification: &'a Specification,
        rows: Rows<'a>,
        sds: &'a [f64],
        is_exchangeable: bool,
    ) -> Self {
        let (total, mut log_constant) = match &rows {
            Rows::Memory(blocks) => (blocks.observations.total(), 0.0),
            Rows::Partitions(_, total) => (*total, 0.0),
        };
        if let Rows::Memory(blocks) = &rows {
            specification.each_constant(&blocks.observations, |_, term| log_constant += term);
        }
        let starts = OnceLock::new();
        Self { specification, rows, total, sds, log_constant, is_exchangeable, starts }
    }

    fn starts(&self) -> &Starts {
        let Rows::Memory(blocks) = &self.rows else { unreachable!("starts come from a sample") };
        let make = || Starts::new(self.specification.shape, &blocks.observations, self.sds);
        self.starts.get_or_init(make)
    }

    /// With any known values, and the counts that its probabilities suggest.
    fn completed(&self, mut point: Point) -> Point {
        let shape = self.specification.shape;
        let mut parts = shape.parts_mut(&mut point);
        for (values, prior) in parts.simplexes().zip(self.specification.simplexes()) {
            normalise(values);
            prior.impose(values);
        }
        let each = self.total / shape.states as f64;
        parts.totals.fill(each);
        parts.sizes.fill(each);
        parts.totals[0] = if shape.is_markov { 1.0 } else { self.total };
        if !shape.is_markov {
            // Counts have a size for each of a state's columns.
            let each = parts.sizes.len() / shape.states;
            let sizes = parts.sizes.chunks_mut(each).zip(&*parts.weights);
            sizes.for_each(|(sizes, weight)| sizes.fill(weight * self.total));
        }
        self.specification.family.impose(parts);
        point
    }

    /// A Metropolis move that exchanges two states, which leaves the likelihood as it is.
    fn swap_states(&self, point: Point, random: &mut Random) -> Point {
        if random.random::<f64>() > SWAP_CHANCE {
            return point;
        }
        let Specification { shape, .. } = self.specification;
        let mut order = Vec::from_iter(0..shape.states);
        order.swap(random.random_range(0..shape.states), random.random_range(0..shape.states));
        let swapped = shape.reordered(&point, &order);
        let penalty = |point: &[f64]| {
            let densities = self.specification.at(point, false);
            densities.map_or(f64::NAN, |at| self.specification.penalty(point, &at, false))
        };
        if random.random::<f64>().ln() < penalty(&point) - penalty(&swapped) {
            swapped
        } else {
            point
        }
    }

    /// Whether a Gaussian state's mean would be no outlier among the rows of some larger state.
    fn is_among_others(&self, point: Parts<&[f64]>, state: usize) -> bool {
        let (shape, log_rows) = (self.specification.shape, self.total.ln());
        // Laurent and Massart's bound on the largest of so many chi-squared values.
        let most = shape.width as f64 + 2.0 * ((shape.width as f64 * log_rows).sqrt() + log_rows);
        // The other state was fitted without these rows, which makes them seem further than they are.
        let reach = 1.6 * most;
        let is_larger = |&other: &usize| point.sizes[other] > point.sizes[state];
        (0..shape.states)
            .filter(is_larger)
            .any(|other| distance(shape, point, other, state) < reach)
    }

    /// For each free covariance matrix, the unit of each of its rows.
    fn unit(&self, matrix: usize, row: usize) -> f64 {
        let (shape, (count, size)) =
            (self.specification.shape, self.specification.shape.matrices());
        self.sds[if size == 1 && count > shape.states { matrix % shape.width } else { row }]
    }
}

impl LatentModel for StateModel<'_> {
    fn rows(&self) -> f64 {
        self.total
    }

    fn cost(&self) -> usize {
        let rows = match &self.rows {
            Rows::Memory(blocks) => blocks.observations.x.rows() + GAP_COST * blocks.gaps(),
            Rows::Partitions(_, total) => *total as usize,
        };
        self.specification.cost(rows)
    }

    fn usual_starts(&self) -> usize {
        (BUDGET / self.cost()).clamp(MIN_STARTS, MAX_STARTS)
    }

    fn step(&self, point: &[f64], mut step: Step<'_>, job: &Job) -> Result<Option<(f64, Point)>> {
        let (specification, shape) = (self.specification, self.specification.shape);
        let is_variational = matches!(step, Step::Variational);
        let Some(densities) = specification.at(point, is_variational) else { return Ok(None) };
        let sums = match (&self.rows, &mut step) {
            (Rows::Partitions(ask, _), _) => ask(point, is_variational)?,
            (Rows::Memory(blocks), step) => {
                Pass::new(&densities, blocks, step.random(), job)?.sums(job)?
            }
        };
        let (sums, mut next) = (shape.sums(&sums), vec![0.0; point.len()]);
        let mut parts = shape.parts_mut(&mut next);
        let counts = || [sums.weights].into_iter().chain(sums.transitions.chunks(shape.states));
        for ((row, prior), counts) in parts.simplexes().zip(specification.simplexes()).zip(counts())
        {
            prior.update(counts, &mut step, row);
        }
        parts.totals.iter_mut().zip(counts()).for_each(|(total, row)| *total = row.iter().sum());
        parts.sizes.copy_from_slice(sums.sizes);
        let updated = densities.emissions.update(&sums, &mut step, &mut parts);
        if updated.is_none() || !next.iter().all(|value| value.is_finite()) {
            return Ok(None);
        }
        Ok(Some(match step {
            Step::Draw(random) if !self.is_exchangeable => (0.0, self.swap_states(next, random)),
            Step::Draw(_) => (0.0, next),
            _ => {
                let penalty = specification.penalty(point, &densities, is_variational);
                (sums.totals[0] + self.log_constant - penalty, next)
            }
        }))
    }

    fn start(&self, index: usize, random: &mut Random) -> Point {
        self.completed(self.starts().fresh(index, random))
    }

    fn neighbour(&self, point: &[f64], index: usize, random: &mut Random) -> Point {
        self.completed(self.starts().near(point, index, random))
    }

    fn loosened(&self, point: &[f64]) -> Point {
        let (shape, mut point) = (self.specification.shape, point.to_vec());
        let parts = shape.parts_mut(&mut point);
        if shape.is_markov {
            parts.weights.fill(1.0);
            parts.transitions.iter_mut().for_each(|value| *value += 1e-4);
        }
        self.completed(point)
    }

    fn is_spurious(&self, point: &[f64]) -> bool {
        let Specification { shape, family, .. } = self.specification;
        if !family.is_unbounded() {
            return false;
        }
        let (parts, size) = (shape.parts(point), shape.matrices().1);
        let matrix = |index: usize| Square::new(size, &parts.covariances[index * size * size..]);
        let is_thin = |share: f64, (place, own): (usize, usize)| {
            let mut excess = matrix(own);
            for (state, count) in parts.sizes.iter().enumerate() {
                let other = shape.cells(state).nth(place).map_or(own, |cell| cell.matrix);
                excess.add(-share * count / self.total, matrix(other).values());
            }
            excess.cholesky().is_none()
        };
        let has_few = |&state: &usize| parts.sizes[state] < FEW_ROWS * (size + 1) as f64;
        let mut small = (0..shape.states).filter(has_few);
        small.any(|state| {
            let plenty = (parts.sizes[state] / (size + 1) as f64 - 1.0) / (FEW_ROWS - 1.0);
            let share = if self.is_among_others(parts, state) {
                THIN.powf(plenty).min(MAX_THIN)
            } else {
                THIN
            };
            shape.cells(state).map(|cell| cell.matrix).enumerate().any(|cell| is_thin(share, cell))
        })
    }

    /// Roots keep probabilities and counts positive, and Cholesky factors the covariances.
    fn coordinates(&self, point: &[f64]) -> Vec<f64> {
        let shape = self.specification.shape;
        let (parts, size) = (shape.parts(point), shape.matrices().1);
        let roots =
            |values: &'_ [f64], unit: f64| Vec::from_iter(values.iter().map(|v| (v / unit).sqrt()));
        let mut found = roots(&point[..shape.states + parts.transitions.len()], 1.0);
        let means = parts.means.iter().zip(self.sds.iter().cycle());
        match shape.kind {
            Kind::Gaussian(_) => found.extend(means.map(|(mean, sd)| mean / sd)),
            Kind::Poisson => found.extend(means.map(|(mean, sd)| (mean / sd).sqrt())),
            Kind::Categorical => found.extend(roots(parts.means, 1.0)),
        }
        for (index, matrix) in parts.covariances.chunks((size * size).max(1)).enumerate() {
            let root = Square::new(size, matrix).semidefinite_root();
            for i in 0..size {
                found.extend(root.row(i).iter().map(|value| value / self.unit(index, i)));
            }
        }
        found.extend(roots(&point[shape.report_size()..], self.total));
        found
    }

    fn at(&self, coordinates: &[f64]) -> Point {
        let (shape, size) = (self.specification.shape, self.specification.shape.matrices().1);
        let mut point = Vec::from_iter(coordinates.iter().map(|root| root * root));
        point[shape.report_size()..].iter_mut().for_each(|count| *count *= self.total);
        let (given, mut parts) = (shape.parts(coordinates), shape.parts_mut(&mut point));
        parts.simplexes().for_each(normalise);
        let means = parts.means.iter_mut().zip(given.means).zip(self.sds.iter().cycle());
        match shape.kind {
            Kind::Gaussian(_) => means.for_each(|((mean, given), sd)| *mean = given * sd),
            Kind::Poisson => means.for_each(|((mean, _), sd)| *mean *= sd),
            Kind::Categorical => parts.means.chunks_mut(shape.width).for_each(normalise),
        }
        for (at, value) in parts.covariances.iter_mut().enumerate() {
            let (index, i, j) = (at / (size * size), at / size % size, at % size);
            let row = |i: usize| &given.covariances[(index * size + i) * size..][..size];
            *value = dot(row(i), row(j)) * (self.unit(index, i) * self.unit(index, j));
        }
        point
    }

    fn draw_near(&self, point: &[f64], random: &mut Random) -> Point {
        let (specification, mut draw) = (self.specification, point.to_vec());
        let (mut parts, totals) =
            (specification.shape.parts_mut(&mut draw), specification.shape.parts(point).totals);
        for ((row, prior), &total) in parts.simplexes().zip(specification.simplexes()).zip(totals) {
            prior.draw_near(row, total, random);
        }
        if let Some(densities) = specification.at(point, true) {
            densities.emissions.draw_near(&mut parts, random);
        }
        draw
    }

    fn report(&self, points: &[Point], pivot: &[f64], job: &Job) -> Result<Vec<f64>> {
        relabelled(self.specification.shape, points, pivot, job)
    }
}

impl Specification {
    /// About how many multiplications a step takes on so many rows.
    pub fn cost(&self, rows: usize) -> usize {
        let (shape, size) = (self.shape, self.shape.matrices().1);
        let chain = if shape.is_markov { EXP_COST + shape.states * (shape.states + 4) } else { 0 };
        let row = EXP_COST + chain + shape.columns() * (size + 3);
        shape.states * (rows * row + STATE_COST + 30 * shape.width * size * size)
    }
}
