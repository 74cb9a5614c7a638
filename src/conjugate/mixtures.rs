//! A mixture of Normals in each vector lane: probabilities, densities and their inverses.
//!
//! No lane's answer depends on another's. Everything is inlined, to keep the instruction set.

use pulp::Simd;

use super::bracket::{Bracket, MAX_STEPS};
use super::components::Components;
use crate::numeric::Lanes;
use crate::numeric::special::LOG_ROOT_TWO_PI;

pub type Group<S> = Lanes<S, 2>;
const MAX_WIDTH: usize = 16;

const INVERSE_ROOT_TWO_PI: f64 = 0.398_942_280_401_432_7;
/// A Normal has no mass in float64 beyond this many standard deviations.
const REACH: f64 = 40.0;
/// The polynomial in `(z - 5) / (z + 5)` through `(z + 5) Φ(-z) exp(z² / 2)` at twenty Chebyshev
/// points, for `z` up to `REACH`. The highest power is first.
const TAIL_SERIES: [f64; 20] = [
    -1.300397652300086e-08,
    -4.8232984942172595e-08,
    6.09730130719443e-08,
    4.176232049981581e-07,
    -3.6223105634065177e-07,
    -2.764081203884648e-06,
    3.998712393824904e-06,
    1.6681928454255682e-05,
    -4.976998731462628e-05,
    -5.937685054946501e-05,
    0.0005449007929914484,
    -0.0007978690343059011,
    -0.0029933770144490663,
    0.02079506674524818,
    -0.06911863868760254,
    0.16502036617418145,
    -0.3135331566719624,
    0.4953056159698789,
    -0.6653825028900499,
    0.7691930497500633,
];

/// A quantile's last step, in the lengths over which the density changes. The error that it leaves
/// is about its fourth power.
const LAST_STEP: f64 = 2e-3;
/// Beyond these chi-squared distances, a value asks for a sigma that the nodes do not resolve.
const MAX_DENSITY_TILT: f64 = 1e4;
pub const MAX_LEFT_OUT_TILT: f64 = 100.0;
/// One less a leverage has too few digits below this.
pub const MIN_SPARE: f64 = 1e-9;
const MAX_LOST_WEIGHT: f64 = 1e-3;

/// The standard Normal distribution function, and `exp(-z² / 2)`, within `REACH`.
#[inline(always)]
fn normal<S: Simd>(z: Group<S>) -> (Group<S>, Group<S>) {
    let (height, reciprocal) = ((z * z * -0.5).exp(), (z.abs() + 5.0).recip());
    let t = reciprocal.mul_add(z.constant(-10.0), z.constant(1.0));
    let (square, mut odd, mut even) =
        (t * t, z.constant(TAIL_SERIES[0]), z.constant(TAIL_SERIES[1]));
    for pair in 1..TAIL_SERIES.len() / 2 {
        odd = odd.mul_add(square, z.constant(TAIL_SERIES[2 * pair]));
        even = even.mul_add(square, z.constant(TAIL_SERIES[2 * pair + 1]));
    }
    let tail = odd.mul_add(t, even) * reciprocal * height;
    (z.if_below(0.0, tail, -tail + 1.0), height)
}

#[derive(Clone, Copy)]
struct Component<S: Simd> {
    weight: f64,
    mean: Group<S>,
    /// Of the linear predictor, and of the noise.
    variances: [Group<S>; 2],
    inverse_sd: Group<S>,
}

/// The distribution function at a point, the density, and the density's next two derivatives.
struct Local<S: Simd> {
    cdf: Group<S>,
    density: Group<S>,
    slope: Group<S>,
    curvature: Group<S>,
    /// The sum of the sizes of the curvature's terms.
    roughness: Group<S>,
}

/// In units near the standard deviation, and about a centre near the mean.
pub struct Mixtures<S: Simd>(Vec<Component<S>>);

impl<S: Simd> Mixtures<S> {
    pub fn new() -> Self {
        const { assert!(Group::<S>::WIDTH <= MAX_WIDTH) };
        Self(Vec::new())
    }

