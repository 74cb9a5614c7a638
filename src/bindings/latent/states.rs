//! A mixture or a hidden Markov model, with its prior.

use std::sync::Mutex;

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rand::RngExt;

use super::observations::ObservationArrays;
use super::{Maxima, Request, RequestFields, STEPS, SearchFields, filled, reports, wanted};
use crate::bindings::arrays::{Table, Vector, expect};
use crate::bindings::chains::PyRun;
use crate::bindings::run::run;
use crate::error::{Error, Result};
use crate::latent::states::{
    Categorical, Densities, Family, Kind, Normal, Pass, Poisson, Rows, Shape, Specification,
    StateModel, Structure, viterbi,
};
use crate::latent::{
    Blocks, InverseWishart, LatentModel, Observations, Predictions, Simplex, Wanted, predict,
};
use crate::numeric::Square;
use crate::runtime::{Job, stream};

/// Whether they are known values, and otherwise a Dirichlet's parameters, by rows.
type Simplexes = (bool, Vec<f64>);

/// Python's `StatePrior`, with every array flat.
#[derive(FromPyObject)]
struct PriorFields {
    weights: Simplexes,
    transitions: Simplexes,
    /// Normals' locations and precisions, or Gammas' shapes and rates.
    means: [Vec<f64>; 2],
    classes: Simplexes,
    /// Each free matrix's degrees of freedom, and their scales.
    covariances: [Vec<f64>; 2],
    is_exchangeable: bool,
}

fn simplexes((is_known, values): Simplexes, count: usize, size: usize) -> PyResult<Vec<Simplex>> {
    expect(values.len() == count * size, "a prior for each probability")?;
    let kind = if is_known { Simplex::Known } else { Simplex::Dirichlet };
    Ok(values.chunks(size).map(|row| kind(row.to_vec())).collect())
}

#[pyclass(module = "credibly._core", frozen)]
pub struct States {
    specification: Specification,
    sds: Vec<f64>,
    is_exchangeable: bool,
}

#[pymethods]
impl States {
    /// `kind` is a covariance structure or another family. There is a mean and an sd for each
    /// column or class.
    #[new]
    fn new(
        kind: &str,
        states: usize,
        is_markov: bool,
        centres: Vec<f64>,
        sds: Vec<f64>,
        prior: PriorFields,
    ) -> PyResult<Self> {
        let kind = match kind {
            "full" => Kind::Gaussian(Structure::Full),
            "tied" => Kind::Gaussian(Structure::Tied),
            "diagonal" => Kind::Gaussian(Structure::Diagonal),
            "spherical" => Kind::Gaussian(Structure::Spherical),
            "poisson" => Kind::Poisson,
            "categorical" => Kind::Categorical,
            _ => return Err(PyValueError::new_err("no such kind of state")),
        };
        let (width, [first, second]) = (centres.len(), prior.means);
        expect(states > 0 && width > 0 && sds.len() == width, "some states and columns")?;
        expect(first.len() == states * width && second.len() == first.len(), "the means' priors")?;
        let shape = Shape { states, width, kind, is_markov };
        let family: Box<dyn Family> = match kind {
            Kind::Gaussian(_) => {
                let ((count, size), [dfs, scales]) = (shape.matrices(), prior.covariances);
                expect(dfs.len() == count && scales.len() == count * size * size, "their scales")?;
                let each = |(df, scale)| InverseWishart { df, scale: Square::new(size, scale) };
                let covariances =
                    dfs.into_iter().zip(scales.chunks(size * size)).map(each).collect();
                Box::new(Normal { shape, locs: first, precisions: second, covariances })
            }
            Kind::Poisson => Box::new(Poisson { typical: centres, shapes: first, rates: second }),
            Kind::Categorical => Box::new(Categorical {
                classes: width,
                priors: simplexes(prior.classes, states, width)?,
            }),
        };
        let weights = simplexes(prior.weights, 1, states)?.remove(0);
        let transitions = simplexes(prior.transitions, if is_markov { states } else { 0 }, states)?;
        let specification = Specification { shape, weights, transitions, family };
        Ok(Self { specification, sds, is_exchangeable: prior.is_exchangeable })
    }

    /// About how many multiplications a step takes on so many rows.
    fn cost(&self, rows: usize) -> usize {
        self.specification.cost(rows)
    }

