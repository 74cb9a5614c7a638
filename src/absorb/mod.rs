//! Regressions with a fixed effect for each level of some factors, and no column for any.
//!
//! With `D` for the levels' indicators, each Newton step projects the predictors and the working
//! response off `D`, and regresses what is left (Frisch, Waugh and Lovell). Only the projections'
//! coefficients are stored, so the rows stay where they are.

mod effects;
mod factors;
mod inverse;
mod laplacian;
mod newton;
mod pass;
mod rank;
mod sandwich;
mod separation;
mod system;

pub use effects::{Affine, Findings};
pub use factors::{Codes, Factors, Role};
pub use inverse::MAX_INVERTED;
pub use newton::{Estimate, Outcome, fit};
pub use sandwich::Robust;

/// Columns that go through the levels' tables together: one vector of AVX2.
const LANES: usize = 4;
type Lanes = [f64; LANES];

#[inline(always)]
fn lanes(value: impl FnMut(usize) -> f64) -> Lanes {
    std::array::from_fn(value)
}

#[inline(always)]
fn add_multiple(sum: &mut Lanes, multiple: f64, term: Lanes) {
    *sum = lanes(|k| sum[k] + multiple * term[k]);
}

/// Zero for a level without weight, which then takes no part.
#[inline(always)]
fn reciprocal(weight: f64) -> f64 {
    if weight > f64::MIN_POSITIVE { weight.recip() } else { 0.0 }
}
