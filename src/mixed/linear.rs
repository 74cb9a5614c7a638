//! The Gaussian model's likelihood, or its restricted one, from cross-products alone.
//!
//! A point is the noise's variance and then the terms' matrices. The response is the residual of
//! least squares, scaled to a mean square of one, so that nothing large is left to cancel.

use std::f64::consts::TAU;
use std::sync::Arc;

use faer::linalg::solvers::Solve;
use faer::{Col, Mat, Side};

use super::blocks::{inverse_root, product, sized, sum_blocks, table};
use super::covariance::{Covariance, Terms};
use super::fixed::{Fixed, about};
use super::identification::{self, Information};
use super::search::{
    Criterion, Evaluation, Metric, Minimum, Space, Status, TOLERANCE, Wanted, minimise,
    profile_interval,
};
use super::sums::GroupSums;
use super::system::System;
use super::{Estimate, Method, Report};
use crate::error::{Error, Refusal, Result};
use crate::numeric::{Double, dot};
use crate::runtime::{Job, Random};
use rand::SeedableRng;

/// Added to the noise's variance. Below this share of the whole, the cross-products lose it.
const LEAST_NOISE: f64 = 1e-10;
/// Up to this cost, a search is always repeated from a second start.
const CHEAP: usize = 1 << 18;
/// It gets up to so many more if it is singular or the two disagree, each to this tolerance at first.
const RESTARTS: usize = 6;
const ROUGHLY: f64 = 0.01;

/// What does not change with the point.
pub struct LinearModel<'a> {
    pub fixed: &'a Fixed<'a>,
    pub sums: &'a GroupSums,
    pub terms: Terms,
    is_restricted: bool,
    /// Of the response.
    pub unit: f64,
    /// Each group's products with the orthonormal columns and then the response.
    products: Vec<Vec<f64>>,
    space: Space,
    at_zero: Information,
}

#[derive(Clone)]
pub struct Linear<'a> {
    pub model: Arc<LinearModel<'a>>,
    pub system: System,
    /// As last evaluated: the coefficients' coordinates, a root of their covariance over the noise's, and the
    /// effects.
    coordinates: Vec<f64>,
    root: Mat<f64>,
    effects: Vec<f64>,
}

struct Solved {
    /// Of the residuals and the effects.
    squares: f64,
    /// The effects that each orthonormal column and then the response would have by itself.
    table: Vec<f64>,
}

/// The terms' matrices over the noise's variance.
fn relative(point: &[f64]) -> Vec<f64> {
    point[1..].iter().map(|variance| variance / (point[0] + LEAST_NOISE)).collect()
}

impl LinearModel<'_> {
    fn rows(&self) -> f64 {
        self.fixed.statistics.totals.count as f64
    }

    /// About how large the gradient's rounding error is, in standard errors.
    pub fn rounding(&self, point: &[f64]) -> f64 {
        10.0 * f64::EPSILON * self.rows().sqrt() / (point[0] + LEAST_NOISE)
    }

    pub fn sigma(&self, point: &[f64]) -> f64 {
        self.unit * (point[0] + LEAST_NOISE).sqrt()
    }

    pub fn point(&self, estimate: &Estimate) -> Vec<f64> {
        let noise = (estimate.auxiliaries[0] / self.unit).powi(2) - LEAST_NOISE;
        let noise = if noise < 1e-6 * LEAST_NOISE { 0.0 } else { noise };
        [vec![noise], self.terms.point(&estimate.factors, self.unit)].concat()
    }

    /// One scoring step from no variance, which needs no factor: Rao's MINQUE estimate.
    fn by_moments(&self) -> Vec<f64> {
        let (zeros, width) = (self.terms.spherical(0.0), self.fixed.rank() + 1);
        let covariance = self.terms.at(&zeros);
        let squares = |(products, axes): (&Vec<f64>, &Mat<f64>)| {
            let (k, sums) = (axes.nrows(), products[width - 1..].iter().step_by(width));
            let sums = Vec::from_iter(sums.copied());
            let along = table(&sums, sums.len() / k, k) * axes;
            along.transpose() * &along
        };
        let squares = Vec::from_iter(self.products.iter().zip(&covariance.axes).map(squares));
        let slopes = self.at_zero.traces.iter().zip(covariance.gradient(&squares));
        let slopes = slopes.map(|(trace, square)| trace - 0.5 * square);
        let gradient = Vec::from_iter([0.0].into_iter().chain(slopes));
        let metric = Metric::near(&self.at_zero.with_noise(self.rows()));
        let mut point = metric.step(&self.space, &[vec![1.0], zeros].concat(), &gradient).0;
        point[0] = point[0].max(0.02);
        point
    }
}

