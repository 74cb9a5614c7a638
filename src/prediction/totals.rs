//! Weighted sums over the rows, in each draw: what average effects are made of.

use std::ops::Range;

use pulp::Simd;

use super::effects::write_unseen_sds;
use super::mean::Others;
use super::{GroupDraws, LinearPredictor, Predictive};
use crate::error::Result;
use crate::family::{Given, WIDTH, padded};
use crate::link;
use crate::numeric::{arch, dot_lanes, hermite};
use crate::runtime::{BLOCK_ROWS, Job, blocks_of};

/// Of the quadrature over an unseen level's effects.
const NODES: usize = 24;

type Block = [f64; BLOCK_ROWS];

impl Predictive<'_> {
    /// By draw, class and weighting: the sum of the rows' mean responses, or else `of_slopes` of
    /// those by the one linear predictor. The `weightings` lie end to end. Rows are averaged over
    /// the populations of any `unseen` levels.
    pub fn totals(
        &self,
        unseen: &[GroupDraws<'_>],
        weightings: &[f64],
        of_slopes: bool,
        job: &Job,
    ) -> Result<Vec<f64>> {
        let LinearPredictor::Draws(draws) = &self.linear else { unreachable!("it has draws") };
        let (classes, count) = (self.choice.classes.max(1), weightings.len() / self.rows());
        let link = self.choice.link();
        let is_averaged = !unseen.is_empty() && !matches!(link.range, link::Range::Real);
        // One rule for all sds, so that differences of these sums are smooth.
        let rule = hermite::rule(if is_averaged { NODES } else { 1 });
        let of_span = |span: Range<usize>| {
            let mut totals = vec![0.0; draws.count() * classes * count];
            let mut found = vec![[0.0; BLOCK_ROWS]; classes];
            let (mut sds, mut moved) = ([0.0; BLOCK_ROWS], [0.0; BLOCK_ROWS]);
            draws.for_each_block(
                0..draws.count(),
                span,
                job,
                |draw, rows, centres, mut others| {
                    if is_averaged {
                        write_unseen_sds(unseen, draw, rows.clone(), &mut sds);
                    }
                    for (node, log_weight) in rule.nodes.iter().zip(&rule.log_weights) {
                        let linear = &mut moved[..centres.len()];
                        for (linear, (centre, sd)) in
                            linear.iter_mut().zip(centres.iter().zip(&sds))
                        {
                            *linear = centre + node * sd;
                        }
                        self.write_values(draw, linear, &mut others, of_slopes, &mut found);
                        let share = if is_averaged { log_weight.exp() } else { 1.0 };
                        let own = totals[draw * classes * count..].chunks_mut(count);
                        for (totals, values) in own.zip(&found) {
                            let each = weightings.chunks(self.rows());
                            for (total, weights) in totals.iter_mut().zip(each) {
                                *total += share * weighted_sum(&weights[rows.clone()], values);
                            }
                        }
                    }
                },
            )?;
            Ok(totals)
        };
        job.reduce(self.rows(), of_span, |mut left, right| {
            left.iter_mut().zip(right).for_each(|(total, more)| *total += more);
            left
        })
    }

    fn write_values(
        &self,
        draw: usize,
        linear: &[f64],
        others: &mut Others<'_>,
        of_slopes: bool,
        to: &mut [Block],
    ) {
        let (link, first) = (self.choice.link(), &mut to[0][..linear.len()]);
        first.copy_from_slice(linear);
        match link.range {
            link::Range::Real if of_slopes => first.fill(1.0),
            link::Range::Probability { slopes, .. } if of_slopes => slopes(first),
            // Under the log link, the mean is its own slope.
            _ if self.choice.classes == 0 && !self.choice.has_mean_ratio() => (link.inverse)(first),
            _ => self.write_means(draw, linear, others, to),
        }
    }

    fn write_means(&self, draw: usize, linear: &[f64], others: &mut Others<'_>, to: &mut [Block]) {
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
