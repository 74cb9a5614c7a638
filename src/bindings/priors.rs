//! The priors that the data set.

use numpy::PyReadonlyArray2;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::matrix_from_numpy;
use super::dataset::with_dataset;
use super::run::run;
use super::statistics::PyStatistics;
use crate::priors::{self, BasisTerm, Design, Inverse, Response};
use crate::reduction::Dataset;
use crate::runtime::Job;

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
