//! Discarded proposals that improve a Gaussian fit, and tell whether it makes good proposals.

use faer::Mat;

use super::heavy_tailed::{HeavyTailed, Radial};
use crate::density::{LogDensity, Whitening};
use crate::diagnostics::Weights;
use crate::error::Result;
use crate::numeric::dot;
use crate::runtime::{Job, Random};

const MIN_POINTS: usize = 384;
const POINTS_FOR_EACH_VARIABLE: usize = 6;
/// Up to this many, a pilot is quick.
pub const FEW_VARIABLES: usize = MIN_POINTS / POINTS_FOR_EACH_VARIABLE;
const MAX_ROUNDS: usize = 4;
/// Another round would cost more than it could gain.
const GOOD_ACCEPTANCE: f64 = 0.8;
/// A larger weight among so few shows a skewed tail.
const EVEN_WEIGHT: f64 = 3.0;
const MIN_ACCEPTANCE: f64 = 0.25;
/// So few points have any weight that they cannot improve the fit.
const HOPELESS_ACCEPTANCE: f64 = 0.025;
const HEAVY_SHARES: [f64; 4] = [0.03, 0.1, 0.3, 0.7];
const MAX_THIN: usize = 16;

/// Above this shape, weights have no variance, and a chain's Monte Carlo errors are understated.
pub const MAX_SHAPE: f64 = 0.5;
/// The pilot's few points give a noisy shape, and the run itself is judged again.
const MAX_PILOT_SHAPE: f64 = 0.7;
/// This many standard deviations out, Gaussian proposals all but stop.
const PROBE_DISTANCE: f64 = 4.0;
/// A density that is this many times the Gaussian's there has about 0.1% of its mass beyond.
const PROBE_EXCESS: f64 = 30.0;

pub struct Pilot {
    pub proposal: HeavyTailed,
    pub thin: usize,
    acceptance: f64,
    /// Of the weights, whose mean is one.
    largest: f64,
    /// Whether the density has tails that the proposal does not reach.
    pub misses_tails: bool,
}

impl Pilot {
    pub fn run(
        density: &dyn LogDensity,
        fit: &Whitening,
        random: &mut Random,
        job: &Job,
    ) -> Result<Self> {
        let size = density.dimension();
        let count = MIN_POINTS.max(POINTS_FOR_EACH_VARIABLE * size);
        let round = Round::best(density, fit, count, MAX_ROUNDS, random, job)?;
        Self::judge(density, round, &vec![0.0; size], job)
    }

    /// For a fit that has been [recentred](super::recentre) on the density's mean. With many
    /// variables, importance weights could not improve that.
    pub fn after_recentring(
        density: &dyn LogDensity,
        fit: &Whitening,
        random: &mut Random,
        job: &Job,
    ) -> Result<Self> {
        let rounds = if density.dimension() <= FEW_VARIABLES { MAX_ROUNDS } else { 1 };
        let round = Round::best(density, fit, MIN_POINTS, rounds, random, job)?;
        // Among many variables, the density may rise from its mean although it has no long tail.
        let fit = &round.proposal.fit;
        let gradient = fit.pull_back(density.with_gradient(fit.centre(), job)?.1);
        Self::judge(density, round, &gradient, job)
    }

    fn judge(density: &dyn LogDensity, round: Round, gradient: &[f64], job: &Job) -> Result<Self> {
        let Round { proposal, weights, .. } = round;
        Ok(Self {
            thin: ((weights.correlation_time() / 2.0).ceil() as usize).clamp(1, MAX_THIN),
            acceptance: weights.acceptance(),
            largest: weights.largest(),
            // Known tails already have proposals of their own, which the run itself judges better.
            misses_tails: !density.has_hidden_tails()
                && (weights.are_heavy(MAX_PILOT_SHAPE)
                    || has_long_tail(density, &proposal.fit, gradient, job)?),
            proposal,
        })
    }

    pub fn is_good(&self) -> bool {
        self.acceptance >= MIN_ACCEPTANCE && !self.misses_tails
    }

    /// Whether no change of variables could gain much.
    pub fn is_excellent(&self) -> bool {
        self.acceptance >= GOOD_ACCEPTANCE && self.largest <= EVEN_WEIGHT && !self.misses_tails
    }
}

/// Looks along each variable's own direction, where among many variables few proposals go far.
/// A rise that the whitened `gradient` at the centre explains does not count.
fn has_long_tail(
    density: &dyn LogDensity,
    fit: &Whitening,
    gradient: &[f64],
    job: &Job,
) -> Result<bool> {
    let (mut points, mut rises) = (fit.centre().to_vec(), Vec::new());
    for variable in 0..density.dimension() {
        job.check()?;
        let sd = fit.sd(variable);
        for distance in [-PROBE_DISTANCE, PROBE_DISTANCE] {
            let z: Vec<f64> = (0..density.dimension())
                .map(|j| fit.cholesky(variable, j) / sd * distance)
                .collect();
            points.extend(fit.place(&z));
            rises.push(dot(&z, gradient).max(0.0));
        }
    }
    let found = density.at_each(&points, job)?;
    let most = found[0] - 0.5 * PROBE_DISTANCE.powi(2) + PROBE_EXCESS.ln();
    Ok(found[1..].iter().zip(rises).any(|(log_density, rise)| log_density - rise > most))
}

