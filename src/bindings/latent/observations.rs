//! Python's `Observations`, and the summary of their columns.

use numpy::ndarray::Array2;
use numpy::prelude::*;
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::bindings::arrays::{Array, PredictorArrays, Table, Vector, column_of, expect};
use crate::bindings::run::run;
use crate::bindings::source::{decode, encode};
use crate::latent::{ColumnSummary, Observations};
use crate::numeric::packed_index;

#[derive(FromPyObject)]
pub struct ObservationArrays<'py> {
    x: PredictorArrays<'py>,
    frequencies: Option<Array<'py>>,
    has_gaps: bool,
    lengths: Option<PyReadonlyArray1<'py, usize>>,
    order: Option<PyReadonlyArray1<'py, usize>>,
}

impl ObservationArrays<'_> {
    /// They must have so many columns, and be sequences or not.
    pub fn view(&self, columns: usize, is_ordered: bool) -> PyResult<Observations<'_>> {
        let found = self.any_view()?;
        expect(found.x.columns() == columns && found.x.rows() > 0, "rows of the model's columns")?;
        expect(found.lengths.is_some() == is_ordered, "sequences for a Markov chain alone")?;
        Ok(found)
    }

    fn any_view(&self) -> PyResult<Observations<'_>> {
        let x = self.x.view()?;
        let lengths = self.lengths.as_ref().map(|one| one.as_slice()).transpose()?;
        let order = self.order.as_ref().map(|one| one.as_slice()).transpose()?;
        expect(lengths.is_none_or(|all| all.iter().sum::<usize>() == x.rows()), "all the rows")?;
        expect(order.is_none_or(|all| all.len() == x.rows()), "a place for each row")?;
        let frequencies = column_of(x.rows(), &self.frequencies)?;
        Ok(Observations { x, frequencies, has_gaps: self.has_gaps, lengths, order })
    }
}

#[pyclass(name = "ColumnSummary", module = "credibly._core", frozen)]
pub struct PyColumnSummary(ColumnSummary);

#[pymethods]
impl PyColumnSummary {
    #[new]
    fn new(encoded: &[u8]) -> PyResult<Self> {
        decode(encoded).map(Self)
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyBytes>,) {
        (encode(py, &self.0),)
    }

    fn __add__(&self, other: &Self) -> PyResult<Self> {
        let sizes = |one: &Self| (one.0.counts.len(), one.0.products.len());
        expect(sizes(self) == sizes(other), "summaries of the same columns")?;
        Ok(Self(self.0.clone().merged(&other.0)))
    }

    /// The counts, means, sums of squares, least values and greatest values.
    fn columns<'py>(&self, py: Python<'py>) -> [Vector<'py>; 5] {
        let ColumnSummary { counts, means, squares, lowest, highest, .. } = &self.0;
        [counts, means, squares, lowest, highest].map(|values| PyArray1::from_slice(py, values))
    }

    fn products<'py>(&self, py: Python<'py>) -> Option<Table<'py>> {
        let (size, packed) = (self.0.counts.len(), &self.0.products);
        let entry = |(i, j): (usize, usize)| packed[packed_index(i.max(j), i.min(j))];
        (!packed.is_empty()).then(|| Array2::from_shape_fn((size, size), entry).into_pyarray(py))
    }
}

#[pyfunction]
pub fn summarise_observations(
    observations: ObservationArrays<'_>,
    wants_products: bool,
    execution: Bound<'_, PyAny>,
) -> PyResult<PyColumnSummary> {
    let rows = observations.any_view()?;
    let each = 30 + if wants_products { rows.x.columns() } else { 0 };
    let cost = rows.x.rows() * rows.x.columns() * each;
    run(&execution, cost, |job| ColumnSummary::of(&rows, wants_products, job)).map(PyColumnSummary)
}