impl<'a> Linear<'a> {
    /// `columns` has each group's terms.
    pub fn new(
        fixed: &'a Fixed<'a>,
        sums: &'a GroupSums,
        columns: &[Vec<Vec<usize>>],
        is_restricted: bool,
        job: &Job,
    ) -> Result<Self> {
        let (rows, solution) = (fixed.statistics.totals.count as f64, &fixed.solution);
        if solution.residual_norm <= solution.rounding_norm {
            return Err(Refusal::ExactFit.into());
        }
        let (unit, rank, last) =
            (solution.residual_norm / rows.sqrt(), fixed.rank(), fixed.origin.len());
        let mut basis = about(&fixed.basis, &fixed.origin, &sums.shift[..last]);
        basis.resize_with(last + 2, rank + 1, |_, _| 0.0);
        let height = Double::from(sums.shift[last]) - fixed.least_squares_at(&sums.shift[..last]);
        let residual =
            [height.hi].into_iter().chain(solution.coefficients.coef.iter().map(|c| -c.hi));
        residual.chain([1.0]).enumerate().for_each(|(i, entry)| basis[(i, rank)] = entry / unit);

        let (products, terms) = (sums.times(&basis), Terms::new(sums, columns, rows)?);
        let at_zero = identification::check(sums, &terms, (&products, rank, rank + 1), Some(rows))?;
        let space = Space { free: 0, sizes: [&[1], &terms.space.sizes[..]].concat() };
        let model =
            LinearModel { fixed, sums, terms, is_restricted, unit, products, space, at_zero };
        Ok(Self {
            model: Arc::new(model),
            system: System::new(sums, job)?,
            coordinates: Vec::new(),
            root: Mat::new(),
            effects: Vec::new(),
        })
    }

    /// At the point that was last evaluated.
    pub fn estimate(&self, point: &[f64]) -> Estimate {
        let (model, sigma) = (&*self.model, self.model.sigma(point));
        Estimate {
            origin: model.fixed.origin.clone(),
            root: &model.fixed.basis * &self.root * sigma,
            factors: model.terms.factors(&relative(point), sigma),
            auxiliaries: vec![sigma],
        }
    }

    /// The profile intervals of a group's sds, or else of sigma.
    pub fn intervals(
        mut self,
        estimate: &Estimate,
        group: Option<usize>,
        level: f64,
        job: &Job,
    ) -> Result<Vec<[f64; 2]>> {
        let (model, point) = (self.model.clone(), self.model.point(estimate));
        if let Some(group) = group {
            return model.terms.intervals(&mut self, &point, (group, model.unit), level, job);
        }
        let unit = Col::full(1, model.unit);
        Ok(vec![profile_interval(&mut self, &point, (0, unit.as_ref()), level, job)?])
    }

