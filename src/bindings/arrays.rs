//! Views of NumPy arrays, and the plain passes over them.

use faer::{Mat, MatRef};
use numpy::ndarray::Array2;
use numpy::prelude::*;
use numpy::{PyArray1, PyArray2, PyArray3, PyArrayDyn, PyReadonlyArray2, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

pub use super::predictors::PredictorArrays;
use super::run::run;
use crate::data::{self, Element, Linear, Matrix, Predictors, Rows};
use crate::error::Result;
use crate::numeric::{Double, by_tiles};
use crate::runtime::Job;

pub type Array<'py> = Bound<'py, PyUntypedArray>;
pub type Vector<'py> = Bound<'py, PyArray1<f64>>;
pub type Table<'py> = Bound<'py, PyArray2<f64>>;
pub type Cube<'py> = Bound<'py, PyArray3<f64>>;

pub fn expect(holds: bool, what: &'static str) -> PyResult<()> {
    if holds { Ok(()) } else { Err(PyValueError::new_err(format!("expected {what}"))) }
}

/// A view of a 1-D or 2-D array. The numpy crate's own views need aligned, whole-element strides.
pub(super) fn view<'a>(array: &'a Array<'_>) -> PyResult<Matrix<'a>> {
    // SAFETY: the array is borrowed for as long as the view lasts.
    unsafe { unbound_view(array) }
}

/// # Safety
/// The caller must hold a reference to `array` for all of `'a`.
pub(super) unsafe fn unbound_view<'a>(array: &Array<'_>) -> PyResult<Matrix<'a>> {
    let (start, element) = if let Ok(array) = array.cast::<PyArrayDyn<f64>>() {
        (array.data().cast(), Element::F64)
    } else if let Ok(array) = array.cast::<PyArrayDyn<f32>>() {
        (array.data().cast(), Element::F32)
    } else if let Ok(array) = array.cast::<PyArrayDyn<i64>>() {
        (array.data().cast(), Element::I64)
    } else if let Ok(array) = array.cast::<PyArrayDyn<i32>>() {
        (array.data().cast(), Element::Code)
    } else {
        (array.cast::<PyArrayDyn<bool>>()?.data().cast(), Element::Bool)
    };
    let (shape, strides) = match (array.shape(), array.strides()) {
        (&[rows], &[stride]) => ([rows, 1], [stride, 0]),
        (&[rows, columns], &[down, across]) => ([rows, columns], [down, across]),
        _ => return Err(PyValueError::new_err("expected one or two dimensions")),
    };
    // SAFETY: NumPy guarantees that this shape and these strides address the array's elements,
    // and the caller's reference keeps its buffer alive. As with NumPy's own routines, a thread
    // that writes meanwhile changes the values read, and no address is derived from a value.
    Ok(unsafe { Matrix::from_raw(start, shape, strides, element) })
}

/// A view of one column that must have so many rows.
fn column_beside<'a>(rows: usize, array: &'a Array<'_>) -> PyResult<Matrix<'a>> {
    let column = view(array)?;
    if (column.rows(), column.columns()) != (rows, 1) {
        return Err(PyValueError::new_err("expected one value for each row"));
    }
    Ok(column)
}

pub fn column_of<'a>(rows: usize, array: &'a Option<Array<'_>>) -> PyResult<Option<Matrix<'a>>> {
    array.as_ref().map(|array| column_beside(rows, array)).transpose()
}

/// The arrays of Python's `Rows`.
#[derive(FromPyObject)]
pub struct RowArrays<'py> {
    x: PredictorArrays<'py>,
    y: Array<'py>,
    weights: Option<Array<'py>>,
    offset: Option<Array<'py>>,
    trials: Option<Array<'py>>,
    censoring: Option<Array<'py>>,
    frequencies: Option<Array<'py>>,
}

impl RowArrays<'_> {
    pub fn view(&self) -> PyResult<Rows<'_>> {
        let x = self.x.view()?;
        Ok(Rows {
            x,
            y: column_beside(x.rows(), &self.y)?,
            weights: column_of(x.rows(), &self.weights)?,
            offset: column_of(x.rows(), &self.offset)?,
            trials: column_of(x.rows(), &self.trials)?.or(column_of(x.rows(), &self.censoring)?),
            frequencies: column_of(x.rows(), &self.frequencies)?,
        })
    }
}

pub fn matrix_to_numpy<'py>(py: Python<'py>, matrix: MatRef<'_, f64>) -> Table<'py> {
    let mut array = Array2::zeros(matrix.shape());
    by_tiles(matrix.shape(), |i, j| array[(i, j)] = matrix[(i, j)]);
    array.into_pyarray(py)
}

