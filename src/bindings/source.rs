//! Rows that are here or in partitions elsewhere, and the functions that each partition runs.

use std::sync::Mutex;

use numpy::{PyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::arrays::{RowArrays, Table, doubles_from_numpy, doubles_to_numpy};
use super::run::run;
use crate::error::{Error, Result};
use crate::regression::{Query, Remote, Source};
use crate::runtime::Job;

/// For a message to another process of the same version.
pub fn encode<'py>(py: Python<'py>, value: &impl Serialize) -> Bound<'py, PyBytes> {
    PyBytes::new(py, &postcard::to_allocvec(value).expect("plain data always encode"))
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> PyResult<T> {
    postcard::from_bytes(bytes).map_err(|error| PyValueError::new_err(error.to_string()))
}

/// Runs `work` on `rows`: None, Python's `Rows`, or its `RemoteRows`.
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
    if !rows.hasattr("ask")? {
        let arrays: RowArrays<'_> = rows.extract()?;
        let rows = arrays.view()?;
        if rows.predictors() != predictors {
            return Err(PyValueError::new_err("the model needs its own rows"));
        }
        return run(execution, cost, |job| work(&Source::of(rows), job));
    }
    let (remote, failure) = (rows.clone().unbind(), Mutex::new(None));
    let ask = |query: &Query| {
        let found = Python::attach(|py| {
            let arguments = (encode(py, query), matches!(query, Query::OfSample(_)));
            doubles_from_numpy(&remote.call_method1(py, "ask", arguments)?.extract(py)?)
        });
        found.map_err(|error| {
            *failure.lock().expect("no holder panics") = Some(error);
            Error::Cancelled
        })
    };
    // Partitions are asked from the calling thread, which has the user's scheduler and sees Ctrl-C.
    let source = Source::Partitions(Remote { ask: &ask, length: rows.len()? });
    let outcome = rows.py().detach(|| work(&source, &Job::sequential()));
    let failure = failure.lock().expect("no holder panics").take();
    failure.map_or_else(|| Ok(outcome?), Err)
}

/// What some rows say to a query that the core gave to `RemoteRows.ask`.
#[pyfunction]
pub fn answer<'py>(
    query: &[u8],
    execution: Bound<'py, PyAny>,
    rows: RowArrays<'py>,
) -> PyResult<Table<'py>> {
    let (decoded, rows): (Query, _) = (decode(query)?, rows.view()?);
    let found = run(&execution, rows.count() * query.len(), |job| decoded.answer(&rows, job))?;
    Ok(doubles_to_numpy(execution.py(), &found))
}

/// Two such answers together.
#[pyfunction]
pub fn join_answers<'py>(
    query: &[u8],
    left: PyReadonlyArray2<'py, f64>,
    right: PyReadonlyArray2<'py, f64>,
) -> PyResult<Table<'py>> {
    let joined =
        decode::<Query>(query)?.join(&doubles_from_numpy(&left)?, &doubles_from_numpy(&right)?);
    Ok(doubles_to_numpy(left.py(), &joined))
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
