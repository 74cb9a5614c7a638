//! Priors that tie parameters together. Each adds to the parameters' own priors.

use std::ops::Range;

use faer::{Col, Mat};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::{Parameter, Prior, Shape};
use crate::constraint::Constraint;
use crate::family::ordinal::{share_above, thresholds};
use crate::likelihood::Evaluation;
use crate::numeric::special::LOG_ROOT_TWO_PI;
use crate::numeric::{Triangle, dot, matrix_format, stirling};
use crate::runtime::Random;

/// The spread of the sum that [`Joint::Simplex`] divides by. It does not affect the shares.
const SUM_SCALE: f64 = 0.05;

#[derive(Clone, Serialize, Deserialize)]
pub enum Joint {
    Independent,
    /// The coefficients are the variables' shares of their sum. Under Gamma priors of one scale,
    /// those are Dirichlet and independent of the sum, which a Normal factor holds near one.
    Simplex {
        coefficients: Range<usize>,
    },
    /// Half the squared norm of `factor` times the intercepts and coefficients less `mean`.
    Quadratic {
        mean: Vec<f64>,
        #[serde(with = "matrix_format")]
        factor: Mat<f64>,
    },
    /// The Normal priors on a column's coefficients in several classes have correlations of one half.
    /// Every two classes then differ alike, whichever is the first.
    Exchangeable {
        columns: usize,
    },
    /// Each of an ordinal model's thresholds has this density, and they are in order.
    Thresholds {
        prior: Prior,
        gaps: Range<usize>,
    },
    /// The Normal-inverse-gamma prior, whose precision is `factor' factor / sigma^2`.
    Conjugate {
        mean: Vec<f64>,
        #[serde(with = "matrix_format")]
        factor: Mat<f64>,
        shape: f64,
        scale: f64,
        /// The position of sigma.
        sigma: usize,
    },
}

fn total_shape(parameters: &[Parameter]) -> f64 {
    let shape = |one: &Parameter| {
        if let Shape::Gamma { shape, .. } = one.prior.shape { shape } else { 0.0 }
    };
    parameters.iter().map(shape).sum()
}

fn threshold(prior: Prior) -> Parameter {
    Parameter { prior, unit: 1.0, constraint: Constraint::Free }
}

/// For the intercept and each column: the variables that have Normal priors, with their centres and
/// the inverses of their scales.
fn exchanged(
    parameters: &[Parameter],
    columns: usize,
) -> impl Iterator<Item = Vec<(usize, f64, f64)>> {
    let normal = |j: usize| match parameters[j] {
        Parameter { prior: Prior { shape: Shape::Normal { loc, scale }, .. }, unit, .. } => {
            Some((j, loc / unit, unit / scale))
        }
        _ => None,
    };
    (0..=columns).map(move |first| {
        (first..parameters.len()).step_by(1 + columns).filter_map(normal).collect()
    })
}

impl Joint {
    /// The point whose coefficients the likelihood and the user see.
    pub fn effective(&self, mut point: Vec<f64>, parameters: &[Parameter]) -> Vec<f64> {
        if let Self::Simplex { coefficients } = self {
            let sum: f64 = coefficients.clone().map(|j| parameters[j].unit * point[j]).sum();
            point[coefficients.clone()].iter_mut().for_each(|value| *value /= sum);
        }
        point
    }

    /// Undoes [`Self::effective`] for a draw of the posterior, in which the sum keeps its prior.
    pub fn restore_sum(&self, point: &mut [f64], parameters: &[Parameter], random: &mut Random) {
        let Self::Simplex { coefficients } = self else { return };
        let total = total_shape(&parameters[coefficients.clone()]);
        let sums = rand_distr::Gamma::new(total, total.recip()).expect("shapes are positive");
        let sum = loop {
            let sum: f64 = random.sample(sums);
            if random.random::<f64>().ln() < -0.5 * ((sum - 1.0) / SUM_SCALE).powi(2) {
                break sum;
            }
        };
        point[coefficients.clone()].iter_mut().for_each(|value| *value *= sum);
    }

