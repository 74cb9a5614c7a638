//! Refuses models whose variances the rows cannot tell apart.
//!
//! Near zero, the covariance of the rows is linear in the variances. They are identified if the
//! matrices that multiply them are independent, which is when Fisher's information is not singular.

use faer::{Mat, Side};

use super::blocks::{sum_blocks, table, transform};
use super::covariance::Terms;
use super::search::{Spectrum, pack};
use super::sums::GroupSums;
use crate::error::{Refusal, Result};

/// An eigenvalue below this share of what it might be is rounding error.
const SINGULAR: f64 = 1e-11;

/// What the rows say of the variances, when the noise's is one.
pub struct Information {
    /// Half the trace of each matrix. It is also the information shared with the noise's variance.
    pub traces: Vec<f64>,
    pub information: Mat<f64>,
}

impl Information {
    /// With the noise's variance first, for so many rows.
    pub fn with_noise(&self, rows: f64) -> Mat<f64> {
        let size = self.traces.len() + 1;
        Mat::from_fn(size, size, |i, j| match (i.min(j), i.max(j)) {
            (0, 0) => 0.5 * rows,
            (0, other) => self.traces[other - 1],
            _ => self.information[(i - 1, j - 1)],
        })
    }
}

/// `fixed` has each group's products with `rank` orthonormal columns, in rows of `width`. If the
/// response has noise of unknown size, `noisy_rows` is how many rows there are.
/// It returns the information where all the variances are zero.
pub fn check(
    sums: &GroupSums,
    terms: &Terms,
    (fixed, rank, width): (&[Vec<f64>], usize, usize),
    noisy_rows: Option<f64>,
) -> Result<Information> {
    let covariance = terms.at(&terms.spherical(0.0));
    let along_axes = |pair: &super::sums::Pair| {
        let ([left, right], mut blocks) = (pair.groups, pair.products.clone());
        transform(&mut blocks, covariance.axes[left].as_ref(), covariance.axes[right].as_ref());
        blocks
    };
    let blocks = Vec::from_iter(sums.pairs.iter().map(along_axes));
    let totals =
        Vec::from_iter(blocks.iter().zip(&terms.widths).map(|(own, &k)| sum_blocks(own, k)));

    for (f, (axes, total)) in covariance.axes.iter().zip(&totals).enumerate() {
        let (k, levels) = (axes.nrows(), sums.groups[f].levels);
        let column = |a: usize| table(&fixed[f], levels, k * width).subcols(a * width, rank);
        let shared = |a: usize, b: usize| -> f64 {
            (0..rank).map(|j| column(a).col(j).transpose() * column(b).col(j)).sum()
        };
        let left = total - axes.transpose() * Mat::from_fn(k, k, shared) * axes;
        for term in terms.terms.iter().filter(|term| term.group == f) {
            let (first, size) = (term.first, term.columns.len());
            let own = Vec::from_iter(pack(size, |i, j| left[(first + i, first + j)]));
            if Spectrum::of(&own, size).values[size - 1] < 100.0 * SINGULAR * total[(first, first)]
            {
                return Err(Refusal::EffectsAreFixed { group: f }.into());
            }
        }
    }

    let traces = covariance.gradient(&totals).iter().map(|trace| 0.5 * trace).collect();
    let found = Information { traces, information: covariance.information(sums, &blocks) };
    let matrices = terms.terms.iter().zip(terms.space.matrices());
    let mut owners =
        Vec::from_iter(matrices.flat_map(|(term, (range, _))| range.map(|_| Some(term.group))));
    refuse_if_singular(&found.information, &owners)?;
    if let Some(rows) = noisy_rows {
        owners.insert(0, None);
        refuse_if_singular(&found.with_noise(rows), &owners)?;
    }
    Ok(found)
}

/// `owners` has each variance's group, or none for the noise.
fn refuse_if_singular(information: &Mat<f64>, owners: &[Option<usize>]) -> Result<()> {
    let size = owners.len();
    // A covariance that nothing informs has only rounding error, so it takes its group's unit.
    let unit = |i: usize| {
        let own = (0..size).filter(|&j| owners[j] == owners[i]).map(|j| information[(j, j)]);
        information[(i, i)].max(1e-6 * own.fold(f64::MIN_POSITIVE, f64::max)).sqrt()
    };
    let units = Vec::from_iter((0..size).map(unit));
    let scaled = Mat::from_fn(size, size, |i, j| information[(i, j)] / (units[i] * units[j]));
    let eigen =
        scaled.self_adjoint_eigen(Side::Lower).map_err(|_| crate::error::Error::NotFinite)?;
    if eigen.S()[0] > SINGULAR {
        return Ok(());
    }
    let involved =
        Vec::from_iter((0..size).filter(|&i| eigen.U()[(i, 0)].abs() > 1e-4).map(|i| owners[i]));
    let mut groups = Vec::from_iter(involved.iter().flatten().copied());
    groups.dedup();
    Err(Refusal::Unidentified { groups, with_noise: involved.contains(&None) }.into())
}
