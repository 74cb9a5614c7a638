//! Coordinates in which the population's columns are orthonormal, whatever their units and origin.

use faer::{Col, ColRef, Mat};

use crate::error::Result;
use crate::numeric::{Double, dot, dot_double};
use crate::runtime::Job;
use crate::statistics::{Solution, Statistics};

/// A line is its height at `origin` and then its coefficients.
pub struct Fixed<'a> {
    pub statistics: &'a Statistics,
    pub intercept: bool,
    pub origin: Vec<f64>,
    /// The lines that are orthonormal under the rows' weights.
    pub basis: Mat<f64>,
    pub log_determinant: f64,
    /// Of least squares, with no groups.
    pub solution: Solution,
    columns: &'a [usize],
}

/// The same lines, by their heights at `shift`.
pub fn about(lines: &Mat<f64>, origin: &[f64], shift: &[f64]) -> Mat<f64> {
    let (mut moved, gaps) = (lines.clone(), crate::numeric::difference(shift, origin));
    (0..lines.ncols()).for_each(|j| moved[(0, j)] += dot(&gaps, &lines.col_as_slice(j)[1..]));
    moved
}

impl<'a> Fixed<'a> {
    pub fn new(
        statistics: &'a Statistics,
        columns: &'a [usize],
        intercept: bool,
        job: &Job,
    ) -> Result<Self> {
        let (solution, width) =
            (statistics.solve(columns, intercept, job)?, statistics.predictors());
        let (first, rank) = (usize::from(intercept), solution.kept.len());
        let origin = (0..width).map(|j| if intercept { statistics.mean[j].hi } else { 0.0 });
        let (mut basis, mut log_determinant) = (Mat::zeros(1 + width, first + rank), 0.0);
        if intercept {
            basis[(0, 0)] = statistics.totals.weight.hi.sqrt().recip();
            log_determinant += basis[(0, 0)].ln();
        }
        for (k, &place) in solution.kept.iter().enumerate() {
            log_determinant += solution.root[(place, k)].abs().ln();
            (0..rank)
                .for_each(|j| basis[(1 + columns[place], first + j)] = solution.root[(place, j)]);
        }
        let origin = origin.collect();
        Ok(Self { statistics, intercept, origin, basis, log_determinant, solution, columns })
    }

    pub fn rank(&self) -> usize {
        self.basis.ncols()
    }

    pub fn weight(&self) -> f64 {
        self.statistics.totals.weight.hi
    }

    /// The height of the least-squares line at some values of the predictors.
    pub fn least_squares_at(&self, x: &[f64]) -> Double {
        let (line, x) = (&self.solution.coefficients, Vec::from_iter(x.iter().map(|&x| x.into())));
        line.constant + dot_double(&line.coef, &x)
    }

    /// The intercept and the coefficients at some coordinates.
    pub fn coefficients(&self, coordinates: &[f64]) -> Vec<f64> {
        let line = &self.basis * ColRef::from_slice(coordinates);
        let mut line = Vec::from_iter(line.iter().copied());
        line[0] -= dot(&self.origin, &line[1..]);
        line
    }

    /// The inverse of that.
    pub fn coordinates(&self, coefficients: &[f64]) -> Vec<f64> {
        let height = coefficients[0] + dot(&self.origin, &coefficients[1..]);
        let asked = Col::from_fn(self.columns.len(), |place| coefficients[1 + self.columns[place]]);
        let first = self.intercept.then(|| height * self.weight().sqrt());
        first.into_iter().chain((&self.solution.factor * asked).iter().copied()).collect()
    }

    /// The variance over the rows of a linear predictor.
    pub fn variance(&self, coefficients: &[f64]) -> f64 {
        let own = self.coordinates(coefficients);
        let own = &own[usize::from(self.intercept)..];
        let gap = |j: usize| (self.statistics.mean[j].hi - self.origin[j]) * coefficients[1 + j];
        let mean: f64 = (0..self.origin.len()).map(gap).sum();
        (dot(own, own) / self.weight() - mean * mean).max(0.0)
    }
}