    /// What the negative of [`Self::penalty`] lacks, for the whole prior to have mass one.
    pub fn log_normaliser(&self, parameters: &[Parameter]) -> f64 {
        match self {
            Self::Independent => 0.0,
            Self::Exchangeable { columns } => {
                let half_log_determinant = |own: Vec<(usize, f64, f64)>| {
                    0.5 * (((own.len() + 1) as f64).ln()
                        - own.len() as f64 * std::f64::consts::LN_2)
                };
                -exchanged(parameters, *columns).map(half_log_determinant).sum::<f64>()
            }
            // Their density at zero is the caller's to add, as for any other prior.
            Self::Thresholds { prior, gaps } => {
                let count = (gaps.len() + 1) as f64;
                libm::lgamma(count + 1.0) + count * threshold(*prior).smooth_penalty(0.0)[0]
            }
            Self::Simplex { coefficients } => {
                // The mean of the Normal factor over the sum's Gamma, by the trapezoid rule.
                let total = total_shape(&parameters[coefficients.clone()]);
                let step = 0.25 / (total + SUM_SCALE.powi(-2)).sqrt();
                let height = |gap: f64| {
                    (total * (gap.ln_1p() - gap) - gap.ln_1p() - 0.5 * (gap / SUM_SCALE).powi(2))
                        .exp()
                };
                let area = step * (-50..=50).map(|k| height(step * f64::from(k))).sum::<f64>();
                LOG_ROOT_TWO_PI + stirling::remainder(total)[0] - 0.5 * total.ln() - area.ln()
            }
            Self::Quadratic { factor, .. } => {
                let scale = |j: usize| {
                    if let Shape::Normal { scale, .. } = parameters[j].prior.shape {
                        scale
                    } else {
                        0.0
                    }
                };
                let scaled =
                    Mat::from_fn(factor.nrows(), factor.ncols(), |i, j| factor[(i, j)] * scale(j));
                let values = scaled.singular_values().unwrap_or(vec![f64::NAN]);
                values.iter().map(|value| 0.5 * (value * value).ln_1p()).sum()
            }
            Self::Conjugate { factor, shape, scale, sigma, .. } => {
                let (size, first) = (factor.nrows(), factor.ncols() - factor.nrows());
                let normal: f64 =
                    (0..size).map(|k| factor[(k, first + k)].ln() - LOG_ROOT_TWO_PI).sum();
                normal + std::f64::consts::LN_2 + shape * scale.ln()
                    - libm::lgamma(*shape)
                    - (size as f64 + 2.0 * shape + 1.0) * parameters[*sigma].unit.ln()
            }
        }
    }

    /// The negative logarithm of this prior's density.
    pub fn penalty(&self, point: &[f64], parameters: &[Parameter]) -> f64 {
        if let Self::Independent = self {
            return 0.0;
        }
        let mut found = Evaluation {
            value: 0.0,
            gradient: vec![0.0; point.len()],
            hessian: Triangle::zeros(0),
        };
        self.apply(point, parameters, &mut found);
        found.value
    }

