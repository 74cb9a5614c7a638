//! A read-only view of numbers at any strides and alignment.

use std::marker::PhantomData;
use std::ops::Range;

use pulp::Simd;

use super::fingerprint::{ROW_KEYS, keyed_product, mix};
use crate::numeric::{Panel, Runs, arch, prefetch};

/// Fewer than these are not transposed.
const FEW_COLUMNS: Range<usize> = 4..16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    F64,
    F32,
    /// Rounded to float64.
    I64,
    /// Zero or one.
    Bool,
    /// An `i32` that numbers a label. It is NaN if negative.
    Code,
}

impl Element {
    fn bytes(self) -> isize {
        match self {
            Self::F64 | Self::I64 => 8,
            Self::F32 | Self::Code => 4,
            Self::Bool => 1,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    start: *const u8,
    shape: [usize; 2],
    /// In bytes.
    strides: [isize; 2],
    element: Element,
    values: PhantomData<&'a [u8]>,
}

// SAFETY: the view only reads, and its constructor requires the memory to outlive it.
unsafe impl Send for Matrix<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for Matrix<'_> {}

impl<'a> Matrix<'a> {
    /// # Safety
    /// For every index within `shape`, an `element` must be readable at `start` plus the index
    /// times `strides` bytes, for all of `'a`.
    pub unsafe fn from_raw(
        start: *const u8,
        shape: [usize; 2],
        strides: [isize; 2],
        element: Element,
    ) -> Self {
        Self { start, shape, strides, element, values: PhantomData }
    }

    /// A view of `values` as rows of `columns`.
    pub fn from_rows(values: &'a [f64], columns: usize) -> Self {
        Self::with_shape(values, [values.len() / columns, columns])
    }

    pub fn with_shape(values: &'a [f64], shape: [usize; 2]) -> Self {
        assert!(shape[0] * shape[1] <= values.len());
        // SAFETY: the shape covers no more than the slice.
        unsafe {
            Self::from_raw(values.as_ptr().cast(), shape, [8 * shape[1] as isize, 8], Element::F64)
        }
    }

    /// `count` rows that are all `row`.
    pub fn repeated(row: &'a [f64], count: usize) -> Self {
        // SAFETY: every row is the slice.
        unsafe { Self::from_raw(row.as_ptr().cast(), [count, row.len()], [0, 8], Element::F64) }
    }

    pub fn without_rows(columns: usize) -> Self {
        Self::with_shape(&[], [0, columns])
    }

    pub fn rows(&self) -> usize {
        self.shape[0]
    }

    pub fn columns(&self) -> usize {
        self.shape[1]
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        assert!(rows.start <= rows.end && rows.end <= self.rows());
        Self { start: self.address(rows.start, 0), shape: [rows.len(), self.columns()], ..*self }
    }

    #[inline(always)]
    fn address(&self, row: usize, column: usize) -> *const u8 {
        self.start
            .wrapping_offset(row as isize * self.strides[0] + column as isize * self.strides[1])
    }

    #[inline]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        assert!(row < self.rows() && column < self.columns());
        // SAFETY: the index is within the shape.
        unsafe { self.get_unchecked(row, column) }
    }

    /// # Safety
    /// The index must be within the shape.
    #[inline(always)]
    unsafe fn get_unchecked(&self, row: usize, column: usize) -> f64 {
        let address = self.address(row, column);
        // SAFETY: the caller's promise.
        unsafe {
            match self.element {
                Element::F64 => value_at::<f64>(address),
                Element::F32 => value_at::<f32>(address),
                Element::I64 => value_at::<Whole>(address),
                Element::Bool => value_at::<Truth>(address),
                Element::Code => value_at::<Code>(address),
            }
        }
    }

    /// The rows as slices, if they are float64 and long enough to fill a vector.
    pub fn row_slices(&self) -> Option<RowSlices<'a>> {
        let aligned = self.start.cast::<f64>().is_aligned() && self.strides[0] % 8 == 0;
        let adjacent = self.element == Element::F64 && self.strides[1] == 8;
        (aligned && adjacent && self.columns() >= 4).then_some(RowSlices(*self))
    }

