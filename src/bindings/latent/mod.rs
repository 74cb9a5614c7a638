//! Mixtures, hidden Markov models and factor analysis.

mod factors;
mod observations;
mod states;

use numpy::ndarray::Array2;
use numpy::prelude::*;
use numpy::{PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Table, expect};
use super::chains::{OptionFields, PyRun};
use super::run::run;
use crate::distribution::{FiniteMixture, Univariate};
use crate::error::Result;
use crate::latent::{self, Found, LatentModel, Point, SearchOptions, Wanted};
use crate::mcmc::{Options, Run};
use crate::numeric::Square;
use crate::runtime::Job;

/// How many steps a search or a sampler takes at least, for the choice of its threads.
const STEPS: usize = 1000;

/// The fields of Python's `Search`.
#[derive(FromPyObject)]
struct SearchFields {
    starts: Option<usize>,
    given: Vec<Point>,
    max_steps: usize,
    is_variational: bool,
    seed: u64,
}

impl SearchFields {
    fn options(self, size: usize) -> PyResult<SearchOptions> {
        let Self { starts, given, max_steps, is_variational, seed } = self;
        expect(given.iter().all(|point| point.len() == size), "whole points")?;
        Ok(SearchOptions { starts, given, max_steps, is_variational, seed })
    }
}

/// See [`Found`]. The history, steps and report are those of the highest maximum, if there is one.
#[pyclass(module = "credibly._core", frozen, get_all)]
pub struct Maxima {
    points: Vec<Point>,
    objectives: Vec<f64>,
    report: Vec<f64>,
    history: Vec<f64>,
    steps: usize,
    converged: bool,
    starts: usize,
    agreed: usize,
    collapsed: usize,
}

impl Maxima {
    fn search(
        model: &dyn LatentModel,
        sample: Option<&dyn LatentModel>,
        options: SearchOptions,
        job: &Job,
    ) -> Result<Self> {
        let found = latent::search(model, sample, options, job)?;
        let Found { maxima, converged, starts, agreed, collapsed } = found;
        let points = Vec::from_iter(maxima.iter().map(|climb| climb.point.clone()));
        let objectives = maxima.iter().map(|climb| climb.objective).collect();
        let (mut report, mut history, mut steps) = (Vec::new(), Vec::new(), 0);
        if let Some(best) = maxima.into_iter().next() {
            report = model.report(&points[..1], &best.point, job)?;
            (history, steps) = (best.history, best.steps);
        }
        Ok(Self {
            points,
            objectives,
            report,
            history,
            steps,
            converged,
            starts,
            agreed,
            collapsed,
        })
    }
}

/// What to draw: the modes, the entries to diagnose, the options, and whether it is variational.
struct Request {
    modes: Vec<Point>,
    checked: Vec<usize>,
    options: Options,
    is_variational: bool,
}

type RequestFields = (Vec<Point>, Vec<usize>, OptionFields, bool);

impl Request {
    fn new(fields: RequestFields, point_size: usize, report_size: usize) -> PyResult<Self> {
        let (modes, checked, options, is_variational) = fields;
        expect(
            !modes.is_empty() && modes.iter().all(|one| one.len() == point_size),
            "whole points",
        )?;
        expect(!checked.is_empty() && checked.iter().all(|&j| j < report_size), "some entries")?;
        Ok(Self { modes, checked, options: options.options()?, is_variational })
    }

    fn draw(&self, model: &dyn LatentModel, job: &Job) -> Result<Run> {
        let Self { modes, checked, options, .. } = self;
        match self.is_variational {
            true => latent::approximate_draws(model, &modes[0], checked, *options, job),
            false => latent::sample(model, modes, checked, *options, job),
        }
    }

    fn finish(&self, py: Python<'_>, run: Run, report_size: usize) -> PyRun {
        let length = run.draws.len() / (self.options.chains * report_size);
        PyRun::of_length(py, run, self.options.chains, length)
    }
}

