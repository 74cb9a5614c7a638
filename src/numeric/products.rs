//! A panel times one vector or several, and its transpose times a vector.
//!
//! Kernels that take `next` fetch it as they go.

use pulp::Simd;

use super::{Double, Lanes, Panel, Prefetcher, Runs, arch, widest};

/// Writes `constant` plus the panel's first columns times `coef`.
#[pulp::with_simd(combine = arch())]
#[inline(always)]
pub fn combine_with<S: Simd>(
    simd: S,
    output: &mut [f64],
    panel: &Panel,
    constant: f64,
    coef: &[f64],
    next: Runs<'_>,
) {
    /// Independent sums enough to keep the multipliers busy.
    const HELD: usize = 8;

    #[inline(always)]
    fn group<S: Simd, const N: usize>(
        start: Lanes<S>,
        output: &mut [f64],
        panel: &Panel,
        coef: &[f64],
        first: usize,
        next: &mut Prefetcher,
    ) {
        let (mut sums, mut next) = ([start; N], next.next_loop());
        for (column, &coef) in coef.iter().enumerate() {
            let values = &S::as_simd_f64s(panel.column(column)).0[first..first + N];
            for (index, (sum, &value)) in sums.iter_mut().zip(values).enumerate() {
                if index % 4 == 0 {
                    next.step();
                }
                *sum = Lanes::new(start.simd, value).mul_add(start.constant(coef), *sum);
            }
        }
        for (index, sum) in sums.into_iter().enumerate() {
            sum.store(output, first + index);
        }
    }

    let (vectors, start) = (panel.padded_rows() / S::F64_LANES, Lanes::splat(simd, constant));
    let mut next = Prefetcher::new(next, vectors / HELD, coef.len() * HELD / 4);
    for first in (0..vectors / HELD * HELD).step_by(HELD) {
        group::<S, HELD>(start, output, panel, coef, first, &mut next);
    }
    for first in (vectors / HELD * HELD..vectors).step_by(2) {
        group::<S, 2>(start, output, panel, coef, first, &mut next);
    }
}

/// Adds the panel's first columns times `coef` to compensated `sums`, which it leaves unnormalised, and
/// meanwhile fetches `next`.
#[pulp::with_simd(add_products = widest())]
#[inline(always)]
pub fn add_products_with<S: Simd>(
    simd: S,
    sums: Double<&mut [f64]>,
    panel: &Panel,
    coef: &[Double],
    next: Runs<'_>,
) {
    let length = panel.padded_rows();
    let (hi, lo) = (&mut sums.hi[..length], &mut sums.lo[..length]);
    let mut next = Prefetcher::new(next, coef.len(), length / S::F64_LANES);
    for (column, &coef) in coef.iter().enumerate() {
        let mut next = next.next_loop();
        let (values, coef) = (panel.column(column), Double::splat(simd, coef));
        for index in 0..length / S::F64_LANES {
            next.step();
            let sum = Double { hi: Lanes::load(simd, hi, index), lo: Lanes::load(simd, lo, index) };
            let sum = sum.accumulate(coef.times(Lanes::load(simd, values, index)));
            sum.hi.store(hi, index);
            sum.lo.store(lo, index);
        }
    }
}

/// Adds to `sums` the inner products of `vector` with the panel's first columns.
#[pulp::with_simd(add_inner_products = arch())]
#[inline(always)]
pub fn add_inner_products_with<S: Simd>(
    simd: S,
    sums: &mut [f64],
    panel: &Panel,
    vector: &[f64],
    next: Runs<'_>,
) {
    let pairs = S::as_simd_f64s(&vector[..panel.padded_rows()]).0.as_chunks::<2>().0;
    let mut next = Prefetcher::new(next, sums.len().div_ceil(4), 2 * pairs.len());
    for (group, sums) in sums.chunks_mut(4).enumerate() {
        // A group that overhangs repeats its last column.
        let mut columns = [pairs; 4];
        for (offset, column) in columns.iter_mut().enumerate() {
            let values = panel.column(4 * group + offset.min(sums.len() - 1));
            *column = &S::as_simd_f64s(values).0.as_chunks().0[..pairs.len()];
        }
        let (mut held, mut next) = ([[Lanes::splat(simd, 0.0); 4]; 2], next.next_loop());
        for (index, pair) in pairs.iter().enumerate() {
            for half in 0..2 {
                next.step();
                for (sum, column) in held[half].iter_mut().zip(columns) {
                    *sum = Lanes::new(simd, column[index][half])
                        .mul_add(Lanes::new(simd, pair[half]), *sum);
                }
            }
        }
        let [[a, b, c, d], [e, f, g, h]] = held;
        for (sum, total) in sums.iter_mut().zip(Lanes::sum_each([a + e, b + f, c + g, d + h])) {
            *sum += total;
        }
    }
}