    /// With the effects eliminated, what is left is generalised least squares.
    fn solve(&mut self, covariance: &Covariance<'_>, job: &Job) -> Result<Option<Solved>> {
        let (model, system) = (&*self.model, &mut self.system);
        if !system.factorise(model.sums, &covariance.factors, job)? {
            return Ok(None);
        }
        let (size, rank) = (system.pattern().size, model.fixed.rank());
        let products = system.gather(&model.products, rank + 1);
        let mut solved = products.clone();
        system.factor.solve(&mut solved, rank + 1);
        let mut left =
            -(table(&products, size, rank + 1).transpose() * table(&solved, size, rank + 1));
        (0..rank).for_each(|j| left[(j, j)] += 1.0);
        let Ok(factor) = left.get(..rank, ..rank).llt(Side::Lower) else { return Ok(None) };
        let coordinates: Col<f64> = factor.solve(left.get(..rank, rank));
        let explained: f64 = left.get(..rank, rank).transpose() * &coordinates;
        self.coordinates = coordinates.iter().copied().collect();
        let effect = |row: &[f64]| row[rank] - dot(&row[..rank], &self.coordinates);
        self.effects = solved.chunks_exact(rank + 1).map(effect).collect();
        self.root = inverse_root(factor.L());
        let squares = (model.rows() + left[(rank, rank)] - explained).max(0.0);
        Ok(Some(Solved { squares, table: solved }))
    }

    /// Unbalanced groups can give several maxima, and one of them is often on the boundary.
    fn best_minimum(&mut self, job: &Job) -> Result<Minimum> {
        let model = self.model.clone();
        let mut best = minimise(self, &model.by_moments(), TOLERANCE, job)?;
        for inflation in model.terms.inflated_starts(model.sums, model.fixed) {
            self.restart(&[vec![0.1], model.terms.spherical(inflation)].concat(), &mut best, job)?;
        }
        let is_settled =
            best.status == Status::Converged && model.space.deficiency(&best.point) == 0;
        if is_settled && (best.history.len() <= 3 || self.system.pattern().cost > CHEAP) {
            return Ok(best);
        }
        let (mut random, mut is_doubtful) = (Random::seed_from_u64(0), !is_settled);
        for restart in 0..=RESTARTS.min(4 * CHEAP / self.system.pattern().cost) {
            let start = match restart {
                0 => [vec![0.1], model.terms.spherical(3.0)],
                _ if is_doubtful => [vec![0.5], model.terms.scattered(&mut random)],
                _ => break,
            };
            is_doubtful |= self.restart(&start.concat(), &mut best, job)?;
        }
        Ok(best)
    }

    /// Keeps the minimum from `start` if that is better. It says whether the two differ.
    fn restart(&mut self, start: &[f64], best: &mut Minimum, job: &Job) -> Result<bool> {
        let mut other = self.clone();
        let rough = minimise(&mut other, start, ROUGHLY, job)?;
        let differs = (rough.value - best.value).abs() > ROUGHLY;
        if rough.improves_on(best) || best.status != Status::Converged {
            let mut found = minimise(&mut other, &rough.point, TOLERANCE, job)?;
            found.history.splice(..1, rough.history);
            if found.improves_on(best) {
                (*best, *self) = (found, other);
            }
        }
        Ok(differs)
    }

    pub fn fit(mut self, job: &Job) -> Result<Report> {
        job.begin("estimating the variances", 0);
        let Minimum { point, value, gradient, status, history, .. } = self.best_minimum(job)?;
        // With no noise at all, the likelihood would rise by a half for each spare row.
        if point[0] < LEAST_NOISE && gradient[0] * LEAST_NOISE > 0.1 {
            return Err(Refusal::ExactFit.into());
        }
        let model = &*self.model;
        let (fixed, unit, sigma) = (model.fixed, model.unit, model.sigma(&point));
        let mut coef =
            fixed.coefficients(&Vec::from_iter(self.coordinates.iter().map(|c| c * unit)));
        let line = &fixed.solution.coefficients;
        for (sum, plain) in coef.iter_mut().zip([&line.constant].into_iter().chain(&line.coef)) {
            *sum += plain.hi;
        }
        if !coef.iter().all(|value| value.is_finite()) {
            return Err(Error::NotFinite);
        }
        let estimate = self.estimate(&point);
        let per_row = model.rows() / fixed.weight();
        let squares = model.terms.mean_squares(&point[1..]);
        let of_groups = squares.iter().map(|square| square * unit * unit * per_row).collect();
        Ok(Report {
            status,
            method: if model.is_restricted { Method::Restricted } else { Method::Exact },
            laplace_error: None,
            history,
            log_likelihood: -value,
            variances: (fixed.variance(&coef), of_groups, sigma * sigma * per_row),
            coef,
            auxiliary_root: Mat::zeros(1, 0),
            effects: self
                .system
                .effects(&model.terms.factors(&relative(&point), unit), &self.effects),
            effect_sds: self.system.sds(&estimate.factors),
            estimate,
            sums: None,
        })
    }
}

