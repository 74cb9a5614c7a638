//! The user's own density: Python functions, or compiled ones that need no GIL.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use numpy::ndarray::ArrayView2;
use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray3, ToPyArray};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyFloat};

use super::chains::{OptionFields, PyRun};
use super::compiled::Compiled;
use super::run::{NotFinite, run, watch};
use crate::density::{LogDensity, Transform, Transformed, Whitening};
use crate::error::{Error, Result};
use crate::evidence::bridge;
use crate::mcmc::{Options, Proposal, sample_from, sample_with};
use crate::numeric::mean_and_sd;
use crate::runtime::{Job, stream};

const REPORT_INTERVAL: Duration = Duration::from_millis(50);

enum Function {
    Python(Py<PyAny>),
    Compiled(Compiled),
}

impl Function {
    fn new(object: Bound<'_, PyAny>, gradient: bool) -> PyResult<Self> {
        Ok(match object.cast::<PyCapsule>() {
            Ok(capsule) => Self::Compiled(Compiled::new(capsule, gradient)?),
            Err(_) => Self::Python(object.unbind()),
        })
    }
}

/// The fields of Python's `Callbacks`, whose functions return what the core needs. Only the log
/// density of one point is the user's own function, and `as_number` reads what is no float.
#[derive(FromPyObject)]
pub struct Fields<'py> {
    log_density: Bound<'py, PyAny>,
    vectorized: bool,
    as_number: Py<PyAny>,
    gradient: Option<Bound<'py, PyAny>>,
    proposal: Option<Py<PyAny>>,
}

struct Callbacks {
    size: usize,
    log_density: Function,
    vectorized: bool,
    as_number: Py<PyAny>,
    gradient: Option<Function>,
    proposal: Option<Py<PyAny>>,
    /// The first error, which stops the job.
    failure: Mutex<Option<PyErr>>,
    /// The latest function to give a value that no density may take, the point, and the value.
    bad_value: Mutex<Option<(&'static str, Vec<f64>, f64)>>,
    /// If the job runs on the calling thread: its progress bar, and when that is next due.
    bar: Option<(Py<PyAny>, Mutex<Instant>)>,
}

impl Callbacks {
    fn fail(&self, error: PyErr) -> Error {
        self.failure.lock().expect("no holder panics").get_or_insert(error);
        Error::Cancelled
    }

    fn refuse(&self, what: &'static str, point: &[f64], value: f64) -> Error {
        *self.bad_value.lock().expect("no holder panics") = Some((what, point.to_vec(), value));
        Error::NotANumber
    }

    fn in_python<T>(&self, call: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
        Python::attach(call).map_err(|error| self.fail(error))
    }

    fn keep_watch(&self, job: &Job) -> Result<()> {
        let Some((bar, due)) = &self.bar else { return job.check() };
        let (mut due, now) = (due.lock().expect("no holder panics"), Instant::now());
        if now >= *due {
            *due = now + REPORT_INTERVAL;
            self.in_python(|py| watch(py, bar, job))?;
        }
        Ok(())
    }

    fn value_at(&self, point: &[f64], job: &Job) -> Result<f64> {
        self.keep_watch(job)?;
        match &self.log_density {
            Function::Compiled(function) => Ok(function.call(point)[0]),
            Function::Python(function) => self.in_python(|py| {
                let found = function.bind(py).call1((PyArray1::from_slice(py, point),))?;
                match found.cast::<PyFloat>() {
                    Ok(value) => Ok(value.value()),
                    Err(_) => self.as_number.bind(py).call1((found,))?.extract(),
                }
            }),
        }
    }
}

fn vector(object: &Bound<'_, PyAny>, length: usize) -> PyResult<Vec<f64>> {
    let values = object.extract::<PyReadonlyArray1<'_, f64>>()?.as_array().to_vec();
    if values.len() == length { Ok(values) } else { Err(PyValueError::new_err("wrong length")) }
}

impl LogDensity for Callbacks {
    fn dimension(&self) -> usize {
        self.size
    }

