//! A block of rows of the design, as dense columns in a panel and the others' entries by row.
//!
//! Vectors of coefficients and of sums are by the design's own columns, however it is split.

use std::borrow::Cow;
use std::ops::Range;

use pulp::Simd;

use super::fingerprint::{KEY_STEP, ROW_KEYS, keyed_product};
use super::{Coded, Entry, Predictors};
use crate::numeric::products::{self, LINES};
use crate::numeric::{Double, Lanes, Panel, Runs, arch, difference, dot_lanes};
use crate::runtime::{BLOCK_ROWS, span_rows};

/// The place in the panel of a column that is not there.
const ABSENT: u32 = u32::MAX;

pub struct DesignBlock<'a> {
    x: Predictors<'a>,
    /// The dense columns less their shifts, and then spare ones for the caller.
    pub panel: Panel,
    /// Of the other columns, whose shifts are zero. Some entries may be zero too.
    pub entries: Vec<Entry>,
    /// Of the panel's columns.
    shift: Cow<'a, [f64]>,
    /// Which columns those are, in order, unless they are all the design's.
    dense: Option<Vec<usize>>,
    /// Of a sparse form, the places of the columns that it stores in full, and of those that are
    /// filled from entries. If there are any of the latter, `places` has theirs by column.
    stored_at: Vec<usize>,
    filled: Vec<usize>,
    places: Vec<u32>,
    /// The shift less the origin, in a block [about](Self::about) one. It is empty for zeros.
    gaps: Vec<f64>,
    window: Window,
}

/// The entries of more rows than a block, for a matrix that is costly to read by rows.
#[derive(Default)]
struct Window {
    rows: Range<usize>,
    entries: Vec<Entry>,
}

impl<'a> DesignBlock<'a> {
    /// For up to `length` rows less `shift`. A column whose shift is not zero is dense.
    pub fn new(x: Predictors<'a>, shift: &'a [f64], length: usize, spare: usize) -> Self {
        Self::with_dense(x, Cow::Borrowed(shift), length, spare, || x.common_columns())
    }

    /// With no more dense columns than the design stores so, for a single product with each row.
    pub fn as_stored(x: Predictors<'a>, zeros: &'a [f64], spare: usize) -> Self {
        Self::with_dense(x, Cow::Borrowed(zeros), x.block_rows(), spare, Vec::new)
    }

    /// With every column dense.
    pub fn whole(x: Predictors<'a>, shift: &'a [f64], length: usize, spare: usize) -> Self {
        Self::with_dense(x, Cow::Borrowed(shift), length, spare, || (0..x.columns()).collect())
    }

    /// For the values of linear functions of the rows less `origin`. Sparse columns keep their
    /// zeros, and their share of the origin goes into the functions' constants.
    pub fn about(x: Predictors<'a>, origin: &'a [f64], length: usize) -> Self {
        if !x.is_sparse() {
            return Self::new(x, origin, length, 0);
        }
        let shift = x.shift_near(origin);
        let gaps = if shift == origin { Vec::new() } else { difference(&shift, origin) };
        Self { gaps, ..Self::with_dense(x, Cow::Owned(shift), length, 0, || x.common_columns()) }
    }

    fn with_dense(
        x: Predictors<'a>,
        mut shift: Cow<'a, [f64]>,
        length: usize,
        spare: usize,
        wanted: impl FnOnce() -> Vec<usize>,
    ) -> Self {
        assert_eq!(shift.len(), x.columns());
        let (mut dense, mut places, mut stored_at, mut filled) = Default::default();
        if x.is_sparse() {
            let shifted = (0..shift.len()).filter(|&column| shift[column] != 0.0);
            let stored = x.stored_columns();
            let mut columns: Vec<usize> = shifted.chain(wanted()).chain(stored.to_vec()).collect();
            columns.sort_unstable();
            columns.dedup();
            stored_at = Vec::from_iter(stored.iter().map(|j| columns.partition_point(|k| k < j)));
            filled = Vec::from_iter((0..columns.len()).filter(|place| !stored_at.contains(place)));
            if !filled.is_empty() {
                places = vec![ABSENT; x.columns()];
                filled.iter().for_each(|&place| places[columns[place]] = place as u32);
            }
            shift = columns.iter().map(|&column| shift[column]).collect();
            dense = (columns.len() < x.columns()).then_some(columns);
        }
        let panel = Panel::new(length, shift.len() + spare);
        let (entries, gaps, window) = Default::default();
        Self { x, panel, entries, shift, dense, stored_at, filled, places, gaps, window }
    }

    /// Split in the same way, with no shift.
    pub fn unshifted(self) -> Self {
        Self { shift: vec![0.0; self.shift.len()].into(), ..self }
    }

    /// How many columns the design has.
    #[inline(always)]
    pub fn columns(&self) -> usize {
        self.x.columns()
    }

    /// How many of them are in the panel. The spare columns follow those.
    #[inline(always)]
    pub fn dense_columns(&self) -> usize {
        self.shift.len()
    }

