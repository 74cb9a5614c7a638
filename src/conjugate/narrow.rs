//! The moments and intervals alone, at a small part of the whole posterior's cost.
//!
//! The density of log sigma is usually one smooth, narrow peak. On that, the trapezoid rule needs a
//! few dozen nodes where adaptive panels take a thousand, and it can check itself.

use std::collections::VecDeque;
use std::f64::consts::TAU;

use pulp::Simd;

use super::bracket::{Bracket, MAX_STEPS};
use super::components::{CENTRAL_TAIL, Components, Node};
use super::exact::line_of;
use super::mixtures::{Group, Mixtures};
use super::quadrature::NEGLIGIBLE;
use super::spectrum::{Normals, Spectrum};
use super::{Diagonal, Rule, SigmaPrior, largest, position_of_largest, probabilities, safe_norm};
use crate::data::Linear;
use crate::error::Result;
use crate::numeric::widest;

/// The steps to try, in standard deviations of log sigma.
const STEPS: [f64; 3] = [0.36, 0.24, 0.12];
/// The nodes that each end gains at a time, and the most in all.
const STRIDE: usize = 4;
const MAX_NODES: usize = 400;
/// The even nodes and the odd ones are two rules, which must agree this well.
const TOLERANCE: f64 = 1e-11;
/// The variance of a parameter's mean over sigma, as a share of its variance given sigma. Beyond
/// this its distribution function changes too quickly from node to node.
const MAX_DRIFT: f64 = 0.2;

pub struct Summaries {
    /// The posterior mean of the linear predictor.
    pub coefficients: Linear,
    /// The mean, the sd and the interval of any intercept, each coefficient, and sigma.
    pub rows: Vec<[f64; 4]>,
}

/// Memory that one posterior leaves to the next.
#[derive(Default)]
pub struct Scratch(Vec<Node>);

/// The probabilities of log sigma at `start` and each `step` after it.
struct Grid {
    start: f64,
    step: f64,
    weights: Vec<f64>,
}

impl Grid {
    /// `None` unless the nodes hold all the mass, and resolve it.
    fn new(spectrum: &Spectrum, prior: &SigmaPrior, step: f64) -> Option<Self> {
        let centre = spectrum.rough_sigma().ln();
        // The log density, and a concave bound on it: without the conflict of prior and data.
        let at = |node: isize| centre + step * node as f64;
        let evaluate = |node: isize| {
            let sigma = at(node).exp();
            let base = (prior.log_density)(sigma) + at(node) + spectrum.log_normaliser(sigma);
            let least = (spectrum.residual_norm / sigma).powi(2);
            [base - 0.5 * spectrum.misfit(sigma), base - 0.5 * least]
        };
        let (mut first, half) = (-5 * STRIDE as isize, 5 * STRIDE as isize);
        let mut values: VecDeque<[f64; 2]> = (first..half).map(evaluate).collect();
        loop {
            let floor = largest(values.iter().map(|value| value[0])) - NEGLIGIBLE;
            let (last, end) = (values.len() - 1, first + values.len() as isize);
            if !floor.is_finite() || last >= MAX_NODES {
                return None;
            }
            // Sigma's variance weights the upper tail by its square.
            let upper = |k: usize| values[k][1] + 2.0 * step * (first + k as isize).max(0) as f64;
            let is_open = |outer: f64, inner: f64| outer > floor || outer > inner;
            if is_open(upper(last), upper(last - 1)) {
                values.extend((end..end + STRIDE as isize).map(evaluate));
            } else if is_open(values[0][1], values[1][1]) {
                (1..=STRIDE as isize).for_each(|k| values.push_front(evaluate(first - k)));
                first -= STRIDE as isize;
            } else {
                break;
            }
        }
        let weights = probabilities(values.iter().map(|value| value[0]));
        let is_resolved = (weights.iter().step_by(2).sum::<f64>() - 0.5).abs() < TOLERANCE;
        is_resolved.then_some(Self { start: at(first), step, weights })
    }

