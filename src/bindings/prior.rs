//! Reads the prior on one parameter: a distribution, a known value, or `None` for a flat one.

use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat};

use crate::conjugate::SigmaPrior;
use crate::distribution::Declaration;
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
        Kind::of(&prior)?.with(&parameters(&prior)?)
    }
}

impl FromPyObject<'_, '_> for SigmaPrior {
    type Error = PyErr;

    fn extract(prior: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (name, numbers) = (Kind::of(&prior)?.name, parameters(&prior)?);
        match Declaration::named(&name).filter(|one| one.parameters() == numbers.len()) {
            Some(declaration) => Ok(Self::of(declaration.with(&numbers))),
            None if name == "flat" => Ok(Self::flat()),
            None => Err(no_prior(&prior)),
        }
    }
}

fn parameters(prior: &Bound<'_, PyAny>) -> PyResult<Vec<f64>> {
    prior.getattr("parameters")?.cast::<PyDict>()?.values().extract()
}

fn no_prior(prior: &Bound<'_, PyAny>) -> PyErr {
    InputError::new_err(format!("{prior:?} cannot be a prior on a regression's parameter."))
}

/// What the priors in a batch share.
struct Kind<'a, 'py> {
    prior: &'a Bound<'py, PyAny>,
    name: String,
    support: (f64, f64),
}

impl<'a, 'py> Kind<'a, 'py> {
    fn of(prior: &'a Bound<'py, PyAny>) -> PyResult<Self> {
        let (name, support) =
            (prior.getattr("kind")?.extract()?, prior.getattr("support")?.extract()?);
        Ok(Self { prior, name, support })
    }

    fn with(&self, numbers: &[f64]) -> PyResult<Prior> {
        let Self { prior, name, support: (low, high) } = self;
        let shape = match (name.as_str(), numbers) {
            ("flat" | "uniform", _) => Shape::Flat,
            ("normal" | "truncated_normal", &[loc, scale, ..]) => Shape::Normal { loc, scale },
            ("half_normal", &[scale]) => Shape::Normal { loc: 0.0, scale },
            ("student_t", &[df, loc, scale]) => Shape::Student { df, loc, scale },
            ("half_student_t", &[df, scale]) => Shape::Student { df, loc: 0.0, scale },
            ("cauchy", &[loc, scale]) => Shape::Student { df: 1.0, loc, scale },
            ("half_cauchy", &[scale]) => Shape::Student { df: 1.0, loc: 0.0, scale },
            ("laplace", &[loc, scale]) => Shape::Laplace { loc, scale },
            ("horseshoe", &[scale, slab]) => Shape::Horseshoe { scale, slab },
            ("exponential", &[rate]) => Shape::Gamma { shape: 1.0, scale: rate.recip() },
            ("gamma", &[shape, rate]) => Shape::Gamma { shape, scale: rate.recip() },
            ("inverse_gamma", &[shape, scale]) => Shape::InverseGamma { shape, scale },
            ("log_normal", &[loc, scale]) => Shape::LogNormal { loc, scale },
            ("log_uniform", _) => Shape::Reciprocal,
            ("beta", &[a, b]) => Shape::Beta { a, b },
            _ => return Err(no_prior(prior)),
        };
        Ok(Prior { shape, low: *low, high: *high })
    }
}

/// The priors of `size` parameters. If the list is shorter, its second item is that of all the
/// coefficients: one distribution, or a batch of them.
pub fn read_priors(list: &Bound<'_, PyAny>, size: usize) -> PyResult<Vec<Prior>> {
    let items: Vec<Bound<'_, PyAny>> = list.extract()?;
    let Some(missing) =
        size.checked_sub(items.len()).filter(|&count| count == 0 || items.len() > 1)
    else {
        return Err(PyValueError::new_err("expected a prior for each parameter"));
    };
    let mut priors: Vec<Prior> = Vec::with_capacity(size);
    for (k, item) in items.iter().enumerate() {
        match priors.last() {
            _ if k == 1 && missing > 0 => spread(item, missing + 1, &mut priors)?,
            Some(&last) if item.is(&items[k - 1]) => priors.push(last),
            _ => priors.push(item.extract()?),
        }
    }
    Ok(priors)
}

fn spread(prior: &Bound<'_, PyAny>, count: usize, priors: &mut Vec<Prior>) -> PyResult<()> {
    if prior.is_none() || !prior.getattr("batch_shape")?.is_truthy()? {
        priors.extend(std::iter::repeat_n(prior.extract::<Prior>()?, count));
        return Ok(());
    }
    let values = |value: Bound<'_, PyAny>| match value.cast::<PyFloat>() {
        Ok(number) => Ok(vec![number.value()]),
        Err(_) => PyResult::Ok(value.extract::<PyReadonlyArray1<'_, f64>>()?.as_array().to_vec()),
    };
    let parameters = prior.getattr("parameters")?.cast_into::<PyDict>()?;
    let columns = parameters.values().iter().map(values).collect::<PyResult<Vec<_>>>()?;
    if columns.iter().any(|column| column.len() != 1 && column.len() != count) {
        return Err(PyValueError::new_err("expected a prior for each coefficient"));
    }
    let (kind, mut numbers) = (Kind::of(prior)?, Vec::new());
    for j in 0..count {
        numbers.clear();
        numbers.extend(columns.iter().map(|column| column[j.min(column.len() - 1)]));
        priors.push(kind.with(&numbers)?);
    }
    Ok(())
}
