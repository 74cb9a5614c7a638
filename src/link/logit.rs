//! The linear predictor is the log-odds.

use pulp::Simd;

use super::{Link, Range};
use crate::numeric::{Lanes, arch};

pub static LINK: Link = Link {
    name: "logit",
    scale: "log-odds",
    range: Range::Probability { title: "Logistic regression", logs },
    forward: |probability| probability.ln() - (-probability).ln_1p(),
    inverse,
    log_derivative: |predictor| logs(predictor).iter().map(|log| log[0]).sum(),
};

fn logs(predictor: f64) -> [[f64; 3]; 2] {
    let shared = (-predictor.abs()).exp().ln_1p();
    let (success, failure) = (predictor.min(0.0) - shared, -predictor.max(0.0) - shared);
    let curvature = -(success + failure).exp();
    [[success, failure.exp(), curvature], [failure, -success.exp(), curvature]]
}

#[pulp::with_simd(inverse = arch())]
#[inline(always)]
fn inverse_with<S: Simd>(simd: S, values: &mut [f64]) {
    #[inline(always)]
    fn logistic<S: Simd, const N: usize>(predictor: Lanes<S, N>) -> Lanes<S, N> {
        let odds = predictor.exp_of_minus_abs();
        let unlikely = predictor.if_below(-700.0, odds.constant(0.0), odds);
        predictor.if_below(0.0, unlikely, odds.constant(1.0)) / (odds + 1.0)
    }

    let groups = values.len() / Lanes::<S, 4>::WIDTH;
    for index in 0..groups {
        logistic(Lanes::<S, 4>::load_group(simd, values, index)).store(values, index);
    }
    for value in &mut values[groups * Lanes::<S, 4>::WIDTH..] {
        *value = logistic(Lanes::splat(simd, *value)).values()[0];
    }
}
