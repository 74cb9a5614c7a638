//! The nodes that stand for a Normal linear predictor. Each row gets a rule of its own.

use std::array::from_fn;
use std::sync::LazyLock;

use super::mixture::{Mixture, Part};
use super::{Values, WIDTH};
use crate::error::Result;
use crate::family::Support;
use crate::numeric::special::normal_log_density;

/// The trapezoid rule over a standard Normal reaches this far, in steps of up to this size.
const REACH: f64 = 7.0;
const MAX_STEP: f64 = 0.7;
/// Each trapezoid rule's step is this share of the one before. The last is about 0.004.
const REFINEMENT: f64 = std::f64::consts::FRAC_1_SQRT_2;
const TRAPEZOID_RULES: i32 = 16;
/// Up to these sharpnesses, Gauss-Hermite rules of so many nodes do as well.
const HERMITE_RULES: [(f64, usize); 3] = [(0.0, 1), (0.03, 4), (0.2, 8)];
/// The step of a rule in the inverse hyperbolic sine.
const FOCUSED_STEP: f64 = 0.06;
/// In standard deviations of the linear predictor.
const FURTHEST_FOCUS: f64 = 9.0;
const FURTHEST_PEAK: f64 = 4096.0;

/// Each node, and its share.
pub type Rule = Vec<[f64; 2]>;

fn trapezoid(step: f64, low: f64, high: f64) -> Rule {
    let node = |k: i64| [k as f64 * step, step * normal_log_density(k as f64 * step).exp()];
    let rule: Rule = ((low / step) as i64..=(high / step) as i64).map(node).collect();
    let total: f64 = rule.iter().map(|[_, share]| share).sum();
    rule.iter().map(|&[node, share]| [node, share / total]).collect()
}

pub fn hermite(count: usize) -> Rule {
    let rule = crate::numeric::hermite::rule(count);
    rule.nodes.iter().zip(&rule.log_weights).map(|(&node, log)| [node, log.exp()]).collect()
}

/// For functions that change over `1 / sharpness` standard deviations.
fn rule_for(sharpness: f64) -> &'static Rule {
    static RULES: LazyLock<Vec<(f64, Rule)>> = LazyLock::new(|| {
        let finer =
            |k: i32| (REFINEMENT.powi(-k), trapezoid(MAX_STEP * REFINEMENT.powi(k), -REACH, REACH));
        let small = HERMITE_RULES.map(|(sharpness, count)| (sharpness, hermite(count)));
        small.into_iter().chain((0..TRAPEZOID_RULES).map(finer)).collect()
    });
    &RULES.iter().find(|(most, _)| sharpness <= *most).unwrap_or(&RULES[RULES.len() - 1]).1
}