    /// The design's column at a place in the panel. The spare ones follow all the design's.
    #[inline(always)]
    pub fn column_at(&self, place: usize) -> usize {
        match &self.dense {
            Some(dense) if place < dense.len() => dense[place],
            Some(dense) => self.columns() + place - dense.len(),
            None => place,
        }
    }

    /// From a value for each of the design's columns and perhaps some spare ones, the panel's.
    #[inline(always)]
    pub fn in_panel<'v, T: Copy>(&self, values: &'v [T]) -> Cow<'v, [T]> {
        match &self.dense {
            None => Cow::Borrowed(values),
            Some(dense) => {
                let spare = values[self.columns()..].iter().copied();
                dense.iter().map(|&column| values[column]).chain(spare).collect()
            }
        }
    }

    pub fn read(&mut self, rows: Range<usize>) {
        self.read_hashing::<false>(rows);
    }

    /// With `HASH`, it returns a hash of the values, which does not depend on the shift.
    pub(super) fn read_hashing<const HASH: bool>(&mut self, rows: Range<usize>) -> u64 {
        self.panel.set_rows(rows.len());
        let mut hash =
            self.x.read_stored::<HASH>(rows.clone(), &self.stored_at, &self.shift, &mut self.panel);
        if self.x.is_sparse() {
            self.read_entries(rows);
            for entry in self.entries.iter().filter(|_| HASH) {
                let key = ROW_KEYS[entry.row as usize] ^ KEY_STEP.wrapping_mul(entry.column.into());
                hash = hash.wrapping_add(keyed_product(entry.value, key));
            }
            self.move_dense_entries();
        }
        hash
    }

    fn read_entries(&mut self, rows: Range<usize>) {
        self.entries.clear();
        let at_once = match &self.x {
            Predictors::Compressed(matrix) => matrix.rows_at_once(),
            _ => None,
        };
        let Some(at_once) = at_once else { return self.x.read_entries(rows, &mut self.entries) };
        let window = &mut self.window;
        if rows.start < window.rows.start || window.rows.end < rows.end {
            let length = at_once.next_multiple_of(BLOCK_ROWS).min(span_rows(self.x.rows()));
            window.rows = rows.start..(rows.start + length).clamp(rows.end, self.x.rows());
            window.entries.clear();
            self.x.read_entries(window.rows.clone(), &mut window.entries);
        }
        let [first, end] = [rows.start, rows.end].map(|row| (row - window.rows.start) as u32);
        let [from, to] = [first, end].map(|row| window.entries.partition_point(|e| e.row < row));
        let own = window.entries[from..to].iter();
        self.entries.extend(own.map(|&entry| Entry { row: entry.row - first, ..entry }));
    }

    /// As [`Self::read`], for rows in any order.
    pub fn gather(&mut self, rows: &[usize]) {
        self.panel.set_rows(rows.len());
        self.x.gather_stored(rows, &self.stored_at, &self.shift, &mut self.panel);
        if self.x.is_sparse() {
            self.entries.clear();
            self.x.gather_entries(rows, &mut self.entries);
            self.move_dense_entries();
        }
    }

    fn move_dense_entries(&mut self) {
        if self.places.is_empty() {
            return;
        }
        let rows = self.panel.rows();
        for &place in &self.filled {
            self.panel.column_mut(place)[..rows].fill(0.0 - self.shift[place]);
        }
        let (storage, stride) = self.panel.columns_from_mut(0);
        let (mut kept, mut discarded) = (0, 0.0);
        // Which way an entry goes cannot be foreseen, so both are done without a branch.
        for k in 0..self.entries.len() {
            let entry = self.entries[k];
            let place = self.places[entry.column as usize] as usize;
            let position = place.saturating_mul(stride).saturating_add(entry.row as usize);
            *storage.get_mut(position).unwrap_or(&mut discarded) += entry.value;
            self.entries[kept] = entry;
            kept += usize::from(place == ABSENT as usize);
        }
        self.entries.truncate(kept);
    }

    /// Clears the rows of weight zero, which may hold anything.
    pub fn clear_absent(&mut self, weights: &[f64]) {
        for row in (0..self.panel.rows()).filter(|&row| weights[row] == 0.0) {
            (0..self.shift.len()).for_each(|place| self.panel.column_mut(place)[row] = 0.0);
        }
        self.entries.retain(|entry| weights[entry.row as usize] != 0.0);
    }

    /// Calls `visit` with the row, the column and the value of all but the zeros left out.
    #[inline(always)]
    pub fn for_each(&mut self, mut visit: impl FnMut(usize, usize, &mut f64)) {
        for place in 0..self.dense_columns() {
            let (column, rows) = (self.column_at(place), self.panel.rows());
            let values = self.panel.column_mut(place)[..rows].iter_mut();
            values.enumerate().for_each(|(row, value)| visit(row, column, value));
        }
        for entry in &mut self.entries {
            visit(entry.row as usize, entry.column as usize, &mut entry.value);
        }
    }

    /// Multiplies each value by its row's and its column's factors. `columns` may go on to spare
    /// ones. A row whose factor is zero may hold anything.
    #[inline(always)]
    pub fn scale<S: Simd>(&mut self, simd: S, rows: &[f64], columns: &[f64]) {
        for place in 0..self.dense_columns() + columns.len() - self.columns() {
            let (scale, length) = (columns[self.column_at(place)], self.panel.padded_rows());
            let values = self.panel.column_mut(place);
            for index in 0..length / S::F64_LANES {
                let factor = Lanes::load(simd, rows, index);
                let value = Lanes::load(simd, values, index) * scale * factor;
                value.unless_zero(factor).store(values, index);
            }
        }
        for entry in &mut self.entries {
            let (factor, scale) = (rows[entry.row as usize], columns[entry.column as usize]);
            entry.value = if factor == 0.0 { 0.0 } else { entry.value * scale * factor };
        }
    }

    /// Writes `constant` plus the rows times `coef`.
    pub fn combine(&self, output: &mut [f64], constant: f64, coef: &[f64], next: Runs<'_>) {
        products::combine(output, &self.panel, constant, &self.in_panel(coef), next);
        for entry in &self.entries {
            output[entry.row as usize] += entry.value * coef[entry.column as usize];
        }
    }

    /// Adds the rows times `coef` to `sums`, in compensated arithmetic. Any further coefficients
    /// are those of spare columns.
    pub fn add_precisely(&self, sums: Double<&mut [f64]>, coef: &[Double], next: Runs<'_>) {
        let Double { hi, lo } = sums;
        products::add_products(Double { hi, lo }, &self.panel, &self.in_panel(coef), next);
        if !self.entries.is_empty() {
            add_entries(Double { hi, lo }, &self.entries, coef);
        }
    }

    /// Reads some rows of a block [as stored](Self::as_stored), and at once adds the share of any
    /// factors to `sums`. Then [`Self::add_precisely`] has only the rest to add.
    pub fn read_looking_up(
        &mut self,
        rows: Range<usize>,
        coef: &[Double],
        sums: Double<&mut [f64]>,
    ) {
        let Predictors::Coded(coded) = self.x else { return self.read(rows) };
        self.panel.set_rows(rows.len());
        self.x.read_stored::<false>(rows.clone(), &self.stored_at, &self.shift, &mut self.panel);
        look_up(coded, rows, coef, sums);
    }

    /// Adds the inner products of `vector` with the columns.
    pub fn add_inner_products(&self, sums: &mut [f64], vector: &[f64], next: Runs<'_>) {
        let Some(dense) = &self.dense else {
            return products::add_inner_products(sums, &self.panel, vector, next);
        };
        let mut own = vec![0.0; dense.len()];
        products::add_inner_products(&mut own, &self.panel, vector, next);
        dense.iter().zip(own).for_each(|(&column, sum)| sums[column] += sum);
        for entry in &self.entries {
            sums[entry.column as usize] += entry.value * vector[entry.row as usize];
        }
    }

    /// See [`products::combine_lines`]. The lines go on to any spare columns.
    #[inline(always)]
    pub fn combine_lines<S: Simd>(
        &self,
        simd: S,
        outputs: &mut [impl AsMut<[f64]>; LINES],
        offset: &[f64],
        lines: [&[f64]; LINES],
    ) {
        let Some(dense) = &self.dense else {
            return products::combine_lines(simd, outputs, &self.panel, offset, lines);
        };
        let (coef, length) = (lines.map(|line| &line[1..]), 1 + self.panel.columns());
        let mut own = Vec::with_capacity(LINES * length);
        for (line, coef) in lines.iter().zip(coef) {
            own.push(line[0] + dot_lanes(simd, &self.gaps, coef));
            own.extend(dense.iter().map(|&column| coef[column]));
            own.extend(&coef[self.columns()..][..length - 1 - dense.len()]);
        }
        let own = products::line_group(&own, length, 0);
        products::combine_lines(simd, outputs, &self.panel, offset, own);
        let outputs = outputs.each_mut().map(|output| &mut output.as_mut()[..self.panel.rows()]);
        for &Entry { row, column, value } in &self.entries {
            for k in 0..LINES {
                outputs[k][row as usize] += value * coef[k][column as usize];
            }
        }
    }
}

#[pulp::with_simd(look_up = arch())]
#[inline(always)]
fn look_up_with<S: Simd>(
    _simd: S,
    x: &Coded<'_>,
    rows: Range<usize>,
    coef: &[Double],
    sums: Double<&mut [f64]>,
) {
    x.look_up(rows, coef, sums);
}

#[pulp::with_simd(add_entries = arch())]
#[inline(always)]
fn add_entries_with<S: Simd>(
    _simd: S,
    sums: Double<&mut [f64]>,
    entries: &[Entry],
    coef: &[Double],
) {
    for entry in entries {
        let (row, term) = (entry.row as usize, coef[entry.column as usize].times(entry.value));
        let sum = Double { hi: sums.hi[row], lo: sums.lo[row] }.accumulate(term);
        (sums.hi[row], sums.lo[row]) = (sum.hi, sum.lo);
    }
}
