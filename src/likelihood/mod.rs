//! The loss of all the rows, with its gradient and Hessian.
//!
//! A point follows a [`Layout`](crate::layout::Layout), in the units of a [`Standardisation`], with
//! unconstrained variables for the auxiliaries.

mod batch;
mod block;
mod expansion;
mod factored;
mod gradient;
mod on_statistics;
mod partitioned;
mod pass;
mod remainder;
mod separation;
mod standardisation;
mod terms;

pub use expansion::Expansion;
pub use factored::{Factored, LeastSquares};
pub use gradient::{AHEAD_ROWS, PIECE_ROWS, PartialGradient, Piece};
pub use on_statistics::OnStatistics;
pub use partitioned::{Partitioned, Pass};
pub use pass::Likelihood;
pub use separation::Separation;
pub use standardisation::Standardisation;

use serde::{Deserialize, Serialize};

use crate::numeric::{Double, Triangle};

/// How much an evaluation should find beside the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    Gradient,
    /// Under one average curvature for each linear predictor, which needs no products of rows.
    RoughHessian,
    Hessian,
    /// With products summed in double-double, for ill-conditioned problems.
    PreciseHessian,
}

#[derive(Clone, Debug)]
pub struct Evaluation {
    pub value: f64,
    pub gradient: Vec<f64>,
    /// Empty at [`Order::Gradient`].
    pub hessian: Triangle<Double>,
}

impl Evaluation {
    /// Adds a function of one variable, given with its two derivatives.
    pub fn add_term(
        &mut self,
        variable: usize,
        [value, derivative, curvature]: [f64; 3],
        order: Order,
    ) {
        self.value += value;
        self.gradient[variable] += derivative;
        if order != Order::Gradient {
            self.hessian[(variable, variable)] +=
                if order == Order::RoughHessian { curvature.abs() } else { curvature }.into();
        }
    }
}
