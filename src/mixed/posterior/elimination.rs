//! Integrates the effects out of a quadratic, level by level, and then the coefficients.
//!
//! What is left for each level is its distribution given the later ones. So going back from the last
//! to the first maps standard Normals to a joint draw. Nothing here divides by a variance, so any
//! may be as small as it likes.

use std::ops::Range;
use std::sync::Arc;

use super::level::{Level, with_level};
use super::number::{LogProduct, Number, cholesky, sum};
use super::quadratic::Quadratic;
use crate::error::Result;
use crate::mixed::GroupSums;
use crate::mixed::sparse::Pattern;
use crate::numeric::arch;
use crate::runtime::Job;

/// The levels in the order of a [`Pattern`].
pub struct Order {
    pub pattern: Pattern,
    pub runs: Vec<Run>,
    /// No level changes those before this position, so they need no copy.
    first_changed: usize,
    /// The most rows that any column has below it.
    tallest: usize,
}

/// Consecutive levels of one group.
pub struct Run {
    pub group: usize,
    pub k: usize,
    pub positions: Range<usize>,
}

/// A quadratic in the effects and the coefficients, in the slots of a pattern.
#[derive(Clone)]
pub struct Bordered {
    pub order: Arc<Order>,
    values: Arc<[f64]>,
    pub quadratic: Quadratic,
}

/// Each group's factor over the noise, and the noise.
#[derive(Clone)]
pub struct Scales<T> {
    pub relative: Vec<Vec<T>>,
    pub noise: T,
}

#[derive(Clone)]
pub struct Elimination<T> {
    /// From the first that changes: the slots, and the rows of the border.
    values: Vec<T>,
    border: Vec<T>,
    /// The factor of the coefficients' precision, and then a row for the response.
    corner: Vec<T>,
    below: Vec<T>,
    /// The logarithm of the product of the effects' conditional sds, in units of their priors'.
    pub log_volume: T,
}

impl Order {
    pub fn of(sums: &GroupSums, job: &Job) -> Result<Self> {
        let pattern = Pattern::of(sums, job)?;
        let mut owners = vec![0; pattern.size];
        for (group, positions) in pattern.positions.iter().enumerate() {
            let k = sums.groups[group].width();
            positions.iter().for_each(|&first| owners[first as usize..][..k].fill(group));
        }
        let (mut runs, mut first_changed) = (Vec::<Run>::new(), pattern.size);
        for own in owners.chunk_by(|a, b| a == b) {
            let (start, k) =
                (runs.last().map_or(0, |run| run.positions.end), sums.groups[own[0]].width());
            for last in (start + k - 1..start + own.len()).step_by(k) {
                let first = pattern.rows_below(last).first();
                first_changed = first.map_or(first_changed, |&row| first_changed.min(row as usize));
            }
            runs.push(Run { group: own[0], k, positions: start..start + own.len() });
        }
        let tallest = (0..pattern.size).map(|column| pattern.rows_below(column).len()).max();
        Ok(Self { tallest: tallest.unwrap_or(0), pattern, runs, first_changed })
    }

    /// About how many multiplications an elimination takes, with a border of this width.
    pub fn cost(&self, width: usize) -> usize {
        let height = |column: usize| self.pattern.rows_below(column).len() + width + 2;
        (0..self.pattern.size).map(|column| height(column).pow(2) / 2).sum::<usize>()
            + width.pow(3) / 6
    }

    fn first_slot(&self) -> usize {
        self.pattern.diagonal(self.first_changed)
    }
}

impl Bordered {
    pub fn new(order: Arc<Order>, sums: &GroupSums, quadratic: Quadratic) -> Self {
        let mut values = vec![0.0; order.pattern.entries()];
        for (pair, slots) in sums.pairs.iter().zip(&order.pattern.slots) {
            slots.iter().zip(&pair.products).for_each(|(&slot, &sum)| values[slot as usize] = sum);
        }
        Self { order, values: values.into(), quadratic }
    }

    pub fn size(&self) -> usize {
        self.order.pattern.size
    }
}

