//! The posterior of all the parameters: its evidence, mode, moments and draws.

use std::sync::{Arc, OnceLock};

use faer::{Mat, Side};

use super::components::Components;
use super::diagonal::Diagonal;
use super::gauss::Rule;
use super::lift::Lift;
use super::mean_field::MeanField;
use super::sigma::SigmaPosterior;
use super::spectrum::{Normals, Spectrum};
use super::{position_of_largest, safe_norm};
use crate::error::{Error, Refusal, Result};
use crate::numeric::dot;

/// Running out of the Student-t prior's nodes is harmless at a sigma less probable than this.
const NEGLIGIBLE: f64 = 1e-12;

pub enum Sigma {
    Known(f64),
    Unknown(Box<SigmaPosterior>),
}

/// A [`Diagonal`] and the distribution of sigma.
pub struct Posterior {
    pub spectrum: Spectrum,
    pub sigma: Sigma,
    /// If there is one, it takes the place of the posterior of `w` at every sigma.
    pub mean_field: Option<MeanField>,
    pub(super) base: Vec<f64>,
    pub(super) basis: Mat<f64>,
    pub(super) origin: Vec<f64>,
    pub(super) lift: Option<Arc<Lift>>,
    /// Those for all purposes, and fewer for central quantiles.
    pub(super) components: [OnceLock<Components>; 2],
}

/// The posterior of `w` at one sigma.
pub(super) struct Conditional {
    pub normals: Normals,
    /// Only under a Student-t prior: the covariances of `normals` with the standardised intercept.
    pub covariances: Vec<f64>,
    pub intercept_mean: f64,
    /// See [`Intercept::shrinkage`](super::student::Intercept::shrinkage).
    pub shrinkages: Rule,
}

/// Which of a Student-t prior's nodes a [`Conditional`] has.
#[derive(Clone, Copy)]
pub(super) enum Nodes {
    All,
    ForVariance,
    Few,
    Mode,
}

impl Conditional {
    /// The mean of `w` at one shrinkage.
    pub fn means_at(&self, shrinkage: f64) -> Vec<f64> {
        let mut means = self.normals.means.clone();
        for (mean, covariance) in means.iter_mut().zip(&self.covariances) {
            *mean -= covariance * (self.intercept_mean * shrinkage);
        }
        means
    }

    pub fn means(&self) -> Vec<f64> {
        self.means_at(self.shrinkages.mean_of(|shrinkage| shrinkage))
    }

    /// The multiple of the outer product of `covariances` that adds to the variances of `normals`.
    fn extra_variance(&self) -> f64 {
        let (mean, sd) = self.shrinkages.mean_and_sd();
        (self.intercept_mean * sd).powi(2) - mean
    }
}

/// Means, and a square root of the covariance with a row for each parameter and for sigma.
pub struct Moments {
    pub mean: Vec<f64>,
    pub root: Mat<f64>,
    pub sigma_row: Vec<f64>,
    /// Directions, as columns, along which the variance is infinite.
    pub unbounded: Mat<f64>,
}

/// The weighted mean of some vectors, which is exact if they are equal.
pub(super) fn weighted_mean(vectors: &[Vec<f64>], weights: &[f64]) -> Vec<f64> {
    let typical = &vectors[position_of_largest(weights.iter().copied())];
    let shift = |j: usize| vectors.iter().zip(weights).map(move |(v, w)| w * (v[j] - typical[j]));
    (0..typical.len()).map(|j| typical[j] + shift(j).sum::<f64>()).collect()
}

/// Fewer columns with the same products between rows, as each multiplies every coefficient of a
/// wide model. `last` is a further row. Means vary smoothly with sigma, so a dozen or so will do
/// until what is left is negligible beside the rows' `sds`.
fn fewer_columns(rows: Mat<f64>, last: Vec<f64>, sds: &[f64]) -> (Mat<f64>, Vec<f64>) {
    let count = rows.nrows();
    let mut left = faer::concat![[rows.transpose(), faer::ColRef::from_slice(&last).as_mat()]];
    let mut found = Mat::zeros(count + 1, 0);
    // Sigma's row goes first, so that its covariances lose nothing.
    let mut pivot = count;
    while found.ncols() < last.len() {
        let norm = left.col(pivot).norm_l2();
        if norm > f64::MIN_POSITIVE {
            let direction = left.col(pivot) / norm;
            let parts = left.transpose() * &direction;
            faer::linalg::matmul::matmul(
                &mut left,
                faer::Accum::Add,
                direction.as_mat(),
                parts.transpose().as_mat(),
                -1.0,
                faer::Par::Seq,
            );
            found.push_col(parts.as_ref());
        }
        let shares: Vec<f64> =
            (0..count).map(|j| (left.col(j).transpose() * left.col(j)).sqrt() / sds[j]).collect();
        pivot = position_of_largest(shares.iter().copied());
        if shares[pivot] <= 1e-7 || !shares[pivot].is_finite() {
            break;
        }
    }
    (found.get(..count, ..).to_owned(), found.row(count).iter().copied().collect())
}

