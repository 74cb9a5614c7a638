//! The [`Diagonal`] of a model with fewer rows than columns, at a cost that the rows set.

use std::sync::Arc;

use faer::{Col, ColRef, Mat};

use super::diagonal::{Diagonal, ParameterPrior};
use super::lift::Lift;
use super::spectrum::Spectrum;
use super::student::StudentIntercept;
use super::svd::{Decomposition, System};
use crate::error::{Refusal, Result};
use crate::numeric::dot;
use crate::runtime::Job;
use crate::statistics::Statistics;

impl Diagonal {
    /// As [`Self::independent`], from statistics that hold a root. It describes the reduced model
    /// of its [`Lift`].
    pub fn thin(
        statistics: &Statistics,
        priors: &[ParameterPrior],
        mut origin: Vec<f64>,
        job: &Job,
    ) -> Result<Self> {
        let (width, intercept) = (statistics.predictors(), priors[0] != ParameterPrior::LeftOut);
        let (mut locs, mut scales): (Vec<f64>, Vec<f64>) =
            priors.iter().map(|prior| prior.loc_and_scale()).unzip();
        let flat: Vec<usize> = (0..=width).filter(|&j| priors[j] == ParameterPrior::Flat).collect();
        let is_proper =
            |j: usize| !matches!(priors[j], ParameterPrior::Flat | ParameterPrior::LeftOut);
        (0..=width).filter(|&j| !is_proper(j)).for_each(|j| scales[j] = 0.0);
        if flat.first() == Some(&0) {
            // At the means, the intercept is independent of the coefficients.
            origin = statistics.mean[..width].iter().map(|mean| mean.hi).collect();
            locs[0] = statistics.mean[width].hi;
        }

        let (mut system, residual_norm) =
            equations(statistics, intercept, &origin, &flat, &locs, &scales, job)?;
        let count = flat.len();
        if system.rows.len() < count {
            return Err(Refusal::PosteriorOverflow.into());
        }
        for column in 0..count {
            system.eliminate(column, column, job)?;
        }
        let top = Mat::from_fn(count, system.columns, |i, j| system.rows[i][j]);
        let (triangle, others) = top.split_at_col(count);
        let proper = System {
            rows: system.rows.drain(count..).collect(),
            target: system.target.split_off(count),
            columns: system.columns,
        };
        let Decomposition { values, target, right } = proper.decompose_thinly(count, job)?;

        // The intercept and the flat coefficients must depend on nothing outside the span.
        let own = is_proper(0).then(|| Col::from_fn(1 + width, |j| f64::from(j == 0)));
        let extra = own.into_iter().chain(others.row_iter().map(|row| row.transpose().to_owned()));
        let room = (0..=width).filter(|&j| is_proper(j)).count();
        let vectors =
            extra.fold(
                right,
                |span, vector| if span.ncols() < room { extended(span, vector) } else { span },
            );

        let (spanned, first) = (vectors.ncols(), usize::from(is_proper(0)));
        let (size, shared) = (count + spanned + 1, first + count);
        let mut of_flat = Mat::identity(count, size + 1);
        of_flat.get_mut(.., count..size - 1).copy_from(-(others * &vectors));
        of_flat.col_mut(size).copy_from(ColRef::from_slice(&system.target));
        triangle.solve_upper_triangular_in_place(&mut of_flat);
        let (mut base, mut basis) = (vec![0.0; first + size], Mat::zeros(first + size, size));
        basis.get_mut(first..shared, ..).copy_from(of_flat.get(.., ..size));
        (0..count).for_each(|k| base[first + k] = of_flat[(k, size)]);
        (0..=spanned).for_each(|k| basis[(shared + k, count + k)] = 1.0);
        if is_proper(0) {
            basis.get_mut(0, count..size - 1).copy_from(vectors.row(0) * scales[0]);
        }
        base[0] += locs[0];

        let log_volume: f64 = (0..count).map(|j| triangle[(j, j)].abs().ln()).sum();
        let student = match priors[0] {
            ParameterPrior::Student { df, scale, .. } => Some(StudentIntercept::new(
                df,
                basis.row(0).iter().map(|one| one / scale).collect(),
            )),
            _ => None,
        };
        let spectrum = Spectrum {
            size,
            flat: count,
            strength: values,
            signal: target,
            residual_norm,
            count: statistics.totals.count as f64,
            log_constant: 0.5 * statistics.totals.log_weight - log_volume,
            student,
        };
        let lift = Lift {
            intercept,
            origin,
            flat: flat.iter().filter_map(|j| j.checked_sub(1)).collect(),
            locs: locs.split_off(1),
            scales: scales.split_off(1),
            vectors: vectors.get(1.., ..).to_owned(),
        };
        let origin = vec![0.0; base.len() - usize::from(intercept)];
        Ok(Self { spectrum, base, basis, origin, lift: Some(Arc::new(lift)) })
    }
}

/// For the `flat` parameters, and then for all of them over their `scales` about their `locs`.
/// The norm of what no column fits comes with them.
fn equations(
    statistics: &Statistics,
    intercept: bool,
    origin: &[f64],
    flat: &[usize],
    locs: &[f64],
    scales: &[f64],
    job: &Job,
) -> Result<(System, f64)> {
    let (root, width) = (statistics.rotated(intercept, job)?, statistics.predictors());
    let mut system =
        System { rows: Vec::new(), target: Vec::new(), columns: flat.len() + 1 + width };
    let is_centred = locs[1..].iter().all(|&loc| loc == 0.0);
    let mut add = |row: &[f64], response: f64| {
        let fitted = if is_centred { row[0] * locs[0] } else { dot(row, locs) };
        system.target.push(response - fitted);
        let scaled = row.iter().zip(scales).map(|(value, scale)| value * scale);
        system.rows.push(flat.iter().map(|&j| row[j]).chain(scaled).collect());
    };
    let mut row = vec![statistics.totals.weight.hi.sqrt(); 1 + width];
    if intercept {
        for (j, value) in row[1..].iter_mut().enumerate() {
            *value *= (statistics.mean[j] - origin[j].into()).hi;
        }
        add(&row, row[0] * statistics.mean[width].hi);
    }
    row[0] = 0.0;
    let units: Vec<f64> = statistics.scale.iter().map(|scale| scale.recip()).collect();
    for k in 0..root.rank() {
        job.check()?;
        let values = root.row(k);
        row[1..]
            .iter_mut()
            .zip(values)
            .zip(&units)
            .for_each(|((own, value), unit)| *own = value * unit);
        add(&row, values[width] * units[width]);
    }
    if !system.rows.iter().all(|row| ColRef::from_slice(row).is_all_finite()) {
        return Err(Refusal::PriorOverflow.into());
    }
    Ok((system, root.residual_norm() * units[width]))
}

/// Orthonormal columns that also span `vector`.
fn extended(mut span: Mat<f64>, mut vector: Col<f64>) -> Mat<f64> {
    // What is left may be mostly rounding, and is then taken out again.
    for _ in 0..5 {
        let norm = vector.norm_l2();
        if norm < f64::MIN_POSITIVE {
            break;
        }
        vector /= norm;
        vector -= &span * (span.transpose() * &vector);
        let left = vector.norm_l2();
        if left > 0.5 {
            span.push_col((vector / left).as_ref());
            break;
        }
    }
    span
}
