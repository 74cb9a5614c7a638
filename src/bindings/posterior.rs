//! Sampling a regression's posterior, and predicting from its draws.

use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Array, RowArrays, Vector, optional_column, view};
use super::chains::{PlanFields, PyRun};
use super::model::Problem;
use super::run::run;
use crate::likelihood::{Lines, Link};
use crate::mcmc::{Choice, Plan};
use crate::model::{Hints, Sampled};

/// The fields of Python's `Hints`. Its starts are in the user's units.
#[derive(FromPyObject)]
pub struct HintFields {
    starts: Vec<Vec<f64>>,
    least_sigma: f64,
    heavy: Vec<usize>,
    has_walls: bool,
}

/// The run, each draw's linear predictor at the origin less the centre, and the modes' values.
#[pyfunction]
pub fn sample_model<'py>(
    problem: Problem<'py>,
    rows: Option<RowArrays<'py>>,
    hints: HintFields,
    method: &str,
    plan: PlanFields,
    execution: Bound<'py, PyAny>,
) -> PyResult<(PyRun, Vector<'py>, Vec<Vec<f64>>)> {
    let choice = match method {
        "auto" => Choice::Auto,
        "metropolis" => Choice::Metropolis,
        "independence" => Choice::Independence,
        "random_walk" => Choice::RandomWalk,
        "nuts" => Choice::Nuts,
        _ => return Err(PyValueError::new_err("no such method")),
    };
    let model = problem.model(&rows)?.summarised();
    let plan = Plan { has_walls: hints.has_walls, ..plan.plan()? };
    if model.free().is_empty() {
        return Err(PyValueError::new_err("no parameter is free"));
    }
    let hints = Hints {
        starts: hints
            .starts
            .iter()
            .map(|start| problem.variables(start))
            .collect::<PyResult<_>>()?,
        least_sigma: hints.least_sigma,
        heavy: hints.heavy,
        centre: problem.centre(),
        origin: problem.origin.clone(),
    };
    let Sampled { run, levels, modes } =
        run(&execution, usize::MAX, |job| model.sample(&hints, choice, plan, job))?;
    let (py, modes) = (execution.py(), modes.iter().map(|mode| problem.values(mode)).collect());
    Ok((PyRun::new(py, run, plan.chains), PyArray1::from_vec(py, levels), modes))
}

/// For each row of `x`, the inverse link's mean over `lines`: their values at `origin`, and then
/// their coefficients.
#[pyfunction]
pub fn mean_response<'py>(
    lines: PyReadonlyArray2<'py, f64>,
    origin: Vec<f64>,
    link: &str,
    x: Array<'py>,
    offset: Option<Array<'py>>,
    execution: Bound<'py, PyAny>,
) -> PyResult<Vector<'py>> {
    let link = match link {
        "log" => Link::Log,
        "logit" => Link::Logit,
        _ => return Err(PyValueError::new_err("no such link")),
    };
    let x = view(&x)?;
    let offset = optional_column(&x, &offset)?;
    if origin.len() != x.columns() || lines.as_array().ncols() != 1 + x.columns() {
        return Err(PyValueError::new_err("expected a level and one coefficient a column"));
    }
    let values: Vec<f64> = lines.as_array().iter().copied().collect();
    let lines = Lines { values: &values, origin: &origin, link };
    let output = PyArray1::zeros(execution.py(), x.rows(), false);
    let mut writable = output.readwrite();
    let means = writable.as_slice_mut()?;
    run(&execution, 8 * x.rows() * values.len(), |job| lines.average(&x, offset, means, job))?;
    Ok(output)
}
