//! Gaussian approximations to a regression's posterior, and importance sampling from its draws.
//!
//! Points are in the samplers' variables, which the same problem and hints always give again.

use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{RowArrays, Table, Vector};
use super::model::Problem;
use super::partitioned::AnyRows;
use super::posterior::{HintFields, PyFit};
use super::run::run;
use crate::diagnostics::Weights;
use crate::runtime::stream;
use crate::variational::{Optimum, maximise_bound};

/// The fit at the mode or, given some `pairs` of points, the variational one. With it come the
/// history of the bound, and whether that converged.
#[pyfunction]
pub fn approximate_model<'py>(
    problem: Problem<'py>,
    rows: Bound<'py, PyAny>,
    hints: HintFields,
    pairs: Option<usize>,
    seed: u64,
    execution: Bound<'_, PyAny>,
) -> PyResult<(PyFit, Vec<f64>, bool)> {
    let rows = AnyRows::read(&rows, &problem)?;
    let (model, hints) = (problem.model(&rows)?.summarised(), hints.read(&problem)?);
    let (optimum, features) = rows.run(&execution, usize::MAX, |job| {
        model.unconstrained(&hints, job, |posterior| {
            let (density, fit) = (posterior.density, &posterior.fits[0]);
            let optimum = match pairs {
                Some(pairs) => maximise_bound(density, fit, pairs, &mut stream(seed, 0), job)?,
                None => Optimum { fit: fit.clone(), history: Vec::new(), converged: true },
            };
            Ok((optimum, posterior.features.clone()))
        })
    })?;
    let fit = PyFit::new(execution.py(), &problem, &optimum.fit, features);
    Ok((fit, optimum.history, optimum.converged))
}

/// For each point: the log density, the free parameters, and the linear predictor at the origin
/// less the centre.
#[pyfunction]
pub fn score_points<'py>(
    problem: Problem<'py>,
    rows: Bound<'py, PyAny>,
    hints: HintFields,
    points: PyReadonlyArray2<'py, f64>,
    execution: Bound<'py, PyAny>,
) -> PyResult<(Vector<'py>, Table<'py>, Vector<'py>)> {
    const BATCH: usize = 512;
    let rows = AnyRows::read(&rows, &problem)?;
    let (model, hints) = (problem.model(&rows)?.summarised(), hints.read(&problem)?);
    let (count, size) = points.as_array().dim();
    if size != model.free().len() {
        return Err(PyValueError::new_err("expected a column for each free parameter"));
    }
    let points: Vec<f64> = points.as_array().iter().copied().collect();
    let mut batches: Vec<_> = points
        .chunks(if rows.is_partitioned() { count.max(1) } else { BATCH } * size)
        .map(|points| (points, Vec::new(), Vec::new(), Vec::new()))
        .collect();
    rows.run(&execution, usize::MAX, |job| {
        model.unconstrained(&hints, job, |posterior| {
            job.begin("scoring", count);
            job.in_groups(&mut batches, |group| {
                for (points, log_densities, draws, levels) in group {
                    *log_densities = posterior.density.in_bulk(points, job)?;
                    draws.extend(
                        points.chunks(size).flat_map(|point| posterior.density.report(point)),
                    );
                    levels.extend(points.chunks(size).map(posterior.level));
                    job.advance(levels.len());
                }
                Ok(())
            })
        })
    })?;
    let (mut log_densities, mut draws, mut levels) = (Vec::new(), Vec::new(), Vec::new());
    for batch in batches {
        log_densities.extend(batch.1);
        draws.extend(batch.2);
        levels.extend(batch.3);
    }
    let (py, draws) =
        (execution.py(), Array2::from_shape_vec((count, size), draws).expect("whole points"));
    Ok((
        PyArray1::from_vec(py, log_densities),
        draws.into_pyarray(py),
        PyArray1::from_vec(py, levels),
    ))
}

/// The Pareto shape of some weights, and the largest as a multiple of their mean.
#[pyfunction]
pub fn judge_weights(log_weights: PyReadonlyArray1<'_, f64>) -> (f64, f64) {
    let weights = Weights::from_logs(&log_weights.as_array().to_vec());
    (weights.shape(), weights.largest())
}

/// For each row, what [`crate::diagnostics::leave_one_out`] gives under draws of the problem's
/// `values`, less the terms that hold no parameter. Rows that do not count get NaN.
#[pyfunction]
pub fn leave_one_out<'py>(
    problem: Problem<'py>,
    rows: RowArrays<'py>,
    values: PyReadonlyArray2<'py, f64>,
    log_weights: Vec<f64>,
    efficiency: f64,
    execution: Bound<'py, PyAny>,
) -> PyResult<Table<'py>> {
    let rows = AnyRows::Here(rows);
    let (model, values) = (problem.model(&rows)?, values.as_array());
    let likelihood =
        model.likelihood().filter(|_| values.nrows() == log_weights.len() && !values.is_empty());
    let likelihood = likelihood
        .ok_or_else(|| PyValueError::new_err("expected rows, and a weight for each draw"))?;
    let mut points = Vec::new();
    for draw in values.rows() {
        points.extend(model.in_units(problem.variables(&draw.to_vec())?));
    }
    let mut table = vec![[f64::NAN; 4]; likelihood.rows.count()];
    run(&execution, 100 * table.len() * log_weights.len(), |job| {
        job.begin("leaving out", table.len());
        let summarise =
            |row: &[f64]| crate::diagnostics::leave_one_out(row, &log_weights, efficiency);
        likelihood.summarise_rows(&points, &mut table, summarise, job)
    })?;
    Ok(Array2::from(table).into_pyarray(execution.py()))
}
