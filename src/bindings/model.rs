//! Reads Python's description of a model. Points cross the boundary in the user's units.

use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{RowArrays, Table, matrix_from_numpy};
use super::partitioned::AnyRows;
use super::run::run;
use super::statistics::PyStatistics;
use crate::data::{Matrix, Rows};
use crate::family::{Kind, MAX_AUXILIARIES};
use crate::likelihood::{Likelihood, Order, Partitioned, Standardisation};
use crate::model::{Joint, Model, Parameter, Shape};
use crate::optimize::{Objective, kinks};

/// A shape's name and numbers, the bounds, and the unit.
type PackedParameter = (String, Vec<f64>, f64, f64, f64);

/// The fields of Python's `Problem`.
#[derive(FromPyObject)]
struct Fields<'py> {
    kind: (String, Vec<f64>),
    sums: Bound<'py, PyStatistics>,
    shift: Vec<f64>,
    origin: Vec<f64>,
    centre: f64,
    parameters: Vec<PackedParameter>,
    simplex: bool,
    /// The mean, the precision's factor, the shape and the scale.
    conjugate: Option<(Vec<f64>, PyReadonlyArray2<'py, f64>, f64, f64)>,
    /// The mean and the factor.
    penalty: Option<(Vec<f64>, PyReadonlyArray2<'py, f64>)>,
}

pub struct Problem<'py> {
    pub object: Bound<'py, PyAny>,
    kind: Kind,
    sums: Bound<'py, PyStatistics>,
    units: Standardisation,
    pub origin: Vec<f64>,
    pub parameters: Vec<Parameter>,
    joint: Joint,
}

impl<'py> FromPyObject<'_, 'py> for Problem<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let Fields { kind, sums, shift, origin, centre, parameters, simplex, conjugate, penalty } =
            object.extract()?;
        let kind = match (kind.0.as_str(), &kind.1[..]) {
            ("gaussian", []) => Kind::Gaussian,
            ("binomial", []) => Kind::Binomial,
            ("poisson", []) => Kind::Poisson,
            ("negative_binomial", []) => Kind::NegativeBinomial,
            ("student_t", []) => Kind::StudentT,
            ("huber", &[threshold, level]) => Kind::Huber { threshold, level },
            ("power", &[1.0, smoothing]) => Kind::Absolute { smoothing },
            ("power", &[power, smoothing]) => Kind::Power { power, smoothing },
            _ => return Err(PyValueError::new_err("no such family")),
        };
        let width = sums.get().0.predictors();
        if shift.len() != width
            || origin.len() != width
            || parameters.len() != 1 + width + kind.auxiliaries()
        {
            return Err(PyValueError::new_err("the parts of the problem differ in size"));
        }
        let parameters: Vec<Parameter> = parameters
            .iter()
            .enumerate()
            .map(|(j, packed)| parameter(packed, j > width))
            .collect::<PyResult<_>>()?;
        let joint = match (conjugate, penalty) {
            (Some((mean, factor, shape, scale)), _) => {
                let factor = matrix_from_numpy(&factor);
                if mean.len() != 1 + width || factor.ncols() != 1 + width || kind.auxiliaries() == 0
                {
                    return Err(PyValueError::new_err(
                        "the conjugate prior does not fit the problem",
                    ));
                }
                Joint::Conjugate { mean, factor, shape, scale }
            }
            (None, Some((mean, factor))) => {
                let factor = matrix_from_numpy(&factor);
                if mean.len() != 1 + width || factor.ncols() != 1 + width {
                    return Err(PyValueError::new_err("the penalty does not fit the problem"));
                }
                Joint::Quadratic { mean, factor }
            }
            (None, None) if simplex => Joint::Simplex { predictors: width },
            (None, None) => Joint::Independent,
        };
        let response_scale = parameters[0].unit.recip();
        let scale =
            parameters[1..=width].iter().map(|parameter| parameter.unit * response_scale).collect();
        Ok(Self {
            object: object.to_owned(),
            kind,
            sums,
            units: Standardisation { shift, scale, centre, response_scale },
            origin,
            parameters,
            joint,
        })
    }
}

fn parameter(
    &(ref name, ref numbers, low, high, unit): &PackedParameter,
    logarithmic: bool,
) -> PyResult<Parameter> {
    let shape = match (name.as_str(), &numbers[..]) {
        ("flat", []) => Shape::Flat,
        ("normal", &[loc, scale]) => Shape::Normal { loc, scale },
        ("student", &[df, loc, scale]) => Shape::Student { df, loc, scale },
        ("laplace", &[loc, scale]) => Shape::Laplace { loc, scale },
        ("gamma", &[shape, scale]) => Shape::Gamma { shape, scale },
        ("inverse_gamma", &[shape, scale]) => Shape::InverseGamma { shape, scale },
        ("reciprocal", []) => Shape::Reciprocal,
        ("beta", &[a, b]) => Shape::Beta { a, b },
        _ => return Err(PyValueError::new_err("no such prior")),
    };
    if !(low <= high && unit.is_normal()) {
        return Err(crate::error::Error::NotFinite.into());
    }
    Ok(Parameter { shape, low, high, unit, logarithmic })
}

