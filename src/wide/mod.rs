//! Posterior modes of models with more columns than rows, or too many for their cross-products.
//!
//! Newton's method runs on the design's products with vectors, and never forms a Hessian. Each step
//! minimises a quadratic model with the priors' kinks and bounds: by columns in `primal`, or by rows
//! in `dual`, where that is cheaper or where the first makes slow progress. A categorical model
//! has a search of its own, in `classes`.

mod auxiliary;
mod classes;
mod design;
mod dual;
mod gradients;
mod lines;
mod loss;
mod newton;
mod primal;
mod quadratic;
mod subset;

pub use design::dense_columns;
pub use newton::{Problem, minimise};
