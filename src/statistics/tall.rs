//! Products of tall matrices, in pieces that threads share and between which a job can stop.
//!
//! The pieces depend on the shapes alone, so the bits do too.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::{Accum, Mat, MatMut, MatRef, Par};

use crate::error::Result;
use crate::runtime::{Job, blocks_of};

/// Rows in a piece.
const PIECE: usize = 256;
/// Each part of a sum has a matrix of its own, so they are few.
const MAX_PARTS: usize = 8;
const PARTS_VALUES: usize = 1 << 22;

fn pieces(mut tall: MatMut<'_, f64>) -> Vec<MatMut<'_, f64>> {
    let mut pieces = Vec::new();
    for rows in blocks_of(0..tall.nrows(), PIECE) {
        let (piece, rest) = tall.split_at_row_mut(rows.len());
        pieces.push(piece);
        tall = rest;
    }
    pieces
}

/// Writes `tall * other`.
pub fn multiply(
    output: MatMut<'_, f64>,
    tall: MatRef<'_, f64>,
    other: MatRef<'_, f64>,
    job: &Job,
) -> Result<()> {
    job.each(&mut pieces(output), |k, output| {
        let rows = tall.subrows(k * PIECE, output.nrows());
        matmul(output.as_mut(), Accum::Replace, rows, other, 1.0, Par::Seq);
        Ok(())
    })
}

/// Replaces `tall` by its product with a `square` matrix.
pub fn multiply_in_place(tall: MatMut<'_, f64>, square: MatRef<'_, f64>, job: &Job) -> Result<()> {
    job.each(&mut pieces(tall), |_, piece| {
        let before = piece.to_owned();
        matmul(piece.as_mut(), Accum::Replace, &before, square, 1.0, Par::Seq);
        Ok(())
    })
}

/// Adds the lower triangle of `tall' tall`.
pub fn add_cross_products(sums: &mut Mat<f64>, tall: MatRef<'_, f64>) {
    let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
    triangular::matmul(sums, lower, Accum::Add, tall.transpose(), full, tall, full, 1.0, Par::Seq);
}

/// A square matrix of this `size`, to which `add` has added each piece of `0..length`.
pub fn sum_pieces(
    size: usize,
    length: usize,
    job: &Job,
    add: impl Fn(&mut Mat<f64>, Range<usize>) + Sync,
) -> Result<Mat<f64>> {
    let most = (PARTS_VALUES / (size * size).max(1)).clamp(2, MAX_PARTS);
    let count = (length / (2 * PIECE)).clamp(1, most).next_power_of_two();
    let mut total: Option<Mat<f64>> = None;
    // Only as many parts are held as there are threads to work on them.
    for wave in blocks_of(0..count, job.threads()) {
        let mut parts: Vec<_> = wave.map(|part| (part, Mat::zeros(0, 0))).collect();
        job.each(&mut parts, |_, (part, sums)| {
            *sums = Mat::zeros(size, size);
            let own = *part * length / count..(*part + 1) * length / count;
            blocks_of(own, PIECE).try_for_each(|piece| job.check().map(|()| add(sums, piece)))
        })?;
        total =
            total.into_iter().chain(parts.into_iter().map(|(_, sums)| sums)).reduce(|mut a, b| {
                a += b;
                a
            });
    }
    Ok(total.expect("there is a part"))
}
