//! Fits with group effects.

use faer::Mat;
use numpy::ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::{RowArrays, Table, Vector, expect, matrix_from_numpy, matrix_to_numpy};
use super::group_sums::{GroupArrays, PyGroupSums, groups_of};
use super::run::run;
use super::statistics::PyStatistics;
use crate::error::Result;
use crate::family::Choice;
use crate::mixed::{
    self, Estimate, Fixed, Generalised, Group, GroupRows, GroupSums, Linear, Method, Status,
};
use crate::runtime::Job;

/// The ordinary statistics, the columns that are not aliased, whether there is an intercept, and
/// each group's terms.
pub struct Design {
    statistics: Py<PyStatistics>,
    columns: Vec<usize>,
    intercept: bool,
    terms: Vec<Vec<Vec<usize>>>,
}

/// Those, and the execution.
#[derive(FromPyObject)]
pub struct DesignFields<'py>(
    Py<PyStatistics>,
    Vec<usize>,
    bool,
    Vec<Vec<Vec<usize>>>,
    Bound<'py, PyAny>,
);

impl<'py> DesignFields<'py> {
    /// For so many predictors, and groups of these widths.
    pub fn checked(
        self,
        predictors: usize,
        widths: &[usize],
    ) -> PyResult<(Design, Bound<'py, PyAny>)> {
        let Self(statistics, columns, intercept, terms, execution) = self;
        let are_known = columns.iter().all(|&column| column < predictors);
        expect(statistics.get().0.predictors() == predictors && are_known, "the model's columns")?;
        check_terms(&terms, widths)?;
        Ok((Design { statistics, columns, intercept, terms }, execution))
    }

    pub fn beside(self, sums: &GroupSums) -> PyResult<(Design, Bound<'py, PyAny>)> {
        self.checked(sums.shift.len() - 1, &widths(sums))
    }
}

impl Design {
    fn with_fixed<T>(&self, job: &Job, work: impl FnOnce(&Fixed<'_>) -> Result<T>) -> Result<T> {
        let statistics = self.statistics.get().0.whole(job)?;
        work(&Fixed::new(&statistics, &self.columns, self.intercept, job)?)
    }

    pub fn with_linear<T>(
        &self,
        (sums, is_restricted): (&GroupSums, bool),
        job: &Job,
        work: impl FnOnce(Linear<'_>) -> Result<T>,
    ) -> Result<T> {
        self.with_fixed(job, |fixed| {
            work(Linear::new(fixed, sums, &self.terms, is_restricted, job)?)
        })
    }
}

/// For groups of these widths.
pub fn check_terms(terms: &[Vec<Vec<usize>>], widths: &[usize]) -> PyResult<()> {
    let is_partition = |(terms, &width): (&Vec<Vec<usize>>, &usize)| {
        let mut all = terms.concat();
        all.sort_unstable();
        all.into_iter().eq(0..width) && !terms.iter().any(Vec::is_empty)
    };
    let has_all = !terms.is_empty() && terms.len() == widths.len();
    expect(has_all && terms.iter().zip(widths).all(is_partition), "each column in one term")
}

pub fn widths(sums: &GroupSums) -> Vec<usize> {
    sums.groups.iter().map(Group::width).collect()
}

/// About how many multiplications a search on these sums may take.
pub fn cost(sums: &GroupSums) -> usize {
    let entries: usize = sums.pairs.iter().map(|pair| pair.products.len()).sum();
    let crossed = entries - sums.pairs[0].products.len();
    (100 * entries + crossed * crossed).saturating_mul(sums.shift.len() + 4)
}

/// The origin, the root, the factors and the auxiliaries.
#[derive(FromPyObject)]
pub struct EstimateFields<'py>(
    Vec<f64>,
    PyReadonlyArray2<'py, f64>,
    Vec<PyReadonlyArray2<'py, f64>>,
    Vec<f64>,
);

pub fn factors_of(
    arrays: &[PyReadonlyArray2<'_, f64>],
    widths: &[usize],
) -> PyResult<Vec<Mat<f64>>> {
    let shapes = arrays.iter().map(|array| array.as_array().dim());
    expect(shapes.eq(widths.iter().map(|&k| (k, k))), "a factor for each group")?;
    Ok(arrays.iter().map(matrix_from_numpy).collect())
}

impl EstimateFields<'_> {
    pub fn checked(self, design: &Design, auxiliaries: Option<usize>) -> PyResult<Estimate> {
        let (given, first) = (matrix_from_numpy(&self.1), usize::from(!design.intercept));
        let predictors = design.statistics.get().0.predictors();
        let fits = self.0.len() == predictors && given.nrows() + first == predictors + 1;
        expect(
            fits && auxiliaries.is_none_or(|count| count == self.3.len()),
            "the model's estimate",
        )?;
        let mut root = Mat::zeros(predictors + 1, given.ncols());
        root.get_mut(first.., ..).copy_from(given);
        let widths = Vec::from_iter(design.terms.iter().map(|terms| terms.concat().len()));
        Ok(Estimate {
            origin: self.0,
            root,
            factors: factors_of(&self.2, &widths)?,
            auxiliaries: self.3,
        })
    }
}

#[derive(IntoPyObject)]
struct Report<'py> {
    status: &'static str,
    method: &'static str,
    nodes: usize,
    laplace_error: Option<f64>,
    history: Vector<'py>,
    log_likelihood: f64,
    coef: Vector<'py>,
    origin: Vector<'py>,
    root: Table<'py>,
    auxiliaries: Vec<f64>,
    auxiliary_root: Table<'py>,
    factors: Vec<Table<'py>>,
    effects: Vec<Table<'py>>,
    effect_sds: Vec<Table<'py>>,
    sums: Bound<'py, PyGroupSums>,
    variances: (f64, Vec<f64>, f64),
}

