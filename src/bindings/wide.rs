//! The statistics of models with more columns than rows, or too many for their cross-products.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::RowArrays;
use super::run::run;
use super::statistics::{PySolution, PyStatistics};
use crate::data::fingerprint;
use crate::regression::with_columns;
use crate::statistics::{MAX_SIDE, accumulate, accumulate_root, summarise_columns};

/// The statistics of the rows and their fingerprint. They hold a root if they are to be
/// `sufficient`. If not, some row must count.
#[pyfunction]
fn accumulate_wide(
    rows: RowArrays<'_>,
    sufficient: bool,
    execution: Bound<'_, PyAny>,
) -> PyResult<(PyStatistics, u64)> {
    let rows = rows.view()?;
    if !sufficient && rows.counted().next().is_none() {
        return Err(PyValueError::new_err("expected a row that counts"));
    }
    let cost = rows.count().saturating_mul(rows.predictors());
    let (statistics, fingerprint) = run(&execution, cost, |job| match sufficient {
        true => accumulate_root(&rows, job),
        false => Ok((summarise_columns(&rows, job)?, fingerprint(&rows, job)?)),
    })?;
    Ok((PyStatistics(statistics), fingerprint.0))
}

/// The least-squares fit of a model that has only these `columns`.
#[pyfunction]
fn solve_columns(
    rows: RowArrays<'_>,
    columns: Vec<usize>,
    intercept: bool,
    execution: Bound<'_, PyAny>,
) -> PyResult<PySolution> {
    let rows = rows.view()?;
    if columns.iter().any(|&column| column >= rows.predictors()) {
        return Err(PyValueError::new_err("no such column"));
    }
    let found = run(&execution, rows.count() * columns.len().pow(2), |job| {
        with_columns(&rows, &columns, |rows| accumulate(&rows, intercept, job))
    })?;
    Ok(PySolution(found.solution))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MAX_SIDE", MAX_SIDE)?;
    module.add("MAX_CLASSES", crate::family::MAX_CLASSES)?;
    module.add_function(wrap_pyfunction!(accumulate_wide, module)?)?;
    module.add_function(wrap_pyfunction!(solve_columns, module)?)
}
