//! The Normal, Student-t and Laplace distributions, each as the mirror image of its positive half.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, LN_2, SQRT_2};
use std::hint::select_unpredictable;

use super::inversion::invert;
use super::{Tails, Univariate, log_share, swapped};
use crate::numeric::special::{beta_tails, half_normal_quantile, log_beta, normal_log_density};

const POSITIVE: [f64; 2] = [0.0, f64::INFINITY];

/// The absolute value of a variable that is symmetric about its mode at zero.
pub trait Half: Univariate {
    fn whole_sd(&self) -> f64;

    fn whole_stein_kernel(&self, x: f64) -> f64;

    /// The upper tail, which may be quicker to find alone.
    fn above(&self, x: f64) -> f64 {
        self.tails_inside(x)[1]
    }
}

fn folded_sd(half: &impl Half) -> f64 {
    let whole = half.whole_sd();
    if whole.is_infinite() { whole } else { (whole * whole - half.mean().powi(2)).sqrt() }
}

/// A [`Half`] with either sign.
pub struct Mirrored<H>(pub H);

impl<H: Half> Univariate for Mirrored<H> {
    fn support(&self) -> [f64; 2] {
        [f64::NEG_INFINITY, f64::INFINITY]
    }

    fn log_density_inside(&self, x: f64) -> f64 {
        self.0.log_density_inside(x.abs()) - LN_2
    }

    fn tails_inside(&self, x: f64) -> Tails {
        let tail = 0.5 * self.0.above(x.abs());
        [x < 0.0, x >= 0.0].map(|is_outer| select_unpredictable(is_outer, tail, 1.0 - tail))
    }

    fn quantile_inside(&self, [below, above]: Tails) -> f64 {
        let outside = 2.0 * below.min(above);
        self.0.quantile([1.0 - outside, outside]).copysign(below - above)
    }

    fn mean(&self) -> f64 {
        if self.0.mean().is_finite() { 0.0 } else { f64::NAN }
    }

    fn sd(&self) -> f64 {
        self.0.whole_sd()
    }

    fn mode(&self) -> f64 {
        0.0
    }

    fn tail_power(&self) -> f64 {
        self.0.tail_power()
    }

    fn stein_kernel(&self, x: f64) -> f64 {
        self.0.whole_stein_kernel(x.abs())
    }

    fn densest(&self, level: f64) -> [f64; 2] {
        let reach = self.0.quantile([level, 1.0 - level]);
        [-reach, reach]
    }
}

pub struct HalfNormal;

impl Half for HalfNormal {
    fn above(&self, x: f64) -> f64 {
        libm::erfc(x * FRAC_1_SQRT_2)
    }

    fn whole_sd(&self) -> f64 {
        1.0
    }

    fn whole_stein_kernel(&self, _: f64) -> f64 {
        1.0
    }
}

impl Univariate for HalfNormal {
    fn support(&self) -> [f64; 2] {
        POSITIVE
    }

    fn log_density_inside(&self, x: f64) -> f64 {
        normal_log_density(x) + LN_2
    }

    fn tails_inside(&self, x: f64) -> Tails {
        if x < 1.0 {
            let below = libm::erf(x * FRAC_1_SQRT_2);
            return [below, 1.0 - below];
        }
        let above = self.above(x);
        [1.0 - above, above]
    }

    fn quantile_inside(&self, tails: Tails) -> f64 {
        half_normal_quantile(tails)
    }

    fn mean(&self) -> f64 {
        FRAC_2_PI.sqrt()
    }

    fn sd(&self) -> f64 {
        folded_sd(self)
    }

    fn mode(&self) -> f64 {
        0.0
    }
}

pub struct HalfStudent {
    df: f64,
    log_peak: f64,
}

impl HalfStudent {
    /// Beyond this `x² / df`, the density is a plain power.
    const FAR: f64 = 1e100;

    pub fn new(df: f64) -> Self {
        Self { df, log_peak: LN_2 - log_beta(0.5 * df, 0.5) - 0.5 * df.ln() }
    }

