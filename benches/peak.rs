//! Prints this machine's limits on all its cores: GFLOP/s of float64, and GB/s read from memory.

use std::hint::black_box;
use std::time::Instant;

use pulp::{Arch, Simd};

const STEPS: usize = 20_000_000;
/// Enough independent sums to hide the latency of a multiply-add.
const CHAINS: usize = 12;
const VALUES: usize = 40_000_000;
/// Several streams draw more from memory than one does.
const STREAMS: usize = 4;

#[pulp::with_simd(multiply_add = Arch::new())]
#[inline(always)]
fn multiply_add_with<S: Simd>(simd: S) -> usize {
    let factor = simd.splat_f64s(black_box(0.5));
    let mut sums = black_box([factor; CHAINS]);
    for _ in 0..STEPS {
        for sum in &mut sums {
            *sum = simd.mul_add_e_f64s(*sum, factor, factor);
        }
    }
    black_box(sums);
    2 * STEPS * CHAINS * S::F64_LANES
}

#[pulp::with_simd(read = Arch::new())]
#[inline(always)]
fn read_with<S: Simd>(simd: S, values: &[f64]) -> usize {
    let vectors = S::as_simd_f64s(values).0;
    let (length, mut sums) = (vectors.len() / STREAMS, [simd.splat_f64s(0.0); STREAMS]);
    for index in 0..length {
        for (stream, sum) in sums.iter_mut().enumerate() {
            *sum = simd.add_f64s(*sum, vectors[stream * length + index]);
        }
    }
    black_box(sums);
    size_of_val(values)
}

/// The best of several rounds, in billions a second.
fn rate(threads: usize, work: impl Fn(usize) -> usize + Sync) -> f64 {
    let round = |_| {
        let (start, work) = (Instant::now(), &work);
        let done: usize = std::thread::scope(|scope| {
            let running: Vec<_> = (0..threads).map(|k| scope.spawn(move || work(k))).collect();
            running.into_iter().map(|thread| thread.join().unwrap()).sum()
        });
        done as f64 / start.elapsed().as_secs_f64() / 1e9
    };
    (0..15).map(round).fold(0.0, f64::max)
}

fn main() {
    let threads = std::thread::available_parallelism().unwrap().get();
    let data = vec![vec![1.0; VALUES]; threads];
    println!("{} {}", rate(threads, |_| multiply_add()), rate(threads, |k| read(&data[k])));
}
