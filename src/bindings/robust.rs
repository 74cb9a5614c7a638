//! The passes behind robust errors, and the check of new rows against aliased columns.

use faer::MatRef;
use numpy::prelude::*;
use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{PredictorArrays, Table, matrix_from_numpy, matrix_to_numpy};
use super::run::run;
use crate::aliasing::Dependences;
use crate::robust::Scores;

/// The products of the whitened [`Scores`] or, given each row's cluster and their number, the
/// clusters' totals. `auxiliary` is in C order.
#[pyfunction]
pub fn sum_scores<'py>(
    x: PredictorArrays<'py>,
    origin: Vec<f64>,
    multiples: PyReadonlyArray1<'py, f64>,
    auxiliary: PyReadonlyArray2<'py, f64>,
    root: PyReadonlyArray2<'py, f64>,
    clusters: Option<(PyReadonlyArray1<'py, usize>, usize)>,
    execution: Bound<'py, PyAny>,
) -> PyResult<Table<'py>> {
    let (x, multiples, root) = (x.view()?, multiples.as_slice()?, matrix_from_numpy(&root));
    let clusters = match &clusters {
        Some((codes, count)) => Some((codes.as_slice()?, *count)),
        None => None,
    };
    let (rows, others) = auxiliary.as_array().dim();
    let constants = root.nrows().checked_sub(x.columns() + others);
    let fits = |(codes, count): (&[usize], usize)| {
        codes.len() == rows && codes.iter().all(|&code| code < count)
    };
    if [x.rows(), multiples.len()] != [rows; 2]
        || origin.len() != x.columns()
        || !auxiliary.is_c_contiguous()
        || !matches!(constants, Some(0 | 1))
        || !clusters.is_none_or(fits)
    {
        return Err(PyValueError::new_err("the scores do not fit the rows"));
    }
    let auxiliary = MatRef::from_row_major_slice(auxiliary.as_slice()?, rows, others);
    let intercept = constants == Some(1);
    let scores =
        Scores { x, origin: &origin, intercept, multiples, auxiliary, root: root.as_ref() };
    let sums = run(&execution, rows * (root.nrows() + 4).pow(2), |job| match clusters {
        Some((codes, count)) => scores.totals(codes, count, job),
        None => scores.products(job),
    })?;
    Ok(matrix_to_numpy(execution.py(), sums.as_ref()))
}

/// Whether each row of `x` breaks one of the [`Dependences`].
#[pyfunction]
pub fn broken_rows<'py>(
    combinations: PyReadonlyArray2<'py, f64>,
    centre: Vec<f64>,
    spread: Vec<f64>,
    x: PredictorArrays<'py>,
    execution: Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyArray1<bool>>> {
    let (x, combinations) = (x.view()?, matrix_from_numpy(&combinations));
    if [combinations.ncols(), centre.len(), spread.len()] != [x.columns(); 3] {
        return Err(PyValueError::new_err("expected one value for each column"));
    }
    let dependences =
        Dependences { combinations: combinations.as_ref(), centre: &centre, spread: &spread };
    let (mut broken, cost) =
        (vec![false; x.rows()], x.rows() * x.columns() * (4 + combinations.nrows()));
    run(&execution, cost, |job| dependences.mark_broken(&x, &mut broken, job))?;
    Ok(PyArray1::from_vec(execution.py(), broken))
}
