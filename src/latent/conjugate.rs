//! The conjugate updates that the models share. Each gives a mode, a variational mean or a draw.
//!
//! A `penalty` is what a prior takes from the objective: minus its log density up to a constant or,
//! under variational Bayes, the approximation's Kullback-Leibler divergence from it.

use cdflib::special::psi as digamma;
use libm::lgamma;
use rand::RngExt;
use rand_distr::{Gamma, StandardNormal};

use super::Step;
use crate::numeric::{Square, dot};
use crate::runtime::Random;

/// No probability or rate is less. Every path of states is then possible, which keeps the scaled
/// recursions exact however far out a row is.
pub const MIN_PROBABILITY: f64 = 1e-50;

pub fn normal(random: &mut Random) -> f64 {
    random.sample(StandardNormal)
}

pub fn gamma(shape: f64, random: &mut Random) -> f64 {
    Gamma::new(shape, 1.0).map_or(f64::NAN, |gamma| random.sample(gamma))
}

/// A position, with a chance in proportion to its weight.
pub fn choose(weights: &[f64], random: &mut Random) -> usize {
    let mut left = random.random::<f64>() * weights.iter().sum::<f64>();
    let is_reached = |weight: &f64| {
        left -= weight;
        left < 0.0
    };
    weights.iter().position(is_reached).unwrap_or(weights.len() - 1)
}

/// Makes weights into probabilities, which are equal if all are zero.
pub fn normalise(values: &mut [f64]) {
    let (total, count) = (values.iter().sum::<f64>(), values.len() as f64);
    for value in values {
        *value = if total > 0.0 { (*value / total).max(MIN_PROBABILITY) } else { count.recip() };
    }
}

/// The divergence of a Gamma distribution from its prior. Each is a shape and a rate.
pub fn gamma_divergence([shape, rate]: [f64; 2], [prior_shape, prior_rate]: [f64; 2]) -> f64 {
    (shape - prior_shape) * digamma(shape) - lgamma(shape)
        + lgamma(prior_shape)
        + prior_shape * (rate / prior_rate).ln()
        + shape * (prior_rate / rate - 1.0)
}

/// The mean of a Gamma variable's logarithm, less the logarithm of its mean.
pub fn log_gap(shape: f64) -> f64 {
    digamma(shape) - shape.ln()
}

/// The prior of some probabilities that sum to one. Their variational approximation is a Dirichlet,
/// which a point holds as its mean and the total of its counts.
#[derive(Clone)]
pub enum Simplex {
    Known(Vec<f64>),
    Dirichlet(Vec<f64>),
}

impl Simplex {
    pub fn impose(&self, values: &mut [f64]) {
        if let Self::Known(known) = self {
            values.copy_from_slice(known);
            normalise(values);
        }
    }

    pub fn update(&self, counts: &[f64], step: &mut Step<'_>, found: &mut [f64]) {
        match self {
            Self::Known(values) => found.copy_from_slice(values),
            Self::Dirichlet(alpha) => {
                for ((value, count), alpha) in found.iter_mut().zip(counts).zip(alpha) {
                    *value = match step {
                        Step::Mode => (count + (alpha - 1.0)).max(0.0),
                        _ => count + alpha,
                    };
                }
                if let Step::Draw(random) = step {
                    draw_dirichlet(found, random);
                }
            }
        }
        normalise(found);
    }

    pub fn draw_near(&self, mean: &mut [f64], total: f64, random: &mut Random) {
        if let Self::Dirichlet(alpha) = self {
            let total = total + alpha.iter().sum::<f64>();
            mean.iter_mut().for_each(|value| *value *= total);
            draw_dirichlet(mean, random);
            normalise(mean);
        }
    }

    /// The logarithms of the probabilities or, given a variational `total`, their means.
    pub fn logs(&self, values: &[f64], total: Option<f64>) -> Vec<f64> {
        match (self, total) {
            (Self::Dirichlet(alpha), Some(total)) => {
                let total = total + alpha.iter().sum::<f64>();
                values.iter().map(|value| digamma(total * value) - digamma(total)).collect()
            }
            _ => values.iter().map(|value| value.ln()).collect(),
        }
    }

    pub fn penalty(&self, values: &[f64], total: Option<f64>) -> f64 {
        match (self, total) {
            (Self::Known(known), _) => {
                let holds = known.iter().zip(values).all(|(a, b)| (a - b).abs() < 1e-9);
                if holds { 0.0 } else { f64::INFINITY }
            }
            (Self::Dirichlet(alpha), None) => {
                let terms = alpha.iter().zip(values).filter(|(alpha, _)| **alpha != 1.0);
                terms.map(|(alpha, value)| (1.0 - alpha) * value.ln()).sum()
            }
            (Self::Dirichlet(alpha), Some(counted)) => {
                let prior_total = alpha.iter().sum::<f64>();
                let (total, logs) = (counted + prior_total, self.logs(values, total));
                let term = |j: usize| {
                    let own = total * values[j];
                    lgamma(alpha[j]) - lgamma(own) + (own - alpha[j]) * logs[j]
                };
                lgamma(total) - lgamma(prior_total) + (0..alpha.len()).map(term).sum::<f64>()
            }
        }
    }
}

/// Replaces parameters by a multiple of a draw. Logarithms keep tiny shapes from all giving zero.
fn draw_dirichlet(values: &mut [f64], random: &mut Random) {
    if values.iter().any(|&shape| shape >= 1.0) {
        return values.iter_mut().for_each(|value| *value = gamma(*value, random));
    }
    for value in values.iter_mut() {
        *value = gamma(*value + 1.0, random).ln() + (1.0 - random.random::<f64>()).ln() / *value;
    }
    let largest = values.iter().copied().fold(f64::MIN, f64::max);
    values.iter_mut().for_each(|value| *value = (*value - largest).exp());
}