impl Criterion for Linear<'_> {
    fn space(&self) -> &Space {
        &self.model.space
    }

    fn evaluate(&mut self, point: &[f64], wanted: Wanted, job: &Job) -> Result<Option<Evaluation>> {
        let (model, noise, relative) =
            (self.model.clone(), point[0] + LEAST_NOISE, relative(point));
        let covariance = model.terms.at(&relative);
        let Some(Solved { squares, table: solved }) = self.solve(&covariance, job)? else {
            return Ok(None);
        };
        let (size, rank, system) = (self.effects.len(), model.fixed.rank(), &mut self.system);
        let freedom = model.rows() - if model.is_restricted { rank as f64 } else { 0.0 };
        let mut twice = system.log_determinant
            + squares / noise
            + freedom * ((TAU * noise).ln() + 2.0 * model.unit.ln())
            - model.fixed.statistics.totals.log_weight;
        system.factor.invert(job)?;
        let mut precisions = system.precisions(model.sums, &covariance);
        if model.is_restricted {
            let of_root: f64 = (0..rank).map(|j| self.root[(j, j)].ln()).sum();
            twice -= 2.0 * (of_root + model.fixed.log_determinant);
            let shared =
                product(table(&solved, size, rank + 1).subcols(0, rank), self.root.as_ref());
            restrict(&mut precisions, system, &covariance.sds, &shared, rank);
        }

        // First by the logarithm of the noise's variance, and the variances relative to that.
        let widths = precisions.iter().zip(&model.terms.widths);
        let mut slopes = Vec::from_iter(widths.map(|(blocks, &k)| sum_blocks(blocks, k) * 0.5));
        let traces = covariance.gradient(&slopes);
        system.add_outer(&mut slopes, &covariance, [&self.effects; 2], -0.5 / noise);
        let by_relative = covariance.gradient(&slopes);
        let by_noise = 0.5 * (freedom - squares / noise) - dot(&by_relative, &relative);
        let gradient = [by_noise].iter().chain(&by_relative).map(|slope| slope / noise).collect();
        let mut information = Mat::new();
        if wanted.information {
            let own = Information {
                traces,
                information: covariance.information(model.sums, &precisions),
            };
            let mut jacobian = Mat::<f64>::identity(point.len(), point.len());
            (1..point.len()).for_each(|i| jacobian[(i, 0)] = -relative[i - 1]);
            information =
                jacobian.transpose() * own.with_noise(freedom) * &jacobian * noise.powi(-2);
        }
        Ok(Evaluation { value: 0.5 * twice, gradient, information }.if_finite())
    }
}

/// Takes from each level's precision what the coefficients use up. `shared` has rows of `rank`.
fn restrict(
    precisions: &mut [Vec<f64>],
    system: &System,
    sds: &[Vec<f64>],
    shared: &[f64],
    rank: usize,
) {
    for ((blocks, sds), positions) in
        precisions.iter_mut().zip(sds).zip(&system.pattern().positions)
    {
        let (k, over) = (sds.len(), Vec::from_iter(sds.iter().map(|sd| sd.recip())));
        sized!(k => for (block, &position) in blocks.chunks_exact_mut(k * k).zip(positions) {
            let row = |a: usize| &shared[(position as usize + a) * rank..][..rank];
            for ab in 0..k * k {
                block[ab] -= dot(row(ab / k), row(ab % k)) * over[ab / k] * over[ab % k];
            }
        });
    }
}
