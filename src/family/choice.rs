//! A family as a model has it: with a link, its classes, and what varies or is censored.

use serde::{Deserialize, Serialize};

use super::{Auxiliary, Declaration, Family, Links, Name, Support, Weights, WithFamily, censoring};
use crate::link::{LINKS, Link, Range};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choice {
    pub family: Name,
    /// A position in [`LINKS`].
    link: usize,
    /// How many there are, in a family that has them.
    pub classes: usize,
    /// A bit for each auxiliary that has a linear predictor of its own.
    pub varied: u8,
    pub censored: bool,
}

impl Name {
    /// With its default link.
    pub fn usual(self) -> Choice {
        let (Links::Only(link) | Links::Probabilities(link) | Links::Among(&[link, ..])) =
            self.declaration().links
        else {
            unreachable!("a family has a link")
        };
        self.under(link)
    }

    fn under(self, link: &Link) -> Choice {
        let link = LINKS.iter().position(|one| one.name == link.name).expect("it is registered");
        let classes = if self.declaration().support.has_classes() { 2 } else { 0 };
        Choice { family: self, link, classes, varied: 0, censored: false }
    }

    /// With each link that it takes, the default first.
    pub fn choices(self) -> Vec<Choice> {
        let takes = |link: &&&Link| match self.declaration().links {
            Links::Only(_) => false,
            Links::Probabilities(_) => matches!(link.range, Range::Probability { .. }),
            Links::Among(links) => links.iter().any(|one| one.name == link.name),
        };
        let others = LINKS.iter().filter(takes).map(|link| self.under(link));
        [self.usual()].into_iter().chain(others.filter(|&one| one != self.usual())).collect()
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

    /// Whether it is a [`Family`] just as that declares itself.
    pub fn is_plain(self) -> bool {
        self.classes == 0 && self.varied == 0 && !self.censored
    }

    /// Only noise of one size, about exact values, has precisions.
    pub fn weights(self) -> Weights {
        if self.is_plain() { self.declaration().weights } else { Weights::Power }
    }

    pub fn linear_predictors(self) -> usize {
        match self.family {
            Name::Categorical => self.classes - 1,
            _ => 1 + self.varied.count_ones() as usize,
        }
    }

    /// Of one of the declared auxiliaries.
    pub fn varies(self, index: usize) -> bool {
        index < u8::BITS as usize && self.varied >> index & 1 == 1
    }

    /// The auxiliaries that have linear predictors, with their positions among the declared ones.
    pub fn varying(self) -> impl Iterator<Item = (usize, &'static Auxiliary)> {
        let declared = self.declaration().auxiliaries.iter().enumerate();
        declared.take(u8::BITS as usize).filter(move |&(index, _)| self.varies(index))
    }

    /// Those that are the same in every row.
    pub fn auxiliaries(self) -> &'static [Auxiliary] {
        let declared = self.declaration().auxiliaries;
        if self.family == Name::Ordinal {
            return &declared[..self.classes - 2];
        }
        // There are at most two, so those that are left lie together.
        &declared[self.varied.trailing_ones() as usize..][..declared.len() - self.varying().count()]
    }

    /// Whether the mean is a multiple of the inverse link that depends on the auxiliaries.
    pub fn has_mean_ratio(self) -> bool {
        struct Declared;

        impl WithFamily for Declared {
            type Output = bool;

            fn with<F: Family>(self) -> bool {
                F::HAS_MEAN_RATIO
            }
        }

        self.classes == 0 && self.family.with(Declared)
    }

    /// The same with no auxiliary that varies.
    pub fn constant(self) -> Self {
        Self { varied: 0, ..self }
    }

    /// The same for new rows, whose values are exact.
    pub fn uncensored(self) -> Self {
        Self { censored: false, ..self }
    }

    /// The simpler family that this one becomes at a limit of its last auxiliary.
    pub fn limit(self) -> Option<Self> {
        let limit = self.auxiliaries().last().filter(|_| self.varied == 0)?.limit.as_ref()?;
        Some(Self { family: limit.family, ..self })
    }

    /// The simplest family, with its default link, whose estimates are finite just if this one's
    /// are. Newton's steps show separation only under that link.
    pub fn canonical(self) -> Self {
        match (self.declaration().support, self.limit()) {
            _ if !self.is_plain() => self,
            (Support::NonNegative, _) => Name::Poisson.usual(),
            (_, Some(simpler)) => simpler.canonical(),
            _ => self.family.usual(),
        }
    }

    /// The variables that stand for these values of its auxiliaries. A fit may have no noise
    /// at all, and a logarithm needs some.
    pub fn variables(self, auxiliaries: &[f64]) -> Vec<f64> {
        let least = f64::MIN_POSITIVE.ln();
        let each = self.auxiliaries().iter().zip(auxiliaries);
        each.map(|(one, &value)| one.constraint.variable(value).max(least)).collect()
    }

    /// Itself or, if the last of these values is its limit, the family there.
    pub fn simplest(self, auxiliaries: &[f64]) -> Self {
        let limit = self.auxiliaries().last().and_then(|one| one.limit.as_ref());
        let is_there = limit.is_some_and(|limit| auxiliaries.last() == Some(&limit.value));
        self.limit().filter(|_| is_there).unwrap_or(self)
    }

    /// As [`Support::separation_sign`], with classes and censored rows.
    pub fn separation_sign(self, y: f64, trials: f64) -> f64 {
        match self.declaration().support {
            _ if self.censored && censoring::side(trials) != 0.0 => censoring::side(trials),
            Support::Classes => 0.0,
            Support::Ranks => Support::Successes.separation_sign(y, (self.classes - 1) as f64),
            support => support.separation_sign(y, trials),
        }
    }
}
