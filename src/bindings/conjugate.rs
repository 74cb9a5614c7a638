//! The linear model's exact posterior, and the search for its most probable prior.

use std::sync::{Arc, Mutex};

use numpy::prelude::*;
use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray1, PyReadwriteArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::arrays::{PredictorArrays, Table, Vector, matrix_from_numpy, matrix_to_numpy};
use super::run::run;
use crate::conjugate::{
    Evidence, MeanField, Posterior, Quantities, Query, Sigma, SigmaPosterior, SigmaPrior, Spectrum,
    StudentIntercept,
};
use crate::error::{Error, Result};
use crate::linear_map::LinearMap;

fn require(holds: bool) -> PyResult<()> {
    if holds { Ok(()) } else { Err(PyValueError::new_err("the arrays do not fit together")) }
}

/// Python's `Spectrum`.
#[derive(FromPyObject)]
struct SpectrumFields<'py> {
    base: PyReadonlyArray1<'py, f64>,
    basis: PyReadonlyArray2<'py, f64>,
    flat: usize,
    strength: PyReadonlyArray1<'py, f64>,
    signal: PyReadonlyArray1<'py, f64>,
    residual_norm: f64,
    count: f64,
    log_constant: f64,
}

/// Python's `SigmaPrior`.
#[derive(FromPyObject)]
struct PriorFields {
    logpdf: Py<PyAny>,
    log_share: f64,
    support: (f64, f64),
    quantiles: Vec<f64>,
    tail_power: f64,
}

/// What a prior's density raised, which may have been on another thread.
#[derive(Clone, Default)]
struct Raised(Arc<Mutex<Option<PyErr>>>);

impl Raised {
    fn explain<T>(&self, outcome: PyResult<T>) -> PyResult<T> {
        outcome.map_err(|error| self.0.lock().expect("no holder panics").take().unwrap_or(error))
    }

    /// Runs `work` without the GIL.
    fn detach<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> PyResult<T> {
        self.explain(py.detach(work).map_err(PyErr::from))
    }

    fn prior(&self, fields: PriorFields) -> SigmaPrior {
        let PriorFields { logpdf, log_share, support, quantiles, tail_power } = fields;
        let raised = self.clone();
        let log_density = move |sigmas: &[f64]| {
            let found = Python::attach(|py| {
                let found = logpdf.bind(py).call1((PyArray1::from_slice(py, sigmas),))?;
                let found: PyReadonlyArray1<'_, f64> = found.extract()?;
                require(found.len() == sigmas.len())?;
                Ok(found.as_array().iter().map(|value| value - log_share).collect())
            });
            found.map_err(|error| {
                *raised.0.lock().expect("no holder panics") = Some(error);
                Error::Cancelled
            })
        };
        SigmaPrior {
            log_density: Arc::new(log_density),
            support: support.into(),
            quantiles,
            tail_power,
        }
    }
}

/// Python's `Linear`.
#[derive(FromPyObject)]
struct LinearFields<'py> {
    x: PredictorArrays<'py>,
    origin: Vec<f64>,
    offset: PyReadonlyArray1<'py, f64>,
    noise: PyReadonlyArray1<'py, f64>,
    execution: Bound<'py, PyAny>,
}

impl LinearFields<'_> {
    /// As functions of this many parameters.
    fn view(&self, parameters: usize) -> PyResult<Quantities<'_>> {
        let (x, offset, noise) = (self.x.view()?, self.offset.as_slice()?, self.noise.as_slice()?);
        require([offset.len(), noise.len()] == [x.rows(); 2] && self.origin.len() == x.columns())?;
        require(matches!(parameters.checked_sub(x.columns()), Some(0 | 1)))?;
        Ok(Quantities { x, origin: &self.origin, offset, noise })
    }
}

/// See [`Posterior`].
#[pyclass(name = "MixedPosterior", module = "credibly._core", frozen)]
pub struct PyMixedPosterior {
    posterior: Posterior,
    parameters: usize,
    raised: Raised,
    arguments: Py<PyTuple>,
}

impl PyMixedPosterior {
    fn sigma(&self) -> PyResult<&SigmaPosterior> {
        match &self.posterior.sigma {
            Sigma::Unknown(posterior) => Ok(posterior),
            Sigma::Known(_) => Err(PyValueError::new_err("sigma is known")),
        }
    }

    fn mean_field(&self) -> PyResult<&MeanField> {
        self.posterior.mean_field.as_ref().ok_or_else(|| PyValueError::new_err("it is exact"))
    }
}

