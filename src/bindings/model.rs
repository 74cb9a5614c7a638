//! A regression that persists between calls. Each is given the rows, since those may have changed.

use std::sync::OnceLock;

use faer::Mat;
use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::arrays::{Table, Vector, doubles_to_numpy, matrix_to_numpy};
use super::chains::{OptionFields, PyRun};
use super::source::{encode, with_source};
use super::statistics::PyStatistics;
use crate::data::Linear;
use crate::error::Result;
use crate::family::Kind;
use crate::layout::{Layout, LinearPredictor};
use crate::optimize::{Descent, Status};
use crate::priors;
use crate::regression::{
    Approximation, Fit, LossChoice, PreparedPosterior, Regression, Schedule, Specification,
};

/// Newton's method takes about this many Hessians' worth of work.
const USUAL_STEPS: usize = 8;

#[pyclass(name = "Model", module = "credibly._core", frozen)]
pub struct PyModel {
    specification: Specification,
    statistics: Py<PyStatistics>,
    prepared: OnceLock<PreparedPosterior>,
}

/// Python's `GradientDescent`, once `scheduled` has filled it in.
#[derive(FromPyObject)]
pub struct ScheduleFields {
    batch_size: Option<usize>,
    learning_rate: Option<f64>,
    momentum: Option<f64>,
    reduce_variance: bool,
    max_epochs: usize,
    #[pyo3(attribute("tol"))]
    tolerance: Option<f64>,
    seed: u64,
    keep_path: bool,
    standardize: bool,
    /// The intercept and the coefficients.
    start: Option<Vec<f64>>,
}

impl ScheduleFields {
    fn schedule(self, layout: Layout) -> PyResult<Schedule> {
        let ScheduleFields {
            batch_size,
            learning_rate,
            momentum,
            reduce_variance,
            max_epochs,
            tolerance,
            seed,
            keep_path,
            standardize,
            start,
        } = self;
        if start.as_ref().is_some_and(|start| start.len() != layout.linear().len()) {
            return Err(PyValueError::new_err("expected a start for each parameter"));
        }
        let descent = Descent {
            batch_size,
            rates: None,
            momentum,
            reduce_variance,
            max_epochs,
            tolerance,
            seed,
            keep_path,
        };
        Ok(Schedule {
            descent,
            learning_rate,
            standardise: standardize,
            start: start.map(|start| layout.only().read(&start)),
        })
    }
}

/// "huber", a `Quantile` or a power.
impl FromPyObject<'_, '_> for LossChoice {
    type Error = PyErr;

    fn extract(loss: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match loss.getattr_opt("level")? {
            Some(level) => Ok(Self::Quantile {
                level: level.extract()?,
                is_rough: loss.getattr("is_rough")?.extract()?,
            }),
            None if loss.eq("huber")? => Ok(Self::Huber),
            None => loss.extract().map(Self::Power),
        }
    }
}

/// The fields of Python's `Minimum`.
#[derive(IntoPyObject)]
pub struct Minimum<'py> {
    coefficients: Table<'py>,
    origin: Vector<'py>,
    root: Option<Table<'py>>,
    /// Of each auxiliary by its variable, which the root's last rows are for.
    slopes: Vec<f64>,
    auxiliaries: Vec<f64>,
    held: Vec<bool>,
    status: &'static str,
    history: Vector<'py>,
    path: Table<'py>,
    interpolates: bool,
    is_near: bool,
    log_likelihood: f64,
    saturated: f64,
    point: Bound<'py, PyBytes>,
    unit: f64,
    error_length: f64,
}

