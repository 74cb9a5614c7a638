//! Successes in trials, with the log-odds as the linear predictor.

use pulp::Simd;

use super::{Family, Observed, Row, Terms};
use crate::numeric::Lanes;
use crate::runtime::BLOCK_ROWS;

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

    /// For single trials, one logarithm of a product replaces one for each row. No factor exceeds
    /// two, so a block's product cannot overflow.
    #[inline(always)]
    fn total_loss<S: Simd>(&self, simd: S, observed: &Observed, predictor: &[f64]) -> f64 {
        if !observed.single {
            return observed.sum_losses(simd, self, predictor);
        }
        let (mut surprise, mut product) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 1.0));
        for index in 0..observed.length.min(BLOCK_ROWS) / S::F64_LANES {
            let (y, weight) =
                (Lanes::load(simd, &observed.y, index), Lanes::load(simd, &observed.weight, index));
            let predictor = Lanes::load(simd, predictor, index);
            surprise = predictor.mul_add(predictor.if_below(0.0, -y, weight - y), surprise);
            product = product * predictor.exp_of_minus_abs().mul_add(weight, weight.constant(1.0));
        }
        surprise.sum() + product.values().iter().product::<f64>().ln()
    }
}
