//! The full-rank Gaussian that is nearest to a density, by natural gradients of the evidence lower
//! bound.
//!
//! The bound is a mean over fixed points that have the standard Normal's first three moments. That
//! makes it a smooth function, which is exact for a Gaussian density and rises at every step.

use faer::{Mat, Side};

use crate::density::{LogDensity, Whitening};
use crate::error::Result;
use crate::numeric::norm;
use crate::runtime::{Job, Random, standard_normals};

const MAX_STEPS: usize = 300;
const MAX_TRIALS: usize = 30;
/// The natural gradient's length, in standard deviations.
const TOLERANCE: f64 = 2e-3;

pub struct Optimum {
    pub fit: Whitening,
    /// The bound at the start and after each step.
    pub history: Vec<f64>,
    pub converged: bool,
}

/// `pairs` of opposite points stand for the Gaussian, and must outnumber the variables.
pub fn maximise_bound(
    density: &dyn LogDensity,
    start: &Whitening,
    pairs: usize,
    random: &mut Random,
    job: &Job,
) -> Result<Optimum> {
    let size = density.dimension();
    let points = matched_points(size, pairs.max(2 * size), random, job)?;
    let (mut fit, mut rate, mut converged) = (start.clone(), 1.0, false);
    let mut history = vec![bound(density, &fit, &points, job)?];
    job.begin("variational steps", 0);
    'steps: for _ in 0..MAX_STEPS {
        let (drift, stretch) = natural_gradient(density, &fit, &points, job)?;
        let length = norm(drift.iter().copied()).hypot(stretch.norm_l2());
        converged = length < TOLERANCE;
        for _ in (0..MAX_TRIALS).take_while(|_| !converged && length.is_finite()) {
            let mean: Vec<f64> = drift.iter().map(|entry| rate * entry).collect();
            let entry =
                |i, j| if i == j { (rate * stretch[(i, j)]).exp() } else { rate * stretch[(i, j)] };
            let trial = fit.composed(&mean, Mat::from_fn(size, size, entry).as_ref());
            let (found, before) =
                (bound(density, &trial, &points, job)?, history[history.len() - 1]);
            if found > before + 0.25 * rate * length * length {
                (fit, rate) = (trial, (1.5 * rate).min(1.0));
                history.push(found);
                job.advance(1);
                continue 'steps;
            }
            rate /= 2.0;
        }
        // At a kink of the density the gradient stays long, although no step gains.
        converged = length < 1.0;
        break;
    }
    Ok(Optimum { fit, history, converged })
}

/// A column for each point.
fn matched_points(size: usize, pairs: usize, random: &mut Random, job: &Job) -> Result<Mat<f64>> {
    let values = standard_normals(size * pairs, 1.0, random);
    job.abandonable(2 * size * size * pairs, move || {
        let mut half = Mat::from_fn(size, pairs, |i, k| values[k * size + i]);
        let covariance = &half * half.transpose() / pairs as f64;
        let factor = covariance.llt(Side::Lower).expect("the points outnumber the variables");
        factor.L().solve_lower_triangular_in_place(&mut half);
        faer::concat![[&half, -&half]]
    })
}

fn bound(density: &dyn LogDensity, fit: &Whitening, points: &Mat<f64>, job: &Job) -> Result<f64> {
    let place = |k: usize| job.check().map(|()| fit.place(points.col_as_slice(k)));
    let placed = (0..points.ncols()).map(place).collect::<Result<Vec<_>>>()?;
    let mean = density.in_bulk(&placed.concat(), job)?.iter().sum::<f64>() / points.ncols() as f64;
    let entropy =
        |j: usize| fit.cholesky(j, j).abs().ln() + 0.5 * (1.0 + std::f64::consts::TAU.ln());
    Ok(mean + (0..points.nrows()).map(entropy).sum::<f64>())
}

/// By the whitened mean, and by an upper triangular factor that multiplies the fit's.
fn natural_gradient(
    density: &dyn LogDensity,
    fit: &Whitening,
    points: &Mat<f64>,
    job: &Job,
) -> Result<(Vec<f64>, Mat<f64>)> {
    let (size, count) = points.shape();
    let mut derivatives: Vec<_> = (0..count).map(|k| (k, Vec::new())).collect();
    job.in_groups(&mut derivatives, |group| {
        for (k, derivative) in group {
            job.check()?;
            *derivative =
                fit.pull_back(density.with_gradient(&fit.place(points.col_as_slice(*k)), job)?.1);
        }
        Ok(())
    })?;
    let derivatives = Mat::from_fn(size, count, |i, k| derivatives[k].1[i] / count as f64);
    let drift = (0..size).map(|i| derivatives.row(i).sum()).collect();
    let points = points.clone();
    let products =
        job.abandonable(size * size * count, move || derivatives * points.transpose())?;
    let stretch = Mat::from_fn(size, size, |i, j| match i.cmp(&j) {
        std::cmp::Ordering::Less => products[(i, j)],
        std::cmp::Ordering::Equal => (1.0 + products[(i, j)]) / 2.0,
        std::cmp::Ordering::Greater => 0.0,
    });
    Ok((drift, stretch))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::density::testing::Product;
    use crate::runtime::stream;

    #[test]
    fn it_finds_the_best_gaussian_for_log_gamma_variables() {
        // With shape a, the best variance is 1 / a, and the best mean is ln(a) - 1 / (2a).
        let density = Product(3, |x| [4.0 * x - x.exp(), 4.0 - x.exp()]);
        let start = Whitening::new(vec![-2.0, 0.0, 3.0], |_, _| 0.7);
        let found =
            maximise_bound(&density, &start, 4000, &mut stream(0, 0), &Job::sequential()).unwrap();
        assert!(found.converged && found.history.is_sorted());
        for j in 0..3 {
            assert!((found.fit.centre()[j] - (4f64.ln() - 0.125)).abs() < 0.005);
            assert!((found.fit.sd(j) - 0.5).abs() < 0.005);
        }
    }
}
