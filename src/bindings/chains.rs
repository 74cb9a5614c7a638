//! What every sampling call takes and gives, and the diagnostics of any draws.

use numpy::ndarray::{Array2, Array3};
use numpy::{IntoPyArray, PyArray2, PyArray3, PyReadonlyArray1, PyReadonlyArray3};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::Table;
use super::run::run;
use crate::diagnostics::{self, Diagnosis, Weights};
use crate::mcmc::{Choice, Fault, Method, Options, Run};

/// The fields of Python's `Options`.
#[derive(FromPyObject)]
pub struct OptionFields {
    chains: usize,
    draws: usize,
    seed: u64,
    may_lengthen: bool,
}

impl OptionFields {
    pub fn options(self) -> PyResult<Options> {
        let Self { chains, draws, seed, may_lengthen } = self;
        if chains == 0 || draws == 0 {
            return Err(PyValueError::new_err("expected some chains and draws"));
        }
        Ok(Options { chains, draws, seed, may_lengthen, has_walls: false, keeps_warm_up: false })
    }
}

pub fn choice_named(method: &str) -> PyResult<Choice> {
    Ok(match method {
        "auto" => Choice::Auto,
        "metropolis" => Choice::Metropolis,
        "independence" => Choice::Independence,
        "random_walk" => Choice::RandomWalk,
        "nuts" => Choice::Nuts,
        _ => return Err(PyValueError::new_err("no such method")),
    })
}

/// See [`Run`].
#[pyclass(name = "Run", module = "credibly._core", frozen, get_all)]
pub struct PyRun {
    sampler: &'static str,
    draws: Py<PyArray3<f64>>,
    warm_up: Vec<Vec<f64>>,
    /// As [`diagnose`] gives them.
    diagnoses: Py<PyArray2<f64>>,
    thin: usize,
    steps: usize,
    accepted: f64,
    diverged: Vec<usize>,
    pareto_k: f64,
    fault: Option<&'static str>,
}

impl PyRun {
    pub fn new(py: Python<'_>, run: Run, chains: usize) -> Self {
        let draws = run.draws.len() / (chains * run.diagnoses.len());
        Self::of_length(py, run, chains, draws)
    }

    pub fn of_length(py: Python<'_>, run: Run, chains: usize, draws: usize) -> Self {
        let width = run.draws.len().checked_div(chains * draws).unwrap_or(run.diagnoses.len());
        let shape = (chains, draws, width);
        let draws = Array3::from_shape_vec(shape, run.draws).expect("the chains are equally long");
        Self {
            sampler: match run.method {
                Method::Independence => "independence",
                Method::RandomWalk => "random_walk",
                Method::Custom => "custom",
                Method::Nuts => "nuts",
                Method::Gibbs => "gibbs",
                Method::Exact => "exact",
            },
            draws: draws.into_pyarray(py).unbind(),
            warm_up: run.warm_up,
            diagnoses: table(py, &run.diagnoses).unbind(),
            thin: run.thin,
            steps: run.tally.steps,
            accepted: run.tally.accepted,
            diverged: run.diverged,
            pareto_k: run.pareto_k,
            fault: run.fault.map(|fault| match fault {
                Fault::Unmixed => "unmixed",
                Fault::TooShort => "too short",
                Fault::Divergent => "divergent",
                Fault::MissedTails => "missed tails",
                Fault::AtEdge => "at edge",
                Fault::MissedMode => "missed mode",
            }),
        }
    }
}

fn table<'py>(py: Python<'py>, diagnoses: &[Diagnosis]) -> Table<'py> {
    let row = |one: &Diagnosis| [one.r_hat, one.ess_bulk, one.ess_tail, one.mcse_mean, one.mcse_sd];
    Array2::from(diagnoses.iter().map(row).collect::<Vec<_>>()).into_pyarray(py)
}

/// For each parameter of draws by chain, draw and parameter: R-hat, the bulk and tail effective
/// sizes, and the Monte Carlo errors of the mean and of the standard deviation.
#[pyfunction]
pub fn diagnose<'py>(
    draws: PyReadonlyArray3<'py, f64>,
    execution: Bound<'py, PyAny>,
) -> PyResult<Table<'py>> {
    let (chains, _, size) = draws.as_array().dim();
    let draws: Vec<f64> = draws.as_array().iter().copied().collect();
    if draws.is_empty() {
        return Err(PyValueError::new_err("expected some draws"));
    }
    let found =
        run(&execution, 100 * draws.len(), |job| diagnostics::diagnose(&draws, chains, size, job))?;
    Ok(table(execution.py(), &found))
}

/// The Pareto shape of some weights, and the largest as a multiple of their mean.
#[pyfunction]
pub fn judge_weights(log_weights: PyReadonlyArray1<'_, f64>) -> (f64, f64) {
    let weights = Weights::from_logs(&log_weights.as_array().to_vec());
    (weights.shape(), weights.largest())
}
