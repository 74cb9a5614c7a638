//! The quadratic model of one Newton step, with the intercept eliminated.
//!
//! What is left of the rows' part is a least-squares problem in the coefficients' step. It has a
//! row for each of the data's, centred under the curvatures, and one more for the intercept's prior.
//! Centring thus costs no zeros, and columns far from the origin cost no digits.

use super::design::Design;
use super::loss::Derivatives;
use super::subset::inner_product;
use crate::optimize::Limits;

pub struct Quadratic<'a> {
    pub design: &'a Design<'a>,
    /// Each column's shift less the intercept's origin, once standardised.
    pub gaps: &'a [f64],
    pub rows: &'a Derivatives,
    /// These three are the coefficients'. `priors` has the derivatives of their smooth penalties.
    pub point: &'a [f64],
    pub limits: &'a [Limits],
    pub priors: &'a [[f64; 2]],
    pub level: Level,
}

/// The model as a function of how far the coefficients move the rows' mean linear predictor.
#[derive(Clone, Copy)]
pub struct Level {
    /// The totals of the rows' derivatives.
    pub total_slope: f64,
    pub total_curvature: f64,
    /// The derivatives once the intercept has made up for that move as far as its prior lets it.
    pub slope: f64,
    pub curvature: f64,
    /// Of that prior's penalty, unless the intercept is fixed.
    prior: Option<[f64; 2]>,
}

impl Level {
    pub fn new(rows: &Derivatives, prior: Option<[f64; 2]>) -> Self {
        let total_slope: f64 = rows.slopes.iter().sum();
        let total_curvature = rows.curvatures.iter().sum::<f64>().max(1e-200);
        let (slope, curvature) = match prior {
            None => (total_slope, total_curvature),
            Some([pull, stiffness]) => {
                let [own, others] =
                    [stiffness, total_curvature].map(|part| part / (total_curvature + stiffness));
                (total_slope * own - pull * others, total_curvature * own)
            }
        };
        Self { total_slope, total_curvature, slope, curvature, prior }
    }

    /// The intercept's step, if the coefficients' makes this `move_of_mean`.
    pub fn step(&self, move_of_mean: f64) -> f64 {
        self.prior.map_or(0.0, |[pull, stiffness]| {
            -(self.total_slope + pull + self.total_curvature * move_of_mean)
                / (self.total_curvature + stiffness)
        })
    }
}

/// Where a solver would take the coefficients.
pub struct Proposal {
    /// It lies exactly on any kinks and bounds.
    pub point: Vec<f64>,
    /// The design times the step.
    pub moves: Vec<f64>,
    /// Whether it is the model's minimum, to the accuracy that was asked for.
    pub is_minimum: bool,
}

/// How closely to minimise, in standard errors.
#[derive(Clone, Copy)]
pub struct Accuracy {
    pub least: f64,
    /// As a share of the distance that there is to go.
    pub share: f64,
}

impl Quadratic<'_> {
    pub fn is_smooth(&self) -> bool {
        self.limits.iter().all(Limits::is_smooth_or_fixed)
    }

    /// Of the rows' `moves`, under their curvatures.
    pub fn mean_of(&self, moves: &[f64]) -> f64 {
        inner_product(&self.rows.curvatures, moves) / self.level.total_curvature
    }
}
