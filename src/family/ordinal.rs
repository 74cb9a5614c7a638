//! Classes in order. A row is in the first class whose threshold is above its linear predictor plus
//! noise, and the noise's distribution function is the inverse link.
//!
//! The auxiliaries are the gaps between neighbouring thresholds, whose mean is zero. The intercept
//! moves them all, so the first class and the last are treated alike. The loss is convex in these.

use pulp::Simd;

use super::classes::{Classes, MAX_CLASSES};
use super::component::or_infinite;
use super::{Auxiliary, Declaration, Given, Links, Support, UpperTail, Values, WIDTH, Weights};
use crate::constraint::Constraint;
use crate::link::{Link, Range, WriteLogs, logit, logs_in_lanes, probit};
use crate::loss::{Derivatives, Held, MultiLoss, MultiRow};
use crate::numeric::{Lanes, arch};

/// It stands for the infinite thresholds at the ends, and its square is finite.
const FAR: f64 = 1e50;

const GAP: Auxiliary = Auxiliary {
    name: "gap",
    constraint: Constraint::Free,
    is_scale: false,
    // Strong predictors need wide gaps, which a heavy tail leaves to the data.
    default_prior: ("HalfCauchy", &[2.0]),
    upper_tail: UpperTail::Gap,
    limit: None,
    starts: &[1.0],
};

pub struct Ordinal {
    link: &'static Link,
    /// None under the logit, which has quicker formulas.
    logs: Option<WriteLogs>,
    /// For each class: the thresholds below and above it, and `-ln(1 - exp(-gap))`.
    classes: Vec<[f64; 3]>,
}

/// A row's loss, and its derivatives by the distances of its two thresholds from its predictor.
struct Interval<S: Simd, const N: usize> {
    loss: Lanes<S, N>,
    /// The lower, and then the upper.
    gradient: [Lanes<S, N>; 2],
    curvature: [Lanes<S, N>; 2],
    cross: Lanes<S, N>,
}

/// The thresholds that have these gaps and a mean of zero.
pub fn thresholds(gaps: &[f64]) -> Vec<f64> {
    let mut values = vec![0.0];
    gaps.iter().for_each(|gap| values.push(values[values.len() - 1] + gap));
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    values.iter().map(|value| value - mean).collect()
}

/// The derivative of the mean of so many thresholds by a gap, if the first were held.
pub fn share_above(gap: usize, thresholds: usize) -> f64 {
    (thresholds - 1 - gap) as f64 / thresholds as f64
}

impl Ordinal {
    pub const DECLARATION: &Declaration = &Declaration {
        name: "ordinal",
        title: "Ordinal regression",
        support: Support::Ranks,
        weights: Weights::Power,
        links: Links::Among(&[&logit::LINK, &probit::LINK]),
        auxiliaries: &[GAP; MAX_CLASSES - 2],
        quasi_title: None,
    };

    pub fn new(link: &'static Link, gaps: &[f64]) -> Self {
        let Range::Probability { logs, .. } = link.range else {
            unreachable!("the family takes only links of probabilities")
        };
        let ends = [&[f64::NEG_INFINITY], &thresholds(gaps)[..], &[f64::INFINITY]].concat();
        let class = |pair: &[f64]| [pair[0], pair[1], -(-(pair[0] - pair[1]).exp_m1()).ln()];
        let logs = (link.name != logit::LINK.name).then_some(logs);
        Self { link, logs, classes: ends.windows(2).map(class).collect() }
    }

    #[inline(always)]
    fn interval<S: Simd, const N: usize>(
        &self,
        y: Lanes<S, N>,
        predictor: Lanes<S, N>,
    ) -> Interval<S, N> {
        let mut own = [y.constant(0.0); 3];
        for (class, values) in self.classes.iter().enumerate() {
            for (own, &value) in own.iter_mut().zip(values) {
                *own = y.if_equal(class as f64, y.constant(value), *own);
            }
        }
        let (lower, upper) = (own[0] - predictor, own[1] - predictor);
        match self.logs {
            None => logistic(lower, upper, own[2]),
            Some(logs) => symmetric(logs, lower, upper),
        }
    }
}

/// The probability is a product: of being above the lower threshold, of being below the upper one,
/// and of a term in the gap alone.
#[inline(always)]
fn logistic<S: Simd, const N: usize>(
    lower: Lanes<S, N>,
    upper: Lanes<S, N>,
    of_gap: Lanes<S, N>,
) -> Interval<S, N> {
    let (low, high) = (lower.exp_of_minus_abs(), upper.exp_of_minus_abs());
    let over = ((low + 1.0) * (high + 1.0)).recip();
    let (low_likely, high_likely) = (over * (high + 1.0), over * (low + 1.0));
    let pull = of_gap.exp_less_tangent() + of_gap;
    let bend = pull * (pull + 1.0);
    Interval {
        loss: low.mul_add(high, low + high).ln_1p_given(over) + lower.at_least(0.0)
            - upper.at_most(0.0)
            + of_gap,
        gradient: [
            lower.if_below(0.0, low * low_likely, low_likely) + pull,
            -upper.if_below(0.0, high_likely, high * high_likely) - pull,
        ],
        curvature: [low * low_likely * low_likely + bend, high * high_likely * high_likely + bend],
        cross: -bend,
    }
}