/// Where a level's entries are: in the quadratic itself, or in an elimination's copy.
pub struct Source<'a, S> {
    pub values: &'a [S],
    pub border: &'a [S],
    pub first_slot: usize,
    pub first_row: usize,
}

/// Runs `$body` with the [`Source`] of the level at `$position`.
macro_rules! with_source {
    ($source:ident = $own:expr, $system:expr, $position:expr => $body:expr) => {
        match $own.changed($system, $position) {
            Some($source) => $body,
            None => {
                let $source = $system.source();
                $body
            }
        }
    };
}
pub(super) use with_source;

impl Bordered {
    #[inline(always)]
    pub fn source(&self) -> Source<'_, f64> {
        Source { values: &self.values, border: &self.quadratic.border, first_slot: 0, first_row: 0 }
    }
}

impl<S: Copy> Source<'_, S> {
    #[inline(always)]
    pub fn read_pivot<T: From<S>>(
        &self,
        pattern: &Pattern,
        position: usize,
        level: &mut Level<'_, T>,
    ) {
        let k = level.k;
        for a in 0..k {
            let column = &self.values[pattern.diagonal(position + a) - self.first_slot..][..k - a];
            for b in a..k {
                level.precision[a * k + b] = column[b - a].into();
                level.precision[b * k + a] = column[b - a].into();
            }
        }
    }

    /// The entries of a column that lie beyond its level, which has `left` columns from it on.
    #[inline(always)]
    pub fn below(&self, pattern: &Pattern, column: usize, left: usize, height: usize) -> &[S] {
        &self.values[pattern.diagonal(column) + left - self.first_slot..][..height]
    }

    #[inline(always)]
    pub fn border_row(&self, position: usize, width: usize) -> &[S] {
        &self.border[(position - self.first_row) * width..][..width]
    }
}

impl<T: Number> Elimination<T> {
    pub fn new() -> Self {
        let (values, border, corner, below) = Default::default();
        Self { values, border, corner, below, log_volume: 0.0.into() }
    }

    #[inline(always)]
    pub fn changed(&self, system: &Bordered, position: usize) -> Option<Source<'_, T>> {
        let (first_row, first_slot) =
            (system.order.first_changed, system.values.len() - self.values.len());
        (position >= first_row).then_some(Source {
            values: &self.values,
            border: &self.border,
            first_slot,
            first_row,
        })
    }

    /// `prior` is the coefficients' quadratic, which the noise does not divide.
    pub fn run(
        &mut self,
        system: &Bordered,
        scales: &Scales<T>,
        prior: &[f64],
        job: &Job,
    ) -> Result<()> {
        eliminate(self, system, scales, prior, job)
    }

    #[inline(always)]
    fn remove(&mut self, system: &Bordered, position: usize, r: &[T], level: &mut Level<'_, T>) {
        let (pattern, width, k) = (&system.order.pattern, system.quadratic.width, level.k);
        let rows = pattern.rows_below(position + k - 1);
        let mut scratch = std::mem::take(&mut self.below);
        let below = &mut scratch[..(rows.len() + width) * k];
        let (of_rows, of_border) = below.split_at_mut(rows.len() * k);
        with_source!(source = self, system, position => {
            source.read_pivot(pattern, position, level);
            level.factorise(r);
            for b in 0..k {
                let root = &level.root[b * k..][..k];
                add_outer(of_rows, source.below(pattern, position + b, k - b, rows.len()), root, b == 0);
                add_outer(of_border, source.border_row(position + b, width), root, b == 0);
            }
        });
        let (first_row, first_slot) =
            (system.order.first_changed, system.values.len() - self.values.len());
        for (i, own) in of_rows.chunks_exact(k).enumerate() {
            let (later, values) = (&of_rows[i * k..], &mut self.values[..]);
            pattern.down_from(
                &rows[i..],
                #[inline(always)]
                |b, slot| values[slot - first_slot] -= sum!(a in 0..k => own[a] * later[b * k + a]),
            );
            let border = &mut self.border[(rows[i] as usize - first_row) * width..][..width];
            subtract_products(border, of_border, own);
        }
        for (j, own) in of_border.chunks_exact(k).enumerate() {
            subtract_products(&mut self.corner[j * width..][..=j], of_border, own);
        }
        self.below = scratch;
    }

    /// Twice what the quadratics are at their minimum.
    pub fn squares(&self) -> T {
        self.corner[self.corner.len() - 1]
    }

    /// The logarithm of the product of the first coefficients' conditional sds.
    pub fn log_volume_of(&self, count: usize, width: usize) -> T {
        sum!(j in 0..count => self.corner[j * width + j].map(f64::ln))
    }

    /// Replaces the first `count` of `coordinates`, which are standard Normals, by the
    /// coefficients' that they stand for, given the rest.
    pub fn place_coefficients(&self, coordinates: &mut [T], count: usize) {
        let (rank, width) = (coordinates.len(), coordinates.len() + 1);
        for j in (0..count).rev() {
            let later: T = sum!(i in j + 1..rank => self.corner[i * width + j] * coordinates[i]);
            coordinates[j] = (self.corner[rank * width + j] + coordinates[j] - later)
                * self.corner[j * width + j];
        }
    }

    /// The inverse of that.
    pub fn locate_coefficients(&self, coordinates: &mut [T], count: usize) {
        let (rank, width) = (coordinates.len(), coordinates.len() + 1);
        for j in 0..count {
            let later: T = sum!(i in j + 1..rank => self.corner[i * width + j] * coordinates[i]);
            coordinates[j] =
                coordinates[j] / self.corner[j * width + j] + later - self.corner[rank * width + j];
        }
    }
}

