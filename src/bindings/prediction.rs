//! Predictive distributions. Arguments and answers are tables of questions by rows.

use numpy::ndarray::{Array2, Array3};
use numpy::prelude::*;
use numpy::{PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{Array, Cube, PredictorArrays, Table, Vector, column_of, expect};
use super::group_sums::{GroupArrays, groups_of};
use super::run::run;
use crate::error::Result;
use crate::family::Choice;
use crate::prediction::{self, Cell, Draws, GroupDraws, LinearPredictor, Predictive, Question};
use crate::runtime::Job;

/// Python's `Draws`.
#[derive(FromPyObject)]
struct DrawFields<'py> {
    coefficients: PyReadonlyArray2<'py, f64>,
    origin: PyReadonlyArray1<'py, f64>,
}

#[derive(FromPyObject)]
#[allow(clippy::large_enum_variant, reason = "a call has only one")]
enum LinearFields<'py> {
    Draws {
        draws: DrawFields<'py>,
        x: PredictorArrays<'py>,
        offset: Option<Array<'py>>,
        #[pyo3(default)]
        effects: Option<Vec<GroupTables<'py>>>,
        #[pyo3(default)]
        unseen: Option<Vec<GroupTables<'py>>>,
    },
    Normal {
        loc: PyReadonlyArray1<'py, f64>,
        scale: PyReadonlyArray1<'py, f64>,
    },
}

/// A group's rows, with its effects or its factor in each draw.
pub type GroupTables<'py> = (GroupArrays<'py>, PyReadonlyArray3<'py, f64>);

pub fn group_draws<'a>(
    arrays: &'a [GroupTables<'_>],
    (draws, rows): (usize, usize),
    are_factors: bool,
) -> PyResult<Vec<GroupDraws<'a>>> {
    let group = |(group, tables): &'a GroupTables<'_>| {
        let rows = groups_of(std::slice::from_ref(group), rows)?[0];
        let shape = (draws, if are_factors { rows.width() } else { rows.levels }, rows.width());
        expect(
            tables.as_array().dim() == shape && tables.is_c_contiguous(),
            "a group's table in each draw",
        )?;
        Ok(GroupDraws { rows, tables: tables.as_slice()? })
    };
    arrays.iter().map(group).collect()
}

/// Python's `Mixture`.
#[derive(FromPyObject)]
pub struct Mixture<'py> {
    pub family: Choice,
    linear: LinearFields<'py>,
    auxiliaries: PyReadonlyArray2<'py, f64>,
    pub trials: Option<Array<'py>>,
    pub weights: Option<Array<'py>>,
    #[pyo3(default)]
    pub frequencies: Option<Array<'py>>,
    classes: Option<Array<'py>>,
    /// Beside a Normal linear predictor, a row for each further one.
    others: Option<PyReadonlyArray2<'py, f64>>,
    pub execution: Bound<'py, PyAny>,
}

impl<'py> Mixture<'py> {
    /// With the numbers of its rows and of its draws.
    fn linear(&self) -> PyResult<(LinearPredictor<'_>, usize, usize)> {
        Ok(match &self.linear {
            LinearFields::Normal { loc, scale } => {
                let others = self.others.as_ref().map_or(Ok(&[][..]), |own| own.as_slice())?;
                let further = self.family.linear_predictors() - 1;
                expect(
                    loc.len() == scale.len() && others.len() == further * loc.len(),
                    "a scale for each row",
                )?;
                (
                    LinearPredictor::Normal {
                        loc: loc.as_slice()?,
                        scale: scale.as_slice()?,
                        others,
                    },
                    loc.len(),
                    1,
                )
            }
            LinearFields::Draws {
                draws: DrawFields { coefficients, origin },
                x,
                offset,
                effects,
                ..
            } => {
                let (x, (count, length)) = (x.view()?, coefficients.as_array().dim());
                let linear_predictors = self.family.linear_predictors();
                expect(count > 0 && coefficients.is_c_contiguous(), "draws by parameters")?;
                expect(
                    origin.len() == x.columns() && length == linear_predictors * (1 + x.columns()),
                    "a coefficient a column",
                )?;
                let offset = column_of(x.rows(), offset)?;
                let draws = Draws {
                    coefficients: coefficients.as_slice()?,
                    linear_predictors,
                    origin: origin.as_slice()?,
                    x,
                    offset,
                    effects: group_draws(
                        effects.as_deref().unwrap_or_default(),
                        (count, x.rows()),
                        false,
                    )?,
                };
                (LinearPredictor::Draws(draws), x.rows(), count)
            }
        })
    }

    fn rows(&self) -> PyResult<usize> {
        Ok(self.linear()?.1)
    }

