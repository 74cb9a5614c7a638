//! Places where chains have been. R-hat cannot see a mode that they all left during the warm-up.
//!
//! Such a mode is judged by its mass and not its height: a wide one is low, and a funnel's neck is
//! high but empty.

use super::chain::Chain;
use crate::density::LogDensity;
use crate::error::{Error, Result};
use crate::runtime::Job;

/// A mode matters unless its mass is smaller than the draws' by this much in logarithm.
const NEGLIGIBLE: f64 = 5.0;
/// In its own standard deviations: how far from a peak a place may be, and the peak from the draws.
const NEAR: f64 = 3.5;
const MAX_TRIALS: usize = 40;

#[derive(Default)]
pub struct MissedModeCheck(Vec<(Vec<f64>, f64)>);

impl MissedModeCheck {
    pub fn mark(&mut self, chains: &[Chain]) {
        for chain in chains {
            if self.0.iter().all(|(point, _)| *point != chain.point) {
                self.0.push((chain.point.clone(), chain.log_density));
            }
        }
    }

    /// Whether a marked place is a mode that matters, and that the chains' draws leave out.
    pub fn finds_missed_mode(
        &self,
        density: &dyn LogDensity,
        chains: &[Chain],
        job: &Job,
    ) -> Result<bool> {
        if self.0.is_empty() {
            return Ok(false);
        }
        let size = density.dimension();
        let range = |j: usize| {
            let values = chains.iter().flat_map(|chain| chain.draws[j..].iter().step_by(size));
            values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), &v| {
                (low.min(v), high.max(v))
            })
        };
        let ranges: Vec<_> = (0..size).map(range).collect();
        let widths: Vec<f64> = ranges.iter().map(|(low, high)| (high - low) / 8.0).collect();
        // No draw's own mode is this far above it, so a higher place is a spike that they missed.
        let typical =
            chains.iter().map(|chain| chain.log_density).sum::<f64>() / chains.len() as f64;
        let ceiling = typical + size as f64 + 5.0 * (size as f64).sqrt();
        let mut own_mass = None;
        for (point, log_density) in &self.0 {
            let beyond = |j: usize| (ranges[j].0 - point[j]).max(point[j] - ranges[j].1);
            if *log_density < ceiling && (0..size).all(|j| beyond(j) <= 0.0) {
                continue;
            }
            let Some(peak) = Peak::near(density, point, *log_density, &widths, job)? else {
                continue;
            };
            if *log_density < ceiling
                && (0..size).all(|j| beyond(j) < (NEAR * peak.sds[j]).min(2.0 * widths[j]))
            {
                continue;
            }
            if own_mass.is_none() {
                let mut masses = Vec::new();
                for chain in chains.iter().take(4) {
                    let own = Peak::near(density, &chain.point, chain.log_density, &widths, job)?;
                    masses.extend(own.map(|peak| peak.log_mass));
                }
                let rough =
                    typical + 0.5 * size as f64 + widths.iter().map(|w| w.ln()).sum::<f64>();
                own_mass = masses.into_iter().reduce(f64::max).or(Some(rough));
            }
            if own_mass.is_some_and(|own| peak.log_mass > own - NEGLIGIBLE) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// A Gaussian through the density along each variable.
struct Peak {
    sds: Vec<f64>,
    log_mass: f64,
}

impl Peak {
    /// `None` if the place is on a slope, far from any peak. Steps begin at `guesses`.
    fn near(
        density: &dyn LogDensity,
        point: &[f64],
        height: f64,
        guesses: &[f64],
        job: &Job,
    ) -> Result<Option<Self>> {
        let mut peak = Self { sds: Vec::new(), log_mass: height };
        for (j, &guess) in guesses.iter().enumerate() {
            let (mut step, mut short, mut long) = (guess, 0.0, f64::INFINITY);
            let mut found = None;
            for _ in 0..MAX_TRIALS {
                let mut points = point.repeat(2);
                (points[j], points[point.len() + j]) = (point[j] - step, point[j] + step);
                let sides = match density.at_each(&points, job) {
                    Err(Error::NotANumber) => vec![f64::NEG_INFINITY; 2],
                    other => other?,
                };
                let (bend, rise) =
                    (2.0 * height - sides[0] - sides[1], (sides[1] - sides[0]) / 2.0);
                if rise.is_finite() && rise.abs() > 2.0 * NEAR && bend < 4.0 {
                    break;
                }
                if (1.0..=4.0).contains(&bend) {
                    found = Some((step / bend.sqrt(), rise / bend.sqrt()));
                    break;
                }
                (short, long) = if bend < 1.0 { (step, long) } else { (short, step) };
                if long < 1.2 * short {
                    // The density ends here, before it has bent.
                    found = Some((short, 0.0));
                    break;
                }
                step = match (short, long) {
                    (0.0, _) => long / 4.0,
                    (_, f64::INFINITY) => 2.0 * short,
                    _ => short * (long / short).sqrt(),
                };
            }
            let Some((sd, z)) = found.filter(|(_, z)| z.abs() < NEAR) else { return Ok(None) };
            peak.log_mass += sd.ln() + 0.5 * z * z;
            peak.sds.push(sd);
        }
        Ok(Some(peak))
    }
}
