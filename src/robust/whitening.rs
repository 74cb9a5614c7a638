//! The coordinates in which the information matrix is the identity.

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::scores::Scores;
use crate::data::{Rows, row_norms};
use crate::error::Result;
use crate::numeric::matrix_format;
use crate::runtime::Job;
use crate::statistics::Statistics;

/// Closer to one than this, leverage is one but for rounding.
pub(super) const FULL_LEVERAGE: f64 = 1.0 - 1e-10;

#[derive(Clone, Serialize, Deserialize)]
pub struct Whitening {
    /// Whether the first parameter is the linear predictor at `origin`.
    pub intercept: bool,
    pub origin: Vec<f64>,
    /// A root of the inverse information, with a row for each parameter.
    #[serde(with = "matrix_format")]
    pub root: Mat<f64>,
}

impl Whitening {
    /// For least squares, whose solution has this `root`.
    pub fn of_solution(statistics: &Statistics, root: MatRef<'_, f64>, intercept: bool) -> Self {
        let (columns, rank) = root.shape();
        if !intercept {
            return Self { intercept, origin: vec![0.0; columns], root: root.to_owned() };
        }
        let means = &statistics.mean[..columns];
        let root = Mat::from_fn(1 + columns, 1 + rank, |i, k| match (i, k) {
            (0, 0) => statistics.totals.weight.hi.sqrt().recip(),
            // The origin misses the means by their rounding.
            (0, _) => -(0..columns).map(|j| means[j].lo * root[(j, k - 1)]).sum::<f64>(),
            (_, 0) => 0.0,
            _ => root[(i - 1, k - 1)],
        });
        Self { intercept, origin: means.iter().map(|mean| mean.hi).collect(), root }
    }

    pub fn of(statistics: &Statistics, intercept: bool, job: &Job) -> Result<Self> {
        let root = statistics.solve_all(intercept, job)?.root;
        Ok(Self::of_solution(statistics, root.as_ref(), intercept))
    }

    /// The diagonal of the hat matrix, for rows of the given weight in the `information`.
    pub fn leverage(
        &self,
        rows: &Rows<'_>,
        information: impl Fn(usize) -> f64,
        job: &Job,
    ) -> Result<Vec<f64>> {
        let mut values = vec![0.0; rows.count()];
        row_norms(self.root.as_ref(), &self.origin, &rows.x, &mut values, job)?;
        for (row, value) in values.iter_mut().enumerate() {
            *value = match (*value * information(row).sqrt()).powi(2) {
                _ if rows.weight(row) == 0.0 => 0.0,
                leverage if leverage > FULL_LEVERAGE => 1.0,
                leverage => leverage,
            };
        }
        Ok(values)
    }

    /// The whitened rows, each times its multiple.
    pub(super) fn scores<'a>(&'a self, rows: &Rows<'a>, multiples: &'a [f64]) -> Scores<'a> {
        Scores {
            x: rows.x,
            origin: &self.origin,
            intercept: self.intercept,
            multiples,
            auxiliary: MatRef::from_column_major_slice(&[], multiples.len(), 0),
            root: self.root.as_ref(),
        }
    }

    /// Restates columns of parameters, so that the intercept is at the origin less `shift`.
    pub(super) fn shifted(&self, parameters: &Mat<f64>, shift: &[f64]) -> Mat<f64> {
        let mut found = parameters.clone();
        if self.intercept {
            for mut column in found.col_iter_mut() {
                column[0] -= shift.iter().enumerate().map(|(j, x)| x * column[1 + j]).sum::<f64>();
            }
        }
        found
    }
}
