//! Moves and scales a Gaussian fit until, on average over it, the density's gradient is its own.
//!
//! With many levels, the mode of the other parameters lies well to one side of their mean.
//! Importance weights show that poorly among hundreds of variables. Gradients show it at once,
//! since their noise is only that of the misfit.

use crate::density::{LogDensity, Whitening};
use crate::error::Result;
use crate::numeric::mean_and_sd;
use crate::runtime::{Job, Random, standard_normals};

const PAIRS: usize = 24;
const MAX_ROUNDS: usize = 5;
/// In standard errors. One draw on a wall cannot bring a mean this far from zero.
const SIGNIFICANT: f64 = 2.5;
/// A round that lowers the Kullback-Leibler divergence by less is the last.
const SLIGHT_GAIN: f64 = 0.1;
const MAX_SHIFT: f64 = 3.0;

pub fn recentred(
    density: &dyn LogDensity,
    mut fit: Whitening,
    random: &mut Random,
    job: &Job,
) -> Result<Whitening> {
    let size = density.dimension();
    for _ in 0..MAX_ROUNDS {
        let mut pairs: Vec<_> =
            (0..PAIRS).map(|_| (standard_normals(size, 1.0, random), Vec::new())).collect();
        job.each(&mut pairs, |_, (z, gradients)| {
            for sign in [1.0, -1.0] {
                let point = fit.place(&z.iter().map(|z| sign * z).collect::<Vec<_>>());
                let (value, gradient) = density.with_gradient(&point, job)?;
                gradients.extend(value.is_finite().then(|| fit.pull_back(gradient)));
            }
            Ok(())
        })?;
        pairs.retain(|(_, gradients)| gradients.len() == 2);
        if pairs.len() < PAIRS / 2 {
            break;
        }
        let clear_mean = |term: &dyn Fn(f64, f64, f64) -> f64, j: usize| {
            let terms: Vec<f64> = pairs.iter().map(|(z, g)| term(z[j], g[0][j], g[1][j])).collect();
            let [mean, sd] = mean_and_sd(&terms);
            if mean.abs() * (terms.len() as f64).sqrt() > SIGNIFICANT * sd { mean } else { 0.0 }
        };
        let (mut shifts, mut scales, mut gain) = (Vec::new(), Vec::new(), 0.0);
        for j in 0..size {
            // By Stein's identity, this is the mean curvature.
            let excess = clear_mean(&|z, here, there| z * (0.5 * (there - here) - z), j);
            let precision = (1.0 + excess).clamp(0.5, 4.0);
            let slope = clear_mean(&|_, here, there| 0.5 * (here + there), j);
            shifts.push((slope / precision.max(1.0)).clamp(-MAX_SHIFT, MAX_SHIFT));
            scales.push(precision.sqrt().recip());
            gain += 0.5 * shifts[j].powi(2) + 0.25 * precision.ln().powi(2);
        }
        fit = Whitening::new(fit.place(&shifts), |i, j| fit.cholesky(i, j) * scales[j]);
        if gain < SLIGHT_GAIN {
            break;
        }
    }
    Ok(fit)
}