fn method_name(method: Method) -> (&'static str, usize) {
    match method {
        Method::Exact => ("ml", 0),
        Method::Restricted => ("reml", 0),
        Method::Laplace => ("laplace", 0),
        Method::Quadrature(nodes) => ("quadrature", nodes),
        Method::Propagation(nodes) => ("expectation propagation", nodes),
    }
}

fn report<'py>(
    found: mixed::Report,
    intercept: bool,
    sums: Bound<'py, PyGroupSums>,
) -> Report<'py> {
    let (py, (method, nodes)) = (sums.py(), method_name(found.method));
    let Estimate { origin, root, factors, auxiliaries } = found.estimate;
    let tables = |groups: Vec<Vec<f64>>| {
        let table = |(values, factor): (Vec<f64>, &Mat<f64>)| {
            let shape = (values.len() / factor.nrows(), factor.nrows());
            Array2::from_shape_vec(shape, values).expect("whole levels").into_pyarray(py)
        };
        groups.into_iter().zip(&factors).map(table).collect()
    };
    Report {
        status: match found.status {
            Status::Converged => "converged",
            Status::OutOfSteps => "out of steps",
            Status::Stalled => "stalled",
            Status::Inexact => "inexact",
        },
        method,
        nodes,
        laplace_error: found.laplace_error,
        history: PyArray1::from_vec(py, found.history),
        log_likelihood: found.log_likelihood,
        coef: PyArray1::from_vec(py, found.coef),
        origin: PyArray1::from_vec(py, origin),
        root: matrix_to_numpy(py, root.get(usize::from(!intercept).., ..)),
        auxiliaries,
        auxiliary_root: matrix_to_numpy(py, found.auxiliary_root.as_ref()),
        effects: tables(found.effects),
        effect_sds: tables(found.effect_sds),
        factors: factors.iter().map(|factor| matrix_to_numpy(py, factor.as_ref())).collect(),
        sums,
        variances: found.variances,
    }
}

/// The design, the sums, and whether the likelihood is the restricted one.
type LinearProblem<'py> = (DesignFields<'py>, Bound<'py, PyGroupSums>, bool);

#[pyfunction]
fn linear_mixed_fit(problem: LinearProblem<'_>) -> PyResult<Report<'_>> {
    let (sums, is_restricted) = (&problem.1.get().0, problem.2);
    let (design, execution) = problem.0.beside(sums)?;
    let found = run(&execution, cost(sums), |job| {
        design.with_linear((sums, is_restricted), job, |linear| linear.fit(job))
    })?;
    Ok(report(found, design.intercept, problem.1))
}

/// A negative `group` is the noise.
#[pyfunction]
fn linear_mixed_profile<'py>(
    problem: LinearProblem<'py>,
    estimate: EstimateFields<'py>,
    group: isize,
    level: f64,
) -> PyResult<Table<'py>> {
    let (sums, is_restricted) = (&problem.1.get().0, problem.2);
    let (design, execution) = problem.0.beside(sums)?;
    let (estimate, group) = (estimate.checked(&design, Some(1))?, usize::try_from(group).ok());
    expect(group.is_none_or(|group| group < sums.groups.len()), "one of the groups")?;
    let ends = run(&execution, cost(sums).saturating_mul(10), |job| {
        design.with_linear((sums, is_restricted), job, |linear| {
            linear.intervals(&estimate, group, level, job)
        })
    })?;
    Ok(Array2::from(ends).into_pyarray(execution.py()))
}

