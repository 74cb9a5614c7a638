//! The integral of a density, from draws.

mod annealing;

pub use annealing::annealed;
use faer::{Mat, MatRef};

use crate::density::{LogDensity, Whitening, softplus};
use crate::diagnostics::{Weights, diagnose};
use crate::error::{Refusal, Result};
use crate::numeric::mean_and_sd;
use crate::numeric::quantile;
use crate::numeric::special::normal_log_density;
use crate::runtime::{Job, Random, standard_normals};

/// How many draws of a Gaussian fit meet the density.
pub const FRESH_DRAWS: usize = 4000;
/// Points that one thread scores at once.
const BATCH: usize = 512;
const MAX_BRIDGE_STEPS: usize = 1000;
/// With more relative error than this, the estimate of the error is no longer to be trusted.
const MAX_ERROR: f64 = 0.5;

#[derive(Clone, Copy, Debug)]
pub struct Integral {
    pub log_value: f64,
    /// The standard error of that logarithm.
    pub error: f64,
}

impl Integral {
    /// The mean of some independent weights.
    pub fn by_importance(log_weights: &[f64]) -> Self {
        let weights = Weights::from_logs(log_weights);
        let error = mean_and_sd(&weights.values)[1] / (log_weights.len() as f64).sqrt();
        Self { log_value: weights.log_mean, error }
    }
}

/// The logarithm of the density over that of `fit`, at the `points` where it places `z`.
pub fn log_ratios(
    density: &dyn LogDensity,
    fit: &Whitening,
    points: &[f64],
    z: &[f64],
    job: &Job,
) -> Result<Vec<f64>> {
    let size = density.dimension();
    // Work that stays on one thread may be a pass over partitions, which should be the only one.
    let length = if job.is_sequential() { points.len() } else { BATCH * size };
    let mut batches: Vec<_> = points.chunks(length).map(|points| (points, Vec::new())).collect();
    job.begin("scoring", points.len() / size);
    job.each(&mut batches, |_, (points, found)| {
        *found = density.in_bulk(points, job)?;
        job.advance(found.len());
        Ok(())
    })?;
    let log_volume = fit.log_volume();
    let ratio = |(value, z): (f64, &[f64])| {
        value + log_volume - z.iter().copied().map(normal_log_density).sum::<f64>()
    };
    Ok(batches.into_iter().flat_map(|(_, found)| found).zip(z.chunks(size)).map(ratio).collect())
}

/// A Gaussian fit to `points`, which `rough` already fits roughly. Under that, correlations are
/// drawn to zero by the share of them that is likely to be noise.
pub fn shrunk_fit(points: &[f64], rough: &Whitening) -> Option<Whitening> {
    let size = rough.centre().len();
    if points.len() < 2 * size {
        return None;
    }
    let z: Vec<f64> = points.chunks(size).flat_map(|point| rough.locate(point)).collect();
    let (count, z) = (z.len() / size, MatRef::from_column_major_slice(&z, size, z.len() / size));
    let moments =
        |row: faer::RowRef<'_, f64>| mean_and_sd(&row.iter().copied().collect::<Vec<_>>()).into();
    let (means, sds): (Vec<f64>, Vec<f64>) = z.row_iter().map(moments).unzip();
    let standard = Mat::from_fn(size, count, |i, k| (z[(i, k)] - means[i]) / sds[i]);
    let identity = Mat::<f64>::identity(size, size);
    let excess = &standard * standard.transpose() / (count as f64 - 1.0) - &identity;
    let noise = (2 * size * (size - 1)) as f64 / count as f64;
    let kept = if noise > 0.0 { 1.0 - noise / excess.squared_norm_l2().max(noise) } else { 0.0 };
    let covariance = Mat::from_fn(size, size, |i, j| {
        sds[i] * sds[j] * (identity[(i, j)] + kept * excess[(i, j)])
    });
    covariance.is_all_finite().then(|| rough.refitted(&means, Some(covariance.as_ref())))
}

/// Bridge sampling (Meng and Wong, 1996), from `points` of the density that lie by chain.
///
/// The first half of each chain improves on `rough`, and the second meets draws from that fit.
pub fn bridge(
    density: &dyn LogDensity,
    points: &[f64],
    chains: usize,
    rough: &Whitening,
    random: &mut Random,
    job: &Job,
) -> Result<Integral> {
    let size = density.dimension();
    let halves = points
        .chunks(points.len() / chains)
        .map(|chain| chain.split_at(chain.len() / size / 2 * size));
    let (first, second): (Vec<&[f64]>, Vec<&[f64]>) = halves.unzip();
    let fit = shrunk_fit(&first.concat(), rough).ok_or(Refusal::TooFewDraws)?;
    let mut both = second.concat();
    let (own, mut z): (usize, Vec<f64>) =
        (both.len() / size, both.chunks(size).flat_map(|point| fit.locate(point)).collect());
    let fresh = standard_normals(own.max(FRESH_DRAWS) * size, 1.0, random);
    both.extend(fresh.chunks(size).flat_map(|z| fit.place(z)));
    z.extend(fresh);
    let ratios = log_ratios(density, &fit, &both, &z, job)?;
    let (drawn, proposed) = ratios.split_at(own);

    // With the optimal bridge, each side counts by its effective size.
    let effective = diagnose(drawn, chains, 1, job)?[0].ess_bulk;
    let worth = if effective > 0.0 { effective.min(own as f64) } else { own as f64 };
    let (tilt, mut estimate) =
        ((worth / proposed.len() as f64).ln(), quantile(&mut drawn.to_vec(), 0.5));
    let mut error = f64::NAN;
    for _ in 0..MAX_BRIDGE_STEPS {
        let mean = |ratios: &[f64], term: &dyn Fn(f64) -> f64| {
            Integral::by_importance(
                &ratios.iter().map(|ratio| term(tilt + ratio - estimate)).collect::<Vec<_>>(),
            )
        };
        let (below, above) =
            (mean(drawn, &|x| -softplus(x)), mean(proposed, &|x| -tilt - softplus(-x)));
        let step = above.log_value - below.log_value;
        estimate += step;
        error = above.error.hypot(below.error * (own as f64 / worth).sqrt());
        if step.abs() < 1e-10 {
            break;
        }
    }
    if error < MAX_ERROR {
        Ok(Integral { log_value: estimate, error })
    } else {
        Err(Refusal::TooFewDraws.into())
    }
}