impl<'py> Minimum<'py> {
    fn new(py: Python<'py>, fit: Fit, point: &[f64]) -> Self {
        let (estimate, model) = (&fit.estimate, &fit.estimate.model);
        let packed = |values: &Vec<f64>| {
            let each = model.all_coefficients(values);
            Vec::from_iter(each.flat_map(|own| std::iter::once(own.constant).chain(own.coef)))
        };
        let path = Vec::from_iter(estimate.path.iter().map(packed));
        let path = Mat::from_fn(path.len(), model.layout().linear().len(), |i, j| path[i][j].hi);
        Self {
            coefficients: doubles_to_numpy(py, &packed(&estimate.values)),
            origin: PyArray1::from_slice(py, &model.origin),
            root: estimate
                .covariance_factor
                .as_ref()
                .map(|factor| matrix_to_numpy(py, factor.as_ref())),
            slopes: estimate.auxiliary_slopes(),
            status: match estimate.status {
                Status::Converged => "converged",
                Status::Finished => "finished",
                Status::OutOfSteps => "out of steps",
                Status::Stalled => "stalled",
                Status::Diverged | Status::Unbounded { .. } => "diverged",
            },
            history: PyArray1::from_slice(py, &estimate.history),
            path: matrix_to_numpy(py, path.as_ref()),
            point: encode(py, &(model.kind, &model.units, point)),
            unit: model.unit(),
            error_length: model.error_length,
            interpolates: fit.interpolates,
            is_near: fit.is_near_minimum,
            log_likelihood: fit.log_likelihood,
            saturated: fit.saturated,
            auxiliaries: fit.auxiliaries,
            held: fit.held,
        }
    }
}

/// The fields of Python's `Approximated`. See [`Approximation`].
#[derive(IntoPyObject)]
pub struct Approximated<'py> {
    draws: Vector<'py>,
    intercepts: Vector<'py>,
    log_weights: Vector<'py>,
    fresh_log_weights: Vector<'py>,
    integral: (f64, f64),
    moments: Table<'py>,
    bounds: Vector<'py>,
    converged: bool,
    modes: usize,
    is_normal: bool,
}

