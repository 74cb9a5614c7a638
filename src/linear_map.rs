//! The values of several linear functions of the predictors, a block of rows at a time.

use std::ops::Range;

use pulp::Simd;

use crate::data::{DesignBlock, Predictors};
use crate::error::Result;
use crate::numeric::arch;
use crate::numeric::products::{LINES, line_group};
use crate::runtime::{BLOCK_ROWS, Job, blocks_of};

/// One function's values in a block. Those beyond the block's rows are left from earlier ones.
pub type Values = [f64; BLOCK_ROWS];

pub struct LinearMap<'a> {
    /// Each function's value at the origin, and then its coefficients.
    terms: Vec<f64>,
    origin: &'a [f64],
}

impl<'a> LinearMap<'a> {
    /// `count` functions of `size` terms, given by function and term. They have no constant unless
    /// the terms outnumber the predictors.
    pub fn from_fn(
        count: usize,
        size: usize,
        origin: &'a [f64],
        term: impl Fn(usize, usize) -> f64,
    ) -> Self {
        let mut terms = vec![0.0; count * (1 + origin.len())];
        for (function, terms) in terms.chunks_mut(1 + origin.len()).enumerate() {
            for (index, value) in terms[1 + origin.len() - size..].iter_mut().enumerate() {
                *value = term(function, index);
            }
        }
        Self { terms, origin }
    }

    pub fn count(&self) -> usize {
        self.terms.len() / (1 + self.origin.len())
    }

    /// The values in a block that is [about](DesignBlock::about) the origin.
    pub fn evaluate<'b>(
        &self,
        block: &DesignBlock<'_>,
        space: &'b mut Vec<Values>,
        job: &Job,
    ) -> Result<&'b [Values]> {
        space.resize(self.count().next_multiple_of(LINES), [0.0; BLOCK_ROWS]);
        evaluate_groups(&self.terms, block, space.as_chunks_mut().0, job)?;
        Ok(&space[..self.count()])
    }

    /// Calls `write` with each block's rows, the values there, and its part of `output`, of which
    /// each row has an equal share.
    pub fn fill<T: Send>(
        &self,
        x: &Predictors<'_>,
        output: &mut [T],
        job: &Job,
        write: impl Fn(Range<usize>, &[Values], &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        if output.is_empty() {
            return Ok(());
        }
        let length = x.block_rows();
        let parts = output.chunks_mut(output.len() / x.rows() * length);
        job.in_groups(&mut blocks_of(0..x.rows(), length).zip(parts).collect::<Vec<_>>(), |parts| {
            let (mut block, mut space) = (DesignBlock::about(*x, self.origin, length), Vec::new());
            for (range, output) in parts {
                block.read(range.clone());
                write(range.clone(), self.evaluate(&block, &mut space, job)?, output)?;
                job.advance(range.len());
            }
            Ok(())
        })
    }
}

#[pulp::with_simd(evaluate_groups = arch())]
#[inline(always)]
fn evaluate_groups_with<S: Simd>(
    simd: S,
    terms: &[f64],
    block: &DesignBlock<'_>,
    groups: &mut [[Values; LINES]],
    job: &Job,
) -> Result<()> {
    let length = 1 + block.columns() + block.panel.columns() - block.dense_columns();
    for (group, values) in groups.iter_mut().enumerate() {
        job.check()?;
        block.combine_lines(simd, values, &[0.0; BLOCK_ROWS], line_group(terms, length, group));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Matrix;

    #[test]
    fn every_row_gets_every_function_with_or_without_a_constant() {
        let x: Vec<f64> = (0..600).map(f64::from).collect();
        for size in [1, 2] {
            let map =
                LinearMap::from_fn(5, size, &[10.0], |function, term| (function + term) as f64);
            let mut found = vec![0.0; 600];
            let copy_last = |_, values: &[Values], output: &mut [f64]| {
                output.copy_from_slice(&values[4][..output.len()]);
                Ok(())
            };
            let rows = Predictors::Array(Matrix::from_rows(&x, 1));
            map.fill(&rows, &mut found, &Job::sequential(), copy_last).unwrap();
            let expected =
                |x: &f64| if size == 1 { 4.0 * (x - 10.0) } else { 4.0 + 5.0 * (x - 10.0) };
            assert!(found.into_iter().eq(x.iter().map(expected)));
        }
    }
}
