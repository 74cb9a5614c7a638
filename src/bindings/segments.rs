//! Many small models at once.

use numpy::{
    PyArray1, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArrayDyn,
    PyReadwriteArrayDyn, PyUntypedArrayMethods,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{
    Array, PredictorArrays, RowArrays, Table, Vector, column_of, doubles_from_numpy,
    doubles_to_numpy, for_each_row,
};
use super::robust::correction_named;
use super::run::run;
use super::specification;
use crate::segments::{self, Estimator, ExactPosteriors, Fits, SigmaChoice, Sort};

type Indices<'py> = Bound<'py, PyArray1<isize>>;
type Counts<'py> = Bound<'py, PyArray1<u64>>;
/// The fields of [`segments::Answers`].
type Answers<'py> = (Counts<'py>, Counts<'py>, Table<'py>, Table<'py>);

/// The least that a segment costs, in multiplications.
const SEGMENT_COST: usize = 1 << 15;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(sort_by_segment, module)?)?;
    module.add_function(wrap_pyfunction!(take_rows, module)?)?;
    module.add_function(wrap_pyfunction!(fit_segments, module)?)?;
    module.add_function(wrap_pyfunction!(exact_segments, module)?)?;
    module.add_function(wrap_pyfunction!(predict_segments, module)?)?;
    module.add_function(wrap_pyfunction!(thread_count, module)?)
}

fn require(holds: bool) -> PyResult<()> {
    if holds { Ok(()) } else { Err(PyValueError::new_err("the segments do not fit the rows")) }
}

/// The order of the rows unless they are in it already, and the bounds. See [`Sort`]. A negative
/// place is none.
#[pyfunction]
fn sort_by_segment<'py>(
    codes: PyReadonlyArray1<'py, i32>,
    places: PyReadonlyArray1<'py, isize>,
    count: usize,
) -> PyResult<(Option<Indices<'py>>, Indices<'py>)> {
    let (py, places) = (codes.py(), places.as_array().mapv(|place| place as usize).to_vec());
    let sort = Sort::new(codes.as_slice()?, &places, count);
    let order = (!sort.is_needless).then(|| PyArray1::zeros(py, sort.bounds[count], false));
    if let Some(order) = &order {
        sort.write(order.readwrite().as_slice_mut()?);
    }
    Ok((order, PyArray1::from_iter(py, sort.bounds.iter().map(|&bound| bound as isize))))
}

/// See [`segments::take_rows`]. Both arrays are in C order, and have rows of one length.
#[pyfunction]
fn take_rows(
    values: PyReadonlyArrayDyn<'_, f64>,
    order: Option<PyReadonlyArray1<'_, isize>>,
    mut output: PyReadwriteArrayDyn<'_, f64>,
    execution: Bound<'_, PyAny>,
) -> PyResult<()> {
    let order = order.as_ref().map(|order| order.as_slice()).transpose()?;
    let width = values.shape().iter().skip(1).product::<usize>();
    let (values, output) = (values.as_slice()?, output.as_slice_mut()?);
    require(width > 0 && output.len() == order.map_or(values.len(), |order| order.len() * width))?;
    run(&execution, 8 * output.len(), |job| segments::take_rows(values, width, order, output, job))
}

fn estimate_each<'py>(
    estimator: &impl Estimator,
    rows: &RowArrays<'py>,
    clusters: Option<Array<'py>>,
    bounds: &PyReadonlyArray1<'py, isize>,
    execution: &Bound<'py, PyAny>,
) -> PyResult<Answers<'py>> {
    let (py, rows) = (execution.py(), rows.view()?);
    let bounds = bounds.as_array().mapv(|bound| bound as usize).to_vec();
    let is_rising = bounds.windows(2).all(|ends| ends[0] < ends[1]);
    require(is_rising && bounds.last() == Some(&rows.count()) && estimator.parameters() > 0)?;
    let clusters = column_of(rows.count(), &clusters)?;
    let cost = bounds.len() * SEGMENT_COST + rows.count() * (rows.predictors() + 8).pow(2);
    let found = run(execution, cost, |job| {
        segments::estimate_each(estimator, &rows, clusters, &bounds, job)
    })?;
    let shape = [found.summaries.len(), 5];
    Ok((
        PyArray1::from_vec(py, found.counts),
        PyArray1::from_vec(py, found.patterns),
        doubles_to_numpy(py, &found.coefficients),
        PyArray1::from_vec(py, found.summaries.into_flattened()).reshape(shape)?,
    ))
}

/// See [`Fits`]. `robust` holds the kind of correction, and any clusters.
#[pyfunction]
fn fit_segments<'py>(
    specification: Bound<'py, PyAny>,
    is_least_squares: bool,
    robust: (Option<String>, Option<Array<'py>>),
    rows: RowArrays<'py>,
    bounds: PyReadonlyArray1<'py, isize>,
    tail: f64,
    execution: Bound<'py, PyAny>,
) -> PyResult<Answers<'py>> {
    let specification = specification::read(&specification, rows.view()?.predictors())?;
    let correction = robust.0.as_deref().map(correction_named).transpose()?;
    let fits = Fits { specification, is_least_squares, robust: correction, tail };
    estimate_each(&fits, &rows, robust.1, &bounds, &execution)
}

/// `None`, a known value, or a distribution.
fn sigma_choice(sigma: &Bound<'_, PyAny>) -> PyResult<SigmaChoice> {
    match sigma.extract::<Option<f64>>() {
        Ok(known) => Ok(known.map_or(SigmaChoice::Default, SigmaChoice::Known)),
        Err(_) => sigma.extract().map(SigmaChoice::Given),
    }
}

/// See [`ExactPosteriors`]. Each of the specification's priors that is `None` gets its default.
#[pyfunction]
fn exact_segments<'py>(
    specification: Bound<'py, PyAny>,
    rows: RowArrays<'py>,
    bounds: PyReadonlyArray1<'py, isize>,
    tail: f64,
    execution: Bound<'py, PyAny>,
) -> PyResult<Answers<'py>> {
    let mut priors: Vec<Bound<'py, PyAny>> = specification.getattr("priors")?.extract()?;
    let specification = specification::read(&specification, rows.view()?.predictors())?;
    require(priors.len() == specification.columns + 2)?;
    let sigma = sigma_choice(&priors.pop().expect("the last is sigma's"))?;
    let unset = priors.iter().map(Bound::is_none).collect();
    let posteriors = ExactPosteriors { specification, unset, sigma, tail };
    estimate_each(&posteriors, &rows, None, &bounds, &execution)
}

/// See [`segments::predict`].
#[pyfunction]
fn predict_segments<'py>(
    coefficients: PyReadonlyArray2<'py, f64>,
    segments: PyReadonlyArray1<'py, isize>,
    x: PredictorArrays<'py>,
    offset: Option<Array<'py>>,
    execution: Bound<'py, PyAny>,
) -> PyResult<Vector<'py>> {
    let (coefficients, segments, x) =
        (doubles_from_numpy(&coefficients)?, segments.as_slice()?, x.view()?);
    let (offset, count) = (column_of(x.rows(), &offset)?, coefficients.len() / (1 + x.columns()));
    require(segments.len() == x.rows() && segments.iter().all(|&k| (k as usize) < count))?;
    for_each_row(&x, &execution, 16 * (x.columns() + 1), |values, job| {
        segments::predict(&coefficients, segments, &x, offset, values, job)
    })
}

/// How many threads long work would get.
#[pyfunction]
fn thread_count(execution: Bound<'_, PyAny>) -> PyResult<usize> {
    run(&execution, usize::MAX, |job| Ok(job.threads()))
}