/// A difference of two probabilities, which are mirrored into the lower tail to keep their digits.
#[inline(always)]
fn symmetric<S: Simd, const N: usize>(
    logs: WriteLogs,
    lower: Lanes<S, N>,
    upper: Lanes<S, N>,
) -> Interval<S, N> {
    let side = lower + upper;
    let (near, far) = (side.if_below(0.0, upper, -lower), side.if_below(0.0, lower, -upper));
    let [a, _] = logs_in_lanes(logs, near.at_least(-FAR).at_most(FAR));
    let [b, _] = logs_in_lanes(logs, far.at_least(-FAR).at_most(FAR));
    let ratio = (b[0] - a[0]).exp();
    let odds = ratio / (-ratio + 1.0);
    let (by_near, by_far) = (-(odds + 1.0) * a[1], odds * b[1]);
    let near_bend = -by_near * odds * a[1] - (odds + 1.0) * a[2];
    let far_bend = by_far * (odds + 1.0) * b[1] + odds * b[2];
    Interval {
        loss: -a[0] - (-ratio).ln_1p(),
        gradient: [side.if_below(0.0, by_far, -by_near), side.if_below(0.0, by_near, -by_far)],
        curvature: [
            side.if_below(0.0, far_bend, near_bend),
            side.if_below(0.0, near_bend, far_bend),
        ],
        cross: by_near * by_far,
    }
}

/// How a gap moves the lower and the upper threshold of each row's class.
#[inline(always)]
fn moves<S: Simd, const N: usize>(y: Lanes<S, N>, gap: usize, count: usize) -> [Lanes<S, N>; 2] {
    let share = share_above(gap, count);
    let (below, above) = (y.constant(-share), y.constant(1.0 - share));
    [y.if_below(gap as f64 + 1.5, below, above), y.if_below(gap as f64 + 0.5, below, above)]
}

impl MultiLoss for Ordinal {
    fn is_convex(&self) -> bool {
        true
    }

    #[inline(always)]
    fn differentiate<S: Simd, const N: usize, D: Derivatives<S, N>>(
        &self,
        row: MultiRow<'_, S, N>,
        derivatives: &mut D,
    ) -> Lanes<S, N> {
        let Interval { loss, gradient, curvature, cross } = self.interval(row.y, row.predictor(0));
        let (weight, count) = (row.weight, self.classes.len() - 1);
        derivatives.gradient(0, -(gradient[0] + gradient[1]) * weight);
        derivatives.hessian(0, 0, (curvature[0] + curvature[1] + cross * 2.0) * weight);
        for gap in 0..if derivatives.order() > 0 { count - 1 } else { 0 } {
            let [lower, upper] = moves(row.y, gap, count);
            derivatives.gradient(1 + gap, (gradient[0] * lower + gradient[1] * upper) * weight);
            if derivatives.order() > 1 {
                let by_lower = (curvature[0] * lower + cross * upper) * weight;
                let by_upper = (curvature[1] * upper + cross * lower) * weight;
                derivatives.hessian(1 + gap, 0, -by_lower - by_upper);
                for other in 0..gap + 1 {
                    let [lower, upper] = moves(row.y, other, count);
                    derivatives.hessian(1 + gap, 1 + other, by_lower * lower + by_upper * upper);
                }
            }
        }
        loss * weight
    }
}

impl Classes for Ordinal {
    fn count(&self) -> usize {
        self.classes.len()
    }

    fn losses(&self, rows: Given<'_>) -> Values {
        losses(self, rows)
    }

    fn probabilities(&self, rows: Given<'_>, probabilities: &mut [Values]) {
        // The probabilities below a threshold and above it. The smaller ones make the difference.
        let mut last = [[0.0; WIDTH], [1.0; WIDTH]];
        for (shares, &[_, threshold, _]) in probabilities.iter_mut().zip(&self.classes) {
            let mut next = [[1.0; WIDTH], [0.0; WIDTH]];
            if threshold < f64::INFINITY {
                next = [1.0, -1.0].map(|sign| rows.predictor.map(|own| sign * (threshold - own)));
                (self.link.inverse)(next.as_flattened_mut());
            }
            *shares = std::array::from_fn(|lane| match last[0][lane] < 0.5 {
                true => next[0][lane] - last[0][lane],
                false => last[1][lane] - next[1][lane],
            });
            last = next;
        }
    }
}

#[pulp::with_simd(losses = arch())]
#[inline(always)]
fn losses_with<S: Simd>(simd: S, family: &Ordinal, rows: Given<'_>) -> Values {
    let mut found = [0.0; WIDTH];
    for index in 0..WIDTH / Held::<S>::WIDTH {
        let row = rows.row(simd, index);
        or_infinite(family.interval(row.y, row.predictor).loss).store(&mut found, index);
    }
    found
}