impl Mixture<'_> {
    /// With the nodes of each lane's rule, padded to one length.
    fn with_rules(&self, rules: [&Rule; WIDTH]) -> Self {
        let [loc, scale] = self.normal.expect("only a Normal has nodes");
        let node = |k: usize, lane: usize| rules[lane].get(k).copied().unwrap_or([0.0; 2]);
        let count = rules.iter().map(|rule| rule.len()).max().unwrap_or(0);
        self.with_parts(
            (0..count)
                .map(|k| from_fn(|lane| loc[lane] + scale[lane] * node(k, lane)[0]))
                .collect(),
            (0..count).map(|k| from_fn(|lane| node(k, lane)[1])).collect(),
        )
    }

    pub fn over_normal(mut self, loc: Values, scale: Values) -> Self {
        self.normal = Some([loc, scale]);
        // The noise hides least at a likely predictor that is extreme, or else near even odds.
        let reach = |lane: usize, sign: f64| loc[lane] + sign * 3.0 * scale[lane];
        let finest = [
            from_fn(|lane| reach(lane, 1.0)),
            from_fn(|lane| 0f64.max(reach(lane, -1.0)).min(reach(lane, 1.0))),
        ]
        .map(|predictor| self.resolution(&predictor));
        let sharpness: Values = from_fn(|lane| {
            let sharpness = finest[0][lane].min(finest[1][lane]).recip();
            match self.choice.link().is_identity() {
                _ if scale[lane] == 0.0 => 0.0,
                true => 1.5 * scale[lane] * sharpness,
                // A link bends over about one unit.
                false => scale[lane] * sharpness.max(1.5),
            }
        });
        self.is_sharp = sharpness.map(|sharpness| sharpness > REFINEMENT.powi(1 - TRAPEZOID_RULES));
        self.with_rules(sharpness.map(rule_for))
    }

    /// If any lanes are sharp, the same with their nodes crowded about the predictor that fits `y`.
    pub fn focused_on(&self, y: &Values) -> Option<Self> {
        let [loc, scale] = self.normal.filter(|_| self.is_sharp.contains(&true))?;
        let best = |lane: usize| {
            let [y, trials] = [y[lane], self.trials[lane]];
            let mean = if self.support().is_discrete() { (y + 0.5) / trials } else { y };
            let mean = if self.support() == Support::Successes {
                mean.min(1.0 - 0.5 / trials)
            } else {
                mean
            };
            (self.choice.link().forward)(mean)
        };
        let best: Values = from_fn(best);
        let width = self.resolution(&best);
        let rules: [Rule; WIDTH] = from_fn(|lane| {
            let (loc, scale) = (loc[lane], scale[lane]);
            let own = |part: Part<'_>| [(part.predictor[lane] - loc) / scale, part.share[lane]];
            if !self.is_sharp[lane] {
                return self
                    .parts()
                    .map(own)
                    .map(|[z, share]| [if scale > 0.0 { z } else { 0.0 }, share])
                    .collect();
            }
            // Steps that grow with their distance resolve the noise there, and the Normal beyond.
            let centre = ((best[lane] - loc) / scale).clamp(-FURTHEST_FOCUS, FURTHEST_FOCUS);
            let width =
                if self.choice.link().is_identity() { width[lane] } else { width[lane].min(1.0) };
            let width = (width / scale).max(1e-30);
            let end = |z: f64| (((z - centre) / width).asinh() / FOCUSED_STEP) as i64;
            let node = |k: i64| {
                let (angle, z) =
                    (k as f64 * FOCUSED_STEP, |angle: f64| centre + width * angle.sinh());
                [z(angle), FOCUSED_STEP * width * angle.cosh() * normal_log_density(z(angle)).exp()]
            };
            (end(-FURTHEST_FOCUS - 1.0)..=end(FURTHEST_FOCUS + 1.0)).map(node).collect()
        });
        Some(Self { is_sharp: [false; WIDTH], ..self.with_rules(rules.each_ref()) })
    }

    /// With nodes for the square of an exponential, whose mass lies far above the mean.
    pub fn reaching_large_means(&self) -> Self {
        let [_, scale] = self.normal.expect("only a Normal has nodes");
        let rules = scale.map(|scale| match scale < 0.1 {
            true => rule_for(2.0 * scale).clone(),
            false => trapezoid(MAX_STEP, -REACH, REACH + 2.0 * scale.min(20.0)),
        });
        self.with_rules(rules.each_ref())
    }

    /// A surprising response is best explained by a linear predictor beyond the usual nodes.
    pub fn log_density_over_normal(&self, y: &Values) -> Result<Values> {
        let [loc, scale] = self.normal.expect("only a Normal has nodes");
        if let Some(focused) = self.focused_on(y) {
            return focused.log_density_over_normal(y);
        }
        let (terms, largest) = self.relative_densities(y, None)?;
        let mean = self.average(|k, lane| terms[k][lane]);
        let pull = self.average(|k, lane| terms[k][lane] * (self.predictors[k][lane] - loc[lane]));
        let found: Values = from_fn(|lane| largest[lane] + mean[lane].ln());
        let is_far: [bool; WIDTH] = from_fn(|lane| {
            let allowed = (loc[lane] - self.predictors[0][lane]).powi(2) / (28.0 * scale[lane]);
            let is_near = (pull[lane] / mean[lane]).abs() <= allowed;
            scale[lane] > 0.0 && self.support().contains(y[lane], self.trials[lane]) && !is_near
        });
        if !(self.families[0].is_convex() && is_far.contains(&true)) {
            return Ok(found);
        }
        let far = self.log_density_about_peak(y)?;
        Ok(from_fn(|lane| if is_far[lane] { far[lane] } else { found[lane] }))
    }

    /// By the trapezoid rule about the peak of each lane's own integrand, which is log-concave.
    fn log_density_about_peak(&self, y: &Values) -> Result<Values> {
        let [loc, scale] = self.normal.expect("only a Normal has nodes");
        let at = |z: &Values| -> Values { from_fn(|lane| loc[lane] + scale[lane] * z[lane]) };
        let derivatives = |z: &Values| self.families[0].derivatives(self.first_at(y, &at(z)));
        let (mut peak, mut step) = ([0.0; WIDTH], FURTHEST_PEAK);
        while step > 1e-9 {
            step /= 2.0;
            let [gradient, _] = derivatives(&peak);
            peak = from_fn(|lane| {
                // Where the loss overflows, the way back is the way up.
                let slope = peak[lane] + scale[lane] * gradient[lane];
                peak[lane] - step.copysign(if slope.is_nan() { peak[lane] } else { slope })
            });
        }
        let [_, curvature] = derivatives(&peak);
        let spacing: Values = from_fn(|lane| {
            0.4 / (scale[lane].powi(2) * curvature[lane] + 1.0).sqrt().max(scale[lane])
        });
        let nodes: Vec<Values> =
            (-60..=60).map(|k| from_fn(|lane| peak[lane] + spacing[lane] * f64::from(k))).collect();
        let terms = self.with_parts(nodes.iter().map(at).collect(), vec![spacing]).log_terms(y)?;
        Ok(from_fn(|lane| {
            let logs =
                || terms.iter().zip(&nodes).map(|(t, z)| t[lane] + normal_log_density(z[lane]));
            let largest = logs().fold(f64::MIN, f64::max);
            largest + (spacing[lane] * logs().map(|log| (log - largest).exp()).sum::<f64>()).ln()
        }))
    }
}
