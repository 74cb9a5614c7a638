//! Quantiles by Newton's method on the probit scale, where most distribution functions are nearly
//! straight, within a bracket that only narrows.

use std::array::from_fn;
use std::f64::consts::PI;
use std::sync::OnceLock;

use super::mixture::Mixture;
use super::{LinearPredictor, Predictive, Values, WIDTH};
use crate::error::Result;
use crate::family::Support;
use crate::numeric::special::{normal_log_density, normal_quantile};
use crate::runtime::Job;

/// A mixture of so many draws finds a quantile to about a tenth of their spread.
pub const ROUGH_DRAWS: usize = 100;
/// Within this share of a tail's probability, one more step leaves an error near its square.
const TOLERANCE: f64 = 1e-6;
/// After these, every other step halves the bracket.
const TRUSTED_STEPS: usize = 10;
const MAX_STEPS: usize = 400;
/// A quantile beyond this is infinite.
const LARGEST: f64 = 1e300;
const NEAR_ONE: f64 = 1.0 - f64::EPSILON / 2.0;
/// From here on, neighbouring counts are not worth telling apart.
const HUGE_COUNT: f64 = 1e15;

/// The search for one quantile.
#[derive(Clone, Copy)]
struct Search {
    support: Support,
    probability: f64,
    /// Steps are linear within about `width` of `centre`, and geometric beyond.
    centre: f64,
    width: f64,
    /// The distribution function is below the probability at `low`, and not at `high`.
    low: f64,
    high: f64,
    x: f64,
    is_done: bool,
}

impl Search {
    fn to_scale(self, x: f64) -> f64 {
        match self.support {
            Support::Positive | Support::NonNegative => x.ln(),
            Support::Proportions => x.ln() - (-x).ln_1p(),
            _ => ((x - self.centre) / self.width).asinh(),
        }
    }

    fn at_scale(self, t: f64) -> f64 {
        let x = match self.support {
            Support::Positive | Support::NonNegative => t.exp().max(f64::MIN_POSITIVE),
            Support::Proportions => (1.0 + (-t).exp()).recip().clamp(f64::MIN_POSITIVE, NEAR_ONE),
            _ => self.centre + self.width * t.sinh(),
        };
        if self.support.is_discrete() { x.ceil() + 0.0 } else { x }.clamp(-LARGEST, LARGEST)
    }

    /// The derivative of [`Self::at_scale`].
    fn stretch(self) -> f64 {
        match self.support {
            Support::Positive | Support::NonNegative => self.x,
            Support::Proportions => self.x * (1.0 - self.x),
            _ => self.width.hypot(self.x - self.centre),
        }
    }

    fn finish(&mut self, x: f64) {
        (self.x, self.is_done) = (if x.abs() >= LARGEST { x * f64::INFINITY } else { x }, true);
    }

    /// Takes the distribution function and the density at `x`.
    fn advance(&mut self, cdf: f64, density: f64, trusted: bool) {
        let (probability, x) = (self.probability, self.x);
        let is_whole = self.support.is_discrete() && x < HUGE_COUNT;
        if cdf < probability {
            self.low = x;
        } else if is_whole && cdf - density < probability {
            return self.finish(x);
        } else {
            self.high = x;
        }
        let probit = normal_quantile(cdf);
        let slope = density * self.stretch() / normal_log_density(probit).exp();
        let mut next =
            self.at_scale(self.to_scale(x) + (normal_quantile(probability) - probit) / slope);
        if is_whole {
            next = next.max(self.low + 1.0).min(self.high - 1.0);
        } else if (cdf - probability).abs() <= TOLERANCE * probability.min(1.0 - probability) {
            let last = x + (probability - cdf) / density;
            let last = if self.support.is_discrete() { last.ceil() + 0.0 } else { last };
            return self.finish(if self.low <= last && last <= self.high { last } else { x });
        }
        let (low, high) = (self.low, self.high);
        let is_inside = |x: &f64| low < *x && *x < high;
        let is_sound = trusted && probit.is_finite() && slope.is_normal();
        let candidates = [if is_sound { next } else { f64::NAN }, self.middle(), self.mean()];
        match candidates.into_iter().find(is_inside) {
            Some(next) => self.x = next,
            None => self.finish(if x <= -LARGEST { x } else { high }),
        }
    }

