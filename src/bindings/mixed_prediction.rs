//! The errors and the predictions of fits with group effects.

use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::{
    Array, PredictorArrays, Table, Vector, column_of, expect, matrix_from_numpy, view,
};
use super::group_sums::{GroupArrays, PyGroupSums, groups_of, rows_in};
use super::mixed::{Design, DesignFields, EstimateFields, cost, factors_of};
use super::run::run;
use crate::error::Result;
use crate::family::Choice;
use crate::mixed::{self, Errors, GroupRows, GroupSums, NewRows, Simulation};
use crate::runtime::Job;

/// See [`Errors`].
#[pyclass(module = "credibly._core", frozen)]
struct MixedErrors {
    design: Design,
    sums: Py<PyGroupSums>,
    /// None if the model is not Gaussian.
    is_restricted: Option<bool>,
    errors: Errors,
}

impl MixedErrors {
    fn find_freedom(&self, job: &Job) -> Result<()> {
        let Some(is_restricted) = self.is_restricted.filter(|_| !self.errors.has_freedom()) else {
            return Ok(());
        };
        let sums = (&self.sums.get().0, is_restricted);
        self.design.with_linear(sums, job, |linear| self.errors.find_freedom(linear, job))
    }

    /// Runs `work`, which visits each new row so many `times`.
    fn with_rows<T: Send>(
        &self,
        (x, groups): (&PredictorArrays<'_>, &[GroupArrays<'_>]),
        times: usize,
        execution: &Bound<'_, PyAny>,
        work: impl FnOnce(&GroupSums, NewRows<'_>, &Job) -> Result<T> + Send,
    ) -> PyResult<T> {
        let (x, sums) = (x.view()?, &self.sums.get().0);
        let groups = groups_of(groups, x.rows())?;
        let shapes = groups.iter().map(|group| (group.levels, group.width()));
        let is_alike = shapes.eq(sums.groups.iter().map(|group| (group.levels, group.width())));
        expect(is_alike && x.columns() + 1 == sums.shift.len(), "the fit's columns and groups")?;
        let cost = cost(sums).saturating_add(x.rows() * times * (x.columns() + 4).pow(2));
        run(execution, cost, |job| work(sums, NewRows { x, groups: &groups }, job))
    }
}

#[pymethods]
impl MixedErrors {
    #[new]
    fn new(
        design: DesignFields<'_>,
        sums: Py<PyGroupSums>,
        estimate: EstimateFields<'_>,
        restricted: Option<bool>,
    ) -> PyResult<Self> {
        let (design, _) = design.beside(&sums.get().0)?;
        let errors =
            Errors::new(estimate.checked(&design, restricted.map(|_| 1))?, restricted.is_some());
        Ok(Self { design, sums, is_restricted: restricted, errors })
    }

    fn freedom<'py>(
        &self,
        contrasts: PyReadonlyArray2<'py, f64>,
        execution: Bound<'py, PyAny>,
    ) -> PyResult<Vector<'py>> {
        let (contrasts, sums) = (matrix_from_numpy(&contrasts), &self.sums.get().0);
        expect(contrasts.ncols() == sums.shift.len(), "contrasts of all the coefficients")?;
        let found = run(&execution, cost(sums), |job| {
            self.find_freedom(job).and_then(|()| self.errors.freedom(&contrasts))
        })?;
        Ok(PyArray1::from_vec(execution.py(), found))
    }

    fn variances<'py>(
        &self,
        x: PredictorArrays<'py>,
        groups: Vec<GroupArrays<'py>>,
        noise: Option<PyReadonlyArray1<'py, f64>>,
        execution: Bound<'py, PyAny>,
    ) -> PyResult<(Vector<'py>, Vector<'py>)> {
        let noise = noise.map(|noise| noise.as_array().to_vec());
        expect(
            noise.as_ref().is_none_or(|noise| noise.len() == rows_in(&groups)),
            "noise for each row",
        )?;
        let found = self.with_rows((&x, &groups), 20, &execution, |sums, rows, job| {
            self.find_freedom(job)?;
            self.errors.variances(sums, rows, noise.as_deref(), job)
        })?;
        Ok(found.map(|values| PyArray1::from_vec(execution.py(), values)).into())
    }

    fn draws<'py>(
        &self,
        x: PredictorArrays<'py>,
        groups: Vec<GroupArrays<'py>>,
        count: usize,
        seed: u64,
        execution: Bound<'py, PyAny>,
    ) -> PyResult<Table<'py>> {
        let table = PyArray2::zeros(execution.py(), [count, rows_in(&groups)], false);
        let mut writable = table.readwrite();
        let values = writable.as_slice_mut()?;
        self.with_rows((&x, &groups), count, &execution, |sums, rows, job| {
            self.errors.draw(sums, rows, seed, values, job)
        })?;
        Ok(table)
    }
}

