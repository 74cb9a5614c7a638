//! Classes with no order. Each but the first has a linear predictor: its log-odds against that one.

use pulp::Simd;
use smallvec::SmallVec;

use super::classes::Classes;
use super::component::or_infinite;
use super::{Declaration, Given, Links, Support, Values, WIDTH, Weights};
use crate::link::logit;
use crate::loss::{Derivatives, Held, MultiLoss, MultiRow};
use crate::numeric::{Lanes, arch};

pub struct Categorical {
    pub classes: usize,
}

/// A value for each class.
type ByClass<S, const N: usize> = SmallVec<[Lanes<S, N>; 8]>;

impl Categorical {
    pub const DECLARATION: &Declaration = &Declaration {
        name: "categorical",
        title: "Multinomial logistic regression",
        support: Support::Classes,
        weights: Weights::Power,
        links: Links::Only(&logit::LINK),
        auxiliaries: &[],
        quasi_title: None,
    };
}

/// Turns each class's log-odds into its probability. It gives the loss of the class `y`, and the
/// probability of the others, which keeps its digits when it is small.
#[inline(always)]
fn softmax<S: Simd, const N: usize>(
    y: Lanes<S, N>,
    values: &mut [Lanes<S, N>],
) -> [Lanes<S, N>; 2] {
    let zero = y.constant(0.0);
    let (mut largest, mut own_log, mut own, mut rest) = (zero, zero, zero, zero);
    for &value in &values[1..] {
        largest = largest.max(value);
    }
    for (class, value) in values.iter_mut().enumerate() {
        let log = *value - largest;
        *value = log.exp_of_minus_abs();
        own_log = y.if_equal(class as f64, log, own_log);
        own = y.if_equal(class as f64, *value, own);
        rest = rest + y.if_equal(class as f64, zero, *value);
    }
    let over = (own + rest).recip();
    for value in values {
        *value = *value * over;
    }
    [(rest + (own - 1.0)).ln_1p_given(over) - own_log, rest * over]
}

impl MultiLoss for Categorical {
    fn is_convex(&self) -> bool {
        true
    }

    #[inline(always)]
    fn differentiate<S: Simd, const N: usize, D: Derivatives<S, N>>(
        &self,
        row: MultiRow<'_, S, N>,
        derivatives: &mut D,
    ) -> Lanes<S, N> {
        let mut shares = ByClass::new();
        shares.push(row.y.constant(0.0));
        for k in 0..self.classes - 1 {
            shares.push(row.predictor(k));
        }
        let [loss, rest] = softmax(row.y, &mut shares);
        for (k, &share) in shares[1..].iter().enumerate() {
            let (class, weighted) = ((k + 1) as f64, share * row.weight);
            derivatives.gradient(k, row.y.if_equal(class, -rest * row.weight, weighted));
            if derivatives.order() > 1 {
                derivatives.hessian(k, k, weighted * row.y.if_equal(class, rest, -share + 1.0));
                for l in 0..k {
                    derivatives.hessian(k, l, -weighted * shares[1 + l]);
                }
            }
        }
        loss * row.weight
    }
}

impl Classes for Categorical {
    fn count(&self) -> usize {
        self.classes
    }

    fn losses(&self, rows: Given<'_>) -> Values {
        evaluate(rows, &mut [])
    }

    fn probabilities(&self, rows: Given<'_>, probabilities: &mut [Values]) {
        evaluate(rows, probabilities);
    }
}

/// The losses. It also writes as many classes' probabilities as there is room for.
#[pulp::with_simd(evaluate = arch())]
#[inline(always)]
fn evaluate_with<S: Simd>(simd: S, rows: Given<'_>, probabilities: &mut [Values]) -> Values {
    let mut losses = [0.0; WIDTH];
    for index in 0..WIDTH / Held::<S>::WIDTH {
        let (row, mut shares) = (rows.row(simd, index), ByClass::new());
        shares.extend_from_slice(&[Held::zeros(simd), row.predictor]);
        for other in rows.others {
            shares.push(Lanes::load_group(simd, other, index));
        }
        or_infinite(softmax(row.y, &mut shares)[0]).store(&mut losses, index);
        for (share, values) in shares.iter().zip(&mut *probabilities) {
            share.store(values, index);
        }
    }
    losses
}
