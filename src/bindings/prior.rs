//! Reads the prior on one parameter: a distribution, a known value, or `None` for a flat one.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat};

use crate::model::{Prior, Shape};

pyo3::import_exception!(credibly.errors, InputError);

impl FromPyObject<'_, '_> for Prior {
    type Error = PyErr;

    fn extract(prior: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if prior.is_none() {
            return Ok(Self { shape: Shape::Flat, low: f64::NEG_INFINITY, high: f64::INFINITY });
        }
        if let Ok(value) = prior.cast::<PyFloat>() {
            return Ok(Self::known(value.value()));
        }
        let kind: String = prior.getattr("kind")?.extract()?;
        let numbers: Vec<f64> =
            prior.getattr("parameters")?.cast::<PyDict>()?.values().extract()?;
        let (low, high) = prior.getattr("support")?.extract()?;
        let shape = match (kind.as_str(), &numbers[..]) {
            ("flat" | "uniform", _) => Shape::Flat,
            ("normal" | "truncated_normal", &[loc, scale, ..]) => Shape::Normal { loc, scale },
            ("half_normal", &[scale]) => Shape::Normal { loc: 0.0, scale },
            ("student_t", &[df, loc, scale]) => Shape::Student { df, loc, scale },
            ("half_student_t", &[df, scale]) => Shape::Student { df, loc: 0.0, scale },
            ("cauchy", &[loc, scale]) => Shape::Student { df: 1.0, loc, scale },
            ("half_cauchy", &[scale]) => Shape::Student { df: 1.0, loc: 0.0, scale },
            ("laplace", &[loc, scale]) => Shape::Laplace { loc, scale },
            ("exponential", &[rate]) => Shape::Gamma { shape: 1.0, scale: rate.recip() },
            ("gamma", &[shape, rate]) => Shape::Gamma { shape, scale: rate.recip() },
            ("inverse_gamma", &[shape, scale]) => Shape::InverseGamma { shape, scale },
            ("log_uniform", _) => Shape::Reciprocal,
            ("beta", &[a, b]) => Shape::Beta { a, b },
            _ => {
                let message = format!("{prior:?} cannot be a prior on a regression's parameter.");
                return Err(InputError::new_err(message));
            }
        };
        Ok(Self { shape, low, high })
    }
}
