//! The meat of a sandwich covariance, in one pass over the rows.

use std::collections::HashMap;

use faer::{ColRef, Mat, Scale};
use serde::{Deserialize, Serialize};

use super::Whitening;
use super::scores::Scores;
use crate::data::{Linear, Predictors, Rows};
use crate::error::Result;
use crate::family::Kind;
use crate::labels;
use crate::likelihood::{Likelihood, Standardisation};
use crate::numeric::matrix_format;
use crate::reduction::{Partition, Reduction};
use crate::runtime::Job;

/// The estimate at which the rows' terms are differentiated.
#[derive(Serialize, Deserialize)]
pub enum Derivatives {
    Squares(Linear),
    Likelihood {
        kind: Kind,
        units: Standardisation,
        point: Vec<f64>,
        /// The whitening's root goes on with these rows: those of any further linear predictors, each
        /// at its origin, and then the auxiliaries'.
        #[serde(with = "matrix_format")]
        auxiliary_root: Mat<f64>,
    },
}

/// Of each row's term. All are zero in a row that does not count.
struct RowDerivatives {
    /// By the linear predictor.
    scores: Vec<f64>,
    /// It is empty if that is one in every row.
    information: Vec<f64>,
    auxiliary_scores: Mat<f64>,
}

impl Derivatives {
    fn of(&self, rows: &Rows<'_>, origin: &[f64], job: &Job) -> Result<RowDerivatives> {
        let count = rows.count();
        match self {
            Self::Squares(coefficients) => {
                let mut scores = vec![0.0; count];
                coefficients.evaluate(&rows.x, rows.offset, Some(rows.y), &mut scores, job)?;
                let information: Vec<f64> = rows
                    .weights
                    .iter()
                    .flat_map(|_| (0..count).map(|row| rows.weight(row)))
                    .collect();
                for (score, &weight) in scores.iter_mut().zip(&information) {
                    *score = if weight == 0.0 { 0.0 } else { *score * weight };
                }
                Ok(RowDerivatives { scores, information, auxiliary_scores: Mat::zeros(count, 0) })
            }
            Self::Likelihood { kind, units, point, auxiliary_root } => {
                let (kind, rows) = (*kind, *rows);
                let likelihood =
                    Likelihood { kind, rows, units, statistics: None, partitioned: None };
                let (length, size) = (likelihood.row_length(), 1 + origin.len());
                let mut table = vec![0.0; count * length];
                likelihood.row_derivatives(point, &mut table, job)?;
                let further = kind.linear_predictors() - 1;
                let score = |row: usize, k: usize| match (k / size, k % size) {
                    _ if rows.weight(row) == 0.0 => 0.0,
                    _ if k >= further * size => {
                        table[row * length + 2 + further + k - further * size]
                    }
                    (own, 0) => table[row * length + 2 + own],
                    (own, j) => {
                        table[row * length + 2 + own] * (rows.x.get(row, j - 1) - origin[j - 1])
                    }
                };
                Ok(RowDerivatives {
                    scores: table.chunks(length).map(|row| row[1]).collect(),
                    information: table.chunks(length).map(|row| row[0].max(0.0)).collect(),
                    auxiliary_scores: Mat::from_fn(count, auxiliary_root.nrows(), score),
                })
            }
        }
    }

    /// With a row for the auxiliaries too.
    fn whole_root(&self, root: &Mat<f64>) -> Mat<f64> {
        match self {
            Self::Squares(_) => root.clone(),
            Self::Likelihood { auxiliary_root, .. } => faer::concat![[root], [auxiliary_root]],
        }
    }
}

/// The whitened scores of some rows, in multiples of `unit`.
#[derive(Serialize, Deserialize)]
pub struct Meat {
    pub unit: f64,
    /// Their products with themselves or, if they are in clusters, each one's total.
    #[serde(with = "matrix_format")]
    pub sums: Mat<f64>,
    /// The clusters' labels.
    pub clusters: Option<Vec<Vec<u8>>>,
}

#[derive(Serialize, Deserialize)]
pub struct SumScores {
    pub whitening: Whitening,
    pub derivatives: Derivatives,
    /// See [`Correction::leverage_power`](super::Correction::leverage_power).
    pub leverage_power: u8,
    /// Of Newey and West's estimate. Its rows must be in one partition.
    pub lags: usize,
}

impl Reduction for SumScores {
    const NAME: &'static str = "scores";

    type Output = Meat;