impl Posterior {
    /// It refuses a posterior that the quadrature cannot cover.
    pub fn new(diagonal: Diagonal, sigma: Sigma, mean_field: Option<MeanField>) -> Result<Self> {
        let (Diagonal { spectrum, base, basis, origin, lift }, components) =
            (diagonal, Default::default());
        let posterior = Self { spectrum, sigma, mean_field, base, basis, origin, lift, components };
        let refusal = match &posterior.sigma {
            Sigma::Unknown(sigma) if sigma.tail_power <= 1.0 => Refusal::ImproperSigma,
            Sigma::Unknown(sigma) if sigma.is_diffuse => Refusal::DiffuseSigma,
            _ if posterior.is_truncated() => Refusal::InterceptTooFar,
            _ => return Ok(posterior),
        };
        Err(refusal.into())
    }

    pub fn diagonal(&self) -> Diagonal {
        Diagonal {
            spectrum: self.spectrum.clone(),
            base: self.base.clone(),
            basis: self.basis.clone(),
            origin: self.origin.clone(),
            lift: self.lift.clone(),
        }
    }

    pub fn log_evidence(&self) -> f64 {
        match &self.sigma {
            Sigma::Known(sigma) => self.spectrum.log_marginal(*sigma),
            Sigma::Unknown(posterior) => posterior.log_evidence(),
        }
    }

    pub(super) fn parameters(&self, w: &[f64]) -> Vec<f64> {
        let change = &self.basis * faer::ColRef::from_slice(w);
        self.base.iter().zip(change.iter()).map(|(base, change)| base + change).collect()
    }

    /// Enough sigmas for any smooth function.
    pub(super) fn sigmas(&self) -> Rule {
        match &self.sigma {
            Sigma::Known(sigma) => Rule::single(*sigma),
            Sigma::Unknown(posterior) => posterior.sigmas(posterior.quadrature.compressed()),
        }
    }

    pub(super) fn given(&self, sigma: f64, nodes: Nodes) -> Conditional {
        let normals = match &self.mean_field {
            Some(approximation) => approximation.normals.clone(),
            None => self.spectrum.given(sigma),
        };
        let Some(student) = &self.spectrum.student else {
            let shrinkages = Rule::single(0.0);
            return Conditional { normals, covariances: vec![], intercept_mean: 0.0, shrinkages };
        };
        let intercept = self.spectrum.intercept(student, sigma);
        let shrinkages = match nodes {
            Nodes::All => student.scales(&intercept, false).shrinkages(&intercept),
            Nodes::ForVariance => student.scales(&intercept, true).shrinkages(&intercept),
            Nodes::Few => student.scales(&intercept, false).few_shrinkages(&intercept),
            Nodes::Mode => Rule::single(student.mode(&intercept).0),
        };
        let pairs = student.direction.iter().zip(&normals.sds);
        let covariances = pairs.map(|(u, sd)| u * sd * sd).collect();
        Conditional { normals, covariances, intercept_mean: intercept.mean, shrinkages }
    }

    fn tail_power(&self) -> f64 {
        match &self.sigma {
            Sigma::Known(_) => f64::INFINITY,
            Sigma::Unknown(posterior) => posterior.tail_power,
        }
    }

    /// Whether the tails of a t prior and of the noise together leave the intercept's variance infinite.
    fn intercept_is_unbounded(&self) -> bool {
        self.spectrum.student.as_ref().is_some_and(|student| student.df + self.tail_power() <= 3.0)
    }

    /// Whether the intercept lies further out in its Student-t prior than the nodes reach.
    fn is_truncated(&self) -> bool {
        self.spectrum.student.as_ref().is_some_and(|student| {
            self.sigmas().iter().filter(|&(_, weight)| weight > NEGLIGIBLE).any(|(sigma, _)| {
                let intercept = self.spectrum.intercept(student, sigma);
                student.scales(&intercept, !self.intercept_is_unbounded()).truncated
            })
        })
    }

    /// The parameters and sigma at the joint mode.
    pub fn mode(&self) -> Result<(Vec<f64>, f64)> {
        let sigma = match &self.sigma {
            Sigma::Known(sigma) => *sigma,
            Sigma::Unknown(posterior) => posterior.mode(true)?,
        };
        Ok((self.parameters(&self.given(sigma, Nodes::Mode).means()), sigma))
    }

