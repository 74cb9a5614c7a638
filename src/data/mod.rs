//! The caller's arrays, read in place a block at a time.

mod columns;
mod fingerprint;
mod linear;
mod matrix;
mod norms;
mod predictors;
mod rows;
mod sample;
#[cfg(target_arch = "x86_64")]
mod transpose;

pub use columns::Columns;
pub use fingerprint::{Fingerprint, fingerprint};
pub use linear::{Linear, add_products};
pub use matrix::{Element, Matrix, RowSlices};
pub use norms::row_norms;
pub use predictors::Predictors;
pub use rows::{Block, Rows, Side};
pub use sample::OwnedRows;
