//! Any family at known auxiliaries, for [`WIDTH`] rows at a time.

use pulp::Simd;

use super::{Values, WIDTH};
use crate::family::{Choice, Family, WithFamily};
use crate::link::Link;
use crate::loss::{HELD, Held, Row};
use crate::numeric::{Lanes, arch};
use crate::runtime::Random;

/// The methods are those of [`Family`].
pub trait Component: Send + Sync {
    fn is_convex(&self) -> bool;
    fn constant(&self, y: f64, trials: f64) -> f64;
    fn mean_ratio(&self) -> f64;
    fn sd(&self, predictor: f64, trials: f64) -> f64;
    /// Replaces each mean by a draw.
    fn draw(&self, means: &mut [f64], trials: &[f64], random: &mut Random);
    fn loss(&self, rows: Given<'_>) -> Values;
    /// The loss's first two derivatives by the linear predictor.
    fn derivatives(&self, rows: Given<'_>) -> [Values; 2];
    fn cdf(&self, rows: Given<'_>) -> Values;
    fn recurrence(&self, rows: Given<'_>) -> Option<[Values; 2]>;
}

#[derive(Clone, Copy)]
pub struct Given<'a> {
    pub y: &'a Values,
    pub predictor: &'a Values,
    pub trials: &'a Values,
}

pub fn component(choice: Choice, auxiliaries: &[f64]) -> Box<dyn Component> {
    struct Boxed(&'static Link, Vec<f64>);

    impl WithFamily for Boxed {
        type Output = Box<dyn Component>;

        fn with<F: Family>(self) -> Self::Output {
            Box::new(F::new(self.0, &self.1))
        }
    }

    choice.simplest(auxiliaries).family.with(Boxed(choice.link(), choice.variables(auxiliaries)))
}

impl<F: Family> Component for F {
    fn is_convex(&self) -> bool {
        F::CONVEX
    }

    fn constant(&self, y: f64, trials: f64) -> f64 {
        F::constant(y, trials)
    }

    fn mean_ratio(&self) -> f64 {
        Family::mean_ratio(self)
    }

    fn sd(&self, predictor: f64, trials: f64) -> f64 {
        Family::sd(self, predictor, trials)
    }

    fn draw(&self, means: &mut [f64], trials: &[f64], random: &mut Random) {
        for (value, &trials) in means.iter_mut().zip(trials) {
            *value = Family::draw(self, *value, trials, random);
        }
    }

    fn loss(&self, rows: Given<'_>) -> Values {
        loss(self, rows)
    }

    fn derivatives(&self, rows: Given<'_>) -> [Values; 2] {
        derivatives(self, rows)
    }

    fn cdf(&self, rows: Given<'_>) -> Values {
        cdf(self, rows)
    }

    fn recurrence(&self, rows: Given<'_>) -> Option<[Values; 2]> {
        recurrence(self, rows)
    }
}

impl Given<'_> {
    #[inline(always)]
    fn row<S: Simd>(self, simd: S, index: usize) -> Row<S, HELD> {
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

#[pulp::with_simd(loss = arch())]
#[inline(always)]
fn loss_with<S: Simd, F: Family>(simd: S, family: &F, rows: Given<'_>) -> Values {
    let mut found = [0.0; WIDTH];
    for index in 0..WIDTH / Held::<S>::WIDTH {
        // Only overflow, far out in a tail, makes NaN.
        let loss = family.terms(rows.row(simd, index)).loss;
        loss.if_below(f64::INFINITY, loss, loss.constant(f64::INFINITY)).store(&mut found, index);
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
