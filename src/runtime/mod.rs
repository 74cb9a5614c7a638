//! Threads, fixed blocks of rows, progress, cancellation and random streams.

mod job;
mod pool;
mod random;

pub use job::{BLOCK_ROWS, Job, Progress, blocks};
pub use pool::Pool;
pub use random::{Random, stream};
