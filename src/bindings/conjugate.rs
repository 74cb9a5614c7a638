//! The linear model's exact posterior.

use numpy::prelude::*;
use numpy::{PyArray1, PyArrayDyn, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyTuple};

use super::arrays::{
    Array, PredictorArrays, Table, Vector, coefficients_to_numpy, column_of, matrix_from_numpy,
    matrix_to_numpy,
};
use super::prior::read_priors;
use super::run::run;
use super::source::{decode, encode};
use super::statistics::{PySolution, PyStatistics};
use crate::conjugate::{
    Diagonal, Exact, InverseGamma, Noise, ParameterPrior, Quantities, Query, SigmaPosterior,
    Students, Variates,
};
use crate::error::Result;
use crate::model::{Prior, Shape};
use crate::runtime::Job;

pub fn require(holds: bool) -> PyResult<()> {
    if holds { Ok(()) } else { Err(PyValueError::new_err("the arguments do not fit together")) }
}

fn floats(array: Bound<'_, PyAny>) -> PyResult<Vec<f64>> {
    Ok(array.extract::<PyReadonlyArray1<'_, f64>>()?.as_array().to_vec())
}

/// A known sigma, a conjugate prior's shape and scale, or any distribution.
fn noise(sigma: &Bound<'_, PyAny>) -> PyResult<Noise> {
    if let Ok(known) = sigma.extract() {
        Ok(Noise::Known(known))
    } else if let Ok(pair) = sigma.cast::<PyTuple>() {
        let (shape, scale) = pair.extract()?;
        Ok(Noise::Conjugate(InverseGamma { shape, scale }))
    } else {
        sigma.extract().map(Noise::Unknown)
    }
}

fn parameter_prior(prior: &Prior) -> PyResult<ParameterPrior> {
    Ok(match prior.shape {
        _ if prior.is_known() => ParameterPrior::LeftOut,
        Shape::Flat => ParameterPrior::Flat,
        Shape::Normal { loc, scale } => ParameterPrior::Normal { loc, scale },
        Shape::Student { df, loc, scale } => ParameterPrior::Student { df, loc, scale },
        _ => return Err(PyValueError::new_err("no exact posterior has this prior")),
    })
}

#[derive(FromPyObject)]
enum LinearPrior<'py> {
    /// For the intercept, even if it is absent, and for each coefficient. Then the intercept's origin.
    Independent(Bound<'py, PyList>, PyReadonlyArray1<'py, f64>),
    /// The mean, and the precision's lower Cholesky factor.
    Joint(Vec<f64>, PyReadonlyArray2<'py, f64>),
}

/// The predictors, any offsets, and each row's multiple of sigma.
type RowArguments<'py> = (PredictorArrays<'py>, Option<Array<'py>>, PyReadonlyArray1<'py, f64>);

/// Of Python's `NewRows`, whose weights are precisions.
pub fn observed<'py>(rows: &Bound<'py, PyAny>) -> PyResult<RowArguments<'py>> {
    (rows.getattr("x")?, rows.getattr("offset")?, rows.call_method0("noise")?)
        .into_pyobject(rows.py())?
        .extract()
}

/// Zeros if there is no array.
pub fn values_of(count: usize, array: &Option<Array<'_>>) -> PyResult<Vec<f64>> {
    let column = column_of(count, array)?;
    Ok((0..count).map(|row| column.map_or(0.0, |column| column.get(row, 0))).collect())
}

pub fn with_rows<T>(
    (x, offset, noise): &RowArguments<'_>,
    origin: &[f64],
    work: impl FnOnce(&Quantities<'_>) -> PyResult<T>,
) -> PyResult<T> {
    let (x, noise) = (x.view()?, noise.as_slice()?);
    require(noise.len() == x.rows() && origin.len() == x.columns())?;
    work(&Quantities { x, origin, offset: &values_of(x.rows(), offset)?, noise })
}

/// Whose distributions a question is about. Where it is optional, `None` stands for sigma.
#[derive(FromPyObject)]
enum Subject<'py> {
    Rows(RowArguments<'py>),
    /// Positions among any intercept and the coefficients.
    Parameters(Vec<usize>),
}

impl Subject<'_> {
    fn count(&self) -> usize {
        match self {
            Self::Rows(rows) => rows.2.len(),
            Self::Parameters(positions) => positions.len(),
        }
    }
}

/// See [`Exact`].
#[pyclass(name = "Exact", module = "credibly._core", frozen)]
pub struct PyExact {
    exact: Exact,
    sigma: Py<PyAny>,
    execution: Py<PyAny>,
}

