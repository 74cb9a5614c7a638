//! The products of a design's columns with each other. Those of sparse columns are grouped sums.

use std::ops::AddAssign;

use pulp::Simd;

use super::DesignBlock;
use crate::error::Result;
use crate::numeric::{Double, Panel, Runs, Triangle, arch, gram, gram_double};
use crate::runtime::Job;

/// Sums that fill a vector.
const GROUP: usize = 4;

/// Of the design's columns and then the spare ones, summed over blocks that are split alike.
pub struct CrossProducts<T> {
    size: usize,
    /// Which columns are in the panel, and their products.
    in_panel: Vec<usize>,
    dense: Triangle<T>,
    /// For each sparse column, its products with the panel's. It is empty until there is an entry.
    mixed: Vec<T>,
    squares: Vec<T>,
    /// For each, those with the earlier sparse columns, as far as the last that it has met.
    sparse: Vec<Vec<T>>,
    /// Scratch space for the panel, transposed.
    by_rows: Vec<T>,
}

fn add_to<T: Copy + Default + AddAssign>(sums: &mut Vec<T>, terms: &[T]) {
    sums.resize(sums.len().max(terms.len()), T::default());
    sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum += term);
}

impl<T: Copy + Default + AddAssign> CrossProducts<T> {
    pub fn zeros(block: &DesignBlock<'_>) -> Self {
        let width = block.panel.columns();
        Self {
            size: block.columns() + width - block.dense_columns(),
            in_panel: (0..width).map(|place| block.column_at(place)).collect(),
            dense: Triangle::zeros(width),
            mixed: Vec::new(),
            squares: Vec::new(),
            sparse: Vec::new(),
            by_rows: Vec::new(),
        }
    }

    pub fn plus(mut self, other: &Self) -> Self {
        add_to(&mut self.mixed, &other.mixed);
        add_to(&mut self.squares, &other.squares);
        self.sparse.resize(self.sparse.len().max(other.sparse.len()), Vec::new());
        self.sparse.iter_mut().zip(&other.sparse).for_each(|(sums, terms)| add_to(sums, terms));
        Self { dense: self.dense.plus(&other.dense), ..self }
    }

    /// Calls `visit` with pairs of columns and their sums. No pair comes twice, and one that does
    /// not come has a sum of zero.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize, usize, T)) {
        let mut is_dense = vec![false; self.sparse.len()];
        for (k, &i) in self.in_panel.iter().enumerate() {
            (0..=k).for_each(|l| visit(i, self.in_panel[l], self.dense[(k, l)]));
            if let Some(is_dense) = is_dense.get_mut(i) {
                *is_dense = true;
            }
        }
        for (i, sums) in self.sparse.iter().enumerate().filter(|&(i, _)| !is_dense[i]) {
            let mixed = &self.mixed[i * self.stride()..];
            self.in_panel.iter().zip(mixed).for_each(|(&j, &sum)| visit(i, j, sum));
            visit(i, i, self.squares[i]);
            (0..sums.len()).filter(|&j| !is_dense[j]).for_each(|j| visit(i, j, sums[j]));
        }
    }

    pub fn into_triangle(self) -> Triangle<T> {
        if self.in_panel.len() == self.size {
            return self.dense;
        }
        let mut whole = Triangle::zeros(self.size);
        self.for_each(|i, j, sum| whole[(i, j)] = sum);
        whole
    }

    /// Adds the products in which the block's entries take part. `value` gives the entry at a
    /// position, and `dense` the panel's value in a row and a column.
    #[inline(always)]
    fn add_entries(
        &mut self,
        block: &DesignBlock<'_>,
        with_each_other: bool,
        value: impl Fn(usize) -> T,
        dense: impl Fn(usize, usize) -> T,
        times: impl Fn(T, T) -> T,
        job: &Job,
    ) -> Result<()> {
        let (width, stride) = (self.in_panel.len(), self.stride());
        if self.mixed.is_empty() {
            self.mixed = vec![T::default(); self.size * stride];
            self.squares = vec![T::default(); self.size];
            self.sparse = vec![Vec::new(); self.size];
        }
        self.by_rows.resize(block.panel.rows() * stride, T::default());
        for (row, values) in self.by_rows.chunks_exact_mut(stride).enumerate() {
            values[..width].iter_mut().enumerate().for_each(|(place, x)| *x = dense(row, place));
        }
        let mut first = 0;
        for (k, entry) in block.entries.iter().enumerate() {
            let own = value(k);
            let sums = &mut self.mixed[entry.column as usize * stride..][..stride];
            let values = &self.by_rows[entry.row as usize * stride..][..stride];
            let groups =
                sums.as_chunks_mut::<GROUP>().0.iter_mut().zip(values.as_chunks::<GROUP>().0);
            for (sums, values) in groups {
                let (mut held, values) = (*sums, *values);
                held.iter_mut().zip(values).for_each(|(sum, x)| *sum += times(own, x));
                *sums = held;
            }
            self.squares[entry.column as usize] += times(own, own);
            if block.entries[first].row != entry.row {
                first = k;
                job.check()?;
            }
            for l in if with_each_other { first } else { k }..k {
                let other = block.entries[l].column;
                let (i, j) = (entry.column.max(other) as usize, entry.column.min(other) as usize);
                if self.sparse[i].len() <= j {
                    self.sparse[i].resize(j + 1, T::default());
                }
                self.sparse[i][j] += times(own, value(l));
            }
        }
        Ok(())
    }

    fn stride(&self) -> usize {
        self.in_panel.len().max(1).next_multiple_of(GROUP)
    }
}

