//! SciPy's compressed sparse rows or columns, read in place.

use std::ops::Range;

use super::Matrix;

/// A value that may not be zero. Its row is a position among those that were asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Entry {
    pub row: u32,
    pub column: u32,
    pub value: f64,
}

#[derive(Clone, Copy, Debug)]
pub enum Indices<'a> {
    I32(&'a [i32]),
    I64(&'a [i64]),
}

impl Indices<'_> {
    fn count(self) -> usize {
        match self {
            Self::I32(values) => values.len(),
            Self::I64(values) => values.len(),
        }
    }

    /// A negative one is larger than any that is valid.
    #[inline(always)]
    fn get(self, position: usize) -> usize {
        match self {
            Self::I32(values) => values[position] as usize,
            Self::I64(values) => values[position] as usize,
        }
    }

    /// The first of some increasing `positions` whose index is not below `index`.
    #[inline(always)]
    fn lower_bound(self, positions: Range<usize>, index: usize) -> usize {
        positions.start
            + match self {
                Self::I32(values) => values[positions].partition_point(|&i| (i as usize) < index),
                Self::I64(values) => values[positions].partition_point(|&i| (i as usize) < index),
            }
    }
}

/// A line is a row if the matrix is `by_rows`, and otherwise a column.
#[derive(Clone, Copy, Debug)]
pub struct Compressed<'a> {
    pub shape: [usize; 2],
    pub by_rows: bool,
    /// Where each line's entries begin, and where the last one's end.
    pub starts: Indices<'a>,
    pub indices: Indices<'a>,
    pub values: Matrix<'a>,
}

impl Compressed<'_> {
    /// Whether each line's indices increase, which all else here assumes. It fails with what is
    /// wrong, if the arrays are not those of any matrix.
    pub fn check(&self) -> Result<bool, &'static str> {
        let [lines, length] =
            if self.by_rows { self.shape } else { [self.shape[1], self.shape[0]] };
        if self.starts.count() != lines + 1 || self.starts.get(0) != 0 {
            return Err("indptr does not suit its shape");
        }
        if self.starts.get(lines) > self.indices.count().min(self.values.rows()) {
            return Err("indptr points beyond its data or indices");
        }
        if (0..lines).any(|line| self.starts.get(line) > self.starts.get(line + 1)) {
            return Err("indptr decreases");
        }
        let (mut increasing, mut largest_end) = (true, 0);
        for line in 0..lines {
            let mut end = 0;
            for index in self.line(line).map(|position| self.indices.get(position)) {
                increasing &= index >= end;
                end = index.saturating_add(1);
                largest_end = largest_end.max(end);
            }
        }
        if largest_end > length { Err("indices lie outside its shape") } else { Ok(increasing) }
    }

    #[inline(always)]
    fn line(&self, line: usize) -> Range<usize> {
        self.starts.get(line)..self.starts.get(line + 1)
    }

    pub fn get(&self, row: usize, column: usize) -> f64 {
        let (line, index) = if self.by_rows { (row, column) } else { (column, row) };
        let positions = self.line(line);
        let position = self.indices.lower_bound(positions.clone(), index);
        let is_stored = position < positions.end && self.indices.get(position) == index;
        if is_stored { self.values.get(position, 0) } else { 0.0 }
    }

    #[inline(always)]
    fn entry(&self, row: usize, column: usize, position: usize) -> Entry {
        Entry { row: row as u32, column: column as u32, value: self.values.get(position, 0) }
    }

    fn extend_by_rows(&self, rows: impl Iterator<Item = usize>, entries: &mut Vec<Entry>) {
        for (place, row) in rows.enumerate() {
            entries.extend(self.line(row).map(|k| self.entry(place, self.indices.get(k), k)));
        }
    }

    /// Appends the entries of `rows`, by row.
    pub(super) fn read(&self, rows: Range<usize>, entries: &mut Vec<Entry>) {
        if self.by_rows {
            return self.extend_by_rows(rows, entries);
        }
        let mut found = Vec::new();
        for column in 0..self.shape[1] {
            let positions = self.line(column);
            for position in self.indices.lower_bound(positions.clone(), rows.start)..positions.end {
                let row = self.indices.get(position);
                if row >= rows.end {
                    break;
                }
                found.push(self.entry(row - rows.start, column, position));
            }
        }
        extend_sorted(&found, rows.len(), entries);
    }

    /// As [`Self::read`], for rows in any order.
    pub(super) fn gather(&self, rows: &[usize], entries: &mut Vec<Entry>) {
        if self.by_rows {
            return self.extend_by_rows(rows.iter().copied(), entries);
        }
        let mut wanted: Vec<(usize, usize)> = rows.iter().copied().zip(0..).collect();
        wanted.sort_unstable();
        let mut found = Vec::new();
        for column in 0..self.shape[1] {
            // Each list in turn skips to the other's next row, so the shorter one sets the cost.
            let (mut positions, mut wanted) = (self.line(column), &wanted[..]);
            while let Some(&(row, place)) = wanted.first() {
                positions.start = self.indices.lower_bound(positions.clone(), row);
                if positions.is_empty() {
                    break;
                }
                let stored = self.indices.get(positions.start);
                if stored == row {
                    found.push(self.entry(place, column, positions.start));
                }
                wanted = &wanted[wanted.partition_point(|&(row, _)| row < stored).max(1)..];
            }
        }
        extend_sorted(&found, rows.len(), entries);
    }

    /// How many rows to read at once, if a search of every column would cost more than a block.
    pub(super) fn rows_at_once(&self) -> Option<usize> {
        let [rows, columns] = self.shape;
        (!self.by_rows).then(|| 16 * columns * rows / self.starts.get(columns).max(1))
    }

    /// The columns of which more than `share` is stored, if that can be seen at a glance.
    pub(super) fn common_columns(&self, share: f64) -> Option<Vec<usize>> {
        let is_common = |&j: &usize| self.line(j).len() as f64 > share * self.shape[0] as f64;
        (!self.by_rows).then(|| (0..self.shape[1]).filter(is_common).collect())
    }
}

/// A counting sort by row, which keeps the order of the columns.
fn extend_sorted(found: &[Entry], rows: usize, entries: &mut Vec<Entry>) {
    let mut next = vec![0; rows + 1];
    next[0] = entries.len();
    found.iter().for_each(|entry| next[entry.row as usize + 1] += 1);
    (0..rows).for_each(|row| next[row + 1] += next[row]);
    entries.resize(next[rows], Entry::default());
    for &entry in found {
        let place = &mut next[entry.row as usize];
        entries[*place] = entry;
        *place += 1;
    }
}

/// Compressed rows in memory of their own.
#[derive(Default)]
pub struct OwnedCompressed {
    pub columns: usize,
    pub starts: Vec<i64>,
    pub indices: Vec<i32>,
    pub values: Vec<f64>,
}

impl OwnedCompressed {
    pub fn view(&self) -> Compressed<'_> {
        Compressed {
            shape: [self.starts.len() - 1, self.columns],
            by_rows: true,
            starts: Indices::I64(&self.starts),
            indices: Indices::I32(&self.indices),
            values: Matrix::from_rows(&self.values, 1),
        }
    }
}
