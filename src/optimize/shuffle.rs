//! The order in which an epoch visits the rows.

use rand::RngExt;
use rand::seq::SliceRandom;

use crate::runtime::{Random, stream};

/// From this many rows, memory is slow to give up single ones, so neighbours stay together in runs.
const MANY_ROWS: usize = 1 << 16;
const MIN_RUNS_IN_BATCH: usize = 16;
const LONGEST_RUN: usize = 32;

pub struct Shuffle {
    random: Random,
    rows: usize,
    /// The logarithm of a run's length.
    run_bits: u32,
    /// Where the first run starts. It changes each epoch, so that neighbours do too.
    phase: usize,
    order: Vec<usize>,
}

impl Shuffle {
    pub fn new(rows: usize, batch_size: usize, seed: u64) -> Self {
        let longest = if rows < MANY_ROWS { 1 } else { LONGEST_RUN };
        let run_bits = (batch_size / MIN_RUNS_IN_BATCH).clamp(1, longest).ilog2();
        Self {
            random: stream(seed, 0),
            rows,
            run_bits,
            phase: 0,
            order: (0..rows >> run_bits).collect(),
        }
    }

    pub fn reshuffle(&mut self) {
        self.order.shuffle(&mut self.random);
        self.phase = self.random.random_range(0..self.rows as u64) as usize;
    }

    /// The row at `position` in the epoch. Those that fill no run come last.
    #[inline]
    pub fn row(&self, position: usize) -> usize {
        let (run, within) = (position >> self.run_bits, position & ((1 << self.run_bits) - 1));
        let row = self.order.get(run).map_or(position, |run| (run << self.run_bits) + within)
            + self.phase;
        if row < self.rows { row } else { row - self.rows }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_epoch_visits_each_row_once_and_epochs_differ() {
        for rows in [50, MANY_ROWS + 5] {
            let mut shuffle = Shuffle::new(rows, 256, 1);
            let mut epoch = || {
                shuffle.reshuffle();
                (0..rows).map(|position| shuffle.row(position)).collect::<Vec<_>>()
            };
            let (mut first, second) = (epoch(), epoch());
            assert_ne!(first, second);
            first.sort_unstable();
            assert!(first.into_iter().eq(0..rows));
        }
    }
}
