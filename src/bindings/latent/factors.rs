//! A factor analysis.

use numpy::PyReadonlyArray2;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rand::RngExt;

use super::observations::ObservationArrays;
use super::{Maxima, Request, RequestFields, STEPS, SearchFields, filled, reports, wanted};
use crate::bindings::arrays::{Table, expect};
use crate::bindings::chains::PyRun;
use crate::bindings::run::run;
use crate::error::Result;
use crate::latent::factors::{FactorModel, FactorPrior, Incomplete, Rotation, Scorer, Shape};
use crate::latent::{Blocks, InverseWishart, Predictions, predict};
use crate::numeric::Square;
use crate::runtime::{Job, stream};

/// Python's `FactorData`.
#[derive(FromPyObject)]
struct DataFields<'py> {
    rows: f64,
    centres: Vec<f64>,
    sds: Vec<f64>,
    correlations: PyReadonlyArray2<'py, f64>,
    incomplete: Option<ObservationArrays<'py>>,
    /// For each column: its loadings' precision, and its uniqueness's df and scale.
    prior: Option<[Vec<f64>; 3]>,
}

#[pyclass(module = "credibly._core", frozen)]
pub struct Factors {
    shape: Shape,
    rotation: Rotation,
}

#[pymethods]
impl Factors {
    #[new]
    fn new(columns: usize, factors: usize, rotation: Option<&str>) -> PyResult<Self> {
        expect((1..=columns).contains(&factors), "some factors, and no more than columns")?;
        let rotation = match rotation {
            None => Rotation::Canonical,
            Some("varimax") => Rotation::Varimax,
            Some("promax") => Rotation::Promax,
            _ => return Err(PyValueError::new_err("no such rotation")),
        };
        Ok(Self { shape: Shape { columns, factors }, rotation })
    }

    fn search(
        &self,
        data: DataFields<'_>,
        search: SearchFields,
        execution: Bound<'_, PyAny>,
    ) -> PyResult<Maxima> {
        let options = search.options(self.shape.point_size())?;
        self.with_model(&data, &execution, |model, job| Maxima::search(model, None, options, job))
    }

    fn sample(
        &self,
        data: DataFields<'_>,
        request: RequestFields,
        execution: Bound<'_, PyAny>,
    ) -> PyResult<PyRun> {
        let request = Request::new(request, self.shape.point_size(), self.shape.report_size())?;
        let found = self.with_model(&data, &execution, |model, job| request.draw(model, job))?;
        Ok(request.finish(execution.py(), found, self.shape.report_size()))
    }

    /// For each row: its scores, a log density or its leave-one-out scores.
    fn predict<'py>(
        &self,
        draws: PyReadonlyArray2<'py, f64>,
        rows: ObservationArrays<'py>,
        name: &str,
        execution: Bound<'py, PyAny>,
    ) -> PyResult<Table<'py>> {
        let (Shape { columns, factors }, wanted) = (self.shape, wanted(name)?);
        let (rows, draws) =
            (rows.view(columns, false)?, reports(&draws, self.shape.report_size())?);
        let shape = [rows.x.rows(), wanted.width(factors, draws.len())];
        filled(
            shape,
            &execution,
            draws.len() * shape[0] * (columns + 50) * (factors + 2),
            |output, job| {
                let draws = Vec::from_iter(draws.iter().map(|draw| Scorer::new(self.shape, draw)));
                let predictions = Predictions { draws: &draws, columns: factors, wanted };
                predict(&predictions, &Blocks::new(rows), output, job)
            },
        )
    }

    /// So many rows, each at a random draw.
    fn simulate<'py>(
        &self,
        draws: PyReadonlyArray2<'py, f64>,
        count: usize,
        seed: u64,
        execution: Bound<'py, PyAny>,
    ) -> PyResult<Table<'py>> {
        let (draws, columns) = (reports(&draws, self.shape.report_size())?, self.shape.columns);
        filled([count, columns], &execution, 50 * count * columns, |output, job| {
            let draws = Vec::from_iter(draws.iter().map(|draw| Scorer::new(self.shape, draw)));
            let mut random = stream(seed, 0);
            for row in output.chunks_mut(columns) {
                job.check()?;
                draws[random.random_range(0..draws.len())].simulate(row, &mut random);
            }
            Ok(())
        })
    }
}

impl Factors {
    fn with_model<T: Send>(
        &self,
        data: &DataFields<'_>,
        execution: &Bound<'_, PyAny>,
        work: impl FnOnce(&FactorModel<'_>, &Job) -> Result<T> + Send,
    ) -> PyResult<T> {
        let (shape, rotation, columns) = (self.shape, self.rotation, self.shape.columns);
        let (DataFields { rows, centres, sds, .. }, matrix) = (data, data.correlations.as_array());
        let mut vectors = [centres, sds].into_iter().chain(data.prior.iter().flatten());
        expect(vectors.all(|one| one.len() == columns), "a value for each column")?;
        expect(matrix.dim() == (columns, columns), "the columns' correlations")?;
        let correlations = Square::from_fn(columns, |i, j| matrix[(i, j)]);
        let incomplete =
            data.incomplete.as_ref().map(|one| one.view(columns, false)).transpose()?;
        let prior = data.prior.as_ref().map(|[precisions, dfs, scales]| FactorPrior {
            precisions: precisions.clone(),
            uniquenesses: (dfs.iter().zip(scales))
                .map(|(&df, &scale)| InverseWishart { df, scale: Square::new(1, &[scale]) })
                .collect(),
        });
        run(execution, STEPS * 10_000 * columns, |job| {
            let incomplete = incomplete.map(|rows| Incomplete::new(rows, job)).transpose()?;
            let (rows, root) = (*rows, Default::default());
            let model = FactorModel {
                shape,
                rows,
                centres,
                sds,
                correlations,
                root,
                incomplete,
                prior,
                rotation,
            };
            work(&model, job)
        })
    }
}
