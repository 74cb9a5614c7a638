//! Changes of one variable each, with their Jacobians, that take away bounds or heavy tails.

use super::{LogDensity, Whitening};
use crate::error::Result;
use crate::runtime::Job;

/// Beyond this, and below its reciprocal, the squares in a density are about to leave float64.
const EXTREME: f64 = 1e140;

/// An increasing map from a sampler's variable to the density's own. Either bound may be infinite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transform {
    Identity,
    /// The identity, with zero density outside the bounds.
    Clipped {
        low: f64,
        high: f64,
    },
    /// The exponential from one bound, or the logistic function between two.
    Logarithmic {
        low: f64,
        high: f64,
    },
    /// The identity until within a few `softness` of a bound, which it then nears exponentially.
    /// Unlike a logarithm, it leaves a ridge between correlated variables straight.
    Softened {
        low: f64,
        high: f64,
        softness: f64,
    },
    /// The hyperbolic sine: the identity near `centre`, and exponential beyond `scale` from it.
    Stretched {
        centre: f64,
        scale: f64,
    },
}

/// A transform at one point.
pub struct Mapped {
    pub value: f64,
    /// The logarithm of its derivative, and the first two derivatives of that.
    pub log_jacobian: [f64; 3],
}

/// `ln(1 + exp(x))`.
pub fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

fn logistic(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// `ln(1 - exp(-x))`.
fn log_complement(x: f64) -> f64 {
    (-(-x).exp_m1()).ln()
}

impl Transform {
    #[inline(always)]
    pub fn apply(self, variable: f64) -> Mapped {
        let (value, log_jacobian) = match self {
            Self::Identity | Self::Clipped { .. } => (variable, [0.0; 3]),
            Self::Logarithmic { low, high: f64::INFINITY } => {
                (low + variable.exp(), [variable, 1.0, 0.0])
            }
            Self::Logarithmic { low: f64::NEG_INFINITY, high } => {
                (high - (-variable).exp(), [-variable, -1.0, 0.0])
            }
            Self::Logarithmic { low, high } => {
                let (half, side) = (high / 2.0 - low / 2.0, (variable / 2.0).tanh());
                // Each form is accurate near its own anchor.
                let value = match variable {
                    ..-1.0 => low + half * (2.0 * logistic(variable)),
                    1.0.. => high - half * (2.0 * logistic(-variable)),
                    _ => (low + half) + half * side,
                };
                let log_width = half.ln() + std::f64::consts::LN_2;
                let log_derivative = log_width - softplus(variable) - softplus(-variable);
                (value, [log_derivative, -side, 0.5 * (side * side - 1.0)])
            }
            Self::Softened { low, high, softness } => {
                let (above, below) = ((variable - low) / softness, (high - variable) / softness);
                let (lift, drop) = (softplus(-above), softplus(-below));
                let value = match (above < 0.0, below < 0.0) {
                    (true, _) => low + softness * (softplus(above) - drop),
                    (_, true) => high - softness * (softplus(below) - lift),
                    _ => variable + softness * (lift - drop),
                };
                let log_derivative = log_complement((high - low) / softness) - lift - drop;
                let (up, down) = (logistic(-above), logistic(-below));
                let second = (up * (up - 1.0) + down * (down - 1.0)) / (softness * softness);
                (value, [log_derivative, (up - down) / softness, second])
            }
            Self::Stretched { centre, scale } => {
                let z = (variable - centre) / scale;
                let cosh = z.cosh();
                (centre + scale * z.sinh(), [cosh.ln(), z.tanh() / scale, (scale * cosh).powi(-2)])
            }
        };
        Mapped { value, log_jacobian }
    }

    pub fn invert(self, value: f64) -> f64 {
        match self {
            Self::Identity | Self::Clipped { .. } => value,
            Self::Logarithmic { low, high } => {
                let (half, gap) = (high / 2.0 - low / 2.0, value - (low / 2.0 + high / 2.0));
                let log = |distance: f64| if distance.is_finite() { distance.ln() } else { 0.0 };
                if gap.abs() < half / 2.0 {
                    2.0 * (gap / half).atanh()
                } else {
                    log(value - low) - log(high - value)
                }
            }
            Self::Softened { low, high, softness } => {
                let (above, below) = ((value - low) / softness, (high - value) / softness);
                value + softness * (log_complement(above) - log_complement(below))
            }
            Self::Stretched { centre, scale } => {
                centre + scale * ((value - centre) / scale).asinh()
            }
        }
    }

    /// Rounding can put a value on its bound or at infinity, where no density is asked for.
    fn allows(self, value: f64) -> bool {
        match self {
            Self::Identity | Self::Stretched { .. } => value.is_finite(),
            Self::Clipped { low, high } => value.is_finite() && low <= value && value <= high,
            Self::Logarithmic { low, high } | Self::Softened { low, high, .. } => {
                low < value && value < high
            }
        }
    }
}

/// The density of the variables that `transforms` take to those of `inner`.
pub struct Transformed<'a> {
    pub inner: &'a dyn LogDensity,
    pub transforms: Vec<Transform>,
}

