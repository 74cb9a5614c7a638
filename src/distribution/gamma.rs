//! The Gamma distribution, the inverse powers of it, and the Beta.

use std::f64::consts::PI;
use std::sync::OnceLock;

use super::inversion::invert;
use super::{Tails, Univariate, log_share, swapped, times_log};
use crate::numeric::special::{
    LOG_ROOT_TWO_PI, beta_tails, gamma_tails, log_beta, log_factorial, normal_deviate,
};
use crate::numeric::stirling::{SERIES_START, remainder};

/// `k ln(k / m) + m - k`. The terms of a log density with large powers cancel to this
/// (Loader, 2000).
fn deviance(count: f64, mean: f64) -> f64 {
    let (excess, ratio) = ((mean - count) / count, mean / count);
    let log = match ratio {
        0.9..1.1 => excess.ln_1p(),
        f64::MIN_POSITIVE.. => ratio.ln(),
        _ => mean.ln() - count.ln(),
    };
    count * (excess - log)
}

/// `ln(k!) - k ln(k) + k`.
fn log_factorial_rest(count: f64) -> f64 {
    LOG_ROOT_TWO_PI + 0.5 * count.ln() + remainder(count)[0]
}

pub struct Gamma {
    shape: f64,
    log_divisor: OnceLock<f64>,
}

impl Gamma {
    pub fn new(shape: f64) -> Self {
        Self { shape, log_divisor: OnceLock::new() }
    }

    fn log_divisor(&self) -> f64 {
        *self.log_divisor.get_or_init(|| match self.shape {
            shape @ ..1.0 => log_factorial(shape) - shape.ln(),
            shape @ ..SERIES_START => log_factorial(shape - 1.0),
            shape => log_factorial_rest(shape - 1.0),
        })
    }
}

impl Univariate for Gamma {
    fn support(&self) -> [f64; 2] {
        [0.0, f64::INFINITY]
    }

    fn log_density_inside(&self, x: f64) -> f64 {
        if self.shape < SERIES_START {
            return times_log(self.shape - 1.0, x.ln()) - x - self.log_divisor();
        }
        -deviance(self.shape - 1.0, x) - self.log_divisor()
    }

    fn tails_inside(&self, x: f64) -> Tails {
        gamma_tails(self.shape, x)
    }

    fn quantile_inside(&self, tails: Tails) -> f64 {
        let shape = self.shape;
        // Wilson and Hilferty's cube root, or the quantile of the power law that bounds the density.
        let root = 1.0 - 1.0 / (9.0 * shape) + normal_deviate(tails) / (3.0 * shape.sqrt());
        let least = ((log_share(tails) + log_factorial(shape)) / shape).exp().min(shape.max(1.0));
        invert(self, tails, (shape * root.powi(3)).max(least))
    }

    fn mean(&self) -> f64 {
        self.shape
    }

    fn sd(&self) -> f64 {
        self.shape.sqrt()
    }

    fn mode(&self) -> f64 {
        (self.shape - 1.0).max(0.0)
    }

    fn slope(&self, x: f64) -> f64 {
        (self.shape - 1.0) / x - 1.0
    }

    fn edge_powers(&self) -> Option<[f64; 2]> {
        Some([self.shape, 1.0])
    }

    fn reciprocal_moments(&self) -> [f64; 2] {
        let mean = (self.shape - 1.0).max(0.0).recip();
        [mean, mean / (self.shape - 2.0).max(0.0).sqrt()]
    }

    fn stein_kernel(&self, x: f64) -> f64 {
        x
    }
}

/// The reciprocal of a Gamma variable, or the square root of that.
pub struct InverseGamma {
    pub gamma: Gamma,
    pub is_root: bool,
}

impl InverseGamma {
    fn power(&self) -> f64 {
        if self.is_root { 2.0 } else { 1.0 }
    }

    fn gamma_value(&self, x: f64) -> f64 {
        if self.is_root { x * x } else { x.abs() }.recip()
    }
}

/// `ln(Γ(x + 1/2) / Γ(x))`.
fn log_half_step(x: f64) -> f64 {
    0.5 * PI.ln() - log_beta(x, 0.5)
}

impl Univariate for InverseGamma {
    fn support(&self) -> [f64; 2] {
        [0.0, f64::INFINITY]
    }

    fn log_density_inside(&self, x: f64) -> f64 {
        let (power, value) = (self.power(), self.gamma_value(x));
        if value.is_infinite() {
            f64::NEG_INFINITY
        } else if value < f64::MIN_POSITIVE {
            power.ln() - self.tail_power() * x.ln() - libm::lgamma(self.gamma.shape)
        } else {
            self.gamma.log_density_inside(value) + power.ln() - (power + 1.0) * x.ln()
        }
    }

    fn tails_inside(&self, x: f64) -> Tails {
        swapped(self.gamma.tails(self.gamma_value(x)))
    }

    fn quantile_inside(&self, tails: Tails) -> f64 {
        let value = self.gamma.quantile_inside(swapped(tails));
        if self.is_root { value.sqrt() } else { value }.recip()
    }