struct Round {
    proposal: HeavyTailed,
    whitened: Vec<Vec<f64>>,
    weights: Weights,
}

impl Round {
    /// The last of up to `rounds`, each of which improves on the one before.
    fn best(
        density: &dyn LogDensity,
        fit: &Whitening,
        count: usize,
        rounds: usize,
        random: &mut Random,
        job: &Job,
    ) -> Result<Self> {
        job.begin("pilot rounds", 0);
        let shares = &HEAVY_SHARES[if density.has_hidden_tails() { 2 } else { 0 }..];
        let (fit, radial) = (fit.clone(), Radial::new(density.dimension(), shares[0]));
        let mut round = Self::draw(density, HeavyTailed { fit, radial }, count, random, job)?;
        for _ in 1..rounds {
            let before = round.weights.acceptance();
            if !(HOPELESS_ACCEPTANCE..GOOD_ACCEPTANCE).contains(&before) {
                break;
            }
            round = Self::draw(density, round.improved(shares), count, random, job)?;
            if round.weights.acceptance() < 1.1 * before {
                break;
            }
        }
        Ok(round)
    }

    fn draw(
        density: &dyn LogDensity,
        proposal: HeavyTailed,
        count: usize,
        random: &mut Random,
        job: &Job,
    ) -> Result<Self> {
        let HeavyTailed { fit, radial } = &proposal;
        let mut scored: Vec<_> = (0..count).map(|_| (radial.draw(random), 0.0)).collect();
        job.in_groups(&mut scored, |group| {
            let mut points = Vec::new();
            for (z, _) in group.iter() {
                job.check()?;
                points.extend(fit.place(z));
            }
            for ((z, log_weight), found) in group.iter_mut().zip(density.in_bulk(&points, job)?) {
                *log_weight = found - radial.log_density(z);
            }
            Ok(())
        })?;
        job.advance(1);
        let (whitened, log_weights): (_, Vec<f64>) = scored.into_iter().unzip();
        Ok(Self { proposal, whitened, weights: Weights::from_logs(&log_weights) })
    }

    /// The proposal with the moments that the weights give, and with the best share of heavy tails.
    fn improved(&self, shares: &[f64]) -> HeavyTailed {
        let (HeavyTailed { fit, radial }, points) = (&self.proposal, &self.whitened);
        let (count, size) = (points.len(), fit.centre().len());
        // The same points also estimate the Gaussian's known moments. Taking that estimate away
        // leaves errors in proportion to the misfit.
        let gaussian = points.iter().map(|z| -0.5 * dot(z, z) - radial.log_density(z));
        let gaussian = Weights::from_logs(&gaussian.collect::<Vec<_>>());
        let capped: Vec<f64> =
            self.weights.values.iter().map(|w| w.min((count as f64).sqrt()).ln()).collect();
        let excess: Vec<f64> = (Weights::from_logs(&capped).values.iter().zip(gaussian.values))
            .map(|(actual, known)| (actual - known) / count as f64)
            .collect();
        let moment = |term: &dyn Fn(&[f64]) -> f64| -> f64 {
            points.iter().zip(&excess).map(|(z, excess)| excess * term(z)).sum()
        };
        let mean: Vec<f64> = (0..size).map(|j| moment(&|z| z[j])).collect();
        let covariance = (2 * size * (size + 1) <= count).then(|| {
            Mat::from_fn(size, size, |i, j| {
                f64::from(i == j) + moment(&|z| z[i] * z[j]) - mean[i] * mean[j]
            })
        });
        let refitted = fit.refitted(&mean, covariance.as_ref().map(Mat::as_ref));

        // Up to a constant, the mean square of the weights that each share would give.
        let moved: Vec<_> = points.iter().map(|z| refitted.locate(&fit.place(z))).collect();
        let cost = |candidate: &Radial| -> f64 {
            let ratio = |z, moved| (radial.log_density(z) - candidate.log_density(moved)).exp();
            (points.iter().zip(&moved).zip(&self.weights.values))
                .map(|((z, moved), weight)| weight * weight * ratio(z, moved))
                .sum()
        };
        let candidates =
            shares.iter().map(|&share| Radial::new(size, share)).map(|one| (cost(&one), one));
        let best = candidates.min_by(|a, b| a.0.total_cmp(&b.0));
        HeavyTailed { fit: refitted, radial: best.expect("there are shares").1 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::density::testing::Product;
    use crate::numeric::norm;
    use crate::runtime::stream;

    fn pilot(density: &Product, centre: f64) -> Pilot {
        let fit = Whitening::diagonal(vec![centre; density.0], &vec![1.0; density.0]);
        Pilot::run(density, &fit, &mut stream(0, 0), &Job::sequential()).unwrap()
    }

    #[test]
    fn it_recentres_a_fit() {
        let found = pilot(&Product(4, |x| [-0.5 * x * x, -x]), 0.5);
        assert!(found.is_good() && found.acceptance > GOOD_ACCEPTANCE);
        assert!(norm(found.proposal.fit.centre().iter().copied()) < 0.3);
    }

    #[test]
    fn it_refuses_tails_that_the_bulk_does_not_show() {
        let lifted = |x: f64| [((-0.5 * x * x).exp() + 0.02 / (1.0 + 0.01 * x * x)).ln(), 0.0];
        assert!(!pilot(&Product(20, lifted), 0.0).is_good());
    }
}
