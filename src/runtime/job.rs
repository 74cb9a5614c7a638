//! Splits rows among threads so that the answer does not depend on how many there are.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use crate::error::{Error, Result};

/// Rows that a kernel sees at once: a few dozen columns of them stay in cache.
pub const BLOCK_ROWS: usize = 256;

/// Sums within a span are sequential, so its length bounds their rounding error.
const MAX_SPAN_BLOCKS: usize = 64;
const MIN_SPAN_BLOCKS: usize = 4;
const SPANS_WANTED: usize = 16;

/// The blocks that make up `rows`.
pub fn blocks(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    blocks_of(rows, BLOCK_ROWS)
}

pub fn blocks_of(rows: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    let end = rows.end;
    rows.step_by(length).map(move |start| start..end.min(start + length))
}

/// How far the current stage of a job has come.
#[derive(Debug, Clone, Copy, Default)]
pub struct Progress {
    pub stage: &'static str,
    pub done: usize,
    /// Zero if it is not known.
    pub total: usize,
}

/// One computation, shared between its workers and the thread that watches it.
#[derive(Debug, Default)]
pub struct Job {
    parallel: bool,
    cancelled: AtomicBool,
    stage: Mutex<(&'static str, usize)>,
    done: AtomicUsize,
}

impl Job {
    /// A job that stays on the calling thread.
    pub fn sequential() -> Self {
        Self::default()
    }

    /// Only a [`Pool`](super::Pool) makes these: elsewhere, rayon would start its global pool.
    pub(super) fn parallel() -> Self {
        Self { parallel: true, ..Self::default() }
    }

    pub fn is_sequential(&self) -> bool {
        !self.parallel
    }

    pub fn threads(&self) -> usize {
        if self.parallel { rayon::current_num_threads() } else { 1 }
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// Fails once the job is cancelled. Cheap enough for inner loops.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    pub fn begin(&self, stage: &'static str, total: usize) {
        *self.stage.lock().expect("no holder panics") = (stage, total);
        self.done.store(0, Relaxed);
    }

    pub fn advance(&self, steps: usize) {
        self.done.fetch_add(steps, Relaxed);
    }

    pub fn progress(&self) -> Progress {
        let (stage, total) = *self.stage.lock().expect("no holder panics");
        Progress { stage, done: self.done.load(Relaxed), total }
    }

    /// Runs `work`, of about `cost` multiplications, which cannot check for cancellation itself.
    /// If it is long, it gets a thread of its own, and a cancelled job leaves it to finish unheard.
    pub fn abandonable<T: Send + 'static>(
        &self,
        cost: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        self.check()?;
        if cost < 1 << 28 {
            return Ok(work());
        }
        let worker = std::thread::spawn(work);
        while !worker.is_finished() {
            self.check()?;
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        Ok(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    }

    /// Maps spans of rows and merges the results pairwise.
    ///
    /// The spans and the order of merging depend on `rows` alone, so the bits do too.
    pub fn reduce<T: Send>(
        &self,
        rows: usize,
        map: impl Fn(Range<usize>) -> Result<T> + Sync,
        merge: impl Fn(T, T) -> T + Sync,
    ) -> Result<T> {
        self.reduce_span(0..rows, span_blocks(rows), &map, &merge)
    }

    /// Fills `output`, which has one value a row, span by span.
    pub fn fill<T: Send>(
        &self,
        output: &mut [T],
        write: impl Fn(Range<usize>, &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        let span_rows = span_rows(output.len());
        self.each(&mut Vec::from_iter(output.chunks_mut(span_rows)), |index, span| {
            write(index * span_rows..index * span_rows + span.len(), span)
        })
    }

    /// Calls `work` with each of `items` and its position.
    pub fn each<T: Send>(
        &self,
        items: &mut [T],
        work: impl Fn(usize, &mut T) -> Result<()> + Sync,
    ) -> Result<()> {
        if !self.parallel {
            for (index, item) in items.iter_mut().enumerate() {
                self.check()?;
                work(index, item)?;
            }
            return Ok(());
        }
        let items = Vec::from_iter(items.iter_mut().map(Mutex::new));
        self.in_parallel(items.len(), &|index| {
            work(index, &mut items[index].lock().expect("only this call holds it"))
        })
    }

    /// This and [`Self::join`] are not generic, so that rayon is compiled once for all callers.
    fn in_parallel(&self, count: usize, work: &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()> {
        (0..count).into_par_iter().try_for_each(|index| self.check().and_then(|()| work(index)))
    }

    /// Gives each thread one group of `items`. What `work` does to one must not depend on the rest.
    pub fn in_groups<T: Send>(
        &self,
        items: &mut [T],
        work: impl Fn(&mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        if self.threads() == 1 || items.len() < 2 {
            return work(items);
        }
        let length = items.len().div_ceil(self.threads());
        self.each(&mut Vec::from_iter(items.chunks_mut(length)), |_, group| work(group))
    }

    fn reduce_span<T: Send>(
        &self,
        rows: Range<usize>,
        span_blocks: usize,
        map: &(dyn Fn(Range<usize>) -> Result<T> + Sync),
        merge: &(dyn Fn(T, T) -> T + Sync),
    ) -> Result<T> {
        self.check()?;
        let block_count = rows.len().div_ceil(BLOCK_ROWS);
        if block_count <= span_blocks {
            return map(rows);
        }
        let middle = rows.start + block_count / 2 * BLOCK_ROWS;
        let (mut left, mut right) = (Err(Error::Cancelled), Err(Error::Cancelled));
        self.join(
            &mut || left = self.reduce_span(rows.start..middle, span_blocks, map, merge),
            &mut || right = self.reduce_span(middle..rows.end, span_blocks, map, merge),
        );
        Ok(merge(left?, right?))
    }

    fn join(&self, first: &mut (dyn FnMut() + Send), second: &mut (dyn FnMut() + Send)) {
        if self.parallel {
            rayon::join(first, second);
        } else {
            first();
            second();
        }
    }
}

/// The most of so many rows that go in one span.
pub fn span_rows(rows: usize) -> usize {
    span_blocks(rows) * BLOCK_ROWS
}

fn span_blocks(rows: usize) -> usize {
    rows.div_ceil(BLOCK_ROWS * SPANS_WANTED).clamp(MIN_SPAN_BLOCKS, MAX_SPAN_BLOCKS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_cover_every_row_once_in_order() {
        for rows in [0, 1, 255, 256, 257, 5000, 1_000_003] {
            let join = |mut left: Vec<usize>, right| {
                left.extend(right);
                left
            };
            let seen = Job::sequential()
                .reduce(rows, |span| Ok(blocks(span).flatten().collect()), join)
                .unwrap();
            assert!(seen.into_iter().eq(0..rows));
        }
    }

    #[test]
    fn a_cancelled_job_does_no_work() {
        let job = Job::sequential();
        job.cancel();
        assert_eq!(job.reduce(10, |_| Ok(()), |(), ()| ()), Err(Error::Cancelled));
    }
}
