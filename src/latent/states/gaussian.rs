//! Gaussian emissions. Means have independent Normal priors, and each free covariance matrix an
//! inverse Wishart one, so each is updated given the other.

use super::kernels::{Columns, add_moments, subtract_distances};
use super::shape::Cell;
use super::{Emissions, Family, Parts, Shape};
use crate::latent::blocks::Block;
use crate::latent::conjugate::{Gaussian, normal, wishart_root};
use crate::latent::{InverseWishart, Step};
use crate::numeric::special::LOG_ROOT_TWO_PI;
use crate::numeric::{Panel, Square, dot};
use crate::runtime::Random;

/// A standard deviation below this share of its mean is rounding error. So is one below the second.
const MIN_RELATIVE_SD: f64 = 4.0 * f64::EPSILON;
const MIN_SD: f64 = 1e-140;

pub struct Normal {
    pub shape: Shape,
    /// Of each mean's prior. A precision of zero makes it flat.
    pub locs: Vec<f64>,
    pub precisions: Vec<f64>,
    pub covariances: Vec<InverseWishart>,
}

struct Covariance {
    root: Square,
    inverse_root: Square,
    inverse: Square,
    /// How many rows are behind it, under variational Bayes.
    count: Option<f64>,
}

struct At<'a> {
    family: &'a Normal,
    point: Parts<&'a [f64]>,
    /// Of the matrices.
    size: usize,
    covariances: Vec<Covariance>,
    /// Of each state's log density.
    constants: Vec<f64>,
    /// What the variational spread of the means adds to the penalty.
    spread_penalty: f64,
}

impl Family for Normal {
    fn at<'a>(
        &'a self,
        point: Parts<&'a [f64]>,
        is_variational: bool,
    ) -> Option<Box<dyn Emissions + 'a>> {
        let (shape, size) = (self.shape, self.shape.matrices().1);
        let factored = |matrix: &[f64]| {
            let root = Square::new(size, matrix).cholesky()?;
            let inverse_root = root.lower_inverse();
            let (inverse, count) = (inverse_root.inner(), is_variational.then_some(0.0));
            Some(Covariance { root, inverse_root, inverse, count })
        };
        let covariances =
            point.covariances.chunks(size * size).map(factored).collect::<Option<_>>()?;
        let constants = vec![0.0; shape.states];
        let mut at = At { family: self, point, size, covariances, constants, spread_penalty: 0.0 };
        for cell in shape.all_cells().filter(|_| is_variational) {
            *at.covariances[cell.matrix].count.as_mut()? += point.sizes[cell.state];
        }
        for cell in shape.all_cells() {
            let Covariance { root, inverse, count, .. } = &at.covariances[cell.matrix];
            let is_lost =
                |(j, mean): (usize, &f64)| root[(j, j)] <= MIN_SD.max(MIN_RELATIVE_SD * mean.abs());
            if at.means(cell).iter().enumerate().any(is_lost) {
                return None;
            }
            let mut constant = -0.5 * root.log_determinant() - size as f64 * LOG_ROOT_TWO_PI;
            if let Some(count) = count {
                let mean = at.mean_given(cell, point.sizes[cell.state])?;
                let spread = mean.root.inverse_of_outer();
                constant += 0.5 * self.covariances[cell.matrix].log_gap(*count);
                constant -= 0.5 * dot(inverse.values(), spread.values());
                at.spread_penalty +=
                    mean.spread_penalty(&spread, |j| self.precisions[cell.start + j]);
            }
            at.constants[cell.state] += constant;
        }
        Some(Box::new(at))
    }

    fn is_unbounded(&self) -> bool {
        self.covariances.iter().any(InverseWishart::is_flat)
    }

    fn impose(&self, point: Parts<&mut [f64]>) {
        let matrices = point.covariances.chunks_mut(self.shape.matrices().1.pow(2));
        for (matrix, prior) in matrices.zip(&self.covariances).filter(|(_, one)| one.is_known()) {
            matrix.copy_from_slice(prior.scale.values());
        }
    }
}

/// A cell of a row, with its missing values at their conditional means.
struct Completed {
    deviations: Vec<f64>,
    /// The missing ones among those, and the Cholesky factor of their conditional precision.
    missing: Vec<usize>,
    root: Square,
}