    /// To about six digits, by the two expansions of Hill (1970), so that one step finishes it.
    fn rough_quantile(&self, tails: Tails) -> f64 {
        let (df, a) = (self.df, (self.df - 0.5).recip());
        let b = 48.0 / (a * a);
        let mut c = ((20700.0 * a / b - 98.0) * a - 16.0) * a + 96.36;
        let d = ((94.5 / (b + c) - 3.0) / b + 1.0) * (a * FRAC_PI_2).sqrt() * df;
        let depth = (d * tails[1]).powf(2.0 / df);
        if depth <= 0.05 + a {
            let inner = ((df + 6.0) / (df * depth) - 0.089 * d - 0.822) * (df + 2.0) * 3.0;
            let series = (inner.recip() + 0.5 / (df + 4.0)) * depth - 1.0;
            return (df * (series * (df + 1.0) / (df + 2.0) + depth.recip())).sqrt();
        }
        let z = -half_normal_quantile(tails);
        if df < 5.0 {
            c += 0.3 * (df - 4.5) * (z + 0.6);
        }
        c += (((0.05 * d * z - 5.0) * z - 7.0) * z - 2.0) * z + b;
        let square = z * z;
        let series = (((0.4 * square + 6.3) * square + 36.0) * square + 94.5) / c - square - 3.0;
        (df * (a * square * (series / b + 1.0).powi(2)).exp_m1()).sqrt()
    }
}

impl Half for HalfStudent {
    fn whole_sd(&self) -> f64 {
        (self.df / (self.df - 2.0).max(0.0)).sqrt()
    }

    fn whole_stein_kernel(&self, x: f64) -> f64 {
        (self.df + x * x) / (self.df - 1.0)
    }
}

impl Univariate for HalfStudent {
    fn support(&self) -> [f64; 2] {
        POSITIVE
    }

    fn log_density_inside(&self, x: f64) -> f64 {
        let odds = x * x / self.df;
        let log = if odds < Self::FAR { odds.ln_1p() } else { 2.0 * x.ln() - self.df.ln() };
        self.log_peak - 0.5 * (self.df + 1.0) * log
    }

    fn tails_inside(&self, x: f64) -> Tails {
        let (df, odds) = (self.df, x * x / self.df);
        if df == 1.0 {
            let smaller = FRAC_2_PI * x.min(x.recip()).atan();
            if x < 1.0 { [smaller, 1.0 - smaller] } else { [1.0 - smaller, smaller] }
        } else if odds > Self::FAR {
            let log_above = self.log_density_inside(x) + x.ln() - df.ln();
            [-log_above.exp_m1(), log_above.exp()]
        } else if x * x + odds < 1e-17 {
            let below = x * self.log_peak.exp();
            [below, 1.0 - below]
        } else {
            beta_tails(0.5, 0.5 * df, [odds / (1.0 + odds), (1.0 + odds).recip()])
        }
    }

    fn quantile_inside(&self, tails @ [below, above]: Tails) -> f64 {
        let df = self.df;
        if df == 1.0 {
            let tangent = (FRAC_PI_2 * below.min(above)).tan();
            return if below < above { tangent } else { tangent.recip() };
        }
        // The quantiles of the density's value at zero, and of the power law that bounds it.
        let least = below * (-self.log_peak).exp();
        let guess = match df {
            2.0.. => self.rough_quantile(tails),
            _ if below < above => least,
            _ => ((self.log_peak + 0.5 * (df - 1.0) * df.ln() - above.ln()) / df).exp(),
        };
        invert(self, tails, guess.max(least))
    }

    fn mean(&self) -> f64 {
        self.log_peak.exp() * self.df / (self.df - 1.0).max(0.0)
    }

    fn sd(&self) -> f64 {
        folded_sd(self)
    }

    fn mode(&self) -> f64 {
        0.0
    }

    fn tail_power(&self) -> f64 {
        self.df + 1.0
    }

    fn slope(&self, x: f64) -> f64 {
        -(self.df + 1.0) / (self.df / x + x)
    }
}

pub struct Exponential;

impl Half for Exponential {
    fn above(&self, x: f64) -> f64 {
        (-x).exp()
    }

    fn whole_sd(&self) -> f64 {
        SQRT_2
    }

    fn whole_stein_kernel(&self, x: f64) -> f64 {
        1.0 + x
    }
}

impl Univariate for Exponential {
    fn support(&self) -> [f64; 2] {
        POSITIVE
    }

    fn log_density_inside(&self, x: f64) -> f64 {
        -x
    }

    fn tails_inside(&self, x: f64) -> Tails {
        if x < 0.125 {
            let below = -(-x).exp_m1();
            return [below, 1.0 - below];
        }
        let above = self.above(x);
        [1.0 - above, above]
    }

    fn quantile_inside(&self, tails: Tails) -> f64 {
        -log_share(swapped(tails))
    }

    fn mean(&self) -> f64 {
        1.0
    }

    fn sd(&self) -> f64 {
        1.0
    }

    fn mode(&self) -> f64 {
        0.0
    }
}
