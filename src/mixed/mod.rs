//! Models with group effects: `X b + Z u`, where each level's `u` is Normal.
//!
//! - `sums` has the cross-products, and `fixed` and `covariance` the parameters' coordinates.
//! - `system` is the effects' precision matrix, which `sparse` factorises.
//! - `linear` and `generalised` are the likelihoods, and `search` maximises either.
//! - `errors` and `population` predict.
//! - `posterior` samples.

mod blocks;
mod covariance;
mod errors;
mod fixed;
mod generalised;
mod identification;
mod linear;
mod population;
pub mod posterior;
mod search;
mod sparse;
mod sums;
mod system;

pub use errors::{Errors, NewRows};
use faer::Mat;
pub use fixed::Fixed;
pub use generalised::Generalised;
pub use linear::Linear;
pub use population::{Simulation, draw_effects, group_effects};
pub use search::Status;
pub use sparse::MAX_ENTRIES;
pub use sums::{Group, GroupRows, GroupSums, Pair, pairs_of};

/// What stood for the likelihood.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Exact,
    Restricted,
    Laplace,
    /// With so many nodes in each dimension.
    Quadrature(usize),
    /// Expectation propagation, with so many nodes for each row.
    Propagation(usize),
}

/// What prediction needs of a fit, beside the coefficients and the effects.
#[derive(Clone)]
pub struct Estimate {
    pub origin: Vec<f64>,
    /// Of the covariance of the line's height at `origin` and its coefficients.
    pub root: Mat<f64>,
    /// Each times its transpose is a group's covariance. A singular one has columns of zeros.
    pub factors: Vec<Mat<f64>>,
    pub auxiliaries: Vec<f64>,
}

pub struct Report {
    pub status: Status,
    pub method: Method,
    /// How many standard errors a better approximation would move Laplace's estimate.
    pub laplace_error: Option<f64>,
    pub history: Vec<f64>,
    pub log_likelihood: f64,
    /// The intercept and then the coefficients.
    pub coef: Vec<f64>,
    pub estimate: Estimate,
    /// Further rows of the estimate's root, which may have more columns.
    pub auxiliary_root: Mat<f64>,
    /// For each group, levels by columns.
    pub effects: Vec<Vec<f64>>,
    pub effect_sds: Vec<Vec<f64>>,
    /// Under the working weights, if the model has those.
    pub sums: Option<GroupSums>,
    /// Over the rows: of the population's linear predictor, of each group, and of the noise.
    pub variances: (f64, Vec<f64>, f64),
}