impl CrossProducts<f64> {
    /// Meanwhile it fetches `next`.
    pub fn add(&mut self, block: &DesignBlock<'_>, next: Runs<'_>, job: &Job) -> Result<()> {
        gram::add_gram(&mut self.dense, &block.panel, next, job)?;
        if block.entries.is_empty() { Ok(()) } else { add_plain(self, block, job) }
    }
}

/// What rounding left out of a block's panel and entries.
pub struct LowParts {
    pub panel: Panel,
    pub entries: Vec<f64>,
}

impl CrossProducts<Double> {
    /// With `only_spare`, the design's own products with each other are not wanted.
    pub fn add(
        &mut self,
        block: &DesignBlock<'_>,
        low: &LowParts,
        only_spare: bool,
        job: &Job,
    ) -> Result<()> {
        let first = if only_spare { block.dense_columns() } else { 0 };
        gram_double::add_gram(
            &mut self.dense,
            Double { hi: &block.panel, lo: &low.panel },
            first,
            job,
        )?;
        if block.entries.is_empty() {
            Ok(())
        } else {
            add_double(self, block, low, !only_spare, job)
        }
    }
}

#[pulp::with_simd(add_plain = arch())]
#[inline(always)]
fn add_plain_with<S: Simd>(
    _simd: S,
    sums: &mut CrossProducts<f64>,
    block: &DesignBlock<'_>,
    job: &Job,
) -> Result<()> {
    let (entries, (storage, stride)) = (&block.entries[..], block.panel.storage());
    let dense = |row: usize, place: usize| storage[place * stride + row];
    sums.add_entries(block, true, |k| entries[k].value, dense, |a, b| a * b, job)
}

#[pulp::with_simd(add_double = arch())]
#[inline(always)]
fn add_double_with<S: Simd>(
    _simd: S,
    sums: &mut CrossProducts<Double>,
    block: &DesignBlock<'_>,
    low: &LowParts,
    with_each_other: bool,
    job: &Job,
) -> Result<()> {
    let value = |k: usize| Double { hi: block.entries[k].value, lo: low.entries[k] };
    let dense = |row: usize, place: usize| Double {
        hi: block.panel.column(place)[row],
        lo: low.panel.column(place)[row],
    };
    sums.add_entries(block, with_each_other, value, dense, |a, b| a * b, job)
}
