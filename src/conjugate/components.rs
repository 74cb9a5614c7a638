//! The posterior's Normal components, in the form from which each row's mixture is quickly made.

use super::gauss::Rule;
use super::posterior::{Conditional, Nodes, Posterior, Sigma, weighted_mean};
use super::{position_of_largest, safe_norm};

/// Less probable components are dropped.
const NEGLIGIBLE: f64 = 1e-17;
/// Central quantiles leave at least this much in each tail.
pub const CENTRAL_TAIL: f64 = 4e-4;
const CENTRAL_SIZES: [usize; 10] = [3, 4, 5, 6, 8, 10, 12, 16, 24, 32];

/// The components that share one sigma. Its variables are `w` less their mean, over `Components::sds`.
pub struct Node {
    /// Over `Components::sigma`.
    pub sigma: f64,
    /// Each variable's mean and variance.
    pub moments: Vec<[f64; 2]>,
    /// These are as in [`Conditional`], but that the weights are of the whole mixture.
    pub covariances: Vec<f64>,
    pub intercept_mean: f64,
    pub shrinkages: Rule,
}

pub struct Components {
    /// The parameters' mean.
    pub mean: Vec<f64>,
    /// The likeliest sigma, and the standard deviations of `w` there.
    pub sigma: f64,
    pub sds: Vec<f64>,
    pub nodes: Vec<Node>,
    /// The position of the likeliest component, counting through all the nodes.
    pub likeliest: usize,
}

impl Posterior {
    /// If `central`, only enough for quantiles that are not beyond [`CENTRAL_TAIL`].
    pub(super) fn components(&self, central: bool) -> &Components {
        self.components[usize::from(central)].get_or_init(|| {
            if central {
                self.components_at(
                    &self.central_sigmas().unwrap_or_else(|| self.sigmas()),
                    Nodes::Few,
                )
            } else {
                self.components_at(&self.sigmas(), Nodes::All)
            }
        })
    }

    /// The probes are the quantities that vary most with sigma, in their spread and their mean.
    /// They do not cover a Student-t intercept.
    fn central_sigmas(&self) -> Option<Rule> {
        let (Sigma::Unknown(posterior), None) = (&self.sigma, &self.spectrum.student) else {
            return None;
        };
        let normals = self.given(posterior.quantile(0.5), Nodes::All).normals;
        let drift = 2.0 * safe_norm(normals.means.iter().zip(&normals.sds).map(|(m, sd)| m * sd));
        let drift = if self.mean_field.is_some() { 0.0 } else { drift };
        // Where the central quantiles end, if the tails are like those of a t distribution.
        let deepest = 3.4 * (6.5 * posterior.quadrature.rule.mean_and_sd().1.powi(2)).exp();
        let probes = |change: f64| {
            let (shift, scale) = (drift * change, (-change).exp());
            [shift - 0.7, -shift - 2.0, shift - deepest, -shift - deepest].map(|z| z * scale)
        };
        Some(posterior.sigmas(posterior.quadrature.rule.shortened(&CENTRAL_SIZES, probes)?))
    }

    fn components_at(&self, sigmas: &Rule, nodes: Nodes) -> Components {
        let (sigmas, weights): (Vec<f64>, Vec<f64>) =
            sigmas.iter().filter(|&(_, weight)| weight > NEGLIGIBLE).unzip();
        let given: Vec<_> = sigmas.iter().map(|&sigma| self.given(sigma, nodes)).collect();
        let centre =
            weighted_mean(&given.iter().map(Conditional::means).collect::<Vec<_>>(), &weights);
        let typical = position_of_largest(weights.iter().copied());
        let (sigma, sds) = (sigmas[typical], given[typical].normals.sds.clone());
        let node = |(k, given): (usize, Conditional)| {
            let Conditional { normals, covariances, intercept_mean, shrinkages } = given;
            let moments = (0..sds.len())
                .map(|j| {
                    [(normals.means[j] - centre[j]) / sds[j], (normals.sds[j] / sds[j]).powi(2)]
                })
                .collect();
            let weighted = shrinkages.iter().map(|(node, weight)| (node, weight * weights[k]));
            let (nodes, weights) = weighted.filter(|&(_, weight)| weight > NEGLIGIBLE).unzip();
            Node {
                sigma: sigmas[k] / sigma,
                moments,
                covariances: covariances.iter().zip(&sds).map(|(c, sd)| c / sd).collect(),
                intercept_mean,
                shrinkages: Rule { nodes, weights },
            }
        };
        let nodes: Vec<Node> = given.into_iter().enumerate().map(node).collect();
        let likeliest = position_of_largest(
            nodes.iter().flat_map(|node| node.shrinkages.weights.iter().copied()),
        );
        Components { mean: self.parameters(&centre), sigma, sds, nodes, likeliest }
    }
}