    fn at_each(&self, points: &[f64], job: &Job) -> Result<Vec<f64>> {
        let allowed = |point: &[f64], value: f64| match value < f64::INFINITY {
            true => Ok(value),
            false => Err(self.refuse("log_density", point, value)),
        };
        let each = points.chunks(self.size);
        let (Function::Python(function), true) = (&self.log_density, self.vectorized) else {
            return each.map(|point| allowed(point, self.value_at(point, job)?)).collect();
        };
        self.keep_watch(job)?;
        let table = ArrayView2::from_shape((each.len(), self.size), points).expect("whole points");
        let values = self.in_python(|py| {
            vector(&function.bind(py).call1((table.to_pyarray(py),))?, each.len())
        })?;
        each.zip(values).map(|(point, value)| allowed(point, value)).collect()
    }

    fn with_gradient(&self, point: &[f64], job: &Job) -> Result<(f64, Vec<f64>)> {
        let value = self.at_each(point, job)?[0];
        let gradient = match self.gradient.as_ref().expect("NUTS runs only with a gradient") {
            _ if value == f64::NEG_INFINITY => vec![0.0; self.size],
            Function::Compiled(function) => function.call(point),
            Function::Python(function) => self.in_python(|py| {
                vector(&function.bind(py).call1((PyArray1::from_slice(py, point),))?, self.size)
            })?,
        };
        match gradient.iter().any(|slope| slope.is_nan()) {
            true => Err(self.refuse("gradient", point, f64::NAN)),
            false => Ok((value, gradient)),
        }
    }
}

impl Proposal for Callbacks {
    fn propose(&self, chain: usize, point: &[f64]) -> Result<(Vec<f64>, f64)> {
        let function = self.proposal.as_ref().expect("proposals are asked only of a function");
        self.in_python(|py| {
            let found = function.bind(py).call1((chain, PyArray1::from_slice(py, point)))?;
            Ok((vector(&found.get_item(0)?, self.size)?, found.get_item(1)?.extract()?))
        })
    }
}

impl Callbacks {
    fn new(fields: Fields<'_>, size: usize) -> PyResult<Self> {
        Ok(Self {
            size,
            log_density: Function::new(fields.log_density, false)?,
            vectorized: fields.vectorized,
            as_number: fields.as_number,
            gradient: fields.gradient.map(|object| Function::new(object, true)).transpose()?,
            proposal: fields.proposal,
            failure: Mutex::new(None),
            bad_value: Mutex::new(None),
            bar: None,
        })
    }

    fn needs_python(&self) -> bool {
        let interpreted = |function: &Function| matches!(function, Function::Python(_));
        interpreted(&self.log_density)
            || self.gradient.iter().any(interpreted)
            || self.proposal.is_some()
    }

