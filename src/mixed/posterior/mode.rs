//! A Gaussian fit at the mode of a density of a few variables, all of about unit scale or less.

use faer::{Mat, Side};

use crate::density::Whitening;
use crate::error::{Error, Result};
use crate::mixed::blocks::inverse_root;
use crate::mixed::search::{Criterion, Evaluation, Metric, Space, Wanted, minimise};
use crate::numeric::norm;
use crate::runtime::Job;

/// Added to each curvature, so that a direction with none gets a step of modest length.
const RIDGE: f64 = 0.1;
/// For differences of the gradient.
const STEP: f64 = 1e-4;
/// A mode counts unless its mass is smaller than the largest by this much in logarithm.
const NEGLIGIBLE: f64 = 5.0;

struct Negative<F> {
    space: Space,
    with_gradient: F,
}

impl<F: FnMut(&[f64]) -> Result<(f64, Vec<f64>)>> Criterion for Negative<F> {
    fn space(&self) -> &Space {
        &self.space
    }

    fn evaluate(&mut self, point: &[f64], _: Wanted, _: &Job) -> Result<Option<Evaluation>> {
        let ((value, gradient), size) = ((self.with_gradient)(point)?, point.len());
        if !value.is_finite() {
            return Ok(None);
        }
        let mut changes = Mat::zeros(size, size);
        for j in 0..size {
            let mut moved = point.to_vec();
            moved[j] += STEP;
            let there = (self.with_gradient)(&moved)?.1;
            (0..size).for_each(|i| changes[(i, j)] = (gradient[i] - there[i]) / STEP);
        }
        let entry = |i: usize, j: usize| 0.5 * (changes[(i, j)] + changes[(j, i)]);
        let curvature = Metric::near(&Mat::from_fn(size, size, entry)).matrix;
        let information = curvature + Mat::<f64>::identity(size, size) * RIDGE;
        let gradient = gradient.iter().map(|slope| -slope).collect();
        Ok(Evaluation { value: -value, gradient, information }.if_finite())
    }
}

/// With the log density there. The mode is found to within `tolerance` of the fit's sds.
pub fn fit_at_mode(
    with_gradient: impl FnMut(&[f64]) -> Result<(f64, Vec<f64>)>,
    start: &[f64],
    tolerance: f64,
    job: &Job,
) -> Result<(Whitening, f64)> {
    let size = start.len();
    let mut criterion = Negative { space: Space { free: size, sizes: Vec::new() }, with_gradient };
    if size == 0 {
        return Ok((Whitening::diagonal(Vec::new(), &[]), (criterion.with_gradient)(start)?.0));
    }
    let found = minimise(&mut criterion, start, tolerance, job)?;
    let factor = found.metric.matrix.llt(Side::Lower);
    let root = factor.map_or(Mat::identity(size, size), |factor| inverse_root(factor.L()));
    Ok((Whitening::new(found.point, |i, j| root[(i, j)]), -found.value))
}

/// From what some searches `found`, the distinct modes that matter, with the largest first. Each
/// has a fit and the logarithm of its mass.
pub fn dominant_modes<T>(
    found: impl Iterator<Item = Result<T>>,
    parts: impl Fn(&T) -> (&Whitening, f64),
) -> Result<Vec<T>> {
    let mut found =
        found.filter(|own| !matches!(own, Err(Error::NotFinite))).collect::<Result<Vec<T>>>()?;
    found.sort_by(|a, b| parts(b).1.total_cmp(&parts(a).1));
    let (least, mut kept) =
        (parts(found.first().ok_or(Error::NotFinite)?).1 - NEGLIGIBLE, Vec::new());
    for own in found {
        let (fit, log_mass) = parts(&own);
        let is_apart = |other: &T| norm(parts(other).0.locate(fit.centre())) > 3.0;
        if kept.is_empty() || (log_mass > least && kept.iter().all(is_apart)) {
            kept.push(own);
        }
    }
    Ok(kept)
}
