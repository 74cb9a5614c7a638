//! Threads, fixed blocks of rows, progress and cancellation.

mod job;
mod pool;

pub use job::{BLOCK_ROWS, Job, Progress, blocks};
pub use pool::Pool;
