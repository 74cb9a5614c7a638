//! Columns of independent Poisson counts, with Gamma priors on their means.

use rand::RngExt;

use super::{Emissions, Family, Parts};
use crate::distribution::{Count, Univariate};
use crate::latent::Step;
use crate::latent::blocks::Block;
use crate::latent::conjugate::{MIN_PROBABILITY, gamma, gamma_divergence, log_gap};
use crate::numeric::special::log_factorial;
use crate::numeric::{Panel, sum, sum_of};
use crate::runtime::Random;

/// From here on, the terms of a log probability cancel too much to be summed as they stand.
const LARGE_COUNT: f64 = 256.0;

pub struct Poisson {
    /// Of each column. Log densities are relative to those of this mean, which keeps them small.
    pub typical: Vec<f64>,
    /// Of each mean's prior. One and zero make it flat.
    pub shapes: Vec<f64>,
    pub rates: Vec<f64>,
}

struct At<'a> {
    family: &'a Poisson,
    point: Parts<&'a [f64]>,
    is_variational: bool,
    /// The log density of a count, as a line.
    slopes: Vec<f64>,
    intercepts: Vec<f64>,
}

impl Family for Poisson {
    fn at<'a>(
        &'a self,
        point: Parts<&'a [f64]>,
        is_variational: bool,
    ) -> Option<Box<dyn Emissions + 'a>> {
        let (slopes, intercepts) = (Vec::new(), Vec::new());
        let mut at = At { family: self, point, is_variational, slopes, intercepts };
        for (j, (mean, typical)) in point.means.iter().zip(self.typical.iter().cycle()).enumerate()
        {
            let gap = if is_variational { log_gap(at.approximation(j)[0]) } else { 0.0 };
            at.slopes.push((mean.max(MIN_PROBABILITY) / typical).ln() + gap);
            at.intercepts.push(typical - mean);
        }
        Some(Box::new(at))
    }

    fn log_constant(&self) -> Option<Box<dyn Fn(usize, f64) -> f64 + '_>> {
        let logs = Vec::from_iter(self.typical.iter().map(|rate| rate.ln()));
        Some(Box::new(move |column, count| match self.typical[column] {
            rate if count < LARGE_COUNT => count * logs[column] - rate - log_factorial(count),
            rate => Count::Poisson { rate }.log_density(count),
        }))
    }
}

impl At<'_> {
    /// The shape and rate of a mean's variational distribution.
    fn approximation(&self, j: usize) -> [f64; 2] {
        let rate = self.family.rates[j] + self.point.sizes[j];
        [rate * self.point.means[j], rate]
    }

    /// Each column, and the place of a state's mean for it.
    fn places(&self, state: usize) -> impl Iterator<Item = (usize, usize)> + use<> {
        let width = self.family.typical.len();
        (0..width).zip(state * width..)
    }
}

impl Emissions for At<'_> {
    fn penalty(&self) -> f64 {
        let Poisson { shapes, rates, .. } = self.family;
        let each = |(j, mean): (usize, &f64)| match self.is_variational {
            true => gamma_divergence(self.approximation(j), [shapes[j], rates[j]]),
            false => rates[j] * mean - (shapes[j] - 1.0) * mean.max(MIN_PROBABILITY).ln(),
        };
        self.point.means.iter().enumerate().map(each).sum()
    }

    fn log_densities(&self, state: usize, constant: f64, block: &Block, logs: &mut [f64]) {
        logs.fill(constant + self.places(state).map(|(_, j)| self.intercepts[j]).sum::<f64>());
        for (column, j) in self.places(state) {
            let (counts, slope) = (block.values.column(column), self.slopes[j]);
            logs.iter_mut().zip(counts).for_each(|(log, count)| *log += slope * count);
        }
    }

    fn incomplete_log_density(&self, state: usize, row: &[f64], missing: &[usize]) -> f64 {
        let observed = self.places(state).filter(|(column, _)| !missing.contains(column));
        observed.map(|(column, j)| self.intercepts[j] + self.slopes[j] * row[column]).sum()
    }

    fn add_sums(&self, block: &Block, shares: &Panel, sums: &mut Parts<&mut [f64]>) {
        for state in 0..shares.columns() {
            let shares = shares.column(state);
            let total = sum(shares);
            for (column, j) in self.places(state) {
                sums.means[j] += sum_of(block.values.column(column), shares, |a, b| a * b);
                sums.sizes[j] += total;
            }
        }
    }

    fn add_incomplete(
        &self,
        (state, share): (usize, f64),
        (row, missing): (&[f64], &[usize]),
        sums: &mut Parts<&mut [f64]>,
        _: Option<&mut Random>,
    ) {
        for (column, j) in self.places(state).filter(|(column, _)| !missing.contains(column)) {
            sums.means[j] += share * row[column];
            sums.sizes[j] += share;
        }
    }

    fn update(
        &self,
        sums: &Parts<&[f64]>,
        step: &mut Step<'_>,
        next: &mut Parts<&mut [f64]>,
    ) -> Option<()> {
        for (j, mean) in next.means.iter_mut().enumerate() {
            let (total, shape) = (sums.means[j], self.family.shapes[j]);
            let count = match step {
                Step::Mode => total + (shape - 1.0),
                Step::Variational => total + shape,
                Step::Draw(random) => gamma(total + shape, random),
            };
            let rate = sums.sizes[j] + self.family.rates[j];
            *mean = (rate > 0.0).then(|| (count / rate).max(MIN_PROBABILITY))?;
        }
        Some(())
    }

    fn draw_near(&self, point: &mut Parts<&mut [f64]>, random: &mut Random) {
        for (j, mean) in point.means.iter_mut().enumerate() {
            let [shape, rate] = self.approximation(j);
            *mean = gamma(shape, random) / rate;
        }
    }

    fn draw_row(&self, state: usize, row: &mut [f64], random: &mut Random) {
        for (column, j) in self.places(state) {
            // It refuses zero, and means so large that their noise is below rounding.
            let mean = self.point.means[j];
            row[column] = rand_distr::Poisson::new(mean).map_or(mean, |one| random.sample(one));
        }
    }
}