/// Adds to each row of `table` an entry of `column` times `row`, or else writes it.
#[inline(always)]
fn add_outer<S: Copy + Into<T>, T: Number>(
    table: &mut [T],
    column: &[S],
    row: &[T],
    is_first: bool,
) {
    for (own, &entry) in table.chunks_exact_mut(row.len()).zip(column) {
        for (to, &factor) in own.iter_mut().zip(row) {
            let term = factor * entry.into();
            *to = if is_first { term } else { *to + term };
        }
    }
}

#[inline(always)]
fn subtract_products<T: Number>(values: &mut [T], table: &[T], row: &[T]) {
    for (value, other) in values.iter_mut().zip(table.chunks_exact(row.len())) {
        *value -= sum!(a in 0..row.len() => row[a] * other[a]);
    }
}

#[pulp::with_simd(eliminate = arch())]
#[inline(always)]
fn eliminate_with<S: pulp::Simd, T: Number>(
    _simd: S,
    own: &mut Elimination<T>,
    system: &Bordered,
    scales: &Scales<T>,
    prior: &[f64],
    job: &Job,
) -> Result<()> {
    let (order, Quadratic { width, border, gram }) = (&*system.order, &system.quadratic);
    for (copy, values) in [
        (&mut own.values, &system.values[order.first_slot()..]),
        (&mut own.border, &border[order.first_changed * width..]),
        (&mut own.corner, gram),
    ] {
        copy.resize(values.len(), 0.0.into());
        for (to, &from) in copy.iter_mut().zip(values) {
            *to = from.into();
        }
    }
    let widest = order.runs.iter().map(|run| run.k).max().unwrap_or(0);
    own.below.resize((order.tallest + width) * widest, 0.0.into());
    let mut volume = LogProduct::new();
    for run in &order.runs {
        let r = &scales.relative[run.group][..];
        with_level!(level: T, run.k => for position in run.positions.clone().step_by(level.k) {
            job.check()?;
            own.remove(system, position, r, &mut level);
            for a in 0..level.k {
                volume.times(level.inverse[a * level.k + a]);
            }
        });
    }
    own.log_volume = volume.value();
    let precision = T::from(1.0) / (scales.noise * scales.noise);
    for (entry, &prior) in own.corner.iter_mut().zip(prior) {
        *entry = *entry * precision + prior.into();
    }
    cholesky(&mut own.corner, *width, width - 1);
    Ok(())
}