    fn search(
        &self,
        rows: ObservationArrays<'_>,
        sample: Option<ObservationArrays<'_>>,
        search: SearchFields,
        execution: Bound<'_, PyAny>,
    ) -> PyResult<Maxima> {
        let (rows, sample) =
            (self.view(&rows)?, sample.as_ref().map(|one| self.view(one)).transpose()?);
        let options = search.options(self.specification.shape.point_size())?;
        run(&execution, STEPS * self.cost(rows.x.rows()), |job| {
            let sample = sample.map(|rows| self.model(rows, job)).transpose()?;
            let sample = sample.as_ref().map(|one| one as &dyn LatentModel);
            Maxima::search(&self.model(rows, job)?, sample, options, job)
        })
    }

    /// `ask` gives the total of [`Self::sums`] over partitions of so many `rows`. It is called on
    /// this thread, which has the user's scheduler. Only the search's given points are tried.
    fn search_partitions(
        &self,
        py: Python<'_>,
        ask: Py<PyAny>,
        rows: f64,
        search: SearchFields,
    ) -> PyResult<Maxima> {
        let (shape, failure) = (self.specification.shape, Mutex::new(None));
        let options = search.options(shape.point_size())?;
        expect(options.starts == Some(0), "no random starts")?;
        let ask = |point: &[f64], is_variational: bool| {
            let sums = Python::attach(|py| {
                let sums: Vec<f64> = ask.call1(py, (point, is_variational))?.extract(py)?;
                expect(sums.len() == shape.sums_size(), "all the sums").map(|()| sums)
            });
            sums.map_err(|error| {
                *failure.lock().expect("no holder panics") = Some(error);
                Error::Cancelled
            })
        };
        let model =
            StateModel::new(&self.specification, Rows::Partitions(&ask, rows), &self.sds, true);
        let found = py.detach(|| Maxima::search(&model, None, options, &Job::sequential()));
        drop(model);
        failure.into_inner().expect("no holder panics").map_or_else(|| Ok(found?), Err)
    }