    fn mean(&self) -> f64 {
        match self.gamma.shape {
            _ if !self.is_root => self.gamma.reciprocal_moments()[0],
            ..=0.5 => f64::INFINITY,
            shape => (-log_half_step(shape - 0.5)).exp(),
        }
    }

    fn sd(&self) -> f64 {
        // The log of E[x²] / E[x]². Its series takes over where the difference cancels.
        let log_ratio = match self.gamma.shape - 1.0 {
            _ if !self.is_root => return self.gamma.reciprocal_moments()[1],
            ..=0.0 => return f64::INFINITY,
            excess @ ..300.0 => 2.0 * log_half_step(excess + 0.5) - excess.ln(),
            excess => 0.25 / excess - 1.0 / (96.0 * excess.powi(3)),
        };
        self.mean() * log_ratio.exp_m1().sqrt()
    }

    fn mode(&self) -> f64 {
        let value = (self.gamma.shape + self.power().recip()).recip();
        if self.is_root { value.sqrt() } else { value }
    }

    fn tail_power(&self) -> f64 {
        self.power() * self.gamma.shape + 1.0
    }
}

pub struct Beta {
    a: f64,
    b: f64,
    log_divisor: OnceLock<f64>,
}

impl Beta {
    pub fn new(a: f64, b: f64) -> Self {
        Self { a, b, log_divisor: OnceLock::new() }
    }

    fn log_divisor(&self) -> f64 {
        let Self { a, b, .. } = *self;
        *self.log_divisor.get_or_init(|| {
            if a.min(b) < SERIES_START {
                return log_beta(a, b);
            }
            let [left, right, both] = [a - 1.0, b - 1.0, a + b - 2.0].map(log_factorial_rest);
            left + right - both - (a + b - 1.0).ln()
        })
    }

    /// At a value that is given with its distance from one.
    pub fn log_density_at(&self, place: [f64; 2]) -> f64 {
        let (left, right) = (self.a - 1.0, self.b - 1.0);
        let log_kernel = if self.a.min(self.b) < SERIES_START {
            times_log(left, log_share(place)) + times_log(right, log_share(swapped(place)))
        } else {
            -deviance(left, (left + right) * place[0]) - deviance(right, (left + right) * place[1])
        };
        log_kernel - self.log_divisor()
    }

    fn guess(&self, tails: Tails) -> f64 {
        let Self { a, b, .. } = *self;
        let is_bell = a.min(b) >= 1.0;
        // Formula 26.5.22 of Abramowitz and Stegun, for the log-odds.
        let (z, [left, right]) = (normal_deviate(tails), [a, b].map(|one| 1.0 / (2.0 * one - 1.0)));
        let (harmonic, bend) = (2.0 / (left + right), (z * z - 3.0) / 6.0);
        let skew = (right - left) * (bend + 5.0 / 6.0 - 2.0 / (3.0 * harmonic));
        let bell = a / (a + b * (-2.0 * (z * (harmonic + bend).sqrt() / harmonic + skew)).exp());
        if a.min(b) >= SERIES_START {
            return bell;
        }
        // The quantiles of the power laws at the two ends.
        let low = ((log_share(tails) + a.ln() + self.log_divisor()) / a).exp();
        let high = -((log_share(swapped(tails)) + b.ln() + self.log_divisor()) / b).exp_m1();
        if is_bell {
            bell.max(low).min(high)
        } else if low < (a + 1.0) / (a + b + 2.0) || high <= 0.0 {
            low
        } else {
            high
        }
    }
}

impl Univariate for Beta {
    fn support(&self) -> [f64; 2] {
        [0.0, 1.0]
    }

    fn log_density_inside(&self, x: f64) -> f64 {
        self.log_density_at([x, 1.0 - x])
    }

    fn tails_inside(&self, x: f64) -> Tails {
        beta_tails(self.a, self.b, [x, 1.0 - x])
    }

    fn quantile_inside(&self, tails: Tails) -> f64 {
        invert(self, tails, self.guess(tails))
    }

    fn mean(&self) -> f64 {
        self.a / (self.a + self.b)
    }

    fn sd(&self) -> f64 {
        let total = self.a + self.b;
        ((self.a / total) * (self.b / total) / (total + 1.0)).sqrt()
    }

    fn slope(&self, x: f64) -> f64 {
        (self.a - 1.0) / x - (self.b - 1.0) / (1.0 - x)
    }

    fn edge_powers(&self) -> Option<[f64; 2]> {
        Some([self.a, self.b])
    }

    fn reciprocal_moments(&self) -> [f64; 2] {
        let excess = (self.a - 1.0).max(0.0);
        let spread = (self.b * (excess + self.b) / (self.a - 2.0).max(0.0)).sqrt();
        [1.0 + self.b / excess, spread / excess]
    }

    fn stein_kernel(&self, x: f64) -> f64 {
        x * (1.0 - x) / (self.a + self.b)
    }
}
