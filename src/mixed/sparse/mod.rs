//! The Cholesky factor of the effects' precision matrix, and the entries of its inverse that lie
//! where the factor has any.
//!
//! The first columns are sparse. From where the factor fills in, the rest is one dense matrix.

mod dense;
mod factor;
mod pattern;

pub use factor::Factor;
pub use pattern::{MAX_ENTRIES, Pattern};
