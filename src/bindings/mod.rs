//! The private extension module `credibly._core`: the only code that knows Python.

mod arrays;
mod model;
mod optimize;
mod run;
mod statistics;

use pyo3::prelude::*;

#[pymodule]
mod _core {
    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    use super::arrays::{elementary, evaluate_linear, fingerprint, singular_values};
    #[pymodule_export]
    use super::model::{cost, row_derivatives};
    #[pymodule_export]
    use super::optimize::{PyOutcome, descend, newton};
    #[pymodule_export]
    use super::run::NotFinite;
    #[pymodule_export]
    use super::statistics::{PySolution, PyStatistics, accumulate};
}