impl At<'_> {
    fn means(&self, cell: Cell) -> &[f64] {
        &self.point.means[cell.start..][..self.size]
    }

    fn columns<'a>(&'a self, cell: Cell, block: &'a Block) -> Columns<'a> {
        Columns { values: &block.values, first: cell.first_column, means: self.means(cell) }
    }

    /// The distribution of a cell's means, given its covariance and so many rows.
    fn mean_given(&self, cell: Cell, count: f64) -> Option<Gaussian> {
        let prior = |j: usize| self.family.precisions[cell.start + j];
        Gaussian::new(count, &self.covariances[cell.matrix].inverse, prior)
    }

    fn completed(&self, cell: Cell, row: &[f64], missing: &[usize]) -> Completed {
        let inverse = &self.covariances[cell.matrix].inverse;
        let within = |&column: &usize| column.checked_sub(cell.first_column);
        let missing = Vec::from_iter(missing.iter().filter_map(within).filter(|&j| j < self.size));
        let mut deviations =
            crate::numeric::difference(&row[cell.first_column..], self.means(cell));
        missing.iter().for_each(|&j| deviations[j] = 0.0);
        let part = Square::from_fn(missing.len(), |i, j| inverse[(missing[i], missing[j])]);
        let root = part.semidefinite_root();
        let mut means = Vec::from_iter(missing.iter().map(|&j| -dot(inverse.row(j), &deviations)));
        root.solve_lower(&mut means);
        root.solve_upper(&mut means);
        missing.iter().zip(means).for_each(|(&j, mean)| deviations[j] = mean);
        Completed { deviations, missing, root }
    }
}

