//! Posteriors with group effects, their evidence and their cross-validation.

use numpy::ndarray::{Array2, Array3, Array4};
use numpy::{
    IntoPyArray, PyArray1, PyArray2, PyArray3, PyArray4, PyArrayMethods, PyReadonlyArray1,
    PyReadonlyArray2, PyReadonlyArray3, PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use super::arrays::{
    Cube, RowArrays, Table, Vector, column_of, expect, matrix_from_numpy, matrix_to_numpy,
};
use super::chains::{OptionFields, PyRun, choice_named};
use super::group_sums::{GroupArrays, PyGroupSums, groups_of};
use super::mixed::{check_terms, widths};
use super::prediction::{GroupTables, Mixture, group_draws};
use super::run::run;
use super::statistics::PyStatistics;
use crate::data::{GroupRows, Matrix, Rows};
use crate::diagnostics::leave_one_out;
use crate::error::Result;
use crate::family::Kind;
use crate::mixed::draw_effects;
use crate::mixed::posterior::{self, GroupPrior, Problem, Record, Sampled, Source};
use crate::model::{Joint, Prior};
use crate::runtime::{Job, stream};

#[derive(FromPyObject)]
#[allow(clippy::large_enum_variant, reason = "a call has only one")]
enum SourceFields<'py> {
    Sums(Bound<'py, PyGroupSums>),
    Rows(RowArrays<'py>, Vec<GroupArrays<'py>>),
}

/// The specification, the statistics, the source, each group's terms and priors, and the execution.
#[derive(FromPyObject)]
struct ProblemFields<'py>(
    Bound<'py, PyAny>,
    Bound<'py, PyStatistics>,
    SourceFields<'py>,
    Vec<Vec<Vec<usize>>>,
    Vec<(PyReadonlyArray2<'py, f64>, Vec<Prior>, f64)>,
    Bound<'py, PyAny>,
);

impl ProblemFields<'_> {
    fn priors(&self, widths: &[usize]) -> PyResult<Vec<GroupPrior>> {
        check_terms(&self.3, widths)?;
        expect(self.4.len() == widths.len(), "priors for each group")?;
        let mut priors = Vec::new();
        for (((basis, sds, eta), terms), &k) in self.4.iter().zip(&self.3).zip(widths) {
            let basis = matrix_from_numpy(basis);
            expect(
                basis.shape() == (k, k) && sds.len() == k && *eta > 0.0,
                "a prior for each of a group's columns",
            )?;
            let is_plain = basis == faer::Mat::<f64>::identity(k, k);
            expect(is_plain || !sds.iter().any(Prior::is_known), "no basis beside a known sd")?;
            priors.push(GroupPrior { basis, sds: sds.clone(), terms: terms.clone(), eta: *eta });
        }
        Ok(priors)
    }

    fn run<T: Send>(
        &self,
        work: impl FnOnce(&Problem<'_>, &Job) -> Result<T> + Send,
    ) -> PyResult<T> {
        let statistics = &self.1.get().0;
        let specification = &super::specification::read(&self.0, statistics.predictors())?;
        let is_plain = matches!(specification.joint, Joint::Independent | Joint::Quadratic { .. });
        expect(is_plain && statistics.totals.count > 0, "rows, and a prior for each coefficient")?;
        let groups;
        let (source, widths, predictors) = match &self.2 {
            SourceFields::Sums(sums) => {
                let sums = &sums.get().0;
                (Source::Sums(sums), widths(sums), sums.shift.len() - 1)
            }
            SourceFields::Rows(rows, arrays) => {
                let rows = rows.view()?;
                groups = groups_of(arrays, rows.count())?;
                expect(
                    rows.count() > 0 && groups.iter().all(|own| own.levels > 0),
                    "rows with levels",
                )?;
                (
                    Source::Rows(rows, &groups),
                    groups.iter().map(GroupRows::width).collect(),
                    rows.predictors(),
                )
            }
        };
        let suits =
            Kind::Family(specification.choice).is_gaussian() == matches!(source, Source::Sums(_));
        expect(suits && predictors == statistics.predictors(), "the model's own sums or rows")?;
        let problem = Problem { specification, statistics, source, priors: &self.priors(&widths)? };
        run(&self.5, usize::MAX, |job| work(&problem, job))
    }
}

#[derive(IntoPyObject)]
struct Drawn<'py> {
    run: PyRun,
    is_marginal: bool,
    origin: Vector<'py>,
    intercepts: Vector<'py>,
    stride: usize,
    effects: Vec<Bound<'py, PyArray4<f64>>>,
    factors: Vec<Bound<'py, PyArray4<f64>>>,
    /// The effects' means, sds, R-hats and effective sizes.
    summaries: Vec<Cube<'py>>,
}

