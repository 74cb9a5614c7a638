//! A design whose factors stay integer codes: dense columns, and groups of indicator columns.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::{Columns, Entry, Matrix};
use crate::numeric::Double;
use crate::runtime::BLOCK_ROWS;

/// One factor of a group of indicators.
#[derive(Clone, Copy, Debug)]
pub struct Codes<'a> {
    /// Each row's position among the levels. Any other number is a missing value.
    pub codes: &'a [i32],
    pub levels: u32,
    /// The level that has no column. It is `levels` if all have one.
    pub baseline: u32,
    /// The distance between the columns of neighbouring levels.
    pub stride: u32,
}

impl Codes<'_> {
    fn columns(&self) -> u32 {
        self.levels - u32::from(self.baseline < self.levels)
    }

    /// Moves an entry to the column of its level.
    #[inline(always)]
    fn apply(&self, code: i32, entry: &mut Entry) {
        let code = code as u32;
        let (is_missing, has_column) = (code >= self.levels, code != self.baseline);
        let position = code - u32::from(code > self.baseline);
        entry.column += if has_column && !is_missing { position * self.stride } else { 0 };
        entry.value *=
            [0.0, 1.0, f64::NAN, f64::NAN][usize::from(has_column) + 2 * usize::from(is_missing)];
    }
}

/// A column for each combination of some factors' levels. No row is in more than one.
#[derive(Debug)]
pub struct Indicators<'a> {
    pub first: u32,
    pub factors: Vec<Codes<'a>>,
    /// What a row has in its column, if that is not one.
    pub multiplier: Option<Matrix<'a>>,
}

impl Indicators<'_> {
    /// The entries of one factor alone, which is most of the work, by a loop with no other in it.
    #[inline(always)]
    fn main_effect(&self, rows: Range<usize>) -> Option<impl Iterator<Item = Entry>> {
        let (&[factor], None, column) = (&self.factors[..], self.multiplier, self.first) else {
            return None;
        };
        Some(factor.codes[rows].iter().enumerate().map(move |(place, &code)| {
            let mut entry = Entry { row: place as u32, column, value: 1.0 };
            factor.apply(code, &mut entry);
            entry
        }))
    }

    #[inline(always)]
    fn entry(&self, place: usize, row: usize) -> Entry {
        let value = self.multiplier.map_or(1.0, |values| values.get(row, 0));
        let mut entry = Entry { row: place as u32, column: self.first, value };
        self.factors.iter().for_each(|factor| factor.apply(factor.codes[row], &mut entry));
        entry
    }
}

/// Where a column's values come from, by position among its kind.
#[derive(Clone, Copy, Debug)]
enum Source {
    Dense(usize),
    Group(usize),
}

#[derive(Debug)]
pub struct Coded<'a> {
    rows: usize,
    pub(super) dense: Option<Columns<'a>>,
    /// The place of each of those in the design.
    pub(super) dense_at: Vec<usize>,
    groups: Vec<Indicators<'a>>,
    sources: Vec<Source>,
}

