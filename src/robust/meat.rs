//! The meat of a sandwich covariance, in one pass over the rows.

use std::collections::HashMap;

use faer::{ColRef, Mat, Scale};
use serde::{Deserialize, Serialize};

use super::Whitening;
use super::scores::Scores;
use crate::data::{Linear, Rows};
use crate::error::Result;
use crate::family::Kind;
use crate::likelihood::{Likelihood, Standardisation};
use crate::loss::MAX_AUXILIARIES;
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
        /// The auxiliaries' rows of the whitening's root.
        #[serde(with = "matrix_format")]
        auxiliary_root: Mat<f64>,
    },
}

/// Of each row's term. All are zero in a row that does not count.
struct RowDerivatives {
    /// By the linear predictor.
    scores: Vec<f64>,
    information: Vec<f64>,
    auxiliary_scores: Mat<f64>,
}

impl Derivatives {
    fn of(&self, rows: &Rows<'_>, job: &Job) -> Result<RowDerivatives> {
        let count = rows.count();
        match self {
            Self::Squares(coefficients) => {
                let mut scores = vec![0.0; count];
                coefficients.evaluate(&rows.x, rows.offset, Some(rows.y), &mut scores, job)?;
                let information: Vec<f64> = (0..count).map(|row| rows.weight(row)).collect();
                for (score, &weight) in scores.iter_mut().zip(&information) {
                    *score = if weight == 0.0 { 0.0 } else { *score * weight };
                }
                Ok(RowDerivatives { scores, information, auxiliary_scores: Mat::zeros(count, 0) })
            }
            Self::Likelihood { kind, units, point, auxiliary_root } => {
                let (kind, rows) = (*kind, *rows);
                let mut table = vec![[0.0; 2 + MAX_AUXILIARIES]; count];
                Likelihood { kind, rows, units, statistics: None, partitioned: None }
                    .row_derivatives(point, &mut table, job)?;
                for row in (0..count).filter(|&row| rows.weight(row) == 0.0) {
                    table[row].fill(0.0);
                }
                let auxiliaries = auxiliary_root.nrows();
                Ok(RowDerivatives {
                    scores: table.iter().map(|row| row[1]).collect(),
                    information: table.iter().map(|row| row[0].max(0.0)).collect(),
                    auxiliary_scores: Mat::from_fn(count, auxiliaries, |i, k| table[i][2 + k]),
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
    /// The power of one less the leverage that divides each squared score.
    pub leverage_power: u8,
}

impl Reduction for SumScores {
    const NAME: &'static str = "scores";

    type Output = Meat;

    fn of(&self, partition: &Partition<'_>, job: &Job) -> Result<Meat> {
        let Partition { rows, groups, labels } = partition;
        let RowDerivatives { mut scores, information, mut auxiliary_scores } =
            self.derivatives.of(rows, job)?;
        // Each of the equal rows that one stands for has a share of its score and its information.
        let copies = |row: usize| if groups.is_some() { 1.0 } else { rows.frequency(row).max(1.0) };
        let leverage = match self.leverage_power {
            0 => Vec::new(),
            _ => self.whitening.leverage(rows, |row| information[row] / copies(row), job)?,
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
            return Ok(Meat { unit, sums: scores.products(job)?, clusters: None });
        };
        // Only the clusters that have a row which counts get a place.
        let (mut codes, mut places, mut present) = (vec![0; rows.count()], Vec::new(), Vec::new());
        for row in rows.counted() {
            let group = groups.get(row, 0) as usize;
            places.resize(places.len().max(group + 1), None);
            codes[row] = *places[group].get_or_insert_with(|| {
                present.push(labels.get(group).cloned().unwrap_or_default());
                present.len() as u32 - 1
            });
        }
        let sums = match present.len() {
            0 => Mat::zeros(0, root.ncols()),
            count => scores.totals(&codes, count, job)?,
        };
        Ok(Meat { unit, sums, clusters: Some(present) })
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