/// Bartlett's lower triangular root of a Wishart matrix with the identity for its scale. With fewer
/// degrees of freedom than columns, their number must be whole.
pub fn wishart_root(size: usize, df: f64, random: &mut Random) -> Square {
    Square::from_fn(size, |i, j| match df - j as f64 {
        left if j > i || left <= 0.0 => 0.0,
        left if j == i => (2.0 * gamma(0.5 * left, random)).sqrt(),
        _ => normal(random),
    })
}

/// The prior of a covariance matrix. Its variational approximation is held as the inverse of its
/// inverse's mean, and the count of its rows.
#[derive(Clone)]
pub struct InverseWishart {
    /// Infinite if the matrix is known to be `scale`. Minus one more than the size is flat.
    pub df: f64,
    pub scale: Square,
}

impl InverseWishart {
    pub fn flat(size: usize) -> Self {
        Self { df: -1.0 - size as f64, scale: Square::zeros(size) }
    }

    pub fn is_flat(&self) -> bool {
        self.df < 0.0
    }

    pub fn is_known(&self) -> bool {
        self.df.is_infinite()
    }

    /// From the sums of products of `count` rows about their means.
    pub fn update(&self, count: f64, mut scatter: Square, step: &mut Step<'_>) -> Option<Square> {
        if self.is_known() {
            return Some(self.scale.clone());
        }
        scatter.add(1.0, self.scale.values());
        let size = scatter.size() as f64;
        match step {
            Step::Mode => Some(scatter.scaled((count + (self.df + size + 1.0)).recip())),
            Step::Variational => Some(scatter.scaled((count + self.df).recip())),
            Step::Draw(random) => draw_inverse_wishart(count + self.df, scatter, random),
        }
    }

    pub fn draw_near(&self, matrix: Square, count: f64, random: &mut Random) -> Square {
        let df = count + self.df;
        if self.is_known() {
            return matrix;
        }
        draw_inverse_wishart(df, matrix.clone().scaled(df), random).unwrap_or(matrix)
    }

    /// The approximation's mean of the log determinant of the inverse, less that of its mean.
    pub fn log_gap(&self, count: f64) -> f64 {
        let half = 0.5 * (count + self.df);
        let term = |i: usize| digamma(half - 0.5 * i as f64) - half.ln();
        if self.is_known() { 0.0 } else { (0..self.scale.size()).map(term).sum() }
    }

    /// For the matrix of this Cholesky `root` and this `inverse`.
    pub fn penalty(&self, root: &Square, inverse: &Square, count: Option<f64>) -> f64 {
        if self.is_flat() {
            return 0.0;
        }
        let (size, trace) = (root.size() as f64, dot(self.scale.values(), inverse.values()));
        let prior_log_determinant = || self.scale.clone().semidefinite_root().log_determinant();
        match count {
            _ if self.is_known() => {
                let gap = (trace - size) + (root.log_determinant() - prior_log_determinant());
                if gap < 1e-6 { 0.0 } else { f64::INFINITY }
            }
            None => 0.5 * ((self.df + size + 1.0) * root.log_determinant() + trace),
            Some(count) => {
                let (prior, own) = (0.5 * self.df, 0.5 * (count + self.df));
                let term = |i: usize| {
                    let less = 0.5 * i as f64;
                    lgamma(prior - less) - lgamma(own - less) + (own - prior) * digamma(own - less)
                };
                let log_determinant = root.log_determinant() + size * (2.0 * own).ln();
                prior * (log_determinant - prior_log_determinant()) + 0.5 * trace - own * size
                    + (0..root.size()).map(term).sum::<f64>()
            }
        }
    }
}

fn draw_inverse_wishart(df: f64, scale: Square, random: &mut Random) -> Option<Square> {
    if let &[square] = scale.values() {
        return Some(scale.scaled(0.5 / gamma(0.5 * df, random))).filter(|_| square > 0.0);
    }
    let noise = wishart_root(scale.size(), df, random).lower_inverse().transposed();
    Some(scale.cholesky()?.product(&noise).outer())
}

/// A Gaussian vector, from its precision and the product of that with its mean.
pub struct Gaussian {
    /// Of the precision.
    pub root: Square,
}

impl Gaussian {
    /// The precision is `count` times `each`, plus the `prior`'s diagonal.
    pub fn new(count: f64, each: &Square, prior: impl Fn(usize) -> f64) -> Option<Self> {
        let mut precision = each.clone().scaled(count);
        (0..each.size()).for_each(|j| precision[(j, j)] += prior(j));
        Some(Self { root: precision.cholesky()? })
    }

    /// Replaces the product by the mean, or by a draw.
    pub fn solve(&self, product: &mut [f64], step: &mut Step<'_>) {
        self.root.solve_lower(product);
        if let Step::Draw(random) = step {
            product.iter_mut().for_each(|value| *value += normal(random));
        }
        self.root.solve_upper(product);
    }

    pub fn add_noise(&self, mean: &mut [f64], random: &mut Random) {
        let mut noise = vec![0.0; mean.len()];
        self.solve(&mut noise, &mut Step::Draw(random));
        mean.iter_mut().zip(noise).for_each(|(value, noise)| *value += noise);
    }

    /// What its spread adds to the penalty of its mean, under independent priors of these precisions.
    pub fn spread_penalty(&self, covariance: &Square, prior: impl Fn(usize) -> f64) -> f64 {
        let term = |j: usize| prior(j) * covariance[(j, j)] - 1.0 - prior(j).ln();
        0.5 * (self.root.log_determinant() + (0..covariance.size()).map(term).sum::<f64>())
    }
}
