//! The covariance of an estimate, from its rows' scores.

use faer::{Mat, Scale, Side};

use super::singletons::resting_on_one;
use super::{Derivatives, SumScores, Whitening};
use crate::error::{Error, Refusal, Result};
use crate::reduction::Dataset;
use crate::runtime::Job;
use crate::statistics::Statistics;

/// Below this share of the usual one, the scores' variance in some direction may be rounding.
const SINGULAR: f64 = 1e-6;

/// MacKinnon and White's (1985). Clusters add the factor `G / (G - 1)`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Correction {
    Hc0,
    Hc1,
    Hc2,
    Hc3,
}

impl Correction {
    /// The power of one less the leverage that divides each squared score.
    pub fn leverage_power(self) -> u8 {
        match self {
            Self::Hc0 | Self::Hc1 => 0,
            Self::Hc2 => 1,
            Self::Hc3 => 2,
        }
    }
}

pub struct Sandwich {
    /// A square root of the covariance of the whitened parameters.
    pub whitened_root: Mat<f64>,
    pub clusters: Option<usize>,
    /// The parameters that rest on one row or cluster, whose noise no residual shows.
    pub unknown: Vec<usize>,
}

/// Rows up to `lags` apart may be correlated. `classical` is a whitened parameter's usual error. The rows must outnumber the parameters.
pub fn sandwich(
    whitening: Whitening,
    derivatives: Derivatives,
    (correction, lags): (Correction, usize),
    classical: f64,
    dataset: &Dataset<'_>,
    statistics: &Statistics,
    job: &Job,
) -> Result<Sandwich> {
    let (rank, count) = (whitening.root.ncols(), statistics.totals.count as f64);
    let pass =
        SumScores { whitening, derivatives, leverage_power: correction.leverage_power(), lags };
    let meat = dataset.reduce(&pass, job)?;
    let clusters = meat.clusters.map(|labels| labels.len());
    let (products, mut factor) = match clusters {
        None => (meat.sums, 1.0),
        Some(..2) => return Err(Refusal::OneCluster.into()),
        Some(groups) => (meat.sums.transpose() * &meat.sums, groups as f64 / (groups - 1) as f64),
    };
    if correction == Correction::Hc1 {
        factor *= (count - f64::from(clusters.is_some())) / (count - rank as f64);
    }
    let eigen = products.self_adjoint_eigen(Side::Lower).map_err(|_| Error::NotFinite)?;
    let values = eigen.S().column_vector();
    let sds: Vec<f64> = values.iter().map(|v| (v.max(0.0) * factor).sqrt() * meat.unit).collect();
    let half = Mat::from_fn(rank, rank, |i, k| eigen.U()[(i, k)] * sds[k]);
    // In the scores' unit, the usual eigenvalue is one over the number of rows.
    if values.iter().all(|value| value * count > SINGULAR) {
        return Ok(Sandwich { whitened_root: half, clusters, unknown: Vec::new() });
    }
    let (unknown, directions) = resting_on_one(&pass.whitening, dataset, statistics, job)?;
    // Predictions for that very row or cluster fall back on the model's own error.
    let whitened_root = faer::concat![[half, Scale(classical) * directions]];
    Ok(Sandwich { whitened_root, clusters, unknown })
}