impl PyExact {
    fn integrate(
        sigma: Bound<'_, PyAny>,
        mean_field: bool,
        execution: Bound<'_, PyAny>,
        cost: usize,
        diagonal: impl FnOnce(&Job) -> Result<Diagonal> + Send,
    ) -> PyResult<Self> {
        let noise = noise(&sigma)?;
        let exact = run(&execution, cost, |job| {
            job.begin("integrating", 0);
            Exact::new(diagonal(job)?, noise, mean_field)
        })?;
        Ok(Self { exact, sigma: sigma.unbind(), execution: execution.unbind() })
    }

    fn run<T: Send>(
        &self,
        py: Python<'_>,
        cost: usize,
        work: impl FnOnce(&Exact, &Job) -> Result<T> + Send,
    ) -> PyResult<T> {
        run(self.execution.bind(py), cost, |job| work(&self.exact, job))
    }

    /// Runs `work`, which asks about so many `values` in all.
    fn about<T: Send>(
        &self,
        py: Python<'_>,
        subject: &Subject<'_>,
        values: usize,
        are_training: bool,
        work: impl FnOnce(&Exact, &Quantities<'_>, &Job) -> Result<T> + Send,
    ) -> PyResult<T> {
        let size = self.exact.size();
        let cost =
            subject.count().max(values / 2) * size * (self.exact.variables() + 32) + 1000 * values;
        match subject {
            Subject::Rows(rows) => with_rows(rows, self.exact.origin(), |rows| {
                self.run(py, cost, |exact, job| {
                    exact.with_rows(rows, are_training, job, |rows| work(exact, rows, job))
                })
            }),
            Subject::Parameters(positions) => {
                require(positions.iter().all(|&position| position < size))?;
                self.run(py, cost, |exact, job| {
                    exact.with_positions(positions, job, |rows| work(exact, rows, job))
                })
            }
        }
    }

    fn sigma(&self) -> PyResult<&SigmaPosterior> {
        self.exact.sigma().ok_or_else(|| PyValueError::new_err("sigma takes no quadrature"))
    }

    /// For `count` draws, from a NumPy `Generator`, with the cost of using them.
    fn variates(&self, generator: &Bound<'_, PyAny>, count: usize) -> PyResult<(Variates, usize)> {
        let rank = self.exact.rank();
        let draw = |method: &str, size: usize| floats(generator.call_method1(method, (size,))?);
        let (others, normals) = match self.exact.variance() {
            Some(InverseGamma { shape, .. }) => {
                let gammas = floats(generator.call_method1("standard_gamma", (shape, count))?)?;
                let others = gammas.into_iter().map(|gamma| [gamma, 0.0]).collect();
                (others, draw("standard_normal", count * rank)?)
            }
            None => {
                let normals = draw("standard_normal", count * rank)?;
                (draw("random", 2 * count)?.as_chunks().0.to_vec(), normals)
            }
        };
        Ok((Variates { normals, others }, count * (rank + 50) * (rank + 20)))
    }
}

#[pymethods]
impl PyExact {
    /// Rebuilds what `__getnewargs__` gave.
    #[new]
    fn new(
        diagonal: &[u8],
        sigma: Bound<'_, PyAny>,
        mean_field: bool,
        execution: Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let diagonal = decode(diagonal)?;
        Self::integrate(sigma, mean_field, execution, 0, |_| Ok(diagonal))
    }

    fn __getnewargs__<'py>(
        &self,
        py: Python<'py>,
    ) -> (Bound<'py, PyBytes>, &Py<PyAny>, bool, &Py<PyAny>) {
        let mean_field = self.exact.mean_field().is_some();
        (encode(py, &self.exact.diagonal()), &self.sigma, mean_field, &self.execution)
    }

    /// `fit` is the least-squares fit on all the columns, which only wide statistics go without.
    #[staticmethod]
    fn of(
        statistics: &PyStatistics,
        fit: Option<&PySolution>,
        prior: LinearPrior<'_>,
        sigma: Bound<'_, PyAny>,
        mean_field: bool,
        execution: Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        let (sums, width, cost) = (&statistics.0, statistics.0.predictors(), statistics.cost());
        require(fit.is_none() == sums.gram.wide().is_some())?;
        fit.map(|fit| statistics.check_fit(fit, width, None)).transpose()?;
        match prior {
            LinearPrior::Independent(priors, origin) => {
                let priors = read_priors(&priors, 1 + width)?;
                let priors = priors.iter().map(parameter_prior).collect::<PyResult<Vec<_>>>()?;
                require(origin.len() == width)?;
                // A file may name any prior, and only the intercept's may be a Student-t.
                let is_student = |one: &_| matches!(one, ParameterPrior::Student { .. });
                require(!priors[usize::from(!mean_field)..].iter().any(is_student))?;
                let origin = origin.as_array().to_vec();
                Self::integrate(sigma, mean_field, execution, cost, |job| match fit {
                    Some(fit) => Diagonal::independent(sums, &fit.0, &priors, origin, job),
                    None => Diagonal::thin(sums, &priors, origin, job),
                })
            }
            LinearPrior::Joint(mean, lower) => {
                let (size, lower) = (mean.len(), matrix_from_numpy(&lower));
                require([width, width + 1].contains(&size) && lower.shape() == (size, size))?;
                Self::integrate(sigma, mean_field, execution, width.pow(3), |job| match fit {
                    Some(fit) => Diagonal::joint(sums, &fit.0, mean, lower, job),
                    None => {
                        let sums = sums.whole(job)?;
                        Diagonal::joint(
                            &sums,
                            &sums.solve_all(size > width, job)?,
                            mean,
                            lower,
                            job,
                        )
                    }
                })
            }
        }
    }