/// The design, the rows, their groups, the family and the method.
#[derive(FromPyObject)]
struct GeneralisedProblem<'py>(
    DesignFields<'py>,
    RowArrays<'py>,
    Vec<GroupArrays<'py>>,
    Choice,
    String,
);

impl GeneralisedProblem<'_> {
    /// `prepare` gives the auxiliaries' starts, and whatever else `work` needs.
    fn run<P: Send, T: Send>(
        self,
        coef: &[f64],
        prepare: impl FnOnce(&Design) -> PyResult<(Vec<f64>, P)>,
        work: impl FnOnce(Generalised<'_>, &[f64], P, &Job) -> Result<T> + Send,
    ) -> PyResult<T> {
        let (rows, choice) = (self.1.view()?, self.3);
        let groups = groups_of(&self.2, rows.count())?;
        let widths = Vec::from_iter(groups.iter().map(GroupRows::width));
        let (design, execution) = self.0.checked(rows.predictors(), &widths)?;
        let (auxiliaries, prepared) = prepare(&design)?;
        let fits =
            coef.len() == 1 + rows.predictors() && auxiliaries.len() == choice.auxiliaries().len();
        expect(
            fits && rows.count() > 0 && groups.iter().all(|group| group.levels > 0),
            "rows and a start",
        )?;
        run(&execution, 2000 * rows.count() * (coef.len() + widths.len()), |job| {
            design.with_fixed(job, |fixed| {
                let model = Generalised::new(
                    fixed,
                    (rows, &groups),
                    &design.terms,
                    (choice, &auxiliaries),
                    job,
                )?;
                work(model, &auxiliaries, prepared, job)
            })
        })
    }
}

#[pyfunction]
fn mixed_fit<'py>(
    py: Python<'py>,
    problem: GeneralisedProblem<'py>,
    coef: Vec<f64>,
    auxiliaries: Vec<f64>,
) -> PyResult<Report<'py>> {
    let (is_checked, intercept) = (problem.4 != "laplace", problem.0.2);
    let mut found = problem.run(
        &coef,
        |_| Ok((auxiliaries, ())),
        |model, auxiliaries, (), job| model.fit(&coef, auxiliaries, is_checked, job),
    )?;
    let sums = Bound::new(py, PyGroupSums(found.sums.take().expect("it has working weights")))?;
    Ok(report(found, intercept, sums))
}

#[pyfunction]
fn mixed_profile<'py>(
    problem: GeneralisedProblem<'py>,
    estimate: EstimateFields<'py>,
    coef: Vec<f64>,
    method: &str,
    nodes: usize,
    group: usize,
    level: f64,
) -> PyResult<Table<'py>> {
    let (py, groups) = (problem.0.4.py(), problem.2.len());
    let known = [Method::Quadrature(nodes), Method::Propagation(nodes)];
    let method =
        known.into_iter().find(|&one| method_name(one).0 == method).unwrap_or(Method::Laplace);
    let prepare = |design: &Design| {
        let is_small = groups == 1 && design.terms[0].concat().len() <= 2;
        let suits = is_small || !matches!(method, Method::Quadrature(_));
        expect(
            group < groups && nodes <= crate::numeric::hermite::MAX_NODES && suits,
            "the fit's method",
        )?;
        estimate.checked(design, None).map(|estimate| (estimate.auxiliaries.clone(), estimate))
    };
    let ends = problem.run(&coef, prepare, |model, _, estimate, job| {
        model.intervals((&coef, &estimate, method), group, level, job)
    })?;
    Ok(Array2::from(ends).into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MAX_FACTOR_ENTRIES", mixed::MAX_ENTRIES)?;
    module.add_class::<PyGroupSums>()?;
    module.add_function(wrap_pyfunction!(linear_mixed_fit, module)?)?;
    module.add_function(wrap_pyfunction!(linear_mixed_profile, module)?)?;
    module.add_function(wrap_pyfunction!(mixed_fit, module)?)?;
    module.add_function(wrap_pyfunction!(mixed_profile, module)?)
}
