//! The columns of a data frame, each in chunks of its own, read where they lie.

use std::ops::Range;

use pulp::Simd;

use super::Matrix;
use super::fingerprint::mix;
use crate::numeric::{Panel, Runs, arch};

/// Cut into segments of rows, within which no column changes its chunk.
#[derive(Debug)]
pub struct Columns<'a> {
    width: usize,
    /// The first row of each segment, then the number of rows.
    bounds: Vec<usize>,
    /// A single column for each segment and column, by segment.
    parts: Vec<Matrix<'a>>,
    /// Where each of those starts.
    addresses: Vec<usize>,
}

impl<'a> Columns<'a> {
    /// `None` unless there are columns, all of one length, whose chunks are single columns.
    pub fn new(columns: &[Vec<Matrix<'a>>]) -> Option<Self> {
        let length = |chunks: &Vec<Matrix<'_>>| chunks.iter().map(Matrix::rows).sum::<usize>();
        let rows = length(columns.first()?);
        let single = columns.iter().flatten().all(|chunk| chunk.columns() == 1);
        if !single || columns.iter().any(|chunks| length(chunks) != rows) {
            return None;
        }
        let mut bounds = vec![0];
        for chunks in columns {
            bounds.extend(chunks.iter().scan(0, |end, chunk| {
                *end += chunk.rows();
                Some(*end)
            }));
        }
        bounds.sort_unstable();
        bounds.dedup();

        // Each column's current chunk, and that chunk's first row.
        let mut places = vec![(0, 0); columns.len()];
        let mut parts = Vec::new();
        for segment in bounds.windows(2) {
            for (chunks, (chunk, first)) in columns.iter().zip(&mut places) {
                while *first + chunks[*chunk].rows() <= segment[0] {
                    *first += chunks[*chunk].rows();
                    *chunk += 1;
                }
                parts.push(chunks[*chunk].slice(segment[0] - *first..segment[1] - *first));
            }
        }
        let addresses = parts.iter().map(|part| part.runs(0..0).start.addr()).collect();
        Some(Self { width: columns.len(), bounds, parts, addresses })
    }

    pub fn rows(&self) -> usize {
        self.bounds[self.bounds.len() - 1]
    }

    pub fn columns(&self) -> usize {
        self.width
    }

    /// The positions in `parts` of the segment that holds `row`, and the row within it.
    fn locate(&self, row: usize) -> (Range<usize>, usize) {
        let segment = self.bounds.partition_point(|&first| first <= row) - 1;
        (segment * self.width..(segment + 1) * self.width, row - self.bounds[segment])
    }

    pub fn get(&self, row: usize, column: usize) -> f64 {
        let (parts, row) = self.locate(row);
        self.parts[parts][column].get(row, 0)
    }

    /// Any `at` has each column's place in the panel, by which `shift` goes too.
    pub(super) fn read_hashing(
        &self,
        rows: Range<usize>,
        hashing: bool,
        at: &[usize],
        shift: &[f64],
        panel: &mut Panel,
    ) -> u64 {
        assert!(rows.len() == panel.rows());
        let (mut hash, mut done) = (0, 0);
        while done < rows.len() {
            let (parts, row) = self.locate(rows.start + done);
            let parts = &self.parts[parts];
            let end = rows.len().min(done + parts[0].rows() - row);
            hash = mix(hash) ^ read_parts(parts, row, done..end, hashing, at, shift, panel);
            done = end;
        }
        hash
    }

    pub(super) fn gather(&self, rows: &[usize], at: &[usize], shift: &[f64], panel: &mut Panel) {
        for (place, &row) in rows.iter().enumerate() {
            let (parts, row) = self.locate(row);
            for (column, part) in self.parts[parts].iter().enumerate() {
                let column = *at.get(column).unwrap_or(&column);
                panel.column_mut(column)[place] = part.get(row, 0) - shift[column];
            }
        }
    }

    /// Where `rows` lie if their values take eight bytes, as far as their first segment goes.
    pub fn runs(&self, rows: Range<usize>) -> Runs<'_> {
        if rows.start >= self.rows() {
            return Runs::NONE;
        }
        let (parts, row) = self.locate(rows.start);
        Runs::partitioned(&self.addresses[parts], 8 * row, 8 * rows.len())
    }
}

/// Copies each part, from `row` on, into `places` of its column of the panel.
#[pulp::with_simd(read_parts = arch())]
#[inline(always)]
#[allow(clippy::too_many_arguments)]
fn read_parts_with<S: Simd>(
    _simd: S,
    parts: &[Matrix<'_>],
    row: usize,
    places: Range<usize>,
    hashing: bool,
    at: &[usize],
    shift: &[f64],
    panel: &mut Panel,
) -> u64 {
    let mut hash = 0;
    for (column, part) in parts.iter().enumerate() {
        let column = *at.get(column).unwrap_or(&column);
        let output = &mut panel.column_mut(column)[places.clone()];
        part.fetch_down((row, 0), places.len(), parts.len());
        hash = mix(hash ^ part.copy_column((row, 0), shift[column], hashing, output));
    }
    hash
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_of_any_lengths_read_as_one_column() {
        let values: Vec<f64> = (0..40).map(f64::from).collect();
        let cut = |ends: &[usize]| {
            ends.windows(2).map(|pair| Matrix::from_rows(&values[pair[0]..pair[1]], 1)).collect()
        };
        let columns = Columns::new(&[cut(&[0, 3, 3, 11, 20]), cut(&[20, 27, 40, 40])]).unwrap();
        let mut panel = Panel::new(16, 2);
        columns.read_hashing(2..18, false, &[], &[0.0, 20.0], &mut panel);
        assert_eq!(panel.column(0), &values[2..18]);
        assert_eq!(panel.column(1), &values[2..18]);
        assert_eq!(columns.get(19, 1), 39.0);
        assert!(Columns::new(&[cut(&[0, 3]), cut(&[0, 4])]).is_none());
    }
}