    fn of(&self, partition: &Partition<'_>, job: &Job) -> Result<Meat> {
        let Partition { rows, groups, labels } = partition;
        let RowDerivatives { mut scores, information, mut auxiliary_scores } =
            self.derivatives.of(rows, &self.whitening.origin, job)?;
        // Each of the equal rows that one stands for has a share of its score and its information.
        let copies = |row: usize| if groups.is_some() { 1.0 } else { rows.frequency(row).max(1.0) };
        let leverage = match self.leverage_power {
            0 => Vec::new(),
            _ => self.whitening.leverage(
                rows,
                |row| information.get(row).unwrap_or(&1.0) / copies(row),
                job,
            )?,
        };
        // Whitened rows scale as one over the root of the information, which may be of any size.
        let largest = information.iter().copied().fold(0.0, f64::max);
        let typical = if largest > 0.0 { largest.sqrt() } else { 1.0 };
        let mut unit = ColRef::from_slice(&scores).norm_l2() / typical;
        if unit == 0.0 && auxiliary_scores.norm_max() > 0.0 {
            unit = 1.0;
        }
        let divisor = if unit > 0.0 { unit } else { 1.0 };
        let columns = auxiliary_scores.col_iter_mut().map(|column| column.try_as_col_major_mut());
        let columns = columns.map(|column| column.expect("it is stored by columns").as_slice_mut());
        for scores in columns.chain([&mut scores[..]]) {
            scores.iter_mut().for_each(|score| *score /= divisor);
            if rows.frequencies.is_some() {
                scores.iter_mut().enumerate().for_each(|(row, score)| *score /= copies(row).sqrt());
            }
            for (score, &leverage) in scores.iter_mut().zip(&leverage) {
                let spare =
                    if self.leverage_power == 1 { (1.0 - leverage).sqrt() } else { 1.0 - leverage };
                // A row of leverage one has no residual, but for rounding.
                *score = if spare > 0.0 { *score / spare } else { 0.0 };
            }
        }
        let root = self.derivatives.whole_root(&self.whitening.root);
        let scores = Scores {
            auxiliary: auxiliary_scores.as_ref(),
            root: root.as_ref(),
            ..self.whitening.scores(rows, &scores)
        };
        let Some(groups) = groups else {
            return Ok(Meat {
                unit,
                sums: scores.lagged_products(self.lags, job)?,
                clusters: None,
            });
        };
        let mut codes = vec![0; rows.count()];
        labels::map(Predictors::Array(*groups), |group| group as i32, &mut codes, job)?;
        // Only the clusters that have a row which counts are kept. Any other row may have no label.
        let mut is_present = vec![false; codes.iter().fold(0, |a, &b| a.max(b)) as usize + 1];
        for (row, code) in codes.iter_mut().enumerate() {
            match rows.weights.is_some() && rows.weight(row) == 0.0 {
                true => *code = 0,
                false => is_present[*code as usize] = true,
            }
        }
        let present: Vec<usize> =
            (0..is_present.len()).filter(|&group| is_present[group]).collect();
        let mut sums = scores.totals(&codes, is_present.len(), job)?;
        if present.len() < sums.nrows() {
            sums = Mat::from_fn(present.len(), sums.ncols(), |i, k| sums[(present[i], k)]);
        }
        let label = |&group: &usize| labels.get(group).cloned().unwrap_or_default();
        Ok(Meat { unit, sums, clusters: Some(present.iter().map(label).collect()) })
    }

    fn merge(&self, first: Meat, second: Meat) -> Meat {
        let unit = first.unit.max(second.unit);
        let share = |part: &Meat| if unit > 0.0 { part.unit / unit } else { 0.0 };
        let (Some(left), Some(right)) = (&first.clusters, &second.clusters) else {
            let [left, right] = [first, second].map(|part| Scale(share(&part).powi(2)) * part.sums);
            return Meat { unit, sums: left + right, clusters: None };
        };
        let (mut places, mut labels) = (HashMap::new(), Vec::new());
        let mut sums = Mat::<f64>::zeros(left.len() + right.len(), first.sums.ncols());
        for (part, own) in [(&first, left), (&second, right)] {
            for (label, totals) in own.iter().zip(part.sums.row_iter()) {
                let place = *places.entry(label).or_insert_with(|| {
                    labels.push(label.clone());
                    labels.len() - 1
                });
                for (sum, total) in sums.row_mut(place).iter_mut().zip(totals.iter()) {
                    *sum += share(part) * total;
                }
            }
        }
        Meat { unit, sums: sums.subrows(0, labels.len()).to_owned(), clusters: Some(labels) }
    }
}
