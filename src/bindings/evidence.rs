//! The search for the linear model's most probable prior.

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::arrays::{Array, Vector};
use super::conjugate::{observed, require, values_of, with_rows};
use super::run::run;
use super::source::{decode, encode};
use super::statistics::{PySolution, PyStatistics};
use crate::conjugate::Evidence;

/// See [`Evidence`].
#[pyclass(name = "Evidence", module = "credibly._core", frozen)]
pub struct PyEvidence {
    evidence: Evidence,
    execution: Py<PyAny>,
}

#[pymethods]
impl PyEvidence {
    /// Rebuilds what `__getnewargs__` gave.
    #[new]
    fn new(state: &[u8], execution: Py<PyAny>) -> PyResult<Self> {
        Ok(Self { evidence: decode(state)?, execution })
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyBytes>, &Py<PyAny>) {
        (encode(py, &self.evidence), &self.execution)
    }

    /// `data` is Python's `Summarised`.
    #[staticmethod]
    fn of(data: Bound<'_, PyAny>, intercept: bool, execution: Bound<'_, PyAny>) -> PyResult<Self> {
        let statistics: Bound<'_, PyStatistics> =
            data.getattr("statistics")?.getattr("sums")?.extract()?;
        let fit: Option<Bound<'_, PySolution>> = data.getattr("solution")?.extract()?;
        let cost = statistics.get().cost();
        let (statistics, fit) = (&statistics.get().0, fit.as_ref().map(|fit| &fit.get().0));
        let width = statistics.predictors();
        require(fit.is_none_or(|fit| fit.factor.ncols() == width))?;
        let evidence = run(&execution, cost, |job| match fit {
            _ if statistics.gram.wide().is_some() => Evidence::thin(statistics, intercept, job),
            Some(fit) => Evidence::new(statistics, fit, intercept, job),
            None => {
                Evidence::new(statistics, &statistics.solve_all(intercept, job)?, intercept, job)
            }
        })?;
        Ok(Self { evidence, execution: execution.unbind() })
    }

    /// The prior's scale, sigma, and whether the evidence is as high with no effect and with no noise.
    fn maximum(&self, py: Python<'_>, intercept_scale: f64) -> PyResult<(f64, f64, bool, bool)> {
        let found = py.detach(|| self.evidence.maximum(intercept_scale))?;
        Ok((found.scale, found.sigma, found.at_ends[0], found.at_ends[1]))
    }

    fn log_occam_factor(&self, py: Python<'_>, scale: f64, sigma: f64) -> PyResult<f64> {
        Ok(py.detach(|| self.evidence.log_occam_factor(scale, sigma))?)
    }

    fn leave_out<'py>(&self, rows: Bound<'py, PyAny>, y: Array<'py>) -> PyResult<Vector<'py>> {
        let py = y.py();
        with_rows(&observed(&rows)?, self.evidence.origin(), |rows| {
            let mut values = values_of(rows.x.rows(), &Some(y))?;
            let cost = values.len() * (rows.x.columns() + 40) * (rows.x.columns() + 200);
            run(self.execution.bind(py), cost, |job| {
                self.evidence.leave_out(rows, &mut values, job)
            })?;
            Ok(PyArray1::from_vec(py, values))
        })
    }
}
