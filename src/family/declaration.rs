//! What a family says of itself. The solvers, the samplers and Python all go by this.

use super::Name;
use crate::constraint::Constraint;
use crate::link::Link;

pub struct Declaration {
    pub name: &'static str,
    /// Of a summary. A link of probabilities has its own.
    pub title: &'static str,
    pub support: Support,
    pub weights: Weights,
    pub links: Links,
    pub auxiliaries: &'static [Auxiliary],
    /// What a fit is called if the estimate makes sense for any response of this mean.
    pub quasi_title: Option<&'static str>,
}

/// The values that a response may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    Real,
    Positive,
    /// Positive, or zero with a probability of its own.
    NonNegative,
    /// Strictly between zero and one.
    Proportions,
    Counts,
    /// Counts of up to a known number of trials.
    Successes,
    /// Positions among classes that have no order, and among those that have.
    Classes,
    Ranks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weights {
    /// A row's noise is divided by the root of its weight.
    Precision,
    /// A row's likelihood is raised to its weight.
    Power,
}

#[derive(Clone, Copy)]
pub enum Links {
    Only(&'static Link),
    /// Any link of probabilities, with this one as the default.
    Probabilities(&'static Link),
    /// The default first.
    Among(&'static [&'static Link]),
}

/// A parameter beside the linear predictors.
pub struct Auxiliary {
    pub name: &'static str,
    pub constraint: Constraint,
    /// Whether it is in the response's units. Only the first can be.
    pub is_scale: bool,
    /// The name of a distribution and its parameters. A scale's is for a response of spread one.
    pub default_prior: (&'static str, &'static [f64]),
    pub upper_tail: UpperTail,
    pub limit: Option<Limit>,
    /// Values, in increasing order, near each of which the posterior may have a mode.
    pub starts: &'static [f64],
}

/// How the likelihood falls as an auxiliary grows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UpperTail {
    /// By one power for each row.
    Rows,
    /// By one power for each count above zero.
    PositiveRows,
    /// Not at all.
    Level,
    Exponential,
    /// It cannot leave this interval, and neither may its prior.
    Bounded([f64; 2]),
    /// It is a distance on the linear predictor's scale, which is never negative.
    Gap,
}

/// An end of an auxiliary's range at which the family is a simpler one, with its other auxiliaries.
pub struct Limit {
    /// A bound of its constraint.
    pub value: f64,
    pub family: Name,
    /// What a summary says of an estimate there.
    pub note: &'static str,
}

pub const SIGMA: Auxiliary = Auxiliary {
    name: "sigma",
    constraint: Constraint::Positive,
    is_scale: true,
    default_prior: ("Exponential", &[1.0]),
    upper_tail: UpperTail::Rows,
    limit: None,
    starts: &[1.0],
};

impl Auxiliary {
    /// The open interval of its values.
    pub fn range(&self) -> [f64; 2] {
        match self.upper_tail {
            UpperTail::Bounded(range) => range,
            UpperTail::Gap => Constraint::Positive.bounds(),
            _ => self.constraint.bounds(),
        }
    }

    /// What its linear predictor stands for, if it varies.
    pub fn link(&self) -> Constraint {
        match self.upper_tail {
            UpperTail::Bounded([low, high]) => Constraint::Between { low, high },
            _ => self.constraint,
        }
    }
}

impl Support {
    /// Whether a response can lie on an end of its range.
    pub fn has_ends(self) -> bool {
        self.is_discrete() || self == Self::NonNegative
    }

    pub fn is_discrete(self) -> bool {
        matches!(self, Self::Counts | Self::Successes) || self.has_classes()
    }

    pub fn has_classes(self) -> bool {
        matches!(self, Self::Classes | Self::Ranks)
    }

    /// The least and the greatest value.
    pub fn ends(self, trials: f64) -> [f64; 2] {
        match self {
            Self::Real => [f64::NEG_INFINITY, f64::INFINITY],
            Self::Proportions => [0.0, 1.0],
            Self::Successes => [0.0, trials],
            _ => [0.0, f64::INFINITY],
        }
    }

    /// The sign of the direction in which a row's loss falls for ever, or zero if it rises in both.
    /// Only a response that can lie on an end of its range has such rows.
    pub fn separation_sign(self, y: f64, trials: f64) -> f64 {
        let [low, high] = self.ends(trials);
        f64::from(y == high) - f64::from(y == low)
    }

    pub fn contains(self, y: f64, trials: f64) -> bool {
        let [low, high] = self.ends(trials);
        match self.is_discrete() {
            true => low <= y && y <= high && y.fract() == 0.0,
            false => (low < y || (y == low && self.has_ends())) && y < high,
        }
    }
}