    /// Of the bracket on the steps' scale or, if one end is open, a long way towards that end.
    fn middle(self) -> f64 {
        let (low, high, centre) =
            (self.to_scale(self.low), self.to_scale(self.high), self.to_scale(self.centre));
        self.at_scale(match (low.is_finite(), high.is_finite()) {
            (true, true) => 0.5 * (low + high),
            (true, false) => low + (low - centre).abs().max(1.0),
            (false, _) => high - (high - centre).abs().max(1.0),
        })
    }

    fn mean(self) -> f64 {
        let mean = 0.5 * (self.low + self.high);
        if self.support.is_discrete() { mean.floor() } else { mean }
    }
}

impl Mixture<'_> {
    pub fn quantiles(&self, probabilities: &[Values]) -> Result<Vec<Values>> {
        let mut found = self.summed_quantiles(probabilities)?;
        if self.support() == Support::NonNegative {
            let at_zero = self.cdf(&[0.0; WIDTH])?;
            let within = |asked: &Values, lane: usize| {
                if asked[lane] <= at_zero[lane] { 0.0 } else { f64::NAN }
            };
            found = probabilities.iter().map(|asked| from_fn(|lane| within(asked, lane))).collect();
        }
        if !found.as_flattened().iter().any(|value| value.is_nan()) {
            return Ok(found);
        }
        let has_many = self.normal.is_none() && self.predictors.len() > 2 * ROUGH_DRAWS;
        let (rough, first) = (has_many.then(|| self.thinned(ROUGH_DRAWS)), self.first_searches());
        for (found, probabilities) in found.iter_mut().zip(probabilities) {
            let mut searches: [Search; WIDTH] = from_fn(|lane| match found[lane].is_nan() {
                true => Search { probability: probabilities[lane], ..first[lane] },
                false => Search { x: found[lane], is_done: true, ..first[lane] },
            });
            if let Some(rough) = &rough {
                let starts = rough.search(searches)?;
                for (search, start) in searches.iter_mut().zip(starts) {
                    // The rough mixture may have more of its mass at zero.
                    if start > search.low || start.is_infinite() {
                        search.x = start.clamp(-LARGEST, LARGEST);
                    }
                }
            }
            *found = self.search(searches)?;
        }
        Ok(found)
    }

    /// From about the middle of each distribution.
    fn first_searches(&self) -> [Search; WIDTH] {
        let [predictor, spread] = self.normal.unwrap_or_else(|| {
            let few = self.thinned(9).predictors;
            let median = |lane: usize| {
                let mut values: Vec<f64> = few.iter().map(|values| values[lane]).collect();
                *values.select_nth_unstable_by(few.len() / 2, f64::total_cmp).1
            };
            [from_fn(median), [0.0; WIDTH]]
        });
        let (support, resolution) = (self.support(), self.resolution(&predictor));
        from_fn(|lane| {
            let mean = self.trials[lane] * self.choice.link().mean(predictor[lane]);
            let [low, high] = support.ends(self.trials[lane]);
            let (centre, width, low, x) = match support {
                Support::Real => {
                    let width = resolution[lane].hypot(spread[lane]).max(1e-300);
                    (mean, 3.0 * width, low, mean)
                }
                Support::Positive | Support::NonNegative => {
                    (mean.clamp(1e-300, LARGEST), 1.0, low, mean.max(1e-300))
                }
                Support::Proportions => {
                    let inside = mean.clamp(1e-300, NEAR_ONE);
                    (inside, 1.0, low, inside)
                }
                _ => (0.0, 1.0, -1.0, mean.floor()),
            };
            let x = x.min(LARGEST);
            Search { support, probability: 0.5, centre, width, low, high, x, is_done: false }
        })
    }

    fn search(&self, mut searches: [Search; WIDTH]) -> Result<Values> {
        for step in 0..MAX_STEPS {
            if searches.iter().all(|search| search.is_done) {
                break;
            }
            let x = searches.map(|search| if search.is_done { f64::NAN } else { search.x });
            let (cdf, log_density) = (self.cdf(&x)?, self.log_mean_density(&x)?);
            for (lane, search) in searches.iter_mut().enumerate().filter(|(_, one)| !one.is_done) {
                let trusted = step < TRUSTED_STEPS || step % 2 == 0;
                search.advance(cdf[lane], log_density[lane].exp(), trusted);
            }
        }
        Ok(searches.map(|search| search.x))
    }
}

