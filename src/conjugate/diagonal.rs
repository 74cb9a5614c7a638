//! From sufficient statistics and a prior on the intercept and coefficients to their [`Spectrum`].

use std::sync::Arc;

use faer::{Mat, MatRef};
use serde::{Deserialize, Serialize};

use super::lift::Lift;
use super::spectrum::Spectrum;
use super::student::StudentIntercept;
use super::svd::{Decomposition, System};
use crate::error::{Refusal, Result};
use crate::numeric::matrix_format;
use crate::runtime::Job;
use crate::statistics::{Solution, Statistics};

#[derive(Clone, Copy, PartialEq)]
pub enum ParameterPrior {
    /// The parameter is zero: an aliased column's, or the intercept of a model that has none.
    LeftOut,
    Flat,
    Normal {
        loc: f64,
        scale: f64,
    },
    /// Only for the intercept.
    Student {
        df: f64,
        loc: f64,
        scale: f64,
    },
}

impl ParameterPrior {
    pub(super) fn loc_and_scale(self) -> (f64, f64) {
        match self {
            Self::Normal { loc, scale } | Self::Student { loc, scale, .. } => (loc, scale),
            Self::LeftOut | Self::Flat => (0.0, 1.0),
        }
    }
}

/// The parameters are `base + basis * w`, for the spectrum's variables `w`. The first, if they
/// outnumber the columns, is the linear predictor at `origin`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Diagonal {
    pub(super) spectrum: Spectrum,
    pub(super) base: Vec<f64>,
    #[serde(with = "matrix_format")]
    pub(super) basis: Mat<f64>,
    pub(super) origin: Vec<f64>,
    /// If there is one, the rest describes its reduced model.
    #[serde(with = "super::lift::shared")]
    pub(super) lift: Option<Arc<Lift>>,
}

impl Diagonal {
    /// Under independent priors on the intercept at `origin`, and on each coefficient. The columns
    /// with flat priors must be independent. `fit` is the least-squares fit on all the columns.
    pub fn independent(
        statistics: &Statistics,
        fit: &Solution,
        priors: &[ParameterPrior],
        mut origin: Vec<f64>,
        job: &Job,
    ) -> Result<Self> {
        let is_flat = |&j: &usize| priors[j] == ParameterPrior::Flat;
        let first = usize::from(priors[0] != ParameterPrior::LeftOut);
        let mut order: Vec<usize> =
            (0..priors.len()).filter(|&j| priors[j] != ParameterPrior::LeftOut).collect();
        order.sort_by_key(|j| !is_flat(j));
        let flat = order.partition_point(is_flat);
        let (mut centre, scales): (Vec<f64>, Vec<f64>) =
            priors.iter().map(|prior| prior.loc_and_scale()).unzip();
        if is_flat(&0) {
            // At the means, the intercept is independent of the coefficients.
            origin = statistics.means().iter().map(|mean| mean.hi).collect();
            centre[0] = origin.pop().expect("there is a response");
        }

        let columns: Vec<usize> = order.iter().filter_map(|j| j.checked_sub(1)).collect();
        let mut refit = None;
        if !columns.iter().copied().eq(0..statistics.predictors()) {
            refit = Some(statistics.solve(&columns, first == 1, job)?);
        }
        let fit = refit.as_ref().unwrap_or(fit);
        if !fit.is_finite() {
            return Err(Refusal::PosteriorOverflow.into());
        }
        let factor = statistics.design_factor(fit, &columns, first == 1, &origin);
        let target = statistics.design_target(fit, &columns, first == 1, &origin, &centre);
        let rows = factor.row_iter().map(|row| order.iter().map(|&j| row[j] * scales[j]).collect());
        let system = System { rows: rows.collect(), target, columns: order.len() };
        let (mut spectrum, standard) = diagonalise(statistics, fit, system, flat, job)?;

        let (size, mut base) = (order.len(), centre[1 - first..].to_vec());
        let mut basis = Mat::zeros(base.len(), size);
        for (row, &j) in standard.row_iter().zip(&order) {
            basis.row_mut(j + first - 1).copy_from(row.subcols(0, size) * scales[j]);
            base[j + first - 1] += row[size];
        }
        if let ParameterPrior::Student { df, scale, .. } = priors[0] {
            let direction = basis.row(0).iter().map(|loading| loading / scale).collect();
            spectrum.student = Some(StudentIntercept::new(df, direction));
        }
        Ok(Self { spectrum, base, basis, origin, lift: None })
    }