impl PyModel {
    /// As [`Self::run_on_any`], with the statistics' whole matrix.
    fn run<T: Send>(
        &self,
        rows: &Bound<'_, PyAny>,
        execution: &Bound<'_, PyAny>,
        hessians: usize,
        work: impl FnOnce(Regression<'_>) -> Result<T> + Send,
    ) -> PyResult<T> {
        self.run_on_any(rows, execution, hessians, false, |regression| {
            work(Regression { statistics: &*regression.whole_statistics()?, ..regression })
        })
    }

    /// Runs `work`, which costs about as much as so many `hessians`, unless it `is_mode` of a
    /// model that needs none.
    fn run_on_any<T: Send>(
        &self,
        rows: &Bound<'_, PyAny>,
        execution: &Bound<'_, PyAny>,
        hessians: usize,
        is_mode: bool,
        work: impl FnOnce(Regression<'_>) -> Result<T> + Send,
    ) -> PyResult<T> {
        let (specification, statistics) = (&self.specification, &self.statistics.get().0);
        if rows.is_none() && !Kind::Family(specification.choice).is_gaussian() {
            return Err(PyValueError::new_err("the model needs its rows"));
        }
        let size = specification.priors.len();
        let count = statistics.totals.count as usize;
        let cost = match statistics.gram.wide() {
            // The rows' products with each other run many times faster than a pass.
            Some(_) if is_mode => (count * size).saturating_mul(8.max(count / 12)),
            _ => (count + size).saturating_mul((size + 8).pow(2)).saturating_mul(hessians),
        };
        with_source(rows, statistics.predictors(), execution, cost, |source, job| {
            work(Regression { specification, statistics, source, job })
        })
    }

    fn of_posterior<T: Send>(
        &self,
        rows: &Bound<'_, PyAny>,
        execution: &Bound<'_, PyAny>,
        hessians: usize,
        work: impl FnOnce(Regression<'_>, &PreparedPosterior) -> Result<T> + Send,
    ) -> PyResult<T> {
        self.run(rows, execution, hessians, |regression| match self.prepared.get() {
            Some(prepared) => work(regression, prepared),
            None => {
                let prepared = regression.prepare()?;
                work(regression, self.prepared.get_or_init(|| prepared))
            }
        })
    }
}

#[pymethods]
impl PyModel {
    #[new]
    fn new(specification: Bound<'_, PyAny>, statistics: Py<PyStatistics>) -> PyResult<Self> {
        let specification =
            super::specification::read(&specification, statistics.get().0.predictors())?;
        Ok(Self { specification, statistics, prepared: OnceLock::new() })
    }

    /// The minimum of a loss or, with none, the mode. A `tentative` search that may be running off
    /// to infinity gives None, where another would be refused.
    fn fit<'py>(
        &self,
        rows: Bound<'py, PyAny>,
        execution: Bound<'py, PyAny>,
        loss: Option<LossChoice>,
        schedule: Option<ScheduleFields>,
        tentative: bool,
    ) -> PyResult<Option<Minimum<'py>>> {
        let hessians = USUAL_STEPS + schedule.as_ref().map_or(0, |schedule| schedule.max_epochs);
        let schedule = schedule.map(|one| one.schedule(self.specification.layout())).transpose()?;
        let is_mode =
            loss.is_none() && schedule.is_none() && self.specification.suits_wide_solver();
        let found = self.run_on_any(&rows, &execution, hessians, is_mode, |regression| {
            let fit = regression.fit(loss, schedule, tentative)?;
            Ok(fit.map(|fit| (regression.point_in_units(&fit.estimate), fit)))
        })?;
        Ok(found.map(|(point, fit)| Minimum::new(rows.py(), fit, &point)))
    }

    /// The cost at each row of intercept and coefficients.
    fn costs(
        &self,
        rows: Bound<'_, PyAny>,
        execution: Bound<'_, PyAny>,
        loss: Option<LossChoice>,
        points: PyReadonlyArray2<'_, f64>,
        auxiliaries: Vec<f64>,
    ) -> PyResult<Vec<f64>> {
        let (layout, points) = (self.specification.layout(), points.as_array());
        if points.ncols() != layout.linear().len()
            || auxiliaries.len() != layout.auxiliaries().len()
        {
            return Err(PyValueError::new_err("expected a value for each parameter"));
        }
        let fits: Vec<_> =
            points.rows().into_iter().map(|row| layout.only().read(&row.to_vec())).collect();
        self.run(&rows, &execution, fits.len(), |regression| {
            regression.costs(loss, &fits, &auxiliaries)
        })
    }

    /// See [`Regression::null_intercept`].
    fn null_intercept(
        &self,
        rows: Bound<'_, PyAny>,
        execution: Bound<'_, PyAny>,
        has_response: bool,
    ) -> PyResult<f64> {
        self.run_on_any(&rows, &execution, 0, false, |regression| {
            regression.null_intercept(false, has_response)
        })
    }

    /// The factors for the priors at `defaults`, and any penalty. See [`priors::widened`].
    fn widen_defaults<'py>(
        &self,
        rows: Bound<'py, PyAny>,
        execution: Bound<'py, PyAny>,
        defaults: Vec<usize>,
        inflated: bool,
    ) -> PyResult<(Vec<f64>, Option<Table<'py>>)> {
        let (factors, penalty) = self.run(&rows, &execution, USUAL_STEPS, |regression| {
            priors::widened(regression, &defaults, inflated)
        })?;
        Ok((factors, penalty.map(|penalty| matrix_to_numpy(rows.py(), penalty.as_ref()))))
    }

