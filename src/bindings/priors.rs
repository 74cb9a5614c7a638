//! The priors that the data set.

use std::borrow::Cow;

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

/// See [`priors::noise_unit`].
#[pyfunction]
pub fn response_spread(sums: &PyStatistics, intercept: bool, precisions: bool) -> f64 {
    priors::noise_unit(&sums.0, intercept, precisions)
}

/// The origin, the Normals' locations and scales, and whether they are inflated. A scale of zero
/// stands for no Normal.
type PackedDefaults = (Vec<f64>, Vec<f64>, Vec<f64>, bool);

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
        None => Response::Additive { spread: response_spread(sums, intercept, false) },
    };
    let work = |dataset: Option<&Dataset<'_>>, job: &Job| {
        // Only if the columns that vary outnumber the rows do their products have no say.
        let has_no_say = || {
            let varying = priors::own_spreads(statistics, intercept)[..columns]
                .iter()
                .filter(|&&own| own != 0.0)
                .count();
            level.is_none() && (varying + usize::from(intercept)) as u64 > statistics.totals.count
        };
        let is_enough = statistics.gram.wide().is_none() || has_no_say();
        let statistics =
            &if is_enough { Cow::Borrowed(statistics) } else { statistics.whole(job)? };
        priors::defaults(Design { intercept, bases, job }, statistics, inverse, dataset, response)
    };
    let found = match rows {
        Some(rows) => with_dataset(&rows, &execution, |dataset, job| work(Some(dataset), job))?,
        None => run(&execution, sums.cost(), |job| work(None, job))?,
    };
    let (locs, scales) = found.normals.into_iter().map(Option::unwrap_or_default).unzip();
    Ok((found.origin, locs, scales, found.inflated))
}

/// See [`priors::least_freedom`].
#[pyfunction]
pub fn least_freedom(rows: Bound<'_, PyAny>, execution: Bound<'_, PyAny>) -> PyResult<Option<f64>> {
    with_dataset(&rows, &execution, priors::least_freedom)
}
