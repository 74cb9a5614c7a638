//! Where a parameter may lie, and the unconstrained variable that stands for it.

use crate::density::{Mapped, Transform};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Constraint {
    Free,
    /// The variable is the logarithm.
    Positive,
    /// The variable is the log-odds of the share of the way from `low` to `high`.
    Between {
        low: f64,
        high: f64,
    },
}

impl Constraint {
    /// The ends of the open interval that it allows.
    pub fn bounds(self) -> [f64; 2] {
        match self {
            Self::Free => [f64::NEG_INFINITY, f64::INFINITY],
            Self::Positive => [0.0, f64::INFINITY],
            Self::Between { low, high } => [low, high],
        }
    }

    pub fn contains(self, value: f64) -> bool {
        let [low, high] = self.bounds();
        low < value && value < high
    }

    #[inline(always)]
    fn transform(self) -> Transform {
        let [low, high] = self.bounds();
        if self == Self::Free { Transform::Identity } else { Transform::Logarithmic { low, high } }
    }

    /// The parameter, and its first two derivatives by the variable.
    #[inline(always)]
    pub fn value(self, variable: f64) -> [f64; 3] {
        self.apply(variable)[0]
    }

    /// The logarithm of that first derivative, with two derivatives of its own.
    #[inline(always)]
    pub fn log_jacobian(self, variable: f64) -> [f64; 3] {
        self.apply(variable)[1]
    }

    /// Samplers ask this for every parameter of every proposal. With the transform a constant in
    /// its arm, a free one costs no exponential, and a positive one just one.
    #[inline(always)]
    fn apply(self, variable: f64) -> [[f64; 3]; 2] {
        #[inline(always)]
        fn under(transform: Transform, variable: f64) -> [[f64; 3]; 2] {
            let Mapped { value, log_jacobian } = transform.apply(variable);
            let derivative = log_jacobian[0].exp();
            [[value, derivative, derivative * log_jacobian[1]], log_jacobian]
        }

        // Inlined, its long formulas would keep the callers from being inlined in turn.
        #[inline(never)]
        fn apart(transform: Transform, variable: f64) -> [[f64; 3]; 2] {
            under(transform, variable)
        }

        match self {
            Self::Free => under(Self::Free.transform(), variable),
            Self::Positive => under(Self::Positive.transform(), variable),
            Self::Between { .. } => apart(self.transform(), variable),
        }
    }

    /// The inverse of [`Self::value`]. It is infinite on a bound and beyond.
    pub fn variable(self, value: f64) -> f64 {
        let [low, high] = self.bounds();
        if value <= low {
            f64::NEG_INFINITY
        } else if value >= high {
            f64::INFINITY
        } else if value.is_nan() {
            value
        } else {
            self.transform().invert(value)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_logarithms_and_log_odds() {
        let between = Constraint::Between { low: 1.0, high: 2.0 };
        for (constraint, value, variable, derivatives) in [
            (Constraint::Free, -3.0, -3.0, [1.0, 0.0]),
            (Constraint::Positive, 5.0, 5f64.ln(), [5.0, 5.0]),
            (between, 1.2, 0.25f64.ln(), [0.2 * 0.8, 0.2 * 0.8 * 0.6]),
        ] {
            assert!((constraint.variable(value) - variable).abs() < 1e-14);
            let expected = [value, derivatives[0], derivatives[1]];
            for (found, expected) in constraint.value(variable).into_iter().zip(expected) {
                assert!((found - expected).abs() < 1e-14, "{constraint:?}");
            }
            assert!((constraint.log_jacobian(variable)[0] - derivatives[0].ln()).abs() < 1e-14);
            let ends = [f64::NEG_INFINITY, f64::INFINITY];
            assert_eq!(constraint.bounds().map(|bound| constraint.variable(bound)), ends);
            assert_eq!(ends.map(|end| constraint.variable(end)), ends);
        }
    }
}
