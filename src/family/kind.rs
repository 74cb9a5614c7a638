//! Which loss a model has: a family's with its link, or one that is no likelihood.

use serde::{Deserialize, Serialize};

use super::categorical::Categorical;
use super::distributional::Distributional;
use super::ordinal::Ordinal;
use super::{Auxiliary, Choice, Declaration, Family, Name, SIGMA, Weights, WithFamily};
use crate::link::Link;
use crate::loss::{Absolute, Huber, MultiLoss, Power};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Family(Choice),
    Absolute {
        smoothing: f64,
        tilt: f64,
    },
    /// `consistency` is the mean of half the clipped squares at the true scale.
    Huber {
        threshold: f64,
        consistency: f64,
    },
    Power {
        power: f64,
        smoothing: f64,
    },
}

/// Code that is compiled once for each loss.
pub trait WithLoss {
    type Output;

    fn with<L: MultiLoss>(self, loss: &L) -> Self::Output;
}

/// As [`WithLoss`], for code that needs the loss at many values of its auxiliaries.
pub trait WithLosses {
    type Output;

    /// `loss_at` takes the auxiliaries' unconstrained variables.
    fn with<L: MultiLoss>(self, loss_at: impl Fn(&[f64]) -> L) -> Self::Output;
}

impl Kind {
    pub fn gaussian() -> Self {
        Self::Family(Name::Gaussian.usual())
    }

    pub fn choice(self) -> Option<Choice> {
        if let Self::Family(choice) = self { Some(choice) } else { None }
    }

    pub fn declaration(self) -> Option<&'static Declaration> {
        self.choice().map(Choice::declaration)
    }

    pub fn linear_predictors(self) -> usize {
        self.choice().map_or(1, Choice::linear_predictors)
    }

    pub fn auxiliaries(self) -> &'static [Auxiliary] {
        match self {
            Self::Family(choice) => choice.auxiliaries(),
            Self::Huber { .. } => &[SIGMA],
            Self::Absolute { .. } | Self::Power { .. } => &[],
        }
    }

    /// Whether sufficient statistics can stand in for the rows.
    pub fn is_gaussian(self) -> bool {
        self.choice().is_some_and(|choice| choice == Name::Gaussian.usual())
    }

    pub fn has_precisions(self) -> bool {
        self.choice().is_some_and(|choice| choice.weights() == Weights::Precision)
    }

    /// Whether an estimate can be infinite.
    pub fn can_separate(self) -> bool {
        self.choice().is_some_and(|one| one.declaration().support.has_ends() || !one.is_plain())
    }

    /// Whether Newton's steps also prove if one is. That takes a plain family's default link.
    pub fn shows_separation(self) -> bool {
        self.can_separate() && self.choice().is_some_and(|choice| choice == choice.family.usual())
    }

    /// Runs `visitor` on the loss whose auxiliaries have these unconstrained variables.
    pub fn at<T: WithLoss>(self, variables: &[f64], visitor: T) -> T::Output {
        struct At<'a, T>(&'a [f64], T);

        impl<T: WithLoss> WithLosses for At<'_, T> {
            type Output = T::Output;

            fn with<L: MultiLoss>(self, loss_at: impl Fn(&[f64]) -> L) -> T::Output {
                self.1.with(&loss_at(self.0))
            }
        }

        self.with(At(variables, visitor))
    }

    pub fn with<T: WithLosses>(self, visitor: T) -> T::Output {
        struct Linked<T>(&'static Link, T);

        impl<T: WithLosses> WithFamily for Linked<T> {
            type Output = T::Output;

            fn with<F: Family>(self) -> T::Output {
                self.1.with(|variables| F::new(self.0, variables))
            }
        }

        match self {
            Self::Family(choice) => match choice.family {
                Name::Ordinal => visitor.with(|gaps| Ordinal::new(choice.link(), gaps)),
                Name::Categorical => visitor.with(|_| Categorical { classes: choice.classes }),
                family if choice.is_plain() => family.with(Linked(choice.link(), visitor)),
                _ => visitor.with(|variables| Distributional::new(choice, variables)),
            },
            Self::Absolute { smoothing, tilt } => visitor.with(|_| Absolute { smoothing, tilt }),
            Self::Huber { threshold, consistency } => visitor.with(|variables| Huber {
                threshold,
                consistency,
                scale: variables[0].exp(),
            }),
            Self::Power { power, smoothing } => visitor.with(|_| Power { power, smoothing }),
        }
    }
}