/// See [`mixed::group_effects`].
#[pyfunction]
fn group_effects<'py>(
    groups: Vec<GroupArrays<'py>>,
    effects: Vec<PyReadonlyArray2<'py, f64>>,
    factors: Vec<PyReadonlyArray2<'py, f64>>,
    execution: Bound<'py, PyAny>,
) -> PyResult<(Vector<'py>, Option<Vector<'py>>)> {
    let (py, rows) = (execution.py(), rows_in(&groups));
    let groups = groups_of(&groups, rows)?;
    let factors = factors_of(&factors, &Vec::from_iter(groups.iter().map(GroupRows::width)))?;
    let shapes = effects.iter().map(|own| own.as_array().dim());
    expect(
        shapes.eq(groups.iter().map(|group| (group.levels, group.width()))),
        "each level's effects",
    )?;
    let arrays = Vec::from_iter(effects.iter().map(|own| own.as_array()));
    let by_rows = Vec::from_iter(arrays.iter().map(|own| own.as_standard_layout()));
    let effects = Vec::from_iter(by_rows.iter().map(|own| own.as_slice().expect("it is in order")));
    let known = PyArray1::zeros(py, rows, false);
    let mut writable = known.readwrite();
    let values = writable.as_slice_mut()?;
    let sds = run(&execution, 20 * rows * groups.len(), |job| {
        mixed::group_effects(&groups, (&effects, &factors), values, job)
    })?;
    Ok((known, sds.map(|sds| PyArray1::from_vec(py, sds))))
}

/// See [`Simulation`].
#[pyfunction]
#[allow(clippy::too_many_arguments, reason = "they are the simulation's fields")]
fn mixed_simulate<'py>(
    family: Choice,
    auxiliaries: Vec<f64>,
    linear: Array<'py>,
    groups: Vec<GroupArrays<'py>>,
    factors: Vec<PyReadonlyArray2<'py, f64>>,
    trials: Option<Array<'py>>,
    noise: Option<Array<'py>>,
    classes: Option<Array<'py>>,
    count: usize,
    seed: u64,
    observed: bool,
    execution: Bound<'py, PyAny>,
) -> PyResult<Table<'py>> {
    let (linear, declared) = (view(&linear)?, family.auxiliaries().len());
    let (rows, fits) = (linear.columns(), [1, count].contains(&linear.rows()));
    expect(fits && auxiliaries.len() == declared, "a linear predictor and auxiliaries")?;
    let groups = groups_of(&groups, rows)?;
    let simulation = Simulation {
        choice: family.uncensored(),
        auxiliaries: &auxiliaries,
        linear,
        groups: &groups,
        factors: &factors_of(&factors, &Vec::from_iter(groups.iter().map(GroupRows::width)))?,
        trials: column_of(rows, &trials)?,
        noise: column_of(rows, &noise)?,
        is_observed: observed,
        classes: column_of(rows, &classes)?,
    };
    let table = PyArray2::zeros(execution.py(), [count, rows], false);
    let mut writable = table.readwrite();
    let values = writable.as_slice_mut()?;
    run(&execution, 100 * values.len(), |job| simulation.run(seed, values, job))?;
    Ok(table)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<MixedErrors>()?;
    module.add_function(wrap_pyfunction!(group_effects, module)?)?;
    module.add_function(wrap_pyfunction!(mixed_simulate, module)?)
}
