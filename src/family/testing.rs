//! Likelihoods of several linear predictors, for testing the machinery that takes them.

use pulp::Simd;
use serde::{Deserialize, Serialize};

use super::{Auxiliary, UpperTail, WithLosses};
use crate::constraint::Constraint;
use crate::loss::{Derivatives, MultiLoss, MultiRow};
use crate::numeric::Lanes;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum TestFamily {
    Categorical { classes: usize },
    LocationScale,
}

impl TestFamily {
    pub fn linear_predictors(self) -> usize {
        match self {
            Self::Categorical { classes } => classes - 1,
            Self::LocationScale => 2,
        }
    }

    pub fn auxiliaries(self) -> &'static [Auxiliary] {
        match self {
            Self::Categorical { .. } => &[],
            Self::LocationScale => &[POWER],
        }
    }

    pub fn with<T: WithLosses>(self, visitor: T) -> T::Output {
        match self {
            Self::Categorical { classes } => visitor.with(|_| Categorical { classes }),
            Self::LocationScale => visitor
                .with(|variables| LocationScale { power: POWER.constraint.value(variables[0]) }),
        }
    }
}

/// The response is a class, counted from zero. Each other has its log-odds against the first.
struct Categorical {
    classes: usize,
}

impl MultiLoss for Categorical {
    fn is_convex(&self) -> bool {
        true
    }

    #[inline(always)]
    fn differentiate<S: Simd, const N: usize>(
        &self,
        row: MultiRow<'_, S, N>,
        derivatives: &mut impl Derivatives<S, N>,
    ) -> Lanes<S, N> {
        let (zero, one) = (row.y.constant(0.0), row.y.constant(1.0));
        let mut total = one;
        for k in 0..self.classes - 1 {
            total = total + row.predictor(k).exp();
        }
        let mut loss = total.ln();
        for k in 0..self.classes - 1 {
            let is_class = row.y.if_equal((k + 1) as f64, one, zero);
            let share = row.predictor(k).exp() / total;
            loss = loss - is_class * row.predictor(k);
            derivatives.gradient(k, (share - is_class) * row.weight);
            derivatives.hessian(k, k, share * (one - share) * row.weight);
            for l in 0..k {
                derivatives.hessian(k, l, -share * row.predictor(l).exp() / total * row.weight);
            }
        }
        loss * row.weight
    }
}

const POWER: Auxiliary = Auxiliary {
    name: "power",
    constraint: Constraint::Between { low: -1.0, high: 2.0 },
    is_scale: false,
    default_prior: ("Uniform", &[-1.0, 2.0]),
    upper_tail: UpperTail::Level,
    limit: None,
    starts: &[0.5],
};

/// A Gaussian whose sigma is the exponential of its second linear predictor, times a power of the
/// trials.
struct LocationScale {
    /// With its two derivatives.
    power: [f64; 3],
}

impl MultiLoss for LocationScale {
    #[inline(always)]
    fn differentiate<S: Simd, const N: usize>(
        &self,
        row: MultiRow<'_, S, N>,
        derivatives: &mut impl Derivatives<S, N>,
    ) -> Lanes<S, N> {
        let (weight, log_trials) = (row.weight, row.trials.ln());
        let log_sigma = row.predictor(1) + log_trials * self.power[0];
        let inverse = (-log_sigma).exp();
        let z = (row.predictor(0) - row.y) * inverse;
        let (by_mean, by_scale) = (z * inverse * weight, (-z * z + 1.0) * weight);
        let (cross, curvature) = (by_mean * -2.0, z * z * weight * 2.0);
        let (first, second) = (log_trials * self.power[1], log_trials * self.power[2]);
        derivatives.gradient(0, by_mean);
        derivatives.gradient(1, by_scale);
        derivatives.gradient(2, by_scale * first);
        derivatives.hessian(0, 0, inverse * inverse * weight);
        derivatives.hessian(1, 0, cross);
        derivatives.hessian(1, 1, curvature);
        derivatives.hessian(2, 0, cross * first);
        derivatives.hessian(2, 1, curvature * first);
        derivatives.hessian(2, 2, curvature * first * first + by_scale * second);
        (z * z * 0.5 + log_sigma) * weight
    }
}
