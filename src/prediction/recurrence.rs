//! Quantiles of counts, by adding up their probabilities from zero.

use std::array::from_fn;

use pulp::Simd;

use super::mixture::{Mixture, Part};
use super::{Values, WIDTH};
use crate::error::Result;
use crate::numeric::{Lanes, arch, exp_in_place};

/// Counts that are added in each pass over the components.
const STEPS: usize = 8;
/// Beyond this, a search is quicker.
const MAX_COUNT: usize = 3000;
/// A smaller log probability of zero is too near underflow.
const MIN_LOG_MASS: f64 = -600.0;
/// Probabilities below this are past their peak, and would soon be slow subnormal numbers.
const NEGLIGIBLE: f64 = 1e-280;

impl Mixture<'_> {
    /// NaN for the quantiles that this cannot reach.
    pub fn summed_quantiles(&self, probabilities: &[Values]) -> Result<Vec<Values>> {
        let zeros = [0.0; WIDTH];
        let of_part = |part: Part<'_>| part.family.recurrence(part.given(&zeros));
        let Some(factors) = self.parts().map(of_part).collect::<Option<Vec<_>>>() else {
            return Ok(vec![[f64::NAN; WIDTH]; probabilities.len()]);
        };
        let (mut masses, mut reachable) =
            (self.log_terms(&zeros)?, self.is_sharp.map(|sharp| !sharp));
        for logs in &masses {
            reachable = from_fn(|lane| reachable[lane] & (logs[lane] > MIN_LOG_MASS));
        }
        exp_in_place(masses.as_flattened_mut());
        for (masses, part) in masses.iter_mut().zip(self.parts()) {
            *masses = from_fn(|lane| masses[lane] * part.share[lane]);
        }
        // A quantile is the number of counts at which the total falls short of its probability.
        let (mut found, mut totals) = (vec![zeros; probabilities.len()], zeros);
        let highest: Values =
            from_fn(|lane| probabilities.iter().fold(0.0, |most, one| one[lane].max(most)));
        for first in (0..MAX_COUNT).step_by(STEPS) {
            if (0..WIDTH).all(|lane| !reachable[lane] | (totals[lane] >= highest[lane])) {
                break;
            }
            self.job.check()?;
            add_counts(&mut masses, &factors, first, &mut totals, probabilities, &mut found);
        }
        for (found, wanted) in found.iter_mut().zip(probabilities) {
            *found = from_fn(|lane| match reachable[lane] & (totals[lane] >= wanted[lane]) {
                true => found[lane].min(self.support().ends(self.trials[lane])[1]),
                false => f64::NAN,
            });
        }
        Ok(found)
    }
}

/// Adds the mixture's probabilities of some counts from `first` on to the `totals`, and counts in
/// `found` how often those fall short of the `wanted`. It moves each component's along.
#[pulp::with_simd(add_counts = arch())]
#[inline(always)]
fn add_counts_with<S: Simd>(
    simd: S,
    masses: &mut [Values],
    factors: &[[Values; 2]],
    first: usize,
    totals: &mut Values,
    wanted: &[Values],
    found: &mut [Values],
) {
    let reciprocals: [f64; STEPS] = from_fn(|step| ((first + step + 1) as f64).recip());
    let zero = Lanes::splat(simd, 0.0);
    for index in 0..WIDTH / S::F64_LANES {
        let mut sums = [zero; STEPS];
        for (masses, [a, b]) in masses.iter_mut().zip(factors) {
            let (a, b) = (Lanes::load(simd, a, index), Lanes::load(simd, b, index));
            let mut mass = Lanes::load(simd, masses, index);
            for (sum, &reciprocal) in sums.iter_mut().zip(&reciprocals) {
                *sum = *sum + mass;
                // Past its trials, a binomial's ratio turns negative.
                mass = mass * b.mul_add(zero.constant(reciprocal), a).max(zero);
            }
            mass.if_below(NEGLIGIBLE, zero, mass).store(masses, index);
        }
        let mut total = Lanes::load(simd, totals, index);
        for sum in &mut sums {
            total = total + *sum;
            *sum = total;
        }
        total.store(totals, index);
        for (found, wanted) in found.iter_mut().zip(wanted) {
            let (mut count, wanted) =
                (Lanes::load(simd, found, index), Lanes::load(simd, wanted, index));
            for total in sums {
                count = count + (total - wanted).if_below(0.0, zero.constant(1.0), zero);
            }
            count.store(found, index);
        }
    }
}
