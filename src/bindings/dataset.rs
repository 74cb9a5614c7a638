//! Python's `RowSet` as a [`Dataset`], and the functions that each of its partitions runs.

use std::sync::Mutex;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::arrays::{PredictorArrays, RowArrays};
use super::run::run;
use super::source::{decode, encode};
use crate::data::Predictors;
use crate::error::{Error, Result};
use crate::reduction::{Dataset, Message, Partition, Reduction};
use crate::runtime::Job;
use crate::{limits, priors, regression, robust};

/// Calls a generic function with the [`Reduction`] of some name.
macro_rules! named {
    ($name:expr, $function:ident $arguments:tt) => {
        named!($name, $function $arguments:
            limits::Outcomes,
            limits::SignsAsResponse,
            priors::ByLeverage,
            priors::Distances,
            priors::Ties,
            priors::Trimmed,
            priors::WeightOffMedian,
            regression::Query,
            robust::SumScores,
            robust::TurnedProducts,
        )
    };
    ($name:expr, $function:ident $arguments:tt: $($reduction:ty,)*) => {
        match $name {
            $(<$reduction>::NAME => $function::<$reduction> $arguments,)*
            _ => Err(PyValueError::new_err("no such reduction")),
        }
    };
}

/// The arrays of Python's `Rows`, with its groups.
struct PartitionArrays<'py> {
    rows: RowArrays<'py>,
    groups: Option<PredictorArrays<'py>>,
}

impl<'py> PartitionArrays<'py> {
    fn of(rows: &Bound<'py, PyAny>) -> PyResult<Self> {
        Ok(Self { rows: rows.extract()?, groups: rows.getattr("cluster")?.extract()? })
    }

    fn view(&self) -> PyResult<Partition<'_>> {
        let rows = self.rows.view()?;
        let groups = match self.groups.as_ref().map(PredictorArrays::view).transpose()? {
            None => None,
            Some(Predictors::Array(groups)) if groups.rows() == rows.count() => Some(groups),
            Some(_) => return Err(PyValueError::new_err("expected a group for each row")),
        };
        Ok(Partition { groups, ..Partition::of(rows) })
    }
}

/// Python's `Partitions`, with whatever they raised.
pub struct Remote {
    rows: Py<PyAny>,
    failure: Mutex<Option<PyErr>>,
}

impl Remote {
    pub fn new(rows: &Bound<'_, PyAny>) -> Self {
        Self { rows: rows.clone().unbind(), failure: Mutex::new(None) }
    }

    fn reduce(&self, py: Python<'_>, message: Message) -> PyResult<Vec<u8>> {
        let (core, partial) =
            (py.import("credibly._core")?, py.import("functools")?.getattr("partial")?);
        let execution = py.import("credibly.execution")?.call_method0("Execution")?;
        let encoded = PyBytes::new(py, &message.encoded);
        let each = (core.getattr("reduce_rows")?, message.name, &encoded, execution);
        let merge = (core.getattr("merge_reduced")?, message.name, &encoded);
        let rows = match message.sample {
            Some(most) => self.rows.bind(py).call_method1("sampled", (most,))?,
            None => self.rows.bind(py).clone(),
        };
        rows.call_method1("reduce", (partial.call1(each)?, partial.call1(merge)?))?.extract()
    }

    pub fn ask(&self, message: Message) -> Result<Vec<u8>> {
        Python::attach(|py| self.reduce(py, message)).map_err(|error| {
            *self.failure.lock().expect("no holder panics") = Some(error);
            Error::Cancelled
        })
    }

    /// The `outcome`, unless the partitions stopped the work.
    pub fn finish<T>(self, outcome: PyResult<T>) -> PyResult<T> {
        self.failure.into_inner().expect("no holder panics").map_or(outcome, Err)
    }
}

/// About how many multiplications a pass that sums the rows' products takes.
fn cost(partition: &Partition<'_>) -> usize {
    let (rows, columns) = (partition.rows.count(), partition.rows.predictors());
    (rows + columns) * (columns + 4).pow(2)
}

/// Runs `work` on `rows`: Python's `Rows`, or its `Partitions`.
pub fn with_dataset<T: Send>(
    rows: &Bound<'_, PyAny>,
    execution: &Bound<'_, PyAny>,
    work: impl FnOnce(&Dataset<'_>, &Job) -> Result<T> + Send,
) -> PyResult<T> {
    if rows.hasattr("x")? {
        let arrays = PartitionArrays::of(rows)?;
        let partition = arrays.view()?;
        return run(execution, cost(&partition), |job| work(&Dataset::Memory(partition), job));
    }
    // Partitions are asked from the calling thread, which has the user's scheduler and sees Ctrl-C.
    let remote = Remote::new(rows);
    let ask = |message| remote.ask(message);
    let outcome = rows.py().detach(|| work(&Dataset::Partitions(&ask), &Job::sequential()));
    remote.finish(outcome.map_err(PyErr::from))
}

/// One partition's output for a [`Message`].
#[pyfunction]
pub fn reduce_rows<'py>(
    name: &str,
    encoded: &[u8],
    execution: Bound<'py, PyAny>,
    rows: Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyBytes>> {
    fn reduce<'py, R: Reduction + Sync>(
        encoded: &[u8],
        partition: &Partition<'_>,
        execution: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let reduction: R = decode(encoded)?;
        // A long message holds many points to score.
        let cost = cost(partition).max(partition.rows.count().saturating_mul(encoded.len()));
        let output = run(execution, cost, |job| reduction.of(partition, job))?;
        Ok(encode(execution.py(), &output))
    }

    let arrays = PartitionArrays::of(&rows)?;
    let labels: Vec<Vec<u8>> = rows.getattr("cluster_labels")?.extract()?;
    let partition = Partition { labels: &labels, ..arrays.view()? };
    named!(name, reduce(encoded, &partition, &execution))
}

/// Two such outputs together.
#[pyfunction]
pub fn merge_reduced<'py>(
    py: Python<'py>,
    name: &str,
    encoded: &[u8],
    first: &[u8],
    second: &[u8],
) -> PyResult<Bound<'py, PyBytes>> {
    fn merge<'py, R: Reduction + Sync>(
        py: Python<'py>,
        encoded: &[u8],
        first: &[u8],
        second: &[u8],
    ) -> PyResult<Bound<'py, PyBytes>> {
        let (reduction, first, second) = (decode::<R>(encoded)?, decode(first)?, decode(second)?);
        Ok(encode(py, &py.detach(|| reduction.merge(first, second))))
    }

    named!(name, merge(py, encoded, first, second))
}
