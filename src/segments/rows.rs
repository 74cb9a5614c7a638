//! One segment's rows and statistics.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use crate::data::{Matrix, Predictors, Rows};
use crate::error::Result;
use crate::numeric::Panel;
use crate::reduction::Partition;
use crate::runtime::{BLOCK_ROWS, Job, blocks};
use crate::statistics::{Solution, Statistics, accumulate};

/// A range of a table's rows, with scratch space for a dense copy of them.
pub struct Segment<'t> {
    pub table: Rows<'t>,
    table_clusters: Option<Matrix<'t>>,
    pub range: Range<usize>,
    panel: Panel,
    zeros: Vec<f64>,
    x: Vec<f64>,
    clusters: Vec<f64>,
}

impl<'t> Segment<'t> {
    pub fn new(table: Rows<'t>, table_clusters: Option<Matrix<'t>>) -> Self {
        let columns = table.predictors();
        let (panel, zeros) = (Panel::new(BLOCK_ROWS, columns), vec![0.0; columns]);
        Self { table, table_clusters, range: 0..0, panel, zeros, x: vec![], clusters: vec![] }
    }

    /// Its rows as a table of their own.
    pub fn alone(&mut self) -> Partition<'_> {
        let (rows, clusters, range) = (self.table, self.table_clusters, self.range.clone());
        let x = match rows.x {
            Predictors::Array(x) => x.slice(range.clone()),
            _ => {
                let columns = rows.predictors();
                self.x.resize(range.len() * columns, 0.0);
                for block in blocks(range.clone()) {
                    self.panel.set_rows(block.len());
                    rows.x.read(block.clone(), &self.zeros, &mut self.panel);
                    let x = &mut self.x[(block.start - range.start) * columns..];
                    for column in 0..columns {
                        let places = x[column..].iter_mut().step_by(columns).take(block.len());
                        places.zip(self.panel.column(column)).for_each(|(x, value)| *x = *value);
                    }
                }
                Matrix::with_shape(&self.x, [range.len(), columns])
            }
        };
        let part = |column: Option<Matrix<'t>>| column.map(|column| column.slice(range.clone()));
        let rows = Rows {
            x: Predictors::Array(x),
            y: rows.y.slice(range.clone()),
            weights: part(rows.weights),
            offset: part(rows.offset),
            trials: part(rows.trials),
            frequencies: part(rows.frequencies),
        };
        // Numbered among themselves, the clusters take room by the segment's size, not the table's.
        let groups = clusters.map(|clusters| {
            let codes = range.map(|row| clusters.get(row, 0) as i64);
            let mut distinct: Vec<i64> = codes.clone().collect();
            distinct.sort_unstable();
            distinct.dedup();
            self.clusters.clear();
            self.clusters.extend(codes.map(|code| distinct.partition_point(|&k| k < code) as f64));
            Matrix::from_rows(&self.clusters, 1)
        });
        Partition { groups, ..Partition::of(rows) }
    }
}

/// The statistics and their fit, if the columns are independent and leave some noise.
pub fn regular_statistics(
    rows: &Rows<'_>,
    intercept: bool,
    job: &Job,
) -> Result<Option<(Statistics, Solution)>> {
    let found = accumulate(rows, intercept, job)?;
    let (mut statistics, solution) = (found.statistics, found.solution);
    if rows.frequencies.is_some() {
        statistics.totals.count = rows.counted().map(|row| rows.frequency(row) as u64).sum();
    }
    let is_regular = solution.is_finite()
        && solution.kept.len() == rows.predictors()
        && solution.residual_norm > solution.rounding_norm;
    Ok(is_regular.then_some((statistics, solution)))
}

/// A hash of which columns are zero in every row that counts, and which depend on others.
pub fn pattern(rows: &Rows<'_>, job: &Job) -> u64 {
    let mut hasher = DefaultHasher::new();
    // With too few rows, columns would seem to depend on each other as they do with no baseline.
    if rows.counted().count() > rows.predictors() + 1 {
        accumulate(rows, true, job).map(|found| found.solution.kept).ok().hash(&mut hasher);
    }
    for column in 0..rows.predictors() {
        rows.counted().all(|row| rows.x.get(row, column) == 0.0).hash(&mut hasher);
    }
    hasher.finish()
}
