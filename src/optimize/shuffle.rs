//! The order in which an epoch visits the rows.

use rand::RngExt;
use rand::seq::SliceRandom;

use crate::runtime::{Random, stream};

/// Neighbours that stay together in large shuffles: a cache line of each column.
const RUN: usize = 8;
/// With fewer rows the data stay in cache, and in smaller batches the runs would be too few.
const MANY_ROWS: usize = 1 << 16;
const LARGE_BATCH: usize = 16 * RUN;

pub struct Shuffle {
    random: Random,
    rows: usize,
    run: usize,
    /// Where the first run starts. It changes each epoch, so that neighbours do too.
    phase: usize,
    order: Vec<usize>,
}

impl Shuffle {
    pub fn new(rows: usize, batch_size: usize, seed: u64) -> Self {
        let run = if rows >= MANY_ROWS && batch_size >= LARGE_BATCH { RUN } else { 1 };
        Self { random: stream(seed, 0), rows, run, phase: 0, order: (0..rows / run).collect() }
    }

    pub fn run(&self) -> usize {
        self.run
    }

    pub fn reshuffle(&mut self) {
        self.order.shuffle(&mut self.random);
        self.phase = self.random.random_range(0..self.rows as u64) as usize;
    }

    /// The row at `position` in the epoch. Those that fill no run come last.
    #[inline]
    pub fn row(&self, position: usize) -> usize {
        let (run, within) =
            if self.run == RUN { (position / RUN, position % RUN) } else { (position, 0) };
        let row = self.order.get(run).map_or(position, |run| run * self.run + within) + self.phase;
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
