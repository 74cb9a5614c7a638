//! Sigma under the conjugate prior: its square has an inverse-gamma distribution.

use super::mixtures::MIN_SPARE;
use crate::distribution::{Declaration, Named, Univariate};

#[derive(Clone, Copy)]
pub struct InverseGamma {
    pub shape: f64,
    pub scale: f64,
}

impl InverseGamma {
    /// After `count` rows, whose penalised residuals have this sum of `squares`.
    pub(super) fn updated(self, count: f64, squares: f64) -> Self {
        Self { shape: self.shape + 0.5 * count, scale: self.scale + 0.5 * squares }
    }

    /// The logarithm of the density's divisor.
    pub(super) fn log_normaliser(self) -> f64 {
        libm::lgamma(self.shape) - self.shape * self.scale.ln()
    }

    /// The root of the mean of sigma's square.
    pub(super) fn root_mean_square(self) -> f64 {
        (self.scale / (self.shape - 1.0).max(0.0)).sqrt()
    }

    /// Sigma at the joint mode with `size` parameters.
    pub(super) fn joint_mode(self, size: usize) -> f64 {
        (self.scale / (self.shape + 0.5 * (size as f64 + 1.0))).sqrt()
    }

    /// Sigma's own distribution.
    pub(super) fn root(self) -> Named {
        named("root_inverse_gamma", &[self.shape, self.scale])
    }

    /// Sigma times a standard Normal is a standard Student-t times this.
    pub(super) fn student_scale(self) -> f64 {
        (self.scale / self.shape).sqrt()
    }

    /// From a training row's residual, and the sds of its fitted value and of its noise at a sigma
    /// of one: its log density under the posterior of the others, or NaN if it needs a refit, and
    /// then under that of all the rows.
    pub(super) fn leave_out(self) -> impl Fn(f64, f64, f64) -> (f64, f64) {
        let [without, with] =
            [-1.0, 0.0].map(|rows| named("student_t", &[2.0 * self.shape + rows, 0.0, 1.0]));
        let log_density = |t: &Named, x: f64, scale: f64| t.log_density(x / scale) - scale.ln();
        move |residual, fitted, noise| {
            let spare = 1.0 - (fitted / noise).powi(2);
            let others = self.updated(-1.0, -(residual / noise).powi(2) / spare);
            let left_out = if spare > MIN_SPARE && spare * others.scale > MIN_SPARE * self.scale {
                log_density(
                    &without,
                    residual / spare,
                    others.student_scale() * noise / spare.sqrt(),
                )
            } else {
                f64::NAN
            };
            (left_out, log_density(&with, residual, self.student_scale() * fitted.hypot(noise)))
        }
    }
}

fn named(name: &str, parameters: &[f64]) -> Named {
    Declaration::named(name).expect("it is in the table").with(parameters)
}
