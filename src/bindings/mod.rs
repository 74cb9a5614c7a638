//! The private extension module `credibly._core`: the only code that knows Python.

mod approximate;
mod arrays;
mod callback;
mod chains;
mod compiled;
mod conjugate;
mod model;
mod optimize;
mod partitioned;
mod posterior;
mod robust;
mod run;
mod statistics;

use pyo3::prelude::*;

#[pymodule]
mod _core {
    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const SUM_SCALE: f64 = crate::model::SUM_SCALE;
    #[pymodule_export]
    const LARGE_COUNT: f64 = crate::family::LARGE_COUNT;
    #[pymodule_export]
    const MIN_ESS: f64 = crate::mcmc::MIN_ESS;
    #[pymodule_export]
    const MAX_R_HAT: f64 = crate::mcmc::MAX_R_HAT;

    #[pymodule_export]
    use super::approximate::{approximate_model, judge_weights, leave_one_out, score_points};
    #[pymodule_export]
    use super::arrays::{elementary, evaluate_linear, fingerprint, row_norms, singular_values};
    #[pymodule_export]
    use super::callback::{evaluate_density, sample_density};
    #[pymodule_export]
    use super::chains::{PyRun, diagnose};
    #[pymodule_export]
    use super::conjugate::{PyEvidence, PyMixedPosterior};
    #[pymodule_export]
    use super::model::{cost, row_derivatives};
    #[pymodule_export]
    use super::optimize::{PyOutcome, descend, newton};
    #[pymodule_export]
    use super::partitioned::{join_shares, share};
    #[pymodule_export]
    use super::posterior::{PyFit, mean_response, sample_model};
    #[pymodule_export]
    use super::robust::{broken_rows, sum_scores};
    #[pymodule_export]
    use super::run::NotFinite;
    #[pymodule_export]
    use super::statistics::{PySolution, PyStatistics, accumulate};
}
