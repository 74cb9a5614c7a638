//! Any family at known auxiliaries, for [`WIDTH`] rows at a time.

use std::array::from_fn;

use pulp::Simd;

use super::categorical::Categorical;
use super::distributional::Distributional;
use super::ordinal::Ordinal;
use super::{Choice, Family, Name, WithFamily};
use crate::link::Link;
use crate::loss::{HELD, Held, Row};
use crate::numeric::{Lanes, arch};
use crate::runtime::Random;

/// How many rows are computed together.
pub const WIDTH: usize = 16;
/// One number for each of those rows.
pub type Values = [f64; WIDTH];

/// The methods are those of [`Family`], for rows of weight one.
pub trait Component: Send + Sync {
    fn is_convex(&self) -> bool;
    fn constant(&self, y: f64, trials: f64) -> f64;
    /// The mean response for one trial or, with classes, the probability of the class `y`.
    fn means(&self, rows: Given<'_>) -> Values;
    /// The one mean or, with classes, the probability of each.
    fn all_means(&self, rows: Given<'_>, means: &mut [Values]) {
        means[0] = self.means(rows);
    }

    fn sds(&self, rows: Given<'_>) -> Values;
    /// A response for each of the first `count` rows.
    fn draw(&self, rows: Given<'_>, count: usize, random: &mut Random) -> Values;
    fn loss(&self, rows: Given<'_>) -> Values;
    /// The loss's first two derivatives by the first linear predictor.
    fn derivatives(&self, rows: Given<'_>) -> [Values; 2];
    fn cdf(&self, rows: Given<'_>) -> Values;

    fn recurrence(&self, _rows: Given<'_>) -> Option<[Values; 2]> {
        None
    }
}

impl dyn Component {
    /// Of one trial, in a family of one linear predictor.
    pub fn sd(&self, predictor: f64) -> f64 {
        self.sds(Given::at(&[predictor; WIDTH]))[0]
    }
}

#[derive(Clone, Copy)]
pub struct Given<'a> {
    pub y: &'a Values,
    pub predictor: &'a Values,
    /// Any further linear predictors.
    pub others: &'a [Values],
    pub trials: &'a Values,
}

/// `auxiliaries` are the values of those that the choice holds constant.
pub fn component(choice: Choice, auxiliaries: &[f64]) -> Box<dyn Component> {
    struct Boxed(&'static Link, Vec<f64>);

    impl WithFamily for Boxed {
        type Output = Box<dyn Component>;

        fn with<F: Family>(self) -> Self::Output {
            Box::new(Linked { family: F::new(self.0, &self.1), link: self.0 })
        }
    }

    let (simplest, variables) = (choice.simplest(auxiliaries), choice.variables(auxiliaries));
    match simplest.family {
        Name::Ordinal => Box::new(Ordinal::new(choice.link(), auxiliaries)),
        Name::Categorical => Box::new(Categorical { classes: choice.classes }),
        family if choice.is_plain() => family.with(Boxed(choice.link(), variables)),
        _ => Box::new(Distributional::new(simplest, &variables)),
    }
}

struct Linked<F> {
    family: F,
    link: &'static Link,
}

impl<F: Family> Component for Linked<F> {
    fn is_convex(&self) -> bool {
        F::CONVEX
    }

    fn constant(&self, y: f64, trials: f64) -> f64 {
        F::constant(y, trials)
    }

    fn means(&self, rows: Given<'_>) -> Values {
        let ratio = self.family.mean_ratio();
        rows.inverse(self.link).map(|mean| ratio * mean)
    }

    fn sds(&self, rows: Given<'_>) -> Values {
        from_fn(|lane| self.family.sd(rows.predictor[lane], rows.trials[lane]))
    }

    fn draw(&self, rows: Given<'_>, count: usize, random: &mut Random) -> Values {
        let mut values = rows.inverse(self.link);
        for (value, &trials) in values[..count].iter_mut().zip(rows.trials) {
            *value = self.family.draw(*value, trials, random);
        }
        values
    }

    fn loss(&self, rows: Given<'_>) -> Values {
        loss(&self.family, rows)
    }

    fn derivatives(&self, rows: Given<'_>) -> [Values; 2] {
        derivatives(&self.family, rows)
    }

    fn cdf(&self, rows: Given<'_>) -> Values {
        cdf(&self.family, rows)
    }

    fn recurrence(&self, rows: Given<'_>) -> Option<[Values; 2]> {
        recurrence(&self.family, rows)
    }
}

impl<'a> Given<'a> {
    /// Responses of zero in one trial, with only this linear predictor.
    pub fn at(predictor: &'a Values) -> Self {
        Self { y: &[0.0; WIDTH], predictor, others: &[], trials: &[1.0; WIDTH] }
    }

    pub(super) fn inverse(self, link: &Link) -> Values {
        let mut values = *self.predictor;
        (link.inverse)(&mut values);
        values
    }

    #[inline(always)]
    pub(super) fn row<S: Simd>(self, simd: S, index: usize) -> Row<S, HELD> {
        Row {
            y: Lanes::load_group(simd, self.y, index),
            // An infinite predictor times a response of zero would be NaN.
            predictor: Lanes::load_group(simd, self.predictor, index)
                .at_least(-1e300)
                .at_most(1e300),
            weight: Held::zeros(simd) + 1.0,
            trials: Lanes::load_group(simd, self.trials, index),
        }
    }
}

/// The first of some values, with the last repeated if they are too few.
pub fn padded(values: &[f64]) -> Values {
    match values.first_chunk() {
        Some(whole) => *whole,
        None => from_fn(|lane| values[lane.min(values.len() - 1)]),
    }
}

/// Only overflow, far out in a tail, makes a loss NaN.
#[inline(always)]
pub(super) fn or_infinite<S: Simd, const N: usize>(loss: Lanes<S, N>) -> Lanes<S, N> {
    loss.if_below(f64::INFINITY, loss, loss.constant(f64::INFINITY))
}

#[pulp::with_simd(loss = arch())]
#[inline(always)]
fn loss_with<S: Simd, F: Family>(simd: S, family: &F, rows: Given<'_>) -> Values {
    let mut found = [0.0; WIDTH];
    for index in 0..WIDTH / Held::<S>::WIDTH {
        or_infinite(family.terms(rows.row(simd, index)).loss).store(&mut found, index);
    }
    found
}

#[pulp::with_simd(derivatives = arch())]
#[inline(always)]
fn derivatives_with<S: Simd, F: Family>(simd: S, family: &F, rows: Given<'_>) -> [Values; 2] {
    let mut found = [[0.0; WIDTH]; 2];
    for index in 0..WIDTH / Held::<S>::WIDTH {
        let terms = family.terms(rows.row(simd, index));
        terms.gradient.store(&mut found[0], index);
        terms.curvature.store(&mut found[1], index);
    }
    found
}

#[pulp::with_simd(cdf = arch())]
#[inline(always)]
fn cdf_with<S: Simd, F: Family>(simd: S, family: &F, rows: Given<'_>) -> Values {
    let mut found = [0.0; WIDTH];
    for index in 0..WIDTH / Held::<S>::WIDTH {
        family.cdf_of_rows(rows.row(simd, index)).store(&mut found, index);
    }
    found
}

#[pulp::with_simd(recurrence = arch())]
#[inline(always)]
fn recurrence_with<S: Simd, F: Family>(
    simd: S,
    family: &F,
    rows: Given<'_>,
) -> Option<[Values; 2]> {
    let mut found = [[0.0; WIDTH]; 2];
    for index in 0..WIDTH / Held::<S>::WIDTH {
        let [a, b] = family.recurrence(rows.row(simd, index))?;
        a.store(&mut found[0], index);
        b.store(&mut found[1], index);
    }
    Some(found)
}
