//! Successes in trials. The logit has formulas of its own, which are quicker than other links'.

use pulp::Simd;
use rand::RngExt;

use super::{Declaration, Family, Links, Support, Weights};
use crate::link::{Link, Range, WriteLogs, logit, logs_at, logs_in_lanes};
use crate::loss::{Column, DEGREE, Expandable, HELD, Held, Loss, Observed, Row, Series, Terms};
use crate::numeric::Lanes;
use crate::numeric::special::{beta_cdf, log_choose};
use crate::runtime::Random;

/// The largest tenth derivative of `ln(1 + exp(z))`, which is at zero, over ten factorial.
const LARGEST_TENTH_TERM: f64 = 7.75 / 3_628_800.0;

pub struct Binomial {
    logs: WriteLogs,
    pub is_logit: bool,
}

impl Family for Binomial {
    const DECLARATION: &Declaration = &Declaration {
        name: "binomial",
        title: "Binomial regression",
        support: Support::Successes,
        weights: Weights::Power,
        links: Links::Probabilities(&logit::LINK),
        auxiliaries: &[],
        quasi_title: None,
    };

    const LINEAR_BELOW: f64 = f64::INFINITY;

    fn new(link: &Link, _: &[f64]) -> Self {
        let Range::Probability { logs, .. } = link.range else {
            unreachable!("the family takes only links of probabilities")
        };
        Self { logs, is_logit: link.name == logit::LINK.name }
    }

    fn constant(y: f64, trials: f64) -> f64 {
        log_choose(trials, y)
    }

    fn sd(&self, predictor: f64, trials: f64) -> f64 {
        let [success, failure] = logs_at(self.logs, predictor);
        trials.sqrt() * (0.5 * (success[0] + failure[0])).exp()
    }

    fn cdf(&self, y: f64, predictor: f64, trials: f64) -> f64 {
        if y >= trials {
            return 1.0;
        }
        let [success, failure] = logs_at(self.logs, predictor);
        beta_cdf(trials - y, y + 1.0, (failure[0] - success[0]).exp())
    }

    fn draw(&self, probability: f64, trials: f64, random: &mut Random) -> f64 {
        if trials == 1.0 {
            return f64::from(random.random::<f64>() < probability);
        }
        rand_distr::Binomial::new(trials as u64, probability)
            .map_or(f64::NAN, |binomial| random.sample(binomial) as f64)
    }

    #[inline(always)]
    fn recurrence<S: Simd, const N: usize>(&self, row: Row<S, N>) -> Option<[Lanes<S, N>; 2]> {
        let mut log_odds = row.predictor;
        if !self.is_logit {
            let [success, failure] = logs_in_lanes(self.logs, row.predictor);
            log_odds = success[0] - failure[0];
        }
        let odds = log_odds.exp();
        Some([-odds, odds * (row.trials + 1.0)])
    }
}

impl Loss for Binomial {
    const AUXILIARIES: usize = 0;

    #[inline(always)]
    fn terms<S: Simd, const N: usize>(&self, row: Row<S, N>) -> Terms<S, N> {
        let Row { y: successes, predictor, trials, weight } = row;
        if !self.is_logit {
            let ([mut terms, failure], failures) =
                (logs_in_lanes(self.logs, predictor), trials - successes);
            for (term, failure) in terms.iter_mut().zip(failure) {
                // An outcome that did not occur costs nothing, even if it is impossible.
                *term = -(*term * successes).unless_zero(successes)
                    - (failure * failures).unless_zero(failures);
            }
            let [loss, gradient, curvature] = terms;
            return Terms::new(loss, gradient, curvature).weighted(weight);
        }
        // Working from the likelier outcome keeps the small probability accurate in both tails.
        let odds = predictor.exp_of_minus_abs();
        let likely = (odds + 1.0).recip();
        let unlikely = odds * likely;
        let surprises = predictor.if_below(0.0, successes, trials - successes);
        let loss = surprises.mul_add(predictor.abs(), trials * odds.ln_1p_given(likely));
        let outwards = surprises - trials * unlikely;
        let gradient = predictor.if_below(0.0, -outwards, outwards);
        Terms::new(loss, gradient, trials * likely * unlikely).weighted(weight)
    }

    /// For single trials, one logarithm of a product replaces one for each row. No factor exceeds
    /// two, so a block's product cannot overflow.
    #[inline(always)]
    fn total_loss<S: Simd>(&self, simd: S, observed: &Observed, predictor: &Column) -> f64 {
        if !(observed.single && self.is_logit) {
            return observed.sum_losses(simd, self, std::slice::from_ref(predictor));
        }
        let zero = Held::zeros(simd);
        let (mut surprise, mut product) = (Lanes::splat(simd, 0.0), zero + 1.0);
        for index in observed.groups::<S>() {
            let Row { y, predictor, .. } = observed.row(simd, predictor, index);
            surprise = surprise + (-y).mul_add(predictor, predictor.max(zero)).folded();
            product = predictor.quick_exp_of_minus_abs().mul_add(product, product);
        }
        surprise.sum() + product.values().iter().product::<f64>().ln()
    }
}

impl Expandable for Binomial {
    /// Under the logit, the probability's series follows from `p' = p - p^2`, and the loss is its integral.
    #[inline(always)]
    fn series<S: Simd>(&self, row: Row<S, HELD>) -> Series<S> {
        let (odds, count) = (row.predictor.exp_of_minus_abs(), row.trials * row.weight);
        // Of the less likely outcome, towards which `sign` points.
        let mut probability = [odds / (odds + 1.0); DEGREE];
        let sign = row.predictor.if_below(0.0, odds.constant(1.0), odds.constant(-1.0));
        for power in 1..DEGREE {
            let mut derivative = probability[power - 1];
            for k in 0..power {
                derivative = (-probability[k]).mul_add(probability[power - 1 - k], derivative);
            }
            probability[power] = derivative * (power as f64).recip();
        }
        let (mut terms, mut factor) = ([count; DEGREE - 2], count);
        for (power, term) in (3..).zip(&mut terms) {
            factor = factor * sign;
            *term = probability[power - 1] * factor * (power as f64).recip();
        }
        Series { terms, envelope: count * LARGEST_TENTH_TERM }
    }
}