    pub fn auxiliaries(&self, count: usize) -> PyResult<Vec<Vec<f64>>> {
        let (values, declared) = (self.auxiliaries.as_array(), self.family.auxiliaries().len());
        expect(
            [1, count].contains(&values.nrows()) && values.ncols() == declared,
            "auxiliaries for each draw",
        )?;
        Ok(values.rows().into_iter().map(|row| row.to_vec()).collect())
    }

    pub fn draws(&self) -> PyResult<Draws<'_>> {
        match self.linear()?.0 {
            LinearPredictor::Draws(draws) => Ok(draws),
            LinearPredictor::Normal { .. } => Err(PyValueError::new_err("expected draws")),
        }
    }

    /// Runs `work`, which asks about so many `questions` of each row.
    fn run<T: Send>(
        &self,
        questions: usize,
        work: impl FnOnce(&Predictive<'_>, &Job) -> Result<T> + Send,
    ) -> PyResult<T> {
        let (linear, rows, count) = self.linear()?;
        let auxiliaries = self.auxiliaries(count)?;
        let (trials, weights) = (column_of(rows, &self.trials)?, column_of(rows, &self.weights)?);
        let mut predictive = Predictive::new(self.family, linear, &auxiliaries, trials, weights);
        predictive.classes = column_of(rows, &self.classes)?;
        run(&self.execution, predictive.cost().saturating_mul(questions), |job| {
            work(&predictive, job)
        })
    }

    fn arguments<'a>(&self, table: &'a PyReadonlyArray2<'_, f64>) -> PyResult<(usize, &'a [f64])> {
        let (questions, rows) = table.as_array().dim();
        expect(rows == self.rows()? && table.is_c_contiguous(), "questions by rows")?;
        Ok((questions, table.as_slice()?))
    }

    fn table<const N: usize>(&self, rows: Vec<[f64; N]>) -> Table<'py> {
        Array2::from(rows).into_pyarray(self.execution.py())
    }
}

fn question_named(name: &str) -> PyResult<Question> {
    Ok(match name {
        "cdf" => Question::Cdf,
        "quantile" => Question::Quantile,
        "densest" => Question::Densest,
        "logpdf" => Question::LogDensity,
        _ => return Err(PyValueError::new_err("no such question")),
    })
}

/// The "cdf" or the "quantile" of a new response.
#[pyfunction]
pub fn ask_response<'py>(
    mixture: Mixture<'py>,
    question: &str,
    arguments: PyReadonlyArray2<'py, f64>,
) -> PyResult<Vector<'py>> {
    let (question, (count, values)) = (question_named(question)?, mixture.arguments(&arguments)?);
    let found = mixture.run(count, |predictive, job| match question {
        Question::Cdf => predictive.cdf(values, job),
        _ => predictive.quantiles(values, job),
    })?;
    Ok(PyArray1::from_vec(arguments.py(), found))
}

/// Any [`Question`] about the draws of the mean response.
#[pyfunction]
pub fn ask_mean<'py>(
    mixture: Mixture<'py>,
    question: &str,
    arguments: PyReadonlyArray2<'py, f64>,
) -> PyResult<Vector<'py>> {
    let (question, (count, values)) = (question_named(question)?, mixture.arguments(&arguments)?);
    let found = mixture.run(count, |predictive, job| predictive.of_means(question, values, job))?;
    Ok(PyArray1::from_vec(arguments.py(), found))
}

/// The same about the draws of one number.
#[pyfunction]
pub fn ask_draws<'py>(
    draws: PyReadonlyArray1<'py, f64>,
    bounds: (f64, f64),
    question: &str,
    arguments: PyReadonlyArray2<'py, f64>,
) -> PyResult<Vector<'py>> {
    let (question, mut values) = (question_named(question)?, draws.as_array().to_vec());
    expect(!values.is_empty(), "draws")?;
    let arguments = arguments.as_slice()?;
    Ok(PyArray1::from_vec(
        draws.py(),
        draws.py().detach(|| question.answers(&mut values, bounds.into(), arguments)),
    ))
}

/// See [`Predictive::log_densities`].
#[pyfunction]
pub fn log_densities<'py>(
    mixture: Mixture<'py>,
    values: PyReadonlyArray2<'py, f64>,
    log_factors: Option<Vec<f64>>,
) -> PyResult<Cube<'py>> {
    let ((count, flat), draws) = (mixture.arguments(&values)?, mixture.linear()?.2);
    expect(
        log_factors.as_ref().is_none_or(|factors| factors.len() == draws),
        "a factor for each draw",
    )?;
    let found = mixture.run(count, |predictive, job| {
        predictive.log_densities(flat, log_factors.as_deref(), job)
    })?;
    let found = Array3::from_shape_vec((count, mixture.rows()?, 2), found.into_flattened());
    Ok(found.expect("two numbers a value").into_pyarray(values.py()))
}