    /// Becomes those of `loadings` times the variables of `components`, plus `noise` times theirs.
    #[inline(always)]
    pub fn set(&mut self, components: &Components, loadings: &[Group<S>], noise: Group<S>) {
        let zero = noise.constant(0.0);
        self.0.clear();
        for node in &components.nodes {
            let (mut mean, mut variance, mut covariance) = (zero, zero, zero);
            for (&loading, moments) in loadings.iter().zip(&node.moments) {
                mean = loading.mul_add(zero.constant(moments[0]), mean);
                variance = (loading * loading).mul_add(zero.constant(moments[1]), variance);
            }
            for (&loading, &own) in loadings.iter().zip(&node.covariances) {
                covariance = loading.mul_add(zero.constant(own), covariance);
            }
            let noise = noise * node.sigma;
            for (&shrinkage, &weight) in node.shrinkages.nodes.iter().zip(&node.shrinkages.weights)
            {
                let pull = covariance * -shrinkage;
                let variances = [pull.mul_add(covariance, variance), noise * noise];
                self.0.push(Component {
                    weight,
                    mean: pull.mul_add(zero.constant(node.intercept_mean), mean),
                    variances,
                    inverse_sd: (variances[0] + variances[1]).at_least(1e-300).sqrt().recip(),
                });
            }
        }
    }

    #[inline(always)]
    pub fn inverse_sd(&self, component: usize) -> Group<S> {
        self.0[component].inverse_sd
    }

    /// Where `sign` is -1 it describes the mirror image, whose lower tail is the accurate upper one.
    #[inline(always)]
    fn local(&self, x: Group<S>, sign: Group<S>) -> Local<S> {
        let zero = x.constant(0.0);
        let (mut cdf, mut density, mut slope) = (zero, zero, zero);
        let (mut by_distance, mut by_width) = (zero, zero);
        for &Component { weight, mean, inverse_sd, .. } in &self.0 {
            let z = (mean.mul_add(-sign, x) * inverse_sd).at_least(-REACH).at_most(REACH);
            let (below, height) = normal(z);
            let own = height * inverse_sd * (weight * INVERSE_ROOT_TWO_PI);
            let (steepness, steep) = (z * inverse_sd, own * inverse_sd);
            cdf = below.mul_add(zero.constant(weight), cdf);
            density = density + own;
            slope = (-steep).mul_add(z, slope);
            by_distance = (steep * z).mul_add(steepness, by_distance);
            by_width = steep.mul_add(inverse_sd, by_width);
        }
        let (curvature, roughness) = (by_distance - by_width, by_distance + by_width);
        Local { cdf, density, slope, curvature, roughness }
    }

    #[inline(always)]
    pub fn cdf(&self, x: Group<S>) -> Group<S> {
        let sign = x.if_below(0.0, x.constant(1.0), x.constant(-1.0));
        let tail = self.local(x * sign, sign).cdf.at_most(1.0);
        x.if_below(0.0, tail, -tail + 1.0)
    }

    /// For probabilities strictly between 0 and 1, from a first guess.
    #[inline(always)]
    pub fn quantile(&self, probability: Group<S>, start: Group<S>) -> Group<S> {
        let one = start.constant(1.0);
        let sign = probability.if_below(0.5, one, -one);
        let (wanted, mut x) = (probability.min(one - probability), start * sign);
        let mut sharpest = one.constant(0.0);
        for component in &self.0 {
            sharpest = sharpest.max(component.inverse_sd);
        }
        let mut brackets = [Some(Bracket::new(f64::NEG_INFINITY, f64::INFINITY)); MAX_WIDTH];
        let brackets = &mut brackets[..Group::<S>::WIDTH];
        for attempt in 0..MAX_STEPS {
            let Local { cdf, density, slope, curvature, roughness } = self.local(x, sign);
            // The inverse of the distribution function's series, to its third power.
            let inverse = density.recip();
            let (newton, half) = ((wanted - cdf) * inverse, slope * inverse * 0.5);
            let third = half * half * 2.0 - curvature * inverse * (1.0 / 6.0);
            let step = newton * (newton * (newton * third - half) + 1.0);
            // A narrow component may lie within the step, and yet add nothing to the derivatives.
            let size = (newton
                * newton
                * (sharpest * sharpest).mul_add(one.constant(0.01), roughness * inverse))
            .sqrt();
            if attempt == 0 && size.values().iter().all(|&size| size < LAST_STEP) {
                return (x + step) * sign;
            }
            // Far from the quantile, the logarithm is nearer to a straight line.
            let step = size.if_below(0.5, step, (wanted / cdf).ln() * cdf * inverse);
            let excess = cdf - wanted;
            for (lane, (x, state)) in x.values_mut().iter_mut().zip(&mut *brackets).enumerate() {
                let Some(bracket) = state else { continue };
                let (before, step) = (*x, step.values()[lane]);
                let last = size.values()[lane] < LAST_STEP;
                *x = if last {
                    before + step
                } else {
                    bracket.next(before, excess.values()[lane], step)
                };
                if last || (*x - before).abs() <= 1e-14 * (before.abs() + 1e-3) {
                    *state = None;
                }
            }
            if brackets.iter().all(Option::is_none) {
                break;
            }
        }
        x * sign
    }

