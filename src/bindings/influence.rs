//! How each training row sits against a model.

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{RowArrays, Vector, coefficients_from_numpy, expect};
use super::run::run;
use crate::family::{Choice, Kind};
use crate::prediction::Influence;

/// Python's `Model`.
#[derive(FromPyObject)]
struct ModelFields<'py> {
    family: Choice,
    intercept: bool,
    execution: Bound<'py, PyAny>,
}

/// What the method of [`Influence`] of this `name` gives, under Python's `Predictor`.
#[pyfunction]
pub fn influence<'py>(
    name: &str,
    predictor: Bound<'py, PyAny>,
    rows: RowArrays<'py>,
    uniforms: Option<PyReadonlyArray1<'py, f64>>,
) -> PyResult<Vector<'py>> {
    let ModelFields { family: choice, intercept, execution } =
        predictor.getattr("model")?.extract()?;
    let rows = rows.view()?;
    let lines: Vec<PyReadonlyArray2<'_, f64>> = predictor.getattr("lines")?.extract()?;
    let each = lines.iter().map(|line| coefficients_from_numpy(line, rows.predictors()));
    let coefficients = &each.collect::<PyResult<Vec<_>>>()?;
    expect(coefficients.len() == choice.linear_predictors(), "each linear predictor")?;
    let auxiliaries: &Vec<f64> = &predictor.getattr("auxiliaries")?.extract()?;
    if auxiliaries.len() != choice.auxiliaries().len() && !Kind::Family(choice).is_gaussian() {
        return Err(PyValueError::new_err("expected a value for each auxiliary"));
    }
    let uniforms = uniforms.as_ref().map(|values| values.as_slice()).transpose()?;
    let found = run(&execution, rows.count() * (500 + rows.predictors().pow(2)), |job| {
        let influence = Influence { choice, intercept, coefficients, auxiliaries, rows, job };
        match (name, uniforms) {
            ("fitted", None) => Some(influence.fitted()),
            ("residuals", None) => Some(influence.residuals()),
            ("pearson", None) => Some(influence.pearson()),
            ("leverage", None) => Some(influence.leverage()),
            ("quantile_residuals", Some(uniforms)) if uniforms.len() == rows.counted().count() => {
                Some(influence.quantile_residuals(uniforms))
            }
            _ => None,
        }
        .transpose()
    })?;
    let found = found.ok_or_else(|| PyValueError::new_err("no such measure of influence"))?;
    Ok(PyArray1::from_vec(execution.py(), found))
}
