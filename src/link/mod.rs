//! The maps between a mean response and its linear predictor: one file each.

mod probability;

pub use probability::{Logs, Probability};
use pulp::Simd;

use crate::numeric::Lanes;

/// Declares each link's module, and lists its `LINK`.
macro_rules! registry {
    ($($module:ident,)*) => {
        $(pub mod $module;)*
        pub static LINKS: &[&Link] = &[$(&$module::LINK),*];
    };
}

registry! {
    identity,
    log,
    logit,
    probit,
    cloglog,
}

pub struct Link {
    pub name: &'static str,
    /// What the linear predictor is called in a summary.
    pub scale: &'static str,
    pub range: Range,
    pub forward: fn(f64) -> f64,
    /// Replaces linear predictors by their means.
    pub inverse: fn(&mut [f64]),
    /// The logarithm of the inverse's derivative.
    pub log_derivative: fn(f64) -> f64,
}

/// Where the mean lies.
#[derive(Clone, Copy)]
pub enum Range {
    Real,
    Positive {
        /// The mean and standard deviation of the inverse link of a Normal, given its own.
        normal_moments: fn(f64, f64) -> [f64; 2],
    },
    Probability {
        /// What a binomial model with this link is called.
        title: &'static str,
        logs: WriteLogs,
        /// Replaces linear predictors by the derivatives of their probabilities.
        slopes: fn(&mut [f64]),
    },
}

/// Writes the [`Logs`] at some linear predictors.
pub type WriteLogs = fn(&[f64], Logs<&mut [f64]>);

pub fn logs_at(write: WriteLogs, predictor: f64) -> Logs<f64> {
    let mut logs = [[0.0; 3]; 2];
    write(&[predictor], logs.each_mut().map(|side| side.each_mut().map(std::slice::from_mut)));
    logs
}

#[inline(always)]
pub fn logs_in_lanes<S: Simd, const N: usize>(
    write: WriteLogs,
    predictor: Lanes<S, N>,
) -> Logs<Lanes<S, N>> {
    let mut logs = [[predictor; 3]; 2];
    write(predictor.values(), logs.each_mut().map(|side| side.each_mut().map(Lanes::values_mut)));
    logs
}

impl Link {
    pub fn mean(&self, predictor: f64) -> f64 {
        let mut value = [predictor];
        (self.inverse)(&mut value);
        value[0]
    }

    /// Whether the linear predictor is in the response's own units.
    pub fn is_identity(&self) -> bool {
        matches!(self.range, Range::Real)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POINTS: [f64; 7] = [-45.0, -6.0, -1.3, 0.0, 0.4, 2.5, 30.0];

    fn assert_is_derivative(exact: f64, function: impl Fn(f64) -> f64, at: f64, name: &str) {
        let estimate = (function(at + 1e-5) - function(at - 1e-5)) / 2e-5;
        let allowed = 1e-6 * exact.abs() + 1e-10 * function(at).abs();
        assert!((exact - estimate).abs() <= allowed, "{name} at {at}: {exact}, {estimate}");
    }

    #[test]
    fn every_link_has_its_inverse_and_derivative() {
        for link in LINKS {
            for at in [-3.0, -0.7, 0.0, 1.2] {
                assert!(((link.forward)(link.mean(at)) - at).abs() < 1e-12, "{}", link.name);
                let derivative = (link.log_derivative)(at).exp();
                assert_is_derivative(derivative, |at| link.mean(at), at, link.name);
            }
        }
    }

    #[test]
    fn probabilities_add_to_one_and_have_their_derivatives_in_far_tails() {
        for link in LINKS {
            let Range::Probability { logs, slopes, .. } = link.range else { continue };
            let mut found = POINTS;
            slopes(&mut found);
            for (slope, at) in found.into_iter().zip(POINTS) {
                assert!((slope - (link.log_derivative)(at).exp()).abs() <= 1e-12 * slope);
            }
            let logs = |at| logs_at(logs, at);
            for at in POINTS {
                let [success, failure] = logs(at).map(|log| log[0].exp());
                assert!((success + failure - 1.0).abs() < 1e-15, "{} at {at}", link.name);
                assert!((success - link.mean(at)).abs() <= 1e-13 * success);
                for (side, order) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
                    let exact = logs(at)[side][order + 1];
                    assert_is_derivative(exact, |at| logs(at)[side][order], at, link.name);
                }
            }
            for at in [-1e300, -700.0, 700.0, 1e300] {
                assert!(logs(at).as_flattened().iter().all(|value| !value.is_nan()), "{at}");
            }
        }
    }
}
