//! Threads, fixed blocks of rows, progress, cancellation and random streams.

mod job;
mod pool;
mod random;
mod team;

pub use job::{BLOCK_ROWS, Job, Progress, blocks, blocks_of, span_rows};
pub use pool::Pool;
pub use random::{Random, standard_normals, stream};
