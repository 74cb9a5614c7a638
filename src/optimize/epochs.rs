//! One epoch of shuffled batches. Threads share each batch, in parts that depend on its size alone.

use std::ops::Range;

use super::Summed;
use super::shuffle::Shuffle;
use crate::error::Result;
use crate::likelihood::AHEAD_ROWS;
use crate::runtime::Job;

const MIN_PART_ROWS: usize = 128;
const MAX_PARTS: usize = 16;

/// A point at which the whole gradient is known.
#[derive(Clone, Copy)]
pub struct Anchor<'a> {
    pub point: &'a [f64],
    pub gradient: &'a [f64],
}

pub struct Epochs<'a> {
    objective: &'a dyn Summed,
    shuffle: Shuffle,
    rows: usize,
    pub size: usize,
}

impl<'a> Epochs<'a> {
    pub fn new(objective: &'a dyn Summed, size: usize, seed: u64) -> Self {
        let rows = objective.rows();
        Self { objective, shuffle: Shuffle::new(rows, size, seed), rows, size }
    }

    /// For each batch, gives `step` an estimate of the whole gradient, the share of the epoch
    /// that has gone, and the batch's share of a full one. `step` returns the next point.
    pub fn run(
        &mut self,
        start: &[f64],
        anchor: Option<Anchor<'_>>,
        mut step: impl FnMut(&[f64], f64, f64) -> Vec<f64>,
        job: &Job,
    ) -> Result<()> {
        self.shuffle.reshuffle();
        let Self { objective, ref shuffle, rows, size } = *self;
        let parts = (size / MIN_PART_ROWS).clamp(1, MAX_PARTS);
        // The positions in the epoch of one part of the batch that begins at `first`.
        let positions = move |first: usize, part: usize| -> Range<usize> {
            rows.min(first + size * part / parts)..rows.min(first + size * (part + 1) / parts)
        };
        let hire = || {
            let (mut source, mut order) = (objective.batches(), Vec::new());
            move |batch: usize, part: usize, point: &[f64]| {
                let (now, next) =
                    (positions(batch * size, part), positions((batch + 1) * size, part));
                order.clear();
                order.extend(now.clone().map(|position| shuffle.row(position)));
                order.extend(next.take(AHEAD_ROWS).map(|position| shuffle.row(position)));
                // The only failure is cancellation, which the leader will see for itself.
                source
                    .gradient(&order, now.len(), point, anchor.map(|anchor| anchor.point), job)
                    .unwrap_or_default()
            }
        };
        job.in_rounds(parts, start.len(), hire, |sum_parts| {
            let mut point = start.to_vec();
            for first in (0..rows).step_by(size) {
                let count = size.min(rows - first) as f64;
                let mut gradient = sum_parts(&point);
                job.check()?;
                for (j, derivative) in gradient.iter_mut().enumerate() {
                    *derivative = *derivative * (rows as f64 / count)
                        + anchor.map_or(0.0, |anchor| anchor.gradient[j]);
                }
                point = step(&gradient, first as f64 / rows as f64, count / size as f64);
            }
            Ok(())
        })
    }
}
