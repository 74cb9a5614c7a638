//! A thread pool of our own, which a forked child replaces instead of hanging on.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

use super::Job;

const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// The pool last used, with the process that owns its threads.
static LATEST: Mutex<Option<(u32, Pool)>> = Mutex::new(None);

#[derive(Clone)]
pub struct Pool(Arc<ThreadPool>);

impl Pool {
    /// A pool of `threads` threads. Do not fork while another thread is in this call.
    pub fn with_threads(threads: usize) -> Result<Self, ThreadPoolBuildError> {
        let process = std::process::id();
        let mut latest = LATEST.lock().expect("no holder panics");
        // A parent's pool has no threads here, and dropping it would take their locks.
        std::mem::forget(latest.take_if(|(owner, _)| *owner != process));
        if let Some((_, pool)) = &*latest
            && pool.0.current_num_threads() == threads
        {
            return Ok(pool.clone());
        }
        let builder = ThreadPoolBuilder::new().num_threads(threads);
        let pool =
            Self(Arc::new(builder.thread_name(|index| format!("credibly-{index}")).build()?));
        *latest = Some((process, pool.clone()));
        Ok(pool)
    }

    /// Runs `work` on the pool, while this thread calls `watch` at short intervals.
    pub fn run<T: Send>(
        &self,
        work: impl FnOnce(&Job) -> T + Send,
        mut watch: impl FnMut(&Job),
    ) -> T {
        let job = &Job::parallel();
        let (sender, receiver) = channel();
        let outcome = self.0.in_place_scope(|scope| {
            scope.spawn(move |_| sender.send(work(job)).expect("the watcher waits"));
            loop {
                match receiver.recv_timeout(POLL_INTERVAL) {
                    Err(RecvTimeoutError::Timeout) => watch(job),
                    finished => return finished.ok(),
                }
            }
        });
        outcome.expect("the scope has resumed any panic of the work")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_watcher_can_cancel_the_work() {
        let spin = |job: &Job| loop {
            if let Err(error) = job.check() {
                return error;
            }
        };
        let outcome = Pool::with_threads(1).unwrap().run(spin, Job::cancel);
        assert_eq!(outcome, crate::error::Error::Cancelled);
    }
}