#[pymethods]
impl PyMixedPosterior {
    /// `sigma` is a number or a prior. `student` is the degrees of freedom and the scale of a t
    /// prior on the first parameter. `mean_field` asks for that approximation: it says whether the
    /// prior scales with sigma, and gives a start.
    #[new]
    fn new(
        spectrum: Bound<'_, PyAny>,
        sigma: Bound<'_, PyAny>,
        student: Option<(f64, f64)>,
        mean_field: Option<(bool, f64)>,
    ) -> PyResult<Self> {
        let py = sigma.py();
        let arguments = (&spectrum, &sigma, student, mean_field).into_pyobject(py)?.unbind();
        let fields: SpectrumFields<'_> = spectrum.extract()?;
        let [base, strength, signal] = [&fields.base, &fields.strength, &fields.signal]
            .map(|values| values.as_array().to_vec());
        let SpectrumFields { flat, residual_norm, count, log_constant, .. } = fields;
        let basis = matrix_from_numpy(&fields.basis);
        let (parameters, size) = basis.shape();
        require(
            base.len() == parameters
                && strength.len() == signal.len()
                && flat + signal.len() <= size,
        )?;
        require(student.is_none() || (parameters > 0 && mean_field.is_none()))?;
        let student = student.map(|(df, scale)| {
            StudentIntercept::new(df, basis.row(0).iter().map(|loading| loading / scale).collect())
        });
        let spectrum =
            Spectrum { size, flat, strength, signal, residual_norm, count, log_constant, student };
        let raised = Raised::default();
        let (approximation, sigma) = match sigma.extract() {
            Ok(known) => (None, Sigma::Known(known)),
            Err(_) => {
                let prior = raised.prior(sigma.extract()?);
                let (approximation, sigma) = raised.detach(py, || match mean_field {
                    Some((scaled, start)) => MeanField::fit(&spectrum, &prior, scaled, start)
                        .map(|(approximation, sigma)| (Some(approximation), sigma)),
                    None => Ok((None, SigmaPosterior::new(spectrum.clone(), prior)?)),
                })?;
                (approximation, Sigma::Unknown(Box::new(sigma)))
            }
        };
        let posterior = Posterior::new(spectrum, base, basis, sigma, approximation);
        Ok(Self { posterior, parameters, raised, arguments })
    }

    fn __getnewargs__(&self) -> &Py<PyTuple> {
        &self.arguments
    }

    /// Why the answers cannot be used, if they cannot.
    #[getter]
    fn fault(&self) -> Option<&'static str> {
        match self.sigma() {
            Ok(sigma) if sigma.tail_power <= 1.0 => Some("improper"),
            Ok(sigma) if sigma.is_diffuse => Some("diffuse"),
            _ => self.posterior.is_truncated().then_some("truncated"),
        }
    }

    #[getter]
    fn log_evidence(&self) -> f64 {
        self.posterior.log_evidence()
    }

    /// The misfit at one sigma, and the log evidence that there would be without it.
    fn evidence_terms(&self, sigma: f64) -> (f64, f64) {
        (self.posterior.spectrum.misfit(sigma), self.posterior.spectrum.log_normaliser(sigma))
    }

    fn moments<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Vector<'py>, Table<'py>, Vector<'py>, Table<'py>)> {
        let found = py.detach(|| self.posterior.moments())?;
        Ok((
            PyArray1::from_vec(py, found.mean),
            matrix_to_numpy(py, found.root.as_ref()),
            PyArray1::from_vec(py, found.sigma_row),
            matrix_to_numpy(py, found.unbounded.as_ref()),
        ))
    }

    fn mode<'py>(&self, py: Python<'py>) -> PyResult<(Vector<'py>, f64)> {
        let (parameters, sigma) = self.raised.detach(py, || self.posterior.mode())?;
        Ok((PyArray1::from_vec(py, parameters), sigma))
    }

    /// Makes each row of standard Normals a draw of the spectrum's variables, and gives the sigmas.
    /// Each draw takes two uniform values.
    fn draw<'py>(
        &self,
        uniforms: PyReadonlyArray2<'py, f64>,
        mut normals: PyReadwriteArray2<'py, f64>,
        execution: Bound<'py, PyAny>,
    ) -> PyResult<Vector<'py>> {
        let (uniforms, size) = (uniforms.as_slice()?.as_chunks().0, self.posterior.spectrum.size);
        require(normals.is_c_contiguous() && normals.shape() == [uniforms.len(), size])?;
        let mut rows = normals.as_slice_mut()?.chunks_mut(size.max(1));
        let mut draws: Vec<_> =
            uniforms.iter().map(|&pair| (pair, rows.next().unwrap_or_default(), 0.0)).collect();
        run(&execution, draws.len() * 50 * (size + 20), |job| {
            job.fill(&mut draws, |_, draws| {
                for (uniforms, w, sigma) in draws {
                    *sigma = self.posterior.draw(*uniforms, w);
                }
                Ok(())
            })
        })?;
        Ok(PyArray1::from_iter(execution.py(), draws.into_iter().map(|draw| draw.2)))
    }

    /// Replaces `values`, a row for each quantity, by the answers to the [`Query`] of this name.
    #[pyo3(signature = (query, linear, values, level = 0.0))]
    fn predict(
        &self,
        query: &str,
        linear: LinearFields<'_>,
        mut values: PyReadwriteArray2<'_, f64>,
        level: f64,
    ) -> PyResult<()> {
        let (rows, (count, width)) = (linear.view(self.parameters)?, values.as_array().dim());
        require(values.is_c_contiguous() && count == rows.x.rows())?;
        let query = match query {
            "cdf" => Query::Cdf,
            "logpdf" => Query::LogDensity,
            "quantile" => Query::Quantile,
            "hdi" if width == 2 => Query::Densest(level),
            "leave_out" => Query::LeftOut,
            _ => return Err(PyValueError::new_err("no such query")),
        };
        let (values, size) = (values.as_slice_mut()?, self.parameters);
        let cost = count * (size * (size + 32) + 1000 * width);
        self.raised.explain(run(&linear.execution, cost, |job| {
            self.posterior.predict(query, &rows, values, job)
        }))
    }

    /// The mean, the standard deviation and the tail's power.
    fn sigma_moments(&self) -> PyResult<(f64, f64, f64)> {
        let (mean, sd) = self.sigma()?.mean_and_sd();
        Ok((mean, sd, self.sigma()?.tail_power))
    }

    fn sigma_mode(&self, py: Python<'_>) -> PyResult<f64> {
        let sigma = self.sigma()?;
        self.raised.detach(py, || sigma.mode(false))
    }

    /// Replaces `values` by sigma's `"cdf"`, `"quantile"` or `"logpdf"` there.
    fn describe_sigma(
        &self,
        query: &str,
        mut values: PyReadwriteArray1<'_, f64>,
        execution: Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let (sigma, values) = (self.sigma()?, values.as_slice_mut()?);
        self.raised.explain(run(&execution, 1000 * values.len(), |job| {
            job.fill(values, |_, values| {
                match query {
                    "cdf" => values.iter_mut().for_each(|value| *value = sigma.cdf(*value)),
                    "quantile" => {
                        values.iter_mut().for_each(|value| *value = sigma.quantile(*value))
                    }
                    _ => values.copy_from_slice(&sigma.log_densities(values)?),
                }
                Ok(())
            })
        }))
    }

    /// The approximation's evidence lower bounds, and whether they settled.
    fn ascent(&self) -> PyResult<(&[f64], bool)> {
        self.mean_field().map(|found| (&found.history[..], found.converged))
    }

    /// The approximation's importance weights at some draws of the variables and of sigma.
    fn log_weights<'py>(
        &self,
        w: PyReadonlyArray2<'py, f64>,
        sigmas: Vec<f64>,
    ) -> PyResult<Vector<'py>> {
        let (found, spectrum) = (self.mean_field()?, &self.posterior.spectrum);
        require(w.shape() == [sigmas.len(), spectrum.size])?;
        let rows = w.as_array();
        let draws = rows.rows().into_iter().zip(sigmas);
        Ok(PyArray1::from_iter(
            w.py(),
            draws.map(|(w, sigma)| found.log_weight(spectrum, &w.to_vec(), sigma)),
        ))
    }
}

