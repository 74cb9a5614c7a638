//! One parameter's prior, as a penalty on the variable that stands for it.

use serde::{Deserialize, Serialize};

use crate::constraint::Constraint;
use crate::optimize::Limits;

/// A density up to its constant. Truncation to the parameter's bounds gives the other priors.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    Flat,
    Normal {
        loc: f64,
        scale: f64,
    },
    Student {
        df: f64,
        loc: f64,
        scale: f64,
    },
    Laplace {
        loc: f64,
        scale: f64,
    },
    /// It is Normal given some scales, which only its own sampler knows. A search takes it for its
    /// slab.
    Horseshoe {
        scale: f64,
        slab: f64,
    },
    /// `z^(shape - 1) exp(-z)` for `z = x / scale`.
    Gamma {
        shape: f64,
        scale: f64,
    },
    InverseGamma {
        shape: f64,
        scale: f64,
    },
    /// Its logarithm is Normal.
    LogNormal {
        loc: f64,
        scale: f64,
    },
    /// `1 / x`, which is flat in the logarithm.
    Reciprocal,
    Beta {
        a: f64,
        b: f64,
    },
}

impl Shape {
    /// This density times its variable, where that is a shape too.
    pub fn times_value(self) -> Self {
        match self {
            Self::Gamma { shape, scale } => Self::Gamma { shape: shape + 1.0, scale },
            Self::InverseGamma { shape, scale } => Self::InverseGamma { shape: shape - 1.0, scale },
            Self::LogNormal { loc, scale } => Self::LogNormal { loc: loc + scale * scale, scale },
            Self::Reciprocal => Self::Flat,
            other => other,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prior {
    pub shape: Shape,
    /// Equal bounds make the parameter known.
    pub low: f64,
    pub high: f64,
}

impl Prior {
    pub const ABSENT: Self =
        Self { shape: Shape::Flat, low: f64::NEG_INFINITY, high: f64::INFINITY };

    pub fn known(value: f64) -> Self {
        Self { shape: Shape::Flat, low: value, high: value }
    }

    pub fn is_absent(&self) -> bool {
        *self == Self::ABSENT
    }

    pub fn is_known(&self) -> bool {
        self.low == self.high
    }

    pub fn is_proper(&self) -> bool {
        self.shape != Shape::Flat || (self.low.is_finite() && self.high.is_finite())
    }

    /// The density falls as this power of a large value. It is infinite for lighter tails.
    pub fn tail_power(&self) -> f64 {
        match self.shape {
            _ if self.high.is_finite() => f64::INFINITY,
            Shape::Flat => 0.0,
            Shape::Student { df: power, .. } | Shape::InverseGamma { shape: power, .. } => {
                power + 1.0
            }
            _ => f64::INFINITY,
        }
    }

    /// With these bounds too, where they leave it room.
    pub fn within(self, low: f64, high: f64) -> Self {
        let (low, high) = (self.low.max(low), self.high.min(high));
        if low < high { Self { low, high, ..self } } else { self }
    }

    /// `value` within the bounds, or a likely one if the density is zero there.
    pub fn inside(&self, value: f64) -> f64 {
        let likely = match self.shape {
            Shape::Beta { a, b } if value <= 0.0 || value >= 1.0 => a / (a + b),
            Shape::Gamma { shape, scale } if value <= 0.0 => scale * (shape - 1.0),
            Shape::InverseGamma { shape, scale } if value <= 0.0 => scale / (shape + 1.0),
            Shape::LogNormal { loc, .. } if value <= 0.0 => loc.exp(),
            _ => value,
        };
        likely.clamp(self.low, self.high)
    }
}

/// The parameter is `unit` times the [value](Constraint::value) of its variable. One that lies
/// between two bounds has a unit of one.
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub prior: Prior,
    pub unit: f64,
    pub constraint: Constraint,
}

impl Parameter {
    pub fn is_constrained(&self) -> bool {
        self.constraint != Constraint::Free
    }

    pub fn variable(&self, value: f64) -> f64 {
        self.constraint.variable(value / self.unit)
    }

    /// The parameter, and its first two derivatives by the variable.
    #[inline(always)]
    pub fn value(&self, variable: f64) -> [f64; 3] {
        self.constraint.value(variable).map(|term| self.unit * term)
    }

    /// The centre and the precision of a Normal prior like this one, for a variable with no bounds.
    pub fn as_normal(&self) -> [f64; 2] {
        let (loc, variance_ratio, scale) = match self.prior.shape {
            Shape::Normal { loc, scale } => (loc, 1.0, scale),
            Shape::Laplace { loc, scale } | Shape::Student { loc, scale, .. } => (loc, 2.0, scale),
            _ => return [0.0; 2],
        };
        [loc / self.unit, (self.unit / scale).powi(2) / variance_ratio]
    }

    pub fn limits(&self) -> Limits {
        let (kink, sharpness) = match self.prior.shape {
            Shape::Laplace { loc, scale } if self.constraint.contains(loc) => {
                (self.variable(loc), self.value(self.variable(loc))[1] / scale)
            }
            _ => (0.0, 0.0),
        };
        // Likelihoods level off towards a constraint's bound, where a long step could strand it.
        let reach = if self.is_constrained() { 2.0 } else { f64::INFINITY };
        Limits {
            low: self.variable(self.prior.low),
            high: self.variable(self.prior.high),
            kink,
            sharpness,
            reach,
        }
    }

    /// The negative log density less the kink of [`Self::limits`], with two derivatives by the
    /// variable. It has no Jacobian term, so its minimum is the mode of the parameter itself.
    pub fn smooth_penalty(&self, variable: f64) -> [f64; 3] {
        let [value, first, second] = self.value(variable);
        let (scale, [penalty, derivative, curvature]) = match self.prior.shape {
            Shape::Flat => return [0.0; 3],
            Shape::Normal { loc, scale } => {
                let z = (value - loc) / scale;
                (scale, [0.5 * z * z, z, 1.0])
            }
            Shape::Horseshoe { slab, .. } => {
                (slab, [0.5 * (value / slab).powi(2), value / slab, 1.0])
            }
            Shape::Student { df, loc, scale } => {
                let z = (value - loc) / scale;
                let weight = (df + 1.0) / (df + z * z);
                (
                    scale,
                    [
                        0.5 * (df + 1.0) * (z * z / df).ln_1p(),
                        weight * z,
                        weight * (df - z * z) / (df + z * z),
                    ],
                )
            }
            Shape::Laplace { .. } if !self.is_constrained() => return [0.0; 3],
            Shape::Laplace { loc, scale } => {
                let Limits { kink, sharpness, .. } = self.limits();
                let sign = (value - loc).signum() / scale;
                let pull = sign * scale * sharpness;
                return [
                    sign * (value - loc) - pull * (variable - kink),
                    sign * first - pull,
                    sign * second,
                ];
            }
            Shape::Gamma { shape: 1.0, scale } => (scale, [value / scale, 1.0, 0.0]),
            Shape::Gamma { shape, scale } => {
                let (z, power) = (value / scale, shape - 1.0);
                (scale, [z - power * z.ln(), 1.0 - power / z, power / (z * z)])
            }
            Shape::InverseGamma { shape, scale } => {
                let (inverse, power) = (scale / value, shape + 1.0);
                (
                    scale,
                    [
                        inverse - power * inverse.ln(),
                        inverse * (power - inverse),
                        inverse.powi(2) * (2.0 * inverse - power),
                    ],
                )
            }
            Shape::LogNormal { loc, scale } => {
                let z = (value.ln() - loc) / scale;
                let pull = 1.0 + z / scale;
                (value, [0.5 * z * z + value.ln(), pull, scale.powi(-2) - pull])
            }
            Shape::Reciprocal => (value, [value.ln(), 1.0, -1.0]),
            Shape::Beta { a, b } => {
                // A power of zero leaves out its term, which would be NaN on the bound.
                let term = |power: f64, gap: f64| match power {
                    0.0 => [0.0; 3],
                    _ => [-power * gap.ln(), -power / gap, power / (gap * gap)],
                };
                let (left, right) = (term(a - 1.0, value), term(b - 1.0, 1.0 - value));
                (1.0, [left[0] + right[0], left[1] - right[1], left[2] + right[2]])
            }
        };
        let (first, second) = (first / scale, second / scale);
        [penalty, derivative * first, curvature * first * first + derivative * second]
    }

    /// The negative log density of the variable itself, and its derivative.
    pub fn sampling_penalty(&self, variable: f64) -> [f64; 2] {
        let [mut value, mut derivative, _] = self.smooth_penalty(variable);
        if let Shape::Laplace { .. } = self.prior.shape {
            let Limits { kink, sharpness, .. } = self.limits();
            value += sharpness * (variable - kink).abs();
            derivative += sharpness.copysign(variable - kink);
        }
        let log_jacobian = self.constraint.log_jacobian(variable);
        [value - log_jacobian[0], derivative - log_jacobian[1]]
    }

    /// As [`Self::sampling_penalty`] with a second derivative, but with any kink rounded and with
    /// logarithmic barriers at the bounds. Where the density falls exponentially from a bound, the
    /// minimum is then at its mean, and the curvature is its precision.
    pub fn rounded_penalty(&self, variable: f64) -> [f64; 3] {
        let Limits { low, high, kink, sharpness, .. } = self.limits();
        let [mut value, mut derivative, mut curvature] = self.smooth_penalty(variable);
        let mut add = |terms: [f64; 3]| {
            (value, derivative, curvature) =
                (value + terms[0], derivative + terms[1], curvature + terms[2]);
        };
        if sharpness > 0.0 {
            // At its centre, this hyperbola has the Laplace distribution's own precision.
            let z = sharpness * (variable - kink);
            let height = z.hypot(2.0);
            add([height, sharpness * z / height, 4.0 * sharpness.powi(2) / height.powi(3)]);
        }
        for (gap, sign) in [(variable - low, 1.0), (high - variable, -1.0)] {
            if gap.is_finite() {
                add([-gap.ln(), -sign / gap, gap.powi(-2)]);
            }
        }
        add(self.constraint.log_jacobian(variable).map(|term| -term));
        [value, derivative, curvature]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With its Jacobian, a density of a bounded parameter keeps its mass on the whole line.
    #[test]
    fn a_bounded_variable_has_the_mass_of_its_prior() {
        let (constraint, shape) =
            (Constraint::Between { low: 0.0, high: 1.0 }, Shape::Beta { a: 2.0, b: 3.0 });
        let parameter =
            Parameter { prior: Prior { shape, low: 0.0, high: 1.0 }, unit: 1.0, constraint };
        let density = |k: i32| (-parameter.sampling_penalty(0.1 * f64::from(k))[0]).exp();
        let mass = 0.1 * (-200..=200).map(density).sum::<f64>();
        assert!((mass - 1.0 / 12.0).abs() < 1e-12, "{mass}");
    }

    #[test]
    fn derivatives_match_finite_differences() {
        let (loc, scale) = (0.7, 1.9);
        let shapes = [
            Shape::Normal { loc, scale },
            Shape::Student { df: 3.0, loc, scale },
            Shape::Laplace { loc, scale },
            Shape::Gamma { shape: 1.0, scale },
            Shape::Gamma { shape: 2.5, scale },
            Shape::InverseGamma { shape: 2.5, scale },
            Shape::LogNormal { loc, scale },
            Shape::Beta { a: 0.5, b: 3.0 },
        ];
        let constraints = [
            (Constraint::Free, 0.04),
            (Constraint::Positive, 0.04),
            (Constraint::Between { low: 0.0, high: 0.9 }, 1.0),
        ];
        for (shape, (constraint, unit)) in
            shapes.into_iter().flat_map(|shape| constraints.map(|one| (shape, one)))
        {
            let parameter =
                Parameter { prior: Prior { shape, low: 0.01, high: 1.0 }, unit, constraint };
            for variable in [0.4, 3.0] {
                let check = |penalty: &dyn Fn(f64) -> Vec<f64>| {
                    let [below, here, above] =
                        [-1e-6, 0.0, 1e-6].map(|step| penalty(variable + step));
                    for order in 1..here.len() {
                        let error = (above[order - 1] - below[order - 1]) / 2e-6 - here[order];
                        assert!(error.abs() < 1e-6 * (1.0 + here[order].abs()), "{parameter:?}");
                    }
                };
                check(&|at| parameter.smooth_penalty(at).to_vec());
                check(&|at| parameter.sampling_penalty(at).to_vec());
                check(&|at| parameter.rounded_penalty(at).to_vec());
            }
        }
    }
}
