//! The registry of families, as Python reads it, and their links.

use numpy::PyReadwriteArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::expect;
use crate::family::{
    Choice, Declaration, Given, Kind, MAX_CLASSES, Name, Support, UpperTail, WIDTH, Weights,
    component,
};
use crate::link::Range;

/// Python's `Family`.
impl FromPyObject<'_, '_> for Choice {
    type Error = PyErr;

    fn extract(family: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (name, link, classes, varied, censored) = family.getattr("key")?.extract()?;
        named(name, link, classes, varied, censored)
    }
}

fn named(
    name: String,
    link: String,
    classes: usize,
    varied: Vec<String>,
    censored: bool,
) -> PyResult<Choice> {
    let family = Name::ALL.iter().filter(|one| one.declaration().name == name);
    let found = family.flat_map(|one| one.choices()).find(|one| one.link().name == link);
    let mut choice = found.ok_or_else(|| PyValueError::new_err("no such family"))?;
    let Declaration { support, auxiliaries, .. } = choice.declaration();
    if support.has_classes() {
        expect((2..=MAX_CLASSES).contains(&classes), "two or more classes")?;
        choice.classes = classes;
    } else {
        let each = auxiliaries
            .iter()
            .enumerate()
            .filter(|(_, one)| varied.iter().any(|own| own == one.name));
        choice.varied = each.map(|(index, _)| 1 << index).sum();
    }
    expect(choice.varying().count() == varied.len(), "auxiliaries that can vary")?;
    expect(!(censored && support.is_discrete()), "a continuous family")?;
    choice.censored = censored;
    Ok(choice)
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
    has_mean_ratio: bool,
    auxiliaries: Vec<Auxiliary>,
    varying: Vec<Auxiliary>,
    class_count: usize,
    censored: bool,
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

/// The names of each family and of each link that it takes, its default first.
#[pyfunction]
pub fn families() -> Vec<(&'static str, &'static str)> {
    Choice::all().map(|one| (one.declaration().name, one.link().name)).collect()
}

/// It has so many classes, if it has any, and the auxiliaries of these names vary.
#[pyfunction]
pub fn family(
    name: String,
    link: String,
    classes: usize,
    varied: Vec<String>,
    censored: bool,
) -> PyResult<Family> {
    let auxiliary = |one: &crate::family::Auxiliary| Auxiliary {
        name: one.name,
        is_scale: one.is_scale,
        is_freedom: one.upper_tail == UpperTail::Level,
        range: one.range().into(),
        default_prior: one.default_prior,
        limit: one.limit.as_ref().map(|limit| (limit.value, limit.note)),
    };
    let choice = named(name, link, classes, varied, censored)?;
    let (declared, link) = (choice.declaration(), choice.link());
    Ok(Family {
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
            Support::Classes => "classes",
            Support::Ranks => "ranks",
        },
        mean_range: match link.range {
            Range::Real => (f64::NEG_INFINITY, f64::INFINITY),
            Range::Positive { .. } => (0.0, f64::INFINITY),
            Range::Probability { .. } => (0.0, 1.0),
        },
        linear_scale: link.scale,
        has_precisions: choice.weights() == Weights::Precision,
        has_statistics: Kind::Family(choice).is_gaussian(),
        has_mean_ratio: choice.has_mean_ratio(),
        auxiliaries: choice.auxiliaries().iter().map(auxiliary).collect(),
        varying: choice.varying().map(|(_, one)| auxiliary(one)).collect(),
        class_count: choice.classes,
        censored,
    })
}

/// The mean response over the inverse link, at these values of the auxiliaries.
#[pyfunction]
pub fn mean_ratio(family: Choice, auxiliaries: Vec<f64>) -> PyResult<f64> {
    expect(auxiliaries.len() == family.auxiliaries().len(), "each auxiliary")?;
    expect(family.has_mean_ratio() && family.varied == 0, "a family that has one")?;
    Ok(component(family, &auxiliaries).means(Given::at(&[0.0; WIDTH]))[0])
}

/// An ordinal model's, if their mean is zero.
#[pyfunction]
pub fn thresholds(gaps: Vec<f64>) -> Vec<f64> {
    crate::family::ordinal::thresholds(&gaps)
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