/// See [`Evidence`].
#[pyclass(name = "Evidence", module = "credibly._core", frozen)]
pub struct PyEvidence(Evidence);

#[pymethods]
impl PyEvidence {
    #[new]
    fn new(strength: Vec<f64>, signal: Vec<f64>, rest: f64, count: f64) -> PyResult<Self> {
        require(strength.len() == signal.len())?;
        Ok(Self(Evidence { strength, signal, rest, count }))
    }

    fn __getnewargs__(&self) -> (&[f64], &[f64], f64, f64) {
        (&self.0.strength, &self.0.signal, self.0.rest, self.0.count)
    }

    /// The ratio, sigma, and whether the evidence is as high at the least ratio and at the greatest.
    fn maximum(
        &self,
        py: Python<'_>,
        rows: f64,
        intercept_variance: f64,
    ) -> PyResult<(f64, f64, bool, bool)> {
        let found = py.detach(|| self.0.maximum(rows, intercept_variance))?;
        Ok((found.ratio, found.sigma, found.at_ends[0], found.at_ends[1]))
    }

    fn log_occam_factor(&self, py: Python<'_>, ratio: f64, sigma: f64) -> PyResult<f64> {
        Ok(py.detach(|| self.0.log_occam_factor(ratio, sigma))?)
    }

    /// The functions of the map are the columns of `terms`, with a row for each parameter. The offsets are not read.
    fn leave_out(
        &self,
        terms: PyReadonlyArray2<'_, f64>,
        linear: LinearFields<'_>,
        mut responses: PyReadwriteArray1<'_, f64>,
    ) -> PyResult<()> {
        let (terms, responses) = (terms.as_array(), responses.as_slice_mut()?);
        let (rows, (size, count)) = (linear.view(terms.nrows())?, terms.dim());
        require(responses.len() == rows.x.rows() && count > self.0.strength.len())?;
        let map =
            LinearMap::from_fn(count, size, rows.origin, |function, term| terms[(term, function)]);
        let cost = responses.len() * (count + 40) * (size + 200);
        run(&linear.execution, cost, |job| {
            self.0.leave_out(&map, &rows.x, rows.noise, responses, job)
        })
    }
}
