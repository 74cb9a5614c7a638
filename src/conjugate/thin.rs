//! The [`Diagonal`] of a model with fewer rows than columns, at a cost that the rows set.

use std::sync::Arc;

use faer::{Col, ColRef, Mat};

use super::diagonal::{Diagonal, ParameterPrior};
use super::lift::Lift;
use super::spectrum::Spectrum;
use super::student::StudentIntercept;
use super::svd::{Decomposition, System, decompose_thinly};
use crate::error::{Refusal, Result};
use crate::runtime::Job;
use crate::statistics::{Statistics, tall};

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

        let (mut rows, mut target, residual_norm) =
            equations(statistics, intercept, &origin, &locs, job)?;
        let (count, informed) =
            (flat.len(), target.len().checked_sub(flat.len()).ok_or(Refusal::PosteriorOverflow)?);
        if flat.iter().any(|&j| j > 0) {
            isolate(&mut rows, &mut target, &flat, job)?;
        }
        let triangle = Mat::from_fn(count, count, |i, k| {
            if i > k { 0.0 } else { rows[(flat[k], informed + count - 1 - i)] }
        });
        for k in 0..rows.ncols() {
            rows.col_as_slice_mut(k)
                .iter_mut()
                .zip(&scales)
                .for_each(|(value, scale)| *value *= scale);
        }
        if !rows.is_all_finite() {
            return Err(Refusal::PriorOverflow.into());
        }
        let others = rows.get(.., informed..).reverse_cols().transpose().to_owned();
        let fitted: Vec<f64> = target.drain(informed..).rev().collect();
        rows.truncate(1 + width, informed);
        let Decomposition { values, target, right } = decompose_thinly(rows, target, job)?;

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
        of_flat.get_mut(.., count..size - 1).copy_from(-(&others * &vectors));
        of_flat.col_mut(size).copy_from(ColRef::from_slice(&fitted));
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
            vectors,
        };
        let origin = vec![0.0; base.len() - usize::from(intercept)];
        Ok(Self { spectrum, base, basis, origin, lift: Some(Arc::new(lift)) })
    }
}

/// A column for each equation in the parameters less their `locs`, of which the mean's is the last.
/// Their targets come with them, and the norm of what no column fits.
fn equations(
    statistics: &Statistics,
    intercept: bool,
    origin: &[f64],
    locs: &[f64],
    job: &Job,
) -> Result<(Mat<f64>, Vec<f64>, f64)> {
    let (root, width) = (statistics.rotated(intercept, job)?, statistics.predictors());
    let count = root.rank() + usize::from(intercept);
    // There is room for a further vector, which a proper intercept takes.
    let (mut rows, mut target) = (Mat::with_capacity(1 + width, count + 1), Vec::new());
    rows.resize_with(1 + width, count, |_, _| 0.0);
    let units: Vec<f64> = statistics.scale.iter().map(|scale| scale.recip()).collect();
    for k in 0..root.rank() {
        job.check()?;
        let each = rows.col_as_slice_mut(k)[1..].iter_mut().zip(root.row(k)).zip(&units);
        each.for_each(|((own, value), unit)| *own = value * unit);
        target.push(root.row(k)[width] * units[width]);
    }
    if intercept {
        let (weight, row) = (statistics.totals.weight.hi.sqrt(), rows.col_as_slice_mut(count - 1));
        let gaps = statistics.mean.iter().zip(origin).map(|(&mean, &at)| (mean - at.into()).hi);
        row.iter_mut()
            .zip(std::iter::once(1.0).chain(gaps))
            .for_each(|(own, gap)| *own = weight * gap);
        target.push(weight * statistics.mean[width].hi);
    }
    let fitted = rows.transpose() * ColRef::from_slice(locs);
    target.iter_mut().zip(fitted.iter()).for_each(|(target, fitted)| *target -= fitted);
    Ok((rows, target, root.residual_norm() * units[width]))
}

/// Rotates the equations until only the last few have the `flat` parameters. The last has them all,
/// and each one before it has one fewer.
fn isolate(rows: &mut Mat<f64>, target: &mut Vec<f64>, flat: &[usize], job: &Job) -> Result<()> {
    let count = target.len();
    let with_identity = |i: usize| {
        flat.iter().map(|&j| rows[(j, i)]).chain((0..count).map(|k| f64::from(k == i))).collect()
    };
    let mut system = System {
        rows: (0..count).rev().map(with_identity).collect(),
        target: target.drain(..).rev().collect(),
        columns: flat.len() + count,
    };
    (0..flat.len()).try_for_each(|column| system.eliminate(column, column, job))?;
    let rotation = Mat::from_fn(count, count, |k, i| system.rows[count - 1 - i][flat.len() + k]);
    target.extend(system.target.iter().rev());
    tall::multiply_in_place(rows.as_mut(), rotation.as_ref(), job)
}

/// Orthonormal columns that also span `vector`.
fn extended(mut span: Mat<f64>, mut vector: Col<f64>) -> Mat<f64> {
    // What is left may be mostly rounding, and is then taken out again. Its smallest entries can
    // matter most, as they are those of the widest priors, so two rounds must leave it nearly whole.
    let mut whole = 0;
    for _ in 0..6 {
        let norm = vector.norm_l2();
        if norm < f64::MIN_POSITIVE {
            break;
        }
        vector /= norm;
        vector -= &span * (span.transpose() * &vector);
        let left = vector.norm_l2();
        whole += usize::from(left > 0.5);
        if whole == 2 {
            span.push_col((vector / left).as_ref());
            break;
        }
    }
    span
}
