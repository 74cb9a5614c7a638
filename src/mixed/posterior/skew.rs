//! Takes away each variable's own skew, so that a Gaussian copula can make the proposals.
//!
//! An sd that may be near zero gives its logarithm a long tail, which a Gaussian fit would miss.
//! That tail is higher once the other variances take over the sd's share, so each variable's
//! distribution is taken from its profile.

use faer::Mat;

use crate::density::{LogDensity, Profile, QuantileMap, Transport, Whitening};
use crate::error::Result;
use crate::runtime::Job;

/// How many of the others' own sds they may move in one step, and in how many steps.
const REACH: f64 = 3.0;
const CLIMBS: usize = 2;

pub fn unskewed<'a>(
    density: &'a dyn LogDensity,
    fit: &Whitening,
    job: &Job,
) -> Result<Option<(Transport<'a>, Whitening)>> {
    let (size, factor) = (density.dimension(), fit.factor());
    let profiled =
        &Profiled { density, centre: fit.centre(), covariance: &factor * factor.transpose() };
    let axes = (0..size).map(|j| vec![(j, fit.sd(j))]).collect();
    let mut profiles = Profile::probe(profiled, fit.centre(), axes, job)?;
    Profile::refine(profiled, fit.centre(), &mut profiles, job)?;
    let maps = (0..size).filter_map(|j| Some((j, QuantileMap::onto(&profiles[j])?))).collect();
    Transport::new(
        density,
        fit,
        Mat::from_fn(size, size, |i, j| fit.sd(j) * f64::from(i == j)),
        maps,
        job,
    )
}

/// At a point that leaves the centre in one variable, it is about the most that the density can
/// be with that variable held.
struct Profiled<'a> {
    density: &'a dyn LogDensity,
    centre: &'a [f64],
    covariance: Mat<f64>,
}

impl Profiled<'_> {
    fn at(&self, point: &[f64], job: &Job) -> Result<f64> {
        let (size, covariance) = (point.len(), &self.covariance);
        let held = (0..size).find(|&j| point[j] != self.centre[j]).unwrap_or(0);
        let slope = |i: usize| covariance[(i, held)] / covariance[(held, held)];
        // The others follow their regression on it, though only so far, since in a tail they level off.
        let farthest = REACH * covariance[(held, held)].sqrt();
        let gap = (point[held] - self.centre[held]).clamp(-farthest, farthest);
        let mut best = Vec::from_iter(
            (0..size).map(|i| if i == held { point[i] } else { point[i] + slope(i) * gap }),
        );
        let mut height = f64::NEG_INFINITY;
        for _ in 0..CLIMBS {
            let (value, gradient) = self.density.with_gradient(&best, job)?;
            if !value.is_finite() || size == 1 {
                return Ok(value);
            }
            let entry = |i: usize, j: usize| covariance[(i, j)] - slope(i) * covariance[(held, j)];
            let step = Vec::from_iter(
                (0..size).map(|i| (0..size).map(|j| entry(i, j) * gradient[j]).sum::<f64>()),
            );
            let longest = (REACH / crate::numeric::dot(&step, &gradient).abs().sqrt()).min(1.0);
            let along = |share: f64| {
                best.iter().zip(&step).map(move |(from, by)| from + share * longest * by)
            };
            let trials = Vec::from_iter(
                [0.0, 0.1, 0.25, 0.45, 0.7, 1.0, 1.4, 2.0].into_iter().flat_map(along),
            );
            let scored = trials.chunks(size).zip(self.density.at_each(&trials, job)?);
            let (point, found) =
                scored.max_by(|a, b| a.1.total_cmp(&b.1)).expect("there are trials");
            (best, height) = (point.to_vec(), found);
            if found < value + 0.3 {
                break;
            }
        }
        Ok(height)
    }
}

impl LogDensity for Profiled<'_> {
    fn dimension(&self) -> usize {
        self.centre.len()
    }

    fn at_each(&self, points: &[f64], job: &Job) -> Result<Vec<f64>> {
        let mut found = vec![0.0; points.len() / self.dimension()];
        job.each(&mut found, |index, own| {
            self.at(&points[index * self.dimension()..][..self.dimension()], job)
                .map(|value| *own = value)
        })?;
        Ok(found)
    }

    fn with_gradient(&self, _: &[f64], _: &Job) -> Result<(f64, Vec<f64>)> {
        unreachable!("a profile takes only values")
    }
}