    /// Asks for rows to be brought into cache.
    pub fn fetch(&self, rows: &[usize]) {
        if self.columns() == 1 {
            return rows.iter().for_each(|&row| prefetch(self.address(row, 0)));
        }
        for run in rows.chunk_by(|&row, &next| next == row + 1) {
            self.runs(run[0]..run[0] + run.len()).fetch();
        }
    }

    /// Copies `rows`, less each column's `shift`, into the panel's columns from `first` on.
    pub fn read(&self, rows: Range<usize>, shift: &[f64], panel: &mut Panel, first: usize) {
        self.read_hashing::<false>(rows, shift, panel, first);
    }

    /// As [`Self::read`]. With `HASH`, returns a hash of the values before the shift.
    pub(super) fn read_hashing<const HASH: bool>(
        &self,
        rows: Range<usize>,
        shift: &[f64],
        panel: &mut Panel,
        first: usize,
    ) -> u64 {
        assert!(rows.end <= self.rows() && rows.len() == panel.rows());
        assert!(shift.len() == self.columns() && first + shift.len() <= panel.columns());
        let next = self.runs(rows.end..rows.end + self.fetched_by_reading(rows.len()));
        let (transposed, hash) =
            self.transpose::<HASH>(|index| rows.start + index, shift, panel, first, next);
        if transposed == rows.len() {
            return hash;
        }
        hash ^ read_columns(self, (rows.start, transposed), HASH, shift, panel, first)
    }

    /// As [`Self::read`], for rows in any order.
    pub fn gather(&self, rows: &[usize], shift: &[f64], panel: &mut Panel, first: usize) {
        assert!(rows.len() == panel.rows() && rows.iter().all(|&row| row < self.rows()));
        assert!(shift.len() == self.columns() && first + shift.len() <= panel.columns());
        let (transposed, _) =
            self.transpose::<false>(|index| rows[index], shift, panel, first, Runs::NONE);
        for (column, shift) in shift.iter().enumerate().filter(|_| transposed < rows.len()) {
            let values = &mut panel.column_mut(first + column)[transposed..];
            for (value, &row) in values.iter_mut().zip(&rows[transposed..]) {
                // SAFETY: the assertions have checked every index.
                *value = unsafe { self.get_unchecked(row, column) } - shift;
            }
        }
    }

    /// Reads as many rows as suit the transposing kernel, and returns their number and hash.
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    fn transpose<const HASH: bool>(
        &self,
        row: impl Fn(usize) -> usize,
        shift: &[f64],
        panel: &mut Panel,
        first: usize,
        next: Runs<'_>,
    ) -> (usize, u64) {
        #[cfg(target_arch = "x86_64")]
        if let pulp::Arch::V3(simd) = arch().0
            && matches!(self.element, Element::F64 | Element::F32)
            && self.strides[1] == self.element.bytes()
        {
            let row = |index: usize| self.address(row(index), 0);
            // SAFETY: both callers have checked the rows and the columns, which are adjacent.
            return unsafe {
                super::transpose::read::<HASH>(simd, self.element, row, shift, panel, first, next)
            };
        }
        (0, 0)
    }

