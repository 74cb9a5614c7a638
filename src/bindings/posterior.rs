//! Sampling a regression's posterior, and predicting from its draws.

use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{
    Array, PredictorArrays, Vector, for_each_row, lines_from_numpy, optional_column,
};
use super::chains::{OptionFields, PyRun};
use super::model::Problem;
use super::partitioned::AnyRows;
use crate::density::Whitening;
use crate::likelihood::{Lines, Link};
use crate::mcmc::{Choice, Options, sample_near};
use crate::model::{Features, Hints};

/// The fields of Python's `Hints`. Its starts are in the user's units.
#[derive(FromPyObject)]
pub struct HintFields {
    starts: Vec<Vec<f64>>,
    least_sigma: f64,
    heavy: Vec<usize>,
    has_walls: bool,
    open_ended: Vec<usize>,
}

impl HintFields {
    pub fn read(self, problem: &Problem<'_>) -> PyResult<Hints> {
        if problem.parameters.iter().all(|one| one.low == one.high) {
            return Err(PyValueError::new_err("no parameter is free"));
        }
        Ok(Hints {
            starts: self
                .starts
                .iter()
                .map(|start| problem.variables(start))
                .collect::<PyResult<_>>()?,
            least_sigma: self.least_sigma,
            heavy: self.heavy,
            open_ended: self.open_ended,
            centre: problem.centre(),
            origin: problem.origin.clone(),
        })
    }
}

/// A Gaussian in the samplers' variables, with the posterior's [`Features`] in the user's units.
#[pyclass(name = "GaussianFit", module = "credibly._core", frozen, get_all)]
pub struct PyFit {
    centre: Py<PyArray1<f64>>,
    root: Py<PyArray2<f64>>,
    modes: Vec<Vec<f64>>,
    linear: bool,
}

impl PyFit {
    pub fn new(py: Python<'_>, problem: &Problem<'_>, fit: &Whitening, features: Features) -> Self {
        let size = fit.centre().len();
        Self {
            centre: PyArray1::from_slice(py, fit.centre()).unbind(),
            root: Array2::from_shape_fn((size, size), |(i, j)| fit.root(i, j))
                .into_pyarray(py)
                .unbind(),
            modes: features.modes.iter().map(|mode| problem.values(mode)).collect(),
            linear: features.linear,
        }
    }
}

/// The run, the fit that it began from, and for each draw the samplers' variables and the linear
/// predictor at the origin less the centre.
#[pyfunction]
pub fn sample_model<'py>(
    problem: Problem<'py>,
    rows: Bound<'py, PyAny>,
    hints: HintFields,
    method: &str,
    options: OptionFields,
    execution: Bound<'py, PyAny>,
) -> PyResult<(PyRun, PyFit, Vector<'py>, Vector<'py>)> {
    let rows = AnyRows::read(&rows, &problem)?;
    let choice = match method {
        _ if rows.is_partitioned() => Choice::InFewCalls,
        "auto" => Choice::Auto,
        "metropolis" => Choice::Metropolis,
        "independence" => Choice::Independence,
        "random_walk" => Choice::RandomWalk,
        "nuts" => Choice::Nuts,
        _ => return Err(PyValueError::new_err("no such method")),
    };
    let model = problem.model(&rows)?.summarised();
    let options = Options { has_walls: hints.has_walls, ..options.options()? };
    let hints = hints.read(&problem)?;
    let (mut found, levels, fit, features) = rows.run(&execution, usize::MAX, |job| {
        model.unconstrained(&hints, job, |posterior| {
            let found = sample_near(posterior.density, &posterior.fits, choice, options, job)?;
            let levels = found.points.chunks(found.diagnoses.len()).map(posterior.level).collect();
            Ok((found, levels, posterior.fits[0].clone(), posterior.features.clone()))
        })
    })?;
    let py = execution.py();
    let (points, fit) =
        (std::mem::take(&mut found.points), PyFit::new(py, &problem, &fit, features));
    Ok((
        PyRun::new(py, found, options.chains),
        fit,
        PyArray1::from_vec(py, points),
        PyArray1::from_vec(py, levels),
    ))
}

/// For each row of `x`, the inverse link's mean over `lines`: their values at `origin`, and then
/// their coefficients.
#[pyfunction]
pub fn mean_response<'py>(
    lines: PyReadonlyArray2<'py, f64>,
    origin: Vec<f64>,
    link: &str,
    x: PredictorArrays<'py>,
    offset: Option<Array<'py>>,
    execution: Bound<'py, PyAny>,
) -> PyResult<Vector<'py>> {
    let link = match link {
        "log" => Link::Log,
        "logit" => Link::Logit,
        _ => return Err(PyValueError::new_err("no such link")),
    };
    let x = x.view()?;
    let offset = optional_column(&x, &offset)?;
    let values = lines_from_numpy(&lines, &origin, &x)?;
    let lines = Lines { values: &values, origin: &origin, link };
    for_each_row(&x, &execution, 8 * values.len(), |means, job| {
        lines.average(&x, offset, means, job)
    })
}