    /// The interval that holds `level` and has equal densities at its ends, from the equal-tailed one.
    #[inline(always)]
    pub fn densest(&self, level: f64, mut ends: [Group<S>; 2]) -> [Group<S>; 2] {
        let (one, outside) = (ends[0].constant(1.0), 1.0 - level);
        let mut below = one * (0.5 * outside);
        let mut brackets = [Some(Bracket::new(1e-9 * outside, (1.0 - 1e-9) * outside)); MAX_WIDTH];
        let brackets = &mut brackets[..Group::<S>::WIDTH];
        for _ in 0..MAX_STEPS {
            let (low, high) = (self.local(ends[0], one), self.local(ends[1], one));
            let excess = (low.density / high.density).ln();
            let rise = low.slope / (low.density * low.density)
                - high.slope / (high.density * high.density);
            let (steps, before) = (-excess / rise, below);
            let mut open = one.constant(0.0);
            for (lane, (below, state)) in
                below.values_mut().iter_mut().zip(&mut *brackets).enumerate()
            {
                let Some(bracket) = state else { continue };
                let (from, step) = (*below, steps.values()[lane]);
                open.values_mut()[lane] = 1.0;
                *below = bracket.next(from, excess.values()[lane], step);
                let tolerance = if *below == from + step { 1e-6 } else { 1e-12 };
                if (*below - from).abs() <= tolerance * from.min(outside - from) {
                    *state = None;
                }
            }
            for (end, (share, density)) in
                ends.iter_mut().zip([(0.0, low.density), (level, high.density)])
            {
                let guess = *end + ((below - before) / density).min(one).max(-one);
                *end = open.if_equal(0.0, *end, self.quantile(below + share, guess));
            }
            if brackets.iter().all(Option::is_none) {
                break;
            }
        }
        ends
    }

    /// The log of the weighted sum of `factor * exp(power)` over the components, and how far those
    /// terms move the weights: one more than their chi-squared distance.
    #[inline(always)]
    fn log_sum(&self, terms: &[[Group<S>; 2]]) -> (Group<S>, Group<S>) {
        let zero = terms[0][0].constant(0.0);
        let (mut top, mut sum, mut squares) = (zero.constant(-f64::MAX), zero, zero);
        for [_, power] in terms {
            top = top.max(*power);
        }
        for (component, &[factor, power]) in self.0.iter().zip(terms) {
            let term = factor * (power - top).exp();
            sum = term.mul_add(zero.constant(component.weight), sum);
            squares = (term * term).mul_add(zero.constant(component.weight), squares);
        }
        (sum.ln() + top, squares / (sum * sum))
    }

    /// NaN where the components are too few for a value so far out. `terms` is scratch space.
    #[inline(always)]
    pub fn log_density(&self, x: Group<S>, terms: &mut Vec<[Group<S>; 2]>) -> Group<S> {
        terms.clear();
        for component in &self.0 {
            let z = (x - component.mean) * component.inverse_sd;
            terms.push([component.inverse_sd, z * z * -0.5]);
        }
        let (log, tilt) = self.log_sum(terms);
        let found = tilt.if_below(MAX_DENSITY_TILT, log - LOG_ROOT_TWO_PI, x.constant(f64::NAN));
        log.if_equal(f64::NEG_INFINITY, log, found)
    }