    /// Fills `output` down one column from `place`, less `shift`. Returns a hash if `hashing`.
    #[inline(always)]
    pub(super) fn copy_column(
        &self,
        place: (usize, usize),
        shift: f64,
        hashing: bool,
        output: &mut [f64],
    ) -> u64 {
        assert!(place.0 + output.len() <= self.rows() && place.1 < self.columns());
        assert!(output.len() <= ROW_KEYS.len());
        let start = self.address(place.0, place.1);
        // SAFETY: these rows of this column are within the shape.
        unsafe {
            // Constant strides let the compiler vectorise.
            match (self.element, self.strides[0]) {
                (Element::F64, 8) => copy::<f64>(start, 8, shift, hashing, output),
                (Element::F32, 4) => copy::<f32>(start, 4, shift, hashing, output),
                (Element::I64, 8) => copy::<Whole>(start, 8, shift, hashing, output),
                (Element::Bool, 1) => copy::<Truth>(start, 1, shift, hashing, output),
                (Element::Code, 4) => copy::<Code>(start, 4, shift, hashing, output),
                (Element::Code, stride) => copy::<Code>(start, stride, shift, hashing, output),
                (Element::F64, stride) => copy::<f64>(start, stride, shift, hashing, output),
                (Element::F32, stride) => copy::<f32>(start, stride, shift, hashing, output),
                (Element::I64, stride) => copy::<Whole>(start, stride, shift, hashing, output),
                (Element::Bool, stride) => copy::<Truth>(start, stride, shift, hashing, output),
            }
        }
    }

    /// While `count` rows from `place` are copied, in one of `width` columns, fetches what the
    /// next kernel would ask for too late.
    #[inline(always)]
    pub(super) fn fetch_down(&self, place: (usize, usize), count: usize, width: usize) {
        if self.strides[0] == 8 {
            let beyond = self.address(place.0 + 2 * count, place.1);
            if FEW_COLUMNS.contains(&width) {
                Runs::strided(beyond.wrapping_sub(4 * count), 4 * count, 1, 0).fetch();
            }
            // Each column has pages of its own, and the first visit to one is slow.
            prefetch(beyond);
        }
    }

    /// How many of the next rows are fetched while `count` are read. When columns are few, no
    /// kernel takes long enough to fetch them all.
    fn fetched_by_reading(&self, count: usize) -> usize {
        let packed = self.strides == [8 * self.columns() as isize, 8];
        if packed && FEW_COLUMNS.contains(&self.columns()) { count / 2 } else { 0 }
    }

    /// What a kernel should fetch once `rows` are read, to have as many again ready.
    pub fn after(&self, rows: Range<usize>) -> Runs<'static> {
        self.runs(rows.end + self.fetched_by_reading(rows.len())..rows.end + rows.len())
    }

    /// Where `rows`, or those of them that exist, lie in memory.
    #[inline]
    pub fn runs(&self, rows: Range<usize>) -> Runs<'static> {
        let count = rows.end.min(self.rows()).saturating_sub(rows.start);
        let start = self.address(rows.start, 0);
        let size = self.element.bytes();
        let row_bytes = self.columns() * size as usize;
        match self.strides {
            [stride, _] if stride == row_bytes as isize => {
                Runs::strided(start, count * row_bytes, 1, 0)
            }
            [stride, step] if step == size => Runs::strided(start, row_bytes, count, stride),
            [step, stride] if step == size => {
                Runs::strided(start, count * size as usize, self.columns(), stride)
            }
            _ => Runs::NONE,
        }
    }
}

#[derive(Clone, Copy)]
pub struct RowSlices<'a>(Matrix<'a>);

impl<'a> RowSlices<'a> {
    #[inline(always)]
    pub fn get(&self, row: usize) -> &'a [f64] {
        assert!(row < self.0.rows());
        // SAFETY: the row is within the shape, and `row_slices` has checked that its elements are
        // aligned and adjacent.
        unsafe { std::slice::from_raw_parts(self.address(row).cast(), self.0.columns()) }
    }

    /// For prefetching, so the row need not exist.
    #[inline(always)]
    pub fn address(&self, row: usize) -> *const u8 {
        self.0.address(row, 0)
    }
}

#[repr(transparent)]
struct Whole(i64);

