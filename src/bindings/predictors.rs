//! Predictors in each of Python's forms: an array, `Columns`, `Coded` or `Sparse`.

use numpy::ndarray::{ArrayView1, Axis};
use numpy::prelude::*;
use numpy::{PyArray1, PyReadonlyArray1, PyReadwriteArray2, PyUntypedArray};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;

use super::arrays::{Array, Vector, unbound_view, view};
use super::run::run;
use crate::data::{
    self, Coded, Codes, Columns, Compressed, DesignBlock, Indicators, Indices, Matrix, Predictors,
};
use crate::runtime::{BLOCK_ROWS, blocks};

pub struct PredictorArrays<'py> {
    form: Form<'py>,
    /// What the form's views point into. Only [`Self::view`] lends those out.
    _arrays: Vec<Array<'py>>,
}

enum Form<'py> {
    Array(Array<'py>),
    Frame(Columns<'py>),
    Coded(Coded<'py>),
    Compressed(Compressed<'py>),
}

fn malformed() -> PyErr {
    PyValueError::new_err("the parts of the predictors do not go together")
}

/// Keeps each array that it gives a view of.
struct Keeper<'py>(Vec<Array<'py>>);

impl<'py> Keeper<'py> {
    fn column(&mut self, array: Array<'py>) -> PyResult<Matrix<'py>> {
        // SAFETY: the array is kept, and goes beside the view into `PredictorArrays`.
        let column = unsafe { unbound_view(&array) }?;
        self.0.push(array);
        (column.columns() == 1).then_some(column).ok_or_else(malformed)
    }

    fn slice<T: numpy::Element>(&mut self, value: &Bound<'py, PyAny>) -> PyResult<&'py [T]> {
        let array = value.cast::<PyArray1<T>>()?;
        // SAFETY: nothing here writes to the array, and it is kept as above. Every index that
        // comes from it is checked where it is used, in case another thread writes meanwhile.
        let slice = unsafe { &*std::ptr::from_ref(array.as_slice()?) };
        self.0.push(array.as_untyped().clone());
        Ok(slice)
    }

    fn indices(&mut self, value: &Bound<'py, PyAny>) -> PyResult<Indices<'py>> {
        match value.is_instance_of::<PyArray1<i32>>() {
            true => self.slice(value).map(Indices::I32),
            false => self.slice(value).map(Indices::I64),
        }
    }

    /// `None` for no columns.
    fn columns(&mut self, chunks: Vec<Vec<Array<'py>>>) -> PyResult<Option<Columns<'py>>> {
        let views =
            chunks.into_iter().map(|own| own.into_iter().map(|one| self.column(one)).collect());
        let views = views.collect::<PyResult<Vec<Vec<_>>>>()?;
        (!views.is_empty()).then(|| Columns::new(&views).ok_or_else(malformed)).transpose()
    }

    fn coded(&mut self, value: &Bound<'py, PyAny>) -> PyResult<Coded<'py>> {
        type Factor<'py> = (Bound<'py, PyAny>, u32, Option<u32>, u32);
        let dense = self.columns(value.getattr("dense")?.extract()?)?;
        let mut groups = Vec::new();
        for group in value.getattr("groups")?.try_iter()? {
            let (first, own, multiplier): (u32, Vec<Factor<'py>>, Option<Array<'py>>) =
                group?.extract()?;
            let mut factors = Vec::new();
            for (codes, levels, baseline, stride) in own {
                let baseline = baseline.unwrap_or(levels);
                factors.push(Codes { codes: self.slice(&codes)?, levels, baseline, stride });
            }
            let multiplier = multiplier.map(|array| self.column(array)).transpose()?;
            groups.push(Indicators { first, factors, multiplier });
        }
        let (shape, at) =
            (value.getattr("shape")?.extract()?, value.getattr("dense_at")?.extract()?);
        Coded::new(shape, dense, at, groups).ok_or_else(malformed)
    }

    fn compressed(&mut self, value: &Bound<'py, PyAny>) -> PyResult<Compressed<'py>> {
        Ok(Compressed {
            shape: value.getattr("shape")?.extract()?,
            by_rows: value.getattr("by_rows")?.extract()?,
            starts: self.indices(&value.getattr("indptr")?)?,
            indices: self.indices(&value.getattr("indices")?)?,
            values: self.column(value.getattr("data")?.extract()?)?,
        })
    }
}

impl<'py> FromPyObject<'_, 'py> for PredictorArrays<'py> {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (py, mut keeper) = (value.py(), Keeper(Vec::new()));
        let form = if let Ok(array) = value.cast::<PyUntypedArray>() {
            Form::Array(array.to_owned())
        } else if let Some(chunks) = value.getattr_opt(intern!(py, "chunks"))? {
            Form::Frame(keeper.columns(chunks.extract()?)?.ok_or_else(malformed)?)
        } else if value.hasattr(intern!(py, "groups"))? {
            Form::Coded(keeper.coded(&value)?)
        } else {
            Form::Compressed(keeper.compressed(&value)?)
        };
        Ok(Self { form, _arrays: keeper.0 })
    }
}

impl PredictorArrays<'_> {
    pub fn view(&self) -> PyResult<Predictors<'_>> {
        Ok(match &self.form {
            Form::Array(array) => Predictors::Array(view(array)?),
            Form::Frame(columns) => Predictors::Frame(columns),
            Form::Coded(coded) => Predictors::Coded(coded),
            Form::Compressed(matrix) => Predictors::Compressed(*matrix),
        })
    }
}

/// Whether a sparse matrix has sorted indices and no repeats. It fails if it is malformed.
#[pyfunction]
pub fn check_sparse(py: Python<'_>, x: PredictorArrays<'_>) -> PyResult<bool> {
    let Predictors::Compressed(matrix) = x.view()? else { return Err(malformed()) };
    py.detach(|| matrix.check()).map_err(PyValueError::new_err)
}

fn checked_rows(x: &Predictors<'_>, rows: &PyReadonlyArray1<'_, isize>) -> PyResult<Vec<usize>> {
    let rows: Vec<usize> = rows.as_array().iter().map(|&row| row as usize).collect();
    rows.iter().all(|&row| row < x.rows()).then_some(rows).ok_or_else(malformed)
}

/// Writes some `rows`, or all of them, with their zeros.
#[pyfunction]
pub fn fill_dense(
    py: Python<'_>,
    x: PredictorArrays<'_>,
    rows: Option<PyReadonlyArray1<'_, isize>>,
    mut output: PyReadwriteArray2<'_, f64>,
) -> PyResult<()> {
    let (x, mut output) = (x.view()?, output.as_array_mut());
    let rows = rows.map(|rows| checked_rows(&x, &rows)).transpose()?;
    let count = rows.as_ref().map_or(x.rows(), Vec::len);
    if output.dim() != (count, x.columns()) {
        return Err(malformed());
    }
    py.detach(|| {
        let zeros = vec![0.0; x.columns()];
        let mut block = DesignBlock::whole(x, &zeros, count.min(BLOCK_ROWS), 0);
        for (range, mut part) in
            blocks(0..count).zip(output.axis_chunks_iter_mut(Axis(0), BLOCK_ROWS))
        {
            match &rows {
                Some(rows) => block.gather(&rows[range.clone()]),
                None => block.read(range.clone()),
            }
            for (j, mut column) in part.columns_mut().into_iter().enumerate() {
                column.assign(&ArrayView1::from(&block.panel.column(j)[..range.len()]));
            }
        }
    });
    Ok(())
}

type CompressedArrays<'py> = (Vector<'py>, Bound<'py, PyArray1<i32>>, Bound<'py, PyArray1<i64>>);

/// The data, indices and indptr of some `rows`.
#[pyfunction]
pub fn compress_rows<'py>(
    py: Python<'py>,
    x: PredictorArrays<'py>,
    rows: PyReadonlyArray1<'py, isize>,
) -> PyResult<CompressedArrays<'py>> {
    let x = x.view()?;
    let rows = checked_rows(&x, &rows)?;
    let found = py.detach(|| x.compress(&rows));
    Ok((
        found.values.into_pyarray(py),
        found.indices.into_pyarray(py),
        found.starts.into_pyarray(py),
    ))
}

/// See [`data::mark_faults`].
#[pyfunction]
pub fn faulty_rows<'py>(
    x: PredictorArrays<'py>,
    infinities: bool,
    execution: Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyArray1<bool>>> {
    let x = x.view()?;
    let mut rows = vec![false; x.rows()];
    run(&execution, 4 * x.rows() * x.cost(), |job| {
        data::mark_faults(&x, infinities, &mut rows, job)
    })?;
    Ok(rows.into_pyarray(execution.py()))
}
