//! Shares out rounds of work that last only microseconds, too short to wake a sleeping thread.
//!
//! Helpers spin between rounds. The leader does every part that no helper has claimed, so a
//! helper that is late, or never starts, delays nothing and changes no result.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::Job;

const DISMISSED: usize = usize::MAX;
const PATIENT_SPINS: usize = 64;
const SPINS_BEFORE_YIELDING: usize = 1 << 12;

/// Numbers that one thread writes and another reads, once a counter says that they are there.
/// Locks or messages would each cost several more trips between the cores' caches.
struct Board(Vec<Line>);

#[derive(Default)]
#[repr(align(64))]
struct Line([AtomicU64; 8]);

impl Board {
    fn new(length: usize) -> Self {
        Self(std::iter::repeat_with(Line::default).take(length.div_ceil(8)).collect())
    }

    fn write(&self, values: &[f64]) {
        self.0
            .iter()
            .flat_map(|line| &line.0)
            .zip(values)
            .for_each(|(cell, value)| cell.store(value.to_bits(), Relaxed));
    }

    fn read(&self) -> impl Iterator<Item = f64> {
        self.0.iter().flat_map(|line| &line.0).map(|cell| f64::from_bits(cell.load(Relaxed)))
    }
}

/// The last round in which something happened, on a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicUsize);

struct Part {
    claimed: Counter,
    finished: Counter,
    output: Board,
}

struct Team {
    round: Counter,
    input: Board,
    parts: Vec<Part>,
}

/// Dismisses the helpers even if the leader panics.
struct Dismissal<'a>(&'a AtomicUsize);

impl Drop for Dismissal<'_> {
    fn drop(&mut self) {
        self.0.store(DISMISSED, Release);
    }
}

/// Marks a part as finished even if its worker panics.
struct Completion<'a>(&'a AtomicUsize, usize);

impl Drop for Completion<'_> {
    fn drop(&mut self) {
        self.0.store(self.1, Release);
    }
}

fn pause_unless(ready: bool) -> bool {
    if !ready {
        std::hint::spin_loop();
    }
    ready
}

fn wait_until(ready: impl Fn() -> bool) {
    while !(0..SPINS_BEFORE_YIELDING).any(|_| pause_unless(ready())) {
        std::thread::yield_now();
    }
}

/// One thread's share of the work.
struct Member<'a, Worker> {
    team: &'a Team,
    work: Worker,
    input: Vec<f64>,
}

impl<Worker: FnMut(usize, usize, &[f64]) -> Vec<f64>> Member<'_, Worker> {
    /// Does a part, unless it is already claimed in this round.
    fn try_part(&mut self, round: usize, index: usize) {
        let part = &self.team.parts[index];
        if part.claimed.0.fetch_max(round, AcqRel) < round {
            let _completion = Completion(&part.finished.0, round);
            self.input
                .iter_mut()
                .zip(self.team.input.read())
                .for_each(|(value, read)| *value = read);
            part.output.write(&(self.work)(round - 1, index, &self.input));
        }
    }
}

impl Job {
    /// Calls `lead` with a function that runs one round: it maps a vector of `length` to the sum,
    /// in order, of `worker(round, part, vector)` over `parts`. Each thread will `hire` a worker.
    pub fn in_rounds<Worker: FnMut(usize, usize, &[f64]) -> Vec<f64>, T>(
        &self,
        parts: usize,
        length: usize,
        hire: impl Fn() -> Worker + Sync,
        lead: impl FnOnce(&mut dyn FnMut(&[f64]) -> Vec<f64>) -> T,
    ) -> T {
        let part = |_| Part {
            claimed: Counter::default(),
            finished: Counter::default(),
            output: Board::new(length),
        };
        let team = &Team {
            round: Counter::default(),
            input: Board::new(length),
            parts: (0..parts).map(part).collect(),
        };
        let join = &|| Member { team, work: hire(), input: vec![0.0; length] };
        let members = self.threads().min(parts);
        let share = move |member: usize| member * parts / members..(member + 1) * parts / members;
        let run_rounds = || {
            let (_dismissal, mut leader, mut round) = (Dismissal(&team.round.0), join(), 0);
            lead(&mut |input| {
                team.input.write(input);
                round += 1;
                team.round.0.store(round, Release);
                let mut sums = vec![0.0; length];
                for (index, part) in team.parts.iter().enumerate() {
                    let finished = || part.finished.0.load(Acquire) == round;
                    // A helper that is at work gets a moment before its claim's line is taken away.
                    if share(0).contains(&index)
                        || !(0..PATIENT_SPINS).any(|_| pause_unless(finished()))
                    {
                        leader.try_part(round, index);
                    }
                    wait_until(finished);
                    sums.iter_mut().zip(part.output.read()).for_each(|(sum, term)| *sum += term);
                }
                sums
            })
        };
        if members < 2 {
            return run_rounds();
        }
        rayon::in_place_scope(|scope| {
            for member in 1..members {
                scope.spawn(move |_| {
                    let (mut helper, mut round) = (join(), 0);
                    loop {
                        wait_until(|| team.round.0.load(Acquire) != round);
                        round = team.round.0.load(Acquire);
                        if round == DISMISSED {
                            return;
                        }
                        share(member).for_each(|index| helper.try_part(round, index));
                    }
                });
            }
            run_rounds()
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::runtime::Pool;

    #[test]
    fn every_part_of_every_round_is_done_once() {
        let work = |job: &crate::runtime::Job| {
            let hire = || {
                |round: usize, part: usize, input: &[f64]| {
                    vec![input[0] * part as f64, round as f64]
                }
            };
            let expected = |round: f64| [10.0 * (round + 0.5), 5.0 * round];
            job.in_rounds(5, 2, hire, |run| {
                (0..2000).map(f64::from).all(|round| run(&[round + 0.5, 0.0]) == expected(round))
            })
        };
        assert!(Pool::with_threads(3).unwrap().run(work, |_| ()));
    }
}
