//! Arithmetic on the small matrices that belong to a level, stored by rows and end to end.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};

/// Compiles `body` apart for the commonest sizes, so that its loops unroll.
macro_rules! sized {
    ($k:ident => $body:expr) => {
        match $k {
            1 => {
                let $k = 1usize;
                $body
            }
            2 => {
                let $k = 2usize;
                $body
            }
            _ => $body,
        }
    };
    ($k:ident, $l:ident => $body:expr) => {
        sized!($k => sized!($l => $body))
    };
}
pub(super) use sized;

pub fn by_rows(matrix: MatRef<'_, f64>) -> Vec<f64> {
    matrix.row_iter().flat_map(|row| row.iter().copied()).collect()
}

pub fn table(values: &[f64], rows: usize, columns: usize) -> MatRef<'_, f64> {
    MatRef::from_row_major_slice(values, rows, columns)
}

/// By rows.
pub fn product(left: MatRef<'_, f64>, right: MatRef<'_, f64>) -> Vec<f64> {
    let mut found = vec![0.0; left.nrows() * right.ncols()];
    let output = MatMut::from_row_major_slice_mut(&mut found, left.nrows(), right.ncols());
    matmul(output, Accum::Replace, left, right, 1.0, Par::Seq);
    found
}

/// From a Cholesky factor `L`, the upper triangle `L^-T`. Times its transpose, that is the inverse.
pub fn inverse_root(lower: MatRef<'_, f64>) -> Mat<f64> {
    let mut root = Mat::identity(lower.nrows(), lower.nrows());
    lower.transpose().solve_upper_triangular_in_place(&mut root);
    root
}

/// Replaces each block `B` by `left' B right`. Both of those are square.
pub fn transform(blocks: &mut [f64], left: MatRef<'_, f64>, right: MatRef<'_, f64>) {
    let (k, l) = (left.nrows(), right.nrows());
    let (left, right, mut half) = (by_rows(left), by_rows(right), vec![0.0; k * l]);
    sized!(k, l => {
        let (left, right, half) = (&left[..k * k], &right[..l * l], &mut half[..k * l]);
        for block in blocks.chunks_exact_mut(k * l) {
            for a in 0..k {
                for b in 0..l {
                    half[a * l + b] = total(l, |c| block[a * l + c] * right[c * l + b]);
                }
            }
            for a in 0..k {
                for b in 0..l {
                    block[a * l + b] = total(k, |c| left[c * k + a] * half[c * l + b]);
                }
            }
        }
    })
}

/// The sum of blocks of `k` by `k`.
pub fn sum_blocks(blocks: &[f64], k: usize) -> Mat<f64> {
    Mat::from_fn(k, k, |a, b| blocks.iter().skip(a * k + b).step_by(k * k).sum())
}

#[inline(always)]
pub fn total(count: usize, term: impl Fn(usize) -> f64) -> f64 {
    (0..count).map(term).sum()
}