    /// Under a Normal prior on any intercept and the coefficients, whose precision has the
    /// Cholesky factor `lower`.
    pub fn joint(
        statistics: &Statistics,
        fit: &Solution,
        mean: Vec<f64>,
        lower: Mat<f64>,
        job: &Job,
    ) -> Result<Self> {
        let (size, width) = (mean.len(), statistics.predictors());
        let (columns, origin): (Vec<usize>, _) = ((0..width).collect(), vec![0.0; width]);
        let (intercept, centre) =
            (size > width, [&vec![0.0; 1 + width - size], &mean[..]].concat());
        let factor = statistics.design_factor(fit, &columns, intercept, &origin);
        let target = statistics.design_target(fit, &columns, intercept, &origin, &centre);
        let mut rows = factor.subcols(1 + width - size, size).transpose().to_owned();
        let (lower, rows) = job.abandonable(size.pow(3), move || {
            lower.solve_lower_triangular_in_place(&mut rows);
            (lower, rows)
        })?;
        let rows = rows.col_iter().map(|row| row.iter().copied().collect()).collect();
        let system = System { rows, target, columns: size };
        let (spectrum, mut basis) = diagonalise(statistics, fit, system, 0, job)?;
        basis.truncate(size, size);
        let basis = job.abandonable(size.pow(3), move || {
            lower.transpose().solve_upper_triangular_in_place(&mut basis);
            basis
        })?;
        Ok(Self { spectrum, base: mean, basis, origin, lift: None })
    }
}

/// For unknowns of which the first `flat` have flat priors and the rest standard Normal ones.
/// The matrix gives them from the spectrum's variables followed by a one.
fn diagonalise(
    statistics: &Statistics,
    fit: &Solution,
    mut system: System,
    flat: usize,
    job: &Job,
) -> Result<(Spectrum, Mat<f64>)> {
    if system.rows.len() < flat {
        return Err(Refusal::PosteriorOverflow.into());
    }
    for column in 0..flat {
        system.eliminate(column, column, job)?;
    }
    if !system.rows.iter().flatten().all(|value| value.is_finite()) {
        return Err(Refusal::PriorOverflow.into());
    }
    let (size, totals) = (system.columns, statistics.totals);
    let proper = System {
        rows: system.rows.drain(flat..).map(|mut row| row.split_off(flat)).collect(),
        target: system.target.split_off(flat),
        columns: size - flat,
    };
    let Decomposition { values, target, right } = proper.decompose(job)?;
    let log_volume: f64 = (0..flat).map(|j| system.rows[j][j].abs().ln()).sum();
    let spectrum = Spectrum {
        size,
        flat,
        strength: values,
        signal: target,
        residual_norm: fit.residual_norm,
        count: totals.count as f64,
        log_constant: 0.5 * totals.log_weight - log_volume,
        student: None,
    };
    let top = Mat::from_fn(flat, size, |i, j| system.rows[i][j]);
    let map = move || substitute(top.as_ref(), &system.target, right.as_ref());
    Ok((spectrum, job.abandonable(2 * flat * size * size, map)?))
}

/// The flat unknowns make up for the others in the `top` rows, whose noise is their variables.
fn substitute(top: MatRef<'_, f64>, target: &[f64], right: MatRef<'_, f64>) -> Mat<f64> {
    let (flat, size) = top.shape();
    let (triangle, others) = top.split_at_col(flat);
    let mut map = Mat::identity(size, size + 1);
    map.get_mut(flat.., flat..size).copy_from(right);
    map.get_mut(..flat, flat..size).copy_from(-(others * right));
    map.get_mut(..flat, size).copy_from(faer::ColRef::from_slice(target));
    triangle.solve_upper_triangular_in_place(map.get_mut(..flat, ..));
    map
}
