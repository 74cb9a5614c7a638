//! The observed rows in blocks for the vector kernels.
//!
//! Independent rows come in their order. Sequences are cut into segments, and a block holds one
//! segment in each of its lanes, so that a step of a recursion advances them all.

use std::ops::Range;

use crate::data::{Matrix, Predictors};
use crate::error::Result;
use crate::numeric::Panel;
use crate::runtime::{BLOCK_ROWS, Job};

/// The segments in a block. It is fixed, so that any width of vector cuts sequences alike.
pub const LANES: usize = 8;
/// A block's rows are a multiple of this: two of the widest vectors.
const PADDING: usize = 16;
/// Joining segments doubles the work, so sequences are cut only if they are longer than this.
const MAX_WHOLE: usize = 1024;
const SEGMENT: usize = 256;
/// Blocks of up to this many values in all are read once, and kept.
const MAX_KEPT: usize = 3 << 20;

#[derive(Clone, Copy)]
pub struct Observations<'a> {
    pub x: Predictors<'a>,
    /// All are positive.
    pub frequencies: Option<Matrix<'a>>,
    /// Whether any value may be NaN.
    pub has_gaps: bool,
    /// The lengths of any sequences.
    pub lengths: Option<&'a [usize]>,
    /// Their rows, one sequence after another, unless the rows are in that order.
    pub order: Option<&'a [usize]>,
}

impl Observations<'_> {
    pub fn frequency(&self, row: usize) -> f64 {
        self.frequencies.map_or(1.0, |column| column.get(row, 0))
    }

    pub fn total(&self) -> f64 {
        match self.frequencies {
            Some(column) => (0..column.rows()).map(|row| column.get(row, 0)).sum(),
            None => self.x.rows() as f64,
        }
    }
}

/// A row of a block that lacks some `columns`.
pub struct Gap {
    pub place: usize,
    pub columns: Vec<usize>,
}

pub struct Block {
    /// Missing values are zero, and the padding repeats a row.
    pub values: Panel,
    /// The frequencies, and zero in the padding.
    pub weights: Vec<f64>,
    pub has_frequencies: bool,
    pub gaps: Vec<Gap>,
}

impl Block {
    pub fn row(&self, place: usize) -> Vec<f64> {
        (0..self.values.columns()).map(|j| self.values.column(j)[place]).collect()
    }
}

pub struct Segment {
    /// Among the ordered rows.
    pub positions: Range<usize>,
    /// Whether it is the first of its sequence, and the last.
    pub opens: bool,
    pub closes: bool,
    /// Its block times [`LANES`], plus its lane.
    pub slot: usize,
}

impl Segment {
    pub fn is_whole(&self) -> bool {
        self.opens && self.closes
    }
}

pub struct Blocks<'a> {
    pub observations: Observations<'a>,
    /// In the order of time. There are none if the rows are independent.
    pub segments: Vec<Segment>,
    /// The segment in each slot. Those that need joining come first, and like lengths go together.
    slots: Vec<usize>,
    kept: Vec<Option<Block>>,
}

impl<'a> Blocks<'a> {
    /// Blocks for one pass. They are read as it goes.
    pub fn new(observations: Observations<'a>) -> Self {
        let rows = observations.x.rows();
        let mut segments = observations.lengths.map_or_else(Vec::new, |lengths| cut(lengths, rows));
        let mut slots = Vec::from_iter(0..segments.len());
        slots.sort_by_key(|&one| (segments[one].is_whole(), !segments[one].positions.len()));
        slots.iter().enumerate().for_each(|(slot, &one)| segments[one].slot = slot);
        let count = match observations.lengths {
            Some(_) => slots.len().div_ceil(LANES),
            None => rows.div_ceil(BLOCK_ROWS),
        };
        Self { observations, segments, slots, kept: (0..count).map(|_| None).collect() }
    }

    /// Blocks for many passes.
    pub fn kept(observations: Observations<'a>, job: &Job) -> Result<Self> {
        let mut blocks = Self::new(observations);
        if observations.x.rows() * (observations.x.columns() + 1) <= MAX_KEPT {
            let mut kept = std::mem::take(&mut blocks.kept);
            job.each(&mut kept, |index, block| {
                blocks.read(index, block);
                Ok(())
            })?;
            blocks.kept = kept;
        }
        Ok(blocks)
    }

    pub fn count(&self) -> usize {
        self.kept.len()
    }

    /// How many rows lack a value, among the blocks that are kept.
    pub fn gaps(&self) -> usize {
        self.kept.iter().flatten().map(|block| block.gaps.len()).sum()
    }

