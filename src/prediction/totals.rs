//! Weighted sums over the rows, in each draw: what average effects are made of.

use std::ops::Range;

use pulp::Simd;

use super::mean::Others;
use super::{LinearPredictor, Predictive};
use crate::error::Result;
use crate::family::{Given, WIDTH, padded};
use crate::link;
use crate::numeric::{arch, dot_lanes};
use crate::runtime::{BLOCK_ROWS, Job, blocks_of};

type Block = [f64; BLOCK_ROWS];

impl Predictive<'_> {
    /// By draw, class and weighting: the sum of the rows' mean responses, or else `of_slopes` of
    /// those by the one linear predictor. The `weightings` lie end to end.
    pub fn totals(&self, weightings: &[f64], of_slopes: bool, job: &Job) -> Result<Vec<f64>> {
        let LinearPredictor::Draws(draws) = &self.linear else { unreachable!("it has draws") };
        let (classes, count) = (self.choice.classes.max(1), weightings.len() / self.rows());
        let of_span = |span: Range<usize>| {
            let mut totals = vec![0.0; draws.count() * classes * count];
            let mut found = vec![[0.0; BLOCK_ROWS]; classes];
            draws.for_each_block(0..draws.count(), span, job, |draw, rows, linear, others| {
                let (link, first) = (self.choice.link(), &mut found[0][..linear.len()]);
                first.copy_from_slice(linear);
                match link.range {
                    link::Range::Real if of_slopes => first.fill(1.0),
                    link::Range::Probability { slopes, .. } if of_slopes => slopes(first),
                    // Under the log link, the mean is its own slope.
                    _ if self.choice.classes == 0 && !self.choice.has_mean_ratio() => {
                        (link.inverse)(first)
                    }
                    _ => self.write_means(draw, linear, others, &mut found),
                }
                let own = totals[draw * classes * count..].chunks_mut(count);
                for (totals, values) in own.zip(&found) {
                    for (total, weights) in totals.iter_mut().zip(weightings.chunks(self.rows())) {
                        *total += weighted_sum(&weights[rows.clone()], values);
                    }
                }
            })?;
            Ok(totals)
        };
        job.reduce(self.rows(), of_span, |mut left, right| {
            left.iter_mut().zip(right).for_each(|(total, more)| *total += more);
            left
        })
    }

    fn write_means(&self, draw: usize, linear: &[f64], mut others: Others<'_>, to: &mut [Block]) {
        let mut means = vec![[0.0; WIDTH]; to.len()];
        for some in blocks_of(0..linear.len(), WIDTH) {
            let (predictor, others) = (&padded(&linear[some.clone()]), others.of(some.clone()));
            self.component(draw).all_means(Given { others, ..Given::at(predictor) }, &mut means);
            for (to, means) in to.iter_mut().zip(&means) {
                to[some.clone()].copy_from_slice(&means[..some.len()]);
            }
        }
    }
}

#[pulp::with_simd(weighted_sum = arch())]
#[inline(always)]
fn weighted_sum_with<S: Simd>(simd: S, weights: &[f64], values: &Block) -> f64 {
    dot_lanes(simd, weights, &values[..weights.len()])
}
