//! Each row's density and scores, and simulated rows, at a cost of columns times factors.

use super::{Shape, by_rows, view};
use crate::latent::blocks::Block;
use crate::latent::conjugate::normal;
use crate::latent::prediction::{RowModel, Scratch};
use crate::numeric::special::LOG_ROOT_TWO_PI;
use crate::numeric::{Square, dot};
use crate::runtime::Random;

/// One report, in the columns' own units and on uncorrelated factors.
pub struct Scorer<'a> {
    means: &'a [f64],
    /// The sds of the columns' own noise, and the loadings in units of those.
    noise: Vec<f64>,
    loadings: Vec<f64>,
    /// It makes the reported factors of those.
    mixing: Square,
    /// The factors' precision, given a complete row.
    precision: Square,
}

impl<'a> Scorer<'a> {
    pub fn new(shape: Shape, report: &'a [f64]) -> Self {
        let ([_, uniquenesses, means, rest], k) = (shape.parts(report), shape.factors);
        let (sds, correlations) = rest.split_at(shape.columns);
        let mixing = Square::new(k, correlations).semidefinite_root();
        let mut loadings =
            Vec::from_iter(by_rows((shape.loadings(report) * view(&mixing)).as_ref()));
        let mut precision = Square::identity(k);
        for (row, uniqueness) in loadings.chunks_mut(k).zip(uniquenesses) {
            row.iter_mut().for_each(|value| *value /= uniqueness.sqrt());
            precision.add_outer(1.0, row, row);
        }
        let noise = uniquenesses.iter().zip(sds).map(|(own, sd)| own.sqrt() * sd).collect();
        Self { means, noise, loadings, mixing, precision }
    }

    fn rows(&self) -> impl Iterator<Item = &[f64]> {
        self.loadings.chunks(self.mixing.size())
    }

    pub fn simulate(&self, row: &mut [f64], random: &mut Random) {
        let factors = Vec::from_iter((0..self.mixing.size()).map(|_| normal(random)));
        for (j, (value, loadings)) in row.iter_mut().zip(self.rows()).enumerate() {
            *value = self.means[j] + self.noise[j] * (dot(loadings, &factors) + normal(random));
        }
    }

    /// Turns the products of a row with the loadings into its scores. It returns how much of the
    /// row's sum of squares those explain.
    fn solve(&self, root: &Square, products: &mut [f64]) -> f64 {
        root.solve_lower(products);
        let explained = dot(products, products);
        root.solve_upper(products);
        for i in (0..products.len()).rev() {
            products[i] = dot(&products[..=i], self.mixing.row(i));
        }
        explained
    }
}

impl RowModel for Scorer<'_> {
    fn evaluate(&self, _: usize, block: &Block, scratch: &mut Scratch, _: bool) {
        let (Scratch { table, peaks, totals: deviations }, k) = (scratch, self.mixing.size());
        let constant = |j: usize| 2.0 * (LOG_ROOT_TWO_PI + self.noise[j].ln());
        peaks.fill((0..self.noise.len()).map(constant).sum());
        (0..k).for_each(|f| table.column_mut(f).fill(0.0));
        for (j, loadings) in self.rows().enumerate() {
            let (mean, factor) = (self.means[j], self.noise[j].recip());
            let values = deviations.iter_mut().zip(block.values.column(j));
            values.for_each(|(deviation, value)| *deviation = (value - mean) * factor);
            for gap in block.gaps.iter().filter(|gap| gap.columns.contains(&j)) {
                deviations[gap.place] = 0.0;
                peaks[gap.place] -= constant(j);
            }
            peaks.iter_mut().zip(&*deviations).for_each(|(sum, value)| *sum += value * value);
            for (f, loading) in loadings.iter().enumerate() {
                let sums = table.column_mut(f).iter_mut().zip(&*deviations);
                sums.for_each(|(sum, value)| *sum += loading * value);
            }
        }
        let usual = self.precision.clone().semidefinite_root();
        let (log_determinant, mut scores) = (usual.log_determinant(), vec![0.0; k]);
        let mut gaps = block.gaps.iter().peekable();
        for (place, peak) in peaks.iter_mut().enumerate() {
            scores.iter_mut().enumerate().for_each(|(f, score)| *score = table.column(f)[place]);
            *peak += match gaps.next_if(|gap| gap.place == place) {
                None => log_determinant - self.solve(&usual, &mut scores),
                Some(gap) => {
                    let mut precision = self.precision.clone();
                    for row in gap.columns.iter().map(|j| &self.loadings[j * k..][..k]) {
                        precision.add_outer(-1.0, row, row);
                    }
                    let root = precision.semidefinite_root();
                    root.log_determinant() - self.solve(&root, &mut scores)
                }
            };
            *peak *= -0.5;
            scores.iter().enumerate().for_each(|(f, &score)| table.column_mut(f)[place] = score);
        }
    }
}
