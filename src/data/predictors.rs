//! The predictors of a regression, in whatever form the caller holds them.

use std::ops::Range;

use super::{Coded, Columns, Compressed, DesignBlock, Entry, Matrix, OwnedCompressed, RowSlices};
use crate::numeric::{Panel, Runs};
use crate::runtime::BLOCK_ROWS;

/// Up to this many columns, vector kernels on them all beat any that skip the zeros.
pub const NARROW: usize = 32;
/// They do so too on a column in which more than this share of the rows is not zero.
const COMMON: f64 = 0.25;
const WIDE: usize = 5000;
const SAMPLED_ROWS: usize = 31;

/// Its methods are those of [`Matrix`], and fill a panel from its first column on. A
/// [`DesignBlock`] reads a sparse form without its zeros.
#[derive(Clone, Copy, Debug)]
pub enum Predictors<'a> {
    Array(Matrix<'a>),
    Frame(&'a Columns<'a>),
    Coded(&'a Coded<'a>),
    Compressed(Compressed<'a>),
}

impl<'a> Predictors<'a> {
    #[inline]
    pub fn rows(&self) -> usize {
        match self {
            Self::Array(array) => array.rows(),
            Self::Frame(frame) => frame.rows(),
            Self::Coded(coded) => coded.rows(),
            Self::Compressed(matrix) => matrix.shape[0],
        }
    }

    #[inline]
    pub fn columns(&self) -> usize {
        match self {
            Self::Array(array) => array.columns(),
            Self::Frame(frame) => frame.columns(),
            Self::Coded(coded) => coded.columns(),
            Self::Compressed(matrix) => matrix.shape[1],
        }
    }

    #[inline]
    pub fn is_sparse(&self) -> bool {
        matches!(self, Self::Coded(_) | Self::Compressed(_))
    }

    #[inline]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        match self {
            Self::Array(array) => array.get(row, column),
            Self::Frame(frame) => frame.get(row, column),
            Self::Coded(coded) => coded.get(row, column),
            Self::Compressed(matrix) => matrix.get(row, column),
        }
    }

    /// About how many multiplications one row's product with a vector is worth.
    pub fn cost(&self) -> usize {
        let entries = match self {
            Self::Coded(coded) => coded.dense_at.len() + 8 * coded.groups(),
            Self::Compressed(matrix) => 8 * matrix.values.rows() / matrix.shape[0].max(1) + 1,
            _ => usize::MAX,
        };
        self.columns().min(entries)
    }

    /// How many rows to read at once. A whole block of very many dense columns would be huge.
    pub fn block_rows(&self) -> usize {
        let is_wide = !self.is_sparse() && self.columns() > WIDE;
        self.rows().clamp(1, if is_wide { 8 } else { BLOCK_ROWS })
    }

    pub fn row_slices(&self) -> Option<RowSlices<'a>> {
        match self {
            Self::Array(array) => array.row_slices(),
            _ => None,
        }
    }

    pub fn fetch(&self, rows: &[usize]) {
        if let Self::Array(array) = self {
            array.fetch(rows);
        }
    }

    pub fn read(&self, rows: Range<usize>, shift: &[f64], panel: &mut Panel) {
        if !self.is_sparse() {
            self.read_stored::<false>(rows, &[], shift, panel);
            return;
        }
        let mut block = DesignBlock::whole(*self, shift, rows.len(), 0);
        block.read(rows);
        copy_columns(&block.panel, panel);
    }

    pub fn gather(&self, rows: &[usize], shift: &[f64], panel: &mut Panel) {
        if !self.is_sparse() {
            return self.gather_stored(rows, &[], shift, panel);
        }
        let mut block = DesignBlock::whole(*self, shift, rows.len(), 0);
        block.gather(rows);
        copy_columns(&block.panel, panel);
    }

    /// The columns that a sparse form stores in full.
    pub(super) fn stored_columns(&self) -> &'a [usize] {
        match *self {
            Self::Coded(coded) => &coded.dense_at,
            _ => &[],
        }
    }

    /// Reads the columns that are stored in full. With `HASH`, it returns a hash of them.
    /// Any `at` has their places in the panel.
    pub(super) fn read_stored<const HASH: bool>(
        &self,
        rows: Range<usize>,
        at: &[usize],
        shift: &[f64],
        panel: &mut Panel,
    ) -> u64 {
        match (self, self.frame()) {
            (Self::Array(array), _) => array.read_hashing::<HASH>(rows, shift, panel, 0),
            (_, Some(frame)) => frame.read_hashing(rows, HASH, at, shift, panel),
            _ => 0,
        }
    }

    pub(super) fn gather_stored(
        &self,
        rows: &[usize],
        at: &[usize],
        shift: &[f64],
        panel: &mut Panel,
    ) {
        match (self, self.frame()) {
            (Self::Array(array), _) => array.gather(rows, shift, panel, 0),
            (_, Some(frame)) => frame.gather(rows, at, shift, panel),
            _ => {}
        }
    }

    #[inline]
    fn frame(&self) -> Option<&'a Columns<'a>> {
        match *self {
            Self::Frame(frame) => Some(frame),
            Self::Coded(coded) => coded.dense.as_ref(),
            _ => None,
        }
    }

    /// Appends the entries of the other columns, by row.
    pub(super) fn read_entries(&self, rows: Range<usize>, entries: &mut Vec<Entry>) {
        match self {
            Self::Coded(coded) => coded.read(rows, entries),
            Self::Compressed(matrix) => matrix.read(rows, entries),
            _ => {}
        }
    }

    pub(super) fn gather_entries(&self, rows: &[usize], entries: &mut Vec<Entry>) {
        match self {
            Self::Coded(coded) => coded.gather(rows, entries),
            Self::Compressed(matrix) => matrix.gather(rows, entries),
            _ => {}
        }
    }

    /// Of the columns that come as entries, those that are better read in full.
    pub(super) fn common_columns(&self) -> Vec<usize> {
        if self.columns() <= NARROW {
            return (0..self.columns()).collect();
        }
        if let Self::Compressed(matrix) = self
            && let Some(columns) = matrix.common_columns(COMMON)
        {
            return columns;
        }
        let (count, mut entries) = (self.rows().min(SAMPLED_ROWS), Vec::new());
        let rows: Vec<usize> =
            (0..count).map(|k| (2 * k + 1) * self.rows() / (2 * count)).collect();
        self.gather_entries(&rows, &mut entries);
        let present = entries.iter().filter(|entry| entry.value != 0.0);
        let mut columns: Vec<usize> = present.map(|entry| entry.column as usize).collect();
        columns.sort_unstable();
        let runs = columns.chunk_by(|a, b| a == b);
        runs.filter(|run| run.len() as f64 > COMMON * SAMPLED_ROWS as f64)
            .map(|run| run[0])
            .collect()
    }

    /// The point nearest to `origin` that rows can be shifted by and keep their zeros.
    pub fn shift_near(&self, origin: &[f64]) -> Vec<f64> {
        if !self.is_sparse() {
            return origin.to_vec();
        }
        let mut shift = vec![0.0; origin.len()];
        for &column in self.stored_columns().iter().chain(&self.common_columns()) {
            shift[column] = origin[column];
        }
        shift
    }

    /// A copy of some rows, without their zeros.
    pub fn compress(&self, rows: &[usize]) -> OwnedCompressed {
        let columns = self.columns();
        let mut found = OwnedCompressed { columns, starts: vec![0], ..Default::default() };
        let (mut entries, mut own) = (Vec::new(), Vec::new());
        self.gather_entries(rows, &mut entries);
        let all: Vec<usize> = if self.is_sparse() { Vec::new() } else { (0..columns).collect() };
        let mut rest = &entries[..];
        for (place, &row) in rows.iter().enumerate() {
            let count = rest.iter().take_while(|entry| entry.row as usize == place).count();
            own.extend(rest[..count].iter().map(|entry| (entry.column as usize, entry.value)));
            own.extend(all.iter().chain(self.stored_columns()).map(|&j| (j, self.get(row, j))));
            own.sort_unstable_by_key(|&(column, _)| column);
            for (column, value) in own.drain(..).filter(|&(_, value)| value != 0.0) {
                found.indices.push(column as i32);
                found.values.push(value);
            }
            found.starts.push(found.values.len() as i64);
            rest = &rest[count..];
        }
        found
    }

    pub fn after(&self, rows: Range<usize>) -> Runs<'a> {
        match *self {
            Self::Array(array) => array.after(rows),
            _ => self.runs(rows.end..rows.end + rows.len()),
        }
    }

    #[inline]
    pub fn runs(&self, rows: Range<usize>) -> Runs<'a> {
        match (self, self.frame()) {
            (Self::Array(array), _) => array.runs(rows),
            (_, frame) => frame.map_or(Runs::NONE, |frame| frame.runs(rows)),
        }
    }
}

fn copy_columns(from: &Panel, to: &mut Panel) {
    (0..from.columns()).for_each(|j| to.column_mut(j).copy_from_slice(from.column(j)));
}