    /// The posterior's origin, and the powers and signs of its [`PreparedPosterior::tails`].
    fn prepare<'py>(
        &self,
        rows: Bound<'py, PyAny>,
        execution: Bound<'py, PyAny>,
    ) -> PyResult<[Vector<'py>; 3]> {
        let found = self.of_posterior(&rows, &execution, USUAL_STEPS, |_, prepared| {
            Ok([&prepared.model.origin, &prepared.tails.powers, &prepared.tails.signs]
                .map(Vec::clone))
        })?;
        Ok(found.map(|values| PyArray1::from_vec(rows.py(), values)))
    }

    /// The run, and each draw's linear predictor at the origin.
    fn sample<'py>(
        &self,
        rows: Bound<'py, PyAny>,
        execution: Bound<'py, PyAny>,
        method: &str,
        options: OptionFields,
    ) -> PyResult<(PyRun, Vector<'py>)> {
        let choice = super::chains::choice_named(method)?;
        let options = options.options()?;
        let (run, intercepts) =
            self.of_posterior(&rows, &execution, usize::MAX, |regression, prepared| {
                regression.sample(prepared, choice, options)
            })?;
        Ok((PyRun::new(rows.py(), run, options.chains), PyArray1::from_vec(rows.py(), intercepts)))
    }

    fn approximate<'py>(
        &self,
        rows: Bound<'py, PyAny>,
        execution: Bound<'py, PyAny>,
        variational: bool,
        options: OptionFields,
    ) -> PyResult<Approximated<'py>> {
        let (py, options) = (rows.py(), options.options()?);
        let found: Approximation =
            self.of_posterior(&rows, &execution, usize::MAX, |regression, prepared| {
                regression.approximate(
                    prepared,
                    variational,
                    options.chains * options.draws,
                    options.seed,
                )
            })?;
        Ok(Approximated {
            draws: found.draws.into_pyarray(py),
            intercepts: found.intercepts.into_pyarray(py),
            log_weights: found.log_weights.into_pyarray(py),
            fresh_log_weights: found.fresh_log_weights.into_pyarray(py),
            integral: (found.integral.log_value, found.integral.error),
            moments: Array2::from(found.moments).into_pyarray(py),
            bounds: found.bounds.into_pyarray(py),
            converged: found.converged,
            modes: found.modes,
            is_normal: found.is_normal,
        })
    }

    /// See [`Regression::mode`].
    fn mode(&self, rows: Bound<'_, PyAny>, execution: Bound<'_, PyAny>) -> PyResult<Vec<f64>> {
        self.of_posterior(&rows, &execution, USUAL_STEPS, |regression, prepared| {
            regression.mode(prepared)
        })
    }

    /// See [`Regression::log_constant`].
    fn log_constant(
        &self,
        rows: Bound<'_, PyAny>,
        execution: Bound<'_, PyAny>,
    ) -> PyResult<(Vec<f64>, f64)> {
        self.of_posterior(&rows, &execution, 1, |regression, prepared| {
            regression.log_constant(prepared)
        })
    }

    /// The log integral of the samplers' density and its error, from draws of all the parameters
    /// whose intercepts are the linear predictors at `origin`.
    fn integral(
        &self,
        rows: Bound<'_, PyAny>,
        execution: Bound<'_, PyAny>,
        draws: PyReadonlyArray2<'_, f64>,
        origin: Vec<f64>,
        options: OptionFields,
    ) -> PyResult<(f64, f64)> {
        let (layout, options, table) =
            (self.specification.layout(), options.options()?, draws.as_array());
        if table.ncols() != layout.size()
            || table.nrows() < options.chains
            || origin.len() != layout.columns()
        {
            return Err(PyValueError::new_err("expected draws of every parameter"));
        }
        let values: Vec<f64> = table.iter().copied().collect();
        let coefficients = |draw: &[f64]| {
            let through = |linear: LinearPredictor| {
                Linear::through(
                    draw[linear.intercept()].into(),
                    &origin,
                    &draw[linear.coefficients()],
                )
            };
            Vec::from_iter(layout.linear_predictors().map(through))
        };
        let draws: Vec<_> = values
            .chunks(layout.size())
            .map(|draw| (coefficients(draw), &draw[layout.auxiliaries()]))
            .collect();
        let found = self.of_posterior(&rows, &execution, usize::MAX, |regression, prepared| {
            regression.integral(prepared, &draws, options.chains, options.seed)
        })?;
        Ok((found.log_value, found.error))
    }
}
