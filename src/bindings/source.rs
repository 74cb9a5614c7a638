//! A regression's rows, which are here, in partitions elsewhere, or not needed.

use numpy::PyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::arrays::RowArrays;
use super::dataset;
use super::run::run;
use crate::error::Result;
use crate::regression::{Remote, Source};
use crate::runtime::Job;

/// For a pickle, or a message to another process of the same version.
pub fn encode<'py>(py: Python<'py>, value: &impl Serialize) -> Bound<'py, PyBytes> {
    PyBytes::new(py, &postcard::to_allocvec(value).expect("plain data always encode"))
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> PyResult<T> {
    postcard::from_bytes(bytes).map_err(|error| PyValueError::new_err(error.to_string()))
}

/// Runs `work` on `rows`: None, Python's `Rows`, or its `Partitions`.
pub fn with_source<T: Send>(
    rows: &Bound<'_, PyAny>,
    predictors: usize,
    execution: &Bound<'_, PyAny>,
    cost: usize,
    work: impl FnOnce(&Source<'_>, &Job) -> Result<T> + Send,
) -> PyResult<T> {
    if rows.is_none() {
        return run(execution, cost, |job| work(&Source::Absent, job));
    }
    if rows.hasattr("x")? {
        let arrays: RowArrays<'_> = rows.extract()?;
        let rows = arrays.view()?;
        if rows.predictors() != predictors {
            return Err(PyValueError::new_err("the model needs its own rows"));
        }
        return run(execution, cost, |job| work(&Source::of(rows), job));
    }
    let remote = dataset::Remote::new(rows);
    let ask = |message| remote.ask(message);
    // Partitions are asked from the calling thread, which has the user's scheduler and sees Ctrl-C.
    let source = Source::Partitions(Remote { ask: &ask, length: rows.len()? });
    let outcome = rows.py().detach(|| work(&source, &Job::sequential()));
    remote.finish(outcome.map_err(PyErr::from))
}

/// See [`crate::data::Rows::sample`].
#[pyfunction]
pub fn sample_rows<'py>(
    py: Python<'py>,
    rows: RowArrays<'py>,
    most: usize,
) -> PyResult<Bound<'py, PyArray1<isize>>> {
    Ok(PyArray1::from_iter(py, rows.view()?.sample(most).into_iter().map(|row| row as isize)))
}
