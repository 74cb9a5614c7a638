//! Linear functions of the predictors in compensated arithmetic, which cancellation cannot spoil.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{DesignBlock, Matrix, Predictors};
use crate::error::Result;
use crate::numeric::Double;
use crate::runtime::{BLOCK_ROWS, Job, blocks_of};

/// `constant + x coef`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Linear {
    pub constant: Double,
    pub coef: Vec<Double>,
}

impl Linear {
    /// The function whose value at `origin` is `level`.
    pub fn through(level: Double, origin: &[f64], coef: &[f64]) -> Self {
        let mut line =
            Self { constant: Double::ZERO, coef: coef.iter().map(|&coef| coef.into()).collect() };
        line.constant = level - line.at(origin);
        line
    }

    pub fn at(&self, x: &[f64]) -> Double {
        self.constant + self.coef.iter().zip(x).map(|(&coef, &x)| coef * x).sum()
    }

    /// Writes the function plus `offset` less `response` for each row, rounding only once.
    pub fn evaluate(
        &self,
        x: &Predictors<'_>,
        offset: Option<Matrix<'_>>,
        response: Option<Matrix<'_>>,
        output: &mut [f64],
        job: &Job,
    ) -> Result<()> {
        let mut coef = self.coef.clone();
        let mut sources = Vec::new();
        for (column, sign) in [(offset, 1.0), (response, -1.0)] {
            if let Some(column) = column {
                sources.push(column);
                coef.push(sign.into());
            }
        }
        let (zeros, length) = (vec![0.0; x.columns()], x.block_rows());
        job.fill(output, |span: Range<usize>, output| {
            let mut block = DesignBlock::as_stored(*x, &zeros, sources.len());
            for (range, output) in blocks_of(span, length).zip(output.chunks_mut(length)) {
                job.check()?;
                let (mut hi, mut lo) =
                    ([self.constant.hi; BLOCK_ROWS], [self.constant.lo; BLOCK_ROWS]);
                block.read_looking_up(range.clone(), &coef, Double { hi: &mut hi, lo: &mut lo });
                for (place, source) in (block.dense_columns()..).zip(&sources) {
                    source.read(range.clone(), &[0.0], &mut block.panel, place);
                }
                let next = x.after(range.clone());
                block.add_precisely(Double { hi: &mut hi[..], lo: &mut lo[..] }, &coef, next);
                for (value, (hi, lo)) in output.iter_mut().zip(hi.iter().zip(&lo)) {
                    *value = hi + lo;
                }
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_terms_cancel_exactly() {
        let x: Vec<f64> = (0..300).flat_map(|row| [1e15 + row as f64, 1e15]).collect();
        let line = Linear { constant: 0.25.into(), coef: vec![1025.0.into(), (-1025.0).into()] };
        let mut output = vec![0.0; 300];
        let x = Predictors::Array(Matrix::from_rows(&x, 2));
        line.evaluate(&x, None, None, &mut output, &Job::sequential()).unwrap();
        assert!(output.iter().enumerate().all(|(row, &value)| value == 0.25 + 1025.0 * row as f64));
    }
}