/// The panels of the interpolation end at this ratio of the linear predictor's variance to the
/// noise's, and at its doublings.
const FIRST_PANEL: f64 = 1.0 / 256.0;
const PANELS: usize = 40;

impl Predictive<'_> {
    /// Under the identity link, a quantile's distance from a Normal predictor's mean depends only on
    /// its scale. So it is solved for at Chebyshev points of that, if all rows ask the same.
    pub(super) fn interpolated_quantiles(
        &self,
        probabilities: &[f64],
        job: &Job,
    ) -> Result<Option<Vec<f64>>> {
        let LinearPredictor::Normal { loc, scale, others: [] } = self.linear else {
            return Ok(None);
        };
        if !self.choice.link().is_identity() || self.weights.is_some() || loc.is_empty() {
            return Ok(None);
        }
        let origin = self.mixture([0; WIDTH], job);
        let unit = origin.resolution(&[0.0; WIDTH])[0];
        let largest = FIRST_PANEL * 2f64.powi(PANELS as i32 - 1);
        let is_shared = |asked: &[f64]| asked.iter().all(|&probability| probability == asked[0]);
        if !(probabilities.chunks(loc.len()).all(is_shared)
            && scale.iter().all(|scale| (scale / unit).powi(2) < largest))
        {
            return Ok(None);
        }
        let ends = |panel: usize| {
            let high = FIRST_PANEL * (1u64 << panel) as f64;
            [if panel == 0 { 0.0 } else { 0.5 * high }, high]
        };
        let mut found = vec![0.0; probabilities.len()];
        for (found, asked) in found.chunks_mut(loc.len()).zip(probabilities.chunks(loc.len())) {
            let fit = |[low, high]: [f64; 2]| {
                let ratio = |k: usize| low + 0.5 * (high - low) * (1.0 + chebyshev_angle(k).cos());
                let nodes = origin.with_parts(Vec::new(), Vec::new());
                let nodes = nodes.over_normal([0.0; WIDTH], from_fn(|k| unit * ratio(k).sqrt()));
                Ok(chebyshev_series(&nodes.quantiles(&[[asked[0]; WIDTH]])?[0]))
            };
            let panels: [OnceLock<Result<Vec<f64>>>; PANELS] = from_fn(|_| OnceLock::new());
            job.fill(found, |span, found| {
                for (row, quantile) in span.zip(found) {
                    let ratio = (scale[row] / unit).powi(2);
                    let panel = ((ratio / FIRST_PANEL) as u64).checked_ilog2().map_or(0, |k| k + 1);
                    let [low, high] = ends(panel as usize);
                    let series = panels[panel as usize].get_or_init(|| fit([low, high]));
                    let series = series.as_ref().map_err(Clone::clone)?;
                    *quantile =
                        loc[row] + clenshaw(series, 2.0 * (ratio - low) / (high - low) - 1.0);
                }
                Ok(())
            })?;
        }
        Ok(found.iter().all(|value| value.is_finite()).then_some(found))
    }
}

fn chebyshev_angle(k: usize) -> f64 {
    PI * (k as f64 + 0.5) / WIDTH as f64
}

/// The coefficients, up to the last that matters, from values at the Chebyshev points.
fn chebyshev_series(values: &Values) -> Vec<f64> {
    let coefficient = |order: usize| {
        let terms = (0..WIDTH).map(|k| values[k] * (order as f64 * chebyshev_angle(k)).cos());
        terms.sum::<f64>() * if order == 0 { 1.0 } else { 2.0 } / WIDTH as f64
    };
    let mut series: Vec<f64> = (0..WIDTH).map(coefficient).collect();
    while series.len() > 1 && series[series.len() - 1].abs() <= 1e-12 * series[0].abs() {
        series.pop();
    }
    series
}

fn clenshaw(series: &[f64], x: f64) -> f64 {
    let step = |(next, after): (f64, f64), term: &f64| (2.0 * x * next + (term - after), next);
    let (next, after) = series[1..].iter().rev().fold((0.0, 0.0), step);
    x * next + (series[0] - after)
}