    /// The outcome, with the error that stopped it as Python should see it.
    fn outcome<T>(&self, found: Result<T>) -> PyResult<T> {
        let failure = self.failure.lock().expect("no holder panics").take();
        match (found, failure, self.bad_value.lock().expect("no holder panics").take()) {
            (_, Some(error), _) => Err(error),
            (Err(Error::NotANumber), _, Some(bad_value)) => Err(NotFinite::new_err(bad_value)),
            (found, ..) => Ok(found?),
        }
    }
}

/// The log density at one point, and its gradient if that is wanted.
#[pyfunction]
pub fn evaluate_density(
    callbacks: Fields<'_>,
    point: Vec<f64>,
    with_gradient: bool,
) -> PyResult<(f64, Vec<f64>)> {
    let (callbacks, job) = (Callbacks::new(callbacks, point.len().max(1))?, Job::sequential());
    let found = match with_gradient && callbacks.gradient.is_some() {
        true => callbacks.with_gradient(&point, &job),
        false => callbacks.at_each(&point, &job).map(|values| (values.iter().sum(), Vec::new())),
    };
    callbacks.outcome(found)
}

/// The log integral of the density and its error, from its draws by chain, draw and parameter.
#[pyfunction]
pub fn density_integral(
    callbacks: Fields<'_>,
    draws: PyReadonlyArray3<'_, f64>,
    bounds: Vec<(f64, f64)>,
    execution: Bound<'_, PyAny>,
) -> PyResult<(f64, f64)> {
    let (chains, _, size) = draws.as_array().dim();
    let points: Vec<f64> = draws.as_array().iter().copied().collect();
    if points.is_empty() || bounds.len() != size {
        return Err(PyValueError::new_err("expected draws with a value for each pair of bounds"));
    }
    let mut callbacks = Callbacks::new(callbacks, size)?;
    callbacks.bar =
        Some((execution.call_method0("progress_bar")?.unbind(), Mutex::new(Instant::now())));
    let transforms = bounds.iter().map(|&(low, high)| Transform::Clipped { low, high }).collect();
    let column = |j: usize| points.iter().skip(j).step_by(size).copied().collect::<Vec<_>>();
    let (means, sds): (Vec<f64>, Vec<f64>) =
        (0..size).map(|j| mean_and_sd(&column(j)).into()).unzip();
    let (density, rough) =
        (Transformed { inner: &callbacks, transforms }, Whitening::diagonal(means, &sds));
    let found = bridge(&density, &points, chains, &rough, &mut stream(0, 0), &Job::sequential());
    if let Some((bar, _)) = &callbacks.bar {
        bar.call_method0(execution.py(), "close")?;
    }
    callbacks.outcome(found.map(|found| (found.log_value, found.error)))
}

/// A value that no density may take raises `NotFinite(function's name, point, value)`.
#[pyfunction]
pub fn sample_density(
    callbacks: Fields<'_>,
    starts: Vec<Vec<f64>>,
    bounds: Vec<(f64, f64)>,
    options: OptionFields,
    keeps_warm_up: bool,
    execution: Bound<'_, PyAny>,
) -> PyResult<PyRun> {
    if bounds.is_empty()
        || starts.is_empty()
        || starts.iter().any(|start| start.len() != bounds.len())
    {
        return Err(PyValueError::new_err("expected starts with a value for each pair of bounds"));
    }
    let mut callbacks = Callbacks::new(callbacks, bounds.len())?;
    let options = Options { keeps_warm_up, ..options.options()? };
    if callbacks.needs_python() {
        let bar = execution.call_method0("progress_bar")?.unbind();
        callbacks.bar = Some((bar, Mutex::new(Instant::now() + REPORT_INTERVAL)));
    }
    let transform = |&(low, high): &(f64, f64)| match (low, high) {
        (f64::NEG_INFINITY, f64::INFINITY) => Transform::Identity,
        _ if callbacks.proposal.is_some() => Transform::Clipped { low, high },
        _ => Transform::Logarithmic { low, high },
    };
    let density =
        Transformed { inner: &callbacks, transforms: bounds.iter().map(transform).collect() };
    let starts: Vec<_> = starts.iter().map(|start| density.invert(start)).collect();
    let work = |job: &Job| match callbacks.proposal {
        Some(_) => sample_with(&density, &starts, &callbacks, options, job),
        None => sample_from(&density, &starts, callbacks.gradient.is_some(), options, job),
    };
    let found = match &callbacks.bar {
        // On the calling thread, the user's code keeps its context and sees Ctrl-C itself.
        Some((bar, _)) => {
            let found = work(&Job::sequential());
            bar.call_method0(execution.py(), "close")?;
            found
        }
        None => run(&execution, usize::MAX, |job| Ok(work(job)))?,
    };
    Ok(PyRun::new(execution.py(), callbacks.outcome(found)?, options.chains))
}
