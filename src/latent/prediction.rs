//! What one estimate, or many draws, say about each row.

use super::Blocks;
use super::blocks::Block;
use crate::diagnostics::{Weights, leave_one_out};
use crate::error::Result;
use crate::numeric::Panel;
use crate::runtime::Job;

/// Blocks are evaluated this many at a time, and their answers then go to their rows.
const BATCH: usize = 64;

/// Space for a value in each place of a block.
pub struct Scratch {
    /// A column for each state or factor.
    pub table: Panel,
    /// A row's density is its `total` times the exponential of its `peak`.
    pub peaks: Vec<f64>,
    pub totals: Vec<f64>,
}

impl Scratch {
    pub fn new(rows: usize, columns: usize) -> Self {
        Self { table: Panel::new(rows, columns), peaks: vec![0.0; rows], totals: vec![0.0; rows] }
    }
}

/// A model at one value of its parameters.
pub trait RowModel: Sync {
    /// Fills the table with the probabilities of the states or the scores on the factors, and the
    /// peaks with the log densities.
    fn evaluate(&self, index: usize, block: &Block, scratch: &mut Scratch, wants_table: bool);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    /// The table's mean over the draws.
    Table,
    /// The logarithm of the mean density.
    LogDensity,
    /// Each draw's log density.
    EveryDraw,
    /// As [`leave_one_out`] gives them.
    LeaveOneOut,
}

pub struct Predictions<'a, Model> {
    pub draws: &'a [Model],
    /// Of the table.
    pub columns: usize,
    pub wanted: Wanted,
}

impl Wanted {
    pub fn width(self, columns: usize, draws: usize) -> usize {
        match self {
            Self::Table => columns,
            Self::LogDensity => 1,
            Self::EveryDraw => draws,
            Self::LeaveOneOut => 4,
        }
    }
}

/// Fills `output`, which has as many values for each row as are wanted.
pub fn predict<Model: RowModel>(
    predictions: &Predictions<'_, Model>,
    blocks: &Blocks<'_>,
    output: &mut [f64],
    job: &Job,
) -> Result<()> {
    let width = predictions.wanted.width(predictions.columns, predictions.draws.len());
    let mut batch = vec![Vec::new(); BATCH];
    job.begin("predicting", blocks.count());
    for first in (0..blocks.count()).step_by(BATCH) {
        let batch = &mut batch[..BATCH.min(blocks.count() - first)];
        job.each(batch, |offset, found| {
            *found = predictions.of_block(blocks, first + offset, job)?;
            job.advance(1);
            Ok(())
        })?;
        for (index, found) in (first..).zip(batch) {
            let length = found.len() / width;
            blocks.each_row(index, |place, row| {
                let values = output[row * width..][..width].iter_mut();
                values.enumerate().for_each(|(j, value)| *value = found[j * length + place]);
            });
        }
    }
    Ok(())
}

impl<Model: RowModel> Predictions<'_, Model> {
    /// By columns.
    fn of_block(&self, blocks: &Blocks<'_>, index: usize, job: &Job) -> Result<Vec<f64>> {
        let mut spare = None;
        let (block, draws) = (blocks.get(index, &mut spare), self.draws.len());
        let (length, wants_table) = (block.weights.len(), self.wanted == Wanted::Table);
        let mut scratch = Scratch::new(length, self.columns);
        let mut found = vec![0.0; length * if wants_table { self.columns } else { draws }];
        for (draw, model) in self.draws.iter().enumerate() {
            job.check()?;
            model.evaluate(index, block, &mut scratch, wants_table);
            if wants_table {
                let share = (draws as f64).recip();
                for (j, sums) in found.chunks_mut(length).enumerate() {
                    let terms = scratch.table.column(j);
                    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += share * term);
                }
            } else {
                found[draw * length..][..length].copy_from_slice(&scratch.peaks);
            }
        }
        let width = self.wanted.width(self.columns, draws);
        if wants_table || self.wanted == Wanted::EveryDraw || (width, draws) == (1, 1) {
            return Ok(found);
        }
        let (mut answers, even) = (vec![0.0; length * width], vec![0.0; draws]);
        for place in (0..length).filter(|&place| block.weights[place] > 0.0) {
            job.check()?;
            let logs = Vec::from_iter(found[place..].iter().step_by(length).copied());
            if self.wanted == Wanted::LogDensity {
                answers[place] = Weights::from_logs(&logs).log_mean;
            } else {
                let scores = leave_one_out(&logs, &even, 1.0);
                (0..width).for_each(|j| answers[j * length + place] = scores[j]);
            }
        }
        Ok(answers)
    }
}
