//! Rows that are here or in partitions elsewhere, and the kernel that each partition runs.

use std::sync::Mutex;

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{RowArrays, Table, doubles_from_numpy, doubles_to_numpy};
use super::model::Problem;
use super::run::run;
use crate::error::{Error, Result};
use crate::likelihood::{Order, Partitioned, Pass};
use crate::numeric::Double;
use crate::runtime::Job;

const PASSES: [(&str, Pass); 6] = [
    ("gradient", Pass::Sums(Order::Gradient)),
    ("rough Hessian", Pass::Sums(Order::RoughHessian)),
    ("Hessian", Pass::Sums(Order::Hessian)),
    ("precise Hessian", Pass::Sums(Order::PreciseHessian)),
    ("losses", Pass::Losses),
    ("separation", Pass::Separation),
];

fn pass_named(name: &str) -> PyResult<Pass> {
    let found = PASSES.iter().find(|(known, _)| *known == name);
    found.map(|(_, pass)| *pass).ok_or_else(|| PyValueError::new_err("no such pass"))
}

/// Python's `Partitions`, with the problem that it sends to them.
pub struct Partitions {
    rows: Py<PyAny>,
    problem: Py<PyAny>,
    failure: Mutex<Option<PyErr>>,
}

impl Partitioned for Partitions {
    fn pass(&self, pass: Pass, points: &[f64]) -> Result<Vec<Double>> {
        let (name, _) = PASSES.iter().find(|(_, known)| *known == pass).expect("all are named");
        Python::attach(|py| {
            let arguments = (&self.problem, *name, PyArray1::from_slice(py, points));
            doubles_from_numpy(&self.rows.call_method1(py, "sweep", arguments)?.extract(py)?)
        })
        .map_err(|error| {
            *self.failure.lock().expect("no holder panics") = Some(error);
            Error::Cancelled
        })
    }
}

pub enum AnyRows<'py> {
    /// Only statistics.
    Absent,
    Here(RowArrays<'py>),
    Partitioned(Partitions),
}

impl<'py> AnyRows<'py> {
    pub fn read(rows: &Bound<'py, PyAny>, problem: &Problem<'py>) -> PyResult<Self> {
        Ok(if rows.is_none() {
            Self::Absent
        } else if rows.hasattr("sweep")? {
            let (rows, problem) = (rows.clone().unbind(), problem.object.clone().unbind());
            Self::Partitioned(Partitions { rows, problem, failure: Mutex::new(None) })
        } else {
            Self::Here(rows.extract()?)
        })
    }

    pub fn is_partitioned(&self) -> bool {
        matches!(self, Self::Partitioned(_))
    }

    /// As [`run`]. Passes over partitions are asked for from the calling thread, which has the
    /// user's scheduler in its context and sees Ctrl-C.
    pub fn run<T: Send>(
        &self,
        execution: &Bound<'_, PyAny>,
        cost: usize,
        work: impl FnOnce(&Job) -> Result<T> + Send,
    ) -> PyResult<T> {
        let Self::Partitioned(partitions) = self else { return run(execution, cost, work) };
        let outcome = execution.py().detach(|| work(&Job::sequential()));
        let failure = partitions.failure.lock().expect("no holder panics").take();
        failure.map_or_else(|| Ok(outcome?), Err)
    }
}

/// What some rows add to a pass. `points` are as the core gave them to `Partitions.likelihood`.
#[pyfunction]
pub fn share<'py>(
    problem: Problem<'py>,
    rows: RowArrays<'py>,
    name: &str,
    points: PyReadonlyArray1<'py, f64>,
    execution: Bound<'py, PyAny>,
) -> PyResult<Table<'py>> {
    let (rows, pass, points) = (AnyRows::Here(rows), pass_named(name)?, points.as_array().to_vec());
    let (model, size) = (problem.model(&rows)?, problem.parameters.len());
    if points.len() % size != 0 || (pass != Pass::Losses && points.len() != size) {
        return Err(PyValueError::new_err("expected whole points"));
    }
    let likelihood = model.likelihood().expect("there are rows");
    let cost = likelihood.rows.count() * size * points.len();
    let found = run(&execution, cost, |job| likelihood.share(pass, &points, job))?;
    Ok(doubles_to_numpy(execution.py(), &found))
}

/// Two shares of a pass together.
#[pyfunction]
pub fn join_shares<'py>(
    name: &str,
    left: PyReadonlyArray2<'py, f64>,
    right: PyReadonlyArray2<'py, f64>,
) -> PyResult<Table<'py>> {
    let joined = pass_named(name)?.join(&doubles_from_numpy(&left)?, &doubles_from_numpy(&right)?);
    Ok(doubles_to_numpy(left.py(), &joined))
}
