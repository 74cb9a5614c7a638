//! The mean response of each row, averaged over many lines without storing their values.

use pulp::Simd;

use crate::data::{Matrix, Predictors};
use crate::error::Result;
use crate::numeric::products::{LINES, combine_lines, line_group};
use crate::numeric::{Lanes, Panel, arch};
use crate::runtime::{BLOCK_ROWS, Job, blocks};

/// Lines between checks for cancellation.
const UNCHECKED_LINES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link {
    Log,
    Logit,
}

/// Lines that lie end to end, each as its value at `origin` and then its coefficients.
pub struct Lines<'a> {
    pub values: &'a [f64],
    pub origin: &'a [f64],
    pub link: Link,
}

impl Lines<'_> {
    pub fn average(
        &self,
        x: &Predictors<'_>,
        offset: Option<Matrix<'_>>,
        output: &mut [f64],
        job: &Job,
    ) -> Result<()> {
        let length = x.columns() + 1;
        job.begin("predicting", output.len());
        job.fill(output, |span, output| {
            let (mut panel, mut offsets) =
                (Panel::new(BLOCK_ROWS, x.columns()), Panel::new(BLOCK_ROWS, 1));
            for (range, output) in blocks(span).zip(output.chunks_mut(BLOCK_ROWS)) {
                panel.set_rows(range.len());
                offsets.set_rows(range.len());
                x.read(range.clone(), self.origin, &mut panel);
                offset.inspect(|offset| offset.read(range, &[0.0], &mut offsets, 0));
                let mut sums = [0.0; BLOCK_ROWS];
                for lines in self.values.chunks(UNCHECKED_LINES * length) {
                    job.check()?;
                    add_responses(&mut sums, &panel, offsets.column(0), lines, self.link);
                }
                for (mean, sum) in output.iter_mut().zip(sums) {
                    *mean = sum / (self.values.len() / length) as f64;
                }
                job.advance(output.len());
            }
            Ok(())
        })
    }
}

#[pulp::with_simd(add_responses = arch())]
#[inline(always)]
fn add_responses_with<S: Simd>(
    simd: S,
    sums: &mut [f64],
    panel: &Panel,
    offset: &[f64],
    lines: &[f64],
    link: Link,
) {
    let (length, mut predictors) = (panel.columns() + 1, [[0.0; BLOCK_ROWS]; LINES]);
    for (group, present) in lines.chunks(LINES * length).enumerate() {
        combine_lines(simd, &mut predictors, panel, offset, line_group(lines, length, group));
        for predictor in &predictors[..present.len() / length] {
            for index in 0..panel.padded_rows() / S::F64_LANES {
                let predictor = Lanes::load(simd, predictor, index);
                let response = match link {
                    Link::Log => predictor.exp(),
                    Link::Logit => {
                        let odds = predictor.exp_of_minus_abs();
                        predictor.if_below(0.0, odds, odds.constant(1.0)) / (odds + 1.0)
                    }
                };
                (Lanes::load(simd, sums, index) + response).store(sums, index);
            }
        }
    }
}