    /// Every other node will do for the mean of a smooth function.
    fn sigmas(&self) -> Rule {
        let weights: Vec<f64> = self.weights.iter().step_by(2).copied().collect();
        let (total, step): (f64, _) = (weights.iter().sum(), 2.0 * self.step);
        Rule {
            nodes: (0..weights.len()).map(|k| (self.start + step * k as f64).exp()).collect(),
            weights: weights.iter().map(|weight| weight / total).collect(),
        }
    }

    /// Sigma's quantiles. The density vanishes at both ends, so its Fourier series converges as
    /// quickly as the rule does, and integrates term by term.
    fn quantiles(&self, probabilities: [f64; 2]) -> [f64; 2] {
        let count = self.weights.len();
        let turn = TAU / count as f64;
        let circle: Vec<[f64; 2]> = powers(turn).take(count).collect();
        let mut series = vec![[0.0; 2]; count / 2 - 1];
        for (j, weight) in self.weights.iter().enumerate() {
            let mut place = 0;
            for [cos, sin] in &mut series {
                place += j;
                place -= if place >= count { count } else { 0 };
                (*cos, *sin) = (*cos + weight * circle[place][0], *sin + weight * circle[place][1]);
            }
        }
        probabilities.map(|probability| {
            let mut below = 0.0;
            let node = self.weights.iter().take_while(|&weight| {
                below += weight;
                below < probability
            });
            let (mut angle, mut bracket) = (turn * node.count() as f64, Bracket::new(0.0, TAU));
            for _ in 0..MAX_STEPS {
                let (mut cdf, mut density) = (angle, 1.0);
                for (k, ([a, b], [cos, sin])) in
                    series.iter().zip(powers(angle).skip(1)).enumerate()
                {
                    cdf += 2.0 * (a * sin + b * (1.0 - cos)) / (k + 1) as f64;
                    density += 2.0 * (a * cos + b * sin);
                }
                let excess = cdf - TAU * probability;
                if (excess / density).abs() < 1e-6 * turn {
                    angle -= excess / density;
                    break;
                }
                angle = bracket.next(angle, excess, -excess / density);
            }
            (self.start + self.step * angle / turn).exp()
        })
    }
}

/// The cosine and the sine of each multiple of `angle`, from zero on.
fn powers(angle: f64) -> impl Iterator<Item = [f64; 2]> {
    let (sin, cos) = angle.sin_cos();
    let next = move |&[c, s]: &[f64; 2]| Some([c * cos - s * sin, s * cos + c * sin]);
    std::iter::successors(Some([1.0, 0.0]), next)
}

impl Diagonal {
    /// With intervals that leave `tail` on each side. `None` if they need the whole posterior.
    ///
    /// The prior's log density must be concave in log sigma, as those of the named distributions are.
    pub fn summaries(
        &self,
        prior: &SigmaPrior,
        tail: f64,
        scratch: &mut Scratch,
    ) -> Result<Option<Summaries>> {
        let Self { spectrum, base, basis, origin, lift } = self;
        let is_smooth = spectrum.student.is_none() && prior.support == [0.0, f64::INFINITY];
        if !is_smooth || lift.is_some() || tail < CENTRAL_TAIL {
            return Ok(None);
        }
        let sd = (2.0 * (spectrum.count - spectrum.size as f64)).sqrt().recip();
        let Some(grid) = STEPS.iter().find_map(|step| Grid::new(spectrum, prior, step * sd)) else {
            return Ok(None);
        };
        let sigmas = grid.sigmas();
        let (centre, components) = components(spectrum, &sigmas, std::mem::take(&mut scratch.0));
        let change = |i: usize| (0..spectrum.size).map(|j| basis[(i, j)] * centre[j]).sum::<f64>();
        let means: Vec<f64> = (0..base.len()).map(|i| base[i] + change(i)).collect();
        let (coefficients, first) = (line_of(&means, origin), base.len() - origin.len());
        let (mut rows, mut loadings) = (Vec::new(), Vec::new());
        for (i, &mean) in means.iter().enumerate() {
            // The intercept is reported at zero, and not at the origin.
            let moved = |j: usize| match i < first {
                true => origin.iter().enumerate().map(|(k, at)| at * basis[(1 + k, j)]).sum(),
                false => 0.0,
            };
            let own = (0..spectrum.size).map(|j| (basis[(i, j)] - moved(j)) * components.sds[j]);
            let unit = safe_norm(own.clone());
            let own: Vec<f64> = own.map(|loading| loading / unit).collect();
            let (mut within, mut between) = (0.0, 0.0);
            for (node, weight) in components.nodes.iter().zip(&sigmas.weights) {
                let mut mean = 0.0;
                for (loading, moments) in own.iter().zip(&node.moments) {
                    mean += loading * moments[0];
                    within += weight * loading * loading * moments[1];
                }
                between += weight * mean * mean;
            }
            if between > MAX_DRIFT * within {
                return Ok(None);
            }
            let sd = f64::sqrt(within + between);
            loadings.extend(own.iter().map(|loading| loading / sd));
            rows.push([
                if i < first { coefficients.constant.hi } else { mean },
                unit * sd,
                0.0,
                0.0,
            ]);
        }
        fill_intervals(&components, &loadings, tail, &mut rows);
        scratch.0 = components.nodes;
        let ((mean, sd), [low, high]) = (sigmas.mean_and_sd(), grid.quantiles([tail, 1.0 - tail]));
        rows.push([mean, sd, low, high]);
        let is_finite = rows.as_flattened().iter().all(|value| value.is_finite());
        Ok(is_finite.then_some(Summaries { coefficients, rows }))
    }
}