#[pyfunction]
fn mixed_posterior<'py>(
    py: Python<'py>,
    problem: ProblemFields<'py>,
    method: &str,
    options: OptionFields,
) -> PyResult<Drawn<'py>> {
    let (choice, options) = (choice_named(method)?, options.options()?);
    let (Sampled { run, record, is_marginal }, origin) =
        problem.run(|own, job| own.sample(choice, options, job))?;
    let Record { chains, draws, stride, intercepts, effects, factors, summaries } = record;
    let (mut rest, kept) = (&summaries[..], draws.div_ceil(stride));
    let mut drawn = Drawn {
        run: PyRun::of_length(py, run, chains, draws),
        is_marginal,
        origin: origin.into_pyarray(py),
        intercepts: intercepts.into_pyarray(py),
        stride,
        effects: Vec::new(),
        factors: Vec::new(),
        summaries: Vec::new(),
    };
    let table = |shape: [usize; 4], values| {
        Array4::from_shape_vec(shape, values).expect("it has that shape").into_pyarray(py)
    };
    for ((effects, factors), (_, sds, _)) in effects.into_iter().zip(factors).zip(&problem.4) {
        let (k, levels) = (sds.len(), effects.len() / (chains * kept * sds.len()));
        drawn.effects.push(table([chains, kept, levels, k], effects));
        drawn.factors.push(table([chains, draws, k, k], factors));
        let own = rest.split_off(..levels * k).expect("each effect has a summary");
        let own = Vec::from_iter(own.iter().map(|own| [own.mean, own.sd, own.r_hat, own.ess]));
        drawn.summaries.push(
            Array3::from_shape_fn((4, levels, k), |(j, level, a)| own[level * k + a][j])
                .into_pyarray(py),
        );
    }
    Ok(drawn)
}

/// See [`Problem::evidence`].
#[pyfunction]
fn mixed_evidence(
    problem: ProblemFields<'_>,
    options: OptionFields,
) -> PyResult<(f64, f64, Vec<f64>)> {
    let options = options.options()?;
    let (found, values) = problem.run(|own, job| own.evidence(options, job))?;
    Ok((found.log_value, found.error, values))
}

/// See [`posterior::orthogonal_bases`].
#[pyfunction]
fn group_bases<'py>(
    sums: Bound<'py, PyGroupSums>,
    terms: Vec<Vec<Vec<usize>>>,
    weight: f64,
) -> PyResult<Vec<(Table<'py>, Vector<'py>)>> {
    let (py, sums) = (sums.py(), &sums.get().0);
    check_terms(&terms, &widths(sums))?;
    let found = posterior::orthogonal_bases(sums, &terms, weight)?.into_iter();
    Ok(found
        .map(|(basis, sds)| (matrix_to_numpy(py, basis.as_ref()), PyArray1::from_vec(py, sds)))
        .collect())
}

/// See [`draw_effects`].
#[pyfunction]
fn population_draws<'py>(
    factors: PyReadonlyArray3<'py, f64>,
    levels: usize,
    seed: u64,
    execution: Bound<'py, PyAny>,
) -> PyResult<Cube<'py>> {
    let (count, k, columns) = factors.as_array().dim();
    expect(k > 0 && k == columns, "a factor for each draw")?;
    let (factors, table) = (
        Vec::from_iter(factors.as_array().iter().copied()),
        PyArray3::zeros(execution.py(), [count, levels, k], false),
    );
    let mut writable = table.readwrite();
    let values = writable.as_slice_mut()?;
    run(&execution, 20 * values.len(), |job| draw_effects((&factors, k), seed, values, job))?;
    Ok(table)
}

