//! A weighted sum of Normal distributions, or of Poisson ones.

use super::inversion::invert;
use super::{Count, Tails, Univariate};
use crate::numeric::special::{normal_cdf, normal_deviate, normal_log_density};
use crate::numeric::{dot, log_sum_exp};

pub struct FiniteMixture<'a> {
    /// They sum to one.
    pub weights: &'a [f64],
    pub means: &'a [f64],
    /// `None` for Poisson components.
    pub sds: Option<&'a [f64]>,
}

impl FiniteMixture<'_> {
    fn poisson(&self, k: usize) -> Count {
        Count::Poisson { rate: self.means[k] }
    }
}

impl Univariate for FiniteMixture<'_> {
    fn is_discrete(&self) -> bool {
        self.sds.is_none()
    }

    fn support(&self) -> [f64; 2] {
        [if self.is_discrete() { 0.0 } else { f64::NEG_INFINITY }, f64::INFINITY]
    }

    fn log_density_inside(&self, x: f64) -> f64 {
        let term = |(k, weight): (usize, &f64)| match self.sds {
            Some(sds) => (weight / sds[k]).ln() + normal_log_density((x - self.means[k]) / sds[k]),
            None => weight.ln() + self.poisson(k).log_density(x),
        };
        let logs = Vec::from_iter(self.weights.iter().enumerate().map(term));
        log_sum_exp(logs.iter().copied())
    }

    fn tails_inside(&self, x: f64) -> Tails {
        let own = |k: usize| match self.sds {
            Some(sds) => {
                let z = (x - self.means[k]) / sds[k];
                let tail = normal_cdf(-z.abs());
                if z < 0.0 { [tail, 1.0 - tail] } else { [1.0 - tail, tail] }
            }
            None => self.poisson(k).tails(x),
        };
        self.weights.iter().enumerate().fold([0.0; 2], |[below, above], (k, weight)| {
            let tails = own(k);
            [below + weight * tails[0], above + weight * tails[1]]
        })
    }

    fn quantile_inside(&self, tails: Tails) -> f64 {
        invert(self, tails, self.mean() + self.sd() * normal_deviate(tails))
    }

    fn mean(&self) -> f64 {
        dot(self.weights, self.means)
    }

    fn sd(&self) -> f64 {
        let mean = self.mean();
        let term = |(k, weight): (usize, &f64)| {
            let variance = self.sds.map_or(self.means[k], |sds| sds[k] * sds[k]);
            weight * (variance + (self.means[k] - mean).powi(2))
        };
        self.weights.iter().enumerate().map(term).sum::<f64>().sqrt()
    }
}
