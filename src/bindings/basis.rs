//! Learns bases, and makes a term's columns.

use numpy::ndarray::{aview1, s};
use numpy::{PyArray1, PyReadwriteArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{PredictorArrays, RowArrays, Table, Vector, matrix_to_numpy};
use super::run::run;
use crate::basis::{self, BSplines, Coding, Extent, NaturalSplines, Points, Recurrence};
use crate::numeric::Panel;
use crate::runtime::{BLOCK_ROWS, blocks};

fn malformed() -> PyErr {
    PyValueError::new_err("the parts of the term differ in size")
}

fn floats(values: &PredictorArrays<'_>) -> PyResult<Vec<f64>> {
    let values = values.view()?;
    Ok((0..values.rows()).map(|row| values.get(row, 0)).collect())
}

fn read_points(x: &PredictorArrays<'_>, weights: Option<PredictorArrays<'_>>) -> PyResult<Points> {
    let (values, weights) = (floats(x)?, weights.as_ref().map(floats).transpose()?);
    if weights.as_ref().is_some_and(|weights| weights.len() != values.len()) {
        return Err(PyValueError::new_err("expected a weight for each value"));
    }
    Ok(Points { values, weights })
}

/// Python's `StatefulTransform`, or None.
fn read_coding(object: &Bound<'_, PyAny>) -> PyResult<Coding> {
    if object.is_none() {
        return Ok(Coding::Plain);
    }
    let number = |name: &str| object.getattr(name)?.extract::<f64>();
    let list = |name: &str| object.getattr(name)?.extract::<Vec<f64>>();
    let degree = || object.getattr("degree")?.extract::<u8>().map(usize::from);
    let knots = || Some(list("knots")?).filter(|knots| knots.len() > 1).ok_or_else(malformed);
    Ok(match &*object.get_type().name()?.to_cow()? {
        "Powers" => Coding::Powers { degree: degree()? },
        "RadialBasis" => Coding::Radial { centres: list("centres")?, width: number("width")? },
        "BSplines" => Coding::BSplines(BSplines { knots: knots()?, degree: degree()? }),
        "Knots" => Coding::Natural(NaturalSplines::new(&knots()?)),
        "Recurrence" => {
            let (centres, sizes) = (list("centres")?, list("sizes")?);
            if sizes.len() != centres.len() + 1 {
                return Err(malformed());
            }
            let (middle, half, divisor) = (number("middle")?, number("half")?, number("divisor")?);
            Coding::Orthogonal(Recurrence { middle, half, centres, sizes, divisor })
        }
        _ => return Err(PyValueError::new_err("no such coding")),
    })
}

/// How many columns a coding makes.
#[pyfunction]
pub fn coding_size(coding: Bound<'_, PyAny>) -> PyResult<usize> {
    Ok(read_coding(&coding)?.size())
}

/// See [`Coding::slopes`].
#[pyfunction]
pub fn coding_slopes<'py>(
    coding: Bound<'py, PyAny>,
    x: PredictorArrays<'py>,
) -> PyResult<Table<'py>> {
    Ok(matrix_to_numpy(coding.py(), read_coding(&coding)?.slopes(&floats(&x)?).as_ref()))
}

/// Writes a term's columns, from each factor's coding and arguments. Marks the rows that are not
/// finite.
#[pyfunction]
pub fn fill_term<'py>(
    py: Python<'py>,
    mut block: PyReadwriteArray2<'py, f64>,
    factors: Vec<(Bound<'py, PyAny>, PredictorArrays<'py>)>,
) -> PyResult<Bound<'py, PyArray1<bool>>> {
    let mut block = block.as_array_mut();
    let factors = factors.iter().map(|(coding, x)| Ok((read_coding(coding)?, x.view()?)));
    let factors = factors.collect::<PyResult<Vec<_>>>()?;
    let size = factors.iter().map(|(coding, _)| coding.size()).reduce(usize::saturating_mul);
    if size != Some(block.ncols())
        || factors.iter().any(|(_, x)| (x.rows(), x.columns()) != (block.nrows(), 1))
    {
        return Err(malformed());
    }
    let mut faulty = vec![false; block.nrows()];
    py.detach(|| {
        let mut panel = Panel::new(faulty.len().min(BLOCK_ROWS), 1);
        for rows in blocks(0..faulty.len()) {
            panel.set_rows(rows.len());
            let each = factors.iter().map(|(coding, x)| {
                x.read(rows.clone(), &[0.0], &mut panel);
                coding.columns(&panel.column(0)[..rows.len()])
            });
            let made = each.reduce(basis::crossed).expect("a term has a factor");
            for k in 0..made.ncols() {
                block.slice_mut(s![rows.clone(), k]).assign(&aview1(made.col_as_slice(k)));
            }
            let is_finite =
                |k| made.col_as_slice(k).iter().fold(true, |all, x| all & x.is_finite());
            if !(0..made.ncols()).all(is_finite) {
                rows.zip(made.row_iter())
                    .for_each(|(row, made)| faulty[row] = !made.is_all_finite());
            }
        }
    });
    Ok(PyArray1::from_vec(py, faulty))
}