/// See [`posterior::draw_correlations`].
#[pyfunction]
fn lkj_draws(py: Python<'_>, size: usize, eta: f64, count: usize, seed: u64) -> PyResult<Cube<'_>> {
    expect(eta > 0.0 && eta.is_finite(), "a positive eta")?;
    let mut random = stream(seed, 0);
    let values = (0..count).flat_map(|_| posterior::draw_correlations(size, eta, &mut random));
    Ok(Array3::from_shape_vec((count, size, size), values.collect())
        .expect("they are square")
        .into_pyarray(py))
}

/// See [`posterior::level_likelihoods`].
#[pyfunction]
fn level_likelihoods<'py>(
    mixture: Mixture<'py>,
    y: PyReadonlyArray1<'py, f64>,
    integrated: Vec<GroupTables<'py>>,
    seed: u64,
) -> PyResult<Table<'py>> {
    let (draws, y) = (mixture.draws()?, y.as_array().to_vec());
    let (count, length) = (draws.count(), draws.x.rows());
    let (groups, factors): (Vec<_>, Vec<_>) = group_draws(&integrated, (count, length), true)?
        .iter()
        .map(|own| (own.rows, own.tables))
        .unzip();
    let has_levels = groups.iter().all(|group| group.codes.iter().all(|&code| code >= 0));
    expect(
        y.len() == length && length > 0 && has_levels && !groups.is_empty(),
        "rows with levels",
    )?;
    let [trials, weights, frequencies] =
        [&mixture.trials, &mixture.weights, &mixture.frequencies].map(|own| column_of(length, own));
    let (trials, frequencies) = (trials?, frequencies?);
    let factor = |column: Option<Matrix<'_>>, row: usize| column.map_or(1.0, |own| own.get(row, 0));
    let weights = weights.map(|own| {
        Vec::from_iter((0..length).map(|row| factor(own, row) * factor(frequencies, row)))
    })?;
    let rows = Rows {
        x: draws.x,
        y: Matrix::from_rows(&y, 1),
        weights: Some(Matrix::from_rows(&weights, 1)),
        offset: None,
        trials,
        frequencies,
    };
    let (family, auxiliaries) = (mixture.family, mixture.auxiliaries(count)?);
    let table = PyArray2::zeros(mixture.execution.py(), [count, groups[0].levels], false);
    let mut writable = table.readwrite();
    let values = writable.as_slice_mut()?;
    // With no row that counts, every likelihood is one.
    if rows.counted().next().is_some() {
        run(&mixture.execution, 300 * count * length, |job| {
            posterior::level_likelihoods(
                (family, rows),
                (&draws, &auxiliaries),
                (&groups, &factors),
                seed,
                values,
                job,
            )
        })?;
    }
    Ok(table)
}

/// For each column of log-likelihoods by draw, what [`leave_one_out`] gives.
#[pyfunction]
fn smoothed_leave_out<'py>(
    table: PyReadonlyArray2<'py, f64>,
    efficiency: f64,
    execution: Bound<'py, PyAny>,
) -> PyResult<Table<'py>> {
    let (values, log_weights) = (table.as_array(), vec![0.0; table.shape()[0]]);
    expect(!log_weights.is_empty(), "draws")?;
    let mut found = vec![[0.0; 4]; values.ncols()];
    run(&execution, 50 * values.len(), |job| {
        job.each(&mut found, |column, own| {
            *own = leave_one_out(&values.column(column).to_vec(), &log_weights, efficiency);
            Ok(())
        })
    })?;
    Ok(Array2::from(found).into_pyarray(execution.py()))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MAX_EFFECT_VALUES", posterior::MAX_EFFECT_VALUES)?;
    module.add_function(wrap_pyfunction!(mixed_posterior, module)?)?;
    module.add_function(wrap_pyfunction!(mixed_evidence, module)?)?;
    module.add_function(wrap_pyfunction!(group_bases, module)?)?;
    module.add_function(wrap_pyfunction!(population_draws, module)?)?;
    module.add_function(wrap_pyfunction!(lkj_draws, module)?)?;
    module.add_function(wrap_pyfunction!(level_likelihoods, module)?)?;
    module.add_function(wrap_pyfunction!(smoothed_leave_out, module)?)
}