    pub fn moments(&self) -> Result<Moments> {
        let (size, mut sigmas) = (self.spectrum.size, self.sigmas());
        let nodes = if self.intercept_is_unbounded() { Nodes::All } else { Nodes::ForVariance };
        let given: Vec<_> = sigmas.nodes.iter().map(|&sigma| self.given(sigma, nodes)).collect();
        let means: Vec<_> = given.iter().map(Conditional::means).collect();
        let mean = weighted_mean(&means, &sigmas.weights);
        let roots: Vec<f64> = sigmas.weights.iter().map(|weight| weight.sqrt()).collect();
        let within = self.root_within(&given, &roots)?;

        // Flat directions scale with sigma, so they share its heavy tail.
        let shares_tail = self.tail_power() <= 3.0 && self.mean_field.is_none();
        let heavy = if shares_tail { self.spectrum.flat } else { 0 };
        let intercept = usize::from(self.intercept_is_unbounded());
        let unbounded = Mat::from_fn(self.base.len(), heavy + intercept, |i, j| {
            if j < heavy { self.basis[(i, j)] } else { f64::from(i == 0) }
        });
        let within = within.subcols(heavy, within.ncols() - heavy);

        let varying = if matches!(self.sigma, Sigma::Known(_)) { 0 } else { roots.len() };
        let between = Mat::from_fn(size, varying, |j, k| roots[k] * (means[k][j] - mean[j]));
        let centre = if self.tail_power() > 2.0 { sigmas.mean_of(|sigma| sigma) } else { 0.0 };
        sigmas.nodes.truncate(varying);
        let deviations =
            sigmas.nodes.iter().zip(&roots).map(|(sigma, root)| root * (sigma - centre));
        let (between, deviations) = match self.lift {
            Some(_) => fewer_columns(
                between,
                deviations.collect(),
                &given[position_of_largest(roots.iter().copied())].normals.sds,
            ),
            None => (between, deviations.collect()),
        };
        let sigma_row = std::iter::repeat_n(0.0, within.ncols()).chain(deviations).collect();
        let root = faer::concat![[within, &self.basis * between]];
        Ok(Moments { mean: self.parameters(&mean), root, sigma_row, unbounded })
    }

    /// A root of the parameters' mean covariance given sigma, whose first columns are the flat
    /// directions'. `roots` are those of the sigmas' probabilities.
    fn root_within(&self, given: &[Conditional], roots: &[f64]) -> Result<Mat<f64>> {
        let (rows, size) = self.basis.shape();
        let sd =
            |j: usize| safe_norm(given.iter().zip(roots).map(|(g, root)| root * g.normals.sds[j]));
        let sds: Vec<f64> = (0..size).map(sd).collect();
        let independent = Mat::from_fn(rows, size, |i, j| self.basis[(i, j)] * sds[j]);
        if self.spectrum.student.is_none() {
            return Ok(independent);
        }
        // What a sigma adds may be huge, so it stays out of the matrix that is factored.
        let extras: Vec<f64> = given.iter().map(Conditional::extra_variance).collect();
        let [added, removed] = [1.0, -1.0].map(|sign| {
            let chosen: Vec<usize> = (0..given.len()).filter(|&k| sign * extras[k] > 0.0).collect();
            Mat::from_fn(size, chosen.len(), |j, column| {
                let k = chosen[column];
                roots[k] * extras[k].abs().sqrt() * given[k].covariances[j] / sds[j]
            })
        });
        let left = Mat::<f64>::identity(size, size) - &removed * removed.transpose();
        let factor = left.llt(Side::Lower).map_err(|_| Error::NotFinite)?;
        Ok(independent * faer::concat![[factor.L(), added]])
    }

    /// Makes standard Normal values `w` a draw of the variables, and gives its sigma. The two
    /// `uniforms` pick that, and any precision of the intercept's prior.
    pub fn draw(&self, uniforms: [f64; 2], w: &mut [f64]) -> f64 {
        let sigma = match &self.sigma {
            Sigma::Known(sigma) => *sigma,
            Sigma::Unknown(posterior) => posterior.quantile(uniforms[0]),
        };
        let given = self.given(sigma, Nodes::All);
        w.iter_mut().zip(&given.normals.sds).for_each(|(value, sd)| *value *= sd);
        let (mut shrinkage, mut left) = (0.0, uniforms[1]);
        for (node, weight) in given.shrinkages.iter() {
            (shrinkage, left) = (node, left - weight);
            if left < 0.0 {
                break;
            }
        }
        if let Some(student) = &self.spectrum.student {
            // Stretching along the covariances multiplies the intercept's variance by `ratio`.
            let ratio = 1.0 - shrinkage * dot(&student.direction, &given.covariances);
            let stretch = -shrinkage / (1.0 + ratio.sqrt()) * dot(&student.direction, w);
            w.iter_mut().zip(&given.covariances).for_each(|(value, c)| *value += stretch * c);
        }
        w.iter_mut().zip(given.means_at(shrinkage)).for_each(|(value, mean)| *value += mean);
        sigma
    }
}