/// The rows of a table of reports, which must have this size.
fn reports<'a>(table: &'a PyReadonlyArray2<'_, f64>, size: usize) -> PyResult<Vec<&'a [f64]>> {
    expect(table.shape()[0] > 0 && table.shape()[1] == size && table.is_c_contiguous(), "reports")?;
    Ok(table.as_slice()?.chunks(size).collect())
}

fn wanted(name: &str) -> PyResult<Wanted> {
    Ok(match name {
        "table" | "filtered" => Wanted::Table,
        "logpdf" => Wanted::LogDensity,
        "pointwise" => Wanted::EveryDraw,
        "loo" => Wanted::LeaveOneOut,
        _ => return Err(PyValueError::new_err("no such prediction")),
    })
}

/// A new array, which `write` fills without the GIL.
fn filled<'py>(
    shape: [usize; 2],
    execution: &Bound<'py, PyAny>,
    cost: usize,
    write: impl FnOnce(&mut [f64], &Job) -> Result<()> + Send,
) -> PyResult<Table<'py>> {
    // NumPy's own allocation raises where there is no room.
    let output = execution.py().import("numpy")?.call_method1("empty", (shape,))?;
    let output = output.cast_into::<PyArray2<f64>>()?;
    let mut writable = output.readwrite();
    let values = writable.as_slice_mut()?;
    run(execution, cost, |job| write(values, job))?;
    Ok(output)
}

/// Answers a table of questions by distributions. Each distribution has a row of `weights`, and all
/// have the components of these `means` and `sds`, which are Poisson if there are no sds.
#[pyfunction]
fn ask_mixtures<'py>(
    weights: PyReadonlyArray2<'py, f64>,
    means: PyReadonlyArray1<'py, f64>,
    sds: Option<PyReadonlyArray1<'py, f64>>,
    question: &str,
    arguments: PyReadonlyArray2<'py, f64>,
    execution: Bound<'py, PyAny>,
) -> PyResult<Table<'py>> {
    let (means, sds) = (means.as_slice()?, sds.as_ref().map(|one| one.as_slice()).transpose()?);
    let (weights, asked) = (reports(&weights, means.len())?, arguments.as_array());
    expect(sds.is_none_or(|sds| sds.len() == means.len()), "an sd for each mean")?;
    expect(asked.ncols() == weights.len(), "a column for each distribution")?;
    let answer: fn(&FiniteMixture<'_>, f64) -> f64 = match question {
        "mean" => |one, _| one.mean(),
        "sd" => |one, _| one.sd(),
        "logpdf" => |one, x| one.log_density(x),
        "cdf" => |one, x| one.tails(x)[0].min(1.0),
        "quantile" => |one, p| one.quantile([p, 1.0 - p]),
        _ => return Err(PyValueError::new_err("no such question")),
    };
    let mut found = Vec::from_iter(asked.iter().copied());
    run(&execution, 500 * found.len() * means.len(), |job| {
        job.each(&mut found, |index, value| {
            let weights = weights[index % weights.len()];
            *value = answer(&FiniteMixture { weights, means, sds }, *value);
            Ok(())
        })
    })?;
    let found = Array2::from_shape_vec(asked.dim(), found).expect("an answer for each question");
    Ok(found.into_pyarray(execution.py()))
}

/// NaN if the matrix is singular.
#[pyfunction]
fn log_determinant(matrix: PyReadonlyArray2<'_, f64>) -> PyResult<f64> {
    let matrix = matrix.as_array();
    expect(matrix.is_square(), "a square matrix")?;
    let root = Square::from_fn(matrix.nrows(), |i, j| matrix[(i, j)]).cholesky();
    Ok(root.map_or(f64::NAN, |root| root.log_determinant()))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MIN_UNIQUENESS", latent::factors::MIN_UNIQUENESS)?;
    module.add_class::<Maxima>()?;
    module.add_class::<observations::PyColumnSummary>()?;
    module.add_class::<states::States>()?;
    module.add_class::<factors::Factors>()?;
    module.add_function(wrap_pyfunction!(observations::summarise_observations, module)?)?;
    module.add_function(wrap_pyfunction!(log_determinant, module)?)?;
    module.add_function(wrap_pyfunction!(ask_mixtures, module)?)
}