pub fn matrix_from_numpy(array: &PyReadonlyArray2<'_, f64>) -> Mat<f64> {
    let array = array.as_array();
    Mat::from_fn(array.nrows(), array.ncols(), |i, j| array[(i, j)])
}

/// Double-double numbers cross to Python as rows of two.
pub fn doubles_to_numpy<'py>(py: Python<'py>, values: &[Double]) -> Table<'py> {
    let parts = bytemuck::cast_slice(values).to_vec();
    Array2::from_shape_vec((values.len(), 2), parts).expect("two parts a number").into_pyarray(py)
}

pub fn doubles_from_numpy(array: &PyReadonlyArray2<'_, f64>) -> PyResult<Vec<Double>> {
    let array = array.as_array();
    if array.ncols() != 2 {
        return Err(PyValueError::new_err("expected rows of two"));
    }
    Ok(array.rows().into_iter().map(|row| Double { hi: row[0], lo: row[1] }).collect())
}

pub fn coefficients_to_numpy<'py>(py: Python<'py>, coefficients: &Linear) -> Table<'py> {
    doubles_to_numpy(py, &[&[coefficients.constant], &coefficients.coef[..]].concat())
}

/// A constant and then a coefficient for each of `columns`.
pub fn coefficients_from_numpy(
    coefficients: &PyReadonlyArray2<'_, f64>,
    columns: usize,
) -> PyResult<Linear> {
    let mut coef = doubles_from_numpy(coefficients)?;
    if coef.len() != columns + 1 {
        return Err(PyValueError::new_err("expected a constant and one coefficient a column"));
    }
    Ok(Linear { constant: coef.remove(0), coef })
}

/// A new array with a value for each row of `x`, which `write` fills without the GIL.
pub fn for_each_row<'py>(
    x: &Predictors<'_>,
    execution: &Bound<'py, PyAny>,
    row_cost: usize,
    write: impl FnOnce(&mut [f64], &Job) -> Result<()> + Send,
) -> PyResult<Vector<'py>> {
    let output = PyArray1::zeros(execution.py(), x.rows(), false);
    let mut writable = output.readwrite();
    let values = writable.as_slice_mut()?;
    run(execution, row_cost * x.rows(), |job| write(values, job))?;
    Ok(output)
}

/// `line[0] + x line[1:] + offset - response`, rounded once.
#[pyfunction]
pub fn evaluate_linear<'py>(
    coefficients: PyReadonlyArray2<'py, f64>,
    x: PredictorArrays<'py>,
    offset: Option<Array<'py>>,
    response: Option<Array<'py>>,
    execution: Bound<'py, PyAny>,
) -> PyResult<Vector<'py>> {
    let x = x.view()?;
    let (offset, response) = (column_of(x.rows(), &offset)?, column_of(x.rows(), &response)?);
    let coefficients = coefficients_from_numpy(&coefficients, x.columns())?;
    for_each_row(&x, &execution, 8 * (x.cost() + 1), |values, job| {
        coefficients.evaluate(&x, offset, response, values, job)
    })
}

/// See [`data::row_norms`].
#[pyfunction]
pub fn row_norms<'py>(
    root: PyReadonlyArray2<'py, f64>,
    origin: Vec<f64>,
    x: PredictorArrays<'py>,
    execution: Bound<'py, PyAny>,
) -> PyResult<Vector<'py>> {
    let (x, root) = (x.view()?, matrix_from_numpy(&root));
    if origin.len() != x.columns() || !matches!(root.nrows().checked_sub(x.columns()), Some(0 | 1))
    {
        return Err(PyValueError::new_err("expected any level and one coefficient a column"));
    }
    for_each_row(&x, &execution, root.nrows() * root.ncols(), |norms, job| {
        data::row_norms(root.as_ref(), &origin, &x, norms, job)
    })
}

/// The hash that `accumulate` gives for the same rows.
#[pyfunction]
pub fn fingerprint(rows: RowArrays<'_>, execution: Bound<'_, PyAny>) -> PyResult<u64> {
    let rows = rows.view()?;
    let cost = 4 * rows.count() * (rows.x.cost() + 1);
    Ok(run(&execution, cost, |job| data::fingerprint(&rows, job))?.0)
}

/// The line whose value at `origin` is the sum of `level`.
#[pyfunction]
pub fn coefficients_through(
    py: Python<'_>,
    level: (f64, f64),
    origin: Vec<f64>,
    coef: Vec<f64>,
) -> Table<'_> {
    coefficients_to_numpy(py, &Linear::through(Double { hi: level.0, lo: level.1 }, &origin, &coef))
}

/// The vector `exp`, `ln` and `ln_1p` of each value, for tests to hold against exact ones.
#[pyfunction]
pub fn elementary(values: Vec<f64>) -> Vec<[f64; 3]> {
    values.into_iter().map(crate::numeric::exp_and_logs).collect()
}
