//! The level, reciprocal and Normal densities, each cut off at two bounds.

use std::sync::OnceLock;

use super::inversion::invert;
use super::quadrature::integral;
use super::{Tails, Univariate};
use crate::numeric::special::{mills_ratio, normal_cdf, normal_deviate};

/// A density this far below its peak, in logarithm, adds nothing to an integral.
const NEGLIGIBLE: f64 = 50.0;

pub struct Uniform {
    pub low: f64,
    pub high: f64,
}

impl Univariate for Uniform {
    fn support(&self) -> [f64; 2] {
        [self.low, self.high]
    }

    fn log_density_inside(&self, _: f64) -> f64 {
        -(self.high - self.low).ln()
    }

    fn tails_inside(&self, x: f64) -> Tails {
        [x - self.low, self.high - x].map(|gap| gap / (self.high - self.low))
    }

    fn quantile_inside(&self, [below, _]: Tails) -> f64 {
        (self.low + below * (self.high - self.low)).min(self.high)
    }

    fn mean(&self) -> f64 {
        0.5 * (self.low + self.high)
    }

    fn sd(&self) -> f64 {
        (self.high - self.low) / 12f64.sqrt()
    }

    fn stein_kernel(&self, x: f64) -> f64 {
        0.5 * (x - self.low) * (self.high - x)
    }
}

pub struct LogUniform {
    low: f64,
    high: f64,
    log_width: f64,
}

impl LogUniform {
    pub fn new(low: f64, high: f64) -> Self {
        Self { low, high, log_width: log_ratio(high, low) }
    }
}

/// It keeps its digits for numbers that are close, and for those whose ratio overflows.
fn log_ratio(larger: f64, smaller: f64) -> f64 {
    match (larger - smaller) / smaller {
        f64::INFINITY => larger.ln() - smaller.ln(),
        excess => excess.ln_1p(),
    }
}

impl Univariate for LogUniform {
    fn support(&self) -> [f64; 2] {
        [self.low, self.high]
    }

    fn log_density_inside(&self, x: f64) -> f64 {
        -x.ln() - self.log_width.ln()
    }

    fn tails_inside(&self, x: f64) -> Tails {
        [log_ratio(x, self.low), log_ratio(self.high, x)].map(|log| log / self.log_width)
    }

    fn quantile_inside(&self, [below, _]: Tails) -> f64 {
        let root = (0.5 * below * self.log_width).exp();
        (self.low * root * root).min(self.high)
    }

    fn mean(&self) -> f64 {
        (self.high - self.low) / self.log_width
    }

    fn sd(&self) -> f64 {
        // The squared coefficient of variation is `h coth h - 1`, which cancels for a small `h`.
        let half = 0.5 * self.log_width;
        let square = match half * half {
            small @ ..1e-3 => small / 3.0 * (1.0 - small / 15.0 * (1.0 - small * 2.0 / 21.0)),
            _ => half / half.tanh() - 1.0,
        };
        self.mean() * square.sqrt()
    }

    fn mode(&self) -> f64 {
        self.low
    }
}

/// It works in scales from its mode, because the usual formulas cancel when the Normal's mean is far
/// outside the bounds.
pub struct TruncatedNormal {
    bounds: [f64; 2],
    mode: f64,
    scale: f64,
    /// How steeply the log density falls away from the mode.
    slope: f64,
    total: f64,
    moments: OnceLock<[f64; 2]>,
}

impl TruncatedNormal {
    pub fn new(loc: f64, scale: f64, low: f64, high: f64) -> Self {
        let mode = loc.max(low).min(high);
        let (slope, moments) = ((mode - loc).abs() / scale, OnceLock::new());
        let unscaled = Self { bounds: [low, high], mode, scale, slope, total: 1.0, moments };
        Self { total: unscaled.mass(low, high), ..unscaled }
    }

    fn standardised(&self, x: f64) -> f64 {
        (x - self.mode) / self.scale
    }

    fn log_kernel(&self, t: f64) -> f64 {
        -t.abs() * (self.slope + 0.5 * t.abs())
    }

