//! Which loss a model has: a family's with its link, or one that is no likelihood.

use serde::{Deserialize, Serialize};

use super::{Auxiliary, Declaration, Family, Links, Name, SIGMA, Support, Weights, WithFamily};
use crate::link::{LINKS, Link, Range};
use crate::loss::{Absolute, Huber, MultiLoss, Power};

/// A family, and a link that it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choice {
    pub family: Name,
    /// A position in [`LINKS`].
    link: usize,
}

impl Name {
    /// With each link that it takes, the default first.
    pub fn choices(self) -> Vec<Choice> {
        let (default, takes_others) = match self.declaration().links {
            Links::Only(link) => (link, false),
            Links::Probabilities(link) => (link, true),
        };
        let mut choices: Vec<_> =
            (0..LINKS.len()).map(|link| Choice { family: self, link }).collect();
        choices.retain(|one| {
            let is_probability = matches!(one.link().range, Range::Probability { .. });
            one.link().name == default.name || (takes_others && is_probability)
        });
        choices.sort_by_key(|one| one.link().name != default.name);
        choices
    }
}

impl Choice {
    pub fn all() -> impl Iterator<Item = Self> {
        Name::ALL.iter().flat_map(|family| family.choices())
    }

    pub fn declaration(self) -> &'static Declaration {
        self.family.declaration()
    }

    pub fn link(self) -> &'static Link {
        LINKS[self.link]
    }

    pub fn title(self) -> &'static str {
        match (&self.declaration().links, self.link().range) {
            (Links::Probabilities(_), Range::Probability { title, .. }) => title,
            _ => self.declaration().title,
        }
    }

    /// The simpler family that this one becomes at a limit of its last auxiliary.
    pub fn limit(self) -> Option<Self> {
        let limit = self.declaration().auxiliaries.last()?.limit.as_ref()?;
        Some(Self { family: limit.family, ..self })
    }

    /// The simplest family, with its default link, whose estimates are finite just if this one's
    /// are. Newton's steps show separation only under that link.
    pub fn canonical(self) -> Self {
        match (self.declaration().support, self.limit()) {
            (Support::NonNegative, _) => Name::Poisson.choices()[0],
            (_, Some(simpler)) => simpler.canonical(),
            _ => self.family.choices()[0],
        }
    }

    /// The variables that stand for these values of its auxiliaries. A fit may have no noise
    /// at all, and a logarithm needs some.
    pub fn variables(self, auxiliaries: &[f64]) -> Vec<f64> {
        let least = f64::MIN_POSITIVE.ln();
        let each = self.declaration().auxiliaries.iter().zip(auxiliaries);
        each.map(|(one, &value)| one.constraint.variable(value).max(least)).collect()
    }

    /// Itself or, if the last of these values is its limit, the family there.
    pub fn simplest(self, auxiliaries: &[f64]) -> Self {
        let limit = self.declaration().auxiliaries.last().and_then(|one| one.limit.as_ref());
        match limit {
            Some(limit) if auxiliaries.last() == Some(&limit.value) => {
                Self { family: limit.family, ..self }
            }
            _ => self,
        }
    }
}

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
    #[cfg(test)]
    Test(super::testing::TestFamily),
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
        let link = LINKS.iter().position(|link| link.is_identity()).expect("it is registered");
        Self::Family(Choice { family: Name::Gaussian, link })
    }

    pub fn choice(self) -> Option<Choice> {
        if let Self::Family(choice) = self { Some(choice) } else { None }
    }

    pub fn declaration(self) -> Option<&'static Declaration> {
        self.choice().map(Choice::declaration)
    }

    pub fn linear_predictors(self) -> usize {
        match self {
            // All of these are a `Loss`.
            Self::Family(_) | Self::Absolute { .. } | Self::Huber { .. } | Self::Power { .. } => 1,
            #[cfg(test)]
            Self::Test(family) => family.linear_predictors(),
        }
    }

    pub fn auxiliaries(self) -> &'static [Auxiliary] {
        match self {
            Self::Family(choice) => choice.declaration().auxiliaries,
            Self::Huber { .. } => &[SIGMA],
            Self::Absolute { .. } | Self::Power { .. } => &[],
            #[cfg(test)]
            Self::Test(family) => family.auxiliaries(),
        }
    }

    /// Whether sufficient statistics can stand in for the rows.
    pub fn is_gaussian(self) -> bool {
        self.choice().is_some_and(|choice| choice.family == Name::Gaussian)
    }

    pub fn has_precisions(self) -> bool {
        self.declaration().is_some_and(|one| one.weights == Weights::Precision)
    }

    /// Whether an estimate can be infinite.
    pub fn can_separate(self) -> bool {
        self.declaration().is_some_and(|one| one.support.has_ends())
    }

    /// Whether Newton's steps also show if one is. That takes the family's default link.
    pub fn shows_separation(self) -> bool {
        self.can_separate()
            && self.choice().is_some_and(|choice| choice == choice.family.choices()[0])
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
            Self::Family(choice) => choice.family.with(Linked(choice.link(), visitor)),
            Self::Absolute { smoothing, tilt } => visitor.with(|_| Absolute { smoothing, tilt }),
            Self::Huber { threshold, consistency } => visitor.with(|variables| Huber {
                threshold,
                consistency,
                scale: variables[0].exp(),
            }),
            Self::Power { power, smoothing } => visitor.with(|_| Power { power, smoothing }),
            #[cfg(test)]
            Self::Test(family) => family.with(visitor),
        }
    }
}