impl<'a> Coded<'a> {
    /// `None` unless the parts have `shape[0]` rows, and give each column just once.
    pub fn new(
        [rows, width]: [usize; 2],
        dense: Option<Columns<'a>>,
        dense_at: Vec<usize>,
        groups: Vec<Indicators<'a>>,
    ) -> Option<Self> {
        let mut sources = vec![None; width];
        let mut claim = |j: usize, source| sources.get_mut(j)?.replace(source).xor(Some(source));
        for (k, &column) in dense_at.iter().enumerate() {
            claim(column, Source::Dense(k))?;
        }
        for (k, group) in groups.iter().enumerate() {
            group.factors.first()?;
            let mut columns = vec![group.first as usize];
            for factor in &group.factors {
                let size = columns.len().checked_mul(factor.columns() as usize)?;
                (factor.codes.len() == rows && (1..=width).contains(&size)).then_some(())?;
                let steps = (0..factor.columns() as usize).map(|i| i * factor.stride as usize);
                columns = steps.flat_map(|step| columns.iter().map(move |j| j + step)).collect();
            }
            group.multiplier.is_none_or(|values| values.rows() == rows).then_some(())?;
            columns.into_iter().try_for_each(|column| claim(column, Source::Group(k)).map(drop))?;
        }
        let shape = dense.as_ref().map_or([rows, 0], |dense| [dense.rows(), dense.columns()]);
        let sources = sources.into_iter().collect::<Option<_>>()?;
        (shape == [rows, dense_at.len()]).then_some(Self { rows, dense, dense_at, groups, sources })
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn columns(&self) -> usize {
        self.sources.len()
    }

    pub(super) fn groups(&self) -> usize {
        self.groups.len()
    }

    pub fn get(&self, row: usize, column: usize) -> f64 {
        match self.sources[column] {
            Source::Dense(k) => self.dense.as_ref().expect("it has such a column").get(row, k),
            Source::Group(k) => {
                let entry = self.groups[k].entry(0, row);
                if entry.column as usize == column { entry.value } else { 0.0 }
            }
        }
    }

    /// Appends an entry for each row and group, by row. That of a baseline is zero.
    pub(super) fn read(&self, rows: Range<usize>, entries: &mut Vec<Entry>) {
        let first = entries.len();
        let Some(leading) = self.groups.first() else { return };
        if self.groups.len() == 1
            && let Some(own) = leading.main_effect(rows.clone())
        {
            return entries.extend(own);
        }
        entries.resize(first + self.groups.len() * rows.len(), Entry::default());
        for (k, group) in self.groups.iter().enumerate() {
            let places =
                entries[first..].chunks_exact_mut(self.groups.len()).map(|row| &mut row[k]);
            match group.main_effect(rows.clone()) {
                Some(own) => places.zip(own).for_each(|(to, entry)| *to = entry),
                None => places
                    .zip(rows.clone())
                    .for_each(|(to, row)| *to = group.entry(row - rows.start, row)),
            }
        }
    }

    /// Adds the groups' share of `rows` times `coef` to compensated `sums`, by looking it up.
    #[inline(always)]
    pub(super) fn look_up(&self, rows: Range<usize>, coef: &[Double], sums: Double<&mut [f64]>) {
        let mut terms = Double { hi: [0.0; BLOCK_ROWS], lo: [0.0; BLOCK_ROWS] };
        for group in &self.groups {
            let own = terms.hi.iter_mut().zip(&mut terms.lo);
            if let ([factor], None, 1) =
                (&group.factors[..], group.multiplier, group.factors[0].stride)
            {
                let coef = &coef[group.first as usize..][..factor.columns() as usize];
                for ((hi, lo), &code) in own.zip(&factor.codes[rows.clone()]) {
                    let position = code as u32 - u32::from(code as u32 > factor.baseline);
                    let term =
                        coef.get(position as usize).unwrap_or(&Double { hi: f64::NAN, lo: 0.0 });
                    let term =
                        select_unpredictable(code as u32 == factor.baseline, &Double::ZERO, term);
                    (*hi, *lo) = (term.hi, term.lo);
                }
            } else {
                for ((hi, lo), entry) in own.zip(rows.clone().map(|row| group.entry(0, row))) {
                    Double { hi: *hi, lo: *lo } = coef[entry.column as usize].times(entry.value);
                }
            }
            for row in 0..BLOCK_ROWS.min(sums.hi.len()).min(sums.lo.len()).min(rows.len()) {
                let term = Double { hi: terms.hi[row], lo: terms.lo[row] };
                let sum = Double { hi: sums.hi[row], lo: sums.lo[row] }.accumulate(term);
                (sums.hi[row], sums.lo[row]) = (sum.hi, sum.lo);
            }
        }
    }

    /// As [`Self::read`], for rows in any order.
    pub(super) fn gather(&self, rows: &[usize], entries: &mut Vec<Entry>) {
        for (place, &row) in rows.iter().enumerate() {
            entries.extend(self.groups.iter().map(|group| group.entry(place, row)));
        }
    }
}
