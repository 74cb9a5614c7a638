//! Labels as `int32` codes, in which a missing one is negative.

use numpy::prelude::*;
use numpy::{AllowTypeChange, PyArray1, PyArrayLike1, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyFrozenSet, PyString};

use super::arrays::{Array, PredictorArrays, Vector, column_of};
use super::run::run;
use crate::data::Predictors;
use crate::error::Result;
use crate::labels::{self, MISSING};
use crate::runtime::Job;

type CodeArray<'py> = Bound<'py, PyArray1<i32>>;

/// A new array, which `write` fills without the GIL, and what that returns.
fn codes_of<'py, T: Send>(
    rows: usize,
    row_cost: usize,
    execution: &Bound<'py, PyAny>,
    write: impl FnOnce(&mut [i32], &Job) -> Result<T> + Send,
) -> PyResult<(CodeArray<'py>, T)> {
    let output = PyArray1::zeros(execution.py(), rows, false);
    let mut writable = output.readwrite();
    let codes = writable.as_slice_mut()?;
    let found = run(execution, rows * row_cost, |job| write(codes, job))?;
    Ok((output, found))
}

fn one_column<'a>(x: &'a PredictorArrays<'_>) -> PyResult<Predictors<'a>> {
    Some(x.view()?).filter(|x| x.columns() == 1).ok_or(PyValueError::new_err("expected one column"))
}

/// See [`labels::number_integers`].
#[pyfunction]
pub fn number_integers<'py>(
    values: PyReadonlyArray1<'py, i64>,
    execution: Bound<'py, PyAny>,
) -> PyResult<(CodeArray<'py>, Bound<'py, PyArray1<i64>>)> {
    let values = values.as_slice()?;
    let number = |codes: &mut [i32], job: &Job| labels::number_integers(values, codes, job);
    let (codes, distinct) = codes_of(values.len(), 8, &execution, number)?;
    Ok((codes, distinct.into_pyarray(execution.py())))
}

/// See [`labels::number_texts`].
#[pyfunction]
pub fn number_texts<'py>(
    buffer: PyReadonlyArray1<'py, u8>,
    bounds: PyReadonlyArray1<'py, i64>,
    absent: Option<PyReadonlyArray1<'py, bool>>,
    execution: Bound<'py, PyAny>,
) -> PyResult<(CodeArray<'py>, Bound<'py, PyArray1<isize>>)> {
    let (buffer, bounds) = (buffer.as_slice()?, bounds.as_slice()?);
    let absent = absent.as_ref().map(|absent| absent.as_slice()).transpose()?;
    let number =
        |codes: &mut [i32], job: &Job| labels::number_texts(buffer, bounds, absent, codes, job);
    let (codes, firsts) = codes_of(bounds.len().saturating_sub(1), 16, &execution, number)?;
    Ok((codes, PyArray1::from_iter(execution.py(), firsts.into_iter().map(|row| row as isize))))
}

/// See [`labels::number`]. Each Python object is a label of its own, whatever it equals.
#[pyfunction]
pub fn number_objects<'py>(
    objects: PyReadonlyArray1<'py, Py<PyAny>>,
    execution: Bound<'py, PyAny>,
) -> PyResult<(CodeArray<'py>, Bound<'py, PyArray1<isize>>)> {
    let objects = objects.as_array();
    let address = |row: usize| Some(objects[row].as_ptr().addr());
    let number = |codes: &mut [i32], job: &Job| labels::number(address, codes, job);
    let (codes, firsts) = codes_of(objects.len(), 8, &execution, number)?;
    Ok((codes, PyArray1::from_iter(execution.py(), firsts.into_iter().map(|row| row as isize))))
}

/// See [`labels::are_plainly_distinct`]. It is false unless they are all text.
#[pyfunction]
pub fn are_plainly_distinct(labels: Vec<Bound<'_, PyAny>>, others: Bound<'_, PyFrozenSet>) -> bool {
    fn texts<'a>(objects: &'a [Bound<'_, PyAny>]) -> Option<Vec<&'a str>> {
        objects.iter().map(|one| one.cast::<PyString>().ok()?.to_str().ok()).collect()
    }
    let others: Vec<_> = others.iter().collect();
    let both = texts(&labels).zip(texts(&others));
    both.is_some_and(|(labels, others)| labels::are_plainly_distinct(&labels, &others))
}

/// See [`labels::count`].
#[pyfunction]
pub fn count_levels<'py>(
    py: Python<'py>,
    codes: PredictorArrays<'py>,
    size: usize,
    mask: Option<PyReadonlyArray1<'py, bool>>,
    frequencies: Option<Array<'py>>,
) -> PyResult<(Vector<'py>, Bound<'py, PyArray1<usize>>)> {
    let codes = one_column(&codes)?;
    let mask = mask.as_ref().map(|mask| mask.as_slice()).transpose()?;
    let frequencies = column_of(codes.rows(), &frequencies)?;
    let (tally, firsts) = py.detach(|| labels::count(codes, size, mask, frequencies));
    Ok((tally.into_pyarray(py), firsts.into_pyarray(py)))
}

/// The entry of `table` for each code. A missing one stays so.
#[pyfunction]
pub fn recode<'py>(
    codes: PredictorArrays<'py>,
    table: Vec<i32>,
    execution: Bound<'py, PyAny>,
) -> PyResult<CodeArray<'py>> {
    let x = one_column(&codes)?;
    let entry = |code: f64| if code >= 0.0 { table[code as i32 as usize] } else { MISSING };
    Ok(codes_of(x.rows(), 8, &execution, |codes, job| labels::map(x, entry, codes, job))?.0)
}

/// Each value's position among the `levels`.
#[pyfunction]
pub fn level_positions<'py>(
    levels: PyArrayLike1<'py, f64, AllowTypeChange>,
    x: PredictorArrays<'py>,
    execution: Bound<'py, PyAny>,
) -> PyResult<CodeArray<'py>> {
    let levels = levels.as_array().to_vec();
    let (x, position) = (one_column(&x)?, labels::position_among(&levels));
    Ok(codes_of(x.rows(), 16, &execution, |codes, job| labels::map(x, position, codes, job))?.0)
}
