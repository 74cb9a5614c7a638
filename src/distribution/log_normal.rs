//! The exponential of a Normal variable.

use super::symmetric::{HalfNormal, Mirrored};
use super::{Tails, Univariate};

const NORMAL: Mirrored<HalfNormal> = Mirrored(HalfNormal);

pub struct LogNormal {
    pub loc: f64,
    pub scale: f64,
}

impl LogNormal {
    fn standardised(&self, x: f64) -> f64 {
        (x.ln() - self.loc) / self.scale
    }
}

impl Univariate for LogNormal {
    fn support(&self) -> [f64; 2] {
        [0.0, f64::INFINITY]
    }

    fn log_density_inside(&self, x: f64) -> f64 {
        if x == 0.0 {
            return f64::NEG_INFINITY;
        }
        NORMAL.log_density(self.standardised(x)) - x.ln() - self.scale.ln()
    }

    fn tails_inside(&self, x: f64) -> Tails {
        NORMAL.tails(self.standardised(x))
    }

    fn quantile_inside(&self, tails: Tails) -> f64 {
        (self.loc + self.scale * NORMAL.quantile_inside(tails)).exp()
    }

    fn mean(&self) -> f64 {
        (self.loc + 0.5 * self.scale.powi(2)).exp()
    }

    fn sd(&self) -> f64 {
        self.mean() * self.scale.powi(2).exp_m1().sqrt()
    }

    fn mode(&self) -> f64 {
        (self.loc - self.scale.powi(2)).exp()
    }
}