impl Transformed<'_> {
    pub fn apply(&self, point: &[f64]) -> Vec<f64> {
        self.transforms
            .iter()
            .zip(point)
            .map(|(one, &variable)| one.apply(variable).value)
            .collect()
    }

    pub fn invert(&self, values: &[f64]) -> Vec<f64> {
        self.transforms.iter().zip(values).map(|(one, &value)| one.invert(value)).collect()
    }

    /// Itself or, if it changes nothing, the inner density.
    pub fn simplest(&self) -> &dyn LogDensity {
        if self.transforms.iter().all(|&one| one == Transform::Identity) {
            self.inner
        } else {
            self
        }
    }

    /// A fit to the inner density as one to this, to first order.
    pub fn carry(&self, fit: &Whitening) -> Whitening {
        let centre = self.invert(fit.centre());
        let derivatives: Vec<f64> = self
            .transforms
            .iter()
            .zip(&centre)
            .map(|(one, &at)| one.apply(at).log_jacobian[0].exp())
            .collect();
        Whitening::new(centre, |i, j| fit.cholesky(i, j) / derivatives[i])
    }

    fn score(
        &self,
        points: &[f64],
        score_inner: impl FnOnce(&[f64]) -> Result<Vec<f64>>,
    ) -> Result<Vec<f64>> {
        let mut inner = Vec::with_capacity(points.len());
        let log_jacobians: Vec<_> =
            points.chunks(self.dimension()).map(|point| self.push(point, &mut inner)).collect();
        let found = if inner.is_empty() { Vec::new() } else { score_inner(&inner)? };
        let mut found = found.into_iter();
        let value = |log_jacobian: Option<f64>| Some(log_jacobian? + found.next()?);
        Ok(log_jacobians.into_iter().map(value).map(|v| v.unwrap_or(f64::NEG_INFINITY)).collect())
    }

    /// Appends the inner point and gives the Jacobian's logarithm, unless the point is not allowed.
    fn push(&self, point: &[f64], inner: &mut Vec<f64>) -> Option<f64> {
        let (length, mut log_jacobian) = (inner.len(), 0.0);
        for (transform, &variable) in self.transforms.iter().zip(point) {
            let mapped = transform.apply(variable);
            if !transform.allows(mapped.value) {
                inner.truncate(length);
                return None;
            }
            inner.push(mapped.value);
            log_jacobian += mapped.log_jacobian[0];
        }
        Some(log_jacobian)
    }
}

impl LogDensity for Transformed<'_> {
    fn dimension(&self) -> usize {
        self.transforms.len()
    }

    fn at_each(&self, points: &[f64], job: &Job) -> Result<Vec<f64>> {
        self.score(points, |inner| self.inner.at_each(inner, job))
    }

    fn in_bulk(&self, points: &[f64], job: &Job) -> Result<Vec<f64>> {
        self.score(points, |inner| self.inner.in_bulk(inner, job))
    }

    fn with_gradient(&self, point: &[f64], job: &Job) -> Result<(f64, Vec<f64>)> {
        let mut inner = Vec::with_capacity(point.len());
        let Some(log_jacobian) = self.push(point, &mut inner) else {
            return Ok((f64::NEG_INFINITY, vec![0.0; point.len()]));
        };
        let (value, mut gradient) = self.inner.with_gradient(&inner, job)?;
        for ((derivative, transform), &variable) in
            gradient.iter_mut().zip(&self.transforms).zip(point)
        {
            if *transform != Transform::Identity {
                let [log_derivative, first, _] = transform.apply(variable).log_jacobian;
                *derivative = *derivative * log_derivative.exp() + first;
            }
        }
        Ok((value + log_jacobian, gradient))
    }

    fn reported(&self) -> usize {
        self.inner.reported()
    }

    fn report(&self, point: &[f64]) -> Vec<f64> {
        self.inner.report(&self.apply(point))
    }

    fn is_at_edge(&self, point: &[f64]) -> bool {
        let values = self.apply(point);
        let touches = |(transform, value): (&Transform, &f64)| match *transform {
            Transform::Logarithmic { low, high } | Transform::Softened { low, high, .. } => {
                let gap = (value - low).min(high - value);
                gap < EXTREME.recip().max(16.0 * f64::EPSILON * value.abs())
                    || value.abs() > EXTREME
            }
            _ => false,
        };
        self.transforms.iter().zip(&values).any(touches) || self.inner.is_at_edge(&values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jacobians_match_finite_differences_and_inverses_undo() {
        const STEP: f64 = 1e-5;
        let mut transforms = vec![Transform::Stretched { centre: 0.4, scale: 1.3 }];
        for (low, high) in [(-0.5, f64::INFINITY), (f64::NEG_INFINITY, 1.5), (-0.5, 1.5)] {
            transforms.push(Transform::Logarithmic { low, high });
            transforms.push(Transform::Softened { low, high, softness: 0.7 });
        }
        for transform in transforms {
            for variable in [-4.0, -0.7, 0.2, 1.2, 3.0] {
                let [below, here, above] =
                    [-STEP, 0.0, STEP].map(|h| transform.apply(variable + h));
                let derivative = (above.value - below.value) / (2.0 * STEP);
                let change =
                    |k: usize| (above.log_jacobian[k] - below.log_jacobian[k]) / (2.0 * STEP);
                for (estimate, exact) in
                    [derivative.ln(), change(0), change(1)].iter().zip(here.log_jacobian)
                {
                    assert!((estimate - exact).abs() < 1e-7, "{transform:?} at {variable}");
                }
                assert!((transform.invert(here.value) - variable).abs() < 1e-12);
            }
        }
    }

    #[test]
    fn far_bounds_cost_no_precision() {
        let (low, high) = (-1e18, 1e18);
        for transform in
            [Transform::Logarithmic { low, high }, Transform::Softened { low, high, softness: 0.1 }]
        {
            assert!((transform.apply(transform.invert(0.3)).value - 0.3).abs() < 1e-15);
        }
    }
}
