//! The caller's arrays, read in place a block at a time.

mod coded;
mod columns;
mod compressed;
mod cross_products;
mod design_block;
mod faults;
mod fingerprint;
mod groups;
mod linear;
mod matrix;
mod norms;
mod predictors;
mod rows;
mod sample;
#[cfg(target_arch = "x86_64")]
mod transpose;

pub use coded::{Coded, Codes, Indicators};
pub use columns::Columns;
pub use compressed::{Compressed, Entry, Indices, OwnedCompressed};
pub use cross_products::{CrossProducts, LowParts};
pub use design_block::DesignBlock;
pub use faults::mark_faults;
pub use fingerprint::{Fingerprint, fingerprint};
pub use groups::GroupRows;
pub use linear::Linear;
pub use matrix::{Element, Matrix, RowSlices};
pub use norms::row_norms;
pub use predictors::{NARROW, Predictors};
pub use rows::{Block, Rows, Side};
pub use sample::OwnedRows;
