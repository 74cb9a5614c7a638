//! The distributions that a response may have: one file each, and one line in the registry.

pub mod censoring;
mod choice;
mod claims;
mod classes;
mod component;
mod declaration;
mod distributional;
mod kind;
#[cfg(test)]
mod tests;

pub use choice::Choice;
pub use classes::MAX_CLASSES;
pub use component::{Component, Given, Values, WIDTH, component, padded};
pub use declaration::{Auxiliary, Declaration, Limit, Links, SIGMA, Support, UpperTail, Weights};
pub use kind::{Kind, WithLoss, WithLosses};
use pulp::Simd;
use serde::{Deserialize, Serialize};

use crate::link::Link;
use crate::loss::{Loss, MAX_AUXILIARIES, Row, Terms};
use crate::numeric::Lanes;
use crate::runtime::Random;

/// Declares each family's module, names it in [`Name`], and dispatches to it. Those after the
/// semicolon have classes, and as many parameters as the data have of those.
macro_rules! registry {
    ($($module:ident::{$($family:ident),*},)* ; $($class_module:ident::$classes:ident,)*) => {
        $(pub mod $module;)*
        $(pub mod $class_module;)*

        $($(const _: () = assert!(
            <$module::$family>::AUXILIARIES == <$module::$family>::DECLARATION.auxiliaries.len()
        );)*)*

        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Name { $($($family,)*)* $($classes,)* }

        impl Name {
            pub const ALL: &[Self] = &[$($(Self::$family,)*)* $(Self::$classes,)*];

            pub fn declaration(self) -> &'static Declaration {
                match self {
                    $($(Self::$family => <$module::$family>::DECLARATION,)*)*
                    $(Self::$classes => <$class_module::$classes>::DECLARATION,)*
                }
            }

            pub fn with<T: WithFamily>(self, visitor: T) -> T::Output {
                match self {
                    $($(Self::$family => visitor.with::<$module::$family>(),)*)*
                    $(Self::$classes)|* => unreachable!("a family of classes is no `Family`"),
                }
            }
        }
    };
}

registry! {
    gaussian::{Gaussian},
    binomial::{Binomial},
    poisson::{Poisson},
    negative_binomial::{NegativeBinomial},
    student_t::{StudentT},
    gamma::{Gamma},
    tweedie::{Tweedie},
    beta::{Beta},
    zero_inflated::{ZeroInflatedPoisson, ZeroInflatedNegativeBinomial},
    weibull::{Weibull},
    lognormal::{LogNormal},
    ;
    ordinal::Ordinal,
    categorical::Categorical,
}

/// Code that is compiled once for each family.
pub trait WithFamily {
    type Output;

    fn with<F: Family>(self) -> Self::Output;
}

/// A family of one linear predictor, at one value of each auxiliary parameter. Its log density is
/// [`Self::constant`] less its loss.
///
/// Beyond the loss, rows have weight one, and `y` lies in the support. Under the identity link the
/// noise is symmetric about the linear predictor, and does not otherwise depend on it.
pub trait Family: Loss {
    const DECLARATION: &'static Declaration;
    /// For responses below this, the loss is linear in the response and the trials. Rows with the
    /// same predictors can then be averaged.
    const LINEAR_BELOW: f64 = f64::NEG_INFINITY;
    /// Whether it has a [`Self::mean_ratio`] other than one.
    const HAS_MEAN_RATIO: bool = false;
    /// If it has one, censored rows have derivatives in closed form.
    const LATENT: Option<censoring::Latent> = None;

    /// The logarithms of that noise's probabilities, below and above a value.
    fn tails<S: Simd, const N: usize>(_: Lanes<S, N>) -> [Lanes<S, N>; 2] {
        unreachable!("it has no latent noise")
    }

    /// The losses of a row of that noise: if it is exact, and if it is at least its response. Samplers
    /// need these for each row of each draw. `linked` is the response on the linear predictor's scale.
    #[inline(always)]
    fn exact_and_censored<S: Simd, const N: usize>(
        &self,
        row: Row<S, N>,
        linked: Lanes<S, N>,
        noise: Lanes<S, N>,
    ) -> [Lanes<S, N>; 2] {
        let exact = self.terms_given(Row { weight: row.y.constant(1.0), ..row }, linked);
        [exact.loss, -Self::tails(noise)[1]]
    }

    /// `variables` stand for the auxiliaries, as their constraints say: for positive ones, they are
    /// the logarithms.
    fn new(link: &'static Link, variables: &[f64]) -> Self;

    /// As [`Self::new`], for a family that can keep some of its work.
    fn moved_to(&self, link: &'static Link, variables: &[f64]) -> Self {
        Self::new(link, variables)
    }

    /// As [`Loss::terms`], with each row's own logarithms of the auxiliaries.
    #[inline(always)]
    fn terms_at<S: Simd, const N: usize>(
        &self,
        row: Row<S, N>,
        _logs: [Lanes<S, N>; MAX_AUXILIARIES],
    ) -> Terms<S, N> {
        const { assert!(Self::AUXILIARIES == 0) };
        self.terms(row)
    }

    /// The terms of the log density that hold no parameter, which the loss leaves out.
    fn constant(y: f64, trials: f64) -> f64;

    /// The mean over the inverse link, which some families' linear predictors are not the link of.
    fn mean_ratio(&self) -> f64 {
        1.0
    }

    fn sd(&self, predictor: f64, trials: f64) -> f64;

    /// The probability of at most `y`.
    fn cdf(&self, y: f64, predictor: f64, trials: f64) -> f64;

    /// The probability of at least `y`. A continuous family with no [`Self::LATENT`] needs its digits.
    fn survival(&self, y: f64, predictor: f64) -> f64 {
        1.0 - self.cdf(y, predictor, 1.0)
    }

    /// `mean` is the inverse link of the linear predictor.
    fn draw(&self, mean: f64, trials: f64, random: &mut Random) -> f64;

    /// Where the search for each auxiliary begins, from some rows' responses and fitted means.
    fn start(_rows: &[Fitted]) -> Vec<Start> {
        Vec::new()
    }

    /// [`Self::cdf`] of several rows, for a family that can do them quicker together. A row whose
    /// `y` is NaN is not wanted.
    #[inline(always)]
    fn cdf_of_rows<S: Simd, const N: usize>(&self, row: Row<S, N>) -> Lanes<S, N> {
        let mut found = row.y;
        let given = row.predictor.values().iter().zip(row.trials.values());
        for (y, (&predictor, &trials)) in found.values_mut().iter_mut().zip(given) {
            if !y.is_nan() {
                *y = self.cdf(*y, predictor, trials);
            }
        }
        found
    }

    /// For counts whose probabilities follow `p(k) = (a + b / k) p(k - 1)`: `a` and `b`. Summing
    /// those finds small quantiles much sooner than a search does.
    #[inline(always)]
    fn recurrence<S: Simd, const N: usize>(&self, _row: Row<S, N>) -> Option<[Lanes<S, N>; 2]> {
        None
    }
}

#[derive(Clone, Copy)]
pub struct Fitted {
    pub y: f64,
    pub mean: f64,
}

impl Fitted {
    /// The root mean square of the logarithms' residuals.
    fn log_spread(rows: &[Self]) -> f64 {
        let squares = rows.iter().map(|row| (row.y.ln() - row.mean.ln()).powi(2));
        (squares.sum::<f64>() / rows.len() as f64).sqrt().min(1e3)
    }
}

/// An auxiliary's first value, and the bounds that a search for a maximum keeps to.
#[derive(Clone, Copy, Debug)]
pub struct Start {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}
