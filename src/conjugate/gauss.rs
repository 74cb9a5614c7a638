//! Gauss's rules: few nodes and weights that have the moments of many.

use faer::{Mat, Side};

use crate::numeric::special::normal_cdf;
use crate::numeric::{dot, norm};

/// The relative error that a shortened rule may make in a probability.
const TOLERANCE: f64 = 5e-11;

/// Nodes, and weights that sum to one.
#[derive(Clone, Debug)]
pub struct Rule {
    pub nodes: Vec<f64>,
    pub weights: Vec<f64>,
}

impl Rule {
    pub fn single(node: f64) -> Self {
        Self { nodes: vec![node], weights: vec![1.0] }
    }

    /// Gauss-Legendre's between -1 and 1, in increasing order.
    pub fn legendre(size: usize) -> Self {
        let beside: Vec<f64> =
            (1..size).map(|n| n as f64 / ((4 * n * n - 1) as f64).sqrt()).collect();
        Self::of_recurrence(&vec![0.0; size], &beside)
    }

    /// From the recurrence of the orthonormal polynomials (Golub and Welsch, 1969).
    fn of_recurrence(diagonal: &[f64], beside: &[f64]) -> Self {
        let size = diagonal.len();
        let matrix = Mat::from_fn(size, size, |i, j| match i.checked_sub(j) {
            Some(0) => diagonal[j],
            Some(1) => beside[j],
            _ => 0.0,
        });
        let eigen = matrix.self_adjoint_eigen(Side::Lower).expect("the recurrence is finite");
        let (nodes, firsts) = (eigen.S().column_vector(), eigen.U().row(0));
        let total = firsts.squared_norm_l2();
        Self {
            nodes: nodes.iter().copied().collect(),
            weights: firsts.iter().map(|first| first * first / total).collect(),
        }
    }

    /// Each node with its weight.
    pub fn iter(&self) -> impl Iterator<Item = (f64, f64)> + Clone {
        self.nodes.iter().copied().zip(self.weights.iter().copied())
    }

    pub fn mean_of(&self, function: impl Fn(f64) -> f64) -> f64 {
        self.iter().map(|(node, weight)| weight * function(node)).sum()
    }

    pub fn mean_and_sd(&self) -> (f64, f64) {
        let mean = dot(&self.nodes, &self.weights);
        (mean, super::safe_norm(self.iter().map(|(node, weight)| weight.sqrt() * (node - mean))))
    }

    /// At most `size` nodes with the same moments below degree `2 * size`, by Lanczos's method.
    pub fn gauss(&self, size: usize) -> Self {
        let (mean, sd) = self.mean_and_sd();
        if !sd.is_normal() {
            return Self::single(mean);
        }
        let standard: Vec<f64> = self.nodes.iter().map(|node| (node - mean) / sd).collect();
        let mut latest: Vec<f64> = self.weights.iter().map(|weight| weight.sqrt()).collect();
        let (mut earlier, mut length) = (vec![0.0; latest.len()], 0.0);
        let (mut diagonal, mut beside) = (Vec::new(), Vec::new());
        for _ in 0..size {
            for ((value, latest), node) in earlier.iter_mut().zip(&latest).zip(&standard) {
                *value = node * latest - length * *value;
            }
            let along = dot(&earlier, &latest);
            earlier.iter_mut().zip(&latest).for_each(|(value, latest)| *value -= along * latest);
            length = norm(earlier.iter().copied());
            diagonal.push(along);
            beside.push(length);
            if length < 1e-12 {
                break;
            }
            earlier.iter_mut().for_each(|value| *value /= length);
            std::mem::swap(&mut earlier, &mut latest);
        }
        let mut rule = Self::of_recurrence(&diagonal, &beside);
        rule.nodes.iter_mut().for_each(|node| *node = mean + sd * *node);
        rule
    }

    /// The first of Gauss's rules of `sizes` that agrees with this one on the mean of the Normal
    /// distribution function at each of the `probes`, which are given a node less the mean.
    pub fn shortened<const N: usize>(
        &self,
        sizes: &[usize],
        probes: impl Fn(f64) -> [f64; N],
    ) -> Option<Self> {
        let centre = dot(&self.nodes, &self.weights);
        let means = |rule: &Self| {
            let mut means = [0.0; N];
            for (node, weight) in rule.iter() {
                for (mean, z) in means.iter_mut().zip(probes(node - centre)) {
                    *mean += weight * normal_cdf(z);
                }
            }
            means
        };
        let wanted = means(self);
        sizes.iter().map(|&size| self.gauss(size)).find(|rule| {
            means(rule)
                .iter()
                .zip(wanted)
                .all(|(found, wanted)| (found / wanted - 1.0).abs() < TOLERANCE)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn legendre_s_rule_integrates_powers() {
        let rule = Rule::legendre(16);
        assert!(rule.nodes.is_sorted());
        for power in (0..32).step_by(2) {
            assert!((rule.mean_of(|x| x.powi(power)) * f64::from(power + 1) - 1.0).abs() < 1e-13);
        }
    }

    #[test]
    fn the_rule_of_a_normal_density_is_hermite_s() {
        let nodes: Vec<f64> = (-100..=100).map(|step| 5.0 + f64::from(step) / 10.0).collect();
        let weights = super::super::probabilities(nodes.iter().map(|x| -0.5 * (x - 5.0).powi(2)));
        let expected = [(-(3f64.sqrt()), 1.0 / 6.0), (0.0, 2.0 / 3.0), (3f64.sqrt(), 1.0 / 6.0)];
        for (found, (node, weight)) in (Rule { nodes, weights }).gauss(3).iter().zip(expected) {
            assert!((found.0 - 5.0 - node).abs() < 1e-13 && (found.1 - weight).abs() < 1e-13);
        }
    }

    #[test]
    fn a_rule_has_no_more_nodes_than_distinct_values() {
        let rule = Rule { nodes: vec![1.0, 3.0, 1.0], weights: vec![0.25, 0.5, 0.25] };
        assert_eq!(rule.gauss(8).nodes.len(), 2);
    }
}
