//! Fixed effects for factors of any number of levels.

use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{PredictorArrays, RowArrays, Table, Vector, matrix_to_numpy};
use super::robust::correction_named;
use super::run::run;
use super::statistics::PyStatistics;
use crate::absorb::{self, Affine, Codes, Estimate, Factors, MAX_INVERTED, Outcome, Robust, Role};
use crate::error::Result;
use crate::family::{Choice, Kind};
use crate::robust::Correction;
use crate::runtime::Job;

/// Each row's level, and how many levels there are.
type CodeArray<'py> = (PyReadonlyArray1<'py, i32>, usize);

fn codes_of<'a>((array, levels): &'a CodeArray<'_>, rows: usize) -> PyResult<Codes<'a>> {
    let codes: &[u32] = bytemuck::cast_slice(array.as_slice()?);
    let end = codes.iter().max().map_or(0, |&code| code as usize + 1);
    if codes.len() != rows || end > *levels || rows.max(*levels) > i32::MAX as usize {
        return Err(PyValueError::new_err("expected a level for each row"));
    }
    Ok(Codes { codes, levels: *levels })
}

fn factors_of<'a>(arrays: &'a [CodeArray<'_>], rows: usize) -> PyResult<Factors<'a>> {
    if arrays.is_empty() {
        return Err(PyValueError::new_err("expected a factor"));
    }
    Ok(Factors::new(arrays.iter().map(|one| codes_of(one, rows)).collect::<PyResult<_>>()?))
}

/// The rows, their factors, the family, the rows' statistics and the execution.
#[derive(FromPyObject)]
struct Problem<'py>(
    RowArrays<'py>,
    Vec<CodeArray<'py>>,
    Choice,
    Bound<'py, PyStatistics>,
    Bound<'py, PyAny>,
);

impl Problem<'_> {
    /// Fits it, and runs `then`, which may need to invert the smaller factors' matrix.
    fn solve<T: Send>(
        &self,
        inverts: bool,
        then: impl FnOnce(&Estimate<'_>, &Job) -> Result<T> + Send,
    ) -> PyResult<T> {
        let (rows, choice, statistics) = (self.0.view()?, self.2, &self.3.get().0);
        let factors = factors_of(&self.1, rows.count())?;
        let inverted = if inverts { factors.range(factors.largest).start } else { 0 };
        let is_known = Kind::Family(choice).is_gaussian()
            || (choice.is_plain() && choice.auxiliaries().is_empty());
        if !is_known || inverted > MAX_INVERTED || statistics.predictors() != rows.predictors() {
            return Err(PyValueError::new_err("expected a problem that can be absorbed"));
        }
        let cost = rows.count() * (rows.predictors() + 8).pow(2) + inverted.pow(3);
        run(&self.4, cost, |job| then(&absorb::fit(rows, &factors, choice, statistics, job)?, job))
    }
}

#[derive(IntoPyObject)]
struct Report<'py> {
    status: &'static str,
    history: Vector<'py>,
    /// The linear predictor and then the relations: their coefficients, and each factor's effects.
    coef: Table<'py>,
    effects: Vec<Table<'py>>,
    aliased: Vec<usize>,
    root: Table<'py>,
    whitened: Vector<'py>,
    residual_norm: f64,
    log_likelihood: f64,
    rank: (usize, bool),
    singletons: Bound<'py, PyArray1<bool>>,
    separated: Bound<'py, PyArray1<bool>>,
    /// One for each clustering, if the errors are robust and the fit has converged.
    sandwiches: Vec<(Table<'py>, Option<usize>, Vec<usize>)>,
}

#[pyfunction]
fn absorbed_fit<'py>(
    problem: Problem<'py>,
    kind: Option<&str>,
    clusterings: Vec<Option<CodeArray<'py>>>,
) -> PyResult<Report<'py>> {
    let (py, rows) = (problem.4.py(), problem.0.view()?.count());
    let each =
        clusterings.iter().map(|own| own.as_ref().map(|one| codes_of(one, rows)).transpose());
    let clusterings = each.collect::<PyResult<Vec<_>>>()?;
    let correction = kind.map(correction_named).transpose()?;
    let inverts = matches!(correction, Some(Correction::Hc2 | Correction::Hc3));
    let (found, sandwiches) = problem.solve(inverts, |estimate, job| {
        let mut sandwiches = Vec::new();
        if let Some(correction) = correction.filter(|_| estimate.outcome == Outcome::Converged) {
            for clusters in clusterings {
                sandwiches.push(estimate.sandwich(&Robust { correction, clusters }, job)?);
            }
        }
        Ok((estimate.findings(), sandwiches))
    })?;

    let table = |width: usize, entry: &dyn Fn(&Affine, usize) -> f64| {
        let shape = (found.functions.len(), width);
        Array2::from_shape_fn(shape, |(i, j)| entry(&found.functions[i], j)).into_pyarray(py)
    };
    let effects =
        found.ranges.iter().map(|own| table(own.len(), &|one, j| one.effects[own.start + j]));
    let having = |role: Role| PyArray1::from_iter(py, found.roles.iter().map(|&own| own == role));
    Ok(Report {
        status: match found.outcome {
            Outcome::Converged => "converged",
            Outcome::OutOfSteps => "out of steps",
            Outcome::Stalled => "stalled",
        },
        coef: table(found.root.nrows(), &|one, j| one.coef[j]),
        effects: effects.collect(),
        singletons: having(Role::Singleton),
        separated: having(Role::Separated),
        history: PyArray1::from_vec(py, found.history),
        aliased: found.aliased,
        root: matrix_to_numpy(py, found.root.as_ref()),
        whitened: PyArray1::from_vec(py, found.whitened),
        residual_norm: found.residual_norm,
        log_likelihood: found.log_likelihood,
        rank: found.rank,
        sandwiches: Vec::from_iter(sandwiches.into_iter().map(|one| {
            (matrix_to_numpy(py, one.whitened_root.as_ref()), one.clusters, one.unknown)
        })),
    })
}

/// See [`Estimate::variances`].
#[pyfunction]
fn absorbed_variances<'py>(
    problem: Problem<'py>,
    x: PredictorArrays<'py>,
    levels: Vec<CodeArray<'py>>,
) -> PyResult<Vector<'py>> {
    let x = x.view()?;
    let sizes = |arrays: &[CodeArray<'_>]| arrays.iter().map(|one| one.1).collect::<Vec<_>>();
    if sizes(&levels) != sizes(&problem.1) || x.columns() != problem.3.get().0.predictors() {
        return Err(PyValueError::new_err("expected the fit's columns and factors"));
    }
    let new = factors_of(&levels, x.rows())?;
    let variances = problem.solve(true, |estimate, job| estimate.variances(&x, &new, job))?;
    Ok(PyArray1::from_vec(problem.4.py(), variances))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MAX_INVERTED_LEVELS", MAX_INVERTED)?;
    module.add_function(wrap_pyfunction!(absorbed_fit, module)?)?;
    module.add_function(wrap_pyfunction!(absorbed_variances, module)?)
}
