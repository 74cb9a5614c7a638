//! The dense part of the factor, in panels of columns. Those depend on its size alone, so threads
//! change no bits, and a job can be cancelled between them.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef, Par};

use crate::error::Result;
use crate::runtime::Job;

/// Only the lower triangle is read. False if the matrix is not positive definite.
pub fn factorise(values: &mut [f64], size: usize, job: &Job) -> Result<bool> {
    const WIDTH: usize = 128;
    let needed = cholesky_in_place_scratch::<f64>(size.min(WIDTH), Par::Seq, Default::default());
    let mut scratch = MemBuffer::new(needed);
    for first in (0..size).step_by(WIDTH) {
        let width = WIDTH.min(size - first);
        let (panel, later) = values[first * size..].split_at_mut(width * size);
        let panel = MatMut::from_column_major_slice_mut(panel, size, width);
        let (mut corner, mut below) = panel.get_mut(first.., ..).split_at_row_mut(width);
        let (stack, options) = (MemStack::new(&mut scratch), Default::default());
        if cholesky_in_place(corner.rb_mut(), Default::default(), Par::Seq, stack, options).is_err()
        {
            return Ok(false);
        }
        corner.rb().solve_lower_triangular_in_place(below.rb_mut().transpose_mut());
        let (below, mut later) = (below.rb(), Vec::from_iter(later.chunks_mut(WIDTH * size)));
        job.each(&mut later, |index, values| {
            let (rows, columns) = (below.get(index * WIDTH.., ..), values.len() / size);
            let target = MatMut::from_column_major_slice_mut(values, size, columns);
            let target = target.get_mut(size - rows.nrows().., ..);
            matmul(target, Accum::Add, rows, rows.subrows(0, columns).transpose(), -1.0, Par::Seq);
            Ok(())
        })?;
    }
    Ok(true)
}

/// Writes the lower triangle of the inverse of `lower lower'`.
pub fn invert(lower: MatRef<'_, f64>, inverse: &mut [f64], job: &Job) -> Result<()> {
    let size = lower.nrows().max(1);
    let width = ((1 << 31) / size / size).clamp(24, 96);
    job.each(&mut Vec::from_iter(inverse.chunks_mut(width * size)), |index, values| {
        let (first, columns) = (index * width, values.len() / size);
        values.fill(0.0);
        let mut panel =
            MatMut::from_column_major_slice_mut(values, size, columns).get_mut(first.., ..);
        (0..columns).for_each(|j| panel[(j, j)] = 1.0);
        let corner = lower.get(first.., first..);
        corner.solve_lower_triangular_in_place(panel.rb_mut());
        job.check()?;
        corner.transpose().solve_upper_triangular_in_place(panel);
        Ok(())
    })
}