    /// The log density of a training row's response `y` under the posterior of the other rows, or
    /// NaN if that needs a refit.
    ///
    /// In each component, the row's residual and leverage say what the others would predict. The
    /// reciprocal of the density sought is the posterior mean of the reciprocals of those.
    #[inline(always)]
    pub fn left_out(&self, y: Group<S>, terms: &mut Vec<[Group<S>; 2]>) -> Group<S> {
        let (zero, unknown) = (y.constant(0.0), y.constant(f64::NAN));
        let mut kept = zero;
        terms.clear();
        for &Component { weight, mean, variances: [fitted, noise], .. } in &self.0 {
            let (spare, residual) = (-(fitted / noise) + 1.0, y - mean);
            let usable = (-spare).if_below(-MIN_SPARE, y.constant(weight), zero);
            let power = residual * residual * 0.5 / (noise * spare);
            kept = kept + usable;
            terms.push([(noise / spare).sqrt().unless_zero(usable), power.unless_zero(usable)]);
        }
        let (log, tilt) = self.log_sum(terms);
        let found = tilt.if_below(MAX_LEFT_OUT_TILT, kept.ln() - log - LOG_ROOT_TWO_PI, unknown);
        kept.if_below(1.0 - MAX_LOST_WEIGHT, unknown, found)
    }
}

#[cfg(test)]
mod tests {
    use pulp::Scalar;

    use super::*;
    use crate::numeric::special::normal_cdf;

    fn splat(value: f64) -> Group<Scalar> {
        Lanes::zeros(Scalar).constant(value)
    }

    /// Weights, means and standard deviations: a wide part, a spike, and a far mode.
    const PARTS: [[f64; 3]; 3] = [[0.6, 0.0, 1.0], [0.1, 0.4, 1e-5], [0.3, 30.0, 0.2]];

    fn mixtures(parts: &[[f64; 3]]) -> Mixtures<Scalar> {
        let component = |&[weight, mean, sd]: &[f64; 3]| Component {
            weight,
            mean: splat(mean),
            variances: [splat(sd * sd), splat(0.0)],
            inverse_sd: splat(1.0 / sd),
        };
        Mixtures(parts.iter().map(component).collect())
    }

    #[test]
    fn the_normal_distribution_function_is_accurate_in_its_tail() {
        for step in -3700..900 {
            let z = f64::from(step) / 100.0;
            let error = normal(splat(z)).0.values()[0] / normal_cdf(z) - 1.0;
            assert!(error.abs() < 1e-14 + 4e-16 * z * z, "{error} at {z}");
        }
    }

    #[test]
    fn quantiles_survive_spikes_gaps_and_bad_starts() {
        for probability in [1e-200, 1e-9, 0.2, 0.39, 0.44, 0.5, 0.69, 0.71, 0.999] {
            for start in [-1e6, 0.0, 0.3999, 15.0] {
                let x = mixtures(&PARTS).quantile(splat(probability), splat(start)).values()[0];
                let cdf: f64 =
                    PARTS.iter().map(|[w, mean, sd]| w * normal_cdf((x - mean) / sd)).sum();
                assert!((cdf / probability - 1.0).abs() < 1e-9, "{probability} from {start}");
            }
        }
    }

    #[test]
    fn the_densest_interval_of_a_skewed_mixture_has_level_ends() {
        let parts = [[0.7, 0.0, 1.0], [0.3, 2.0, 2.5]];
        let skewed = mixtures(&parts);
        let equal = [0.05, 0.95].map(|share| skewed.quantile(splat(share), splat(0.0)));
        let [low, high] = skewed.densest(0.9, equal).map(|end| end.values()[0]);
        let total = |term: &dyn Fn(f64, f64) -> f64| {
            parts.iter().map(|p| p[0] * term(p[1], p[2])).sum::<f64>()
        };
        let height = |x: f64| total(&|mean, sd| (-0.5 * ((x - mean) / sd).powi(2)).exp() / sd);
        let mass =
            total(&|mean, sd| normal_cdf((high - mean) / sd) - normal_cdf((low - mean) / sd));
        assert!((mass - 0.9).abs() < 1e-11 && (height(low) / height(high) - 1.0).abs() < 1e-9);
    }
}
