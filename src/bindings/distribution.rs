//! Arrays of named distributions and of their contrasts.

use numpy::ndarray::Array2;
use numpy::prelude::*;
use numpy::{PyArrayDyn, PyReadonlyArray2, PyReadonlyArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyFloat;

use super::arrays::Table;
use super::run::run;
use crate::distribution::{
    Batch, Declaration, DensestSearch, Interval, Operation, Question, Values,
};

/// A float, or an array of them in any layout.
pub enum Numbers<'py> {
    One([f64; 1]),
    Many(PyReadonlyArrayDyn<'py, f64>),
}

impl<'py> FromPyObject<'_, 'py> for Numbers<'py> {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if let Ok(number) = value.cast::<PyFloat>() {
            return Ok(Self::One([number.value()]));
        }
        let array = value.cast::<PyArrayDyn<f64>>()?;
        if array.is_c_contiguous() && array.data().is_aligned() {
            return Ok(Self::Many(array.try_readonly()?));
        }
        Ok(Self::Many(value.call_method0("copy")?.extract()?))
    }
}

impl Numbers<'_> {
    fn view(&self) -> PyResult<Values<'_>> {
        Ok(match self {
            Self::One(data) => Values { shape: &[], data },
            Self::Many(array) => Values { shape: array.shape(), data: array.as_slice()? },
        })
    }
}

fn declaration(name: &str) -> PyResult<Declaration> {
    Declaration::named(name).ok_or_else(|| PyValueError::new_err("no such distribution"))
}

/// `kinds` names one distribution, or else a contrast and its two variables.
fn batch<'a>(kinds: &[&str], parameters: &'a [Values<'a>]) -> PyResult<Batch<'a>> {
    let (operation, pair) = match *kinds {
        ["difference", first, second] => (Operation::Difference, [first, second]),
        ["lift", first, second] => (Operation::Lift, [first, second]),
        [name] if declaration(name)?.parameters() == parameters.len() => {
            return Ok(Batch::named(declaration(name)?, parameters));
        }
        _ => return Err(PyValueError::new_err("no such distribution")),
    };
    let pair = [declaration(pair[0])?, declaration(pair[1])?];
    if pair[0].parameters() + pair[1].parameters() != parameters.len() {
        return Err(PyValueError::new_err("no such distribution"));
    }
    Ok(Batch::contrast(operation, pair, parameters))
}

/// The answers to the [`Question`] of this name: a float, or an array of the broadcast shape.
#[pyfunction]
pub fn ask_distribution<'py>(
    kinds: &str,
    parameters: Vec<Numbers<'py>>,
    question: &str,
    argument: Numbers<'py>,
    execution: Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let question = match question {
        "logpdf" => Question::LogDensity,
        "cdf" => Question::Cdf,
        "quantile" => Question::Quantile,
        "hdi" => Question::Densest,
        "excess" => Question::Excess,
        "mean" => Question::Mean,
        "sd" => Question::Sd,
        "map" => Question::Mode,
        "tail_power" => Question::TailPower,
        _ => return Err(PyValueError::new_err("no such question")),
    };
    let parameters = parameters.iter().map(Numbers::view).collect::<PyResult<Vec<_>>>()?;
    let batch = batch(&kinds.split(' ').collect::<Vec<_>>(), &parameters)?;
    let (py, argument) = (execution.py(), argument.view()?);
    let shape = batch.shape(question, argument);
    let shape = shape.ok_or_else(|| PyValueError::new_err("the arrays do not fit together"))?;
    let fill = |output: &mut [f64]| {
        let cost = batch.cost(question).saturating_mul(output.len());
        run(&execution, cost, |job| batch.answer(question, argument, output, job))
    };
    if shape.is_empty() {
        let mut found = [0.0];
        fill(&mut found)?;
        return Ok(PyFloat::new(py, found[0]).into_any());
    }
    // NumPy's own allocation raises where there is no room.
    let found = py.import("numpy")?.call_method1("empty", (shape,))?;
    fill(found.cast::<PyArrayDyn<f64>>()?.try_readwrite()?.as_slice_mut()?)?;
    Ok(found)
}

/// The two ends of the shortest interval of each of `count` distributions. `describe` takes two rows
/// of probabilities, and gives the two rows of their quantiles and the two of the log densities there.
#[pyfunction]
pub fn shortest_intervals<'py>(
    describe: Bound<'py, PyAny>,
    count: usize,
    level: f64,
    is_discrete: bool,
) -> PyResult<Table<'py>> {
    let (py, mut searches) = (describe.py(), vec![DensestSearch::new(level, is_discrete); count]);
    while searches.iter().any(|search| search.found.is_none()) {
        let wanted = Array2::from_shape_fn((2, count), |(end, k)| searches[k].wanted()[end][0]);
        let found: PyReadonlyArray2<'_, f64> =
            describe.call1((wanted.into_pyarray(py),))?.extract()?;
        if found.shape() != [4, count] {
            return Err(PyValueError::new_err("expected four numbers for each distribution"));
        }
        for (search, found) in searches.iter_mut().zip(found.as_array().columns()) {
            search.advance(Interval {
                ends: [found[0], found[1]],
                log_densities: [found[2], found[3]],
            });
        }
    }
    let end = |(end, k): (usize, usize)| searches[k].found.map_or(f64::NAN, |ends| ends[end]);
    Ok(Array2::from_shape_fn((2, count), end).into_pyarray(py))
}