impl Emissions for At<'_> {
    fn penalty(&self) -> f64 {
        let Normal { locs, precisions, covariances, .. } = self.family;
        let of_mean = |j: usize| 0.5 * precisions[j] * (self.point.means[j] - locs[j]).powi(2);
        let of_matrix = |(prior, own): (&InverseWishart, &Covariance)| {
            prior.penalty(&own.root, &own.inverse, own.count)
        };
        self.spread_penalty
            + (0..locs.len()).map(of_mean).sum::<f64>()
            + covariances.iter().zip(&self.covariances).map(of_matrix).sum::<f64>()
    }

    fn log_densities(&self, state: usize, constant: f64, block: &Block, logs: &mut [f64]) {
        logs.fill(constant + self.constants[state]);
        for cell in self.family.shape.cells(state) {
            let inverse_root = &self.covariances[cell.matrix].inverse_root;
            subtract_distances(self.columns(cell, block), inverse_root, logs);
        }
    }

    fn incomplete_log_density(&self, state: usize, row: &[f64], missing: &[usize]) -> f64 {
        let of_cell = |cell: Cell| {
            let Completed { deviations, root, .. } = self.completed(cell, row, missing);
            let inverse_root = &self.covariances[cell.matrix].inverse_root;
            let square = |i: usize| dot(&deviations[..=i], inverse_root.row(i)).powi(2);
            -0.5 * ((0..self.size).map(square).sum::<f64>() + root.log_determinant())
        };
        self.constants[state]
            + missing.len() as f64 * LOG_ROOT_TWO_PI
            + self.family.shape.cells(state).map(of_cell).sum::<f64>()
    }

    fn add_sums(&self, block: &Block, shares: &Panel, sums: &mut Parts<&mut [f64]>) {
        let (size, mut spare) = (self.size, None);
        for cell in self.family.shape.all_cells() {
            let first = &mut sums.means[cell.start..][..size];
            let second = &mut sums.covariances[cell.start * size..][..size * size];
            let (columns, shares) = (self.columns(cell, block), shares.column(cell.state));
            let total = add_moments(columns, shares, [first, second], &mut spare);
            if cell.first_column == 0 {
                sums.sizes[cell.state] += total;
            }
        }
    }

    fn add_incomplete(
        &self,
        (state, share): (usize, f64),
        (row, missing): (&[f64], &[usize]),
        sums: &mut Parts<&mut [f64]>,
        mut random: Option<&mut Random>,
    ) {
        sums.sizes[state] += share;
        for cell in self.family.shape.cells(state) {
            let Completed { mut deviations, missing, root } = self.completed(cell, row, missing);
            // The missing values' sums of products about their mean: expected, or drawn.
            let spread = match random.as_deref_mut() {
                _ if missing.is_empty() => Square::default(),
                None => root.inverse_of_outer().scaled(share),
                Some(random) => {
                    let colour = root.lower_inverse().transposed();
                    let noise = Vec::from_iter(missing.iter().map(|_| normal(random)));
                    for (&j, noise) in missing.iter().zip(colour.times(&noise)) {
                        deviations[j] += noise / share.sqrt();
                    }
                    colour.product(&wishart_root(missing.len(), share - 1.0, random)).outer()
                }
            };
            let second = &mut sums.covariances[cell.start * self.size..];
            for (i, deviation) in deviations.iter().enumerate() {
                sums.means[cell.start + i] += share * deviation;
                let products = second[i * self.size..].iter_mut().zip(&deviations[..=i]);
                products.for_each(|(sum, other)| *sum += share * deviation * other);
            }
            for (i, &one) in missing.iter().enumerate() {
                (0..=i).for_each(|j| second[one * self.size + missing[j]] += spread[(i, j)]);
            }
        }
    }

    fn update(
        &self,
        sums: &Parts<&[f64]>,
        step: &mut Step<'_>,
        next: &mut Parts<&mut [f64]>,
    ) -> Option<()> {
        let (Normal { shape, locs, precisions, covariances }, size) = (self.family, self.size);
        let mut pooled = vec![(0.0, Square::zeros(size)); covariances.len()];
        for cell in shape.all_cells() {
            let (count, first) = (sums.sizes[cell.state], &sums.means[cell.start..][..size]);
            let (total, scatter) = &mut pooled[cell.matrix];
            let mut moves = Vec::from_iter(first.iter().map(|sum| sum / count));
            if precisions[cell.start..][..size].iter().any(|&precision| precision > 0.0) {
                moves = self.covariances[cell.matrix].inverse.times(first);
                for (value, j) in moves.iter_mut().zip(cell.start..) {
                    *value += precisions[j] * (locs[j] - self.point.means[j]);
                }
                let mean = self.mean_given(cell, count)?;
                mean.solve(&mut moves, step);
                if let Step::Variational = step {
                    scatter.add(count, mean.root.inverse_of_outer().values());
                }
            }
            *total += count;
            for (i, &moved) in moves.iter().enumerate() {
                next.means[cell.start + i] = self.point.means[cell.start + i] + moved;
                let second = &sums.covariances[(cell.start + i) * size..];
                for j in 0..=i {
                    scatter[(i, j)] +=
                        second[j] - first[i] * moves[j] + moved * (count * moves[j] - first[j]);
                    scatter[(j, i)] = scatter[(i, j)];
                }
            }
        }
        let matrices = next.covariances.chunks_mut(size * size).zip(covariances);
        for ((matrix, prior), (count, scatter)) in matrices.zip(pooled) {
            matrix.copy_from_slice(prior.update(count, scatter, step)?.values());
        }
        Some(())
    }

    fn draw_near(&self, point: &mut Parts<&mut [f64]>, random: &mut Random) {
        for cell in self.family.shape.all_cells() {
            if let Some(mean) = self.mean_given(cell, self.point.sizes[cell.state]) {
                mean.add_noise(&mut point.means[cell.start..][..self.size], random);
            }
        }
        let matrices = point.covariances.chunks_mut(self.size * self.size);
        for ((matrix, prior), own) in matrices.zip(&self.family.covariances).zip(&self.covariances)
        {
            let (centre, count) = (Square::new(self.size, matrix), own.count.unwrap_or(0.0));
            matrix.copy_from_slice(prior.draw_near(centre, count, random).values());
        }
    }

    fn draw_row(&self, state: usize, row: &mut [f64], random: &mut Random) {
        for cell in self.family.shape.cells(state) {
            let (values, means) = (&mut row[cell.first_column..][..self.size], self.means(cell));
            values.fill_with(|| normal(random));
            for i in (0..self.size).rev() {
                values[i] =
                    means[i] + dot(&values[..=i], self.covariances[cell.matrix].root.row(i));
            }
        }
    }
}
