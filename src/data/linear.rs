//! Linear functions of the predictors in compensated arithmetic, which cancellation cannot spoil.

use std::ops::Range;

use pulp::Simd;
use serde::{Deserialize, Serialize};

use super::{Matrix, Predictors};
use crate::error::Result;
use crate::numeric::{Double, Lanes, Panel, Prefetcher, Runs, arch};
use crate::runtime::{BLOCK_ROWS, Job, blocks};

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
        let zeros = vec![0.0; x.columns()];
        job.fill(output, |span: Range<usize>, output| {
            let mut panel = Panel::new(span.len().min(BLOCK_ROWS), coef.len());
            for (range, output) in blocks(span).zip(output.chunks_mut(BLOCK_ROWS)) {
                job.check()?;
                panel.set_rows(range.len());
                x.read(range.clone(), &zeros, &mut panel);
                for (index, source) in sources.iter().enumerate() {
                    source.read(range.clone(), &[0.0], &mut panel, x.columns() + index);
                }
                let next = x.after(range.clone());
                let (mut hi, mut lo) =
                    ([self.constant.hi; BLOCK_ROWS], [self.constant.lo; BLOCK_ROWS]);
                add_products(Double { hi: &mut hi[..], lo: &mut lo[..] }, &panel, &coef, next);
                for (value, (hi, lo)) in output.iter_mut().zip(hi.iter().zip(&lo)) {
                    *value = hi + lo;
                }
            }
            Ok(())
        })
    }
}

/// Adds the panel's first columns times `coef` to `sums`, which it leaves unnormalised, and
/// meanwhile fetches `next`.
#[pulp::with_simd(add_products = arch())]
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