    /// The kernel's integral between two values.
    fn mass(&self, from: f64, to: f64) -> f64 {
        if from < self.mode && self.mode < to {
            return self.mass(from, self.mode) + self.mass(self.mode, to);
        }
        let near = self.standardised(from).abs().min(self.standardised(to).abs());
        let (width, slope) = ((to - from) / self.scale, self.slope + near);
        let fall = width * (slope + 0.5 * width);
        let height = self.log_kernel(near).exp();
        if fall > 0.25 {
            return height * (mills_ratio(slope) - (-fall).exp() * mills_ratio(slope + width));
        }
        // That difference would cancel, so the kernel's Taylor series is integrated instead.
        let (mut terms, mut sum) = ([0.0, 1.0], 1.0);
        for order in (1..24).map(f64::from) {
            terms = [terms[1], -width * (slope * terms[1] + width * terms[0]) / order];
            sum += terms[1] / (order + 1.0);
        }
        height * width * sum
    }

    /// The mean of `function(t)` with nothing below `from`, both in scales from the mode.
    fn expectation(&self, from: f64, function: impl Fn(f64) -> f64) -> f64 {
        let reach = 2.0 * NEGLIGIBLE / (self.slope + self.slope.hypot((2.0 * NEGLIGIBLE).sqrt()));
        let [low, high] = self.bounds.map(|end| self.standardised(end).max(-reach).min(reach));
        let low = low.max(from).min(high);
        let sides = [[low, low.max(0.0)], [low.max(0.0), high]].into_iter().filter(|[a, b]| a < b);
        let side = |[a, b]: [f64; 2]| integral(a, b, |t| function(t) * self.log_kernel(t).exp());
        sides.map(side).sum::<f64>() / self.total
    }

    /// The mean and the standard deviation, in scales from the mode.
    fn moments(&self) -> [f64; 2] {
        *self.moments.get_or_init(|| {
            let mean = self.expectation(f64::NEG_INFINITY, |t| t);
            [mean, self.expectation(f64::NEG_INFINITY, |t| (t - mean).powi(2)).sqrt()]
        })
    }

    /// By the usual formula or, where that underflows, as if the density were exponential.
    fn guess(&self, [below, above]: Tails) -> f64 {
        let side = if self.mode == self.bounds[1] { -1.0 } else { 1.0 };
        let [low, high] = self.bounds.map(|end| side * self.slope + self.standardised(end));
        let mixed = |sign: f64| above * normal_cdf(sign * low) + below * normal_cdf(sign * high);
        let t = if self.slope < 30.0 {
            normal_deviate([mixed(1.0), mixed(-1.0)]) - side * self.slope
        } else {
            let nearer = if side > 0.0 { below } else { above };
            -side * (nearer * (-self.slope * (high - low)).exp_m1()).ln_1p() / self.slope
        };
        self.mode + self.scale * t
    }
}

impl Univariate for TruncatedNormal {
    fn support(&self) -> [f64; 2] {
        self.bounds
    }

    fn log_density_inside(&self, x: f64) -> f64 {
        self.log_kernel(self.standardised(x)) - (self.scale * self.total).ln()
    }

    fn tails_inside(&self, x: f64) -> Tails {
        let masses = [self.mass(self.bounds[0], x), self.mass(x, self.bounds[1])];
        masses.map(|mass| mass / (masses[0] + masses[1]))
    }

    fn quantile_inside(&self, tails: Tails) -> f64 {
        invert(self, tails, self.guess(tails))
    }

    fn mean(&self) -> f64 {
        (self.mode + self.scale * self.moments()[0]).max(self.bounds[0]).min(self.bounds[1])
    }

    fn sd(&self) -> f64 {
        self.scale * self.moments()[1]
    }

    fn mode(&self) -> f64 {
        self.mode
    }

    fn stein_kernel(&self, x: f64) -> f64 {
        let mean = self.moments()[0];
        let moment = self.scale * self.expectation(self.standardised(x), |t| t - mean);
        moment / self.log_density_inside(x).exp().max(f64::MIN_POSITIVE)
    }
}
