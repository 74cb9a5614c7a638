//! Successes in trials, with the log-odds as the linear predictor.

use pulp::Simd;

use super::{Family, Row, Terms};

pub struct Binomial;

impl Family for Binomial {
    const AUXILIARIES: usize = 0;

    #[inline(always)]
    fn terms<S: Simd>(&self, row: Row<S>) -> Terms<S> {
        let Row { y: successes, predictor, trials, weight } = row;
        // Working from the likelier outcome keeps the small probability accurate in both tails.
        let odds = predictor.exp_of_minus_abs();
        let likely = (odds + 1.0).recip();
        let unlikely = odds * likely;
        let surprises = predictor.if_below(0.0, successes, trials - successes);
        let loss = surprises.mul_add(predictor.abs(), trials * odds.ln_1p_given(likely));
        let outwards = surprises - trials * unlikely;
        let slope = predictor.if_below(0.0, -outwards, outwards);
        Terms::new(loss, slope, trials * likely * unlikely).weighted(weight)
    }
}
