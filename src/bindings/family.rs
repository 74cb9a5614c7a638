//! The registry of families, as Python reads it, and their links.

use numpy::PyReadwriteArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::expect;
use crate::constraint::Constraint;
use crate::family::{Choice, Kind, Support, UpperTail, Weights};
use crate::link::Range;
use crate::prediction::component;

/// Python's `Family`, by its name and its link's.
impl FromPyObject<'_, '_> for Choice {
    type Error = PyErr;

    fn extract(family: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (name, link): (String, String) =
            (family.getattr("name")?.extract()?, family.getattr("link")?.extract()?);
        let found =
            Self::all().find(|one| one.declaration().name == name && one.link().name == link);
        found.ok_or_else(|| PyValueError::new_err("no such family"))
    }
}

/// The fields of Python's `Family`.
#[derive(IntoPyObject)]
pub struct Family {
    name: &'static str,
    link: &'static str,
    title: &'static str,
    quasi_title: Option<&'static str>,
    support: &'static str,
    mean_range: (f64, f64),
    linear_scale: &'static str,
    has_precisions: bool,
    has_statistics: bool,
    auxiliaries: Vec<Auxiliary>,
}

/// The fields of Python's `Auxiliary`.
#[derive(IntoPyObject)]
struct Auxiliary {
    name: &'static str,
    is_scale: bool,
    is_freedom: bool,
    range: (f64, f64),
    default_prior: (&'static str, &'static [f64]),
    limit: Option<(f64, &'static str)>,
}

/// Each family with each link that it takes, its default first.
#[pyfunction]
pub fn families() -> Vec<Family> {
    let auxiliary = |one: &crate::family::Auxiliary| {
        // Its standard errors and intervals take the variable to be a logarithm.
        assert!(one.constraint == Constraint::Positive, "Python takes only positive auxiliaries");
        Auxiliary {
            name: one.name,
            is_scale: one.is_scale,
            is_freedom: one.upper_tail == UpperTail::Level,
            range: one.range().into(),
            default_prior: one.default_prior,
            limit: one.limit.as_ref().map(|limit| (limit.value, limit.note)),
        }
    };
    let family = |choice: Choice| {
        let (declared, link) = (choice.declaration(), choice.link());
        Family {
            name: declared.name,
            link: link.name,
            title: choice.title(),
            quasi_title: declared.quasi_title,
            support: match declared.support {
                Support::Real => "real",
                Support::Positive => "positive",
                Support::NonNegative => "non-negative",
                Support::Proportions => "proportions",
                Support::Counts => "counts",
                Support::Successes => "successes",
            },
            mean_range: match link.range {
                Range::Real => (f64::NEG_INFINITY, f64::INFINITY),
                Range::Positive { .. } => (0.0, f64::INFINITY),
                Range::Probability { .. } => (0.0, 1.0),
            },
            linear_scale: link.scale,
            has_precisions: declared.weights == Weights::Precision,
            has_statistics: Kind::Family(choice).is_gaussian(),
            auxiliaries: declared.auxiliaries.iter().map(auxiliary).collect(),
        }
    };
    Choice::all().map(family).collect()
}

/// The mean response over the inverse link, at these values of the auxiliaries.
#[pyfunction]
pub fn mean_ratio(family: Choice, auxiliaries: Vec<f64>) -> PyResult<f64> {
    expect(auxiliaries.len() == family.declaration().auxiliaries.len(), "each auxiliary")?;
    Ok(component(family, &auxiliaries).mean_ratio())
}

/// Applies the link, its "inverse" or the inverse's "log derivative" to `values`, in place.
#[pyfunction]
pub fn apply_link(
    family: Choice,
    function: &str,
    mut values: PyReadwriteArray1<'_, f64>,
) -> PyResult<()> {
    let (link, values) = (family.link(), values.as_slice_mut()?);
    let mut each =
        |function: fn(f64) -> f64| values.iter_mut().for_each(|value| *value = function(*value));
    match function {
        "link" => each(link.forward),
        "log derivative" => each(link.log_derivative),
        "inverse" => (link.inverse)(values),
        _ => return Err(PyValueError::new_err("no such function")),
    }
    Ok(())
}
