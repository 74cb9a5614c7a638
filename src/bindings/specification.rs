//! Reads Python's `Specification`.

use numpy::PyReadonlyArray2;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::matrix_from_numpy;
use crate::family::{Choice, Kind, Name};
use crate::layout::Layout;
use crate::model::{Joint, Prior};
use crate::regression::Specification;

#[derive(FromPyObject)]
struct Fields<'py> {
    family: Choice,
    intercept: bool,
    origin: Option<Vec<f64>>,
    simplex: bool,
    exchangeable: bool,
    thresholds: Option<Prior>,
    /// The mean, the precision's factor, the shape and the scale.
    conjugate: Option<(Vec<f64>, PyReadonlyArray2<'py, f64>, f64, f64)>,
    /// The mean and the factor.
    penalty: Option<(Vec<f64>, PyReadonlyArray2<'py, f64>)>,
    has_weights: bool,
    has_offset: bool,
    has_trials: bool,
}

/// Of a model with so many columns.
pub fn read(object: &Bound<'_, PyAny>, columns: usize) -> PyResult<Specification> {
    let Fields {
        family,
        intercept,
        origin,
        simplex,
        exchangeable,
        thresholds,
        conjugate,
        penalty,
        has_weights,
        has_offset,
        has_trials,
    } = object.extract()?;
    let layout = Layout::of(Kind::Family(family), columns);
    // Classes share their priors, which come once.
    let copies = if family.family == Name::Categorical { family.classes - 1 } else { 1 };
    let priors = super::prior::read_priors(&object.getattr("priors")?, layout.size() / copies)?;
    let priors = priors.repeat(copies);
    let joint = match (conjugate, penalty) {
        (Some((mean, factor, shape, scale)), _) => {
            let sigma =
                layout.scale().ok_or_else(|| PyValueError::new_err("the family has no sigma"))?;
            Joint::Conjugate { mean, factor: matrix_from_numpy(&factor), shape, scale, sigma }
        }
        (None, Some((mean, factor))) => {
            Joint::Quadratic { mean, factor: matrix_from_numpy(&factor) }
        }
        (None, None) if simplex => Joint::Simplex { coefficients: layout.only().coefficients() },
        (None, None) if exchangeable => Joint::Exchangeable { columns },
        (None, None) => match thresholds {
            Some(prior) => Joint::Thresholds { prior, gaps: layout.auxiliaries() },
            None => Joint::Independent,
        },
    };
    let joint_fits = match &joint {
        Joint::Conjugate { mean, factor, .. } | Joint::Quadratic { mean, factor } => {
            [mean.len(), factor.ncols()] == [layout.linear().len(); 2]
        }
        _ => true,
    };
    if !joint_fits || origin.as_ref().is_some_and(|origin| origin.len() != columns) {
        return Err(PyValueError::new_err("the parts of the model differ in size"));
    }
    Ok(Specification {
        choice: family,
        intercept,
        columns,
        priors,
        origin,
        joint,
        has_weights,
        has_offset,
        has_trials,
    })
}