/// See [`Predictive::moments`].
#[pyfunction]
pub fn moments<'py>(mixture: Mixture<'py>) -> PyResult<Table<'py>> {
    Ok(mixture.table(mixture.run(1, |predictive, job| predictive.moments(job))?))
}

/// See [`Predictive::densest`].
#[pyfunction]
pub fn densest<'py>(mixture: Mixture<'py>, level: f64) -> PyResult<Table<'py>> {
    Ok(mixture.table(mixture.run(8, |predictive, job| predictive.densest(level, job))?))
}

/// See [`Predictive::leave_one_out`].
#[pyfunction]
pub fn leave_one_out<'py>(
    mixture: Mixture<'py>,
    y: PyReadonlyArray2<'py, f64>,
    log_weights: Vec<f64>,
    efficiency: f64,
) -> PyResult<Table<'py>> {
    let (count, y) = mixture.arguments(&y)?;
    expect(count == 1 && log_weights.len() == mixture.draws()?.count(), "a weight for each draw")?;
    Ok(mixture
        .table(mixture.run(1, |predictive, job| {
            predictive.leave_one_out(y, &log_weights, efficiency, job)
        })?))
}

/// Each row's mean response for one trial, averaged over its linear predictor. Draws of a family of
/// classes give the probabilities of them all, row by row.
#[pyfunction]
pub fn mean_response<'py>(mixture: Mixture<'py>) -> PyResult<Vector<'py>> {
    if let LinearFields::Normal { .. } = mixture.linear {
        let means = mixture.run(1, |predictive, job| predictive.means(job))?;
        return Ok(PyArray1::from_vec(mixture.execution.py(), means));
    }
    let draws = mixture.draws()?;
    let unseen = unseen_levels(&mixture)?;
    let length = draws.x.rows() * mixture.family.classes.max(1);
    let output = PyArray1::zeros(mixture.execution.py(), length, false);
    let mut writable = output.readwrite();
    let means = writable.as_slice_mut()?;
    mixture.run(1, |predictive, job| predictive.mean_response(&unseen, means, job))?;
    Ok(output)
}

/// Draws by rows: responses simulated from a `seed`, the log-likelihoods of `y`, or else means.
#[pyfunction]
pub fn tabulate<'py>(
    mixture: Mixture<'py>,
    seed: Option<u64>,
    y: Option<PyReadonlyArray2<'py, f64>>,
) -> PyResult<Table<'py>> {
    let cell = match (seed, &y) {
        (Some(seed), _) => Cell::Response { seed },
        (_, Some(y)) => Cell::LogLikelihood { y: mixture.arguments(y)?.1 },
        _ => Cell::Mean,
    };
    let table =
        PyArray2::zeros(mixture.execution.py(), [mixture.draws()?.count(), mixture.rows()?], false);
    let mut writable = table.readwrite();
    let values = writable.as_slice_mut()?;
    mixture.run(1, |predictive, job| predictive.tabulate(cell, values, job))?;
    Ok(table)
}

/// See [`Predictive::totals`].
#[pyfunction]
pub fn totals<'py>(
    mixture: Mixture<'py>,
    weightings: PyReadonlyArray2<'py, f64>,
    of_slopes: bool,
) -> PyResult<Vector<'py>> {
    let (count, flat) = mixture.arguments(&weightings)?;
    expect(count > 0 && mixture.draws()?.x.rows() > 0, "some rows and weightings")?;
    let unseen = unseen_levels(&mixture)?;
    let found = mixture.run(1, |own, job| own.totals(&unseen, flat, of_slopes, job))?;
    Ok(PyArray1::from_vec(weightings.py(), found))
}

fn unseen_levels<'a>(mixture: &'a Mixture<'_>) -> PyResult<Vec<GroupDraws<'a>>> {
    let draws = mixture.draws()?;
    let LinearFields::Draws { unseen, .. } = &mixture.linear else { unreachable!("it has draws") };
    group_draws(unseen.as_deref().unwrap_or_default(), (draws.count(), draws.x.rows()), true)
}

/// For each of some data sets, what [`prediction::describe`] gives.
#[pyfunction]
pub fn describe<'py>(
    data_sets: PyReadonlyArray2<'py, f64>,
    execution: Bound<'py, PyAny>,
) -> PyResult<Table<'py>> {
    let ((count, rows), values) = (data_sets.as_array().dim(), data_sets.as_slice()?);
    expect(rows > 0 && data_sets.is_c_contiguous(), "data sets by rows")?;
    let mut found = vec![[0.0; 6]; count];
    run(&execution, 8 * values.len(), |job| {
        job.each(&mut found, |k, found| {
            *found = prediction::describe(&values[k * rows..][..rows]);
            Ok(())
        })
    })?;
    Ok(Array2::from(found).into_pyarray(execution.py()))
}
