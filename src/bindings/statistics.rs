//! Sufficient statistics and their least-squares solution.

use numpy::{PyArray1, PyArray2, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{
    RowArrays, Table, Vector, doubles_from_numpy, doubles_to_numpy, line_from_numpy,
    matrix_to_numpy,
};
use super::run::run;
use crate::numeric::{Double, Triangle};
use crate::statistics::{self, Solution, Statistics, Totals};

/// Count, the two parts of the weight, and the sum of the weights' logarithms.
type PackedTotals = (u64, f64, f64, f64);

#[pyclass(name = "Statistics", module = "credibly._core", frozen)]
pub struct PyStatistics(pub Statistics);

impl PyStatistics {
    fn check_columns(&self, columns: &[usize]) -> PyResult<()> {
        if columns.iter().any(|&column| column >= self.0.predictors()) {
            return Err(PyValueError::new_err("no such column"));
        }
        Ok(())
    }
}

#[pymethods]
impl PyStatistics {
    /// Rebuilds what `__getnewargs__` gave.
    #[new]
    fn new(
        totals: PackedTotals,
        anchor: Vec<f64>,
        scale: Vec<f64>,
        mean: PyReadonlyArray2<'_, f64>,
        gram: PyReadonlyArray2<'_, f64>,
    ) -> PyResult<Self> {
        let (count, hi, lo, log_weight) = totals;
        let totals = Totals { count, weight: Double { hi, lo }, log_weight };
        let (mean, size) = (doubles_from_numpy(&mean)?, anchor.len() + 1);
        Triangle::from_packed(size, doubles_from_numpy(&gram)?)
            .filter(|_| mean.len() == size && scale.len() == size)
            .map(|gram| Self(Statistics { totals, anchor, mean, scale, gram }))
            .ok_or_else(|| PyValueError::new_err("the parts of the statistics differ in size"))
    }

    fn __getnewargs__<'py>(
        &self,
        py: Python<'py>,
    ) -> (PackedTotals, &[f64], &[f64], Table<'py>, Table<'py>) {
        let Statistics { totals, anchor, mean, scale, gram } = &self.0;
        let totals = (totals.count, totals.weight.hi, totals.weight.lo, totals.log_weight);
        (totals, anchor, scale, doubles_to_numpy(py, mean), doubles_to_numpy(py, gram.packed()))
    }

    #[getter]
    fn count(&self) -> u64 {
        self.0.totals.count
    }

    #[getter]
    fn weight(&self) -> f64 {
        self.0.totals.weight.hi
    }

    #[getter]
    fn log_weight(&self) -> f64 {
        self.0.totals.log_weight
    }

    #[getter]
    fn means<'py>(&self, py: Python<'py>) -> Table<'py> {
        doubles_to_numpy(py, &self.0.means())
    }

    #[getter]
    fn norms<'py>(&self, py: Python<'py>) -> Vector<'py> {
        PyArray1::from_vec(py, self.0.norms())
    }

    fn residual_norm(&self, line: PyReadonlyArray2<'_, f64>) -> PyResult<f64> {
        Ok(self.0.residual_norm(&line_from_numpy(&line, self.0.predictors())?))
    }

    fn reordered(&self, columns: Vec<Option<usize>>) -> PyResult<Self> {
        self.check_columns(&columns.iter().flatten().copied().collect::<Vec<_>>())?;
        Ok(Self(self.0.reordered(&columns)))
    }

    /// The same sums as those of `count` rows, for a table whose rows stand for several each.
    fn recounted(&self, count: u64, log_weight: f64) -> Self {
        let totals = Totals { count, log_weight, ..self.0.totals };
        Self(Statistics { totals, ..self.0.clone() })
    }

    fn merge(&self, py: Python<'_>, other: &Self) -> PyResult<Self> {
        if self.0.predictors() != other.0.predictors() {
            return Err(PyValueError::new_err("the statistics differ in their columns"));
        }
        Ok(Self(py.detach(|| self.0.merge(&other.0))))
    }

    fn solve(
        &self,
        columns: Vec<usize>,
        intercept: bool,
        execution: Bound<'_, PyAny>,
    ) -> PyResult<PySolution> {
        self.check_columns(&columns)?;
        let cost = columns.len().pow(3);
        let solution = run(&execution, cost, |job| self.0.solve(&columns, intercept, job))?;
        Ok(PySolution::new(execution.py(), solution))
    }
}

/// See [`Solution`]. `line` is the constant and then the coefficients, in double-double.
#[pyclass(name = "Solution", module = "credibly._core", frozen, get_all)]
pub struct PySolution {
    line: Py<PyArray2<f64>>,
    finite: bool,
    kept: Vec<usize>,
    factor: Py<PyArray2<f64>>,
    root: Py<PyArray2<f64>>,
    dependencies: Py<PyArray2<f64>>,
    unit_errors: Py<PyArray1<f64>>,
    effects: Py<PyArray1<f64>>,
    residual_norm: f64,
    rounding_norm: f64,
}

impl PySolution {
    fn new(py: Python<'_>, solution: Solution) -> Self {
        let line = [&[solution.line.constant], &solution.line.coef[..]].concat();
        let finite = solution.is_finite();
        Self {
            finite,
            line: doubles_to_numpy(py, &line).unbind(),
            kept: solution.kept,
            factor: matrix_to_numpy(py, solution.factor.as_ref()).unbind(),
            root: matrix_to_numpy(py, solution.root.as_ref()).unbind(),
            dependencies: matrix_to_numpy(py, solution.dependencies.as_ref()).unbind(),
            unit_errors: PyArray1::from_vec(py, solution.unit_errors).unbind(),
            effects: PyArray1::from_vec(py, solution.effects).unbind(),
            residual_norm: solution.residual_norm,
            rounding_norm: solution.rounding_norm,
        }
    }
}

/// The statistics of the rows, their fit, their fingerprint, and the refinement that they took.
#[pyfunction]
pub fn accumulate(
    rows: RowArrays<'_>,
    intercept: bool,
    execution: Bound<'_, PyAny>,
) -> PyResult<(PyStatistics, PySolution, u64, (bool, usize))> {
    let rows = rows.view()?;
    let cost = (rows.count() + rows.predictors()) * (rows.predictors() + 4).pow(2);
    let found = run(&execution, cost, |job| statistics::accumulate(&rows, intercept, job))?;
    let refinement = (found.refinement.double_products, found.refinement.refinements);
    Ok((
        PyStatistics(found.statistics),
        PySolution::new(execution.py(), found.solution),
        found.fingerprint.0,
        refinement,
    ))
}