    /// One partition's part in a step.
    fn sums<'py>(
        &self,
        rows: ObservationArrays<'py>,
        point: Vec<f64>,
        is_variational: bool,
        execution: Bound<'py, PyAny>,
    ) -> PyResult<Vector<'py>> {
        expect(point.len() == self.specification.shape.point_size(), "a whole point")?;
        let rows = self.view(&rows)?;
        let sums = run(&execution, self.cost(rows.x.rows()), |job| {
            let densities =
                self.specification.at(&point, is_variational).ok_or(Error::NotFinite)?;
            Pass::new(&densities, &Blocks::new(rows), None, job)?.sums(job)
        })?;
        Ok(PyArray1::from_vec(execution.py(), sums))
    }

    /// A variational approximation needs no `rows`.
    fn sample(
        &self,
        rows: Option<ObservationArrays<'_>>,
        request: RequestFields,
        execution: Bound<'_, PyAny>,
    ) -> PyResult<PyRun> {
        let (shape, rows) =
            (self.specification.shape, rows.as_ref().map(|one| self.view(one)).transpose()?);
        let request = Request::new(request, shape.point_size(), shape.report_size())?;
        expect(rows.is_some() != request.is_variational, "rows for a sampler alone")?;
        let absent = |_: &[f64], _| Err(Error::NotFinite);
        let found = run(&execution, usize::MAX, |job| match rows {
            Some(rows) => request.draw(&self.model(rows, job)?, job),
            None => {
                let rows = Rows::Partitions(&absent, 0.0);
                request.draw(&StateModel::new(&self.specification, rows, &self.sds, true), job)
            }
        })?;
        Ok(request.finish(execution.py(), found, shape.report_size()))
    }

    /// For each row: its states' probabilities, a log density or its leave-one-out scores.
    fn predict<'py>(
        &self,
        draws: PyReadonlyArray2<'py, f64>,
        rows: ObservationArrays<'py>,
        name: &str,
        execution: Bound<'py, PyAny>,
    ) -> PyResult<Table<'py>> {
        let (rows, draws, wanted) = (self.view(&rows)?, self.reports(&draws)?, wanted(name)?);
        let (count, columns) = (rows.x.rows(), self.specification.shape.states);
        let width = wanted.width(columns, draws.len());
        filled([count, width], &execution, draws.len() * self.cost(count), |output, job| {
            let (blocks, densities) = (Blocks::new(rows), self.densities(&draws)?);
            let mut draws = passes(&densities, &blocks, job)?;
            draws.iter_mut().for_each(|pass| pass.is_filtered = name == "filtered");
            predict(&Predictions { draws: &draws, columns, wanted }, &blocks, output, job)?;
            let logs = match wanted {
                Wanted::Table => 0,
                Wanted::LeaveOneOut => 2,
                _ => width,
            };
            self.specification.each_constant(&rows, |row, constant| {
                output[row * width..][..logs].iter_mut().for_each(|log| *log += constant);
            });
            Ok(())
        })
    }

    /// For each draw, the probabilities of the states at the last row.
    fn last_states<'py>(
        &self,
        draws: PyReadonlyArray2<'py, f64>,
        rows: ObservationArrays<'py>,
        execution: Bound<'py, PyAny>,
    ) -> PyResult<Table<'py>> {
        let (rows, draws, shape) =
            (self.view(&rows)?, self.reports(&draws)?, self.specification.shape);
        expect(shape.is_markov, "a Markov chain")?;
        let cost = draws.len() * self.cost(rows.x.rows());
        filled([draws.len(), shape.states], &execution, cost, |output, job| {
            let (blocks, densities) = (Blocks::kept(rows, job)?, self.densities(&draws)?);
            job.each(&mut Vec::from_iter(output.chunks_mut(shape.states)), |draw, found| {
                found.copy_from_slice(
                    &Pass::new(&densities[draw], &blocks, None, job)?.last_state(),
                );
                Ok(())
            })
        })
    }

    fn viterbi<'py>(
        &self,
        report: PyReadonlyArray1<'py, f64>,
        rows: ObservationArrays<'py>,
        execution: Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyArray1<i64>>> {
        let (rows, report, shape) =
            (self.view(&rows)?, report.as_slice()?, self.specification.shape);
        expect(shape.is_markov && report.len() == shape.report_size(), "a Markov chain")?;
        let mut path = vec![0; rows.x.rows()];
        run(&execution, self.cost(path.len()), |job| {
            viterbi(&self.densities(&[report])?[0], &Blocks::new(rows), &mut path, job)
        })?;
        Ok(PyArray1::from_vec(execution.py(), path))
    }

    /// So many sequences of one length, each at a random draw. Any `starts` have, for each draw, the
    /// first state's probabilities.
    fn simulate<'py>(
        &self,
        draws: PyReadonlyArray2<'py, f64>,
        starts: Option<PyReadonlyArray2<'py, f64>>,
        count: usize,
        length: usize,
        seed: u64,
        execution: Bound<'py, PyAny>,
    ) -> PyResult<Table<'py>> {
        let (draws, shape) = (self.reports(&draws)?, self.specification.shape);
        let starts = match &starts {
            Some(table) => reports(table, shape.states)?,
            None => draws.iter().map(|draw| shape.parts(draw).weights).collect(),
        };
        expect(starts.len() == draws.len(), "a start for each draw")?;
        let (rows, width) = (count * length, shape.columns());
        filled([rows, width], &execution, self.cost(rows), |output, job| {
            let (densities, mut random) = (self.densities(&draws)?, stream(seed, 0));
            for sequence in output.chunks_mut((length * width).max(1)) {
                job.check()?;
                let draw = random.random_range(0..draws.len());
                densities[draw].simulate(starts[draw], sequence, &mut random);
            }
            Ok(())
        })
    }
}

impl States {
    fn view<'a>(&self, rows: &'a ObservationArrays<'_>) -> PyResult<Observations<'a>> {
        rows.view(self.specification.shape.columns(), self.specification.shape.is_markov)
    }

    fn model<'a>(&'a self, rows: Observations<'a>, job: &Job) -> Result<StateModel<'a>> {
        let rows = Rows::Memory(Blocks::kept(rows, job)?);
        Ok(StateModel::new(&self.specification, rows, &self.sds, self.is_exchangeable))
    }

    fn reports<'a>(&self, table: &'a PyReadonlyArray2<'_, f64>) -> PyResult<Vec<&'a [f64]>> {
        reports(table, self.specification.shape.report_size())
    }

    fn densities<'a>(&'a self, draws: &[&'a [f64]]) -> Result<Vec<Densities<'a>>> {
        draws
            .iter()
            .map(|draw| self.specification.at(draw, false).ok_or(Error::NotFinite))
            .collect()
    }
}

fn passes<'a>(
    densities: &'a [Densities<'a>],
    blocks: &'a Blocks<'a>,
    job: &Job,
) -> Result<Vec<Pass<'a>>> {
    densities.iter().map(|one| Pass::new(one, blocks, None, job)).collect()
}
