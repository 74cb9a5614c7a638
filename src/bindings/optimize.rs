//! Newton's method and gradient descent on a model.

use faer::Mat;
use numpy::{PyArray1, PyArray2};
use pyo3::prelude::*;

use super::arrays::{RowArrays, matrix_to_numpy};
use super::model::Problem;
use super::partitioned::AnyRows;
use super::run::run;
use crate::optimize::{self, Curvature, Descent, Outcome, Status};

/// See [`Outcome`]. Everything is in the user's units but the auxiliaries' rows of `root`, which
/// describe their logarithms.
#[pyclass(name = "Outcome", module = "credibly._core", frozen, get_all)]
pub struct PyOutcome {
    status: &'static str,
    values: Py<PyArray1<f64>>,
    history: Py<PyArray1<f64>>,
    path: Py<PyArray2<f64>>,
    step: Py<PyArray1<f64>>,
    distance: f64,
    /// Times its transpose, the inverse Hessian, with zeros for the parameters that are held.
    root: Option<Py<PyArray2<f64>>>,
}

impl PyOutcome {
    fn new(py: Python<'_>, problem: &Problem<'_>, outcome: Outcome) -> Self {
        let size = outcome.point.len();
        let unit = |j: usize| {
            if problem.parameters[j].logarithmic { 1.0 } else { problem.parameters[j].unit }
        };
        let root = outcome.curvature.map(|Curvature { free, factor }| {
            let mut root = Mat::zeros(size, free.len());
            for (k, &j) in free.iter().enumerate() {
                (k..free.len()).for_each(|i| root[(j, i)] = factor.inverse[(i, k)] * unit(j));
            }
            matrix_to_numpy(py, root.as_ref()).unbind()
        });
        let path: Vec<Vec<f64>> = outcome.path.iter().map(|point| problem.values(point)).collect();
        Self {
            status: match outcome.status {
                Status::Converged => "converged",
                Status::Finished => "finished",
                Status::OutOfSteps => "out of steps",
                Status::Stalled => "stalled",
                Status::Diverged => "diverged",
                Status::Unbounded { complete: true } => "complete",
                Status::Unbounded { complete: false } => "quasi-complete",
            },
            values: PyArray1::from_vec(py, problem.values(&outcome.point)).unbind(),
            history: PyArray1::from_vec(py, outcome.history).unbind(),
            path: matrix_to_numpy(py, Mat::from_fn(path.len(), size, |i, j| path[i][j]).as_ref())
                .unbind(),
            step: PyArray1::from_iter(py, (0..size).map(|j| outcome.step[j] * unit(j))).unbind(),
            distance: outcome.distance,
            root,
        }
    }
}

/// Newton's method takes about this many Hessians' worth of work.
const USUAL_STEPS: usize = 8;

#[pyfunction]
pub fn newton<'py>(
    problem: Problem<'py>,
    rows: Bound<'py, PyAny>,
    start: Vec<f64>,
    tolerance: f64,
    execution: Bound<'_, PyAny>,
) -> PyResult<PyOutcome> {
    let rows = AnyRows::read(&rows, &problem)?;
    let (model, start) = (problem.model(&rows)?.summarised(), problem.variables(&start)?);
    let cost = USUAL_STEPS * problem.hessian_cost();
    let outcome =
        rows.run(&execution, cost, |job| optimize::newton(&model, &start, tolerance, job))?;
    Ok(PyOutcome::new(execution.py(), &problem, outcome))
}

/// The fields of Python's `Schedule`.
#[derive(FromPyObject)]
pub struct Schedule {
    batch_size: Option<usize>,
    rates: Option<Vec<f64>>,
    momentum: Option<f64>,
    reduce_variance: bool,
    max_epochs: usize,
    tolerance: Option<f64>,
    seed: u64,
    keep_path: bool,
}

#[pyfunction]
pub fn descend(
    problem: Problem<'_>,
    rows: Option<RowArrays<'_>>,
    start: Vec<f64>,
    schedule: Schedule,
    execution: Bound<'_, PyAny>,
) -> PyResult<PyOutcome> {
    let Schedule {
        batch_size,
        rates,
        momentum,
        reduce_variance,
        max_epochs,
        tolerance,
        seed,
        keep_path,
    } = schedule;
    let settings = Descent {
        batch_size,
        rates,
        momentum,
        reduce_variance,
        max_epochs,
        tolerance,
        seed,
        keep_path,
    };
    let rows = rows.map_or(AnyRows::Absent, AnyRows::Here);
    let (model, start) = (problem.model(&rows)?, problem.variables(&start)?);
    // Batches need the whole gradient only as a check and a correction, so statistics will do.
    let model = if batch_size.is_some() { model.summarised() } else { model };
    let cost = problem.hessian_cost().saturating_mul(max_epochs);
    let outcome = run(&execution, cost, |job| optimize::descend(&model, &start, &settings, job))?;
    Ok(PyOutcome::new(execution.py(), &problem, outcome))
}
