//! Sufficient statistics and their least-squares solution.

use numpy::{PyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::arrays::{
    RowArrays, Table, Vector, coefficients_from_numpy, coefficients_to_numpy, doubles_from_numpy,
    doubles_to_numpy, matrix_from_numpy, matrix_to_numpy,
};
use super::run::run;
use crate::aliasing::Aliasing;
use crate::error::Refusal;
use crate::numeric::{Double, Triangle};
use crate::runtime::Job;
use crate::statistics::{self, Gram, Root, Solution, Statistics, Totals, Wide};

/// Count, the two parts of the weight, and the sum of the weights' logarithms.
type PackedTotals = (u64, f64, f64, f64);

type Parts<'a, 'py> = (PackedTotals, &'a [f64], &'a [f64], Table<'py>, Table<'py>);

#[pyclass(name = "Statistics", module = "credibly._core", frozen)]
pub struct PyStatistics(pub Statistics);

impl PyStatistics {
    fn check_columns(&self, columns: &[usize]) -> PyResult<()> {
        if columns.iter().any(|&column| column >= self.0.predictors()) {
            return Err(PyValueError::new_err("no such column"));
        }
        Ok(())
    }

    /// Of a factorisation.
    pub fn cost(&self) -> usize {
        let width = self.0.predictors();
        self.0.gram.root().map_or(width, |root| root.rows().nrows()).pow(2).saturating_mul(width)
    }

    /// That `fit` may be the one on so many `columns`, and that any `origin` is a row.
    pub fn check_fit(
        &self,
        fit: &PySolution,
        columns: usize,
        origin: Option<&[f64]>,
    ) -> PyResult<()> {
        let is_row = |origin: &[f64]| origin.len() == self.0.predictors();
        if fit.0.factor.ncols() != columns || !origin.is_none_or(is_row) {
            return Err(PyValueError::new_err("the fit is not of these columns"));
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
        let table = gram.as_array();
        let gram = if size > 2 && table.ncols() == size && table.nrows() > 0 {
            let rows = matrix_from_numpy(&gram);
            let root = (rows.nrows() > 1).then(|| Root::rotated(rows.get(1.., ..)));
            Some(Wide { squares: table.row(0).to_vec(), root }.into())
        } else {
            Triangle::from_packed(size, doubles_from_numpy(&gram)?).map(Gram::from)
        };
        gram.filter(|_| mean.len() == size && scale.len() == size)
            .map(|gram| Self(Statistics { totals, anchor, mean, scale, gram }))
            .ok_or_else(|| PyValueError::new_err("the parts of the statistics differ in size"))
    }

    /// A wide form's table has the diagonal, and then the rows of any rotated root.
    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<Parts<'_, 'py>> {
        let Statistics { totals, anchor, mean, scale, gram } = &self.0;
        let totals = (totals.count, totals.weight.hi, totals.weight.lo, totals.log_weight);
        let gram = match gram.wide() {
            None => doubles_to_numpy(py, gram.packed()),
            Some(Wide { squares, root }) => {
                let mut table = faer::RowRef::from_slice(squares).as_mat().to_owned();
                if root.is_some() {
                    let rotated = py.detach(|| self.0.rotated(true, &Job::sequential()))?;
                    table = faer::concat![[table], [rotated.rows()]];
                }
                matrix_to_numpy(py, table.as_ref())
            }
        };
        Ok((totals, anchor, scale, doubles_to_numpy(py, mean), gram))
    }

    /// Whether something smaller stands in for the matrix of columns by columns.
    #[getter]
    fn is_wide(&self) -> bool {
        self.0.gram.wide().is_some()
    }

    /// Otherwise they hold only each column's mean and norm.
    #[getter]
    fn is_sufficient(&self) -> bool {
        self.0.gram.wide().is_none_or(|wide| wide.root.is_some())
    }

    /// Of wide statistics: how many columns are independent, and whether they fit y exactly.
    fn span(&self, intercept: bool, execution: Bound<'_, PyAny>) -> PyResult<(usize, bool)> {
        let root = run(&execution, self.cost(), |job| self.0.rotated(intercept, job))?;
        Ok((root.rank(), root.residual_norm() == 0.0))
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

    fn residual_norm(&self, coefficients: PyReadonlyArray2<'_, f64>) -> PyResult<f64> {
        if !self.is_sufficient() {
            return Err(Refusal::TooWide.into());
        }
        Ok(self.0.residual_norm(&coefficients_from_numpy(&coefficients, self.0.predictors())?))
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

    #[pyo3(signature = (other, execution = None))]
    fn merge(
        &self,
        py: Python<'_>,
        other: &Self,
        execution: Option<Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        if self.0.predictors() != other.0.predictors() {
            return Err(PyValueError::new_err("the statistics differ in their columns"));
        }
        let merge = |job: &Job| self.0.merge_any(&other.0, job);
        Ok(Self(match execution.filter(|_| self.is_wide() || other.is_wide()) {
            Some(execution) => run(&execution, self.0.predictors().pow(2), merge)?,
            None => py.detach(|| merge(&Job::sequential()))?,
        }))
    }

    /// From wide statistics, the fit has coefficients only for `columns`.
    fn solve(
        &self,
        columns: Vec<usize>,
        intercept: bool,
        execution: Bound<'_, PyAny>,
    ) -> PyResult<PySolution> {
        self.check_columns(&columns)?;
        let cost = columns.len().pow(3);
        let solution = run(&execution, cost, |job| {
            if !self.is_wide() {
                return self.0.solve(&columns, intercept, job);
            }
            let own = self.0.reordered(&columns.iter().copied().map(Some).collect::<Vec<_>>());
            own.multiplied_out(job)?.solve_all(intercept, job)
        })?;
        Ok(PySolution(solution))
    }

    /// The fields of the [`Aliasing`], if there is any.
    fn aliasing<'py>(
        &self,
        py: Python<'py>,
        fit: &PySolution,
        columns: Vec<usize>,
        intercept: bool,
        origin: Option<Vec<f64>>,
    ) -> PyResult<Option<Bound<'py, PyTuple>>> {
        self.check_columns(&columns)?;
        self.check_fit(fit, columns.len(), origin.as_deref())?;
        let fields = |Aliasing { columns, combinations, centre, spread }| {
            let [centre, spread] = [centre, spread].map(|one| PyArray1::from_vec(py, one));
            let combinations = matrix_to_numpy(py, combinations.as_ref());
            (PyTuple::new(py, columns)?, combinations, centre, spread).into_pyobject(py)
        };
        let found =
            py.detach(|| Aliasing::of(&self.0, &fit.0, &columns, intercept, origin.as_deref()))?;
        found.map(fields).transpose()
    }
}

/// See [`Solution`].
#[pyclass(name = "Solution", module = "credibly._core", frozen)]
pub struct PySolution(pub Solution);

#[pymethods]
impl PySolution {
    /// The constant and then the coefficients, in double-double.
    #[getter]
    fn coefficients<'py>(&self, py: Python<'py>) -> Table<'py> {
        coefficients_to_numpy(py, &self.0.coefficients)
    }

    #[getter]
    fn finite(&self) -> bool {
        self.0.is_finite()
    }

    #[getter]
    fn kept(&self) -> &[usize] {
        &self.0.kept
    }

    #[getter]
    fn root<'py>(&self, py: Python<'py>) -> Table<'py> {
        matrix_to_numpy(py, self.0.root.as_ref())
    }

    #[getter]
    fn dependencies<'py>(&self, py: Python<'py>) -> Table<'py> {
        matrix_to_numpy(py, self.0.dependencies.as_ref())
    }

    #[getter]
    fn unit_errors<'py>(&self, py: Python<'py>) -> Vector<'py> {
        PyArray1::from_slice(py, &self.0.unit_errors)
    }

    #[getter]
    fn effects<'py>(&self, py: Python<'py>) -> Vector<'py> {
        PyArray1::from_slice(py, &self.0.effects)
    }

    #[getter]
    fn residual_norm(&self) -> f64 {
        self.0.residual_norm
    }

    #[getter]
    fn rounding_norm(&self) -> f64 {
        self.0.rounding_norm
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
        PySolution(found.solution),
        found.fingerprint.0,
        refinement,
    ))
}
