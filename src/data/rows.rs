//! The rows of a regression, and one block of them in scratch space.

use std::ops::Range;

use super::fingerprint::mix;
use super::{DesignBlock, Fingerprint, Matrix, Predictors};
use crate::numeric::Panel;

/// Rows sampled for a typical one.
const SAMPLE: usize = 15;

const RESPONSE: usize = 0;
const WEIGHTS: usize = 1;
const OFFSET: usize = 2;
const TRIALS: usize = 3;

/// Predictors, with single columns of the same length beside them.
#[derive(Clone, Copy, Debug)]
pub struct Rows<'a> {
    pub x: Predictors<'a>,
    pub y: Matrix<'a>,
    pub weights: Option<Matrix<'a>>,
    pub offset: Option<Matrix<'a>>,
    /// Or, for a continuous response, the codes that say which rows are censored.
    pub trials: Option<Matrix<'a>>,
    /// How many equal rows each stands for. The weights include them.
    pub frequencies: Option<Matrix<'a>>,
}

impl<'a> Rows<'a> {
    pub fn new(x: Matrix<'a>, y: Matrix<'a>) -> Self {
        Self {
            x: Predictors::Array(x),
            y,
            weights: None,
            offset: None,
            trials: None,
            frequencies: None,
        }
    }

    /// The single columns that are present, with their places in a [`Side`].
    fn side(&self) -> impl Iterator<Item = (usize, Matrix<'a>)> {
        let columns = [
            (RESPONSE, Some(self.y)),
            (WEIGHTS, self.weights),
            (OFFSET, self.offset),
            (TRIALS, self.trials),
        ];
        columns.into_iter().filter_map(|(place, column)| Some((place, column?)))
    }

    /// Asks for some rows of the single columns to be brought into cache.
    pub fn fetch_side(&self, indices: &[usize]) {
        self.side().for_each(|(_, column)| column.fetch(indices));
    }

    pub fn count(&self) -> usize {
        self.x.rows()
    }

    pub fn predictors(&self) -> usize {
        self.x.columns()
    }

    pub fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights.get(row, 0))
    }

    pub fn offset_of(&self, row: usize) -> f64 {
        self.offset.map_or(0.0, |offset| offset.get(row, 0))
    }

    pub fn trials_of(&self, row: usize) -> f64 {
        self.trials.map_or(1.0, |trials| trials.get(row, 0))
    }

    /// A predictor or, one past the last of them, the response less its offset.
    pub fn value(&self, row: usize, column: usize) -> f64 {
        if column < self.predictors() {
            return self.x.get(row, column);
        }
        self.y.get(row, 0) - self.offset_of(row)
    }

    /// For each predictor and then the response, the median of a few rows that count.
    ///
    /// Subtracting a value from the column itself keeps constants and whole numbers exact.
    pub fn typical(&self) -> Vec<f64> {
        self.medians(|_, value| value)
    }

    /// As [`Self::typical`], of a function of the column and the value.
    pub fn medians(&self, function: impl Fn(usize, f64) -> f64) -> Vec<f64> {
        let boundary = |part: usize| self.count() * part / SAMPLE;
        let sample: Vec<usize> = (0..SAMPLE)
            .filter_map(|part| {
                (boundary(part)..boundary(part + 1)).find(|&row| self.weight(row) != 0.0)
            })
            .collect();
        let (mut entries, mut has_entry) = (Vec::new(), Vec::new());
        if self.x.is_sparse() {
            self.x.gather_entries(&sample, &mut entries);
            has_entry = vec![false; self.predictors()];
            entries.iter().for_each(|entry| has_entry[entry.column as usize] = true);
            self.x.stored_columns().iter().for_each(|&column| has_entry[column] = true);
        }
        let median = |column: usize| {
            if has_entry.get(column) == Some(&false) && !sample.is_empty() {
                return function(column, 0.0);
            }
            let mut values = [0.0; SAMPLE];
            for (value, &row) in values.iter_mut().zip(&sample) {
                *value = function(column, self.value(row, column));
            }
            values[..sample.len()].sort_unstable_by(f64::total_cmp);
            values[sample.len() / 2]
        };
        (0..=self.predictors()).map(median).collect()
    }
}

/// Scratch space for a block of rows.
pub struct Block<'a> {
    pub design: DesignBlock<'a>,
    pub side: Side,
}

/// The columns beside the predictors. Absent weights and trials are one, and absent offsets zero.
pub struct Side(Panel);

impl<'a> Block<'a> {
    pub fn new(rows: &Rows<'a>, shift: &'a [f64], spare_columns: usize) -> Self {
        let (shift, length) = (&shift[..rows.predictors()], rows.x.block_rows());
        Self::of(DesignBlock::new(rows.x, shift, length, spare_columns))
    }

    pub fn of(design: DesignBlock<'a>) -> Self {
        let length = design.panel.rows();
        let mut side = Panel::new(length, 4);
        side.column_mut(WEIGHTS)[..length].fill(1.0);
        side.column_mut(TRIALS)[..length].fill(1.0);
        Self { design, side: Side(side) }
    }

    fn set_rows(&mut self, count: usize) {
        let before = self.side.0.rows();
        self.design.panel.set_rows(count);
        self.side.0.set_rows(count);
        if before < count {
            for place in [WEIGHTS, TRIALS] {
                self.side.0.column_mut(place)[before..count].fill(1.0);
            }
        }
    }

    /// Clears the predictors in rows of weight zero, which may hold anything.
    pub fn clear_absent(&mut self, rows: &Rows<'_>) {
        if rows.weights.is_some() {
            self.design.clear_absent(self.side.weights());
        }
    }

    /// Reads all but the predictors.
    pub fn read_side(&mut self, rows: &Rows<'_>, range: Range<usize>) {
        self.set_rows(range.len());
        for (place, column) in rows.side() {
            column.read(range.clone(), &[0.0], &mut self.side.0, place);
        }
    }

    /// As [`Self::read_side`], for rows in any order.
    pub fn gather_side(&mut self, rows: &Rows<'_>, indices: &[usize]) {
        self.set_rows(indices.len());
        for (place, column) in rows.side() {
            column.gather(indices, &[0.0], &mut self.side.0, place);
        }
    }

    pub fn read(&mut self, rows: &Rows<'_>, range: Range<usize>) {
        self.read_hashing::<false>(rows, range);
    }

    /// As [`Self::read`], and returns this block's part of the rows' fingerprint.
    pub fn read_and_hash(&mut self, rows: &Rows<'_>, range: Range<usize>) -> Fingerprint {
        Fingerprint(self.read_hashing::<true>(rows, range))
    }

    fn read_hashing<const HASH: bool>(&mut self, rows: &Rows<'_>, range: Range<usize>) -> u64 {
        self.set_rows(range.len());
        let mut hash = mix(range.start as u64) ^ self.design.read_hashing::<HASH>(range.clone());
        for (place, column) in rows.side() {
            hash = mix(hash)
                ^ column.read_hashing::<HASH>(range.clone(), &[0.0], &mut self.side.0, place);
            column.after(range.clone()).fetch();
        }
        mix(hash)
    }
}

impl Side {
    #[inline(always)]
    pub fn response(&self) -> &[f64] {
        self.0.column(RESPONSE)
    }

    #[inline(always)]
    pub fn weights(&self) -> &[f64] {
        self.0.column(WEIGHTS)
    }

    #[inline(always)]
    pub fn offset(&self) -> &[f64] {
        self.0.column(OFFSET)
    }

    #[inline(always)]
    pub fn trials(&self) -> &[f64] {
        self.0.column(TRIALS)
    }
}
