//! Runs work without the GIL, while the calling thread watches for signals and reports progress.

use std::num::NonZero;

use pyo3::create_exception;
use pyo3::exceptions::{PyArithmeticError, PyKeyboardInterrupt, PyOSError};
use pyo3::prelude::*;

use crate::error::{Error, Refusal, Result};
use crate::runtime::{Job, Pool, Progress};

create_exception!(credibly._core, NotFinite, PyArithmeticError, "A sum or a value is not finite.");

create_exception!(credibly._core, Refused, PyArithmeticError, "A cause's name, and its details.");

/// Below this many multiplications, waking other threads costs more than they save.
const QUICK_WORK: usize = 1 << 21;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Cancelled => PyKeyboardInterrupt::new_err(()),
            Error::NotFinite | Error::NotANumber => NotFinite::new_err(()),
            Error::Refused(refusal) => refusal.into(),
        }
    }
}

impl From<Refusal> for PyErr {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::OneClass { successes } => Refused::new_err(("OneClass", successes)),
            Refusal::Separation { columns, complete } => {
                Refused::new_err(("Separation", columns, complete))
            }
            Refusal::ImproperBySeparation { parameters } => {
                Refused::new_err(("ImproperBySeparation", parameters))
            }
            Refusal::ImproperAuxiliary { name, flat, is_level } => {
                Refused::new_err(("ImproperAuxiliary", name, flat, is_level))
            }
            Refusal::Infinite { parameters } => Refused::new_err(("Infinite", parameters)),
            Refusal::NoNoise { name } => Refused::new_err(("NoNoise", name)),
            Refusal::Unidentified { groups, with_noise } => {
                Refused::new_err(("Unidentified", groups, with_noise))
            }
            Refusal::DependentEffects { group } => Refused::new_err(("DependentEffects", group)),
            Refusal::EffectsAreFixed { group } => Refused::new_err(("EffectsAreFixed", group)),
            Refusal::PureLevels { group } => Refused::new_err(("PureLevels", group)),
            plain => Refused::new_err((format!("{plain:?}"),)),
        }
    }
}

/// Raises for any signal, and reports the job's progress to `bar`.
pub fn watch(py: Python<'_>, bar: &Py<PyAny>, job: &Job) -> PyResult<()> {
    py.check_signals()?;
    let Progress { stage, done, total } = job.progress();
    bar.call_method1(py, "report", (stage, done, total)).map(drop)
}

/// The cores that this process may use. The first number of `OMP_NUM_THREADS` is for the outermost
/// threads.
fn default_threads(py: Python<'_>) -> PyResult<usize> {
    let limit: String = py.import("credibly")?.getattr("_THREAD_LIMIT")?.extract()?;
    let allowed = limit.split(',').next().and_then(|first| first.trim().parse().ok());
    Ok(std::thread::available_parallelism()?.min(allowed.unwrap_or(NonZero::<usize>::MAX)).get())
}

/// Runs `work`, of about `cost` multiplications, as Python's `Execution` object asks.
pub fn run<T: Send>(
    execution: &Bound<'_, PyAny>,
    cost: usize,
    work: impl FnOnce(&Job) -> Result<T> + Send,
) -> PyResult<T> {
    let (mut work, mut outcome) = (Some(work), None);
    run_once(execution, cost, &mut |job| outcome = work.take().map(|work| work(job)))?;
    Ok(outcome.expect("it has run")?)
}

/// Not generic, so that it is compiled once and not for each caller.
fn run_once(
    execution: &Bound<'_, PyAny>,
    cost: usize,
    work: &mut (dyn FnMut(&Job) + Send),
) -> PyResult<()> {
    let py = execution.py();
    if cost < QUICK_WORK || execution.getattr("is_confined")?.extract()? {
        py.detach(|| work(&Job::sequential()));
        return Ok(());
    }
    let threads = match execution.getattr("threads")?.extract()? {
        Some(threads) => threads,
        None => default_threads(py)?,
    };
    // Python forks only while it holds the GIL, as we do here.
    let pool =
        Pool::with_threads(threads).map_err(|error| PyOSError::new_err(error.to_string()))?;
    let bar = execution.call_method0("progress_bar")?.unbind();
    let mut interruption = None;
    py.detach(|| {
        pool.run(work, |job| {
            if interruption.is_some() {
                return;
            }
            interruption = Python::attach(|py| watch(py, &bar, job)).err();
            if interruption.is_some() {
                job.cancel();
            }
        })
    });
    bar.call_method0(py, "close")?;
    interruption.map_or(Ok(()), Err)
}