    /// The segments in a block's lanes.
    pub fn lanes(&self, index: usize) -> impl Iterator<Item = &Segment> {
        self.slots.iter().skip(index * LANES).take(LANES).map(|&one| &self.segments[one])
    }

    /// A block's rows, padding included.
    pub fn length(&self, index: usize) -> usize {
        let rows = match self.lanes(index).map(|segment| segment.positions.len()).max() {
            Some(steps) => steps * LANES,
            None => BLOCK_ROWS.min(self.observations.x.rows() - index * BLOCK_ROWS),
        };
        rows.next_multiple_of(PADDING)
    }

    /// Calls `visit` with each of a block's places that holds a row, and that row.
    pub fn each_row(&self, index: usize, mut visit: impl FnMut(usize, usize)) {
        let Observations { x, order, lengths, .. } = self.observations;
        if lengths.is_none() {
            let rows = (index * BLOCK_ROWS..x.rows()).take(BLOCK_ROWS);
            return rows.enumerate().for_each(|(place, row)| visit(place, row));
        }
        for (lane, segment) in self.lanes(index).enumerate() {
            for (step, position) in segment.positions.clone().enumerate() {
                visit(step * LANES + lane, order.map_or(position, |order| order[position]));
            }
        }
    }

    /// A block, which is read into `spare` unless it was kept.
    pub fn get<'s>(&'s self, index: usize, spare: &'s mut Option<Block>) -> &'s Block {
        self.kept[index].as_ref().unwrap_or_else(|| self.read(index, spare))
    }

    fn read<'s>(&self, index: usize, spare: &'s mut Option<Block>) -> &'s Block {
        let Observations { x, frequencies, has_gaps, lengths, .. } = self.observations;
        let (length, columns) = (self.length(index), x.columns());
        spare.take_if(|block| block.weights.len() != length);
        let block = spare.get_or_insert_with(|| Block {
            values: Panel::new(length, columns),
            weights: vec![0.0; length],
            has_frequencies: frequencies.is_some(),
            gaps: Vec::new(),
        });
        let (first, origin) = (index * BLOCK_ROWS, vec![0.0; columns]);
        if lengths.is_none() && first + length <= x.rows() {
            x.read(first..first + length, &origin, &mut block.values);
            block.weights.fill(1.0);
        } else {
            let mut rows = vec![x.rows() - 1; length];
            block.weights.fill(0.0);
            self.each_row(index, |place, row| (rows[place], block.weights[place]) = (row, 1.0));
            x.gather(&rows, &origin, &mut block.values);
        }
        if let Some(column) = frequencies {
            self.each_row(index, |place, row| block.weights[place] = column.get(row, 0));
        }
        block.gaps.clear();
        for place in (0..length).filter(|_| has_gaps) {
            let is_missing = |&j: &usize| block.values.column(j)[place].is_nan();
            let missing = Vec::from_iter((0..columns).filter(is_missing));
            missing.iter().for_each(|&j| block.values.column_mut(j)[place] = 0.0);
            if !missing.is_empty() && block.weights[place] > 0.0 {
                block.gaps.push(Gap { place, columns: missing });
            }
        }
        block
    }

    /// Maps runs of the first `count` blocks and merges the results, in an order that threads do not change.
    pub fn reduce<T: Send>(
        count: usize,
        map: impl Fn(Range<usize>) -> Result<T> + Sync,
        merge: impl Fn(T, T) -> T + Sync,
        job: &Job,
    ) -> Result<T> {
        let blocks = |span: Range<usize>| span.start / BLOCK_ROWS..span.end / BLOCK_ROWS;
        job.reduce(count * BLOCK_ROWS, |span| map(blocks(span)), merge)
    }
}

/// Sequences are also cut if they are too few to fill the lanes.
fn cut(lengths: &[usize], rows: usize) -> Vec<Segment> {
    let (mut segments, mut start, share) = (Vec::new(), 0, rows.div_ceil(LANES).max(1));
    for &length in lengths {
        let is_whole = length <= MAX_WHOLE && length <= 2 * share;
        let pieces = if is_whole { length.min(1) } else { length.div_ceil(share.min(SEGMENT)) };
        segments.extend((0..pieces).map(|piece| Segment {
            positions: start + piece * length / pieces..start + (piece + 1) * length / pieces,
            opens: piece == 0,
            closes: piece + 1 == pieces,
            slot: 0,
        }));
        start += length;
    }
    segments
}
