//! Fetches the next block from inside the kernels' loops, so that memory works while they do.
//!
//! A prefetch never faults, so these pointers need not be valid.

const LINE_BYTES: usize = 64;

/// `count` runs of adjacent bytes, `stride` apart or at the addresses that follow.
#[derive(Clone, Copy)]
pub struct Runs<'a> {
    pub start: *const u8,
    bytes: usize,
    count: usize,
    stride: isize,
    /// For partitioned runs: this one's base address, then those of the others.
    bases: &'a [usize],
}

impl<'a> Runs<'a> {
    pub const NONE: Self = Self::strided(std::ptr::null(), 0, 0, 0);

    pub const fn strided(start: *const u8, bytes: usize, count: usize, stride: isize) -> Self {
        Self { start, bytes, count, stride, bases: &[] }
    }

    /// A run at `offset` bytes from each of `bases`.
    pub fn partitioned(bases: &'a [usize], offset: usize, bytes: usize) -> Self {
        let start = std::ptr::without_provenance(bases[0] + offset);
        Self { start, bytes, count: bases.len(), stride: 0, bases }
    }

    #[inline(always)]
    fn advance(&mut self) {
        if let [base, next, ..] = *self.bases {
            (self.stride, self.bases) = (next.wrapping_sub(base) as isize, &self.bases[1..]);
        }
        self.start = self.start.wrapping_offset(self.stride);
        self.count -= 1;
    }

    /// Asks for all of it at once.
    #[inline]
    pub fn fetch(mut self) {
        while self.count > 0 {
            let start = self.start;
            self.advance();
            let misalignment = start.addr() % LINE_BYTES;
            for position in (0..misalignment + self.bytes).step_by(LINE_BYTES) {
                prefetch(start.wrapping_sub(misalignment).wrapping_add(position));
            }
        }
    }
}

/// Shares runs out among the loops of a kernel.
pub struct Prefetcher<'a> {
    runs: Runs<'a>,
    runs_per_loop: usize,
    loop_bytes: usize,
    step_bytes: usize,
    position: usize,
}

/// One loop's share: call [`Stretch::step`] once an iteration.
pub struct Stretch {
    address: *const u8,
    step_bytes: usize,
}

impl<'a> Prefetcher<'a> {
    #[inline(always)]
    pub fn new(runs: Runs<'a>, loops: usize, iterations: usize) -> Self {
        let (loops, iterations) = (loops.max(1), iterations.max(1));
        let loops_per_run = (loops / runs.count.max(1)).max(1);
        let step_bytes = runs.bytes.div_ceil(loops_per_run * iterations);
        let runs_per_loop = runs.count.div_ceil(loops);
        Self { runs, runs_per_loop, loop_bytes: step_bytes * iterations, step_bytes, position: 0 }
    }

    #[inline(always)]
    pub fn next_loop(&mut self) -> Stretch {
        // A loop follows one run. Any others of its share are asked for at once.
        for _ in 1..self.runs_per_loop.min(self.runs.count) {
            Runs { count: 1, ..self.runs }.fetch();
            self.next_run();
        }
        if self.runs.count == 0 {
            // Our own stack is surely in cache.
            return Stretch { address: std::ptr::from_ref(self).cast(), step_bytes: 0 };
        }
        let address = self.runs.start.wrapping_add(self.position);
        self.position += self.loop_bytes;
        if self.position >= self.runs.bytes {
            self.next_run();
        }
        Stretch { address, step_bytes: self.step_bytes }
    }

    #[inline(always)]
    fn next_run(&mut self) {
        self.runs.advance();
        self.position = 0;
    }
}

impl Stretch {
    #[inline(always)]
    pub fn step(&mut self) {
        prefetch(self.address);
        self.address = self.address.wrapping_add(self.step_bytes);
    }
}

/// Into the second level, because a block would crowd the first.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    prefetch_into::<2>(address);
}

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub fn prefetch_into<const LEVEL: u8>(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and a prefetch is only a hint that reads nothing.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        match LEVEL {
            1 => _mm_prefetch::<_MM_HINT_T0>(address.cast()),
            _ => _mm_prefetch::<_MM_HINT_T1>(address.cast()),
        }
    }
}