/// The mean of the spectrum's variables, and their components about it, which reuse some `nodes`.
fn components(spectrum: &Spectrum, sigmas: &Rule, mut nodes: Vec<Node>) -> (Vec<f64>, Components) {
    let likeliest = position_of_largest(sigmas.weights.iter().copied());
    let sigma = sigmas.nodes[likeliest];
    let (Normals { mut means, sds }, mut shift) = (spectrum.given(sigma), vec![0.0; spectrum.size]);
    nodes.resize_with(sigmas.nodes.len(), || Node {
        sigma,
        moments: Vec::new(),
        covariances: Vec::new(),
        intercept_mean: 0.0,
        shrinkages: Rule::single(0.0),
    });
    for (node, (own, weight)) in nodes.iter_mut().zip(sigmas.iter()) {
        let given = spectrum.given(own);
        (node.sigma, node.shrinkages.weights[0]) = (own / sigma, weight);
        node.moments.clear();
        for (j, shift) in shift.iter_mut().enumerate() {
            let mean = (given.means[j] - means[j]) / sds[j];
            node.moments.push([mean, (given.sds[j] / sds[j]).powi(2)]);
            *shift += weight * mean;
        }
    }
    for (j, shift) in shift.into_iter().enumerate() {
        means[j] += shift * sds[j];
        nodes.iter_mut().for_each(|node| node.moments[j][0] -= shift);
    }
    (means, Components { mean: Vec::new(), sigma, sds, nodes, likeliest })
}

/// Each of the `rows` has its `loadings` in units of its sd. Each end of an interval takes a lane.
#[pulp::with_simd(fill_intervals = widest())]
#[inline(always)]
fn fill_intervals_with<S: Simd>(
    simd: S,
    components: &Components,
    loadings: &[f64],
    tail: f64,
    rows: &mut [[f64; 4]],
) {
    let (size, step, zero) = (components.sds.len(), Group::<S>::WIDTH / 2, Group::zeros(simd));
    let (mut mixtures, mut lanes, mut tails) = (Mixtures::new(), vec![zero; size], zero);
    for (rows, loadings) in rows.chunks_mut(step).zip(loadings.chunks(step * size)) {
        for lane in 0..Group::<S>::WIDTH {
            let own = &loadings[(lane / 2).min(rows.len() - 1) * size..];
            lanes.iter_mut().zip(own).for_each(|(group, one)| group.values_mut()[lane] = *one);
            tails.values_mut()[lane] = [tail, 1.0 - tail][lane % 2];
        }
        mixtures.set(components, &lanes, zero);
        let rough = (-1.66 * (4.0 * tail * (1.0 - tail)).ln()).sqrt();
        let ends = mixtures.quantile(tails, tails.if_below(0.5, zero - rough, zero + rough));
        for ([mean, sd, low, high], ends) in rows.iter_mut().zip(ends.values().chunks(2)) {
            (*low, *high) = (*mean + *sd * ends[0], *mean + *sd * ends[1]);
        }
    }
}