    #[getter]
    fn size(&self) -> usize {
        self.exact.size()
    }

    #[getter]
    fn log_evidence(&self) -> f64 {
        self.exact.log_evidence()
    }

    #[getter]
    fn is_mixture(&self) -> bool {
        self.exact.is_mixture()
    }

    #[getter]
    fn origin<'py>(&self, py: Python<'py>) -> Vector<'py> {
        PyArray1::from_slice(py, self.exact.origin())
    }

    #[getter]
    fn coefficients<'py>(&self, py: Python<'py>) -> Table<'py> {
        coefficients_to_numpy(py, &self.exact.coefficients())
    }

    #[getter]
    fn sds<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py>> {
        let cost = self.exact.size() * self.exact.variables();
        Ok(PyArray1::from_vec(py, self.run(py, cost, Exact::sds_in)?))
    }

    /// The variance of sigma, unless that is known, is taken from the last of `sds`.
    fn covariance<'py>(&self, py: Python<'py>, sds: Vec<f64>) -> PyResult<Table<'py>> {
        require(matches!(sds.len().checked_sub(self.exact.size()), Some(0 | 1)))?;
        let found = self.run(py, sds.len().pow(3), |exact, job| exact.covariance(&sds, job))?;
        Ok(matrix_to_numpy(py, found.as_ref()))
    }

    /// The shape and the scale of the posterior of sigma's square, if it is in closed form.
    #[getter]
    fn variance(&self) -> Option<(f64, f64)> {
        self.exact.variance().map(|InverseGamma { shape, scale }| (shape, scale))
    }

    /// The support and the tail's power of sigma's posterior, which must take quadrature.
    #[getter]
    fn sigma_range(&self) -> PyResult<((f64, f64), f64)> {
        self.sigma().map(|sigma| (sigma.support().into(), sigma.tail_power))
    }

    /// The evidence lower bounds, whether they settled, and [`Exact::sigma_moments`].
    #[getter]
    fn ascent<'py>(&self, py: Python<'py>) -> (Vector<'py>, bool, [Vector<'py>; 2]) {
        let (bounds, converged) = match self.exact.mean_field() {
            Some(fit) => (fit.history.clone(), fit.converged),
            None => (vec![self.exact.log_evidence()], true),
        };
        let moments =
            self.exact.sigma_moments.map(|(mean, sd)| PyArray1::from_vec(py, vec![mean, sd]));
        (PyArray1::from_vec(py, bounds), converged, moments)
    }

    fn mode<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py>> {
        Ok(PyArray1::from_vec(py, self.run(py, 0, |exact, _| exact.mode())?))
    }

    fn sigma_mode(&self, py: Python<'_>) -> PyResult<f64> {
        let sigma = self.sigma()?;
        self.run(py, 0, |_, _| sigma.mode(false))
    }

    fn draw<'py>(
        &self,
        generator: Bound<'py, PyAny>,
        count: usize,
    ) -> PyResult<(Table<'py>, Vector<'py>)> {
        let (py, (random, cost)) = (generator.py(), self.variates(&generator, count)?);
        let (draws, sigmas) = self.run(py, cost, |exact, job| exact.draw(random, job))?;
        let draws =
            PyArray1::from_vec(py, draws).reshape([count, 1 + self.exact.origin().len()])?;
        Ok((draws, PyArray1::from_vec(py, sigmas)))
    }

    /// What `draw` gave, as values of the parameters in the order of the mode's.
    fn named<'py>(
        &self,
        draws: PyReadonlyArray2<'py, f64>,
        sigmas: PyReadonlyArray1<'py, f64>,
    ) -> PyResult<Vector<'py>> {
        require(
            draws.is_c_contiguous()
                && draws.shape() == [sigmas.len(), 1 + self.exact.origin().len()],
        )?;
        Ok(PyArray1::from_vec(draws.py(), self.exact.named(draws.as_slice()?, sigmas.as_slice()?)))
    }

    fn log_weights<'py>(
        &self,
        generator: Bound<'py, PyAny>,
        count: usize,
    ) -> PyResult<Vector<'py>> {
        let (py, (random, cost)) = (generator.py(), self.variates(&generator, count)?);
        Ok(PyArray1::from_vec(py, self.run(py, cost, |exact, job| exact.log_weights(random, job))?))
    }

    /// The fields of the [`Students`], unless the distributions are mixtures.
    fn closed_form<'py>(
        &self,
        py: Python<'py>,
        subject: Subject<'_>,
    ) -> PyResult<Option<(f64, Vector<'py>, Vector<'py>)>> {
        if self.exact.is_mixture() && self.exact.mean_field().is_none() {
            return Ok(None);
        }
        let found = self.about(py, &subject, 0, false, Exact::closed_form)?;
        Ok(found.map(|Students { df, locs, scales }| {
            (df, PyArray1::from_vec(py, locs), PyArray1::from_vec(py, scales))
        }))
    }

    /// Each mixture's mean or, if `sd`, its standard deviation.
    fn moment<'py>(
        &self,
        py: Python<'py>,
        subject: Option<Subject<'_>>,
        sd: bool,
    ) -> PyResult<Vector<'py>> {
        let found = match subject {
            Some(subject) if sd => self.about(py, &subject, 0, false, Exact::mixture_sds)?,
            Some(subject) => self.about(py, &subject, 0, false, Exact::means)?,
            None if sd => vec![self.sigma()?.mean_and_sd().1],
            None => vec![self.sigma()?.mean_and_sd().0],
        };
        Ok(PyArray1::from_vec(py, found))
    }

    /// The `"cdf"`, `"quantile"` or `"logpdf"` at `values`, whose last axis is the mixtures' if
    /// they are several.
    fn ask<'py>(
        &self,
        subject: Option<Subject<'_>>,
        query: &str,
        values: PyReadonlyArrayDyn<'py, f64>,
    ) -> PyResult<Bound<'py, PyArrayDyn<f64>>> {
        let query = match query {
            "cdf" => Query::Cdf,
            "logpdf" => Query::LogDensity,
            "quantile" => Query::Quantile,
            _ => return Err(PyValueError::new_err("no such query")),
        };
        // Reversing the axes puts each mixture's values together.
        let (py, count) = (values.py(), subject.as_ref().map_or(1, Subject::count));
        require(count == 1 || values.shape().last() == Some(&count))?;
        let mut table = values.as_array().t().as_standard_layout().into_owned();
        let values = table.as_slice_mut().expect("the standard layout is contiguous");
        if let Some(subject) = subject {
            let total = values.len();
            self.about(py, &subject, total, false, |exact, rows, job| {
                exact.ask(query, rows, values, job)
            })?;
        } else {
            let sigma = self.sigma()?;
            self.run(py, 1000 * values.len(), |_, job| sigma.ask(query, values, job))?;
        }
        Ok(table.reversed_axes().into_pyarray(py))
    }

    /// The two ends of each mixture's interval that holds `level`: the equal-tailed one or, if
    /// `densest`, the shortest.
    fn intervals<'py>(
        &self,
        py: Python<'py>,
        subject: Subject<'_>,
        level: f64,
        densest: bool,
    ) -> PyResult<Vector<'py>> {
        let query = if densest { Query::Densest(level) } else { Query::Quantile };
        let tail = 0.5 * (1.0 - level);
        let mut ends = [tail, 1.0 - tail].repeat(subject.count());
        self.about(py, &subject, ends.len(), false, |exact, rows, job| {
            exact.ask(query, rows, &mut ends, job)
        })?;
        Ok(PyArray1::from_vec(py, ends))
    }

    /// For each row, the two values of [`Exact::leave_out`], NaN for the Pareto shape that sampled
    /// posteriors have there, and whether it needs a refit.
    fn leave_out<'py>(&self, rows: Bound<'py, PyAny>, y: Array<'py>) -> PyResult<Table<'py>> {
        let (py, rows) = (y.py(), Subject::Rows(observed(&rows)?));
        let y = &values_of(rows.count(), &Some(y))?;
        let [without, with] = self.about(py, &rows, 2 * y.len(), true, |exact, rows, job| {
            exact.leave_out(rows, y, job)
        })?;
        let row = |(without, with): (f64, f64)| [without, with, f64::NAN, without.is_nan().into()];
        PyArray1::from_iter(py, without.into_iter().zip(with).flat_map(row)).reshape([y.len(), 4])
    }
}
