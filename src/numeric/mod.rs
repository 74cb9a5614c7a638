//! Vector arithmetic, double-double numbers, Gram kernels and triangular algebra.

pub mod cholesky;
mod dense;
mod double;
mod elementary;
pub mod gram;
pub mod gram_double;
pub mod hermite;
mod instructions;
mod lanes;
pub mod matrix_format;
mod panel;
mod prefetch;
pub mod products;
pub mod row_products;
pub mod special;
mod square;
pub mod stirling;
mod triangle;

pub use dense::Dense;
pub use double::{Double, dot_double};
pub use elementary::{exp_and_logs, exp_in_place};
pub use instructions::{arch, widest};
pub use lanes::{Lanes, Real};
pub use panel::Panel;
pub use prefetch::{Prefetcher, Runs, Stretch, prefetch, prefetch_into};
pub use square::Square;
pub use triangle::{Triangle, packed_index};

/// The Euclidean norm. Callers keep their values far from overflow.
pub fn norm(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().map(|value| value * value).sum::<f64>().sqrt()
}

pub fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::NEG_INFINITY, f64::max)
}

pub fn log_sum_exp(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let top = largest(values.clone());
    if top.is_finite() { top + values.map(|v| (v - top).exp()).sum::<f64>().ln() } else { top }
}

/// By linear interpolation. It reorders the values.
pub fn quantile(values: &mut [f64], probability: f64) -> f64 {
    let position = probability * (values.len() - 1) as f64;
    let (_, &mut below, larger) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
    let above = larger.iter().fold(f64::INFINITY, |least, &x| if x < least { x } else { least });
    match position.fract() > 0.0 && above > below {
        true => below + position.fract() * (above - below),
        false => below,
    }
}

/// Unspoilt by a large common part, or by squares that float64 cannot hold. It divides by n - 1.
pub fn mean_and_sd(values: &[f64]) -> [f64; 2] {
    let (count, first) = (values.len() as f64, values[0]);
    let (mut total, mut largest) = (0.0, f64::MIN_POSITIVE);
    for deviation in values.iter().map(|value| value - first) {
        total += deviation;
        largest = if deviation.abs() > largest { deviation.abs() } else { largest };
    }
    let (shift, inverse) = (total / count, largest.recip());
    let spread = norm(values.iter().map(|value| (value - first - shift) * inverse));
    [first + shift, largest * spread / (count - 1.0).max(1.0).sqrt()]
}

/// In several runs at once, since each addition would otherwise wait for the last.
#[inline]
pub fn sum(values: &[f64]) -> f64 {
    let (whole, rest) = values.as_chunks::<4>();
    let sums = whole.iter().fold([0.0; 4], |sums, own| std::array::from_fn(|k| sums[k] + own[k]));
    (sums[0] + sums[2]) + (sums[1] + sums[3]) + rest.iter().sum::<f64>()
}

/// Over as many pairs as `right` has values, in running sums that the compiler keeps in vectors.
#[inline]
pub fn sum_of(left: &[f64], right: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let (left, right) = (left[..right.len()].as_chunks::<8>(), right.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (left, right) in left.0.iter().zip(right.0) {
        (0..8).for_each(|k| sums[k] += term(left[k], right[k]));
    }
    sums.iter().sum::<f64>() + left.1.iter().zip(right.1).map(|(&a, &b)| term(a, b)).sum::<f64>()
}

pub fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(a, b)| a * b).sum()
}

/// As [`dot`], in the order of vector lanes.
#[inline(always)]
pub fn dot_lanes<S: pulp::Simd>(simd: S, left: &[f64], right: &[f64]) -> f64 {
    let (vectors, mut sum) = (left.len() / S::F64_LANES, Lanes::splat(simd, 0.0));
    for index in 0..vectors {
        sum = Lanes::load(simd, left, index).mul_add(Lanes::load(simd, right, index), sum);
    }
    sum.sum() + dot(&left[vectors * S::F64_LANES..], &right[vectors * S::F64_LANES..])
}

/// Calls `visit` with each index of a matrix, in tiles. A transposing copy then uses whole cache lines.
#[inline(always)]
pub fn by_tiles((rows, columns): (usize, usize), mut visit: impl FnMut(usize, usize)) {
    for first in (0..rows).step_by(8) {
        for j in 0..columns {
            (first..rows.min(first + 8)).for_each(|i| visit(i, j));
        }
    }
}

pub fn transposed(matrix: &faer::Mat<f64>) -> faer::Mat<f64> {
    let mut found = faer::Mat::zeros(matrix.ncols(), matrix.nrows());
    by_tiles(found.shape(), |i, j| found[(i, j)] = matrix[(j, i)]);
    found
}

pub fn difference(left: &[f64], right: &[f64]) -> Vec<f64> {
    left.iter().zip(right).map(|(a, b)| a - b).collect()
}

/// Irregular numbers in (-1, 1), for tests.
#[cfg(test)]
pub fn irregular(index: usize) -> f64 {
    ((index * index) as f64 * 0.731 + 0.3).sin()
}
