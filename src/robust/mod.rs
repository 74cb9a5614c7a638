//! Leverage and robust covariances, from rows whitened by a root of the inverse information.

mod meat;
mod sandwich;
mod scores;
mod singletons;
mod whitening;

pub use meat::{Derivatives, SumScores};
pub use sandwich::{Correction, Sandwich, sandwich};
pub use singletons::TurnedProducts;
pub use whitening::Whitening;
