//! Levels whose estimates are infinite. The rows' `cluster` has a column of cells for each term.

use numpy::{PyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{PredictorArrays, Vector, matrix_from_numpy};
use super::dataset::with_dataset;
use super::run::run;
use crate::aliasing::Dependences;
use crate::family::Choice;
use crate::limits::{self, Cells, Separated};

/// See [`Cells::signs`].
#[pyfunction]
pub fn cell_signs(
    rows: Bound<'_, PyAny>,
    sizes: Vec<usize>,
    choice: Choice,
    execution: Bound<'_, PyAny>,
) -> PyResult<Vec<Vec<f64>>> {
    with_dataset(&rows, &execution, |dataset, job| {
        Cells { dataset, sizes: &sizes, choice, job }.signs(&[])
    })
}

/// A term, some of its cells, and the direction in which their estimates run to infinity.
type Limit = (usize, Vec<usize>, Vec<f64>);

/// See [`Cells::separated`].
#[pyfunction]
pub fn separated_cells(
    rows: Bound<'_, PyAny>,
    sizes: Vec<usize>,
    choice: Choice,
    execution: Bound<'_, PyAny>,
    intercept: bool,
) -> PyResult<Vec<Limit>> {
    with_dataset(&rows, &execution, |dataset, job| {
        let every = Cells { dataset, sizes: &sizes, choice, job };
        let limit = |found: Separated| {
            let cells = (0..found.signs.len()).filter(|&cell| found.signs[cell] != 0.0).collect();
            Ok((found.term, cells, every.direction(&found, intercept)?))
        };
        every.separated()?.into_iter().map(limit).collect()
    })
}

/// See [`limits::row_signs`].
#[pyfunction]
pub fn row_signs<'py>(
    directions: PyReadonlyArray2<'py, f64>,
    x: PredictorArrays<'py>,
    execution: Bound<'py, PyAny>,
) -> PyResult<Vector<'py>> {
    let (directions, x) = (matrix_from_numpy(&directions), x.view()?);
    if directions.ncols() != 1 + x.columns() {
        return Err(PyValueError::new_err("expected a constant and one coefficient a column"));
    }
    let cost = 8 * x.rows() * directions.nrows() * directions.ncols();
    let signs = run(&execution, cost, |job| limits::row_signs(directions.as_ref(), &x, job))?;
    Ok(PyArray1::from_vec(execution.py(), signs))
}

/// Python's `Aliasing`.
#[derive(FromPyObject)]
pub struct AliasingFields<'py> {
    columns: Vec<usize>,
    combinations: PyReadonlyArray2<'py, f64>,
    centre: Vec<f64>,
    spread: Vec<f64>,
}

/// See [`limits::unfixed`].
#[pyfunction]
pub fn unfixed(
    rest: AliasingFields<'_>,
    earlier: Vec<usize>,
    intercept: bool,
) -> PyResult<Vec<bool>> {
    let AliasingFields { columns, combinations, centre, spread } = &rest;
    let combinations = matrix_from_numpy(combinations);
    let width = combinations.ncols();
    if [centre.len(), spread.len()] != [width; 2] || columns.iter().any(|&column| column >= width) {
        return Err(PyValueError::new_err("expected one value for each column"));
    }
    let rest = Dependences { combinations: combinations.as_ref(), centre, spread };
    Ok(limits::unfixed(&rest, columns, &earlier, intercept))
}
