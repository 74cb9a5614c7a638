//! Leverage and robust errors, and the check of new rows against aliased columns.

use numpy::{PyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{
    PredictorArrays, RowArrays, Table, Vector, coefficients_from_numpy, matrix_from_numpy,
    matrix_to_numpy,
};
use super::dataset::with_dataset;
use super::run::run;
use super::source::decode;
use super::statistics::PyStatistics;
use crate::aliasing::Dependences;
use crate::robust::{self, Correction, Derivatives, Whitening};

/// Python's `Whitening`, for rows of so many `columns`.
fn read_whitening(object: &Bound<'_, PyAny>, columns: usize) -> PyResult<Whitening> {
    let coordinates = object.getattr("coordinates")?;
    let intercept = coordinates.getattr("intercept")?.is_truthy()?;
    let origin: Vec<f64> = coordinates.getattr("origin")?.extract()?;
    let root = matrix_from_numpy(&object.getattr("root")?.extract()?);
    if origin.len() != columns || root.nrows() != usize::from(intercept) + columns {
        return Err(PyValueError::new_err("expected a row of the root for each parameter"));
    }
    Ok(Whitening { intercept, origin, root })
}

/// The origin and the root of [`Whitening::of_solution`].
#[pyfunction]
pub fn whitening<'py>(
    sums: &PyStatistics,
    root: PyReadonlyArray2<'py, f64>,
    intercept: bool,
) -> PyResult<(Vector<'py>, Table<'py>)> {
    let (py, root) = (root.py(), matrix_from_numpy(&root));
    if root.nrows() != sums.0.predictors() {
        return Err(PyValueError::new_err("expected a row of the root for each column"));
    }
    let found = Whitening::of_solution(&sums.0, root.as_ref(), intercept);
    Ok((PyArray1::from_vec(py, found.origin), matrix_to_numpy(py, found.root.as_ref())))
}

/// The diagonal of the hat matrix of least squares.
#[pyfunction]
pub fn leverage<'py>(whitening: Bound<'py, PyAny>, rows: RowArrays<'py>) -> PyResult<Vector<'py>> {
    let (rows, execution) = (rows.view()?, whitening.getattr("execution")?);
    let whitening = read_whitening(&whitening, rows.predictors())?;
    let found = run(&execution, rows.count() * (rows.predictors() + 1).pow(2), |job| {
        whitening.leverage(&rows, |row| rows.single_weight(row), job)
    })?;
    Ok(PyArray1::from_vec(execution.py(), found))
}

pub fn correction_named(name: &str) -> PyResult<Correction> {
    Ok(match name {
        "HC0" => Correction::Hc0,
        "HC1" => Correction::Hc1,
        "HC2" => Correction::Hc2,
        "HC3" => Correction::Hc3,
        _ => return Err(PyValueError::new_err("no such correction")),
    })
}

/// Python's `Estimate`.
#[derive(FromPyObject)]
pub enum Estimate<'py> {
    Line(PyReadonlyArray2<'py, f64>),
    Point(Vec<u8>, PyReadonlyArray2<'py, f64>),
}

/// The fields of a [`robust::Sandwich`]. Its `kind` is the correction's name, and the lags.
#[pyfunction]
pub fn sandwich<'py>(
    whitening: Bound<'py, PyAny>,
    rows: Bound<'py, PyAny>,
    sums: &PyStatistics,
    estimate: Estimate<'py>,
    kind: (String, usize),
    classical: f64,
) -> PyResult<(Table<'py>, Option<usize>, Vec<usize>)> {
    let (columns, execution) = (sums.0.predictors(), whitening.getattr("execution")?);
    let whitening = read_whitening(&whitening, columns)?;
    let derivatives = match estimate {
        Estimate::Line(coefficients) => {
            Derivatives::Squares(coefficients_from_numpy(&coefficients, columns)?)
        }
        Estimate::Point(encoded, root) => {
            let (kind, units, point) = decode(&encoded)?;
            Derivatives::Likelihood { kind, units, point, auxiliary_root: matrix_from_numpy(&root) }
        }
    };
    let correction = (correction_named(&kind.0)?, kind.1);
    let found = with_dataset(&rows, &execution, |dataset, job| {
        robust::sandwich(whitening, derivatives, correction, classical, dataset, &sums.0, job)
    })?;
    Ok((matrix_to_numpy(rows.py(), found.whitened_root.as_ref()), found.clusters, found.unknown))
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
