//! One parameter's prior, as a penalty on the variable that stands for it.

use crate::optimize::Limits;

/// A density up to its constant. Truncation to the parameter's bounds gives the other priors.
#[derive(Clone, Copy, Debug, PartialEq)]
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
    /// `z^(shape - 1) exp(-z)` for `z = x / scale`.
    Gamma {
        shape: f64,
        scale: f64,
    },
    InverseGamma {
        shape: f64,
        scale: f64,
    },
}

/// The parameter is `unit * variable`, or `unit * exp(variable)` if it is `logarithmic`.
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub shape: Shape,
    /// Equal bounds make the parameter known.
    pub low: f64,
    pub high: f64,
    pub unit: f64,
    pub logarithmic: bool,
}

impl Parameter {
    pub fn variable(&self, value: f64) -> f64 {
        if self.logarithmic { (value.max(0.0) / self.unit).ln() } else { value / self.unit }
    }

    /// The parameter, and its first two derivatives by the variable.
    pub fn value(&self, variable: f64) -> [f64; 3] {
        if self.logarithmic {
            [self.unit * variable.exp(); 3]
        } else {
            [self.unit * variable, self.unit, 0.0]
        }
    }

    pub fn is_proper(&self) -> bool {
        self.shape != Shape::Flat || (self.low.is_finite() && self.high.is_finite())
    }

    pub fn limits(&self) -> Limits {
        let (kink, sharpness) = match self.shape {
            Shape::Laplace { loc, scale } if !self.logarithmic || loc > 0.0 => {
                (self.variable(loc), self.value(self.variable(loc))[1] / scale)
            }
            _ => (0.0, 0.0),
        };
        // Likelihoods level off towards a scale of zero, and a long step could strand it there.
        let reach = if self.logarithmic { 2.0 } else { f64::INFINITY };
        Limits {
            low: self.variable(self.low),
            high: self.variable(self.high),
            kink,
            sharpness,
            reach,
        }
    }

    /// The negative log density less the kink of [`Self::limits`], with two derivatives by the
    /// variable. It has no Jacobian term, so its minimum is the mode of the parameter itself.
    pub fn smooth_penalty(&self, variable: f64) -> [f64; 3] {
        let [value, first, second] = self.value(variable);
        let (scale, [penalty, slope, curvature]) = match self.shape {
            Shape::Flat => return [0.0; 3],
            Shape::Normal { loc, scale } => {
                let z = (value - loc) / scale;
                (scale, [0.5 * z * z, z, 1.0])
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
            Shape::Laplace { .. } if !self.logarithmic => return [0.0; 3],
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
        };
        let (first, second) = (first / scale, second / scale);
        [penalty, slope * first, curvature * first * first + slope * second]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
        ];
        for (shape, logarithmic) in
            shapes.into_iter().flat_map(|shape| [(shape, false), (shape, true)])
        {
            let parameter =
                Parameter { shape, low: 0.0, high: f64::INFINITY, unit: 0.25, logarithmic };
            for variable in [0.4, 3.0] {
                let [below, here, above] =
                    [-1e-6, 0.0, 1e-6].map(|step| parameter.smooth_penalty(variable + step));
                for order in 0..2 {
                    let error = (above[order] - below[order]) / 2e-6 - here[order + 1];
                    assert!(error.abs() < 1e-6 * (1.0 + here[order + 1].abs()), "{parameter:?}");
                }
            }
        }
    }
}
