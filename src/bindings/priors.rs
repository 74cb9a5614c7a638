//! The priors that the data set.

use numpy::PyReadonlyArray2;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Table, matrix_from_numpy, matrix_to_numpy};
use super::dataset::{Remote, with_dataset};
use super::run::run;
use super::source::with_source;
use super::specification;
use super::statistics::PyStatistics;
use crate::priors::{self, BasisTerm, Design, Inverse, Response};
use crate::reduction::{Dataset, Partition};
use crate::regression::{Regression, Source};
use crate::runtime::Job;

/// Widening takes about this many Hessians' worth of work.
const WIDENING_STEPS: usize = 8;

/// Of Python's `Solution`.
#[derive(FromPyObject)]
pub struct SolutionFields<'py> {
    finite: bool,
    root: PyReadonlyArray2<'py, f64>,
    dependencies: PyReadonlyArray2<'py, f64>,
}

/// The last of the [`priors::own_spreads`].
#[pyfunction]
pub fn response_spread(sums: &PyStatistics, intercept: bool) -> f64 {
    priors::own_spreads(&sums.0, intercept)[sums.0.predictors()]
}

/// The origin, the Normals, and whether they are inflated.
type PackedDefaults = (Vec<f64>, Vec<Option<(f64, f64)>>, bool);

/// See [`priors::defaults`]. Each of the `bases` is a term's first column, its end, and whether it is
/// radial. A model with a link has a `level`.
#[pyfunction]
pub fn default_normals(
    sums: &PyStatistics,
    solution: Option<SolutionFields<'_>>,
    rows: Option<Bound<'_, PyAny>>,
    intercept: bool,
    bases: Vec<(usize, usize, bool)>,
    level: Option<f64>,
    execution: Bound<'_, PyAny>,
) -> PyResult<PackedDefaults> {
    let (statistics, columns) = (&sums.0, sums.0.predictors());
    let inverse = solution.filter(|solution| solution.finite).map(|solution| Inverse {
        root: matrix_from_numpy(&solution.root),
        dependencies: matrix_from_numpy(&solution.dependencies),
    });
    if bases.iter().any(|&(start, end, _)| start > end || end > columns)
        || inverse.as_ref().is_some_and(|inverse| inverse.root.nrows() != columns)
    {
        return Err(PyValueError::new_err("expected the statistics' own columns"));
    }
    let term = |(start, end, is_radial)| BasisTerm { columns: start..end, is_radial };
    let bases: &Vec<_> = &bases.into_iter().map(term).collect();
    let response = match level {
        Some(level) => Response::Linked { level },
        None => Response::Additive { spread: response_spread(sums, intercept) },
    };
    let work = |dataset: Option<&Dataset<'_>>, job: &Job| {
        priors::defaults(Design { intercept, bases, job }, statistics, inverse, dataset, response)
    };
    let found = match rows {
        Some(rows) => with_dataset(&rows, &execution, |dataset, job| work(Some(dataset), job))?,
        None => run(&execution, columns.pow(3), |job| work(None, job))?,
    };
    Ok((found.origin, found.normals, found.inflated))
}

/// See [`priors::least_freedom`].
#[pyfunction]
pub fn least_freedom(rows: Bound<'_, PyAny>, execution: Bound<'_, PyAny>) -> PyResult<Option<f64>> {
    with_dataset(&rows, &execution, priors::least_freedom)
}

/// See [`priors::widened`]. `source` is what a model's methods take for these `rows`.
#[pyfunction]
pub fn widen_defaults<'py>(
    specification: Bound<'py, PyAny>,
    sums: &PyStatistics,
    rows: Bound<'py, PyAny>,
    source: Bound<'py, PyAny>,
    execution: Bound<'py, PyAny>,
    defaults: Vec<usize>,
    inflated: bool,
) -> PyResult<(Vec<f64>, Option<Table<'py>>)> {
    let (statistics, columns) = (&sums.0, sums.0.predictors());
    let specification = &specification::read(&specification, columns)?;
    let cost = (statistics.totals.count as usize + columns)
        .saturating_mul(WIDENING_STEPS * (specification.priors.len() + 8).pow(2));
    let remote = Remote::new(&rows);
    let ask = |request| remote.ask(request);
    let outcome = with_source(&source, columns, &execution, cost, |source, job| {
        let dataset = match source {
            Source::Memory { rows, .. } => Dataset::Memory(Partition::of(*rows)),
            _ => Dataset::Partitions(&ask),
        };
        let regression = Regression { specification, statistics, source, job };
        priors::widened(regression, &dataset, &defaults, inflated)
    });
    let (factors, penalty) = remote.finish(outcome)?;
    Ok((factors, penalty.map(|penalty| matrix_to_numpy(rows.py(), penalty.as_ref()))))
}