/// The middle, the half, the centres and the sizes.
type PackedRecurrence = (f64, f64, Vec<f64>, Vec<f64>);

/// See [`Recurrence::learn`].
#[pyfunction]
pub fn orthogonal_polynomials(
    py: Python<'_>,
    x: PredictorArrays<'_>,
    weights: Option<PredictorArrays<'_>>,
    degree: usize,
) -> PyResult<Option<PackedRecurrence>> {
    let points = read_points(&x, weights)?;
    let found = py.detach(|| Recurrence::learn(points, degree));
    Ok(found.map(|found| (found.middle, found.half, found.centres, found.sizes)))
}

/// See [`Recurrence::in_powers`].
#[pyfunction]
pub fn in_powers<'py>(recurrence: Bound<'py, PyAny>) -> PyResult<Table<'py>> {
    match read_coding(&recurrence)? {
        Coding::Orthogonal(found) => {
            Ok(matrix_to_numpy(recurrence.py(), found.in_powers().as_ref()))
        }
        _ => Err(PyValueError::new_err("expected orthogonal polynomials")),
    }
}

/// See [`Points::quantile_knots`].
#[pyfunction]
pub fn quantile_knots(
    py: Python<'_>,
    x: PredictorArrays<'_>,
    weights: Option<PredictorArrays<'_>>,
    intervals: usize,
    most: usize,
) -> PyResult<Vec<f64>> {
    let points = read_points(&x, weights)?;
    if points.values.is_empty() {
        return Err(PyValueError::new_err("expected some values"));
    }
    Ok(py.detach(|| points.quantile_knots(intervals, most)))
}

/// See [`Points::mean_and_sd`].
#[pyfunction]
pub fn mean_and_sd(
    py: Python<'_>,
    x: PredictorArrays<'_>,
    weights: Option<PredictorArrays<'_>>,
) -> PyResult<(f64, f64)> {
    let points = read_points(&x, weights)?;
    Ok(py.detach(|| points.mean_and_sd()))
}

type PackedExtent<'py> = (f64, f64, Bound<'py, PyAny>, f64);

/// See [`Extent::of_each`]. For a column that has levels, the total is by level.
#[pyfunction]
pub fn extents<'py>(
    rows: RowArrays<'py>,
    given: PredictorArrays<'py>,
    levels: Vec<usize>,
    execution: Bound<'py, PyAny>,
) -> PyResult<Vec<PackedExtent<'py>>> {
    let (py, rows, given) = (execution.py(), rows.view()?, given.view()?);
    if given.rows() != rows.count() || levels.len() != given.columns() {
        return Err(malformed());
    }
    let cost = 8 * given.rows() * levels.len();
    let found = run(&execution, cost, |job| Extent::of_each(given, &levels, &rows, job))?;
    let fields = |one: Extent| {
        let total = match one.by_level.len() {
            0 => one.total().into_pyobject(py)?.into_any(),
            _ => PyArray1::from_vec(py, one.by_level).into_any(),
        };
        Ok((one.low, one.high, total, one.count))
    };
    found.into_iter().map(fields).collect()
}

/// See [`Points::compressed`].
#[pyfunction]
pub fn compress<'py>(
    py: Python<'py>,
    x: PredictorArrays<'py>,
    weights: Option<PredictorArrays<'py>>,
    size: Option<usize>,
) -> PyResult<(Vector<'py>, Vector<'py>)> {
    let points = read_points(&x, weights)?;
    let (values, weights) = py.detach(|| points.compressed(size));
    Ok((PyArray1::from_vec(py, values), PyArray1::from_vec(py, weights)))
}