    /// Turns the loss at the effective point into the loss at `point` plus this prior's penalty.
    pub fn apply(&self, point: &[f64], parameters: &[Parameter], found: &mut Evaluation) {
        let size = found.hessian.size();
        let pairs = (0..size).flat_map(|i| (0..=i).map(move |j| (i, j)));
        match self {
            Self::Independent => {}
            Self::Exchangeable { columns } => {
                for own in exchanged(parameters, *columns) {
                    let (z, share) = (
                        |&(j, loc, over): &(usize, f64, f64)| (point[j] - loc) * over,
                        2.0 / (own.len() + 1) as f64,
                    );
                    let total: f64 = own.iter().map(z).sum();
                    for (k, one @ &(j, _, over)) in own.iter().enumerate() {
                        let pull = z(one) - share * total;
                        found.value += 0.5 * z(one) * pull;
                        found.gradient[j] += pull * over;
                        for &(i, _, other) in own[..=k].iter().filter(|_| size > 0) {
                            found.hessian[(j, i)] +=
                                ((f64::from(i == j) - share) * over * other).into();
                        }
                    }
                }
            }
            Self::Thresholds { prior, gaps } => {
                let places = Vec::from_iter(std::iter::once(0).chain(gaps.clone()));
                for (k, value) in thresholds(&point[gaps.clone()]).into_iter().enumerate() {
                    let [penalty, slope, bend] = threshold(*prior).smooth_penalty(value - point[0]);
                    let by_gap = (0..gaps.len())
                        .map(|gap| f64::from(gap < k) - share_above(gap, places.len()));
                    let moves = Vec::from_iter(std::iter::once(-1.0).chain(by_gap));
                    found.value += penalty;
                    for (a, &j) in places.iter().enumerate() {
                        found.gradient[j] += slope * moves[a];
                        for b in (0..=a).filter(|_| size > 0) {
                            found.hessian[(j, places[b])] += (bend * moves[a] * moves[b]).into();
                        }
                    }
                }
            }
            Self::Simplex { coefficients } => {
                let inside = |j: usize| f64::from(coefficients.contains(&j));
                let each = |term: &dyn Fn(usize) -> f64| -> Vec<f64> {
                    (0..point.len()).map(term).collect()
                };
                let units = each(&|j| inside(j) * parameters[j].unit);
                let sum = dot(&units, point);
                let shares = each(&|j| inside(j) * point[j] / sum);
                let scales = each(&|j| sum.powf(-inside(j)));
                let along = dot(&found.gradient, &shares);
                let derivatives = each(&|j| scales[j] * (found.gradient[j] - along * units[j]));
                let bent = found.hessian.times(&shares[..size]);
                let twice_bent = dot(&bent, &shares);
                // The shares' own curvature is left out, as it would make the Hessian indefinite.
                for (i, j) in pairs {
                    let moved = found.hessian[(i, j)]
                        + (units[i] * (units[j] * twice_bent - bent[j]) - bent[i] * units[j])
                            .into();
                    found.hessian[(i, j)] = moved * (scales[i] * scales[j])
                        + (units[i] * units[j] / SUM_SCALE.powi(2)).into();
                }
                let z = (sum - 1.0) / SUM_SCALE;
                found.value += 0.5 * z * z;
                found.gradient = each(&|j| derivatives[j] + z * units[j] / SUM_SCALE);
            }
            Self::Quadratic { mean, factor } => {
                let unit = |j: usize| parameters[j].unit;
                let residuals = factor * Col::from_fn(mean.len(), |j| unit(j) * point[j] - mean[j]);
                found.value += 0.5 * residuals.squared_norm_l2();
                for (j, pull) in (factor.transpose() * &residuals).iter().enumerate() {
                    found.gradient[j] += pull * unit(j);
                }
                for (i, j) in pairs.filter(|&(i, _)| i < mean.len()) {
                    let product = factor.col(i).transpose() * factor.col(j);
                    found.hessian[(i, j)] += (unit(i) * unit(j) * product).into();
                }
            }
            &Self::Conjugate { ref mean, ref factor, shape, scale, sigma: last } => {
                let sigma = parameters[last].value(point[last])[0];
                let gaps = Mat::from_fn(mean.len(), 1, |j, _| {
                    (parameters[j].unit * point[j] - mean[j]) / sigma
                });
                let residuals = factor * gaps;
                let pulls = factor.transpose() * &residuals;
                let derivative = |j: usize| pulls[(j, 0)] * parameters[j].unit / sigma;
                let square = residuals.squared_norm_l2() + 2.0 * scale / (sigma * sigma);
                let power = factor.nrows() as f64 + 2.0 * shape + 1.0;
                found.value += 0.5 * square + power * point[last];
                (0..mean.len()).for_each(|j| found.gradient[j] += derivative(j));
                found.gradient[last] += power - square;
                for (i, j) in pairs.filter(|&(i, _)| i <= last) {
                    found.hessian[(i, j)] += match (i == last, j == last) {
                        (true, true) => 2.0 * square,
                        (true, false) => -2.0 * derivative(j),
                        _ => {
                            let units = (parameters[i].unit / sigma) * (parameters[j].unit / sigma);
                            units * (factor.col(i).transpose() * factor.col(j))
                        }
                    }
                    .into();
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn derivatives_match_finite_differences() {
        const STEP: f64 = 1e-6;
        let shape = Shape::Normal { loc: 0.2, scale: 1.5 };
        let normal = Prior { shape, low: f64::NEG_INFINITY, high: f64::INFINITY };
        let parameters = [1.0, 0.5, 2.0, 4.0].map(|unit| Parameter {
            prior: normal,
            unit,
            constraint: if unit == 4.0 { Constraint::Positive } else { Constraint::Free },
        });
        let factor = Mat::from_fn(3, 3, |i, j| (1 + i + 2 * j) as f64 * f64::from(i <= j));
        let quadratic = Joint::Quadratic { mean: vec![0.1, -0.2, 0.3], factor: factor.clone() };
        let conjugate = Joint::Conjugate {
            mean: vec![0.1, -0.2, 0.3],
            factor,
            shape: 2.0,
            scale: 3.0,
            sigma: 3,
        };
        let ranked = Joint::Thresholds { prior: normal, gaps: 2..4 };
        let (simplex, classes) =
            (Joint::Simplex { coefficients: 1..3 }, Joint::Exchangeable { columns: 1 });
        for joint in [simplex, quadratic, conjugate, ranked, classes] {
            let exact = !matches!(joint, Joint::Simplex { .. });
            let at = |point: [f64; 4]| {
                // The loss is the exponential of a weighted sum.
                let weights = [0.3, -0.8, 0.5, 0.2];
                let value = dot(&weights, &joint.effective(point.to_vec(), &parameters)).exp();
                let hessian = Triangle::from_fn(4, |i, j| (value * weights[i] * weights[j]).into());
                let mut found =
                    Evaluation { value, gradient: weights.map(|w| w * value).to_vec(), hessian };
                joint.apply(&point, &parameters, &mut found);
                found
            };
            let point = [0.4, 0.7, 0.35, -0.6];
            let here = at(point);
            for i in 0..4 {
                let [below, above] = [-STEP, STEP]
                    .map(|h| at(std::array::from_fn(|j| point[j] + h * f64::from(i == j))));
                assert!(
                    ((above.value - below.value) / (2.0 * STEP) - here.gradient[i]).abs() < 1e-6
                );
                for j in (0..4).filter(|j| exact || ![i, *j].iter().all(|k| (1..=2).contains(k))) {
                    let estimate = (above.gradient[j] - below.gradient[j]) / (2.0 * STEP);
                    assert!((estimate - here.hessian[(i, j)].hi).abs() < 1e-5);
                }
            }
        }
    }
}
