//! The private extension module `credibly._core`: the only code that knows Python.

mod absorb;
mod arrays;
mod basis;
mod callback;
mod chains;
mod compiled;
mod conjugate;
mod dataset;
mod distribution;
mod evidence;
mod family;
mod group_sums;
mod influence;
mod labels;
mod latent;
mod limits;
mod mixed;
mod mixed_posterior;
mod mixed_prediction;
mod model;
mod prediction;
mod predictors;
mod prior;
mod priors;
mod robust;
mod run;
mod segments;
mod source;
mod specification;
mod statistics;
mod wide;

use pyo3::prelude::*;

#[pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_init]
    fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
        super::absorb::register(module)?;
        super::latent::register(module)?;
        super::mixed::register(module)?;
        super::mixed_posterior::register(module)?;
        super::mixed_prediction::register(module)?;
        super::segments::register(module)?;
        super::wide::register(module)
    }

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const PRIOR_WIDTH: f64 = crate::regression::PRIOR_WIDTH;
    #[pymodule_export]
    const SAMPLED_ROWS: usize = crate::regression::SAMPLED_ROWS;
    #[pymodule_export]
    const NARROW: usize = crate::data::NARROW;
    #[pymodule_export]
    const MIN_ESS: f64 = crate::mcmc::MIN_ESS;
    #[pymodule_export]
    const MAX_R_HAT: f64 = crate::mcmc::MAX_R_HAT;

    #[pymodule_export]
    use super::arrays::{
        coefficients_through, elementary, evaluate_linear, fingerprint, row_norms,
    };
    #[pymodule_export]
    use super::basis::{
        coding_size, coding_slopes, compress, extents, fill_term, in_powers, mean_and_sd,
        orthogonal_polynomials, quantile_knots,
    };
    #[pymodule_export]
    use super::callback::{density_integral, evaluate_density, sample_density};
    #[pymodule_export]
    use super::chains::{PyRun, diagnose, judge_weights};
    #[pymodule_export]
    use super::conjugate::PyExact;
    #[pymodule_export]
    use super::dataset::{merge_reduced, reduce_rows};
    #[pymodule_export]
    use super::distribution::{ask_distribution, shortest_intervals};
    #[pymodule_export]
    use super::evidence::PyEvidence;
    #[pymodule_export]
    use super::family::{apply_link, families, family, mean_ratio, thresholds};
    #[pymodule_export]
    use super::influence::influence;
    #[pymodule_export]
    use super::labels::{
        are_plainly_distinct, count_levels, level_positions, number_integers, number_objects,
        number_texts, recode,
    };
    #[pymodule_export]
    use super::limits::{cell_signs, row_signs, separated_cells, unfixed};
    #[pymodule_export]
    use super::model::PyModel;
    #[pymodule_export]
    use super::prediction::{
        ask_draws, ask_mean, ask_response, densest, describe, leave_one_out, log_densities,
        mean_response, moments, tabulate, totals,
    };
    #[pymodule_export]
    use super::predictors::{check_sparse, compress_rows, faulty_rows, fill_dense};
    #[pymodule_export]
    use super::priors::{default_normals, least_freedom, response_spread};
    #[pymodule_export]
    use super::robust::{broken_rows, leverage, sandwich, whitening};
    #[pymodule_export]
    use super::run::{NotFinite, Refused};
    #[pymodule_export]
    use super::source::sample_rows;
    #[pymodule_export]
    use super::statistics::{PySolution, PyStatistics, accumulate};
}