/// How many lines [`combine_lines`] takes at once.
pub const LINES: usize = 4;

/// For each line, a constant and then coefficients, writes its values in the panel's rows plus
/// `offset`. A line's bits do not depend on the others, as they might in a general product.
#[inline(always)]
pub fn combine_lines<S: Simd>(
    simd: S,
    outputs: &mut [impl AsMut<[f64]>; LINES],
    panel: &Panel,
    offset: &[f64],
    lines: [&[f64]; LINES],
) {
    let (storage, stride) = panel.storage();
    let columns = panel.columns();
    // Slices of one known length leave no bounds checks in the inner loop.
    let (a, b) = (&lines[0][1..][..columns], &lines[1][1..][..columns]);
    let (c, d) = (&lines[2][1..][..columns], &lines[3][1..][..columns]);
    let pairs = S::as_simd_f64s(storage).0.as_chunks::<2>().0;
    let stride = stride / (2 * S::F64_LANES);
    for first in (0..panel.padded_rows() / S::F64_LANES).step_by(2) {
        let start = [Lanes::load(simd, offset, first), Lanes::load(simd, offset, first + 1)];
        let mut sums = [start; LINES];
        for (sums, line) in sums.iter_mut().zip(lines) {
            *sums = [start[0] + line[0], start[1] + line[0]];
        }
        for column in 0..columns {
            let [left, right] = pairs[first / 2 + column * stride];
            let (left, right) = (Lanes::new(simd, left), Lanes::new(simd, right));
            for (sums, coef) in sums.iter_mut().zip([a[column], b[column], c[column], d[column]]) {
                let coef = Lanes::splat(simd, coef);
                *sums = [left.mul_add(coef, sums[0]), right.mul_add(coef, sums[1])];
            }
        }
        for (output, [left, right]) in outputs.iter_mut().zip(sums) {
            left.store(output.as_mut(), first);
            right.store(output.as_mut(), first + 1);
        }
    }
}

/// The `group`-th set of lines of `length` in `lines`. One that overhangs repeats the last line.
#[inline(always)]
pub fn line_group(lines: &[f64], length: usize, group: usize) -> [&[f64]; LINES] {
    std::array::from_fn(|k| {
        &lines[((group * LINES + k) * length).min(lines.len() - length)..][..length]
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_products_match_the_plain_sums() {
        let value = |row: usize, column: usize| ((row * 5 + column * column) % 17) as f64 - 8.0;
        for (rows, columns) in [(1, 1), (9, 3), (40, 4), (77, 9)] {
            let panel = Panel::from_fn(rows, columns, value);
            let coef: Vec<f64> = (0..columns).map(|column| column as f64 - 2.0).collect();
            let mut combined = vec![0.0; panel.padded_rows()];
            combine(&mut combined, &panel, 0.5, &coef, Runs::NONE);
            let expected = |row| 0.5 + (0..columns).map(|j| value(row, j) * coef[j]).sum::<f64>();
            assert!((0..rows).all(|row| combined[row] == expected(row)));

            let mut sums = vec![1.0; columns];
            add_inner_products(&mut sums, &panel, &combined, Runs::NONE);
            let expected =
                |j| 1.0 + (0..rows).map(|row| value(row, j) * combined[row]).sum::<f64>();
            assert!((0..columns).all(|j| sums[j] == expected(j)));
        }
    }
}