impl Problem<'_> {
    pub fn model<'a>(&'a self, rows: &'a AnyRows<'_>) -> PyResult<Model<'a>> {
        let (statistics, units) = (&self.sums.get().0, &self.units);
        let (rows, partitioned) = match rows {
            AnyRows::Absent => (None, None),
            AnyRows::Here(arrays) => (Some(arrays.view()?), None),
            AnyRows::Partitioned(parts) => {
                let [x, y] = [units.predictors(), 1].map(Matrix::without_rows);
                (Some(Rows::new(x, y)), Some(parts as &dyn Partitioned))
            }
        };
        if rows.map_or(self.kind != Kind::Gaussian, |rows| rows.predictors() != units.predictors())
        {
            return Err(PyValueError::new_err("the problem needs its own rows"));
        }
        let likelihood =
            rows.map(|rows| Likelihood { kind: self.kind, rows, units, statistics, partitioned });
        Ok(Model::new(statistics, units, likelihood, &self.origin, &self.parameters, &self.joint))
    }

    pub fn centre(&self) -> f64 {
        self.units.centre
    }

    /// About how many multiplications one Hessian takes.
    pub fn hessian_cost(&self) -> usize {
        (self.sums.get().0.totals.count as usize + self.parameters.len())
            .saturating_mul((self.parameters.len() + 8).pow(2))
    }

    /// The variables for these parameters, moved within their bounds. The intercept of a
    /// response that has a centre is relative to that.
    pub fn variables(&self, values: &[f64]) -> PyResult<Vec<f64>> {
        if values.len() != self.parameters.len() {
            return Err(PyValueError::new_err("expected one value for each parameter"));
        }
        let variable = |(parameter, value): (&Parameter, &f64)| {
            parameter.variable(value.clamp(parameter.low, parameter.high))
        };
        Ok(self.parameters.iter().zip(values).map(variable).collect())
    }

    pub fn values(&self, variables: &[f64]) -> Vec<f64> {
        let value = |(parameter, &variable): (&Parameter, &f64)| {
            let limits = parameter.limits();
            match variable {
                // A logarithm would round the bound.
                _ if variable <= limits.low => parameter.low,
                _ if variable >= limits.high => parameter.high,
                _ => parameter.value(variable)[0],
            }
        };
        let variables = self.joint.effective(variables.to_vec(), &self.parameters);
        self.parameters.iter().zip(&variables).map(value).collect()
    }
}

/// The loss of the rows plus the priors' penalty, at each row of `points`.
#[pyfunction]
pub fn cost<'py>(
    problem: Problem<'py>,
    rows: Bound<'py, PyAny>,
    points: PyReadonlyArray2<'_, f64>,
    execution: Bound<'_, PyAny>,
) -> PyResult<Vec<f64>> {
    let rows = AnyRows::read(&rows, &problem)?;
    let model = problem.model(&rows)?.summarised();
    let points = points.as_array();
    let points: Vec<_> = points
        .rows()
        .into_iter()
        .map(|row| problem.variables(&row.to_vec()))
        .collect::<PyResult<_>>()?;
    rows.run(&execution, problem.hessian_cost().saturating_mul(points.len()), |job| {
        job.begin("costs", points.len());
        let cost = |point: &Vec<f64>| {
            job.check()?;
            job.advance(1);
            Ok(model.evaluate(point, Order::Gradient, job)?.value + kinks(model.limits(), point))
        };
        points.iter().map(cost).collect()
    })
}

/// For each row: the curvature of its loss, and its slopes by the linear predictor and by the
/// auxiliaries' logarithms. The linear predictor is in the intercept's unit.
#[pyfunction]
pub fn row_derivatives<'py>(
    problem: Problem<'py>,
    rows: RowArrays<'py>,
    values: Vec<f64>,
    execution: Bound<'py, PyAny>,
) -> PyResult<Table<'py>> {
    let rows = AnyRows::Here(rows);
    let model = problem.model(&rows)?;
    let likelihood = model.likelihood().expect("there are rows");
    let point = model.in_units(problem.variables(&values)?);
    let mut table = vec![[0.0; 2 + MAX_AUXILIARIES]; likelihood.rows.count()];
    run(&execution, problem.hessian_cost(), |job| {
        likelihood.row_derivatives(&point, &mut table, job)
    })?;
    Ok(Array2::from(table).into_pyarray(execution.py()))
}