impl From<Whole> for f64 {
    #[inline(always)]
    fn from(value: Whole) -> Self {
        // As `value.0 as f64`, which has no vector instruction before AVX-512. Each half goes into
        // the fraction of a float of known exponent, and only their sum is rounded.
        let bits = value.0 as u64 ^ (1 << 63);
        let high = f64::from_bits(0x4530_0000_0000_0000 | (bits >> 32));
        let low = f64::from_bits(0x4330_0000_0000_0000 | (bits & 0xffff_ffff));
        (high - f64::from_bits(0x4530_0000_8010_0000)) + low
    }
}

#[repr(transparent)]
struct Code(i32);

impl From<Code> for f64 {
    #[inline(always)]
    fn from(value: Code) -> Self {
        if value.0 < 0 { f64::NAN } else { value.0.into() }
    }
}

#[repr(transparent)]
struct Truth(u8);

impl From<Truth> for f64 {
    #[inline(always)]
    fn from(value: Truth) -> Self {
        f64::from(value.0.min(1))
    }
}

/// # Safety
/// A `T` must be readable at `address`.
#[inline(always)]
unsafe fn value_at<T: Into<f64>>(address: *const u8) -> f64 {
    // SAFETY: the caller's promise. No alignment is needed.
    unsafe { address.cast::<T>().read_unaligned() }.into()
}

/// # Safety
/// A `T` must be readable at `start` and each `stride` after it, once for each output.
#[inline(always)]
unsafe fn copy<T: Into<f64>>(
    start: *const u8,
    stride: isize,
    shift: f64,
    hashing: bool,
    output: &mut [f64],
) -> u64 {
    let mut hash = 0u64;
    for (index, (output, &key)) in output.iter_mut().zip(&ROW_KEYS).enumerate() {
        // SAFETY: the caller's promise.
        let value = unsafe { value_at::<T>(start.offset(index as isize * stride)) };
        if hashing {
            hash = hash.wrapping_add(keyed_product(value, key));
        }
        *output = value - shift;
    }
    hash
}

/// `rows` is the matrix's row for the panel's first, and how many of the panel's to skip.
#[pulp::with_simd(read_columns = arch())]
#[inline(always)]
fn read_columns_with<S: Simd>(
    _simd: S,
    matrix: &Matrix<'_>,
    rows: (usize, usize),
    hashing: bool,
    shift: &[f64],
    panel: &mut Panel,
    first: usize,
) -> u64 {
    let ((first_row, skip), rows) = (rows, panel.rows());
    let mut hash = 0;
    for (column, &shift) in shift.iter().enumerate() {
        let output = &mut panel.column_mut(first + column)[skip..rows];
        matrix.fetch_down((first_row, column), rows, matrix.columns());
        hash = mix(hash ^ matrix.copy_column((first_row + skip, column), shift, hashing, output));
    }
    hash
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_convert_as_a_cast_does() {
        for value in [0, 1, -1, 1 << 32, -(1 << 32) - 7, (1 << 53) + 1, i64::MAX, i64::MIN] {
            assert_eq!(f64::from(Whole(value)), value as f64);
        }
    }

    #[test]
    fn every_shape_of_block_is_read_exactly() {
        for (rows, columns) in [(1, 1), (7, 3), (8, 4), (19, 5), (64, 11)] {
            let values: Vec<f64> = (0..(rows + 2) * columns).map(|index| index as f64).collect();
            let shift: Vec<f64> = (0..columns).map(|column| 0.5 * column as f64).collect();
            let mut panel = Panel::new(rows, columns + 1);
            Matrix::from_rows(&values, columns).read(2..rows + 2, &shift, &mut panel, 1);
            for column in 0..columns {
                let mut expected: Vec<f64> = (2..rows + 2)
                    .map(|row| values[row * columns + column] - shift[column])
                    .collect();
                expected.resize(panel.padded_rows(), 0.0);
                assert_eq!(panel.column(column + 1), expected);
            }
        }
    }
}
