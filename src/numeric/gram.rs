//! The Gram matrix of a panel in float64: inner products of columns, in register tiles.

use pulp::Simd;

use super::prefetch::prefetch;
use super::{Lanes, Panel, Prefetcher, Runs, Stretch, Triangle, arch};
use crate::error::Result;
use crate::runtime::Job;

/// Columns in a strip. With three later columns, a tile fills sixteen registers.
const STRIP: usize = 4;
/// Later columns that stay in the second-level cache while the strips pass over them.
const GROUP: usize = 96;

/// Adds `panel' panel` to `gram`, and meanwhile fetches `next` into the cache.
#[pulp::with_simd(add_gram = arch())]
#[inline(always)]
pub fn add_gram_with<S: Simd>(
    simd: S,
    gram: &mut Triangle<f64>,
    panel: &Panel,
    next: Runs<'_>,
    job: &Job,
) -> Result<()> {
    let columns = panel.columns();
    let tiles = columns * (columns + 3) / (6 * STRIP);
    let mut next = Prefetcher::new(next, tiles, panel.padded_rows() / (2 * S::F64_LANES));
    for group in (0..columns).step_by(GROUP) {
        let end = columns.min(group + GROUP);
        for strip in (0..end).step_by(STRIP) {
            job.check()?;
            if strip >= group {
                match end - strip {
                    1 => add_diagonal::<S, 1>(simd, gram, panel, strip, next.next_loop()),
                    2 => add_diagonal::<S, 2>(simd, gram, panel, strip, next.next_loop()),
                    3 => add_diagonal::<S, 3>(simd, gram, panel, strip, next.next_loop()),
                    _ => add_diagonal::<S, STRIP>(simd, gram, panel, strip, next.next_loop()),
                }
            }
            let mut later = group.max(strip + STRIP);
            while later < end {
                // Two tiles of two beat three and one: a narrow tile waits on its own sums.
                later += match end - later {
                    1 => add_tile::<S, 1>(simd, gram, panel, strip, later, next.next_loop()),
                    2 | 4 => add_tile::<S, 2>(simd, gram, panel, strip, later, next.next_loop()),
                    _ => add_tile::<S, 3>(simd, gram, panel, strip, later, next.next_loop()),
                };
            }
        }
    }
    Ok(())
}

/// `N` columns from `first` on, as pairs of vectors.
#[inline(always)]
fn vectors<S: Simd, const N: usize>(panel: &Panel, first: usize) -> [&[[S::f64s; 2]]; N] {
    let mut columns: [&[[S::f64s; 2]]; N] = [&[]; N];
    for (offset, column) in columns.iter_mut().enumerate() {
        *column = S::as_simd_f64s(panel.column(first + offset)).0.as_chunks().0;
    }
    columns
}

/// Adds the products of a strip with `N` columns from `later` on, and returns `N`.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn add_tile<S: Simd, const N: usize>(
    simd: S,
    gram: &mut Triangle<f64>,
    panel: &Panel,
    strip: usize,
    later: usize,
    mut next: Stretch,
) -> usize {
    let (strip_columns, later_columns) =
        (vectors::<S, STRIP>(panel, strip), vectors::<S, N>(panel, later));
    let zero = Lanes::splat(simd, 0.0);
    let mut sums = [[zero; STRIP]; N];
    // A wide matrix does not stay in cache between blocks.
    for i in 0..N {
        prefetch(std::ptr::from_ref(&gram.row_mut(later + i)[strip + STRIP - 1]).cast());
    }
    for pair in 0..strip_columns[0].len() {
        next.step();
        for half in 0..2 {
            let mut held = [zero; N];
            for i in 0..N {
                held[i] = Lanes::new(simd, later_columns[i][pair][half]);
            }
            for j in 0..STRIP {
                let value = Lanes::new(simd, strip_columns[j][pair][half]);
                for i in 0..N {
                    sums[i][j] = value.mul_add(held[i], sums[i][j]);
                }
            }
        }
    }
    for i in 0..N {
        let entries = &mut gram.row_mut(later + i)[strip..strip + STRIP];
        for (entry, sum) in entries.iter_mut().zip(Lanes::sum_each(sums[i])) {
            *entry += sum;
        }
    }
    N
}

/// Adds the products of `N` columns from `first` on with each other.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn add_diagonal<S: Simd, const N: usize>(
    simd: S,
    gram: &mut Triangle<f64>,
    panel: &Panel,
    first: usize,
    mut next: Stretch,
) {
    let columns = vectors::<S, N>(panel, first);
    let zero = Lanes::splat(simd, 0.0);
    let mut sums = [[zero; N]; N];
    for pair in 0..columns[0].len() {
        next.step();
        for half in 0..2 {
            let mut held = [zero; N];
            for i in 0..N {
                held[i] = Lanes::new(simd, columns[i][pair][half]);
                for j in 0..i + 1 {
                    sums[i][j] = held[i].mul_add(held[j], sums[i][j]);
                }
            }
        }
    }
    for i in 0..N {
        for j in 0..i + 1 {
            gram.row_mut(first + i)[first + j] += sums[i][j].sum();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_width_matches_the_plain_sums() {
        let value =
            |row: usize, column: usize| ((row * 7 + column * column * 3) % 23) as f64 - 11.0;
        for columns in (1..20).chain([95, 96, 97, 98, 99, 100, 101, 197]) {
            let panel = Panel::from_fn(21, columns, value);
            let expected = Triangle::from_fn(columns, |i, j| {
                (0..21).map(|row| value(row, i) * value(row, j)).sum()
            });
            let (mut vector, mut scalar) = (Triangle::zeros(columns), Triangle::zeros(columns));
            add_gram(&mut vector, &panel, Runs::NONE, &Job::sequential()).unwrap();
            add_gram_with(pulp::Scalar, &mut scalar, &panel, Runs::NONE, &Job::sequential())
                .unwrap();
            assert_eq!((&vector, &scalar), (&expected, &expected), "{columns} columns");
        }
    }
}
